"""What screening makes of one file, and the one place that turns it into a verdict."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath

from appliance.capture.names import Identity, printable
from appliance.capture.picture import BadFile, Picture
from appliance.detectors.field import Field
from appliance.detectors.findings import Findings, Point
from appliance.protocol.messages import Identifiers, Landmarks, Sent, Verdict
from appliance.protocol.vocabulary import MESSAGE_OF, OUTCOME_OF, Eye, LesionKind, Outcome, Reason, View
from appliance.screening import gates
from appliance.screening.dust import Shade
from appliance.screening.triage import Triage

_MARKS_OF_A_KIND = 20


@dataclass(frozen=True)
class Assessment:
    """All that the file alone can say. It knows nothing of patients' records or of doctors."""

    triage: Triage
    bundle: str
    sha256: str | None
    identity: Identity = field(default_factory=Identity)
    picture: Picture | None = None
    outline: Field | None = None  # in the picture's pixels
    timing_ms: float = 0
    problem: str | None = None  # why the file could not be opened
    camera: str | None = None
    calibration: str | None = None
    shade: Shade | None = None

    @classmethod
    def rejected(cls, problem: BadFile, bundle: str, data: bytes | None, named: Identity) -> Assessment:
        digest = None if data is None else hashlib.sha256(data).hexdigest()
        return cls(Triage(problem.reason, Findings()), bundle, digest, named, problem=str(problem))

    @property
    def outcome(self) -> Outcome:
        return OUTCOME_OF[self.triage.reason]

    @property
    def eye(self) -> Eye:
        """DICOM tags beat the file's name, and both beat the anatomy."""
        stated = self.identity.eye if self.picture else Eye.UNKNOWN
        return self.triage.findings.eye if stated == Eye.UNKNOWN else stated

    @property
    def eye_conflict(self) -> bool:
        return self.triage.findings.eye not in (Eye.UNKNOWN, self.eye)

    @property
    def view(self) -> View:
        return gates.view(self.triage.findings) if self.triage.committee else View.UNKNOWN

    @cached_property
    def landmarks(self) -> Landmarks | None:
        findings = self.triage.findings
        if not self.triage.committee:
            return None
        return Landmarks(
            disc=findings.disc and self._place(findings.disc),
            disc_radius=self._size(findings.disc_diameter / 2) if findings.disc else None,
            fovea=findings.fovea and self._place(findings.fovea),
        )

    @property
    def marks(self) -> list[tuple[LesionKind, float, float, float]]:
        return [
            (kind, *self._place((spot.x, spot.y)), self._size(spot.radius))
            for kind, spots in self.triage.findings.spots.items()
            for spot in sorted(spots, key=lambda spot: (-spot.confidence, -spot.radius))[:_MARKS_OF_A_KIND]
        ]

    def _place(self, point: Point) -> Point:
        """From the retina's square to the photograph."""
        assert self.picture and self.outline
        (height, width), outline = self.picture.rgb.shape[:2], self.outline
        x, y = outline.x + (2 * point[0] - 1) * outline.radius_x, outline.y + (2 * point[1] - 1) * outline.radius_y
        return round(x / width, 4), round(y / height, 4)

    def _size(self, length: float) -> float:
        assert self.picture and self.outline
        return round(length * self.outline.diameter / int(self.picture.rgb.shape[1]), 4)


@dataclass(frozen=True)
class Circumstances:
    """What only the appliance's records can add to an assessment."""

    id: str
    patient: str | None = None
    visit: str | None = None
    replaces: str | None = None
    twin_of: str | None = None
    archive: bool = False
    shared: bool = False  # the same photograph is filed under another patient
    sent: Sent | None = None
    identifiers: Identifiers | None = None
    next_step: str = ""

    @classmethod
    def alone(cls, assessment: Assessment, path: PurePath) -> Circumstances:
        """For a file that is screened with no records kept."""
        return cls((assessment.sha256 or hashlib.sha256(printable(path).encode()).hexdigest())[:32])


def final_reason(assessment: Assessment, shared: bool) -> Reason:
    """One photograph cannot clear two patients."""
    return Reason.SHARED_PHOTOGRAPH if shared and assessment.outcome == Outcome.ROUTINE else assessment.triage.reason


def make_verdict(assessment: Assessment, known: Circumstances) -> Verdict:
    triage, reason = assessment.triage, final_reason(assessment, known.shared)
    conflict = f"It is labelled as the {assessment.eye} eye, but looks like the {triage.findings.eye}."
    sentences = (assessment.problem or MESSAGE_OF[reason], assessment.eye_conflict and conflict, known.next_step)
    return Verdict(
        id=known.id,
        sha256=assessment.sha256,
        outcome=OUTCOME_OF[reason],
        reason=reason,
        message=" ".join(sentence for sentence in sentences if sentence),
        priority=triage.priority,
        scores=triage.scores,
        grade=triage.grade if reason == triage.reason else None,
        oedema_risk=triage.oedema_risk,
        eye=assessment.eye,
        eye_conflict=assessment.eye_conflict,
        view=assessment.view,
        lesions={kind: len(spots) for kind, spots in triage.findings.spots.items()} if triage.committee else None,
        marks=assessment.marks,
        landmarks=assessment.landmarks,
        committee=triage.committee,
        bundle=assessment.bundle,
        calibration=assessment.calibration,
        timing_ms=assessment.timing_ms,
        captured_at=assessment.identity.taken,
        patient=known.patient,
        visit=known.visit,
        replaces=known.replaces,
        twin_of=known.twin_of,
        archive=known.archive,
        sent=known.sent,
        identifiers=known.identifiers,
    )
