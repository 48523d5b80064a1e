"""How pages and exports put a result into words."""

from typing import Any

from appliance.protocol.vocabulary import FINDING_NAMES, OtherFinding
from hub.programme.final import SEPARATOR

OUTCOMES = {
    "routine": "Routine",
    "refer": "Refer",
    "review": "Doctor to decide",
    "incomplete": "Not finished",
    "withdrawn": "Withdrawn",
}
_REASONS = {
    "both_eyes_clear": "No referable diabetic retinopathy in either eye",
    "disease": "Signs of diabetic retinopathy",
    "doctor": "A doctor found diabetic eye disease",
    "review_overdue": "No doctor answered in time",
    "ungradable": "The photographs could not be graded",
    "one_eye": "Only one eye was screened",
    "awaiting_doctor": "Waiting for a doctor",
    "photograph": "More photographs are needed",
    "other_finding": "A doctor found another condition",
    "doctor_retake": "A doctor asked for new photographs",
    "withdrawn": "Its photographs were moved or withdrawn",
}


def findings(result: Any) -> list[str]:
    return [FINDING_NAMES[OtherFinding(code)] for code in result.findings.split(SEPARATOR) if code]


def reason(result: Any) -> str:
    """Of a row of `results`."""
    if result.outcome == "review" and result.unconfirmed:
        return "A doctor has answered; the clinic has yet to confirm"
    why = _REASONS.get(result.reason) or result.reason.replace("_", " ").capitalize()
    found = ["Macular oedema"] * result.oedema + findings(result)
    return f"{why}: {', '.join(found).lower()}" if found else why
