"""Which photographs go to a doctor, and the de-identified copy that goes."""

from dataclasses import replace

import cv2
import simplejpeg

from appliance.capture.decode import decode
from appliance.config import Config
from appliance.messages import MAX_IMAGE_BYTES, Verdict
from appliance.screener import Screening
from appliance.vocabulary import Outcome, WhySent

_STRIP = 256
_RIM = 0.01  # of the radius, trimmed in case the fitted circle lies just outside the true one


def why_send(verdict: Verdict, config: Config) -> tuple[WhySent, float] | None:
    """The reason, and the chance that such a case is sent, which retraining needs to undo the bias."""
    hub, outcome = config.hub, verdict.outcome
    if outcome == Outcome.REJECTED or (verdict.archive and config.camera.archive != "review"):
        return None
    if hub and hub.send == "everything":
        return WhySent.SHADOW, 1
    if outcome == Outcome.REVIEW:
        return WhySent.DISPUTED, 1
    if hub is None or outcome == Outcome.RETAKE:
        return None
    # The id is a keyed hash: as good as a draw, and the same after a restart.
    drawn = int(verdict.id[:8], 16) < hub.audit_share * 16**8
    if outcome == Outcome.REFER and hub.send == "referrals":
        return WhySent.REFERRAL, 1
    return (WhySent.AUDIT, hub.audit_share) if drawn else None


def deidentified(data: bytes, screening: Screening) -> bytes:
    """A JPEG at full resolution, with no metadata and nothing outside the retina's circle."""
    assert screening.picture and screening.outline
    rgb = decode(data).rgb if screening.picture.scale < 1 else screening.picture.rgb.copy()
    field = screening.outline.scaled(1 / screening.picture.scale)
    for top in range(0, len(rgb), _STRIP):  # in strips, since a whole mask would add a third to the memory
        strip = rgb[top : top + _STRIP]
        shifted = replace(field, y=field.y - top, top=field.top - top, bottom=field.bottom - top)
        strip[:] = cv2.copyTo(strip, shifted.mask(len(strip), strip.shape[1], _RIM))
    copies = (simplejpeg.encode_jpeg(rgb, quality=quality, colorsubsampling="420") for quality in (92, 70, 30))
    jpeg: bytes = next(copy for copy in copies if len(copy) <= MAX_IMAGE_BYTES)
    return jpeg
