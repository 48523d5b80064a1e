"""Starts the real hub and the real daemon on loopback, and prints each verdict as a subscriber receives it."""

import json
import queue
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

from appliance.common.commands import stop_on_signals
from appliance.common.mqtt import Connection, Events, Received, connect
from appliance.common.settings import Broker, load
from appliance.protocol.messages import Verdict, topic
from appliance.protocol.vocabulary import NOT_A_DEVICE
from appliance.screener import Screener
from deploy import synthetic
from hub import accounts, enrolment
from hub.config import HubConfig
from hub.database import Database


def free_port(preferred: int) -> int:
    try:
        listening = socket.create_server(("127.0.0.1", preferred))
    except OSError:
        listening = socket.create_server(("127.0.0.1", 0))
    with listening:
        return int(listening.getsockname()[1])


def start(running: ExitStack, command: str, config: Path) -> subprocess.Popen[bytes]:
    log = running.enter_context(config.with_suffix(".log").open("wb"))
    process = subprocess.Popen([Path(sys.executable).with_name(command), "run", "--config", config], stderr=log)
    running.callback(process.wait)
    running.callback(process.terminate)
    return process


def start_appliance(
    running: ExitStack, database: Database, name: str, camera: Path
) -> tuple[subprocess.Popen[bytes], int]:
    home, page = database.folder.parent / name, free_port(8750 if name == "demo" else 0)
    home.mkdir()
    kit = enrolment.kit(database.config, name, enrolment.enrol(database, name))
    text = (
        kit["fundusbox.toml"]
        .decode()
        .replace("/var/lib/fundusbox", "state")
        .replace('"/srv/fundus"', f'{json.dumps(str(camera), ensure_ascii=False)}\narchive = "review"')
    )
    (home / "secret").write_bytes(kit["secret"])
    # File names may travel here: everything stays on this machine.
    (home / "fundusbox.toml").write_text(f"identifiers = true\n{text}\n[page]\nport = {page}\n")
    return start(running, "fundusbox", home / "fundusbox.toml"), page


def subscribe(broker: Broker, events: Events, hub: subprocess.Popen[bytes], stop: threading.Event) -> Connection | None:
    while hub.poll() is None and not stop.wait(0.2):
        with suppress(OSError):
            connection = connect(broker, "demo-subscriber", events)
            connection.subscribe([topic("+", Verdict.kind)])
            return connection
    return None


def describe(verdict: Verdict) -> str:
    score = f"referable {verdict.scores.referable:.2f}" if verdict.scores else ""
    file = verdict.identifiers and verdict.identifiers.file
    return f"{verdict.outcome.upper():9}{file}  {verdict.eye} eye  {score}  {verdict.message}"


def main(given: Path | None) -> None:
    stop = stop_on_signals()
    with ExitStack() as running:
        home = Path(running.enter_context(tempfile.TemporaryDirectory(prefix="fundusbox-demo-")))
        camera, made_up = given or home / "camera", home / "synthetic-camera"
        for folder in (camera, made_up):
            folder.mkdir(parents=True, exist_ok=True)
        (home / "hub.toml").write_text(
            f'data_dir = "hub"\nweb.port = {free_port(8760)}\nbroker.port = {free_port(1883)}\n'
        )
        database, password, events = Database(load(HubConfig, home / "hub.toml")), secrets.token_urlsafe(12), Events()
        accounts.set_user(database, "demo", password, doctor=True, manager=True)
        broker = Broker(
            url=database.config.broker.address("mqtt"),
            username="subscriber",
            password=enrolment.enrol(database, "subscriber", observer=True),
        )
        processes = [start(running, "fundusbox-hub", home / "hub.toml")]
        if not given:  # one patient's eyes, named as a camera with no patient list names them
            (camera / "sample_right.jpg").write_bytes(synthetic.jpeg(synthetic.with_lesions(40, right=True)))
            (camera / "sample_left.jpg").write_bytes(synthetic.jpeg(synthetic.sample()))
        (made_up / "synthetic-lesions_left.jpg").write_bytes(synthetic.jpeg(synthetic.disputed(Screener())))
        if connection := subscribe(broker, events, processes[0], stop):
            running.callback(connection.close)
            daemon, page = start_appliance(running, database, "demo", camera)
            # The made-up case has an appliance of its own: the user's folder is never written to.
            processes += [daemon, start_appliance(running, database, "synthetic", made_up)[0]]
            print(
                f"{NOT_A_DEVICE}\n\nDrop photographs into  {camera}\nOperator's page        http://127.0.0.1:{page}\n"
                f"Doctor's page          {database.config.web.address('http')}  (name demo, password {password})\n"
                f"MQTT                   {broker.url}  (name subscriber, password {broker.password})\n\n"
                "On the operator's page, tick a patient's photographs and give any number, or give the number first\n"
                "and then drop in both eyes. Then print the letter.\n"
                "Ctrl-C stops the demo.\n",
                flush=True,
            )
        while not stop.is_set():
            if any(process.poll() is not None for process in processes) and not stop.wait(0.5):
                sys.exit("The demo stopped:\n" + "".join(log.read_text() for log in home.rglob("*.log")))
            with suppress(queue.Empty):
                if isinstance(event := events.get(timeout=0.3), Received):
                    print(describe(Verdict.model_validate_json(event.payload)), flush=True)


if __name__ == "__main__":
    if len(sys.argv) > 2 or (sys.argv[1:] and (sys.argv[1].startswith("-") or Path(sys.argv[1]).is_file())):
        sys.exit("usage: deploy/demo.sh [FOLDER]")
    main(Path(sys.argv[1]).absolute() if sys.argv[1:] else None)
