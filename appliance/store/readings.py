"""What tuning needs of the latest gradable live photographs, by camera and bundle."""

from appliance.protocol.messages import Review
from appliance.screening.tuning import Grade, Reading
from appliance.store.database import Store

_KEPT = 5000
_USED = 500  # photographs, and grades, in one fit
_LATELY, _REGULAR = 100, 0.1  # a camera in regular use took this share of so many photographs
MOST_CAMERAS = 3
_COUNTED = "camera = ? AND bundle = ? AND NOT withdrawn AND NOT replaced"
_SOURCE = "readings JOIN captures ON captures.id = capture"


def add(store: Store, capture: str, camera: str, bundle: str, reading: Reading, chance: float | None) -> None:
    store.run("INSERT INTO readings VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", capture, camera, bundle, *reading, chance)
    store.run("DELETE FROM readings WHERE n <= (SELECT max(n) FROM readings) - ?", _KEPT)


def regular_cameras(store: Store) -> list[str]:
    """Software that crops each photograph to its own size would otherwise make a new camera of every one."""
    rows = store.run(
        """WITH lately AS (SELECT camera FROM readings ORDER BY n DESC LIMIT ?)
           SELECT camera FROM lately GROUP BY camera HAVING count(*) >= ? * (SELECT count(*) FROM lately)
           ORDER BY count(*) DESC, camera LIMIT ?""",
        *(_LATELY, _REGULAR, MOST_CAMERAS),
    )
    return [camera for (camera,) in rows]


def count_sent(store: Store, camera: str, bundle: str) -> int:
    return int(store.value("SELECT count(chance) FROM readings WHERE camera = ? AND bundle = ?", camera, bundle))


def stream(store: Store, camera: str, bundle: str) -> list[Reading]:
    rows = store.run(
        f"SELECT score, highest, lowest, held FROM {_SOURCE} WHERE {_COUNTED} ORDER BY readings.n DESC LIMIT ?",
        *(camera, bundle, _USED),
    )
    return [Reading(*row) for row in rows]


def grades(store: Store, camera: str, bundle: str, since: float = -1) -> list[Grade]:
    """The latest. One that went as a fellow eye or on request had no known chance, and stands only for itself."""
    rows = store.run(
        f"""SELECT score, highest, lowest, held, chance, body FROM {_SOURCE} JOIN reviews ON reviews.verdict = capture
            WHERE {_COUNTED} AND reviews.at > ? ORDER BY readings.n DESC LIMIT ?""",
        *(camera, bundle, since, _USED),
    )
    return [
        Grade(Reading(*reading), review.referable, chance or 1)
        for *reading, chance, body in rows
        if (review := Review.model_validate_json(body)).grade is not None or review.referable
    ]
