"""A known answer from picture to score. It fails if the code before the models no longer feeds them as it did."""

from collections.abc import Mapping

import numpy as np

from appliance.common.arrays import Image
from appliance.detectors.field import Field
from appliance.detectors.retina import Retina

_SIDE = 512
TOLERANCE = 0.5  # logits; processors and versions of OpenCV differ by a few hundredths


def drawn_retina() -> Retina:
    """A disc, vessels, blots and exudates, from arithmetic alone. Changing it refuses every format 2 bundle."""
    axis = np.linspace(-1, 1, _SIDE, dtype=np.float32)
    x, y = axis[None, :], axis[:, None]
    disc = np.exp(-((((x + 0.65) ** 2 + y**2) / 0.014) ** 2))
    vessels = np.exp(-((np.sin(5 * np.arctan2(y, x + 0.65) + np.sin(7 * x)) * np.hypot(x + 0.65, y) / 0.04) ** 2))
    spots = np.sin(19 * x + 3 * y**2) * np.sin(23 * y + 2 * x) * (x > 0)
    blood, exudate = (np.clip(sign * 30 * spots - 28.5, 0, 1) for sign in (1, -1))
    light = (1 - 0.3 * (x**2 + y**2)) * (1 + 0.5 * disc + 0.35 * exudate)
    red = np.maximum(vessels, blood)
    frame: Image = np.dstack(
        [colour * light * (1 - depth * red) for colour, depth in ((165, 0.12), (85, 0.4), (40, 0.25))]
    )
    return Retina.from_frame(frame.astype(np.uint8), Field.inscribed(_SIDE, 0, _SIDE))


def steady(features: Mapping[str, float]) -> dict[str, float]:
    """The features that move smoothly with the picture, as counts do not."""
    return {
        name: value
        for name, value in features.items()
        if name.startswith(("grader", "survey", "log_contrast")) or name.endswith("best_12")
    }
