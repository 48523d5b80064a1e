"""Each appliance's health and rates, and whether they have drifted."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import func, select

from appliance.common.times import DAY
from appliance.protocol.messages import BundleOffer, Status
from appliance.protocol.vocabulary import Outcome
from hub import tables as t
from hub.config import Expected
from hub.database import Database

_SILENT_AFTER = 180  # seconds; an appliance reports every 30
_FEWEST_CASES = 20
_Z = 2.576  # 99%, since many sites and rates are looked at every day
_WEEKS = 26
_NAMES = {"review": "Review rate", "retake": "Retake rate", "refer": "Referral rate", "agreement": "Audit agreement"}


@dataclass(frozen=True)
class Rate:
    count: int = 0
    total: int = 0

    def __str__(self) -> str:
        return f"{self.count / self.total:.0%}" if self.total else "-"

    def is_outside(self, low: float, high: float) -> bool:
        """Whether the whole Wilson interval is, so that a few odd days raise nothing."""
        if self.total < _FEWEST_CASES:
            return False
        centre, scale = self.count + _Z**2 / 2, self.total + _Z**2
        half = _Z * math.sqrt(self.count * (self.total - self.count) / self.total + _Z**2 / 4)
        return (centre + half) / scale < low - 1e-9 or (centre - half) / scale > high + 1e-9


@dataclass(frozen=True)
class Site:
    name: str
    revoked: bool
    last_seen: float | None
    status: Status | None
    rates: dict[str, Rate]
    drift: list[str]

    @property
    def online(self) -> bool:
        return bool(self.status and self.status.online) and time.time() - (self.last_seen or 0) < _SILENT_AFTER


def _rates(counts: Mapping[Any, int], audit: Rate) -> dict[str, Rate]:
    total = sum(counts.get(outcome, 0) for outcome in Outcome)
    return {outcome.value: Rate(counts.get(outcome, 0), total) for outcome in Outcome} | {"agreement": audit}


def drift(rates: dict[str, Rate], expected: Expected) -> list[str]:
    ranges = {key: getattr(expected, key) for key in _NAMES}
    return [
        f"{_NAMES[key]} is {rates[key]}; {low:.0%} to {high:.0%} is expected."
        for key, (low, high) in ranges.items()
        if rates[key].is_outside(low, high)
    ]


def _tally(database: Database, by: Any, days: int, device: str | None) -> dict[Any, dict[str, Rate]]:
    """Rates over the last `days`, grouped by the expression that `by` makes of a table."""
    found = []
    for table, figures in (
        (t.daily, [func.sum(t.daily.c[outcome]).label(outcome.value) for outcome in Outcome]),
        (t.audits, [func.count().filter(t.audits.c.agreed), func.count()]),
    ):
        query = (
            select(by(table).label("key"), *figures).where(table.c.day > int(time.time() // DAY) - days).group_by("key")
        )
        found.append({row.key: row for row in database.all(query.where(table.c.device == device) if device else query)})
    counts, audits = found
    return {
        key: _rates(row._asdict(), Rate(*audits[key][1:]) if key in audits else Rate()) for key, row in counts.items()
    }


def sites(database: Database, device: str | None = None) -> list[Site]:
    """Those that need attention come first."""
    expected = database.config.expected
    tallies = _tally(database, lambda table: table.c.device, expected.days, device)
    query = select(t.appliances).where(~t.appliances.c.observer)
    found = []
    for row in database.all(query.where(t.appliances.c.name == device) if device else query):
        rates = tallies.get(row.name) or _rates({}, Rate())
        found.append(
            Site(
                row.name,
                row.revoked,
                row.last_seen,
                row.status and Status.model_validate_json(row.status),
                rates,
                drift(rates, expected),
            )
        )
    return sorted(
        found, key=lambda site: (site.revoked, not (site.drift or (site.status and site.status.alarms)), site.name)
    )


def history(database: Database, device: str) -> dict[str, Any]:
    # Day 4 of Unix time was a Monday.
    weeks = _tally(database, lambda table: (table.c.day - 4) // 7, 7 * _WEEKS, device)
    offers = (
        select(t.orders)
        .where(t.orders.c.device == device, t.orders.c.kind == BundleOffer.kind)
        .order_by(t.orders.c.n.desc())
        .limit(5)
    )
    return {
        "weeks": [
            (datetime.fromtimestamp((7 * week + 4) * DAY, UTC).date(), weeks[week])
            for week in sorted(weeks, reverse=True)
        ],
        "offers": [
            (BundleOffer.model_validate_json(row.body).bundle, row.state, row.refused) for row in database.all(offers)
        ],
        "refusals": database.all(select(t.refusals).where(t.refusals.c.device == device)),
    }
