"""Visits become the unit of counting, and the schema holds the rules.

`results` and `audits` are left empty: the `unsettled` mark has the hub work them out from the visits and grades.
"""

import json
import re
import time
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_OUTCOMES = "('routine', 'refer', 'review', 'retake', 'rejected')"
_COPIED_TEXT = ("reason", "eye", "bundle", "visit", "twin_of", "replaces")
_NEW_IN_VERDICTS = {
    **dict.fromkeys((*_COPIED_TEXT, "result", "why", "patient_number", "accession"), sa.Text),
    **dict.fromkeys(("oedema_risk", "referable_score", "chance"), sa.Double),
    **dict.fromkeys(("archive", "withdrawn", "urgent"), sa.Boolean),
    "grade": sa.Integer,
}
_REQUIRED = {
    "meta": "value",
    "appliances": "secret_hash refers_mild",
    "streams": "stored ahead",
    "verdicts": "device outcome result reason eye bundle body captured archive withdrawn urgent",
    "visits": "stream patient body revision received",
    "erased": "",
    "refusals": "at reason",
    "orders": "device kind subject body state",
    "daily": "routine refer review retake rejected",
    "users": "password_hash",
    "sessions": "user csrf expires",
    "login_attempts": "user address at",
    "access_log": "at user action subject",
}
_CHECKS = {
    "verdicts": {"outcome": _OUTCOMES, "result": _OUTCOMES, "eye": "('left', 'right', 'unknown')"},
    "orders": {"state": "('due', 'published', 'done')"},
}
_INDEXES = {
    "verdicts_by_result": ("verdicts", "result captured n", ""),
    "verdicts_apart": ("verdicts", "archive captured n", "visit IS NULL"),
    "verdicts_urgent_apart": ("verdicts", "captured", "urgent AND visit IS NULL"),
    **{
        f"verdicts_by_{column}": ("verdicts", column, f"{column} IS NOT NULL")
        for column in ("patient", "visit", "twin_of", "replaces", "patient_number", "accession")
    },
    "amendments_by_patient": ("amendments", "patient", "patient IS NOT NULL"),
    "results_by_time": ("results", "started id", ""),
    "results_by_device": ("results", "device started id", ""),
    "results_by_outcome": ("results", "outcome started id", ""),
    "results_by_change": ("results", "changed id", ""),
    "results_by_id": ("results", "id", ""),
    "results_by_patient": ("results", "patient", ""),
    "results_waiting": ("results", "waiting_since", "waiting_since IS NOT NULL"),
    "results_due": ("results", "due", "due IS NOT NULL"),
    "results_unconfirmed": ("results", "device", "unconfirmed"),
    "daily_by_day": ("daily", "day", ""),
    "audits_by_day": ("audits", "day", ""),
    "audits_by_device": ("audits", "device day", ""),
    "access_by_user": ("access_log", "user n", ""),
    "access_by_action": ("access_log", "action n", ""),
    "access_by_time": ("access_log", "at", ""),
}


def upgrade() -> None:
    op.drop_index("verdicts_by_outcome")
    op.drop_index("verdicts_by_patient")
    op.drop_table("audits")
    _fill_verdicts()
    _fill_the_rest()
    _forget_the_erased()
    _tighten()
    _create_tables()
    for name, (table, columns, where) in _INDEXES.items():
        condition = sa.text(where) if where else None
        op.create_index(name, table, columns.split(), sqlite_where=condition, postgresql_where=condition)
    op.execute("INSERT INTO meta (key, value) VALUES ('unsettled', ''), ('changed', '0')")


def _from_body(body: dict[str, Any]) -> dict[str, Any]:
    sent, identifiers = body["sent"] or {}, body["identifiers"] or {}
    return {name: body[name] for name in (*_COPIED_TEXT, "grade", "oedema_risk", "archive")} | {
        "result": body["outcome"],
        "why": sent.get("why"),
        "chance": sent.get("chance"),
        "patient_number": identifiers.get("patient_id"),
        "accession": identifiers.get("accession"),
        "referable_score": (body["scores"] or {}).get("referable"),
        "withdrawn": False,
        "urgent": body["outcome"] == "refer" and body["priority"] == "urgent",
    }


def _fill_verdicts() -> None:
    for name, kind in _NEW_IN_VERDICTS.items():
        op.add_column("verdicts", sa.Column(name, kind()))
    connection, last = op.get_bind(), 0
    read = sa.text("SELECT n, body FROM verdicts WHERE n > :n ORDER BY n LIMIT 5000")
    write = sa.text(f"UPDATE verdicts SET {', '.join(f'{name} = :{name}' for name in _NEW_IN_VERDICTS)} WHERE n = :n")
    while rows := connection.execute(read, {"n": last}).all():
        connection.execute(write, [_from_body(json.loads(body)) | {"n": n} for n, body in rows])
        last = rows[-1].n


