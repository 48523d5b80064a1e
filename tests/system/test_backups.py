"""Backups by the real commands: nightly, encrypted, and onto a new machine."""

import os
import shutil
import zipfile
from contextlib import closing

import pytest

from appliance.common import backup_files, backup_setup
from appliance.common.errors import UserError
from appliance.common.settings import Backups
from appliance.common.times import DAY
from appliance.common.version import VERSION
from appliance.store import backup
from appliance.store.database import Store
from hub import backup_alarm
from hub.tables import meta
from tests.support.ends import Appliance, Hub
from tests.support.pictures import photograph
from tests.support.processes import run, until
from tests.support.records import an_id, at_hub, verdict


@pytest.fixture
def nightly(tmp_path):
    (tmp_path / "usb").mkdir()
    return {"folder": tmp_path / "usb", "key": backup_files.new_key(tmp_path / "backup.key"), "keep": 2}


def write(settings, content, tmp_path, name="clinic"):
    with backup_files.new_backup(None, Backups(**settings), name, tmp_path) as (path, out):
        out.write(content)
    return path


def test_both_ends_come_back_from_nothing_but_their_backups_and_the_key(rig, nightly, tmp_path):
    hub = Hub(rig, backup=nightly).start()
    box = hub.appliance(backup=nightly, camera={"naming": "patient-eye", "folder": tmp_path / "photos"})
    (photos := tmp_path / "photos").mkdir()
    (photos / "Zebedee_left.jpg").write_bytes(photograph())
    box.start()
    until(lambda: hub.count("verdicts") == hub.count("visits") == 1)
    for end in (box, hub):
        end.command("backup")
        end.stop()
    assert "last backup       clinic-a-00001-" in box.command("status").stdout
    hub.database.engine.dispose()
    for end, file in zip((box, hub), sorted(nightly["folder"].glob("*.age")), strict=True):
        assert b"Zebedee" not in file.read_bytes()
        shutil.rmtree(end.folder)
        end.command("restore", file, "--key", tmp_path / "backup.key")
        end.start()
    (photos / "Zebedee_right.jpg").write_bytes(photograph() + b"2")
    until(lambda: hub.count("verdicts") == 2)
    assert (len(box.verdicts()), hub.count("visits")) == (2, 1)


def test_an_erasure_after_the_backup_outlives_the_hubs_disk(rig, tmp_path):
    hub = Hub(rig)
    hub.enrol("clinic-a")
    at_hub(hub.database, verdict(1, patient=an_id("gone")), verdict(2, patient=an_id("stays")))
    hub.command("backup", tmp_path / "b.zip")
    (left := hub.folder / "data/backup-scratch/files").mkdir()
    hub.command("erase", an_id("gone"))
    assert not left.exists()
    hub.database.engine.dispose()
    shutil.rmtree(hub.folder / "data")
    hub.command("restore", tmp_path / "b.zip")
    assert hub.query("SELECT patient FROM verdicts") == [(an_id("stays"),)]


def test_a_plain_backup_is_a_zip_and_restoring_keeps_this_machines_config(rig, tmp_path):
    box = Hub(rig).appliance()
    assert "not encrypted" in box.command("backup", tmp_path / "b.zip").stdout
    assert zipfile.ZipFile(tmp_path / "b.zip").read("setup-1/secret_file") == (box.folder / "secret").read_bytes()
    box.configure(state_dir="elsewhere")
    assert "fundusbox.toml.backup" in box.command("restore", tmp_path / "b.zip").stderr
    assert (box.folder / "elsewhere/fundusbox.db").exists()


