"""Real brokers, databases, hubs and daemons, on loopback and free ports."""

import getpass
import itertools
import json
import os
import random
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import paho.mqtt.client as paho
import pytest
from sqlalchemy import text

from appliance.common.settings import load
from hub import acl, enrolment
from hub.config import HubConfig
from hub.database import Database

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


class Mosquitto(Process):
    def __init__(self, rig, settings="allow_anonymous true"):
        super().__init__(rig, "mosquitto")
        self.port, self.settings = free_port(), settings
        self.url = f"mqtt://127.0.0.1:{self.port}"

    def start(self):
        (self.folder / "conf").write_text(
            f"user {getpass.getuser()}\nlistener {self.port} 127.0.0.1\nset_tcp_nodelay true\n{self.settings}\n"
        )
        self.spawn(program("mosquitto"), "-c", "conf")
        until(lambda: listening(self.port))
        return self


class Subscriber:
    """A plain MQTT 3.1.1 client."""

    def __init__(self, rig, port, name=None, password=None, will=None, client_id=""):
        self.seen, self.answer, self.subscribed = [], None, False
        self.client = client = paho.Client(paho.CallbackAPIVersion.VERSION2, client_id, reconnect_on_failure=False)
        if name:
            client.username_pw_set(name, password)
        if will:
            client.will_set(*will)
        client.on_connect = lambda _c, _d, _f, reason, _p: (
            client.subscribe("fundusbox/#", 1),
            setattr(self, "answer", reason),
        )
        client.on_subscribe = lambda *_: setattr(self, "subscribed", True)
        client.on_message = lambda _c, _d, message: self.seen.append(message)
        client.connect("127.0.0.1", port)
        client.loop_start()
        rig.stack.callback(client.disconnect)
        until(lambda: self.subscribed or (self.answer is not None and self.answer.is_failure))

    def of(self, kind):
        return [json.loads(message.payload) for message in list(self.seen) if message.topic.endswith(f"/{kind}")]

    def wait_for(self, kind, count=1):
        until(lambda: len(self.of(kind)) >= count)
        return self.of(kind)

    def publish(self, topic, payload, **options):
        self.client.publish(topic, payload, qos=1, **options).wait_for_publish(10)


class Appliance(Process):
    def __init__(self, rig, url, name="clinic-a", **settings):
        super().__init__(rig, name)
        self.camera, self.state, self.config = (
            self.folder / "camera",
            self.folder / "state",
            self.folder / "fundusbox.toml",
        )
        self.camera.mkdir()
        self.port = free_port()
        self.settings = {
            "device": name,
            "state_dir": "state",
            "camera": {"folder": "camera", "scan_seconds": 0.2},
            "mqtt": {"url": url},
            "page": {"enabled": False, "port": self.port},
            "storage": {"min_free_mb": 0},
        }
        self.configure(**settings)

    def configure(self, **settings):
        for key, value in settings.items():
            self.settings[key] = self.settings.get(key, {}) | value if isinstance(value, dict) else value
        self.config.write_text(toml(self.settings))

    def start(self, wait=True, faults=False, **environment):
        """With `faults`, the daemon runs under `faulty.py`."""
        before = self.log.count("Ready") if self.log_file.exists() else 0
        command = [sys.executable, ROOT / "tests/support/faulty.py"] if faults else [program("fundusbox")]
        self.spawn(*command, "run", "--config", self.config, **environment)
        if wait:
            until(lambda: self.log.count("Ready") > before or self.process.poll() is not None)
        return self

    def command(self, *arguments, expect=0):
        return run("fundusbox", *arguments, "--config", self.config, expect=expect)

    def query(self, sql):
        with closing(sqlite3.connect(self.state / "fundusbox.db", timeout=30)) as database:
            return database.execute(sql).fetchall()

    def copy_state(self, to):
        """As a snapshot of the disk does, while the daemon runs."""
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)
        shutil.copytree(self.state, to)
        self.process.send_signal(signal.SIGCONT)

    def put_back(self, copy):
        self.kill()
        shutil.rmtree(self.state)
        shutil.copytree(copy, self.state)
        return self

    def restore(self, backup):
        self.kill()
        shutil.rmtree(self.state)
        self.command("restore", backup)
        return self

    def verdicts(self):
        return [
            json.loads(body) | {"file": file}
            for file, body in self.query("SELECT file, verdict FROM captures ORDER BY n")
        ]

    def wait_for(self, count):
        until(lambda: len(self.verdicts()) >= count)
        return self.verdicts()

    def status(self):
        return next(
            (json.loads(text) for (text,) in self.query("SELECT value FROM meta WHERE key = 'status'")), {"alarms": {}}
        )

    def visit(self):
        return next((json.loads(body) for (body,) in self.query("SELECT body FROM visits ORDER BY at DESC")), {})


