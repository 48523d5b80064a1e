"""Photographs: each one's verdict, where it is filed now, and its doctor's grade."""

import sqlite3
from dataclasses import dataclass
from pathlib import PurePath

from appliance.capture.copies import without_copy_marks
from appliance.protocol.messages import Review, Verdict
from appliance.protocol.vocabulary import Eye
from appliance.store.database import Store


@dataclass
class Capture:
    """A row of `captures`. The format's SQL says what each column means."""

    verdict: Verdict
    file: str
    at: float
    eye: Eye
    eye_conflict: bool
    patient: str | None = None
    visit: str | None = None
    withdrawn: bool = False
    revision: int = 0
    question: str | None = None
    named: str | None = None
    patient_id: str | None = None
    patient_name: str | None = None
    birth_date: str | None = None
    issuer: str | None = None
    accession: str | None = None
    pixels: str | None = None
    replaced: bool = False
    sent_later: bool = False
    told: str | None = None
    rank: int | None = None
    next_look: float | None = None
    review: Review | None = None  # read with it, from `reviews`
    reviewed_at: float | None = None

    @property
    def id(self) -> str:
        return self.verdict.id

    @property
    def sent(self) -> bool:
        return bool(self.verdict.sent or self.sent_later)


_PLAIN = [name for name in Capture.__dataclass_fields__ if name not in ("verdict", "review", "reviewed_at")]
_UNDER_OTHERS = "(sha256 = ? OR pixels = ?) AND +patient != ? AND NOT withdrawn"
_IN_QUESTION = "question IS NOT NULL AND +visit IS NOT NULL"


def _load(store: Store, row: sqlite3.Row) -> Capture:
    verdict = Verdict.model_validate_json(row["verdict"])
    capture = Capture(verdict, **{name: row[name] for name in _PLAIN})
    capture.eye = Eye(row["eye"] or verdict.eye)
    capture.eye_conflict = verdict.eye_conflict if row["eye"] is None else bool(row["eye_conflict"])
    for graded in filter(None, (verdict.twin_of, verdict.id)):  # a twin shares a grade, unless it has its own
        for at, body in store.run("SELECT at, body FROM reviews WHERE verdict = ?", graded):
            capture.reviewed_at, capture.review = at, Review.model_validate_json(body)
    return capture


def _where(store: Store, condition: str, *values: object) -> list[Capture]:
    return [_load(store, row) for row in store.run(f"SELECT * FROM captures WHERE {condition}", *values)]


def _stem(store: Store, file: str) -> int:
    path = PurePath(file)
    return store.path_key(str(path.parent / without_copy_marks(path.stem)))


def add(store: Store, capture: Capture) -> None:
    verdict = capture.verdict
    fixed = {
        "id": verdict.id,
        "sha256": verdict.sha256,
        "stem": _stem(store, capture.file),
        "taken": verdict.captured_at and verdict.captured_at.timestamp(),
        "archive": verdict.archive,
        "verdict": verdict.model_dump_json(),
    }
    store.put("captures", "id", fixed | {name: getattr(capture, name) for name in _PLAIN})


def save(store: Store, capture: Capture) -> None:
    store.run(
        f"UPDATE captures SET {', '.join(f'{name} = ?' for name in _PLAIN)} WHERE id = ?",
        *(getattr(capture, name) for name in _PLAIN),
        capture.id,
    )


def get(store: Store, capture: str | None) -> Capture | None:
    return next(iter(_where(store, "id = ?", capture)), None)


def is_erased(store: Store, capture: str) -> bool:
    return bool(store.value("SELECT 1 FROM erased WHERE id = ?", capture))


def is_known(store: Store, capture: str) -> bool:
    return bool(store.value("SELECT 1 FROM captures WHERE id = ?", capture)) or is_erased(store, capture)


def count(store: Store) -> int:
    return int(store.value("SELECT count(*) FROM captures"))


