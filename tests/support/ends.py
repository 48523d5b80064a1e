"""A real appliance and a real hub, each with its folder and config."""

import json
import os
import shutil
import signal
import sqlite3
import sys
from contextlib import closing

from sqlalchemy import text

from appliance.common.settings import load
from hub import acl, enrolment
from hub.config import HubConfig
from hub.database import Database
from tests.support.brokers import Mosquitto
from tests.support.processes import ROOT, Process, free_port, listening, program, run, toml, until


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
