"""How the model is doing: its first word on photographs, its audit by doctors, and whether they have drifted."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Table, func, select

from appliance.common.times import DAY
from appliance.protocol.vocabulary import Outcome
from hub import tables as t
from hub.config import Expected
from hub.database import Database

_FEWEST_CASES = 20
_Z = 2.576  # 99%, since many sites and rates are looked at every day
_NAMES = {
    "review": "Review rate",
    "retake": "Retake rate",
    "refer": "Referral rate",
    "missed": "Disease missed among routine photographs",
    "agreement": "Audit agreement",
}


@dataclass(frozen=True)
class Sample:
    """Photographs that were looked at, each standing for `weight` of them in all."""

    count: int = 0
    weight: float = 0
    squares: float = 0  # of the weights

    def __add__(self, other: Sample) -> Sample:
        return Sample(self.count + other.count, self.weight + other.weight, self.squares + other.squares)


@dataclass(frozen=True)
class Rate:
    part: Sample
    whole: Sample

    @property
    def share(self) -> float:
        return self.part.weight / self.whole.weight

    def __str__(self) -> str:
        return "-" if not self.whole.count else f"{self.share:.1%}" if 0 < self.share < 0.1 else f"{self.share:.0%}"

    def is_outside(self, low: float, high: float) -> bool:
        """Whether the whole Wilson interval is, so that a few odd days raise nothing."""
        if self.whole.count < _FEWEST_CASES:
            return False
        size = self.whole.weight**2 / self.whole.squares  # Kish: unequal weights are worth fewer cases
        centre, scale = size * self.share + _Z**2 / 2, size + _Z**2
        half = _Z * math.sqrt(size * self.share * max(0, 1 - self.share) + _Z**2 / 4)
        return (centre + half) / scale < low - 1e-9 or (centre - half) / scale > high + 1e-9


@dataclass
class Rates:
    outcomes: dict[str, int] = field(default_factory=dict)
    # By whether the model referred, and whether the doctor agreed.
    audits: dict[tuple[bool, bool], Sample] = field(default_factory=lambda: defaultdict(Sample))

    @property
    def photographs(self) -> int:
        return sum(self.outcomes.values())

    def of(self, name: str) -> Rate:
        if name not in ("missed", "confirmed", "found", "agreement"):
            count, total = self.outcomes.get(name, 0), self.photographs
            return Rate(Sample(count, count, count), Sample(total, total, total))
        missed, cleared = self.audits[False, False], self.audits[False, True]
        needless, confirmed = self.audits[True, False], self.audits[True, True]
        if name == "agreement":
            return Rate(cleared + confirmed, cleared + confirmed + missed + needless)
        part, rest = {"missed": (missed, cleared), "confirmed": (confirmed, needless), "found": (confirmed, missed)}[
            name
        ]
        return Rate(part, part + rest)

    def drift(self, expected: Expected) -> dict[str, str]:
        """In words, by the name of the rate."""
        return {
            name: f"{title} is {rate}; {100 * low:g}% to {100 * high:g}% is expected."
            for name, title in _NAMES.items()
            for rate, (low, high) in [(self.of(name), getattr(expected, name))]
            if rate.is_outside(low, high)
        }


def tally(database: Database, by: Callable[[Table], Any], days: int, device: str = "") -> dict[Any, Rates]:
    """Over the last `days`, grouped by the expression that `by` makes of a table."""

    def grouped(table: Table, *columns: Any) -> Any:
        query = select(by(table).label("key"), *columns).where(table.c.day > int(time.time() // DAY) - days)
        return (query.where(table.c.device == device) if device else query).group_by("key")

    found: dict[Any, Rates] = defaultdict(Rates)
    outcomes, a = [outcome.value for outcome in Outcome], t.audits.c
    for key, *counts in database.all(grouped(t.daily, *(func.sum(t.daily.c[outcome]) for outcome in outcomes))):
        found[key].outcomes = dict(zip(outcomes, counts, strict=True))
    sums = (func.count(), func.sum(a.weight), func.sum(a.weight * a.weight))
    audits = grouped(t.audits, a.referred, a.agreed, *sums).group_by(a.referred, a.agreed)
    for key, referred, agreed, *sample in database.all(audits):
        found[key].audits[referred, agreed] = Sample(*sample)
    return found


def pooled_audit(rates: list[Rates]) -> Rates:
    """One clinic seldom has enough audited photographs to show a miss rate; the programme has."""
    total = Rates()
    for one in rates:
        for key, sample in one.audits.items():
            total.audits[key] += sample
    return total
