"""The manager's pages: the overview, one clinic, the report and the log."""

from datetime import timedelta
from itertools import groupby
from typing import Annotated

from fastapi import APIRouter, HTTPException, Path, Query, Response
from pydantic import Field

from hub import log
from hub import tables as t
from hub.database import Database
from hub.programme import attention, report, sites
from hub.programme.periods import Period, today
from hub.programme.rates import pooled_audit
from hub.programme.search import Dates, Word
from hub.programme.spreadsheets import BOM, csv_text
from hub.web.access import Db, Manager, note, render

router = APIRouter()
Device = Annotated[str, Path(pattern=r"^[\w.-]+$")]
_LOG_PAGE = 200


class ReportForm(Dates):
    device: Word = ""

    def period(self, database: Database) -> Period:
        """With no dates, this month. With one, from it until today, or its month up to it."""
        zone = database.config.time_zone
        if not (self.since or self.until):
            return Period.month_of(today(zone), zone)
        last = self.until or max(today(zone), self.since or today(zone))
        return Period(self.since or last.replace(day=1), last, zone)


class LogForm(Dates):
    user: Word = ""
    action: Word = ""
    subject: Word = ""
    before: int | None = Field(None, ge=0, lt=2**31)


def _now(database: Database, found: list[sites.Site], device: str = "") -> dict[str, object]:
    """What the overview and a clinic's page both show."""
    zone = database.config.time_zone
    month = Period.month_of(today(zone), zone)
    counts = report.in_brief(database, month, device)
    events = attention.events(database, found)
    return {
        "month": month,
        "counts": counts,
        "events": {attention.KINDS[kind]: list(own) for kind, own in groupby(events, lambda event: event.kind)},
        "sites": sorted(found, key=lambda site: (site.revoked, site.contact != "silent")),
        "audit": pooled_audit([site.rates for site in found]),
        "days": database.config.expected.days,
        "device": device,
        "zone": zone,
    }


@router.get("/programme")
def overview(user: Manager, database: Db) -> Response:
    return render("manager/programme.html", user, **_now(database, sites.sites(database)))


@router.get("/programme/{device}")
def clinic(device: Device, user: Manager, database: Db) -> Response:
    if not (found := sites.sites(database, device)):
        raise HTTPException(404, "There is no such clinic.")
    history = {"weeks": sites.weeks(database, device), "offers": sites.offers(database, device)}
    return render("manager/clinic.html", user, **history, **_now(database, found, device))


@router.get("/report")
def report_page(form: Annotated[ReportForm, Query()], user: Manager, database: Db) -> Response:
    zone = database.config.time_zone
    month = Period.month_of(today(zone), zone)
    year_ago = Period.month_of(month.first.replace(year=month.first.year - 1), zone).last + timedelta(1)
    shortcuts = {
        "This month": month,
        "Last month": Period.month_of(month.first - timedelta(1), zone),
        "Twelve months": Period(year_ago, month.last, zone),
    }
    found = report.report(database, form.period(database), form.device, with_trend=True)
    values = {"report": found, "shortcuts": shortcuts, "names": sites.names(database)}
    return render("manager/report.html", user, device=form.device, zone=zone, **values)


@router.get("/report.csv")
def report_csv(form: Annotated[ReportForm, Query()], user: Manager, database: Db) -> Response:
    period = form.period(database)
    note(database, user, "exported the report", str(period))
    return Response(
        BOM + csv_text(report.rows(report.report(database, period, form.device))),
        media_type="text/csv",
        headers={"Content-Disposition": f'attachment; filename="report-{period.first}-{period.last}.csv"'},
    )


@router.get("/log")
def access_log(form: Annotated[LogForm, Query()], user: Manager, database: Db) -> Response:
    line = t.access_log.c
    conditions = form.between(database, line.at)
    conditions += [line.user.in_({form.user, form.user.lower()})] if form.user else []
    conditions += [line.action == form.action] if form.action else []
    conditions += [log.about(form.subject)] if form.subject else []
    conditions += [line.n < form.before] if form.before else []
    entries = log.entries(database, conditions, _LOG_PAGE)
    older = entries[-1].n if len(entries) == _LOG_PAGE else None
    values = {"entries": entries, "actions": log.actions(database), "older": older}
    return render("manager/log.html", user, form=form, zone=database.config.time_zone, **values)
