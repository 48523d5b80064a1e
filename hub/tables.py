"""The hub's tables. A change here needs a migration in `migrations/versions`. Times are Unix seconds."""

from typing import Any

from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Index, Integer, MetaData, Table, Text, text

metadata = MetaData()


def _serial() -> Column[Any]:
    return Column("n", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


def _keys(*names: str) -> list[Column[Any]]:
    return [Column(name, Text, primary_key=True) for name in names]


def _columns(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind) for name in names]


def _flags(*names: str) -> list[Column[Any]]:
    return [Column(name, Boolean, nullable=False, default=False) for name in names]


meta = Table("meta", metadata, *_keys("key"), Column("value", Text))
appliances = Table(
    "appliances",
    metadata,
    *_keys("name"),
    *_columns(Text, "secret_hash", "status"),
    *_flags("observer", "revoked"),
    Column("last_seen", Double),
)
# Every message up to `stored` is here, and so are those listed in `ahead`.
streams = Table("streams", metadata, *_keys("device", "stream"), Column("stored", BigInteger), Column("ahead", JSON))
verdicts = Table(
    "verdicts",
    metadata,
    _serial(),
    Column("id", Text, nullable=False, unique=True),
    *_columns(Text, "device", "patient", "outcome", "body"),
    Column("captured", Double),
    Index("verdicts_by_time", "captured", "n"),
    Index("verdicts_by_device", "device", "captured", "n"),
    Index("verdicts_by_outcome", "outcome", "captured", "n"),
    Index("verdicts_by_patient", "patient"),
)
visits = Table(
    "visits",
    metadata,
    *_keys("device", "id"),
    *_columns(Text, "stream", "patient", "body"),
    Column("revision", BigInteger),
    Index("visits_by_patient", "patient"),
)
erased = Table("erased", metadata, *_keys("device", "id"))
# Counts for the programme's page, so that it never reads the verdicts.
daily = Table(
    "daily",
    metadata,
    *_keys("device"),
    Column("day", Integer, primary_key=True),
    *_columns(Integer, "routine", "refer", "review", "retake", "rejected"),
)
# A verdict whose photograph was sent. `grade` is the latest row of `grades`.
cases = Table(
    "cases",
    metadata,
    *_keys("id"),
    *_columns(Text, "device", "visit", "eye", "outcome", "why", "image_sha256", "opened_by"),
    *_columns(Integer, "rank", "image_bytes"),
    *_columns(Double, "captured", "due", "opened_at"),
    *_flags("has_image"),
    Column("grade", BigInteger),
    Index(
        "cases_to_grade",
        "has_image",
        "rank",
        "captured",
        sqlite_where=text("grade IS NULL"),
        postgresql_where=text("grade IS NULL"),
    ),
    Index("cases_by_device", "device", "has_image"),
    Index("cases_by_visit", "visit"),
)
grades = Table(
    "grades",
    metadata,
    _serial(),
    *_columns(Text, "verdict", "doctor", "note"),
    Column("grade", Integer),
    *_flags("oedema", "saw_model"),
    Column("at", Double),
    Index("grades_by_verdict", "verdict"),
    Index("grades_by_doctor", "doctor", "n"),
)
# For each graded audit case: did the doctor agree with the automatic outcome?
audits = Table(
    "audits",
    metadata,
    *_keys("verdict"),
    Column("device", Text),
    Column("day", Integer),
    Column("agreed", Integer),
    Index("audits_by_day", "day", "device", "agreed"),
)
orders = Table(
    "orders",
    metadata,
    _serial(),
    Column("id", Text, nullable=False, unique=True),
    *_columns(Text, "device", "kind", "subject", "body", "refused"),
    Column("state", Text),  # due, published or done
    Index("orders_by_state", "state", "device"),
    Index("orders_by_subject", "subject"),
    Index("orders_by_device", "device", "kind"),
)
refusals = Table("refusals", metadata, *_keys("device", "kind"), Column("at", Double), Column("reason", Text))
users = Table("users", metadata, *_keys("name"), Column("password_hash", Text), *_flags("doctor", "manager"))
sessions = Table("sessions", metadata, *_keys("token_hash"), *_columns(Text, "user", "csrf"), Column("expires", Double))
login_attempts = Table("login_attempts", metadata, _serial(), *_columns(Text, "user", "address"), Column("at", Double))
access_log = Table(
    "access_log",
    metadata,
    _serial(),
    Column("at", Double),
    *_columns(Text, "user", "action", "subject"),
    Index("access_by_subject", "subject"),
)
