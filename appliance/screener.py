"""One file to one verdict. The command line, the daemon and evaluation all come through here."""

import hashlib
import time
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

import cv2

from appliance.capture.clutter import refuse_thumbnail
from appliance.capture.decode import read_bytes
from appliance.capture.names import Identity, printable, read_name
from appliance.capture.opening import open_retina
from appliance.capture.picture import BadFile, Clutter, Picture
from appliance.detectors.field import Field
from appliance.detectors.findings import Findings, Point
from appliance.protocol.messages import Landmarks, Verdict
from appliance.protocol.vocabulary import MESSAGE_OF, OUTCOME_OF, Eye, Outcome, Reason
from appliance.screening import gates
from appliance.screening.bundle import Bundle
from appliance.screening.triage import ReferAt, assess

_MARKS_OF_A_KIND = 20


@dataclass(frozen=True)
class Screening:
    verdict: Verdict
    identity: Identity = field(default_factory=Identity)
    picture: Picture | None = None
    outline: Field | None = None  # in the picture's pixels


class Screener:
    """Screens photographs with one bundle. It keeps no state, and threads may share it."""

    def __init__(self, bundle: str | Path = "default", refer_at: ReferAt = "moderate") -> None:
        cv2.setNumThreads(1)  # its pool costs more CPU than it saves on pictures this small
        self.bundle, self._refer_at = Bundle(bundle), refer_at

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
            return Screening(self.rejection(problem, data, path))

    def screen_bytes(self, data: bytes, named: Identity, in_folder: PurePath | None = None) -> Screening:
        """Raises `BadFile`. DICOM tags beat what the file is `named`, and both beat the anatomy."""
        started = time.perf_counter()
        try:
            picture, outline, retina = open_retina(data)
        except BadFile:
            raise
        except Exception as error:  # no file may stop the next, whatever it does to a decoder
            raise BadFile(Reason.UNSUPPORTED, f"Decoding it failed with {type(error).__name__}.") from error
        if in_folder:
            refuse_thumbnail(in_folder, picture)
        result = assess(self.bundle, retina, self._refer_at)
        identity, seen = picture.identity.over(named), result.findings.eye
        conflict = Eye.UNKNOWN not in (identity.eye, seen) and identity.eye != seen
        warning = f" It is labelled as the {identity.eye} eye, but looks like the {seen}." if conflict else ""
        digest = hashlib.sha256(data).hexdigest()
        verdict = Verdict(
            id=digest[:32],
            sha256=digest,
            outcome=OUTCOME_OF[result.reason],
            reason=result.reason,
            message=MESSAGE_OF[result.reason] + warning,
            priority=result.priority,
            scores=result.scores,
            grade=result.grade,
            oedema_risk=result.oedema_risk,
            committee=result.committee,
            eye=seen if identity.eye == Eye.UNKNOWN else identity.eye,
            eye_conflict=conflict,
            captured_at=identity.taken,
            bundle=self.bundle.manifest.version,
            timing_ms=round(1000 * (time.perf_counter() - started), 1),
            **(_placed(result.findings, outline, picture) if result.committee else {}),
        )
        return Screening(verdict, identity, picture, outline)

    def rejection(self, problem: BadFile, data: bytes | None, path: PurePath) -> Verdict:
        digest = None if data is None else hashlib.sha256(data).hexdigest()
        return Verdict(
            id=(digest or hashlib.sha256(printable(path).encode()).hexdigest())[:32],
            sha256=digest,
            outcome=Outcome.REJECTED,
            reason=problem.reason,
            message=str(problem),
            bundle=self.bundle.manifest.version,
            timing_ms=0,
        )


def _placed(findings: Findings, outline: Field, picture: Picture) -> dict[str, Any]:
    """The verdict's fields for lesions and landmarks, moved from the retina's square to the photograph."""
    height, width = picture.rgb.shape[:2]
    zoom = outline.diameter / width

    def place(point: Point) -> Point:
        x, y = outline.x + (2 * point[0] - 1) * outline.radius_x, outline.y + (2 * point[1] - 1) * outline.radius_y
        return round(x / width, 4), round(y / height, 4)

    marks = [
        (kind, *place((spot.x, spot.y)), round(spot.radius * zoom, 4))
        for kind, spots in findings.spots.items()
        for spot in sorted(spots, key=lambda spot: (-spot.confidence, -spot.radius))[:_MARKS_OF_A_KIND]
    ]
    landmarks = Landmarks(
        disc=findings.disc and place(findings.disc),
        disc_radius=round(findings.disc_diameter / 2 * zoom, 4) if findings.disc else None,
        fovea=findings.fovea and place(findings.fovea),
    )
    lesions = {kind: len(spots) for kind, spots in findings.spots.items()}
    return {"lesions": lesions, "marks": marks, "landmarks": landmarks, "view": gates.view(findings)}
