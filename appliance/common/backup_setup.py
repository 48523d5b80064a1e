"""The config and the files that it names, into a backup and onto a new machine.

The config is stored as `config.toml`, a file under its key (`mqtt.ca_file`), and a folder's files below its key.
"""

import os
import sys
from collections.abc import Iterator, MutableMapping
from pathlib import Path
from typing import Any

import tomlkit

from appliance.common.backup_zip import Setup
from appliance.common.files import write_durably

_CONFIG = "config.toml"
_FOLDER_KEYS = ("translations", "bundle")
_CREDENTIALS = ("secret", "key.pem")  # systemd hands these to the service, so they stay root's alone


def _paths(table: MutableMapping[str, Any], prefix: str = "") -> Iterator[tuple[str, MutableMapping[str, Any], str]]:
    """Each setting that may name a file or a folder: its full key, its table, and its key there."""
    for key, value in list(table.items()):
        if isinstance(value, MutableMapping):
            yield from _paths(value, f"{prefix}{key}.")
        elif key.endswith("file") or (key in _FOLDER_KEYS and value not in ("default", "paper")):
            yield prefix + key, table, key


def _located(config: Path, value: str) -> Path:
    return Path(os.path.abspath(config.parent / Path(value.strip()).expanduser()))


def gather(config: Path) -> Setup:
    setup = {_CONFIG: config.read_bytes()}
    for name, table, key in _paths(tomlkit.parse(setup[_CONFIG].decode("utf-8-sig"))):
        if (path := _located(config, table[key])).is_dir():
            setup |= {f"{name}/{file.name}": file.read_bytes() for file in path.iterdir() if file.is_file()}
            setup[f"{name}/"] = b""
        elif os.access(path, os.R_OK):
            setup[name] = path.read_bytes()
        else:
            print(f"{path} is left out, since only root may read it.", file=sys.stderr)
    return setup


def put_back(setup: Setup, config: Path) -> list[Path]:
    """Write what this machine lacks, only ever in the config's folder. Returns the new files."""
    if _CONFIG not in setup:
        return []
    home, document = _located(config, "."), tomlkit.parse(setup[_CONFIG].decode("utf-8-sig"))
    files: dict[Path, bytes] = {}
    for name, table, key in _paths(document):
        if (path := _located(config, table[key])).exists() or not setup.keys() & {name, f"{name}/"}:
            continue
        if not path.is_relative_to(home):
            table[key] = str((moved := _located(config, Path(name).name)).name)
            print(f"{path} is not on this machine. Its copy is {moved}.", file=sys.stderr)
            path = moved
        if f"{name}/" in setup:
            path.mkdir(parents=True, exist_ok=True)
        for stored, content in setup.items():
            if stored == name or (stored.startswith(f"{name}/") and not stored.endswith("/")):
                files[path if stored == name else path / Path(stored).name] = content
    text = tomlkit.dumps(document).encode()
    if not config.exists():
        files[config] = text
    elif config.read_bytes() not in (text, setup[_CONFIG]):
        files[aside := config.with_name(f"{config.name}.backup")] = text
        print(f"Kept {config}. The backup's own config differs, and is in {aside}.", file=sys.stderr)
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_durably(path, content)
    return list(files)


def let_service_read(files: list[Path], config: Path, state: Path) -> None:
    """Under sudo. The service's group is that of its state folder."""
    if os.geteuid() == 0 and state.exists():
        for path in set(files) - {_located(config, name) for name in _CREDENTIALS}:
            os.chown(path, -1, state.stat().st_gid)
            path.chmod(0o640)
