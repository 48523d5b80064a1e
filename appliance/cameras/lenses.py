"""Keeps each camera's dust, and tells when a lens needs cleaning. Only the screening thread uses it."""

import io
import json
import logging
import zipfile
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from appliance.common.files import write_durably
from appliance.screening.calibration import Calibration
from appliance.screening.dust import GRID, Dust, Shade, Speck
from appliance.store import readings
from appliance.store.database import Store

log = logging.getLogger(__name__)
# Eyes in a row that must agree, so that a speck at the edge of notice does not make the alarm flicker.
_TO_RAISE, _TO_CLEAR = 3, 10
_PICTURE = "lens.png"  # the operator's page shows it
_DIRTY = "dirty_lens"  # the camera in that picture
_CLEANED = "cleaned_lens"  # the camera that the operator has just cleaned
_LEFT = "specks_left {}"  # the patches of a camera's frame that had specks when it was cleaned
_PATCH = 8  # places on the dust's grid


def note_cleaning(store: Store) -> None:
    """The operator's word, from any thread. The notice goes, and only specks in other places bring it back."""
    store.set(_CLEANED, store.get(_DIRTY))


def _patch(speck: Speck) -> int:
    return speck[0] // _PATCH * GRID + speck[1] // _PATCH


@dataclass
class _Lens:
    dust: Dust
    saved: int  # `dust.seen` when it was last written
    dirty_for: int = 0  # eyes in a row
    clean_for: int = 0


class Lenses:
    def __init__(self, store: Store, file: Calibration | None) -> None:
        self._store, self._file, self._folder = store, file, store.folder / "dust"
        self._folder.mkdir(0o700, exist_ok=True)
        self._held: dict[str, _Lens] = {}  # 5 MB each; the last one used comes last

    def _path(self, camera: str) -> Path:
        return self._folder / f"{camera}.npz"

    def dust(self, camera: str) -> Dust | None:
        if not (lens := self._held.pop(camera, None) or self._open(camera)):
            return None
        self._held[camera] = lens
        if len(self._held) > readings.MOST_CAMERAS:
            del self._held[next(iter(self._held))]
        return lens.dust

    def _open(self, camera: str) -> _Lens | None:
        try:
            dust = Dust.from_bytes(self._path(camera).read_bytes())
            if dust.seen:
                return _Lens(dust, dust.seen)
        except FileNotFoundError:
            pass
        except OSError, ValueError, EOFError, zipfile.BadZipFile:
            log.warning("The dust of camera %s cannot be read, and will be learned again", camera)
        if self._file and self._file.dust and self._file.camera == camera:
            return _Lens(Dust.of_specks(self._file.dust), 0)
        return _Lens(Dust(), 0) if camera in (readings.regular_cameras(self._store) or [camera]) else None

    def learn(self, camera: str, shade: Shade) -> None:
        """From a gradable live photograph."""
        lens = self._held[camera]
        before = lens.dust.seen
        lens.dust.learn(shade)
        if lens.dust.seen > before:
            dirty = lens.dust.needs_cleaning and self._new_dust(camera, lens.dust).needs_cleaning
            lens.dirty_for, lens.clean_for = (lens.dirty_for + 1, 0) if dirty else (0, lens.clean_for + 1)

    def _left(self, camera: str) -> set[int]:
        return set(json.loads(self._store.get(_LEFT.format(camera)) or "[]"))

    def _new_dust(self, camera: str, dust: Dust) -> Dust:
        left = self._left(camera)
        return Dust.of_specks([speck for speck in dust.specks() if _patch(speck) not in left]) if left else dust

    def _after_cleaning(self, camera: str) -> None:
        if dust := self.dust(camera):
            # Faint specks come and go from the list, so those of earlier cleanings are kept.
            left = self._left(camera) | set(map(_patch, dust.specks()))
            self._store.set(_LEFT.format(camera), json.dumps(sorted(left)))
            self._held[camera].dirty_for = 0
        self._point_at(None)
        self._store.set(_CLEANED, None)

    def advice(self) -> str | None:
        """The alarm's text, with its picture made ready."""
        if cleaned := self._store.get(_CLEANED):
            self._after_cleaning(cleaned)
        camera = self._store.get(_DIRTY)
        if camera and (lens := self._held.get(camera)) and lens.clean_for >= _TO_CLEAR:
            camera = self._point_at(None)
        if not camera and (dirty := [name for name, lens in self._held.items() if lens.dirty_for >= _TO_RAISE]):
            camera = self._point_at(dirty[-1])
        if not (camera and (self._folder / _PICTURE).exists()):
            return None
        return f"Camera {camera} has fixed specks, which are divided out. If cleaning leaves them, they lie inside it."

    def _point_at(self, camera: str | None) -> str | None:
        if camera:
            self._draw(camera)
        else:
            (self._folder / _PICTURE).unlink(missing_ok=True)
        self._store.set(_DIRTY, camera)
        return camera

    def _draw(self, camera: str) -> None:
        width, height = map(int, camera.split("x"))
        png = io.BytesIO()
        Image.fromarray(self._held[camera].dust.picture(width / height)).save(png, "PNG", compress_level=1)
        write_durably(self._folder / _PICTURE, png.getvalue())

    def save(self) -> None:
        """Write what has been learned, bring the picture up to date, and drop the alarm of a camera that has gone."""
        dirty = self._store.get(_DIRTY)
        for camera, lens in self._held.items():
            if lens.dust.seen != lens.saved:
                write_durably(self._path(camera), lens.dust.to_bytes())
                lens.saved = lens.dust.seen
                if camera == dirty and lens.dirty_for:
                    self._draw(camera)
        if dirty and dirty not in readings.regular_cameras(self._store):
            self._held.pop(dirty, None)
            self._point_at(None)
