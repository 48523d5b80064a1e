import math

import numpy as np
import pytest

from appliance import Screener
from appliance.detectors import run_detectors
from appliance.detectors.findings import Toolkit
from appliance.detectors.paper import exudates, microaneurysms, pairs
from appliance.detectors.paper.preprocessing import PREPROCESSINGS
from appliance.detectors.retina import Retina
from deploy.synthetic import sample, with_lesions
from export.public_data import childrens_photos
from export.recipes import PAPER_FEATURES
from export.studies.detectors import _vessel_dice


@pytest.fixture(scope="module")
def eyes():
    retinas = [Retina.from_frame(rgb) for rgb in (sample(), with_lesions(40))]
    return [(retina, run_detectors(["vessels", "optic_disc", "macula"], retina, Toolkit())) for retina in retinas]


def test_disc_and_macula_are_found_on_the_sample(eyes):
    _, findings = eyes[0]
    assert math.dist(findings.disc, (0.16, 0.45)) < 0.05
    assert math.dist(findings.fovea, (0.5, 0.49)) < 0.05
    assert findings.eye == "left"


@pytest.mark.parametrize("preprocessing", PREPROCESSINGS)
@pytest.mark.parametrize("module", [microaneurysms, exudates])
def test_every_pair_finds_painted_lesions(eyes, preprocessing, module):
    tried = [(preprocessing, extractor) for extractor in module.EXTRACTORS]
    clean, painted = (pairs.candidates(tried, module.EXTRACTORS, *eye) for eye in eyes)
    lesions = np.abs(eyes[1][0].rgb().astype(int) - eyes[0][0].rgb())[..., 1] > 15
    for before, after in zip(clean, painted, strict=True):
        assert after[lesions].sum() > before[lesions].sum() + 40


def test_confidence_is_the_share_of_pairs_that_agree():
    found = np.zeros((4, 64, 64), np.uint8)
    found[:, 5, 5] = found[:2, 20, 20] = found[0, 40, 40] = 1
    assert [spot.confidence for spot in pairs.spots(list(found), 0.5)] == [1, 0.5]


def test_the_paper_bundle_gives_19_features_from_39_representations_with_no_network(eyes):
    bundle = Screener("paper").bundle
    clean, painted = (bundle.examine(retina) for retina, _ in eyes)
    assert len(PAPER_FEATURES) == 19
    assert set(PAPER_FEATURES) <= clean.features.keys()
    assert clean.descriptors["am_fm"].shape == (39 * 10,)
    assert painted.features["exudates_at_50"] > clean.features["exudates_at_50"]
    assert not {"survey", "lesions", "grader"} & bundle.models.keys()


def test_vessels_match_chase(data):
    assert np.mean([_vessel_dice(photo) for photo in childrens_photos(data)[::4]]) >= 0.65
