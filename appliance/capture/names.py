"""Whose eye a file shows, and when it was taken, from its name."""

import os
import re
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import PurePath

from appliance.capture.copies import without_copy_marks
from appliance.protocol.site_settings import EYE_WORDS
from appliance.protocol.vocabulary import Eye


@dataclass(frozen=True)
class Identity:
    patient_id: str | None = None
    patient_name: str | None = None
    eye: Eye = Eye.UNKNOWN
    taken: datetime | None = None
    birth_date: date | None = None
    issuer: str | None = None  # of the patient's id: two hospitals can give out the same number
    accession: str | None = None  # the order's number

    def over(self, weaker: Identity) -> Identity:
        """This identity, with its gaps filled from `weaker`."""
        return Identity(
            self.patient_id or weaker.patient_id,
            self.patient_name or weaker.patient_name,
            weaker.eye if self.eye == Eye.UNKNOWN else self.eye,
            self.taken or weaker.taken,
            self.birth_date or weaker.birth_date,
            self.issuer or weaker.issuer,
            self.accession or weaker.accession,
        )


def printable(path: str | PurePath) -> str:
    """A path as valid Unicode. Bytes that are not UTF-8 show as escapes."""
    return os.fsencode(path).decode(errors="backslashreplace")


def eye_of(word: str) -> Eye:
    return EYE_WORDS.get(word.strip().lower(), Eye.UNKNOWN)


def read_name(path: PurePath, pattern: re.Pattern[str] | None = None, written: datetime | None = None) -> Identity:
    """Only a pattern can name a patient. `written`, the file's own time, fills in for the name's."""
    found = next(filter(None, map(pattern.fullmatch, _spellings(path))), None) if pattern else None
    parts = {name: text for name, text in found.groupdict().items() if text} if found else {}
    eye = eye_of(parts["eye"]) if "eye" in parts else _eye_among_words(without_copy_marks(printable(path.stem)))
    return Identity(parts.get("patient"), None, eye, _taken(parts, written) or written)


def _spellings(path: PurePath) -> list[str]:
    """What a pattern is tried on, in order. A folder `Rao (2)` may be a second Rao, so its mark goes last."""
    *folders, stem = printable(path.with_suffix("").as_posix()).split("/")
    bare = without_copy_marks(stem)
    unnumbered = re.sub(r" \d{1,2}$", "", bare)  # macOS keeps both as "x 2"
    spellings = ([*folders, bare], [*folders, stem], [*map(without_copy_marks, folders), unnumbered])
    return ["/".join(parts) for parts in spellings]


def _eye_among_words(stem: str) -> Eye:
    # Whole words only: JOSE holds "OS" and WOODS holds "OD".
    eyes = {eye_of(word) for word in re.split(r"[\W_]+", stem)} - {Eye.UNKNOWN}
    return eyes.pop() if len(eyes) == 1 else Eye.UNKNOWN


def _taken(parts: dict[str, str], written: datetime | None) -> datetime | None:
    day, time = (re.sub(r"\D", "", parts.get(name, "")) for name in ("date", "time"))
    if not re.fullmatch(r"(19|2\d)\d{6}", day):
        return None
    try:
        taken = datetime.strptime(day + time.ljust(6, "0"), "%Y%m%d%H%M%S").astimezone()
    except ValueError:
        return None
    return written if not time and written and written.astimezone().date() == taken.date() else taken
