"""The letter for the patient and the eye doctor."""

from datetime import date

from fastapi import APIRouter, Request, Response

from appliance.cases import referrals
from appliance.cases.visits import Summary
from appliance.protocol.vocabulary import Eye
from appliance.store import captures, visits
from appliance.web.cards import Photo, VisitCard
from appliance.web.site import Here, Problem, go

router = APIRouter()


@router.get("/visits/{visit}/letter")
def of_visit(site: Here, request: Request, visit: str, language: str | None = None) -> Response:
    if not (record := visits.get(site.store, visit)):
        raise Problem("not_found", 404)
    card = VisitCard(site.clinic, record)
    result, photos = card.visit, [card.deciding(eye) for eye in (Eye.RIGHT, Eye.LEFT)]
    eyes = [(Eye.RIGHT, result.right, photos[0]), (Eye.LEFT, result.left, photos[1])]
    if (unknown := card.deciding(Eye.UNKNOWN)) and (None in photos or unknown.shot.result in ("refer", "review")):
        eyes.append((Eye.UNKNOWN, unknown.shot.result, unknown))
    deciding = card.standing_referral or card
    return site.plain(
        request,
        "letter.html",
        language,
        patient=card.patient,
        record=record,
        seen=date.fromisoformat(record.day),
        result=deciding.result,
        referred=deciding.record,
        reason=result.reason,
        eyes=eyes,
        findings=list(dict.fromkeys([*result.findings, *deciding.visit.findings])),
        reviews=card.reviews,
        due=deciding.visit.referral and deciding.visit.referral.due,
        answer_due=min((one.answer_due for one in card.photos if one.result == "review"), default=None),
        next_screening=result.next_screening,
        early_recall=card.early_recall,
        bundles=sorted({photo.capture.verdict.bundle for photo in card.photos}),
        printed=site.store.clock.today(),
    )


@router.get("/photographs/{capture}/letter")
def of_photograph(site: Here, request: Request, capture: str, language: str | None = None) -> Response:
    """For a photograph that is in no visit."""
    found = captures.get(site.store, capture)
    if found and found.visit:
        return go(f"/visits/{found.visit}/letter")
    if found is None or (photo := Photo.alone(site.clinic, found)).result in ("rejected", "withdrawn"):
        raise Problem("not_found", 404)
    clock, review, summary = site.store.clock, found.review, Summary([photo.shot], closed=False)
    referral = referrals.referral(
        summary, None, False, False, clock.day_of(found.reviewed_at or found.at), site.clinic.config.follow_up
    )
    heads = {"routine": "one_photograph", "retake": "incomplete", "disc_only": "incomplete"}
    return site.plain(
        request,
        "letter.html",
        language,
        patient=photo.patient,
        seen=found.verdict.captured_at.astimezone().date() if found.verdict.captured_at else clock.day_of(found.at),
        result=heads.get(photo.result, photo.result),
        reason=summary.decision[1],
        eyes=[(found.eye, photo.shot.result, photo)],
        findings=summary.findings,
        reviews=[review] if review and review.note.strip() else [],
        due=photo.shot.result == "refer" and referral.due,
        answer_due=photo.answer_due,
        bundles=[found.verdict.bundle],
        printed=clock.today(),
    )