class Hub(Process):
    """With `mosquitto`, behind a real one that uses the hub's generated accounts; else with the embedded broker."""

    def __init__(self, rig, mosquitto=False, broker_settings="", opened=True, **settings):
        super().__init__(rig, "hub")
        accounts = self.folder / "data/mosquitto"
        rules = f"use_username_as_clientid true\npassword_file {accounts}/passwords\nacl_file {accounts}/acl\n{broker_settings}"
        self.broker = Mosquitto(rig, rules) if mosquitto else None
        self.port, self.mqtt_port = free_port(), self.broker.port if mosquitto else free_port()
        self.url, self.config = f"http://127.0.0.1:{self.port}", self.folder / "hub.toml"
        link = (
            {"mqtt": {"url": self.broker.url}}
            if mosquitto
            else {"broker": {"port": self.mqtt_port} | settings.pop("broker", {})}
        )
        self.config.write_text(
            toml({"data_dir": "data", **link, **settings, "web": {"port": self.port} | settings.get("web", {})})
        )
        if opened:
            self.open()
        if mosquitto:
            acl.write_mosquitto_files(self.database)
            self.broker.start()

    def open(self):
        self.database = Database(load(HubConfig, self.config))
        self.rig.stack.callback(self.database.engine.dispose)

    def start(self, wait=True):
        self.spawn(program("fundusbox-hub"), "run", "--config", self.config)
        if wait:
            until(lambda: listening(self.port))
        return self

    def command(self, *arguments, expect=0):
        return run("fundusbox-hub", *arguments, "--config", self.config, expect=expect)

    def restore(self, backup):
        """Onto an empty disk."""
        self.kill()
        self.database.engine.dispose()
        shutil.rmtree(self.database.folder)
        self.command("restore", backup)
        self.open()
        self.reload_broker()
        return self

    def run(self, sql):
        self.database.run(text(sql))

    def reload_broker(self):
        if self.broker:
            acl.write_mosquitto_files(self.database)
            before = self.broker.log.count("Reloading")
            self.broker.process.send_signal(signal.SIGHUP)
            until(lambda: self.broker.log.count("Reloading") > before)

    def enrol(self, name, observer=False):
        secret = enrolment.enrol(self.database, name, observer)
        self.reload_broker()
        return secret

    def appliance(self, name="clinic-a", mqtt_port=None, web_port=None, **settings):
        hub = {"url": f"http://127.0.0.1:{web_port or self.port}", "audit_share": 0} | settings.pop("hub", {})
        box = Appliance(
            self.rig, f"mqtt://127.0.0.1:{mqtt_port or self.mqtt_port}", name, secret_file="secret", hub=hub, **settings
        )
        (box.folder / "secret").write_text(self.enrol(name))
        return box

    def query(self, sql):
        return [tuple(row) for row in self.database.all(text(sql))]

    def count(self, source):
        return self.query(f"SELECT count(*) FROM {source}")[0][0]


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
