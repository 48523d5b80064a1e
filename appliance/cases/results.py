"""Works results out again whenever anything changes. Each change commits with the message that tells of it."""

from datetime import date

from appliance.cases import referrals, retakes, tasks
from appliance.cases.advice import next_step
from appliance.cases.visits import Shot, Summary, headline
from appliance.common.times import DAY
from appliance.config import Config
from appliance.protocol.messages import Clinical, Referral, Review, Visit
from appliance.protocol.vocabulary import Eye, OtherFinding, Outcome, Priority
from appliance.store import captures, outbox, patients, visits
from appliance.store.captures import Capture
from appliance.store.database import Store
from appliance.store.visits import GAP_SECONDS, VisitRecord

_LISTED = 100  # verdicts in a message; each verdict also names its visit
_AT_ONCE = 50  # results that time changes in one step, so that screening never waits long
_WAITING_RANKS = {"urgent": 0, "refer": 1, "review": 2}


def due_days(priority: Priority | None, config: Config) -> float:
    return config.review.urgent_days if priority == Priority.URGENT else config.review.days


def doctors_words(review: Review | None) -> object:
    """What a doctor says that a patient's headline result does not carry."""
    said = review and (review.note.strip(), review.findings, review.retake, review.recall_months)
    return said if said and any(said) else None


