"""Smaller copies of a photograph, so that a slow line shows something soon."""

import io
from pathlib import Path

from PIL import Image

from appliance.common.files import write_durably

_PREVIEW, _THUMBNAIL = 1400, 192  # pixels on the longer side


class Unreadable(Exception):
    pass


def _shrunk(source: Path, side: int) -> bytes:
    out = io.BytesIO()
    try:
        with Image.open(source, formats=["JPEG"]) as picture:
            picture.thumbnail((side, side), Image.Resampling.BILINEAR, reducing_gap=1)
            picture.convert("RGB").save(out, "JPEG", quality=80)
    except (OSError, Image.DecompressionBombError) as error:
        raise Unreadable from error
    return out.getvalue()


def preview(original: Path) -> bytes:
    """It is kept beside the original, where erasure finds it."""
    kept = original.with_suffix(".preview")
    try:
        return kept.read_bytes()
    except FileNotFoundError:
        content = _shrunk(original, _PREVIEW)
    write_durably(kept, content)
    if not original.exists():  # the patient was erased meanwhile
        kept.unlink(missing_ok=True)
    return content


def thumbnail(original: Path) -> bytes:
    preview(original)
    return _shrunk(original.with_suffix(".preview"), _THUMBNAIL)
