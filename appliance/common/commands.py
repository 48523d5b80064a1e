"""What the three command lines share."""

import logging
import os
import pwd
import signal
import sqlite3
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from appliance.common.errors import UserError
from appliance.common.version import VERSION


def _print_version(asked: bool) -> None:
    if asked:
        print(f"fundusbox {VERSION}")
        raise typer.Exit


def _common_options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


def new_app(purpose: str, extra: str = "dicom") -> typer.Typer:
    """An app whose expected failures are one line on standard error, and exit status 1."""
    # The matrices here are tiny; a BLAS pool would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

    class Group(TyperGroup):
        def invoke(self, ctx: Any) -> Any:
            logging.basicConfig(format="%(levelname)s %(message)s")
            try:
                return super().invoke(ctx)
            except BrokenPipeError:
                raise
            except (UserError, OSError, sqlite3.Error) as error:
                sys.exit(f"Error: {error}")
            except ModuleNotFoundError as error:
                needed = {"torch": "nets", "timm": "nets", "distributed": "dask"}.get(error.name or "", extra)
                sys.exit(f"Error: {error.name} is not installed; install fundusbox with its [{needed}] extra")

    return typer.Typer(
        cls=Group,
        callback=_common_options,
        help=purpose,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def stop_on_signals() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # From another thread: the handler may interrupt the main thread while it holds the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop


@contextmanager
def acting_as_owner(folder: Path) -> Iterator[None]:
    """Under sudo, act as the service's user: its files stay its own, and checks see what it sees."""
    if os.geteuid() != 0 or not folder.exists() or folder.stat().st_uid == 0:
        yield
        return
    user, groups, group = pwd.getpwuid(folder.stat().st_uid), os.getgroups(), os.getgid()
    os.initgroups(user.pw_name, user.pw_gid)
    os.setresgid(user.pw_gid, user.pw_gid, group)
    os.setresuid(user.pw_uid, user.pw_uid, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)
        os.setgid(group)
        os.setgroups(groups)
