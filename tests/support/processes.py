"""Running commands and servers, on loopback and free ports."""

import itertools
import json
import os
import random
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PATIENCE = 90  # a bound for a busy machine, not a measure of speed
_ports = itertools.count(random.SystemRandom().randrange(1000))


def program(name):
    folders = [
        Path(sys.executable).parent,
        os.environ["PATH"],
        "/usr/sbin",
        *sorted(Path("/usr/lib/postgresql").glob("*/bin")),
    ]
    return shutil.which(name, path=os.pathsep.join(map(str, folders))) or pytest.skip(f"install {name}")


def run(name, *arguments, expect=0, **options):
    done = subprocess.run([program(name), *map(str, arguments)], capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == expect, done.stdout + done.stderr
    return done


def free_port():
    """From a range of this worker's own, below the kernel's, so that it stays free while a server is down."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw9")[2:])
    while True:
        port = 12000 + 2000 * (worker % 10) + 2 * (next(_ports) % 1000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


def until(condition, patience=PATIENCE, every=0.05):
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(every)
    return result


def toml(settings):
    def lines(prefix, table):
        for key, value in table.items():
            if isinstance(value, dict):
                yield from lines(f"{prefix}{key}.", value)
            elif value is not None:
                yield f"{prefix}{key} = {json.dumps(value, default=str)}\n"

    return "".join(lines("", settings))


class Rig:
    """A folder, and the clean-up of everything started in it."""

    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack


class Process:
    def __init__(self, rig, name):
        self.rig, self.folder, self.process = rig, rig.folder / name, None
        self.folder.mkdir(exist_ok=True)
        self.log_file = self.folder / "log"
        rig.stack.callback(lambda: self.log_file.exists() and print(f"--- {name}\n{self.log[-3000:]}"))
        rig.stack.callback(self.kill)

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    def spawn(self, *command, **environment):
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                list(map(str, command)), stdout=log, stderr=log, env=os.environ | environment, cwd=self.folder
            )

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def stop(self):
        self.process.terminate()
        return self.process.wait(PATIENCE)
