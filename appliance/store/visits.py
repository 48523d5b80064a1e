"""Visits: each one's current result, and how far the patient has been followed."""

from dataclasses import asdict, dataclass
from datetime import date

from appliance.common.times import DAY
from appliance.protocol.messages import Visit
from appliance.store.database import Store

GAP_SECONDS = 4 * 3600


@dataclass
class VisitRecord:
    """A row of `visits`. The format's SQL says what each column means."""

    id: str
    patient: str
    at: float
    day: str
    closed: bool = False
    next_look: float | None = None
    changed_at: float | None = None
    body: str | None = None
    acuity_left: str | None = None
    acuity_right: str | None = None
    told: str | None = None
    news: bool = False
    booked_for: str | None = None
    booked_at: str | None = None
    dismissed: str = ""
    task: str | None = None
    task_due: str | None = None
    rank: int | None = None

    @property
    def result(self) -> Visit:
        """As it was last published."""
        return Visit.model_validate_json(self.body or "")


def _where(store: Store, condition: str, *values: object) -> list[VisitRecord]:
    return [VisitRecord(**row) for row in store.run(f"SELECT * FROM visits WHERE {condition}", *values)]


def get(store: Store, visit: str | None) -> VisitRecord | None:
    return next(iter(_where(store, "id = ?", visit)), None)


def save(store: Store, visit: VisitRecord) -> None:
    store.put("visits", "id", asdict(visit))


def near(store: Store, patient: str, taken: float, at: float, or_arrival: bool) -> str | None:
    """The patient's visit for a photograph that the camera dated `taken`, and that arrived `at`.

    Both clocks must agree that it is the same week: a camera's may stand still, or restart at every boot.
    Where a person vouches for the patient, arriving together is enough.
    """
    visit: str | None = store.value(
        """SELECT visit FROM captures WHERE patient = ?1 AND +visit IS NOT NULL
           AND (abs(taken - ?2) <= ?4 AND abs(at - ?3) < ?5 OR ?6 AND abs(at - ?3) <= ?4)
           ORDER BY abs(taken - ?2) LIMIT 1""",
        *(patient, taken, at, GAP_SECONDS, 7 * DAY, or_arrival),
    )
    return visit


def of_patient(store: Store, patient: str) -> list[VisitRecord]:
    """The latest first."""
    return _where(store, "patient = ? ORDER BY day DESC, at DESC", patient)


def on_day(store: Store, day: date, limit: int, skip: int) -> list[VisitRecord]:
    return _where(store, "day = ? ORDER BY at DESC LIMIT ? OFFSET ?", day.isoformat(), limit, skip)


def since(store: Store, at: float, limit: int) -> list[VisitRecord]:
    return _where(store, "at > ? ORDER BY at DESC LIMIT ?", at, limit)


def due(store: Store, now: float, limit: int) -> list[VisitRecord]:
    return _where(store, "next_look <= ? ORDER BY next_look DESC LIMIT ?", now, limit)


def to_do(store: Store, limit: int, skip: int = 0) -> list[VisitRecord]:
    return _where(store, "rank IS NOT NULL ORDER BY rank, task_due LIMIT ? OFFSET ?", limit, skip)


def count_to_do(store: Store) -> int:
    return int(store.value("SELECT count(*) FROM visits WHERE rank IS NOT NULL"))


def with_task(store: Store, task: str, due_by: date, limit: int, skip: int = 0) -> list[VisitRecord]:
    return _where(
        store, "task = ? AND task_due <= ? ORDER BY task_due LIMIT ? OFFSET ?", task, due_by.isoformat(), limit, skip
    )


def count_with_task(store: Store, task: str, due_by: date) -> int:
    return int(store.value("SELECT count(*) FROM visits WHERE task = ? AND task_due <= ?", task, due_by.isoformat()))


def look_again_at(store: Store, task: str, due_by: date) -> None:
    """Have the visits whose task has fallen due worked out again."""
    store.run("UPDATE visits SET next_look = 0 WHERE task = ? AND task_due <= ?", task, due_by.isoformat())


def add_errand(store: Store, visit: str, request: str = "") -> None:
    store.run("INSERT OR IGNORE INTO errands VALUES (?, ?)", visit, request)


def next_errand(store: Store) -> tuple[str, str] | None:
    """A visit, and the id of the doctor's request or, for a fellow eye, ''. Requests come first."""
    return next(
        ((visit, request) for visit, request in store.run("SELECT * FROM errands ORDER BY 2 DESC LIMIT 1")), None
    )


def finish_errand(store: Store, visit: str, request: str) -> None:
    store.run("DELETE FROM errands WHERE visit = ? AND request = ?", visit, request)
