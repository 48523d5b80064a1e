"""What the operator's page shows, read from the store."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from appliance.cases.visits import Shot
from appliance.common.times import DAY
from appliance.protocol.messages import Review, Status, Verdict, Visit
from appliance.screener import Screening
from appliance.screening.overlay import overlay_jpeg
from appliance.store.cases import Cases

_TODAY = 0.6 * DAY  # a working day by the steady clock; the calendar may be wrong
_ANSWERS_FOR = 30 * DAY


@dataclass(frozen=True)
class Capture:
    verdict: Verdict
    who: str
    file: str
    review: Review | None
    result: str  # the outcome or, once a doctor has answered, what the grade makes of it


@dataclass(frozen=True)
class Patient:
    visit: Visit
    captures: list[Capture]

    @property
    def who(self) -> str:
        return max((capture.who for capture in self.captures), key=len)


class Board:
    def __init__(self, cases: Cases, status: Callable[[], Status], link: Callable[[], str]) -> None:
        self.cases, self._store, self._status, self._link = cases, cases.store, status, link
        self._shown: Screening | None = None

    def show(self, screening: Screening) -> None:
        if not screening.verdict.archive:
            self._shown = screening

    def picture(self, capture: str) -> bytes | None:
        """The overlay of the last capture, which is the only picture kept."""
        shown = self._shown
        if shown and shown.picture and shown.verdict.id == capture and self.cases.verdict(capture):
            return overlay_jpeg(shown.picture.rgb, shown.verdict, 1100)
        return None

    def captures(self, where: str, *values: object) -> list[Capture]:
        captures = []
        for row in self._store.run(f"SELECT * FROM captures WHERE {where}", *values):
            verdict, review = Verdict.model_validate_json(row["verdict"]), self.cases.review(row["id"])
            result = Shot(verdict, review).result(self.cases.config.refer_at == "any") if review else verdict.outcome
            who = " ".join(filter(None, (row["patient_name"], row["patient_id"])))
            captures.append(Capture(verdict, who, row["file"], review, result))
        return captures

    def patients(self, where: str, *values: object) -> list[Patient]:
        rows = self._store.run(f"SELECT id, body FROM visits WHERE {where}", *values)
        return [
            Patient(Visit.model_validate_json(body), self.captures("visit = ? ORDER BY n", visit))
            for visit, body in rows
        ]

    def live(self) -> dict[str, Any]:
        now, shown = self._store.clock.now(), self._shown
        last = next(iter(self.captures("archive = 0 ORDER BY n DESC LIMIT 1")), None)
        visits = self.patients("id = ?", last.verdict.visit) if last else []
        answered = self._store.run(
            "SELECT verdict FROM reviews WHERE at > ? ORDER BY at DESC LIMIT 30", now - _ANSWERS_FOR
        )
        return {
            "status": self._status(),
            "link": self._link(),
            "last": last,
            "has_picture": last and shown and shown.picture and shown.verdict.id == last.verdict.id,
            "patient": visits[0] if visits else None,
            "today": self.patients("changed_at > ?1 AND at > ?1 ORDER BY at DESC LIMIT 150", now - _TODAY),
            "unnamed": self.captures(
                """n > (SELECT max(n) FROM captures) - 500 AND NOT (archive OR replaced) AND visit IS NULL AND at > ?
                   ORDER BY n DESC LIMIT 30""",
                now - _TODAY,
            ),
            "answers": [capture for (verdict,) in answered for capture in self.captures("id = ?", verdict)],
            # Patients who have gone home, and whose result has since become a referral.
            "to_call": self.patients(
                """changed_at > ? AND changed_at > at + 3600 AND json_extract(body, '$.outcome') = 'refer'
                   AND json_extract(body, '$.reason') != 'disease' ORDER BY changed_at DESC LIMIT 50""",
                now - _ANSWERS_FOR,
            ),
        }
