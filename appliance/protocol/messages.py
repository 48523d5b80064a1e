"""Every message on the wire, defined once. `docs/messages.schema.json` is generated from these types."""

from datetime import date
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field, OnErrorOmit, StringConstraints

from appliance.protocol import codes
from appliance.protocol.cameras import CalibrationName, CameraName, CameraState, Updates
from appliance.protocol.vocabulary import REFERABLE_GRADE, Eye, Outcome, View

MAX_MESSAGE_BYTES = 256 * 1024
MAX_IMAGE_BYTES = 64 * 1024 * 1024


def _plausible(moment: AwareDatetime) -> AwareDatetime:
    if not 1900 <= moment.year <= 2999:
        raise ValueError("the year must lie between 1900 and 2999")
    return moment


DeviceName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]
Id = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")]
Sha256 = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
Text = Annotated[str, StringConstraints(max_length=2000, pattern=r"^[^\x00]*$")]
Time = Annotated[AwareDatetime, AfterValidator(_plausible)]
Code = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_]{1,64}$")]
Link = Annotated[int, Field(ge=0, lt=2**48)]
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0, lt=2**63)]
Grade = Annotated[int, Field(ge=0, le=4)]


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, serialize_by_alias=True, allow_inf_nan=False, defer_build=True)


class Message(Part):
    kind: ClassVar[str]  # the topic's last level
    version: Literal[1] = Field(1, alias="schema")


class Sequenced(Message):
    """Kept by the appliance and resent until a hub, if there is one, has stored it."""

    device: DeviceName | None = Field(None, description="Null only from `fundusbox screen`, as are stream and seq")
    stream: Id | None = Field(None, description="Changes when the appliance's database is new or restored")
    seq: Count | None = Field(None, description="From 1, with no gap across the sequenced topics of a stream")
    link: Link = Field(0, description="A random number, which tells this message from another with its `seq`")


class Scores(Part):
    any_dr: Share
    referable: Share
    quality: Share


class Landmarks(Part):
    """Places are [x, y] as shares of the upright photograph's width and height; sizes, of its width."""

    disc: tuple[float, float] | None = None
    disc_radius: float | None = None
    fovea: tuple[float, float] | None = None


class Committee(Part):
    ensemble: bool = Field(description="Whether the ensemble finds referable disease")
    votes: dict[Text, bool] = Field(description="Whether each member backs the ensemble")
    disputed: bool


class Sent(Part):
    """The photograph goes to a doctor."""

    why: codes.WhySent
    chance: float = Field(gt=0, le=1, description="That a case like this one is sent")
    due_days: float = Field(gt=0, le=365)
    image_sha256: Sha256
    image_bytes: int = Field(gt=0, le=MAX_IMAGE_BYTES)


class Identifiers(Part):
    """What names the patient. It leaves the clinic only if the site turns `identifiers` on."""

    file: Text
    patient_id: Text | None = None
    patient_name: Text | None = None
    accession: Text | None = None


class Verdict(Sequenced):
    """The result for one capture."""

    kind = "verdict"
    id: Id
    sha256: Sha256 | None = Field(description="Of the capture's bytes; null if they were not read")
    outcome: Outcome
    reason: codes.Reason
    message: Text
    priority: codes.Priority | None = Field(None, description="For `review` and `refer`")
    scores: Scores | None = Field(None, description="Null only for `rejected`")
    grade: Grade | None = Field(None, description="Provisional ICDR level")
    oedema_risk: Share | None = None
    eye: codes.Eye = Eye.UNKNOWN
    eye_conflict: bool = Field(False, description="The stated eye contradicts the anatomy")
    view: codes.View = View.UNKNOWN
    lesions: dict[codes.LesionKind, Count] | None = None
    marks: list[tuple[codes.LesionKind, float, float, float]] = Field(
        [], max_length=200, description="The surest lesions: kind, x, y and radius, measured as landmarks are"
    )
    landmarks: Landmarks | None = None
    committee: Committee | None = None
    bundle: Text
    calibration: Text | None = Field(None, description="The camera's calibration, if one was in force")
    timing_ms: float
    captured_at: Time | None = None
    patient: Id | None = Field(None, description="A keyed pseudonym")
    visit: Id | None = None
    replaces: Id | None = Field(None, description="The verdict on this file before it was complete")
    twin_of: Id | None = Field(None, description="The verdict on the same shot in another format")
    archive: bool = Field(False, description="The file was there before the appliance first started")
    sent: Sent | None = None
    identifiers: Identifiers | None = None


EyeResult = codes.EyeResult
VisitReason = Literal[
    "both_eyes_clear",
    "disease",
    "doctor",
    "review_overdue",
    "ungradable",
    "one_eye",
    "awaiting_doctor",
    "photograph",
    "other_finding",
    "doctor_retake",
    "withdrawn",
]


class Referral(Part):
    """How far a referred patient has come."""

    state: codes.ReferralState
    due: date = Field(description="The day by which the patient should be seen")


class Clinical(Part):
    """What the operator noted. It leaves the clinic only if the site shares it."""

    age: Annotated[int, Field(ge=0, le=130)] | None = None
    acuity_left: Text | None = None
    acuity_right: Text | None = None


