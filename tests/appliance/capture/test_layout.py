"""Frames that hold more than one photograph's retina, and what of them leaves the clinic."""

import cv2
import numpy as np
import pytest
from skimage import data as pictures

from appliance.capture.decode import decode
from appliance.capture.deidentify import deidentified
from appliance.capture.layout import locate
from appliance.capture.names import Identity
from appliance.capture.opening import open_retina
from appliance.capture.picture import BadFile, Picture
from appliance.capture.seams import Company
from appliance.detectors.field import find_field
from appliance.protocol.vocabulary import OUTCOME_OF
from deploy.synthetic import jpeg, sample, with_lesions
from tests.support.forms import on_a_page

ROUND = cv2.resize(with_lesions(60), (900, 900), interpolation=cv2.INTER_AREA)
OTHER = cv2.resize(sample(), (900, 900), interpolation=cv2.INTER_AREA)[:, ::-1]
CROPS = {"round": np.s_[:], "cut": np.s_[120:-120], "no border": np.s_[160:-160, 160:-160]}


def uploaded(rgb):
    data = jpeg(rgb)
    return decode(deidentified(data, *open_retina(data)[:2])).rgb


@pytest.mark.parametrize("crop", CROPS)
def test_several_photographs_are_refused(crop):
    one, two = ROUND[CROPS[crop]], OTHER[CROPS[crop]]
    gutter = np.full((len(one), 30, 3), 255, np.uint8)
    page = on_a_page(one)
    page[300:, -720:][: len(two) * 2 // 3, : two.shape[1] * 2 // 3] = cv2.resize(
        two, (two.shape[1] * 2 // 3, len(two) * 2 // 3)
    )
    frames = [np.hstack([one, two]), np.vstack([one, two]), np.hstack([one, gutter, two]), page]
    frames += [np.vstack([np.hstack([one, two]), np.hstack([two, one])])]
    for frame in frames:
        with pytest.raises(BadFile, match="several photographs"):
            open_retina(jpeg(frame))


def pasted(frame, rgb, left, top, side, round_=False):
    small, frame = cv2.resize(rgb, (side, side), interpolation=cv2.INTER_AREA), frame.copy()
    mask = find_field(small).mask(side, side, 0.02) if round_ else np.ones((side, side), np.uint8)
    cv2.copyTo(small, mask, frame[top : top + side, left : left + side])
    return frame


DIMMER = (ROUND * 0.8).astype(np.uint8)
WIDE = np.pad(OTHER, ((0, 0), (0, 400), (0, 0)))
COMPOSITES = {
    "square inset": pasted(OTHER, DIMMER[CROPS["no border"]], 450, 450, 300),
    "inset with its own border": pasted(OTHER, ROUND, 120, 120, 320),
    "round inset": pasted(OTHER, DIMMER, 400, 400, 320, round_=True),
    "small inset over the rim": pasted(WIDE, ROUND, 760, 560, 260, round_=True),
    "overlapping fields": pasted(WIDE, DIMMER, 400, 0, 900, round_=True),
    "nearly black neighbour": np.hstack([OTHER, ROUND // 20]),
    "nearly black crop below": np.vstack([OTHER[CROPS["no border"]], ROUND[CROPS["no border"]] // 20]),
}


@pytest.mark.parametrize("name", COMPOSITES)
def test_a_healthy_eye_does_not_clear_a_file_that_shows_another(screener, tmp_path, name):
    (tmp_path / "eyes.jpg").write_bytes(jpeg(COMPOSITES[name]))
    assert screener.screen(tmp_path / "eyes.jpg").reason == "several_photographs"


def test_a_panel_that_hides_part_of_the_retina_clears_nobody(screener):
    covered = cv2.rectangle(OTHER.copy(), (300, 130), (600, 250), (128, 128, 128), cv2.FILLED)
    assert screener.screen_bytes(jpeg(OTHER), Identity()).verdict.outcome == "routine"
    assessment = screener.assess(jpeg(covered), Identity())
    assert assessment.picture.seamed
    assert OUTCOME_OF[assessment.triage.reason] != "routine"


@pytest.mark.parametrize("colour", [(128, 128, 128), (48, 10, 36), (255, 255, 255)])
def test_one_photograph_in_a_wide_window_is_one(colour):
    window = cv2.copyMakeBorder(ROUND[CROPS["cut"]], 20, 20, 400, 900, cv2.BORDER_CONSTANT, value=colour)
    picture, field, _ = open_retina(jpeg(window))
    assert not picture.seamed
    assert field.diameter == pytest.approx(find_field(ROUND).diameter, rel=0.03)


def test_the_blocks_of_a_coarse_jpeg_are_no_seams():
    assert not open_retina(jpeg(cv2.resize(OTHER, (512, 512), interpolation=cv2.INTER_AREA), 35))[0].seamed


@pytest.mark.parametrize("rgb", [OTHER // 30, OTHER[::22, ::22]], ids=["dark", "tiny"])
def test_one_poor_photograph_is_not_called_several(screener, rgb):
    assert screener.screen_bytes(jpeg(rgb), Identity()).verdict.outcome != "routine"


@pytest.mark.parametrize("degrees", range(0, 360, 50))
def test_a_dark_eyelid_is_no_second_photograph(degrees):
    down, across = np.mgrid[-450:450, -450:450]
    lid = (across * np.cos(np.radians(degrees)) + down * np.sin(np.radians(degrees)) < 170) & (OTHER.max(axis=2) > 9)
    assert locate(Picture(np.where(lid[..., None], np.uint8([8, 6, 4]), OTHER))).company != Company.CERTAIN


def test_everyday_pictures_are_not_taken_for_retinas(screener, tmp_path):
    down, across = np.mgrid[-400:400, -400:400].astype(np.float32) / 390
    radius, hue = cv2.cartToPolar(across, down, angleInDegrees=True)
    wheel = cv2.cvtColor(np.dstack([hue, radius, radius < 1]), cv2.COLOR_HSV2RGB)
    for rgb in (pictures.coffee(), np.hstack([pictures.astronaut()] * 3), (255 * wheel).astype(np.uint8)):
        (tmp_path / "picture.jpg").write_bytes(jpeg(rgb))
        assert screener.screen(tmp_path / "picture.jpg").reason == "not_fundus"


@pytest.mark.parametrize("paper", [(235, 235, 235), (255, 255, 255), (40, 44, 52), (0, 0, 0)])
@pytest.mark.parametrize("crop", ["round", "cut"])
def test_one_photograph_is_found_on_a_page_beside_a_thumbnail(paper, crop):
    rgb = ROUND[CROPS[crop]]
    page, alone = on_a_page(rgb, paper), find_field(rgb).moved(100, 300)
    page[300:480, 1200:1380] = OTHER[::5, ::5]
    picture, field, _ = open_retina(jpeg(page))
    field = field.scaled(1 / picture.scale)
    assert (field.x, field.y, field.radius_x) == pytest.approx((alone.x, alone.y, alone.radius_x), abs=6)
    copy = uploaded(page)
    copy[300 : 300 + len(rgb), 100:1000] = 0
    assert copy.max() < 40


def test_a_shadow_across_a_retina_does_not_make_two():
    shaded = ROUND.copy()
    shaded[:, 400:500] = 0
    assert open_retina(jpeg(shaded))[1].diameter == pytest.approx(find_field(ROUND).diameter, rel=0.03)


@pytest.mark.parametrize("colour", [(255, 255, 255), (0, 0, 0), (30, 70, 140), (215, 100, 70)])
@pytest.mark.parametrize("crop", CROPS)
def test_no_pixel_of_a_banner_leaves_on_any_side(colour, crop):
    for side in range(4):
        rgb = np.rot90(ROUND[CROPS[crop]], side)
        banner, ink = np.full((44, rgb.shape[1], 3), colour, np.uint8), (255 * (sum(colour) < 300),) * 3
        cv2.putText(banner, "PATIENT NAME  ID 000123", (rgb.shape[1] // 2 - 210, 34), 0, 1, ink, 2)
        copy = np.rot90(uploaded(np.rot90(np.vstack([banner, rgb]), -side)), side)
        assert copy[:44].max() < 40
        assert (copy.max(axis=2) > 40).sum() > 0.75 * (rgb.max(axis=2) > 40).sum()


@pytest.mark.parametrize("ink", [(255, 255, 255), (255, 255, 0), (0, 255, 0), (0, 0, 0)])
@pytest.mark.parametrize(("size", "turns"), [(0.5, 0), (0.9, 1), (1.6, 0)])
def test_text_over_the_retina_is_blanked_and_exudates_are_not(ink, size, turns):
    letters = cv2.putText(np.zeros((900, 900), np.uint8), "Rao, P. 000123", (270, 150), 0, size, 255, 1 + int(size))
    share = letters[..., None] / 255
    copy = np.rot90(uploaded(np.rot90((ROUND * (1 - share) + share * ink).astype(np.uint8), turns)), -turns)
    assert copy[letters > 0].max() < 40
    assert np.abs(copy[200:700, 200:700].astype(int) - ROUND[200:700, 200:700]).max() < 40


@pytest.mark.parametrize("ink", [(255, 255, 255), (255, 0, 0)])
@pytest.mark.parametrize("degrees", [0, 7, 30, -45, 110, 200])
def test_slanted_or_red_text_is_blanked(ink, degrees):
    letters = cv2.putText(np.zeros((900, 900), np.uint8), "Rao, P. 000123", (330, 130), 0, 0.8, 255, 2)
    letters = cv2.warpAffine(letters, cv2.getRotationMatrix2D((450, 450), degrees, 1), (900, 900))
    share = letters[..., None] / 255
    copy = uploaded((ROUND * (1 - share) + share * ink).astype(np.uint8))
    assert copy[letters > 100].max() < 60
    assert np.abs(copy[280:620, 280:620].astype(int) - ROUND[280:620, 280:620]).max() < 40


@pytest.mark.parametrize("paper", [(255, 255, 255), (0, 0, 0), (0, 0, 150)])
@pytest.mark.parametrize(("corner", "turns"), [((260, 120), 0), ((260, 120), 1), ((0, 0), 0)])
def test_a_label_pasted_over_the_retina_is_blanked(paper, corner, turns):
    rgb = cv2.rectangle(ROUND.copy(), corner, (520, 162), paper, cv2.FILLED)
    cv2.putText(rgb, "Rao, P. 000123", (270, 150), 0, 0.9, (255 * (sum(paper) < 300),) * 3, 2)
    copy = np.rot90(uploaded(np.rot90(rgb, turns)), -turns)
    assert copy[120:162, 260:520].max() < 40
    assert np.abs(copy[200:700, 200:700].astype(int) - ROUND[200:700, 200:700]).max() < 40


def test_a_cross_hair_hides_nothing():
    rgb = ROUND.copy()
    rgb[449:451, 100:800] = rgb[100:800, 449:451] = 255
    assert uploaded(rgb)[200:700, 200:700].max(axis=2).min() > 40


def test_no_real_exudate_is_blanked(data):
    for mask in sorted((data / "idrid-lesions/masks/EX").iterdir())[::8]:
        content = next((data / "idrid-lesions/images").glob(f"{mask.stem}.*")).read_bytes()
        picture, field, _ = open_retina(content)
        copy, exudates = decode(deidentified(content, picture, field)).rgb, cv2.imread(str(mask), 0) > 0
        inner = field.scaled(1 / picture.scale).mask(*exudates.shape, 0.03) > 0
        assert (copy[exudates & inner].max(axis=1) > 10).all()


@pytest.mark.parametrize(("orientation", "turn"), [("upside-down", np.s_[::-1, ::-1]), ("mirrored", np.s_[:, ::-1])])
def test_a_camera_s_orientation_is_undone_in_the_upload_too(orientation, turn):
    large = cv2.resize(ROUND, (2400, 2400))
    data = jpeg(large[turn])
    copy = decode(deidentified(data, *open_retina(data, orientation)[:2])).rgb
    assert np.abs(copy[600:1800, 600:1800].astype(int) - large[600:1800, 600:1800]).mean() < 2
