"""Verdicts, visits and doctors' grades. Each change commits together with the message that tells of it."""

import json
from datetime import datetime
from pathlib import PurePath

from appliance.assessment import Assessment
from appliance.capture.names import Identity
from appliance.cases import visits
from appliance.common.times import DAY
from appliance.config import Config
from appliance.protocol.messages import Erased, Review, Verdict, Visit
from appliance.protocol.vocabulary import Outcome, Priority
from appliance.store import outbox, spool
from appliance.store.database import Store

_IDS_IN_A_MESSAGE = 200


def due_days(priority: Priority | None, config: Config) -> float:
    return config.review.urgent_days if priority == Priority.URGENT else config.review.days


def patient_pseudonym(store: Store, patient_id: str) -> str:
    return store.pseudonym("patient", patient_id.strip().casefold())


class Cases:
    def __init__(self, store: Store, config: Config) -> None:
        self.store, self.config = store, config

    def is_known(self, capture: str) -> bool:
        return bool(
            self.store.value("SELECT 1 FROM captures WHERE id = ?1 UNION SELECT 1 FROM erased WHERE id = ?1", capture)
        )

    def verdict(self, capture: str) -> Verdict | None:
        body = self.store.value("SELECT verdict FROM captures WHERE id = ?", capture)
        return Verdict.model_validate_json(body) if body else None

    def filed_under_another(self, sha256: str | None, patient: str | None) -> bool:
        return bool(self.store.value("SELECT 1 FROM captures WHERE sha256 = ? AND patient != ?", sha256, patient))

    def twin(self, file: str, verdict: Assessment, patient: str | None) -> Verdict | None:
        """The same shot in another format: the latest file of this stem, if it has no twin yet."""
        rows = self.store.run(
            "SELECT file, verdict FROM captures WHERE stem = ? AND NOT replaced ORDER BY n DESC LIMIT 1",
            self._stem(file),
        )
        if not rows or PurePath(rows[0]["file"]).suffix.lower() == PurePath(file).suffix.lower():
            return None
        other = Verdict.model_validate_json(rows[0]["verdict"])
        if other.twin_of or Outcome.REJECTED in (other.outcome, verdict.outcome):
            return None
        # A camera that reuses names can put two patients under one stem.
        same_eye = other.eye == verdict.eye and (None in (other.patient, patient) or other.patient == patient)
        return other if same_eye and _same_view(other, verdict) else None

    def _stem(self, file: str) -> int:
        return self.store.path_key(str(PurePath(file).with_suffix("")))

    def visit_for(self, capture: str, patient: str | None, taken: datetime | None) -> str | None:
        if not (patient and taken):
            return None
        # Both clocks must agree that it is the same day: a camera's may stand still, or restart at every boot.
        nearest = self.store.value(
            """SELECT visit FROM captures WHERE patient = ?1 AND visit IS NOT NULL AND abs(taken - ?2) <= ?3 AND at > ?4
               ORDER BY abs(taken - ?2) LIMIT 1""",
            patient,
            taken.timestamp(),
            visits.GAP_SECONDS,
            self.store.clock.now() - 7 * DAY,
        )
        return str(nearest or self.store.pseudonym("visit", capture))

    def record(self, verdict: Verdict, file: str, identity: Identity, flagged: bytes | None) -> None:
        store, now = self.store, self.store.clock.now()
        taken = verdict.captured_at and verdict.captured_at.timestamp()
        with store.transaction():
            if flagged:
                spool.add_flagged(store, verdict, flagged)
            store.run(
                "INSERT INTO captures VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0, ?)",
                *(
                    verdict.id,
                    verdict.sha256,
                    self._stem(file),
                    file,
                    verdict.patient,
                    identity.patient_id,
                    identity.patient_name,
                ),
                *(verdict.visit, taken, now, verdict.archive, verdict.model_dump_json()),
            )
            store.run("UPDATE captures SET replaced = 1 WHERE id = ?", verdict.replaces)
            outbox.enqueue(store, verdict, verdict.id)
            if verdict.visit:
                store.run(
                    """INSERT INTO visits (id, patient, at) VALUES (?1, ?2, ?3)
                       ON CONFLICT DO UPDATE SET at = ?3, closed = 0""",
                    *(verdict.visit, verdict.patient, now),
                )
                self._update_visit(verdict.visit)

    def add_review(self, review: Review) -> None:
        store = self.store
        with store.transaction():
            earlier = self.review(review.verdict)
            erased = store.value("SELECT 1 FROM erased WHERE id = ?", review.verdict)
            if not erased and (earlier is None or earlier.graded_at <= review.graded_at):
                store.run(
                    "INSERT OR REPLACE INTO reviews VALUES (?, ?, ?)",
                    review.verdict,
                    store.clock.now(),
                    review.model_dump_json(),
                )
            for (visit,) in store.run(
                """SELECT DISTINCT visit FROM captures
                   WHERE stem = (SELECT stem FROM captures WHERE id = ?) AND visit IS NOT NULL""",
                review.verdict,
            ):
                self._update_visit(visit)

    def review(self, capture: str | None) -> Review | None:
        body = self.store.value("SELECT body FROM reviews WHERE verdict = ?", capture)
        return Review.model_validate_json(body) if body else None

    def close_visit(self, visit: str) -> None:
        """The operator can take no more photographs of this patient."""
        with self.store.transaction():
            if self.store.run("UPDATE visits SET closed = 1 WHERE id = ? RETURNING id", visit):
                self._update_visit(visit)

    def pass_time(self) -> None:
        """Close the visits that have gone quiet, and refer those whose doctor is overdue."""
        for (visit,) in self.store.run("SELECT id FROM visits WHERE next_look <= ?", self.store.clock.now()):
            with self.store.transaction():
                self._update_visit(visit)

    def _update_visit(self, visit: str) -> None:
        store, now = self.store, self.store.clock.now()
        (row,) = store.run("SELECT * FROM visits WHERE id = ?", visit)
        moments, shots = [row["at"] + visits.GAP_SECONDS], []
        for body, at in store.run("SELECT verdict, at FROM captures WHERE visit = ? ORDER BY n", visit):
            verdict = Verdict.model_validate_json(body)
            moments.append(deadline := at + due_days(verdict.priority, self.config) * DAY)
            shots.append(visits.Shot(verdict, self.review(verdict.id) or self.review(verdict.twin_of), now >= deadline))
        closed = bool(row["closed"]) or now >= moments[0]
        before = Visit.model_validate_json(row["body"]) if row["body"] else None
        current = Visit(
            id=visit,
            revision=before.revision if before else 0,
            patient=row["patient"],
            started_at=min(shot.verdict.captured_at for shot in shots if shot.verdict.captured_at),
            **visits.summarise(shots, closed, self.config.hub is not None, self.config.refer_at == "any"),
        )
        if current.model_dump() != (before and before.model_dump()):
            current = current.model_copy(update={"revision": current.revision + 1})
            store.run("UPDATE visits SET body = ?, changed_at = ? WHERE id = ?", current.model_dump_json(), now, visit)
            outbox.enqueue(store, current, visit)
        store.run(
            "UPDATE visits SET next_look = ? WHERE id = ?",
            min((moment for moment in moments if moment > now), default=None),
            visit,
        )

    def erase(self, patient: str) -> int:
        """Forget a patient, by pseudonym, here and at the hub. Returns how many captures they had."""
        store = self.store
        with store.transaction():
            own = store.run(
                """SELECT id, verdict FROM captures WHERE stem IN (SELECT stem FROM captures WHERE patient = ?1)
                   AND (patient = ?1 OR patient IS NULL)""",
                patient,
            )
            links = {
                row["id"]: {json.loads(row["verdict"])[key] for key in ("twin_of", "replaces")} - {None} for row in own
            }
            named = {capture for (capture,) in store.run("SELECT id FROM captures WHERE patient = ?", patient)}
            # A twin, or an unfinished first reading, may have had no patient on it.
            captures = named.union(
                *(links[capture] for capture in named), (capture for capture, to in links.items() if to & named)
            )
            ids = [
                *sorted(captures),
                *(visit for (visit,) in store.run("DELETE FROM visits WHERE patient = ? RETURNING id", patient)),
            ]
            for subject in ids:
                for (name,) in store.run("SELECT path FROM kept WHERE capture = ?", subject):
                    spool.discard(store, name)
                store.run("DELETE FROM captures WHERE id = ?", subject)
                store.run("DELETE FROM reviews WHERE verdict = ?", subject)
                store.run("INSERT OR IGNORE INTO erased VALUES (?)", subject)
                store.run(
                    "UPDATE outbox SET kind = ?, body = ? WHERE subject = ?",
                    Erased.kind,
                    Erased(ids=[subject]).model_dump_json(),
                    subject,
                )
            for start in range(0, len(ids), _IDS_IN_A_MESSAGE):
                outbox.enqueue(store, Erased(ids=ids[start : start + _IDS_IN_A_MESSAGE]))
        store.run("PRAGMA wal_checkpoint(TRUNCATE)")  # the log holds the old pages
        return len(captures)


def _same_view(one: Verdict, other: Assessment) -> bool:
    discs = [verdict.landmarks and verdict.landmarks.disc for verdict in (one, other)]
    if discs[0] and discs[1]:
        return max(abs(a - b) for a, b in zip(discs[0], discs[1], strict=True)) < 0.01
    return discs[0] == discs[1]
