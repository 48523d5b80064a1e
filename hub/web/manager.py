"""The programme's pages: appliances, results and the access log."""

from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, HTTPException, Path, Query, Response
from fastapi.responses import StreamingResponse
from sqlalchemy import select

from appliance.protocol.messages import Visit
from appliance.protocol.vocabulary import Outcome
from hub import sheets
from hub import tables as t
from hub.programme import fhir
from hub.programme import search as results
from hub.programme import sites as programme
from hub.programme.search import Search
from hub.web.access import Db, Manager, note, render

router = APIRouter()
Filters = Annotated[Search, Query()]
_PAGE = 50


def _query(search: Search) -> str:
    return urlencode(search.model_dump(mode="json", exclude_defaults=True, exclude={"before"}))


@router.get("/programme")
def overview(user: Manager, database: Db) -> Response:
    return render("programme.html", user, sites=programme.sites(database), days=database.config.expected.days)


@router.get("/programme/{device}")
def one_site(device: Annotated[str, Path(pattern=r"^[\w.-]+$")], user: Manager, database: Db) -> Response:
    if not (sites := programme.sites(database, device)):
        raise HTTPException(404, "There is no such appliance.")
    return render(
        "programme.html", user, sites=sites, days=database.config.expected.days, **programme.history(database, device)
    )


@router.get("/results")
def search_results(search: Filters, user: Manager, database: Db) -> Response:
    note(database, user, "searched results", _query(search))
    found = results.page(database, search, _PAGE)
    visits = database.all(select(t.visits.c.body).where(t.visits.c.patient == search.id)) if search.id else []
    return render(
        "results.html",
        user,
        results=found,
        visits=[Visit.model_validate_json(row.body) for row in visits],
        search=search,
        query=_query(search),
        older=found[-1].place if len(found) == _PAGE else None,
        choices=list(Outcome),
    )


@router.get("/results.csv")
def as_csv(search: Filters, user: Manager, database: Db) -> Response:
    note(database, user, "exported CSV", _query(search))
    return StreamingResponse(
        sheets.results_csv(results.pages(database, search)),
        media_type="text/csv",
        headers={"Content-Disposition": "attachment"},
    )


@router.get("/results.fhir.json")
def as_fhir(search: Filters, user: Manager, database: Db) -> Response:
    note(database, user, "exported FHIR", _query(search))
    return StreamingResponse(
        fhir.bundle(results.pages(database, search)),
        media_type="application/fhir+json",
        headers={"Content-Disposition": "attachment"},
    )


@router.get("/log")
def access_log(user: Manager, database: Db, before: Annotated[int, Query(ge=0, lt=2**31)] = 2**31 - 1) -> Response:
    return render(
        "log.html",
        user,
        entries=database.all(
            select(t.access_log).where(t.access_log.c.n < before).order_by(t.access_log.c.n.desc()).limit(200)
        ),
    )
