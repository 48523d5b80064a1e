"""One file to its assessment. The command line, the daemon and evaluation all come through here."""

import hashlib
import time
from dataclasses import dataclass
from pathlib import Path, PurePath

import cv2

from appliance.assessment import Assessment, Circumstances, make_verdict
from appliance.capture.clutter import refuse_thumbnail
from appliance.capture.decode import read_bytes
from appliance.capture.names import Identity, read_name
from appliance.capture.opening import SeveralPictures, open_retina
from appliance.capture.orientation import Orientation
from appliance.capture.picture import BadFile, Clutter, Picture
from appliance.detectors.field import Field
from appliance.protocol.messages import Verdict
from appliance.protocol.vocabulary import Reason
from appliance.screening.bundle import Bundle
from appliance.screening.calibration import read_calibration
from appliance.screening.camera import Cameras, calibrated, camera_name
from appliance.screening.dust import Shade
from appliance.screening.triage import ReferAt, assess, why_not_retinas


@dataclass(frozen=True)
class Screening:
    """The verdict on a file for which no records are kept, and what it was made from."""

    verdict: Verdict
    identity: Identity
    picture: Picture | None
    outline: Field | None  # in the picture's pixels

    @classmethod
    def of(cls, assessment: Assessment, path: PurePath) -> Screening:
        verdict = make_verdict(assessment, Circumstances.alone(assessment, path))
        return cls(verdict, assessment.identity, assessment.picture, assessment.outline)


class Screener:
    """Screens photographs with one bundle. It keeps no state, and threads may share it."""

    def __init__(
        self,
        bundle: str | Path = "default",
        refer_at: ReferAt = "moderate",
        orientation: Orientation = "upright",
        calibration: str | Path | None = None,
    ) -> None:
        cv2.setNumThreads(1)  # its pool costs more CPU than it saves on pictures this small
        self.bundle, self._refer_at, self._orientation = Bundle(bundle), refer_at, orientation
        self.cameras: Cameras = calibrated(
            read_calibration(Path(calibration), self.bundle.manifest.version) if calibration else None
        )

    def screen(self, path: str | Path) -> Verdict:
        """The file's verdict. A file that cannot be screened gets a `rejected` one."""
        return self.screen_file(Path(path)).verdict

    def screen_file(self, path: Path, in_folder: PurePath | None = None) -> Screening:
        """Given the file's place `in_folder`, raises `Clutter` for a file that is to be passed over."""
        data = None
        try:
            data = read_bytes(path)
            return self.screen_bytes(data, read_name(PurePath(path.name or "file")), in_folder)
        except BadFile as problem:
            if in_folder and isinstance(problem, Clutter):
                raise
            return Screening.of(Assessment.rejected(problem, self.bundle.manifest.version, data, Identity()), path)

    def screen_bytes(self, data: bytes, named: Identity, in_folder: PurePath | None = None) -> Screening:
        """Raises `BadFile`."""
        return Screening.of(self.assess(data, named, in_folder), PurePath())

    def assess(self, data: bytes, named: Identity, in_folder: PurePath | None = None) -> Assessment:
        """Raises `BadFile`. DICOM tags beat what the file is `named`."""
        started = time.perf_counter()
        try:
            picture, outline, retina = open_retina(data, self._orientation)
        except SeveralPictures as several:
            raise BadFile(why_not_retinas(self.bundle, several.largest) or several.reason) from None
        except BadFile:
            raise
        except Exception as error:  # no file may stop the next, whatever it does to a decoder
            raise BadFile(Reason.UNSUPPORTED, f"Decoding it failed with {type(error).__name__}.") from error
        if in_folder:
            refuse_thumbnail(in_folder, picture)
        name = camera_name(picture.rgb.shape[1] / picture.scale, picture.rgb.shape[0] / picture.scale)
        camera, shade = self.cameras(name), None
        if camera.dust:
            shade = Shade(picture.rgb, outline)
            retina = camera.dust.wipe(retina, shade)
        return Assessment(
            assess(self.bundle, retina, self._refer_at, camera.calibration, picture.seamed),
            self.bundle.manifest.version,
            hashlib.sha256(data).hexdigest(),
            picture.identity.over(named),
            picture,
            outline,
            timing_ms=round(1000 * (time.perf_counter() - started), 1),
            camera=name,
            calibration=camera.calibration.name if camera.calibration else None,
            shade=shade,
        )