def _fill_the_rest() -> None:
    op.add_column("appliances", sa.Column("refers_mild", sa.Boolean()))
    op.execute(
        """UPDATE appliances SET refers_mild = coalesce((
               SELECT reason = 'any_dr' FROM verdicts WHERE device = appliances.name AND reason IN ('any_dr', 'mild_dr')
               ORDER BY captured DESC, n DESC LIMIT 1), FALSE)"""
    )
    op.add_column("visits", sa.Column("received", sa.Double()))
    op.create_index("for_a_moment", "verdicts", ["visit"])
    op.execute(
        f"""UPDATE visits SET received = coalesce(
                (SELECT min(captured) FROM verdicts WHERE visit = visits.id), {time.time()})"""
    )
    op.drop_index("for_a_moment")
    op.execute('DELETE FROM sessions WHERE "user" NOT IN (SELECT name FROM users)')  # a removed user's were left


def _forget_the_erased() -> None:
    """The log kept what was typed into a search, and the orders kept the pseudonyms of erased patients."""
    connection = op.get_bind()
    for n, query in connection.execute(sa.text("SELECT n, subject FROM access_log WHERE subject LIKE '%id=%'")).all():
        hidden = re.sub(r"(^|&)id=[^&]*", r"\1id=(not kept)", query)
        connection.execute(sa.text("UPDATE access_log SET subject = :hidden WHERE n = :n"), {"hidden": hidden, "n": n})
    op.execute("UPDATE access_log SET subject = '(erased)' WHERE subject IN (SELECT id FROM erased)")
    op.execute("DELETE FROM orders WHERE kind = 'erase' AND state = 'done'")


def _tighten() -> None:
    for table, columns in _REQUIRED.items():
        with op.batch_alter_table(table) as change:
            for column in columns.split():
                change.alter_column(column, nullable=False)
            for column, values in _CHECKS.get(table, {}).items():
                change.create_check_constraint(f"{table}_{column}", f"{column} IN {values}")
            if table in ("streams", "verdicts", "visits", "erased", "refusals", "orders", "daily"):
                change.create_foreign_key(f"{table}_device", "appliances", ["device"], ["name"])
            if table == "sessions":
                change.create_foreign_key("sessions_user", "users", ["user"], ["name"], ondelete="CASCADE")


def _columns(kind: Any, names: str, nullable: bool = False, **options: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=nullable, **options) for name in names.split()]


def _device() -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(["device"], ["appliances.name"])


def _create_tables() -> None:
    op.create_table(
        "amendments",
        *_columns(sa.Text, "device verdict kind", primary_key=True),
        *_columns(sa.Text, "body"),
        *_columns(sa.Text, "patient", nullable=True),
        _device(),
    )
    op.create_table(
        "set_aside",
        *_columns(sa.Text, "device stream", primary_key=True),
        *_columns(sa.BigInteger, "seq", primary_key=True),
        *_columns(sa.Text, "kind"),
        *_columns(sa.LargeBinary, "payload"),
        *_columns(sa.Text, "subject patient", nullable=True),
        _device(),
    )
    op.create_table(
        "results",
        *_columns(sa.Text, "device id", primary_key=True),
        *_columns(sa.Double, "started issued changed"),
        *_columns(sa.Boolean, "urgent unconfirmed told oedema left_by_doctor right_by_doctor"),
        *_columns(sa.Double, "waiting_since deadline turnaround", nullable=True),
        *_columns(sa.Date, "due next_screening", nullable=True),
        *_columns(sa.Text, "outcome reason status patient left_eye right_eye findings"),
        *_columns(sa.Integer, "photographs"),
        *_columns(sa.Integer, "left_grade right_grade", nullable=True),
        *_columns(sa.Text, "referral doctor note patient_number accession", nullable=True),
        sa.ForeignKeyConstraint(["device", "id"], ["visits.device", "visits.id"], ondelete="CASCADE"),
        sa.CheckConstraint("outcome IN ('routine', 'refer', 'review', 'incomplete', 'withdrawn')", "results_outcome"),
    )
    op.create_table(
        "audits",
        *_columns(sa.Text, "verdict", primary_key=True),
        *_columns(sa.Text, "device"),
        *_columns(sa.Integer, "day"),
        *_columns(sa.Double, "weight"),
        *_columns(sa.Boolean, "referred agreed"),
        sa.ForeignKeyConstraint(["verdict"], ["verdicts.id"], ondelete="CASCADE"),
        _device(),
    )
    op.create_table("notified", *_columns(sa.Text, "event", primary_key=True))
    op.create_table(
        "tokens",
        *_columns(sa.Text, "name", primary_key=True),
        *_columns(sa.Text, "token_hash", unique=True),
        *_columns(sa.Text, "scope"),
        sa.CheckConstraint("scope IN ('records', 'metrics')", "tokens_scope"),
    )
