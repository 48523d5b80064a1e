"""The hub's tables. A change here needs a migration in `migrations/versions`. Times are Unix seconds."""

from collections.abc import Iterable
from typing import Any, get_args

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Date,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

from appliance.protocol.messages import Visit
from appliance.protocol.vocabulary import Eye, Outcome

metadata = MetaData()
VISIT_OUTCOMES: tuple[str, ...] = get_args(Visit.model_fields["outcome"].annotation)


def serial() -> Column[Any]:
    return Column("n", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


def keys(*names: str) -> list[Column[Any]]:
    return [Column(name, Text, primary_key=True) for name in names]


def required(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


def optional(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind) for name in names]


def flags(*names: str) -> list[Column[Any]]:
    return [Column(name, Boolean, nullable=False, default=False) for name in names]


def device_column(primary_key: bool = False) -> Column[Any]:
    return Column("device", Text, ForeignKey("appliances.name"), nullable=False, primary_key=primary_key)


def _one_of(table: str, column: str, values: Iterable[str]) -> CheckConstraint:
    return CheckConstraint(f"{column} IN {tuple(map(str, values))}", name=f"{table}_{column}")


def _partial(name: str, *columns: str, where: str = "") -> Index:
    """Of the rows that meet `where`; by default, those with a value in the first column."""
    condition = text(where or f"{columns[0]} IS NOT NULL")
    return Index(name, *columns, sqlite_where=condition, postgresql_where=condition)


meta = Table("meta", metadata, *keys("key"), *required(Text, "value"))

# What appliances have sent.

appliances = Table(
    "appliances",
    metadata,
    *keys("name"),
    *required(Text, "secret_hash"),
    *flags("observer", "revoked", "refers_mild"),
    Column("status", Text),
    Column("last_seen", Double),
)
# Every message up to `stored` is here, and so are those listed in `ahead`.
# `links` is the XOR of all their links.
streams = Table(
    "streams",
    metadata,
    device_column(True),
    *keys("stream"),
    *required(BigInteger, "stored"),
    *required(JSON, "ahead"),
    Column("links", BigInteger, nullable=False, server_default="0"),
    *(Column(name, Double, nullable=False, server_default="0") for name in ("began", "heard")),
)
# One photograph, as it is now filed. `outcome` is the model's word, and `result` the last one: a doctor's, if any.
# `urgent` goes with `result`, and is set only for a referral.
verdicts = Table(
    "verdicts",
    metadata,
    serial(),
    Column("id", Text, nullable=False, unique=True),
    device_column(),
    *required(Text, "outcome", "result", "reason", "eye", "bundle", "body"),
    *required(Double, "captured"),
    *optional(Text, "patient", "visit", "twin_of", "replaces", "why", "patient_number", "accession"),
    *optional(Double, "oedema_risk", "referable_score", "chance"),
    Column("grade", Integer),
    *flags("archive", "withdrawn", "urgent"),
    _one_of("verdicts", "outcome", Outcome),
    _one_of("verdicts", "result", Outcome),
    _one_of("verdicts", "eye", Eye),
    Index("verdicts_by_time", "captured", "n"),
    Index("verdicts_by_device", "device", "captured", "n"),
    Index("verdicts_by_result", "result", "captured", "n"),
    _partial("verdicts_apart", "archive", "captured", "n", where="visit IS NULL"),
    _partial("verdicts_urgent_apart", "captured", where="urgent AND visit IS NULL"),
    *(
        _partial(f"verdicts_by_{column}", column)
        for column in ("patient", "visit", "twin_of", "replaces", "patient_number", "accession")
    ),
)
# A photograph's latest `filing`, and an `image` or a returned `review` that has outrun its verdict.
amendments = Table(
    "amendments",
    metadata,
    device_column(True),
    *keys("verdict", "kind"),
    *required(Text, "body"),
    Column("patient", Text),
    _partial("amendments_by_patient", "patient"),
)
visits = Table(
    "visits",
    metadata,
    device_column(True),
    *keys("id"),
    *required(Text, "stream", "patient", "body"),
    *required(BigInteger, "revision"),
    *required(Double, "received"),
    Index("visits_by_patient", "patient"),
    Index("visits_by_id", "id"),
)
erased = Table("erased", metadata, device_column(True), *keys("id"))
# The latest reason for which a kind of message was not read.
refusals = Table(
    "refusals", metadata, device_column(True), *keys("kind"), *required(Double, "at"), *required(Text, "reason")
)
# Messages that this version cannot read, kept for one that can. `subject` and `patient` let erasure find them.
set_aside = Table(
    "set_aside",
    metadata,
    device_column(True),
    *keys("stream"),
    Column("seq", BigInteger, primary_key=True),
    *required(Text, "kind"),
    *required(LargeBinary, "payload"),
    *optional(Text, "subject", "patient"),
)
orders = Table(
    "orders",
    metadata,
    serial(),
    Column("id", Text, nullable=False, unique=True),
    device_column(),
    *required(Text, "kind", "subject", "body", "state"),
    Column("refused", Text),
    Column("answered_by", Text, nullable=False, server_default=""),  # the streams that have acknowledged it, joined
    *flags("stood_in"),  # what went out is not `body`: see doctor/stand_in.py
    _one_of("orders", "state", ("due", "published", "done")),
    Index("orders_by_state", "state", "device"),
    Index("orders_by_subject", "subject"),
    Index("orders_by_device", "device", "kind"),
    _partial("orders_stood_in", "device", where="stood_in"),
)

# What the programme counts. `programme/settling.py` works these out.

results = Table(
    "results",
    metadata,
    *keys("device", "id"),
    *required(Double, "started", "issued", "changed"),
    *flags("urgent", "unconfirmed", "told", "oedema", "left_by_doctor", "right_by_doctor"),
    *optional(Double, "waiting_since", "deadline", "turnaround"),
    *optional(Date, "due", "next_screening"),
    *required(Text, "outcome", "reason", "status", "patient", "left_eye", "right_eye", "findings"),
    *required(Integer, "photographs"),
    *optional(Integer, "left_grade", "right_grade"),
    *optional(Text, "referral", "doctor", "note", "patient_number", "accession"),
    ForeignKeyConstraint(["device", "id"], ["visits.device", "visits.id"], ondelete="CASCADE"),
    _one_of("results", "outcome", VISIT_OUTCOMES),
    Index("results_by_time", "started", "id"),
    Index("results_by_device", "device", "started", "id"),
    Index("results_by_outcome", "outcome", "started", "id"),
    Index("results_by_change", "changed", "id"),
    Index("results_by_id", "id"),
    Index("results_by_patient", "patient"),
    _partial("results_waiting", "waiting_since"),
    _partial("results_due", "due"),
    _partial("results_unconfirmed", "device", where="unconfirmed"),
)
# The model's first word on each day's photographs, for drift.
daily = Table(
    "daily",
    metadata,
    device_column(True),
    Column("day", Integer, primary_key=True),
    *required(Integer, *(outcome.value for outcome in Outcome)),
    Index("daily_by_day", "day"),
)
# Each automatic outcome that a doctor has checked. It stands for `weight` photographs: 1 over its chance of being sent.
audits = Table(
    "audits",
    metadata,
    Column("verdict", Text, ForeignKey("verdicts.id", ondelete="CASCADE"), primary_key=True),
    device_column(),
    *required(Integer, "day"),
    *required(Double, "weight"),
    *flags("referred", "agreed"),
    Index("audits_by_day", "day"),
    Index("audits_by_device", "device", "day"),
)
# The events that have gone out as notifications, and still hold.
notified = Table("notified", metadata, *keys("event"))

# People and programs that use the hub.

users = Table("users", metadata, *keys("name"), *required(Text, "password_hash"), *flags("doctor", "manager"))
sessions = Table(
    "sessions",
    metadata,
    *keys("token_hash"),
    Column("user", Text, ForeignKey("users.name", ondelete="CASCADE"), nullable=False),
    *required(Text, "csrf"),
    *required(Double, "expires"),
)
tokens = Table(
    "tokens",
    metadata,
    *keys("name"),
    Column("token_hash", Text, nullable=False, unique=True),
    *required(Text, "scope"),
    _one_of("tokens", "scope", ("records", "metrics")),
)
login_attempts = Table(
    "login_attempts", metadata, serial(), *required(Text, "user", "address"), *required(Double, "at")
)
access_log = Table(
    "access_log",
    metadata,
    serial(),
    *required(Double, "at"),
    *required(Text, "user", "action", "subject"),
    Index("access_by_subject", "subject"),
    Index("access_by_user", "user", "n"),
    Index("access_by_action", "action", "n"),
    Index("access_by_time", "at"),
)
