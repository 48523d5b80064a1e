import time

import pytest

from appliance.common.times import DAY
from appliance.store.clock import SteadyClock
from appliance.store.database import Store
from appliance.store.timekeeper import Timekeeper
from tests.support.desk import Desk

SAVED = 1.8e9


def set_wall(monkeypatch, seconds):
    monkeypatch.setattr(time, "time", lambda: SAVED + seconds)


@pytest.mark.parametrize(
    ("readings", "counted"),
    [
        ([DAY], DAY),
        ([-SAVED], 0),
        ([-SAVED, DAY], DAY),
        ([3e9], 0),
        ([DAY, 3e9], DAY),
        ([-DAY], 0),
        ([30, 3 * DAY], 3 * DAY),  # booted at the last saved time
        ([-3600, 3 * DAY], 3 * DAY),
        ([30, 3 * DAY, 30, 3 * DAY], 3 * DAY),
    ],
)
def test_only_a_plausible_pause_counts_whenever_it_comes_to_light(tmp_path, monkeypatch, readings, counted):
    Store(tmp_path).set_all(steady=100, wall=SAVED)
    set_wall(monkeypatch, readings[0])
    keeper = Timekeeper(store := Store(tmp_path))
    for reading in readings[1:]:
        set_wall(monkeypatch, reading)
        keeper.follow()
    assert store.clock.now() == pytest.approx(100 + counted, abs=60)
    store.save_clock()
    assert Store(tmp_path).clock.now() == pytest.approx(100 + counted, abs=60)


def test_a_correction_just_before_a_stop_counts_at_the_next_start(monkeypatch):
    set_wall(monkeypatch, 30)
    clock = SteadyClock(100, SAVED)
    set_wall(monkeypatch, 3 * DAY)
    assert SteadyClock(*clock.reading()).now() == pytest.approx(100 + 3 * DAY, abs=60)


def test_a_late_correction_ages_last_weeks_urgent_case_and_not_this_mornings(tmp_path, monkeypatch):
    desk, true_time = Desk(tmp_path, hub={"audit_share": 0}), time.time
    desk.both(1, "disputed", urgent=True)
    keeper = Timekeeper(desk.store)
    desk.both(2, "disputed", urgent=True)
    desk.shoot("3_left.jpg")
    monkeypatch.setattr(time, "time", lambda: true_time() + 3 * DAY)
    keeper.follow()
    desk.shoot("3_right.jpg")
    assert [desk.visit(number).outcome for number in (1, 2, 3)] == ["refer", "review", "routine"]
