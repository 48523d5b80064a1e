"""A referral's life, and the dates that follow from a result."""

import calendar
from datetime import date, timedelta

from appliance.cases.visits import Summary
from appliance.config import FollowUp
from appliance.protocol.messages import Referral
from appliance.protocol.vocabulary import OtherFinding, ReferralState

NOT_TOLD, TOLD, BOOKED, ATTENDED, DECLINED, LOST = ReferralState
ENDED = (ATTENDED, DECLINED, LOST)
# Where the operator may take a referral from each state. A step back to `told` mends a mistake.
STEPS: dict[ReferralState, tuple[ReferralState, ...]] = {
    NOT_TOLD: (TOLD, BOOKED, ATTENDED, DECLINED, LOST),
    TOLD: (BOOKED, ATTENDED, DECLINED, LOST),
    BOOKED: (BOOKED, ATTENDED, DECLINED, LOST, TOLD),
    ATTENDED: (TOLD,),
    DECLINED: (TOLD,),
    LOST: (TOLD,),
}


def referral(
    visit: Summary, before: Referral | None, told: bool, worse: bool, on: date, rules: FollowUp, eased: bool = False
) -> Referral:
    """The referral for a result that arose `on` that day. One that has grown `worse` starts again, unless attended.

    One that has `eased`, and is urgent no longer, gets the ordinary time.
    """
    days = rules.urgent_days if visit.urgent else rules.referral_days
    due = on + timedelta(1 if visit.urgent and OtherFinding.DETACHMENT in visit.findings else days)
    if before is None:
        return Referral(state=TOLD if told else NOT_TOLD, due=due)
    if worse and before.state != ATTENDED:
        return Referral(state=NOT_TOLD, due=min(due, before.due))
    return Referral(state=before.state, due=max(due, before.due)) if eased else before


def next_screening(visit: Summary, referred: Referral | None, day: date, rules: FollowUp) -> date | None:
    """For a routine result, and for a referred patient whom no eye doctor will see."""
    if visit.decision[0] != "routine" and not (referred and referred.state in (DECLINED, LOST)):
        return None
    usual = rules.mild_months if visit.mild or referred else rules.routine_months
    months = min([usual, *(review.recall_months for review in visit.reviews if review.recall_months)])
    year, month = divmod(12 * day.year + day.month - 1 + months, 12)
    return date(year, month + 1, min(day.day, calendar.monthrange(year, month + 1)[1]))
