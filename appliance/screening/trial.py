"""Tries a bundle out before it is switched to."""

import sys

import numpy as np

from appliance.detectors.retina import SIDE, Retina
from appliance.protocol.manifest import BundleError
from appliance.screening.bundle import Bundle


def main(folder: str) -> None:
    """Exits with the reason, unless the known answers hold and the detectors give every feature needed."""
    try:
        bundle = Bundle(folder)
    except BundleError as error:
        sys.exit(str(error))
    plain = np.full((SIDE, SIDE, 3), (180, 90, 40), np.uint8)
    given = bundle.examine(Retina.from_frame(plain)).features
    if missing := {*bundle.manifest.features, "fundus", "quality", "brightness"} - given.keys():
        sys.exit(f"the bundle is incompatible: no detector gives {', '.join(sorted(missing))}")
