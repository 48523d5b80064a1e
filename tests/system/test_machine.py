"""The daemon on a machine that fails."""

import re
import resource
import shutil
import socket
import time
from contextlib import suppress

import httpx
import pytest

from appliance.common.times import DAY
from deploy.synthetic import jpeg
from tests.support.brokers import Subscriber
from tests.support.ends import Appliance, Hub
from tests.support.pictures import dicom, photograph
from tests.support.processes import ROOT, free_port, listening, run, until


@pytest.fixture
def box(rig, mosquitto):
    return Appliance(rig, mosquitto.url)


@pytest.fixture
def subscriber(rig, mosquitto):
    return Subscriber(rig, mosquitto.port)


def test_a_second_instance_is_refused_and_sigterm_stops_cleanly(box, subscriber):
    box.start()
    assert "already running" in box.command("run", expect=1).stderr
    assert subscriber.wait_for("status")[0]["online"]
    assert "FAIL" not in box.command("check").stdout
    assert box.stop() == 0
    until(lambda: not subscriber.of("status")[-1]["online"])
    assert "Traceback" not in box.log


def test_check_says_how_to_mend_and_previews_names(box, mosquitto):
    mosquitto.kill()
    (box.camera / "20240126_23_R_012.JPG").write_bytes(photograph())
    printed = box.command("check", expect=1).stdout
    assert all(
        part in printed
        for part in ("FAIL  broker", "Check mqtt.url", "eye right", "\"topcon-nw400\", the patients would be ['23']")
    )


