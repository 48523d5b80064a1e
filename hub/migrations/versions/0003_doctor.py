"""A doctor grades a visit, may refer for other reasons, and is sent notices. The schema holds the rules."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_REQUIRED = {
    "cases": ("device", "visit", "eye", "why", "image_sha256", "rank", "image_bytes", "captured", "withdrawn"),
    "grades": ("verdict", "doctor", "note", "at", "findings", "retake"),
}


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def upgrade() -> None:
    op.add_column("orders", sa.Column("stood_in", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("orders", sa.Column("answered_by", sa.Text, nullable=False, server_default=""))
    op.add_column("streams", sa.Column("links", sa.BigInteger, nullable=False, server_default="0"))
    for name in ("began", "heard"):
        op.add_column("streams", sa.Column(name, sa.Double, nullable=False, server_default="0"))
    op.create_index("visits_by_id", "visits", ["id"])
    stood_in = sa.text("stood_in")
    op.create_index("orders_stood_in", "orders", ["device"], sqlite_where=stood_in, postgresql_where=stood_in)
    op.add_column("cases", sa.Column("withdrawn", sa.Boolean))
    new = {"findings": sa.JSON, "retake": sa.Boolean, "urgent": sa.Boolean, "recall_months": sa.Integer}
    for name, kind in new.items():
        op.add_column("grades", sa.Column(name, kind))
    op.execute("UPDATE cases SET visit = coalesce(visit, id), withdrawn = false")
    op.execute("UPDATE grades SET findings = '[]', retake = false")

    with op.batch_alter_table("cases") as table:
        for name in ("outcome", "opened_by", "opened_at"):
            table.drop_column(name)
        for name in _REQUIRED["cases"]:
            table.alter_column(name, nullable=False)
        table.create_foreign_key("cases_id", "verdicts", ["id"], ["id"], ondelete="CASCADE")
        table.create_foreign_key("cases_device", "appliances", ["device"], ["name"])
    with op.batch_alter_table("grades") as table:
        for name in _REQUIRED["grades"]:
            table.alter_column(name, nullable=False)
        table.create_foreign_key("grades_verdict", "cases", ["verdict"], ["id"], ondelete="CASCADE")
        table.create_check_constraint("grades_grade", "grade BETWEEN 0 AND 4")

    op.create_table(
        "holds",
        sa.Column("device", sa.Text, sa.ForeignKey("appliances.name"), primary_key=True),
        sa.Column("visit", sa.Text, primary_key=True),
        *_required(sa.Text, "doctor", "token"),
        *_required(sa.Double, "until"),
    )
    op.create_table(
        "notices",
        sa.Column("n", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("verdict", sa.Text, sa.ForeignKey("cases.id", ondelete="CASCADE"), nullable=False),
        *_required(sa.Text, "doctor", "text"),
    )
    op.create_index("notices_by_doctor", "notices", ["doctor"])
    op.create_index("notices_by_verdict", "notices", ["verdict"])
