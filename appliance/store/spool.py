"""Pictures kept in the state folder: their upload order, and their retention."""

import json
import math
from collections.abc import Collection
from pathlib import Path

from appliance.common.files import write_durably
from appliance.common.times import DAY
from appliance.config import Config
from appliance.protocol.messages import Verdict
from appliance.protocol.vocabulary import Outcome, Priority, WhySent
from appliance.store.database import Store

_TO_UPLOAD = "FROM kept WHERE rank IS NOT NULL AND uploaded = 0"
_REQUESTED, _FELLOW = 2, 8  # ranks in the upload order; flagged images take 0 to 7


def image_path(store: Store, capture: str) -> Path:
    return store.spool / f"{capture}.jpg"


def small_copy_path(store: Store, capture: str) -> Path:
    return store.pictures / f"{capture}.jpg"


def keep(store: Store, path: Path, capture: str, rank: int | None = None) -> None:
    name = str(path.relative_to(store.folder))
    store.run(
        "INSERT OR REPLACE INTO kept VALUES (?, ?, ?, ?, ?, 0)",
        name,
        capture,
        path.stat().st_size,
        store.clock.now(),
        rank,
    )


def is_kept(store: Store, path: Path) -> bool:
    return bool(store.value("SELECT 1 FROM kept WHERE path = ?", str(path.relative_to(store.folder))))


def add_flagged(store: Store, verdict: Verdict, why: WhySent, jpeg: bytes) -> None:
    """The image is on disk before its row, so a row never points at nothing."""
    write_durably(image_path(store, verdict.id), jpeg)
    # A patient waits on a review; an audit can wait on the patient.
    rank = 4 * verdict.archive + 2 * (verdict.outcome != Outcome.REVIEW) + (verdict.priority != Priority.URGENT)
    rank = {WhySent.REQUESTED: _REQUESTED, WhySent.FELLOW: _FELLOW}.get(why, rank)
    keep(store, image_path(store, verdict.id), verdict.id, rank)


def add_small_copy(store: Store, capture: str, jpeg: bytes) -> None:
    """No result hangs on it, so it is not synced, and a full disk goes without."""
    path = small_copy_path(store, capture)
    try:
        path.write_bytes(jpeg)
    except OSError:
        path.unlink(missing_ok=True)
    else:
        keep(store, path, capture)


def picture_path(store: Store, capture: str) -> Path | None:
    """The small copy, else the doctor's."""
    return next(filter(Path.exists, (small_copy_path(store, capture), image_path(store, capture))), None)


def picture(store: Store, capture: str) -> bytes | None:
    path = picture_path(store, capture)
    return path.read_bytes() if path else None


def received_bytes(store: Store, capture: str) -> bytes | None:
    """The file that a camera sent over DICOM, while it is kept."""
    name = store.value("SELECT path FROM kept WHERE capture = ? AND path LIKE 'inbox/%'", capture)
    return (store.folder / name).read_bytes() if name and (store.folder / name).exists() else None


def next_upload(store: Store, but: Collection[str] = ()) -> str | None:
    """The hub takes an image only after the message that announces it, so that must have gone out."""
    capture: str | None = store.value(
        f"""SELECT capture {_TO_UPLOAD} AND capture NOT IN (SELECT value FROM json_each(?))
            AND NOT EXISTS (SELECT 1 FROM outbox WHERE subject = capture AND kind != 'filing' AND NOT +sent)
            ORDER BY rank, at LIMIT 1""",
        json.dumps(list(but)),
    )
    return capture


def is_waiting(store: Store, capture: str) -> bool:
    return bool(store.value(f"SELECT 1 {_TO_UPLOAD} AND capture = ?", capture))


def replace_flagged(store: Store, capture: str, jpeg: bytes) -> None:
    """It keeps its place in the upload order."""
    write_durably(image_path(store, capture), jpeg)
    store.run("UPDATE kept SET bytes = ? WHERE capture = ? AND rank IS NOT NULL", len(jpeg), capture)


def waiting(store: Store) -> int:
    return int(store.value(f"SELECT count(*) {_TO_UPLOAD}"))


def bytes_waiting(store: Store) -> int:
    return int(store.value(f"SELECT sum(bytes) {_TO_UPLOAD}") or 0)


def set_uploaded(store: Store, capture: str, uploaded: bool) -> None:
    store.run("UPDATE kept SET uploaded = ? WHERE capture = ? AND rank IS NOT NULL", uploaded, capture)


def discard(store: Store, name: str) -> None:
    (store.folder / name).unlink(missing_ok=True)
    store.run("DELETE FROM kept WHERE path = ?", name)


def sweep_orphans(store: Store) -> None:
    """Remove what a power cut left between writing a file and its row. Only before screening starts."""
    for path in [*store.spool.iterdir(), *store.pictures.iterdir(), *store.inbox.glob(".*.partial")]:
        if not is_kept(store, path):
            path.unlink()


def apply_retention(store: Store, config: Config, short_of: float = 0) -> bool:
    """Delete what is old, then more to fit the budget and free `short_of` bytes. True if the budget holds.

    With a hub, a flagged case stays until it is uploaded and graded. With none, it stays for its full term.
    A fellow eye or a requested image need not be graded, and a small copy waits for nothing.
    """
    over = (store.value("SELECT sum(bytes) FROM kept") or 0) - config.storage.budget_mb * 1e6
    expiry = store.clock.now() - config.storage.keep_days * DAY
    rows = store.run(
        """SELECT path, bytes, at,
                  path NOT LIKE 'pictures/%' AND EXISTS (
                      SELECT 1 FROM kept AS flagged JOIN captures ON id = capture
                      WHERE capture = kept.capture AND flagged.rank IS NOT NULL
                      AND NOT (uploaded AND (sent_later OR withdrawn OR id IN (SELECT verdict FROM reviews)))),
                  path NOT LIKE 'pictures/%' AND EXISTS (SELECT 1 FROM outbox WHERE subject = capture AND NOT +sent)
           FROM kept WHERE at < ? ORDER BY at""",
        math.inf if max(over, short_of) > 0 else expiry,
    )
    doomed = []
    for name, size, at, ungraded, unsent in rows:
        expired = at < expiry
        if not unsent and (expired and not config.hub if ungraded else expired or max(over, short_of) > 0):
            (store.folder / name).unlink(missing_ok=True)  # before any commit, which a full disk would refuse
            doomed.append(name)
            over, short_of = over - size, short_of - size
    store.run("DELETE FROM kept WHERE path IN (SELECT value FROM json_each(?))", json.dumps(doomed))
    return bool(over <= 0)
