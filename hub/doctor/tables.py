"""The doctor's tables. A change here needs a migration in `migrations/versions`. Times are Unix seconds."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    Table,
    Text,
    text,
)

from hub.tables import device_column, flags, keys, required, serial
from hub.tables import metadata as metadata  # whole only once this module has been imported

_UNGRADED = text("grade IS NULL")


def _case_column() -> Column[Any]:
    return Column("verdict", Text, ForeignKey("cases.id", ondelete="CASCADE"), nullable=False)


# A photograph that was sent. With no visit, its own id stands in `visit`. `grade` is its latest row of `grades`.
cases = Table(
    "cases",
    metadata,
    Column("id", Text, ForeignKey("verdicts.id", ondelete="CASCADE"), primary_key=True),
    device_column(),
    *required(Text, "visit", "eye", "why", "image_sha256"),
    *required(Integer, "rank", "image_bytes"),
    *required(Double, "captured"),
    Column("due", Double),  # only if a patient waits on it
    *flags("has_image", "withdrawn"),
    Column("grade", BigInteger),
    Index("cases_to_grade", "has_image", "rank", "captured", sqlite_where=_UNGRADED, postgresql_where=_UNGRADED),
    Index("cases_by_device", "device", "has_image"),
    Index("cases_by_visit", "visit"),
)
# Every grade ever saved, with the fields of a `Review`.
grades = Table(
    "grades",
    metadata,
    serial(),
    _case_column(),
    *required(Text, "doctor", "note"),
    *required(Double, "at"),
    *required(JSON, "findings"),
    *flags("oedema", "retake", "saw_model"),
    Column("grade", Integer),
    Column("urgent", Boolean),
    Column("recall_months", Integer),
    CheckConstraint("grade BETWEEN 0 AND 4", name="grades_grade"),
    Index("grades_by_verdict", "verdict"),
    Index("grades_by_doctor", "doctor", "n"),
)
# A visit that a doctor has open. `token` tells one loading of the page from the next.
holds = Table(
    "holds",
    metadata,
    device_column(True),
    *keys("visit"),
    *required(Text, "doctor", "token"),
    *required(Double, "until"),
)
# What a doctor must be told about a photograph. It stays until they dismiss it.
notices = Table(
    "notices",
    metadata,
    serial(),
    _case_column(),
    *required(Text, "doctor", "text"),
    Index("notices_by_doctor", "doctor"),
    Index("notices_by_verdict", "verdict"),
)

in_play = cases.c.has_image & ~cases.c.withdrawn


def of_visit(device: str, visit: str) -> Any:
    return (cases.c.device == device) & (cases.c.visit == visit) & ~cases.c.withdrawn
