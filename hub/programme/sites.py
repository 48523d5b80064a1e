"""Each clinic as it is now: its contact, its patients who wait, and what the hub has refused from it."""

import time
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Any

from sqlalchemy import func, select, text

from appliance.common.times import DAY
from appliance.protocol.messages import BundleOffer, Status, Withdrawal
from hub import tables as t
from hub.database import Database
from hub.doctor.cases import URGENT
from hub.doctor.tables import cases
from hub.orders import DONE
from hub.programme import groups, rates
from hub.programme.periods import today
from hub.programme.rates import Rates

_OFFLINE_AFTER = 180  # seconds; an appliance reports every 30
_REFUSAL_SHOWN_FOR = 7 * DAY
_HEARD_WITHIN = 600  # seconds in which a clinic that is online has acted on a doctor's referral
_IMAGE_AWAITED_FOR = 30 * DAY
_FILED_WITHIN = 3600  # seconds in which an operator has said whose photograph it is
_UNFILED_SHOWN_FOR = 30 * DAY  # no word will come that such a patient was seen
_WEEKS = 26
_r = t.results.c


@dataclass
class Site:
    name: str
    revoked: bool
    last_seen: float | None
    status: Status | None
    rates: Rates
    silent_after: float
    waiting: int = 0
    waiting_since: float | None = None
    urgent_unanswered: int = 0  # past the doctors' deadline
    overdue: int = 0
    urgent_overdue: int = 0
    urgent_unfiled: int = 0  # referred photographs with no patient
    unheard: int = 0  # referred by a doctor, and the clinic does not know
    half_told: int = 0  # doctors' answers that its old software could take only as a plain referral
    set_aside: int = 0
    refusals: list[Any] = field(default_factory=list)
    bundle_refused: str | None = None
    withdrawals_refused: dict[str, str] = field(default_factory=dict)  # by the bundle's version, why

    @property
    def contact(self) -> str:
        if self.revoked:
            return "revoked"
        if self.last_seen is None:
            return "never"
        quiet = time.time() - self.last_seen
        if quiet < _OFFLINE_AFTER and (self.status is None or self.status.online):
            return "online"
        return "silent" if quiet >= self.silent_after else "offline"

    @property
    def software(self) -> str | None:
        """0.1.0 does not state its version. A last will alone has no stream, and tells nothing."""
        return (self.status.software or "0.1.0") if self.status and self.status.stream else None


def _counts(database: Database) -> list[Any]:
    """Each gives a device, and fields of its `Site`. A flag is worded as in its partial index."""
    now, group, count = time.time(), groups.visits(today(database.config.time_zone)), func.count
    c, v = cases.c, t.verdicts.c
    return [
        select(
            _r.device,
            count().label("waiting"),
            func.min(_r.waiting_since).label("waiting_since"),
        ).where(group["waiting"]),
        # By its case: the photograph may have no patient, or the deadline may have turned the visit into a referral.
        select(c.device, count(c.visit.distinct()).label("urgent_unanswered")).where(
            c.grade.is_(None),
            c.rank == URGENT,
            ~c.withdrawn,
            c.due < now,
            c.has_image | (c.due > now - _IMAGE_AWAITED_FOR),
        ),
        select(_r.device, count().label("overdue"), count().filter(_r.urgent).label("urgent_overdue")).where(
            group["overdue"]
        ),
        select(v.device, count().label("urgent_unfiled")).where(
            text("verdicts.urgent"),
            groups.APART["no_patient"],
            v.captured.between(now - _UNFILED_SHOWN_FOR, now - _FILED_WITHIN),
        ),
        select(_r.device, count().label("unheard")).where(
            text("unconfirmed"), group["referred"], _r.issued < now - _HEARD_WITHIN
        ),
        select(t.orders.c.device, count().label("half_told")).where(text("stood_in")),
        select(t.set_aside.c.device, count().label("set_aside")),
    ]


def sites(database: Database, device: str = "") -> list[Site]:
    """By name."""
    expected, offers = database.config.expected, t.orders.c
    tallies = rates.tally(database, lambda table: table.c.device, expected.days, device)
    own = (offers.device == t.appliances.c.name, offers.kind == BundleOffer.kind)
    # Ordered by a sum, so that the planner finds the clinic's few offers instead of walking all orders backwards.
    refused = select(offers.refused).where(*own).order_by((offers.n + 0).desc()).limit(1).scalar_subquery()
    query = select(t.appliances, refused.label("bundle_refused")).where(~t.appliances.c.observer)
    values: dict[str, dict[str, Any]] = defaultdict(dict)
    for counts in _counts(database):
        column = counts.selected_columns.device
        for row in database.all((counts.where(column == device) if device else counts).group_by(column)):
            values[row.device].update(zip(row._fields[1:], row[1:], strict=True))
    for row in database.all(select(t.refusals).where(t.refusals.c.at > time.time() - _REFUSAL_SHOWN_FOR)):
        values[row.device].setdefault("refusals", []).append(row)
    withdrawals = offers.device.in_(select(t.appliances.c.name)), offers.kind == Withdrawal.kind
    for row in database.all(select(t.orders).where(*withdrawals, offers.refused.is_not(None))):
        values[row.device].setdefault("withdrawals_refused", {})[row.subject] = row.refused
    return [
        Site(
            row.name,
            row.revoked,
            row.last_seen,
            row.status and Status.model_validate_json(row.status),
            tallies[row.name],
            silent_after=expected.silent_hours * 3600,
            bundle_refused=row.bundle_refused,
            **values[row.name],
        )
        for row in sorted(database.all(query.where(t.appliances.c.name == device) if device else query))
    ]


def names(database: Database) -> list[str]:
    return sorted(row.name for row in database.all(select(t.appliances.c.name).where(~t.appliances.c.observer)))


def weeks(database: Database, device: str) -> list[tuple[date, Rates]]:
    """Newest first, each by its Monday. Day 4 of Unix time was a Monday."""
    found = rates.tally(database, lambda table: (table.c.day - 4) // 7, 7 * _WEEKS, device)
    return [(datetime.fromtimestamp((7 * week + 4) * DAY, UTC).date(), found[week]) for week in sorted(found)[::-1]]


def offers(database: Database, device: str) -> list[tuple[str, str, str | None]]:
    """The latest bundles' versions, states and refusals."""
    own = t.orders.c.device == device, t.orders.c.kind.in_([BundleOffer.kind, Withdrawal.kind])
    rows = sorted(database.all(select(t.orders).where(*own)), key=lambda row: -row.n)
    given_up = {row.subject for row in rows if row.kind == Withdrawal.kind and row.state == DONE and not row.refused}
    latest = [(BundleOffer.model_validate_json(row.body).bundle, row) for row in rows if row.kind == BundleOffer.kind]
    return [(version, row.state, "withdrawn" if version in given_up else row.refused) for version, row in latest[:5]]