def test_a_full_disk_raises_an_alarm_loses_nothing_and_work_resumes(box, subscriber, disputed):
    box.start()
    subscriber.wait_for("status")
    resource.prlimit(box.process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    (box.camera / "a.jpg").write_bytes(jpeg(disputed))
    until(lambda: "storage" in subscriber.of("status")[-1].get("alarms", {}))
    time.sleep(5)  # more tries than would set a crashing file aside
    assert subscriber.of("verdict") == []
    resource.prlimit(box.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    (verdict,) = subscriber.wait_for("verdict")
    assert (box.state / f"spool/{verdict['id']}.jpg").stat().st_size == verdict["sent"]["image_bytes"]
    until(lambda: "storage" not in box.status()["alarms"])


def test_a_clock_that_boots_in_1970_and_jumps_purges_and_reorders_nothing(box, subscriber, disputed):
    for number, error in enumerate([-time.time(), 0, 3e9], 1):
        (box.folder / "clock").write_text(str(error))
        box.start(faults=True)
        until(lambda error=error: ("clock" in box.status()["alarms"]) == (error < 0))
        (box.camera / f"{number}.jpg").write_bytes(jpeg(disputed) + b"%d" % number)
        subscriber.wait_for("verdict", number)
        until(lambda: not box.query("SELECT 1 FROM outbox WHERE NOT sent"))  # or the next start repeats it
        box.stop()
    assert [verdict["seq"] for verdict in subscriber.of("verdict")] == [1, 2, 3]
    assert len(list((box.state / "spool").iterdir())) == 3


def test_three_days_off_count_when_the_clock_is_corrected_after_boot(rig, disputed):
    box = Hub(rig).appliance(review={"days": 2})  # its hub never answers
    (box.camera / "a.jpg").write_bytes(jpeg(disputed))
    box.start().wait_for(1)
    box.stop()
    box.start(faults=True)
    assert box.query("SELECT next_look IS NULL FROM captures") == [(0,)]
    (box.folder / "clock").write_text(str(3 * DAY))
    until(lambda: box.query("SELECT next_look IS NULL FROM captures") == [(1,)])  # its deadline has passed


def test_a_file_that_crashes_the_decoder_is_set_aside(box):
    (box.camera / "a.jpg").write_bytes(photograph())
    (box.camera / "crash.jpg").write_bytes(photograph() + b"CRASH")
    for _ in range(3):
        assert box.start(faults=True).process.wait(60) == -11
    assert {verdict["file"]: verdict["reason"] for verdict in box.start(faults=True).wait_for(2)} == {
        "a.jpg": "no_dr",
        "crash.jpg": "crashed",
    }


def test_the_watchdog_is_fed_only_while_work_moves(box):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0fundusbox-test-{box.port}")
        systemd.settimeout(60)
        box.start(faults=True, NOTIFY_SOCKET=f"@fundusbox-test-{box.port}")
        assert [systemd.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        (box.camera / "hang.jpg").write_bytes(photograph() + b"HANG")
        until(lambda: "Hanging" in box.log)
        systemd.setblocking(False)
        with suppress(BlockingIOError):
            while systemd.recv(99):
                pass
        systemd.settimeout(3)
        with pytest.raises(TimeoutError):
            systemd.recv(99)


def test_a_taken_port_raises_an_alarm_and_screening_goes_on(box):
    box.configure(page={"enabled": True})
    with socket.create_server(("127.0.0.1", box.port)):
        (box.camera / "a.jpg").write_bytes(photograph())
        assert box.start().wait_for(1)[0]["outcome"] == "routine"
        until(lambda: "page_failed" in box.status()["alarms"])
    until(lambda: "page_failed" not in box.status()["alarms"])
    until(lambda: listening(box.port))
    assert httpx.get(f"http://127.0.0.1:{box.port}", timeout=60).status_code == 200


def test_dcmtk_sends_a_photograph_and_its_verdict_arrives(box, subscriber, healthy, tmp_path):
    port = free_port()
    box.configure(dicom={"port": port})
    box.start()
    until(lambda: listening(port))
    (tmp_path / "a.dcm").write_bytes(dicom(healthy, PatientID="7"))
    store, echo = (
        shutil.which(name, path="/usr/bin") or pytest.skip("install dcmtk") for name in ("storescu", "echoscu")
    )  # not pynetdicom's
    run(echo, "-aec", "FUNDUSBOX", "127.0.0.1", port)
    run(store, "-R", "-aec", "FUNDUSBOX", "127.0.0.1", port, tmp_path / "a.dcm")
    box.kill()  # success was answered, so the photograph must survive this
    box.start()
    assert subscriber.wait_for("verdict")[0]["outcome"] == "routine"
    box.command("erase", "7")
    assert not list((box.state / "inbox").iterdir())


def test_a_backup_restores_under_a_new_stream_and_replay_sends_again(box, subscriber, disputed, tmp_path):
    (box.camera / "a.jpg").write_bytes(jpeg(disputed))
    box.start()
    (first,) = subscriber.wait_for("verdict")
    box.command("backup", tmp_path / "b.zip")
    box.stop()
    assert "already holds" in box.command("restore", tmp_path / "b.zip", expect=1).stderr
    shutil.rmtree(box.state)
    box.command("restore", tmp_path / "b.zip")
    box.start().command("replay", "--since", "2020-01-01")
    again = subscriber.wait_for("verdict", 2)[1]
    assert (again["id"], again["stream"] != first["stream"], len(box.verdicts())) == (first["id"], True, 1)
    assert (box.state / f"spool/{first['id']}.jpg").exists()


@pytest.mark.parametrize("unit", sorted(path.name for path in (ROOT / "systemd").iterdir()))
def test_the_units_verify_and_are_sandboxed(unit, tmp_path):
    for path in (ROOT / "systemd").iterdir():  # verify wants each program to exist
        text = path.read_text()
        (tmp_path / path.name).write_text(re.sub(r"/opt/\S+", "/bin/true", text))
    assert str(tmp_path) not in run("systemd-analyze", "verify", tmp_path / unit).stderr
    if unit.endswith(".service"):
        threshold = 30 if "backup" in unit else 20  # a backup starts as root
        run("systemd-analyze", "security", "--offline=true", f"--threshold={threshold}", ROOT / "systemd" / unit)
