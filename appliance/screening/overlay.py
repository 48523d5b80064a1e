"""Draws a verdict's lesions, disc and fovea on its photograph, and writes the verdict under it."""

import textwrap

import cv2
import numpy as np
import simplejpeg

from appliance.common.arrays import Image
from appliance.protocol.messages import Verdict
from appliance.protocol.vocabulary import GRADE_NAMES, LESION_COLOURS, NOT_A_DEVICE, Outcome, Priority

_LANDMARK = (255, 255, 255)
_BANDS = {Outcome.ROUTINE: (20, 100, 50), Outcome.REFER: (170, 25, 25), Outcome.REVIEW: (25, 70, 150)}
_OTHER_BAND = (130, 85, 0)


def overlay_jpeg(rgb: Image, verdict: Verdict, width: int = 1400) -> bytes:
    height = max(1, round(width * rgb.shape[0] / rgb.shape[1]))
    canvas = cv2.resize(rgb, (width, min(height, 4 * width)))

    def place(x: float, y: float) -> tuple[int, int]:
        return round(x * width), round(y * len(canvas))

    for kind, x, y, radius in verdict.marks:
        cv2.circle(canvas, place(x, y), round((radius + 0.007) * width), LESION_COLOURS[kind], 2, cv2.LINE_AA)
    if (landmarks := verdict.landmarks) and landmarks.disc and landmarks.disc_radius:
        cv2.circle(canvas, place(*landmarks.disc), round(landmarks.disc_radius * width), _LANDMARK, 2, cv2.LINE_AA)
    if landmarks and landmarks.fovea:
        cv2.drawMarker(canvas, place(*landmarks.fovea), _LANDMARK, cv2.MARKER_CROSS, width // 40, 2, cv2.LINE_AA)
    for row, (kind, count) in enumerate((verdict.lesions or {}).items(), 1):
        label = f"{kind.replace('_', ' ')}: {count}"
        cv2.putText(canvas, label, (10, 24 * row), cv2.FONT_HERSHEY_SIMPLEX, 0.6, LESION_COLOURS[kind], 1, cv2.LINE_AA)
    jpeg: bytes = simplejpeg.encode_jpeg(np.vstack([canvas, _caption(verdict, width)]), quality=88)
    return jpeg


def _caption(verdict: Verdict, width: int) -> Image:
    """A band of its own, so that it hides no retina."""
    headline = [f"{verdict.outcome.upper()}{', URGENT' * (verdict.priority == Priority.URGENT)}", f"{verdict.eye} eye"]
    headline += [] if verdict.grade is None else [f"provisional grade: {GRADE_NAMES[verdict.grade]}"]
    lines = [(1.1, "  |  ".join(headline)), *((0.75, line) for line in textwrap.wrap(verdict.message, 100))]
    lines.append((0.55, NOT_A_DEVICE))
    zoom = width / 1400
    band = np.full((round(zoom * (40 * len(lines) + 24)), width, 3), _BANDS.get(verdict.outcome, _OTHER_BAND), np.uint8)
    for row, (size, text) in enumerate(lines, 1):
        place = (round(20 * zoom), round(zoom * (40 * row + 4)))
        cv2.putText(band, text, place, cv2.FONT_HERSHEY_SIMPLEX, size * zoom, _LANDMARK, 1 + (size > 1), cv2.LINE_AA)
    return band
