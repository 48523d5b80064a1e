"""The photographs beside a label sheet: which one a row names, and whose it is where the sheet does not say."""

import re
from collections import defaultdict
from pathlib import Path

from appliance.capture.clutter import captures_in
from appliance.capture.names import eye_of
from appliance.protocol.vocabulary import Eye

_PATIENT_AND_EYE = re.compile(r"(\d+)[_ -](?:left|right|od|os|l|r)\d?", re.IGNORECASE)
_GRADES = 5  # up to so many folders may be one for each grade; more are one for each patient


def _only_an_eye(name: str) -> bool:
    """`left`, `OS_2` and `right-macula` say nothing of whose eye it is."""
    return any(eye_of(word) != Eye.UNKNOWN for word in re.findall(r"^[a-z]+(?=[\W_]*[a-z]*\d?$)", name.lower()))


class Photographs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._by_ending: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for path in captures_in(folder):
            *folders, name = (part.lower() for part in path.relative_to(folder).parts)
            for last in {name, path.stem.lower()}:
                parts = ("/", *folders, last)
                for start in range(len(parts)):
                    self._by_ending[parts[start:]].append(path)

    def named(self, name: str, patient: str) -> list[Path]:
        """Those whose path ends most like `name`, which may have come from another computer."""
        parts = tuple(part for part in re.split(r"[\\/]", name.lower()) if part not in ("", "."))
        shortest = 2 if len(parts) > 1 and _only_an_eye(Path(parts[-1]).stem) else 1
        endings = [(patient.lower(), *parts), ("/", *parts)]
        endings += [parts[start:] for start in range(len(parts) - shortest + 1)]
        return next(filter(None, map(self._by_ending.get, endings)), [])

    def patient(self, path: Path) -> str:
        if found := _PATIENT_AND_EYE.fullmatch(path.stem):
            return found[1]
        place = path.relative_to(self._folder)
        folder = "/".join(part for part in place.parts[:-1] if not _only_an_eye(part))
        namesakes = len(self._by_ending[(path.name.lower(),)])
        if folder and (_only_an_eye(path.stem) or namesakes > _GRADES):
            return folder
        return place.with_suffix("").as_posix() if namesakes > 1 else path.stem