def latest(store: Store, limit: int) -> list[Capture]:
    return _where(store, "1 ORDER BY n DESC LIMIT ?", limit)


def of_visit(store: Store, visit: str) -> list[Capture]:
    return _where(store, "visit = ? ORDER BY n", visit)


def outside_visits(store: Store, patient: str, limit: int) -> list[Capture]:
    """A patient's archived, rejected and withdrawn files."""
    return _where(store, "patient = ? AND +visit IS NULL AND NOT replaced ORDER BY taken DESC LIMIT ?", patient, limit)


def outside_visits_between(store: Store, start: float, end: float, limit: int, skip: int) -> list[Capture]:
    return _where(
        store,
        """n IN (SELECT n FROM captures INDEXED BY captures_loose WHERE visit IS NULL AND taken >= ? AND taken < ?
           AND NOT replaced ORDER BY taken LIMIT ? OFFSET ?) ORDER BY taken""",
        *(start, end, limit, skip),
    )


def with_bytes(store: Store, sha256: str) -> list[Capture]:
    return _where(store, "sha256 = ? ORDER BY n DESC LIMIT 20", sha256)


def last_of_stem(store: Store, file: str) -> Capture | None:
    return next(iter(_where(store, "stem = ? AND NOT replaced ORDER BY n DESC LIMIT 1", _stem(store, file))), None)


def with_twins(store: Store, capture: str) -> list[Capture]:
    """The same shot in each of its formats."""
    if not (own := get(store, capture)):
        return []
    first = own.verdict.twin_of or own.id
    return _where(
        store,
        """stem = (SELECT stem FROM captures WHERE id = ?1) AND ?2 IN (id, json_extract(verdict, '$.twin_of'))
           ORDER BY n""",
        *(capture, first),
    )


def under_others(store: Store, sha256: str | None, pixels: str | None, patient: str | None) -> list[Capture]:
    """The same photograph, filed under other patients. A few are enough: with more, all are already shared."""
    return _where(store, f"{_UNDER_OTHERS} LIMIT 4", sha256, pixels, patient)


def is_shared(store: Store, sha256: str | None, pixels: str | None, patient: str | None) -> bool:
    return bool(store.value(f"SELECT 1 FROM captures WHERE {_UNDER_OTHERS} LIMIT 1", sha256, pixels, patient))


def in_question(store: Store, limit: int) -> list[Capture]:
    return _where(store, f"{_IN_QUESTION} ORDER BY n DESC LIMIT ?", limit)


def count_questions(store: Store) -> int:
    return int(store.value(f"SELECT count(*) FROM captures WHERE {_IN_QUESTION}"))


def waiting(store: Store, limit: int, skip: int = 0) -> list[Capture]:
    """Photographs outside any visit that a person must still act on, the worst first."""
    return _where(store, "rank IS NOT NULL ORDER BY rank, n DESC LIMIT ? OFFSET ?", limit, skip)


def latest_waiting(store: Store, limit: int) -> list[Capture]:
    return _where(
        store,
        "n IN (SELECT n FROM captures INDEXED BY captures_waiting WHERE rank IS NOT NULL ORDER BY n DESC LIMIT ?) "
        "ORDER BY taken DESC",
        limit,
    )


def count_waiting(store: Store) -> int:
    return int(store.value("SELECT count(*) FROM captures WHERE rank IS NOT NULL"))


def due(store: Store, now: float, limit: int) -> list[Capture]:
    return _where(store, "next_look <= ? LIMIT ?", now, limit)


def review(store: Store, capture: str) -> Review | None:
    body = store.value("SELECT body FROM reviews WHERE verdict = ?", capture)
    return Review.model_validate_json(body) if body else None


def save_review(store: Store, graded: Review) -> None:
    store.put(
        "reviews", "verdict", {"verdict": graded.verdict, "at": store.clock.now(), "body": graded.model_dump_json()}
    )
