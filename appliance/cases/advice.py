"""A visit's next step, in words. The page translates each sentence on its own."""

from appliance.cases.visits import Summary
from appliance.protocol.messages import VisitReason
from appliance.protocol.vocabulary import Eye

NO_HUB = "Show the photograph to a doctor, or refer the patient."
ASKED = "A doctor will look at it."
_BY_REASON: dict[VisitReason, str] = {
    "both_eyes_clear": "No diabetic retinopathy that needs a referral was found in either eye.",
    "disease": "Refer to an eye doctor: there are signs of diabetic retinopathy.",
    "doctor": "Refer to an eye doctor: the reviewing doctor found diabetic eye disease.",
    "other_finding": "Refer to an eye doctor: the reviewing doctor found another reason for it.",
    "review_overdue": "Refer to an eye doctor: no doctor has answered in time.",
    "ungradable": "Refer to an eye doctor: the photographs do not show both eyes well enough.",
    "one_eye": "Refer to an eye doctor: only one eye could be screened.",
    "awaiting_doctor": "A doctor will look at the photographs. Take the patient's contact details.",
    "doctor_retake": "The reviewing doctor asks for new photographs.",
    "withdrawn": "Every photograph was moved or withdrawn, so this visit has no result.",
}
_PHOTOGRAPH = {
    (Eye.LEFT,): "Photograph the left eye, with the macula in the centre.",
    (Eye.RIGHT,): "Photograph the right eye, with the macula in the centre.",
    (Eye.LEFT, Eye.RIGHT): "Photograph both eyes, with the macula in the centre.",
}
SENTENCES = (*_BY_REASON.values(), NO_HUB, *_PHOTOGRAPH.values())  # in the order in which they are said


def next_step(visit: Summary, has_hub: bool) -> str:
    reason = visit.decision[1]
    steps = [NO_HUB if reason == "awaiting_doctor" and not has_hub else _BY_REASON.get(reason, "")]
    if visit.shots and visit.wanted and not (visit.given_up or visit.closed):
        steps.append(_PHOTOGRAPH[tuple(visit.wanted)])
    return " ".join(steps).strip()
