"""How often the grader and its teacher see each kind of photograph, and what they should answer."""

from collections import Counter

import numpy as np
from numpy.random import Generator

from appliance.common.arrays import Floats
from export.public_data import PublicPhoto

# Each camera has about the same share of healthy eyes, so that the camera says little of the grade.
SHARES = {
    "idrid healthy": 12,
    "idrid mild": 2,
    "idrid referable": 11,
    "deepdrid healthy": 16,
    "deepdrid mild": 6,
    "deepdrid referable": 17,
    "chase healthy": 1,
    "jsiec healthy": 5,
    "jsiec mild": 0.5,
    "jsiec referable": 3.5,
    "jsiec other": 11,
    "jsiec poor": 2,
}
HEALTHY = {kind: share for kind, share in SHARES.items() if kind.endswith("healthy")}


def _kind(photo: PublicPhoto) -> str:
    if photo.camera == "jsiec" and photo.poor == 1:
        return "jsiec poor"
    if photo.other and not photo.grade:
        return "jsiec other"
    return f"{photo.camera} {('healthy', 'mild', 'referable')[min(photo.grade, 2)]}"


def chances(photos: list[PublicPhoto], shares: dict[str, float] = SHARES) -> Floats:
    """Of drawing each photograph. Within a kind, a rare disease or grade comes up more often than its count."""
    kinds = np.array([_kind(photo) for photo in photos])
    classes = [(photo.camera, photo.labels.get("class", photo.grade)) for photo in photos]
    sizes = Counter(classes)
    weights = np.array([sizes[own] ** -0.4 for own in classes])
    for kind in set(kinds):
        weights[kinds == kind] *= shares.get(kind, 0) / weights[kinds == kind].sum()
    drawn: Floats = weights / weights.sum()
    return drawn


def draw(odds: Floats, rng: Generator) -> int:
    return int(rng.choice(len(odds), p=odds))


def answers(photo: PublicPhoto) -> Floats:
    """ICDR 1 or more up to ICDR 4, then other disease; NaN where the labels do not say."""
    lowest, highest = photo.grades
    levels = [1 if lowest >= level else 0 if highest < level else np.nan for level in (1, 2, 3, 4)]
    return np.array([*levels, np.nan if photo.other is None else photo.other], np.float32)
