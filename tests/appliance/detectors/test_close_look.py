import numpy as np

from appliance.detectors.close_look import BRIGHT, CROP, RED, close_ups, suspected_places
from appliance.detectors.retina import SIDE, Retina
from deploy.synthetic import sample, with_lesions


def test_each_suspected_lesion_is_looked_at_once_and_whole_even_at_the_edge():
    strongest = np.random.default_rng(0).uniform(-12, -8, (4, 256, 256)).astype(np.float32)
    strongest[1, 100:103, 40:43], strongest[0, 255, 0], strongest[3, 7, 200] = 5, 2, 1
    places = suspected_places(strongest)
    assert places[[0, 1, RED]].tolist() == [[402, 162], [1022, 2], [30, 802]]
    assert close_ups(np.zeros((3, SIDE, SIDE)), places).shape == (RED + BRIGHT, 3, CROP, CROP)


def test_painted_lesions_raise_its_answer(screener):
    well, ill = (screener.bundle.examine(Retina.from_frame(rgb)).features for rgb in (sample(), with_lesions(20)))
    assert ill["close_any_best_4"] > well["close_any_best_4"] + 1
