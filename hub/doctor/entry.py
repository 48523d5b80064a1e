"""What a doctor enters for a visit, and the reviews that it comes to."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import BaseModel, Field

from appliance.protocol.messages import Grade, Id, Review, Text
from appliance.protocol.vocabulary import OtherFinding
from hub import orders

_SOUNDS_LIKE_A_REFERRAL = re.compile("refer|urgent|glaucom|cataract|detach|occlusion|degenerat", re.IGNORECASE)


class EyeEntry(BaseModel):
    photographs: list[Id] = Field(min_length=1, max_length=200)
    grade: Grade | None  # None is ungradable
    oedema: bool = False
    findings: set[OtherFinding] = set()
    retake: bool = False


class Entry(BaseModel):
    doctor: Text
    eyes: list[EyeEntry] = Field(min_length=1, max_length=200)
    urgent: bool | None = None
    recall_months: Annotated[int, Field(ge=1, le=24)] | None = None
    note: Text = ""
    replaces: set[int] = set()  # rows of `grades` that the doctor means to replace
    unreferred: bool = False  # the doctor means not to refer, whatever the note says


@dataclass(frozen=True)
class Doubt:
    """A question for the doctor. To insist, they send the entry again with these `fields`."""

    question: str
    lines: list[str]
    fields: dict[str, Any]


class NotSaved(Exception):
    def __init__(self, reason: str, doubt: Doubt | None = None) -> None:
        super().__init__(reason)
        self.doubt = doubt


def _refers(review: Review) -> bool:
    return review.referable or bool(review.findings)


def reviews_of(entry: Entry, at: float) -> list[Review]:
    """An eye's grade covers all its photographs. Urgency goes only with an eye that is referred."""
    reviews = []
    for eye in entry.eyes:
        shared = eye.model_dump(exclude={"photographs"}) | {"findings": sorted(eye.findings)}
        shared |= {"doctor": entry.doctor, "note": entry.note.strip(), "recall_months": entry.recall_months}
        for verdict in eye.photographs:
            review = Review(id=orders.new_id(), verdict=verdict, graded_at=datetime.fromtimestamp(at, UTC), **shared)
            reviews.append(review.model_copy(update={"urgent": entry.urgent}) if _refers(review) else review)
    _check(entry, reviews)
    return reviews


def _check(entry: Entry, reviews: list[Review]) -> None:
    referred = any(map(_refers, reviews))
    if entry.urgent and not referred:
        raise NotSaved("Urgent needs a reason to refer: moderate DR or worse, oedema, or another reason.")
    if not entry.note.strip() and any(OtherFinding.OTHER in eye.findings for eye in entry.eyes):
        raise NotSaved("Name the other eye condition in the note: the letter must give the reason.")
    if len({review.verdict for review in reviews}) < len(reviews):
        raise NotSaved("A photograph is graded twice.")
    if _SOUNDS_LIKE_A_REFERRAL.search(entry.note) and not (referred or entry.unreferred):
        doubt = Doubt("unreferred", [f"Your note: {entry.note}"], {"unreferred": True})
        raise NotSaved("To refer the patient, tick a reason.", doubt)
