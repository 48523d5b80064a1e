"""What a clinic on version 0.1.0 is sent in place of a review that it would misread.

That version reads the grade, oedema and the note, and no more: it would clear a glaucoma suspect graded 0. So it gets
the grade that makes it act as the doctor meant, with the truth at the head of the note, and the true review once it
has been upgraded.
"""

from datetime import timedelta

from appliance.protocol.messages import Review, Status
from appliance.protocol.vocabulary import REFERABLE_GRADE, OtherFinding
from hub.doctor.words import besides_the_grade, grade_in_words

_URGENT_GRADE = 3
_LONGEST_NOTE = 2000
_BEFORE = timedelta(microseconds=500)  # the latest review holds, and two of one photograph are a millisecond apart


def runs_first_version(status: str | None) -> bool:
    """From a clinic's stored status. One that has never sent any is taken to."""
    return not (status and Status.model_validate_json(status).software)


def needed(review: Review) -> bool:
    return bool(besides_the_grade(review))


def _grade(review: Review) -> int | None:
    urgent = OtherFinding.DETACHMENT in review.findings if review.urgent is None else review.urgent
    if urgent:
        return max(review.grade or 0, _URGENT_GRADE)
    if review.findings or (review.oedema and review.grade is None):  # there, oedema is urgent only beside a grade
        return max(review.grade or 0, REFERABLE_GRADE)
    if review.retake and not review.referable:
        return None  # ungradable, which clears nobody
    return review.grade


def for_review(review: Review) -> Review:
    grade, lead = _grade(review), ", ".join(besides_the_grade(review)).capitalize()
    if grade != review.grade:
        lead += f". The grade shown is a stand-in; the doctor's is: {grade_in_words(review)}"
    note = f"{lead}. {review.note}".strip()[:_LONGEST_NOTE]
    return review.model_copy(update={"grade": grade, "note": note, "graded_at": review.graded_at - _BEFORE})


def warning(device: str, reviews: list[Review]) -> str | None:
    """For the doctor, if any of a visit's reviews goes as a stand-in."""
    if not (lost := dict.fromkeys(words for review in reviews for words in besides_the_grade(review))):
        return None
    if any(review.findings for review in reviews):
        effect = "It is told to refer the patient, but its sheet gives diabetic eye disease as the reason"
    else:
        effect = "That reaches it only as a note"
    return (
        f"{device} runs fundusbox 0.1.0 and could not be told: {', '.join(lost)}. {effect}. "
        "Please telephone the clinic. It gets your whole answer once it is upgraded."
    )
