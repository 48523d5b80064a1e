"""Does a verdict hold under mild changes, and does a spoiled photograph ever pass as healthy?"""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from appliance.capture.decode import decode
from appliance.capture.names import Identity
from appliance.capture.picture import BadFile
from appliance.common.arrays import Image
from appliance.detectors.field import find_field
from appliance.detectors.retina import cut_square
from appliance.protocol.vocabulary import Outcome
from export import cameras, spoiling
from export.evaluation import screener_for
from export.papers.tables import table
from export.public_data import graded_photos
from export.studies import Study

MILD: dict[str, Callable[[Image, Generator], Image]] = {
    "Gamma 0.8 or 1.25": lambda image, rng: cameras.tone(image, gamma=rng.choice([0.8, 1.25])),
    "Colour balance, up to 10%": lambda image, rng: cameras.tone(image, gain=rng.uniform(0.9, 1.1, 3)),
    "Sharpening": lambda image, rng: cameras.sharpen(image, 0.6),
    "Noise of 3 levels": lambda image, rng: cameras.add_noise(image, 3, rng),
    "JPEG quality 70": lambda image, rng: cameras.compress(image, 70),
    "Size 80%": lambda image, rng: cv2.resize(image, None, fx=0.8, fy=0.8, interpolation=cv2.INTER_AREA),
    "Mirrored": lambda image, rng: cv2.flip(image, 1),
}
_EVERY = 4  # one held-out photograph in this many


def _outcomes(bundle: str, path: Path, seed: int) -> list[Outcome]:
    rng, image = np.random.default_rng(seed), decode(path.read_bytes()).rgb
    field = find_field(image)
    square = cut_square(image, field, min(1024, round(field.diameter)))
    lit = square.max(axis=2, keepdims=True) > 6
    spoiled = [spoil(square, rng.uniform(spoiling.UNREADABLE, 1), rng) * lit for spoil in spoiling.SPOILERS.values()]
    files = (
        cv2.imencode(".png", own[..., ::-1], [cv2.IMWRITE_PNG_COMPRESSION, 0])[1].tobytes()
        for own in [image, *(change(image, rng) for change in MILD.values()), *spoiled]
    )
    return [_outcome(bundle, file) for file in files]


def _outcome(bundle: str, file: bytes) -> Outcome:
    try:
        return screener_for(bundle).screen_bytes(file, Identity()).verdict.outcome
    except BadFile:
        return Outcome.REJECTED


def run(study: Study) -> str:
    paths = [photo.path for photo in graded_photos(study.data) if photo.role == "held-out"][::_EVERY]
    outcomes = np.array(
        study.workers.map(_outcomes, [(study.bundle, path, seed) for seed, path in enumerate(paths)], "Changing")
    )
    before, after, spoiled = np.split(outcomes, [1, 1 + len(MILD)], axis=1)
    changed = before != after
    flipped = changed & np.isin(before, ["routine", "refer"]) & np.isin(after, ["routine", "refer"])
    rows = [
        [name, f"{flips.mean():.1%}", f"{changes.mean():.1%}"]
        for name, flips, changes in zip([*MILD, "All"], [*flipped.T, flipped], [*changed.T, changed], strict=True)
    ]
    text = table(
        f"Mild changes to {len(paths)} held-out photographs",
        ["Change", "Routine and refer swap", "Any change of outcome"],
        rows,
    )
    rows = [
        [name, *(f"{np.mean(own == outcome):.1%}" for outcome in Outcome)]
        for name, own in zip([*spoiling.SPOILERS, "All"], [*spoiled.T, spoiled], strict=True)
    ]
    return text + table("Spoiled past reading", ["Fault", *Outcome], rows)