class Results:
    def __init__(self, store: Store, config: Config) -> None:
        self.store, self.config = store, config
        self._day: date | None = None

    def add_review(self, review: Review) -> None:
        store = self.store
        with store.transaction():
            earlier = captures.review(store, review.verdict)
            if captures.is_erased(store, review.verdict) or (earlier and earlier.graded_at > review.graded_at):
                return
            captures.save_review(store, review)
            news = doctors_words(review) != doctors_words(earlier)
            for capture in captures.with_twins(store, review.verdict):
                if record := visits.get(store, capture.visit):
                    record.news |= news
                    record.dismissed = "" if news else record.dismissed
                    self.update(record)
                else:
                    capture.told = None if news else capture.told
                    self.update_loose(capture)

    def pass_time(self) -> bool:
        """Close quiet visits, refer those whose doctor is overdue, and turn the day. True if more is to do."""
        store, now = self.store, self.store.clock.now()
        with store.transaction():
            if self._day != (today := store.clock.today()):
                for task in ("book", "attend", "missed"):
                    visits.look_again_at(store, task, today)
            due, loose = visits.due(store, now, _AT_ONCE), captures.due(store, now, _AT_ONCE)
            for record in due:
                self.update(record)
            for capture in loose:
                self.update_loose(capture)
        self._day = today
        return _AT_ONCE in (len(due), len(loose))

    def deadline(self, capture: Capture) -> float:
        """For the doctor's answer or, once the doctor has asked for them, for new photographs."""
        return (capture.reviewed_at or capture.at) + due_days(capture.verdict.priority, self.config) * DAY

    def shot(
        self, capture: Capture, beside: list[Capture], came_again: bool = False, asked: set[str] | None = None
    ) -> Shot:
        review = capture.review
        asked = retakes.asked_for(self.store, beside) if asked is None else asked
        others = [
            other for other in beside if other.eye == capture.eye != Eye.UNKNOWN and other.review is not capture.review
        ]
        read = any(other.review and other.review.grade is not None and not other.review.retake for other in others)
        # A poor new photograph must not leave an older one to clear the eye.
        clear = [other for other in others if other.verdict.outcome == Outcome.ROUTINE]
        retaken = any(retakes.follows(one, capture) and (one.id in asked or not clear) for one in others)
        return Shot(
            capture.verdict,
            Eye.UNKNOWN if capture.eye_conflict else capture.eye,
            review,
            overdue=self.store.clock.now() >= self.deadline(capture) and not (review and came_again),
            shared=captures.is_shared(self.store, capture.verdict.sha256, capture.pixels, capture.patient),
            made_good=bool(retaken if review and review.retake else read),
            refer_mild=self.config.refer_at == "any",
            asked_for=capture.id in asked,
        )

    def loose_headline(self, capture: Capture) -> str:
        """The result of a photograph that is in no visit."""
        if capture.verdict.outcome == Outcome.REJECTED:
            return Outcome.REJECTED
        shot = self.shot(capture, [])
        return headline(shot.result, shot.urgent)

    def update_loose(self, capture: Capture) -> None:
        """A photograph in no visit waits until a person files it, withdraws it or tells its result."""
        result, verdict = self.loose_headline(capture), capture.verdict
        live = not (capture.withdrawn or capture.replaced or capture.visit or result == Outcome.REJECTED)
        # Nobody waits on an old photograph, or on a second copy, unless it has something to add.
        notable = bool(doctors_words(capture.review)) or result in ("urgent", "refer")
        matters = notable and capture.review if verdict.archive else notable or not verdict.twin_of
        capture.rank = _WAITING_RANKS.get(result, 3) if live and matters and capture.told != result else None
        may_change = live and (result == "review" or (capture.review and capture.review.retake))
        deadline = self.deadline(capture)
        capture.next_look = deadline if may_change and deadline > self.store.clock.now() else None
        captures.save(self.store, capture)

    def update_patient(self, patient: str | None) -> None:
        """A visit that begins or is withdrawn changes what is due from the others."""
        for record in visits.of_patient(self.store, patient or ""):
            self.update(record)

    def update(self, record: VisitRecord, referral: Referral | None = None) -> Visit:
        """Save the record, with its result worked out again. `referral` is the operator's next step in it."""
        store, now = self.store, self.store.clock.now()
        own, came_again = captures.of_visit(store, record.id), self._came_again(record)
        record.at = max((capture.at for capture in own), default=record.at)
        asked = retakes.asked_for(store, own)
        shots = [self.shot(capture, own, came_again, asked) for capture in own]
        summary = Summary(shots, bool(record.closed) or now >= record.at + GAP_SECONDS)
        before = record.result if record.body else None
        current = self._describe(record, summary, before, referral, came_again)
        if current.model_dump() != (before and before.model_dump()):
            current = current.model_copy(update={"revision": current.revision + 1})
            record.body, record.changed_at = current.model_dump_json(), now
            outbox.enqueue(store, current, record.id)
        case = tasks.Case(record, current, store.clock.today(), came_again, self.config.hub is not None)
        record.task, due, record.rank = tasks.next_task(case)
        record.task_due = due.isoformat()
        moments = [record.at + GAP_SECONDS] + [
            self.deadline(capture)
            for capture, shot in zip(own, shots, strict=True)
            if shot.standing in ("review", "doctor_retake")
        ]
        record.next_look = min((moment for moment in moments if moment > now), default=None)
        visits.save(store, record)
        if self.config.hub and any((capture.sent or capture.id in asked) and not capture.review for capture in own):
            visits.add_errand(store, record.id)
        return current

    def _came_again(self, record: VisitRecord) -> bool:
        return any(
            (other.day, other.at) > (record.day, record.at) and other.body and other.result.outcome != "withdrawn"
            for other in visits.of_patient(self.store, record.patient)
            if other.id != record.id
        )

    def _describe(
        self, record: VisitRecord, summary: Summary, before: Visit | None, step: Referral | None, came_again: bool
    ) -> Visit:
        clock, rules, (outcome, reason) = self.store.clock, self.config.follow_up, summary.decision
        result, day = headline(outcome, summary.urgent), date.fromisoformat(record.day)
        changed = before is None or result != headline(before.outcome, before.urgent)
        if changed:
            record.dismissed = ""
        referral = None
        if outcome == "refer" and not (came_again and summary.only_unseen):  # else the new visit takes over
            detached = OtherFinding.DETACHMENT in set(summary.findings) - set(before.findings if before else ())
            worse = detached or (changed and summary.urgent)
            arose = clock.today() if changed or worse else clock.day_of(record.changed_at or 0)
            earlier = step or (before.referral if before else None)
            referral = referrals.referral(summary, earlier, record.told == result, worse, arose, rules, eased=changed)
        times = [shot.verdict.captured_at for shot in summary.shots if shot.verdict.captured_at]
        return Visit(
            id=record.id,
            revision=before.revision if before else 0,
            patient=record.patient,
            started_at=before.started_at if before and not times else min(times),
            outcome=outcome,
            reason=reason,
            message=next_step(summary, self.config.hub is not None),
            urgent=summary.urgent,
            left=summary.eye(Eye.LEFT),
            right=summary.eye(Eye.RIGHT),
            photographs=sum(not shot.verdict.twin_of for shot in summary.shots),
            verdicts=[shot.verdict.id for shot in summary.shots[-_LISTED:]],
            findings=summary.findings,
            told=record.told == result,
            referral=referral,
            next_screening=referrals.next_screening(summary, referral, day, rules),
            clinical=self._clinical(record, day),
        )

    def _clinical(self, record: VisitRecord, day: date) -> Clinical | None:
        if not (self.config.share_age_and_acuity and (patient := patients.get(self.store, record.patient))):
            return None
        return Clinical(age=patient.age(day), acuity_left=record.acuity_left, acuity_right=record.acuity_right)
