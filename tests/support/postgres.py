"""A PostgreSQL server of the tests' own."""

import itertools
import os
import shutil
import tempfile
from contextlib import contextmanager

from tests.support.processes import free_port, run


@contextmanager
def postgres_server(durable=False):
    import psycopg

    user, port = "postgres" if os.geteuid() == 0 else None, free_port()  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        run(
            "initdb",
            "--no-sync",
            "--auth=trust",
            "--username=postgres",
            "--encoding=UTF8",
            folder,
            user=user,
            cwd=folder,
        )
        options = f"-p {port} -h 127.0.0.1 -k {folder}" + ("" if durable else " -F")
        run("pg_ctl", "start", "-D", folder, "-l", f"{folder}/log", "-o", options, user=user, cwd=folder)
        url, names = f"postgresql://postgres@127.0.0.1:{port}", (f"hub{number}" for number in itertools.count())

        def new_database():
            with psycopg.connect(url, autocommit=True) as connection:
                connection.execute(f"CREATE DATABASE {(name := next(names))}")
            return f"{url}/{name}"

        try:
            yield new_database
        finally:
            run("pg_ctl", "stop", "-D", folder, "-m", "immediate", user=user, cwd=folder)
