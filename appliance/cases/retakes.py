"""Which photographs are the new ones that a doctor asked for. They go to the doctor, and wait for the answer."""

from appliance.protocol.vocabulary import Eye, Outcome
from appliance.store import captures, visits
from appliance.store.captures import Capture
from appliance.store.database import Store


def asked_for(store: Store, own: list[Capture]) -> set[str]:
    """Of one visit's photographs. The doctor may have asked at an earlier visit."""
    if not own:
        return set()
    others = [one.id for one in visits.of_patient(store, own[0].patient or "") if one.id != own[0].visit]
    graded = [one for one in own + [old for visit in others for old in captures.of_visit(store, visit)] if one.review]
    requests = [one for one in graded if one.review and one.review.retake]
    return {
        new.id
        for new in own
        for request in requests
        if follows(new, request)
        and new.verdict.outcome != Outcome.RETAKE
        and not any(follows(one, request) and (one.reviewed_at or 0) < new.at for one in graded)
    }


def follows(new: Capture, request: Capture) -> bool:
    same_eye = new.eye == request.eye or Eye.UNKNOWN in (new.eye, request.eye)
    return same_eye and new.at > (request.reviewed_at or 0)
