"""Plain measurements of colour, light and contrast. Every bundle's gates rest on them."""

import cv2
import numpy as np

from appliance.detectors.findings import Findings, Toolkit
from appliance.detectors.retina import SIDE, Retina

_SIDE = 128


def detect(retina: Retina, toolkit: Toolkit, findings: Findings) -> None:
    inside = retina.mask(_SIDE) > 0
    pixels = retina.rgb(_SIDE)[inside].astype(np.float32) if inside.any() else np.zeros((1, 3), np.float32)
    red, green, blue = pixels.mean(axis=0) + 1
    brightest = pixels.max(axis=1)
    readable = (brightest > max(12, 0.18 * np.percentile(brightest, 90))) & (pixels[:, 1] < 245)
    findings.features |= {
        "brightness": float(brightest.mean()),
        "colourfulness": float((brightest - pixels.min(axis=1)).mean() / (brightest.mean() + 1)),
        "green_to_red": float(np.log(green / red)),
        "blue_to_red": float(np.log(blue / red)),
        "log_contrast": float(np.log(retina.contrast + 1e-3)),
        "readable_share": float(readable.sum() / (np.pi / 4 * _SIDE**2)),
        "sharpness": _sharpness(retina),
        "resolution": min(retina.resolution, SIDE),
    }


def _sharpness(retina: Retina) -> float:
    """Fine structure against coarse. Peaks, not means, so that noise on a blurred picture counts for little."""
    green = retina.rgb(256)[..., 1].astype(np.float32)
    inner = cv2.erode(retina.mask(256), np.ones((17, 17), np.uint8)) > 0
    if not inner.any():
        return 0.0
    fine, middle, coarse = (cv2.GaussianBlur(green, (0, 0), sigma) for sigma in (0.6, 1.2, 2.4))
    peak_fine, peak_coarse = (
        np.percentile((wide - narrow)[inner], 98) for narrow, wide in ((fine, middle), (middle, coarse))
    )
    return float(peak_fine / (peak_coarse + 0.05))