def test_files_from_outside_the_configs_folder_come_back_inside_it(tmp_path):
    for name in ("old/words/sw.po", "old/c.json", "old/secret", "certs/key.pem"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    text = '# ours\nsecret_file = "secret"\ntranslations = "words"\nbundle = "paper"\ncalibration.file = "c.json"\n[page]\nkey_file = "../certs/key.pem"\n'
    (tmp_path / "old/c.toml").write_text(text)
    setup = backup_setup.gather(tmp_path / "old/c.toml")
    shutil.rmtree(tmp_path / "certs")
    written = backup_setup.put_back(setup, tmp_path / "new/c.toml")
    assert {str(path.relative_to(tmp_path / "new")): path.read_text() for path in written} == {
        "c.toml": text.replace("../certs/key.pem", "page.key_file"),
        "secret": "old/secret",
        "c.json": "old/c.json",
        "words/sw.po": "old/words/sw.po",
        "page.key_file": "certs/key.pem",
    }
    assert {path.stat().st_mode & 0o777 for path in written} == {0o600}


def test_the_newest_are_kept_whatever_the_date_and_a_failure_costs_none(nightly, tmp_path, monkeypatch):
    others = write(nightly, b"", tmp_path, "clinic-2")
    paths = []
    for day in ("2027-01-01", "2027-01-02", "1970-01-01"):
        monkeypatch.setattr(backup_files.time, "strftime", lambda _, day=day: day)
        paths.append(write(nightly, day.encode(), tmp_path))
    with pytest.raises(TypeError):
        write(nightly, None, tmp_path)
    assert set(nightly["folder"].iterdir()) == {others, *paths[1:]}
    with pytest.raises(UserError, match="Is its disk mounted"):
        write(nightly | {"folder": tmp_path / "unplugged"}, b"", tmp_path)


def test_a_full_disk_is_named(nightly):
    with pytest.raises(UserError, match="No space left"), open("/dev/full", "wb", buffering=0) as full:  # noqa: SIM117
        with backup_files._encrypted(full, nightly["key"]) as out:
            out.write(bytes(10**6))


def test_only_the_right_key_opens_a_whole_backup(nightly, tmp_path):
    path, key = write(nightly, content := os.urandom(300_000), tmp_path), tmp_path / "backup.key"
    with backup_files.open_backup(path, key) as plain:
        assert plain.read() == content
    backup_files.new_key(tmp_path / "other.key")
    (tmp_path / "public").write_text(nightly["key"])
    (tmp_path / "cut").write_bytes(path.read_bytes()[:-70_000])
    for file, key_file, named in [
        (path, None, "give --key"),
        (path, tmp_path / "other.key", "does not open"),
        (path, tmp_path / "public", "no private key"),
        (tmp_path / "cut", key, "damaged"),
    ]:
        with pytest.raises(UserError, match=named), backup_files.open_backup(file, key_file):
            pass


def test_an_overdue_backup_raises_an_alarm_at_both_ends(rig, nightly, monkeypatch):
    hub = Hub(rig, backup=nightly)
    box = hub.appliance(backup=nightly | {"overdue_hours": 1e-9}).start()
    until(lambda: "backup" in box.status()["alarms"])
    backup_alarm.start_counting(hub.database)
    assert backup_alarm.overdue(hub.database) is None
    monkeypatch.setattr(backup_files, "_TIME_TO_CATCH_UP", 0)
    hub.database.run(meta.update().where(meta.c.key == "backup_due_from").values(value="0"))
    assert "48 hours" in backup_alarm.overdue(hub.database)
    hub.command("backup")
    assert backup_alarm.overdue(hub.database) is None


def test_an_appliance_with_patients_and_no_backup_says_so(rig, mosquitto, tmp_path):
    def days_pass(days):
        with closing(Store(box.state)) as store:
            store.set("steady", store.clock.now() + days * DAY)

    def rings():
        with closing(Store(box.state)) as store:
            return bool(backup.not_set_up(store))

    box = Appliance(rig, mosquitto.url).start()
    (box.camera / "1.jpg").write_bytes(photograph())
    box.wait_for(1)
    assert not rings()
    box.stop()
    days_pass(3)
    box.start()
    until(lambda: "no_backup" in box.status()["alarms"])
    assert "FAIL  backup  Nightly backups are off" in box.command("check", expect=1).stdout
    box.stop()
    box.command("backup", tmp_path / "b.zip")
    assert not rings()
    days_pass(8)
    assert rings()


@pytest.mark.parametrize("command", ["fundusbox", "fundusbox-hub", "fundusbox-export"])
def test_each_command_states_its_version(command):
    assert run(command, "--version").stdout == f"fundusbox {VERSION}\n"
