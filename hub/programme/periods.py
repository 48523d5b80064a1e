"""Days and months in the programme's time zone. A zone of None is the hub's own."""

import calendar
import re
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import pairwise
from typing import Self

from appliance.common.errors import UserError
from appliance.common.times import DAY, EARLIEST_PLAUSIBLE

_LONGEST_BY_DAY, _LONGEST_BY_MONTH = 62, 5 * 366  # days


def believed(stated: datetime | None, received: float, old: bool = False) -> float:
    """The camera's time, unless its clock is plainly wrong. An archive's photographs may be `old`."""
    moment = stated.timestamp() if stated else received
    return moment if (old or moment >= EARLIEST_PLAUSIBLE) and moment <= received + DAY else received


def midnight(day: date, zone: tzinfo | None) -> float:
    return datetime.combine(day, time(), zone).timestamp()


def local(moment: float, zone: tzinfo | None) -> datetime:
    return datetime.fromtimestamp(moment, zone) if zone else datetime.fromtimestamp(moment).astimezone()


def today(zone: tzinfo | None) -> date:
    return datetime.now(zone).date()


def duration(seconds: float) -> str:
    minutes = max(0, seconds) / 60
    if minutes < 120:
        return f"{minutes:.0f} min"
    return f"{minutes / 60:.0f} hours" if minutes < 2880 else f"{minutes // 1440:.0f} days"


def ago(moment: float | None) -> str:
    return "never" if moment is None else duration(datetime.now().timestamp() - moment)


@dataclass(frozen=True)
class Period:
    first: date
    last: date  # included
    zone: tzinfo | None

    @classmethod
    def month_of(cls, day: date, zone: tzinfo | None) -> Self:
        return cls(day.replace(day=1), day.replace(day=calendar.monthrange(day.year, day.month)[1]), zone)

    @classmethod
    def month(cls, text: str, zone: tzinfo | None) -> Self:
        if not (found := re.fullmatch(r"((?:19|2\d)\d\d)[-/](0?[1-9]|1[0-2])", text.strip())):
            raise UserError(f"{text!r} is not a month; write it as YYYY-MM")
        return cls.month_of(date(int(found[1]), int(found[2]), 1), zone)

    @property
    def start(self) -> float:
        return midnight(self.first, self.zone)

    @property
    def end(self) -> float:
        return midnight(self.last + timedelta(1), self.zone)

    @property
    def step(self) -> str:
        """The unit of its trend."""
        days = (self.last - self.first).days + 1
        return "day" if days <= _LONGEST_BY_DAY else "month" if days <= _LONGEST_BY_MONTH else "year"

    def parts(self) -> list[Period]:
        """One for each step. The first and the last may be short."""
        days = (self.first + timedelta(n) for n in range(1, (self.last - self.first).days + 1))
        opens = {"day": "", "month": "01", "year": "0101"}[self.step]
        starts = [self.first, *(day for day in days if f"{day:%m%d}".endswith(opens)), self.last + timedelta(1)]
        return [Period(first, following - timedelta(1), self.zone) for first, following in pairwise(starts)]

    def __str__(self) -> str:
        if self == self.month_of(self.first, self.zone):
            return f"{self.first:%B %Y}"
        return " to ".join(dict.fromkeys(f"{day.day} {day:%B %Y}" for day in (self.first, self.last)))