class Visit(Sequenced):
    """The result for one patient, sent again whenever it changes."""

    kind = "visit"
    id: Id
    revision: Count = Field(description="The highest is current")
    patient: Id
    started_at: Time
    outcome: Literal["routine", "refer", "review", "incomplete", "withdrawn"] = Field(
        description="`withdrawn`: every photograph was moved or withdrawn, so the visit counts for nothing"
    )
    reason: VisitReason | Code
    message: Text = Field(description="The next step")
    urgent: bool
    left: codes.EyeResult
    right: codes.EyeResult
    photographs: Count
    verdicts: list[Id]
    findings: list[codes.OtherFinding] = Field([], description="A doctor's other reasons to refer")
    told: bool = Field(False, description="The patient has been told this result")
    referral: Referral | None = None
    next_screening: date | None = None
    clinical: Clinical | None = None


class Filing(Sequenced):
    """Where a photograph now belongs, after it was assigned, moved or withdrawn. It overrides the verdict's fields."""

    kind = "filing"
    verdict: Id
    revision: Count = Field(description="The highest is current")
    patient: Id | None
    visit: Id | None
    eye: codes.Eye
    withdrawn: bool = False
    identifiers: Identifiers | None = None


class Image(Sequenced):
    """A photograph goes to a doctor after all: as a fellow eye, or on request. Its upload follows."""

    kind = "image"
    verdict: Id
    sent: Sent


class Erased(Sequenced):
    """Forget these verdicts and visits. It also stands in the sequence for each erased message."""

    kind = "erased"
    ids: list[Id]


class Status(Message):
    """Retained. The last will has `online` false and no figures."""

    kind = "status"
    device: DeviceName
    online: bool
    stream: Id | None = None
    last_seq: Count | None = None
    files_waiting: Count | None = None
    messages_waiting: Count | None = None
    images_waiting: Count | None = None
    disk_free_mb: Count | None = None
    software: Text | None = Field(None, description="The version of fundusbox; null from 0.1.0")
    refer_at: codes.Threshold = Field(None, description="Null from 0.1.0")
    bundle: Text | None = None
    updates: Updates | None = Field(None, description="Null from 0.1.0")
    cameras: list[OnErrorOmit[CameraState]] = Field([], max_length=20, description="Each camera's calibration")
    alarms: dict[Text, Text] = Field({}, description="A code, and what to do about it")


class Receipt(Message):
    """The hub has stored every message of `stream` up to `stored`."""

    kind = "receipt"
    stream: Id
    stored: Count
    epoch: Id = Field(description="Changes when a hub starts; the appliance then asks which images it lacks")
    links: Link | None = Field(None, description="The XOR of those messages' `link`; null while the hub has a gap")
    shared: bool = Field(False, description="Another machine has used this appliance's name")
    start_again: bool = Field(
        False, description="That one is off now, and may have overwritten results with older ones"
    )


class Order(Message):
    """From the hub, repeated until the appliance sends its `ack`."""

    id: Id


class Review(Order):
    """A doctor's grade. For one verdict, the latest `graded_at` holds."""

    kind = "review"
    verdict: Id
    grade: Grade | None = Field(description="Null if the photograph is ungradable")
    oedema: bool
    note: Text
    doctor: Text
    graded_at: Time
    findings: list[codes.OtherFinding] = Field([], description="Other reasons to refer")
    urgent: bool | None = Field(None, description="The doctor's word; null leaves it to the grade")
    retake: bool = Field(False, description="The doctor asks for new photographs")
    recall_months: Annotated[int, Field(ge=1, le=24)] | None = Field(None, description="An early recall")

    @property
    def referable(self) -> bool:
        """For diabetic eye disease. `findings` refer too."""
        return self.oedema or (self.grade or 0) >= REFERABLE_GRADE


class ImageRequest(Order):
    """A doctor asks for a visit's photographs. The `ack` is a refusal if none is left to send."""

    kind = "request"
    visit: Id


class BundleOffer(Order):
    """A signed bundle to fetch over HTTPS."""

    kind = "bundle"
    bundle: Text
    sha256: Sha256


class Withdrawal(Order):
    """Stop using this bundle, and never install it again."""

    kind = "withdrawal"
    bundle: Text


class Ruling(Order):
    """A manager's word on a camera's calibration. It is refused if that is no longer the one proposed, or in force."""

    kind = "ruling"
    action: Literal["accept", "undo"]
    camera: CameraName
    calibration: CalibrationName


class Erase(Order):
    """Erase this patient at the clinic too."""

    kind = "erase"
    patient: Id | None = Field(description="Null for photographs with no patient")
    ids: list[Id] = Field([], description="Their verdicts and visits, as far as the hub knew them")


class Ack(Sequenced):
    """The appliance has acted on an order."""

    kind = "ack"
    order: Id
    refused: Text | None = None
    review: Review | None = Field(None, description="The order, if it is a grade that stands: a restored hub lacks it")


FROM_APPLIANCE: dict[str, type[Verdict | Visit | Filing | Image | Erased | Ack | Status]] = {
    message.kind: message for message in (Verdict, Visit, Filing, Image, Erased, Ack, Status)
}
FROM_HUB: dict[str, type[Receipt | Review | ImageRequest | BundleOffer | Withdrawal | Ruling | Erase]] = {
    message.kind: message for message in (Receipt, Review, ImageRequest, BundleOffer, Withdrawal, Ruling, Erase)
}


def topic(device: str, kind: str) -> str:
    return f"fundusbox/{device}/{kind}"
