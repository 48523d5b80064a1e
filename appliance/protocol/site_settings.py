"""Settings that the hub writes into a kit and the appliance reads, so both check them alike."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from appliance.common.settings import Settings, check_backup_key, check_proxy
from appliance.protocol.vocabulary import Eye

TRANSLATIONS = Path(__file__).parents[1] / "web/translations"
EYE_WORDS = {
    **dict.fromkeys(("l", "le", "os", "oi", "left"), Eye.LEFT),
    **dict.fromkeys(("r", "re", "od", "right"), Eye.RIGHT),
}
_EYE = f"(?P<eye>{'|'.join(EYE_WORDS)})"

# Matched against the path below the camera's folder, without the extension, in any letter case.
PRESETS = {
    "topcon-nw400": rf"(.*/)?(?P<date>\d{{8}})_(?P<patient>[^/]+)_{_EYE}_\d+",
    "canon-cr2": rf"(.*/)?(?P<patient>[^/]+)_(?P<date>\d{{8}})(?P<time>\d{{6}})_{_EYE}_\d+",
    "patient-folder": rf"(.*/)?(?P<patient>[^/]+?)_?/(?P=patient)_[^/_]+_{_EYE}_(?P<date>\d{{8}})_(?P<time>\d{{6}})",
    "patient-eye": rf"(.*/)?(?P<patient>[^/]+)[_ -]{_EYE}([_ -]?\d+)?",
}


def naming_pattern(naming: str) -> re.Pattern[str]:
    """A preset's name, or a regular expression with some of the groups patient, eye, date and time."""
    try:
        pattern = re.compile(PRESETS.get(naming.lower(), naming), re.IGNORECASE)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from error
    if not pattern.groupindex or not pattern.groupindex.keys() <= {"patient", "eye", "date", "time"}:
        raise ValueError(f"give one of {', '.join(PRESETS)}, or a pattern with groups named patient, eye, date or time")
    return pattern


def check_bundle_key(key: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9+/]{43}=", key):  # 32 bytes in Base64
        raise ValueError("give the key that `fundusbox-export keygen` printed")
    return key


def check_naming(naming: str) -> str:
    naming_pattern(naming)
    return naming


def _check_shipped(language: str) -> str:
    if language.lower() not in (shipped := ["en", *sorted(path.stem for path in TRANSLATIONS.glob("*.po"))]):
        raise ValueError(f"give one of {', '.join(shipped)}")
    return language.lower()


class Site(Settings):
    """What `enrol` is told of a clinic."""

    clinic_name: str | None = Field(None, max_length=120)
    naming: Annotated[str, AfterValidator(check_naming)] | None = None
    language: Annotated[str, AfterValidator(_check_shipped)] | None = None
    bundle_key: Annotated[str, AfterValidator(check_bundle_key)] | None = None
    proxy: Annotated[str, AfterValidator(check_proxy)] | None = Field(None, repr=False)
    backup_key: Annotated[str, AfterValidator(check_backup_key)] | None = None
    backup_folder: str | None = Field(None, pattern="^/")
