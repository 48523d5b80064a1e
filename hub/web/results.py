"""The manager's Results: the search, one visit, and the exports."""

from collections.abc import Iterator
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import StreamingResponse
from sqlalchemy import select

from hub import tables as t
from hub.database import Database
from hub.programme import fhir, sites, spreadsheets
from hub.programme import search as searching
from hub.programme.periods import today
from hub.programme.search import OF_PHOTOGRAPHS, OF_VISITS, Search
from hub.web.access import CaseId, Db, Manager, note, render
from hub.web.manager import Device

router = APIRouter()
Filters = Annotated[Search, Query()]
_PAGE = 50


def _for_the_log(database: Database, search: Search) -> str:
    """Whatever was typed may name a patient, so only what was chosen from a list or a calendar is kept."""
    chosen = search.model_dump(mode="json", exclude_defaults=True, exclude={"before"})
    typed = {"id"} if search.device in sites.names(database) else {"id", "device"}
    return "&".join(f"{key}={'(not kept)' if key in typed else value}" for key, value in chosen.items())


@router.get("/results")
def find(search: Filters, user: Manager, database: Db) -> Response:
    note(database, user, "searched results", _for_the_log(database, search))
    rows = searching.page(database, search, _PAGE + 1)
    if search.id and search.show == "visits" and not (rows or search.outcome or search.before):
        # The id may be that of a photograph with no visit.
        photographs = search.model_copy(update={"show": "photographs"})
        if rows := searching.page(database, photographs, _PAGE + 1):
            search = photographs
    older = len(rows) > _PAGE and search.model_copy(update={"before": searching.place(rows[_PAGE - 1])})
    return render(
        "manager/results.html",
        user,
        rows=rows[:_PAGE],
        grades={} if search.show == "visits" else searching.latest_grades(database, [row.id for row in rows]),
        search=search,
        older=older and urlencode(older.model_dump(mode="json", exclude_defaults=True)),
        names=sites.names(database),
        choices=OF_VISITS | OF_PHOTOGRAPHS,
        zone=database.config.time_zone,
        today=today(database.config.time_zone),
    )


@router.get("/results/{device}/{visit}")
def one_visit(device: Device, visit: CaseId, user: Manager, database: Db) -> Response:
    if not (result := database.one(select(t.results).filter_by(device=device, id=visit))):
        raise HTTPException(404, "There is no such visit.")
    note(database, user, "opened a result", visit)
    photographs = database.all(select(t.verdicts).filter_by(device=device, visit=visit).order_by("captured", "n"))
    return render(
        "manager/visit.html",
        user,
        result=result,
        photographs=photographs,
        grades=searching.latest_grades(database, [row.id for row in photographs]),
        zone=database.config.time_zone,
        today=today(database.config.time_zone),
    )


def _download(content: Iterator[str], media_type: str, name: str) -> Response:
    return StreamingResponse(content, 200, {"Content-Disposition": f'attachment; filename="{name}"'}, media_type)


@router.get("/results.csv")
def as_csv(search: Filters, user: Manager, database: Db) -> Response:
    note(database, user, "exported CSV", _for_the_log(database, search))
    return _download(spreadsheets.results_csv(database, search), "text/csv", f"{search.show}.csv")


@router.get("/results.fhir.json")
def as_fhir(search: Filters, user: Manager, database: Db) -> Response:
    if search.show != "visits":
        raise HTTPException(422, "FHIR has a report for each visit, and none for a photograph. Show visits instead.")
    note(database, user, "exported FHIR", _for_the_log(database, search))
    return _download(fhir.collection(searching.pages(database, search)), "application/fhir+json", "visits.fhir.json")
