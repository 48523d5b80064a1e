"""The watcher alone: which files are today's, and what it says of a folder in trouble."""

import os
import time
from contextlib import ExitStack

import pytest

from appliance.capture import arrivals, tree
from appliance.capture.backlog import Backlog, signature
from appliance.capture.clutter import captures_in
from appliance.capture.folder import FolderWatcher
from appliance.capture.settings import Camera
from appliance.health import Health
from appliance.store.database import Store

IN_2020 = 1.6e9


class Site:
    def __init__(self, home):
        self.folder, self.store, self.health = home / "camera", Store(home / "state"), Health()
        self.folder.mkdir()

    def start(self, **settings):
        self.backlog = Backlog()
        self.watcher = FolderWatcher(
            Camera(folder=self.folder, **{"events": False} | settings), self.store, self.backlog, self.health
        )
        return self.scan()

    def scan(self):
        self.watcher._full_scan_at = 0
        self.watcher.step()
        return self

    def write(self, name, date=None):
        (self.folder / name).write_bytes(b"a photograph")
        if date:
            os.utime(self.folder / name, (date, date))

    def live(self):
        """The names of the waiting files that are today's, and the number of the others."""
        taken = []
        while len(self.backlog):
            sighting = self.backlog.take(5)
            sighting.seen(sighting.signature)
            self.backlog.done(sighting)
            taken.append(sighting)
        return {sighting.name for sighting in taken if not sighting.archive}, sum(
            sighting.archive for sighting in taken
        )


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.mark.parametrize("archive", ["screen", "skip"])
@pytest.mark.parametrize("restart", [False, True])
def test_a_change_of_mode_leaves_the_archive_archive(site, archive, restart):
    for number in range(30):
        site.write(f"{number}.jpg", time.time() - 2 * 86400 if number % 2 else IN_2020)
    site.start(archive=archive)
    time.sleep(0.02)
    for path in site.folder.iterdir():
        path.chmod(0o640)
    site.write("now.jpg")
    assert (site.start(archive=archive) if restart else site.scan()).live() == ({"now.jpg"}, 30 * (archive == "screen"))


@pytest.mark.parametrize("events", [False, True])
@pytest.mark.parametrize("days", [3, 2000])
def test_old_files_that_trickle_in_are_archive(site, events, days):
    site.start(events=events)
    with ExitStack() as running:
        running.callback(site.watcher._stop_observer)
        for number in range(40):
            site.write(f"{number}.jpg", time.time() - days * 86400)
            site.scan() if not events else time.sleep(0.005)
        site.write("now.jpg")
        time.sleep(0.3)
    assert site.scan().live() == ({"now.jpg"}, 40)
    assert "old dates" in site.health.alarms["camera_dates"]


@pytest.mark.parametrize(("written_slowly", "live"), [(True, []), (False, ["0.jpg"])])
def test_a_slow_copy_of_old_files_is_archive(site, monkeypatch, written_slowly, live):
    """Only where nothing stirs between its files can the first be taken for today's."""
    now = [time.monotonic()]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    site.start()
    taken = []
    for number in range(8):
        for second in range(12):
            if written_slowly:
                (site.folder / f"{number}.jpg").write_bytes(b"a" * (1 + second))
            if second == 11:
                site.write(f"{number}.jpg", IN_2020)
            site.scan()
            now[0] += 1
            while sighting := site.backlog.take(0):
                taken += [sighting.name] * (
                    sighting.size == 12 and sighting.path.stat().st_mtime == IN_2020 and not sighting.archive
                )
                site.backlog.done(sighting)
    assert taken == live


def test_a_file_that_gets_its_old_date_between_scans_waits_for_the_rest_of_its_copy(site):
    site.start()
    for number in range(7):
        site.write(f"{number}.jpg")
        sighting = site.scan().backlog.take(1)
        os.utime(sighting.path, (IN_2020, IN_2020))
        sighting.seen(signature(sighting.path.stat()))
        assert sighting.archive or sighting.seemed_unfinished
        site.backlog.postpone(sighting, 1)
    assert site.live() == (set(), 7)


def test_a_copy_that_keeps_no_dates_is_known_by_its_names(site):
    site.start(naming="topcon-nw400")
    today = {f"{time.strftime('%Y%m%d')}_{number}_R_001.JPG" for number in range(25)}
    for name in (*today, *(f"20200126_{number}_R_001.JPG" for number in range(25))):
        site.write(name)
    assert site.scan().live() == (today, 25)


def test_a_camera_whose_clock_is_wrong_still_has_patients(site, monkeypatch):
    monkeypatch.setattr(arrivals, "_QUIET", 0.1)
    monkeypatch.setattr(arrivals, "_PAUSE", 0.02)
    site.start()
    for number in range(10):
        site.write(f"{number}.jpg", time.time() - 20 * 365 * 86400)
        assert site.scan().live() == ({f"{number}.jpg"}, 0)


def test_a_share_that_is_not_mounted_raises_an_alarm(site, tmp_path, monkeypatch):
    assert not site.start().health.alarms
    site.write("a.jpg")
    site.scan()
    (site.folder / "a.jpg").rename(tmp_path / "a.jpg")
    assert "not mounted" in site.scan().health.alarms["camera_folder"]
    site.write("b.jpg")
    assert not site.scan().health.alarms
    (tmp_path / "fstab").write_text(f"# a note\n//camera/export {tmp_path} cifs nofail 0 0\n")
    monkeypatch.setattr(tree, "_FSTAB", tmp_path / "fstab")
    assert "/etc/fstab" in site.scan().health.alarms["camera_folder"]


@pytest.mark.parametrize(
    ("target", "cause"), [("link", "circle"), (".", "circle"), ("..", "circle"), ("absent", "nowhere")]
)
def test_a_bad_link_is_named_a_good_one_followed_and_the_rest_screened(site, tmp_path, target, cause):
    (tmp_path / "elsewhere").mkdir()
    (site.folder / "linked").symlink_to(tmp_path / "elsewhere")
    (site.folder / "link").symlink_to(target)
    for name in ("z.jpg", "linked/a.jpg"):
        site.write(name)
    assert site.start().live() == ({"z.jpg", "linked/a.jpg"}, 0)
    assert (list(site.health.alarms), cause in site.health.alarms["camera_files"]) == (["camera_files"], True)
    assert [path.name for path in captures_in(site.folder)] == ["link", "z.jpg", "a.jpg"]
    (site.folder / "link").unlink()
    assert not site.scan().health.alarms


def test_a_clock_that_jumps_ahead_turns_no_waiting_photograph_into_archive(site, monkeypatch):
    site.start().write("waiting.jpg")
    site.scan()
    later = time.time() + 400 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    for number in range(9):
        site.write(f"{number}.jpg", IN_2020)
    assert site.scan().live() == ({"waiting.jpg"}, 9)


def test_a_restart_under_a_clock_that_jumped_ahead_keeps_the_backlog_live(site, monkeypatch):
    site.start()
    for number in range(9):
        site.write(f"{number}.jpg")
    later = time.time() + 400 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    assert site.start().live() == ({f"{number}.jpg" for number in range(9)}, 0)


def test_after_months_of_work_a_copy_of_the_first_months_is_archive_across_a_restart(site, monkeypatch):
    site.start()
    later = time.time() + 400 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    site.write("today.jpg", later)
    site.scan().start()
    for number in range(9):
        site.write(f"{number}.jpg", later - 100 * 86400)
    assert site.scan().live() == ({"today.jpg"}, 9)
