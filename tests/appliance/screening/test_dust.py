import cv2
import numpy as np
import pytest

from appliance.detectors.field import Field
from appliance.detectors.retina import Retina
from appliance.screening.dust import Dust, Shade
from deploy.synthetic import sample

SIDE = 1024
FIELD = Field.inscribed(SIDE, 0, SIDE)
SPECKS = [(300 + 55 * index, 380 + 90 * (index % 4)) for index in range(9)]
EYE = cv2.resize(sample(), (SIDE, SIDE), interpolation=cv2.INTER_AREA)


def dimmed(rgb, places, light, radius=4):
    stain = np.ones(rgb.shape, np.float32)
    for place in places:
        cv2.circle(stain, place, radius, light, cv2.FILLED)
    return (rgb * cv2.GaussianBlur(stain, (0, 0), 1)).astype(np.uint8)


def eye(number, dusty=True):
    """Another eye's vessels, by turning and mirroring the sample's."""
    turn = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), 137.5 * number, 1.1 + 0.1 * (number % 3))
    rgb = cv2.warpAffine(EYE[:: (-1) ** number], turn, (SIDE, SIDE))
    return dimmed(rgb, SPECKS, (0.8, 0.8, 0.8)) if dusty else rgb


def taught(frames, dust=None):
    dust = dust or Dust()
    for frame in frames:
        dust.learn(Shade(frame, FIELD))
    return dust


def green_at(dust, frame, place):
    wiped = dust.wipe(Retina.from_frame(frame, FIELD), Shade(frame, FIELD)).rgb()
    return wiped[place[1] - 1 : place[1] + 2, place[0] - 1 : place[0] + 2, 1].mean()


@pytest.fixture(scope="module")
def learned():
    return taught(map(eye, range(30))).to_bytes()


def test_specks_are_divided_out_and_the_lens_is_reported(learned):
    dust, clean = Dust.from_bytes(learned), eye(50, dusty=False)
    for same in (dust, Dust.of_specks(dust.specks())):
        left = [green_at(same, eye(50), place) / green_at(Dust(), clean, place) for place in SPECKS]
        assert np.median(left) == pytest.approx(1, abs=0.06)
    assert dust.needs_cleaning
    assert (dust.picture(1)[..., 1] < 100).any()


def test_a_lesion_under_a_speck_stays(learned):
    dust, blood = Dust.from_bytes(learned), (0.88, 0.62, 0.75)
    true = green_at(Dust(), dimmed(eye(50, dusty=False), SPECKS[:1], blood), SPECKS[0])
    assert green_at(dust, dimmed(eye(50), SPECKS[:1], blood), SPECKS[0]) == pytest.approx(true, rel=0.06)


@pytest.mark.parametrize("others", [0, 12, 30])
def test_one_eye_photographed_again_and_again_keeps_its_lesions(others):
    ill, rng = dimmed(eye(60, dusty=False), SPECKS, (0.88, 0.62, 0.75)), np.random.default_rng(0)
    again = [np.roll(ill, rng.integers(-1, 2, 2), (0, 1)) for _ in range(30)]
    dust = taught([*(eye(number, dusty=False) for number in range(others)), *again])
    assert [green_at(dust, ill, place) for place in SPECKS] == [green_at(Dust(), ill, place) for place in SPECKS]


def test_a_cleaned_lens_paints_no_bright_spots_and_is_soon_forgotten(learned):
    dust, clean = Dust.from_bytes(learned), eye(50, dusty=False)
    assert [green_at(dust, clean, place) for place in SPECKS] == [green_at(Dust(), clean, place) for place in SPECKS]
    assert not taught((eye(number, dusty=False) for number in range(31, 46)), dust).needs_cleaning


def test_a_few_eyes_leave_no_trace_on_disk():
    assert taught(map(eye, range(3))).to_bytes() == Dust().to_bytes()
