from itertools import groupby

import pytest

from appliance.cameras.lenses import Lenses, note_cleaning
from appliance.screening.dust import Shade
from appliance.screening.tuning import Reading
from appliance.store import readings
from appliance.store.database import Store
from tests.appliance.screening.test_dust import FIELD, SPECKS, dimmed, eye

CAMERA = "1020x1020"


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def use(store, camera, count):
    with store.transaction():
        for number in range(count):
            readings.add(store, f"{camera} {number}", camera, "bundle", Reading(0, 0, 0, False), None)


def alarms(lenses, frames):
    raised = []
    for frame in frames:
        lenses.dust(CAMERA)
        lenses.learn(CAMERA, Shade(frame, FIELD))
        raised.append(bool(lenses.advice()))
    return [key for key, _ in groupby(raised)]


def test_the_notice_comes_once_outlasts_a_restart_and_goes_after_a_cleaning(store):
    use(store, CAMERA, 1)
    lenses, picture = Lenses(store, None), store.folder / "dust/lens.png"
    assert alarms(lenses, map(eye, range(30))) == [False, True]
    assert picture.read_bytes().startswith(b"\x89PNG")
    lenses.save()
    lenses = Lenses(store, None)
    assert lenses.advice()
    assert lenses.dust(CAMERA).specks()
    assert alarms(lenses, (eye(number, dusty=False) for number in range(30, 60))) == [True, False]
    assert not picture.exists()


def test_specks_that_a_cleaning_leaves_are_still_divided_out_and_only_new_ones_bring_the_notice_back(store):
    use(store, CAMERA, 1)
    lenses = Lenses(store, None)
    alarms(lenses, map(eye, range(30)))
    lenses.save()
    note_cleaning(store)
    lenses = Lenses(store, None)
    assert not lenses.advice()
    assert alarms(lenses, map(eye, range(30, 45))) == [False]
    assert lenses.dust(CAMERA).needs_cleaning
    more = [(x, y + 40) for x, y in SPECKS]
    assert alarms(lenses, (dimmed(eye(number), more, (0.8, 0.8, 0.8)) for number in range(45, 100))) == [False, True]


def test_a_replaced_camera_takes_its_notice_with_it(store):
    use(store, CAMERA, 1)
    lenses = Lenses(store, None)
    alarms(lenses, map(eye, range(30)))
    use(store, "2000x1500", 20)
    lenses.save()
    assert not lenses.advice()


def test_few_cameras_are_held_and_a_damaged_file_is_learned_again(store):
    lenses = Lenses(store, None)
    (store.folder / "dust/100x0.npz").write_bytes(b"PK\x03\x04 cut short")
    held = [lenses.dust(f"100x{number}") for number in range(4)]
    assert held[0].seen == 0
    assert (lenses.dust("100x3") is held[3], lenses.dust("100x0") is held[0]) == (True, False)
    use(store, CAMERA, 20)
    assert lenses.dust("990x980") is None
