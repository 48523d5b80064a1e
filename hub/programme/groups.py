"""Who counts as what. The report counts these groups and Results lists them, so the two always agree."""

from datetime import date

from sqlalchemy import ColumnElement, exists

from appliance.protocol.vocabulary import Outcome, ReferralState
from hub import tables as t

Condition = ColumnElement[bool]
_r, _v, _other = t.results.c, t.verdicts.c, t.verdicts.alias("other").c
COUNTED = _r.outcome != "withdrawn"


def visits(today: date) -> dict[str, Condition]:
    """Every counted visit is in just one of the first four."""
    referred = _r.outcome == "refer"
    return {
        "routine": _r.outcome == "routine",
        "referred": referred,
        "waiting": _r.waiting_since.is_not(None),
        "unfinished": (_r.outcome == "incomplete") | ((_r.outcome == "review") & _r.unconfirmed),
        "urgent": _r.urgent & _r.outcome.in_(("refer", "review")),
        "ungradable": referred & _r.reason.in_(("ungradable", "one_eye")),
        "told": referred & _r.told,
        "not_told": referred & ~_r.told,
        "attended": referred & (_r.referral == ReferralState.ATTENDED.value),
        "overdue": _r.due < today,
        "urgent_overdue": _r.urgent & (_r.due < today),
        "unheard": referred & _r.unconfirmed,
        "untracked": referred & _r.referral.is_(None),
        "withdrawn": _r.outcome == "withdrawn",
    }


# A twin, or the first reading of a file that was still being written, is not another photograph.
_ALONE = (
    _v.visit.is_(None)
    & ~_v.withdrawn
    & _v.twin_of.is_(None)
    & (_v.outcome != Outcome.REJECTED.value)
    & ~exists().where(_other.replaces == _v.id)
    & ~exists().where(_other.twin_of == _v.id, _other.visit.is_not(None))
)
# Photographs that belong to no visit.
APART: dict[str, Condition] = {"no_patient": _ALONE & ~_v.archive, "archive": _ALONE & _v.archive}
