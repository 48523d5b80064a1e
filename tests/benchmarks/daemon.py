import hashlib
import os
import re
import time
from pathlib import Path

import numpy as np
import psutil

from tests.benchmarks.common import twelve_megapixels
from tests.support.brokers import Subscriber
from tests.support.ends import Hub
from tests.support.processes import ROOT, listening, until


def _clinic(rig, **settings):
    hub = Hub(rig, mosquitto=True, broker_settings="set_tcp_nodelay true").start()
    camera = {"scan_seconds": 2, "naming": "patient-eye"} | settings.pop("camera", {})
    return hub, hub.appliance(camera=camera, page={"enabled": True}, **settings)


def _start(box):
    box.start(**dict(re.findall(r"(MALLOC_\w+)=(\d+)", (ROOT / "systemd/fundusbox.service").read_text())))
    until(lambda: listening(box.port))
    return psutil.Process(box.process.pid)


def _drop(box, number):
    photographs = twelve_megapixels()
    content = bytearray(photographs[number % len(photographs)].read_bytes() + b"%d" % number)
    # Each patient needs pixels of their own: change a few steps of the last quantisation table, which is for colour.
    table = content.rindex(b"\xff\xdb")
    table += 2 + int.from_bytes(content[table + 2 : table + 4]) - 64
    for bit in range(8):
        content[table + 1 + bit] += number // len(photographs) >> bit & 1
    (box.camera / f"{number}_left.jpg").write_bytes(content)
    return hashlib.sha256(content).hexdigest()


def _peak_mb(process):
    return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1000


def latency(rig):
    """On one core. Every photograph is flagged, the slowest path, so there is always an upload."""
    hub, box = _clinic(rig, hub={"send": "everything", "upload_kbit_per_second": 2000})
    subscriber = Subscriber(rig, hub.mqtt_port, "watcher", hub.enrol("watcher", observer=True))
    for thread in _start(box).threads():
        os.sched_setaffinity(thread.id, {1})
    os.sched_setaffinity(0, {0})
    for name, first, backlog in (("Alone", 0, 0), ("During a backlog of 400", 1000, 400)):
        for number in range(backlog):
            _drop(box, 2000 + number)
        time.sleep(2)
        waits = []
        for number in range(first, first + 40):
            digest, closed = _drop(box, number).encode(), time.monotonic()
            waits.append(
                until(lambda digest=digest: [one.timestamp for one in subscriber.seen[-20:] if digest in one.payload])[
                    0
                ]
                - closed
            )
            time.sleep(0.1 + number % 7 / 20)
        print(
            f"{name}: median {np.median(waits):.2f} s, 95% within {np.percentile(waits, 95):.2f} s; {box.status()['files_waiting']} files still wait"
        )


def memory(rig, captures="5000"):
    _, box = _clinic(rig, hub={"audit_share": 0.05})
    process, total = _start(box), int(captures)
    for start in range(0, total, 100):
        for number in range(start, start + 100):
            _drop(box, number)
        while box.query("SELECT count(*) FROM captures")[0][0] < start + 100:
            time.sleep(1)
        for path in box.camera.iterdir():
            path.unlink()
        if start == 0 or (start + 100) % (total // 5) == 0:
            print(
                f"After {start + 100}: {process.memory_info().rss / 1e6:.0f} MB, peak {_peak_mb(process):.0f} MB",
                flush=True,
            )


def idle(rig, seconds="300"):
    _, box = _clinic(rig, camera={"archive": "skip"})
    for number in range(100_000):
        (path := box.camera / f"old{number}_left.jpg").write_bytes(b"x")
        os.utime(path, (1.5e9, 1.5e9))
    _start(box)
    until(lambda: box.query("SELECT count(*) FROM files") == [(100_000,)])
    box.stop()
    started = time.monotonic()
    process = _start(box)
    digest = _drop(box, 1)
    assert [verdict["sha256"] for verdict in box.wait_for(1)] == [digest]
    print(
        f"Restart to the first new verdict: {time.monotonic() - started:.1f} s; {process.io_counters().read_count} read calls"
    )
    time.sleep(10)
    before = sum(process.cpu_times()[:2])
    time.sleep(int(seconds))
    print(
        f"Idle: {(sum(process.cpu_times()[:2]) - before) / int(seconds):.2%} of a core; peak {_peak_mb(process):.0f} MB"
    )
