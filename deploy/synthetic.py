"""The CC0 sample photograph, and synthetic disease painted onto it, for the demo and the tests."""

import cv2
import numpy as np
import simplejpeg
from skimage.data import retina

from appliance.capture.names import Identity
from appliance.common.arrays import Image
from appliance.protocol.vocabulary import Outcome
from appliance.screener import Screener


def sample() -> Image:
    """A healthy left eye: scikit-image's `retina`, by Mikael Häggström, CC0."""
    return np.array(retina())


def jpeg(rgb: Image, quality: int = 92) -> bytes:
    return bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(rgb), quality=quality))


def with_lesions(count: int, strength: float = 1.0, seed: int = 0, right: bool = False) -> Image:
    """Red dots and blots, every fourth one an exudate instead. The picture says that it is synthetic."""
    rgb, rng = sample(), np.random.default_rng(seed)
    stain = np.ones(rgb.shape, np.float32)
    for index in range(count):
        place = 700 + 700j + 380 * rng.uniform(0.35, 1) * np.exp(1j * rng.uniform(-2.2, 2.2))
        bright = index % 4 == 3
        for x, y in (
            rng.normal((place.real, place.imag), 11 if bright else 2, (6 if bright else 2, 2)).astype(int).tolist()
        ):
            cv2.circle(
                stain,
                (x, y),
                int(rng.integers(2, 5 if bright else 7)),
                (1.1, 1.55, 1.15) if bright else (0.88, 0.62, 0.75),
                cv2.FILLED,
            )
    painted: Image = np.clip(rgb * (1 + strength * (cv2.GaussianBlur(stain, (0, 0), 1.4) - 1)), 0, 255).astype(np.uint8)
    painted = cv2.flip(painted, 1) if right else painted
    return cv2.putText(painted, "SYNTHETIC", (590, 1340), cv2.FONT_HERSHEY_SIMPLEX, 1.4, (150, 70, 50), 2, cv2.LINE_AA)


def disputed(screener: Screener) -> Image:
    """Lesions just faint enough for this bundle's committee to dispute."""
    for seed in range(5):
        faint, strong = 0.0, 1.0
        for _ in range(7):
            rgb = with_lesions(8, (faint + strong) / 2, seed)
            outcome = screener.screen_bytes(jpeg(rgb), Identity()).verdict.outcome
            if outcome == Outcome.REVIEW:
                return rgb
            faint, strong = (
                ((faint + strong) / 2, strong) if outcome == Outcome.ROUTINE else (faint, (faint + strong) / 2)
            )
    raise LookupError("this bundle disputes none of the synthetic photographs")
