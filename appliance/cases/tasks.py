"""What a person must do next about a visit, as a table. The first rule that holds decides."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import Literal

from appliance.cases.referrals import ATTENDED, BOOKED, ENDED
from appliance.protocol.messages import Visit
from appliance.store.visits import VisitRecord

Task = Literal[
    "changed", "tell", "news", "finish", "retake", "show_doctor", "overdue", "missed", "book", "attend", "recall"
]
TELLING: tuple[Task, ...] = ("changed", "tell", "news")
AHEAD: tuple[Task, ...] = ("attend", "recall")  # these have lists of their own, by date


@dataclass(frozen=True)
class Case:
    record: VisitRecord
    visit: Visit
    today: date
    came_again: bool  # the patient has a later visit
    has_hub: bool

    @property
    def referred(self) -> bool:
        return bool(self.visit.referral and self.visit.referral.state not in ENDED)

    @property
    def untold(self) -> bool:
        referral = self.visit.referral
        settled = referral.state == ATTENDED if referral else self.visit.outcome == "refer"  # by a later visit
        return not (self.visit.told or settled)

    @property
    def appointment(self) -> date | None:
        booked = self.visit.referral and self.visit.referral.state == BOOKED
        return date.fromisoformat(self.record.booked_for) if booked and self.record.booked_for else None

    @property
    def due(self) -> date:
        """The day that the next step hangs on."""
        if self.referred and self.visit.referral:
            return self.visit.referral.due
        return self.visit.next_screening or date.fromisoformat(self.record.day)


_RULES: list[tuple[Task, Callable[[Case], object]]] = [
    ("changed", lambda case: case.untold and case.record.told),
    ("tell", lambda case: case.untold and case.visit.reason not in ("photograph", "withdrawn")),
    ("news", lambda case: case.record.news),
    ("finish", lambda case: case.visit.reason == "photograph"),  # at once: they may still be in the building
    ("retake", lambda case: case.visit.reason == "doctor_retake" and not case.came_again),
    ("show_doctor", lambda case: case.visit.outcome == "review" and not case.has_hub),
    ("overdue", lambda case: case.referred and case.due < case.today),
    ("missed", lambda case: case.appointment and case.appointment < case.today),
    ("book", lambda case: case.referred and not case.appointment),
    ("attend", lambda case: case.referred),
    ("recall", lambda case: case.visit.next_screening and not case.came_again),
]


def next_task(case: Case) -> tuple[Task | None, date, int | None]:
    """The task, its date, and its rank on the to-do list: urgent patients, then other referrals, then the rest."""
    dismissed = case.record.dismissed.split()
    place, task = next(
        ((place, task) for place, (task, holds) in enumerate(_RULES) if task not in dismissed and holds(case)),
        (0, None),
    )
    due = min(case.due, case.appointment or case.due)
    group = 0 if case.visit.urgent else 1 if case.referred else 2
    return task, due, None if task is None or task in AHEAD else 100 * group + place
