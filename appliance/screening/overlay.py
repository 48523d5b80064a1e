"""Draws a verdict's lesions, disc and fovea on its photograph."""

import cv2
import simplejpeg

from appliance.common.arrays import Image
from appliance.protocol.messages import Verdict
from appliance.protocol.vocabulary import LESION_COLOURS

_LANDMARK = (255, 255, 255)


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
    jpeg: bytes = simplejpeg.encode_jpeg(canvas, quality=88)
    return jpeg
