"""What other programs read with a token: FHIR for health records, and metrics for Prometheus."""

from datetime import date
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from hub import log
from hub.programme import feed, fhir, metrics
from hub.web.access import Db, Monitor, RecordSystem

router = APIRouter()
_SEARCHES = {"_id": "token", "_lastUpdated": "date", "date": "date", "identifier": "token", "subject": "reference"}
_ISSUES = {401: "login", 404: "not-found", 405: "not-supported"}


class Fhir(JSONResponse):
    media_type = "application/fhir+json"


def operation_outcome(status: int, problem: str, headers: Any) -> Response:
    issue = {"severity": "error", "code": _ISSUES.get(status, "invalid"), "diagnostics": problem}
    return Fhir({"resourceType": "OperationOutcome", "issue": [issue]}, status, headers)


@router.get("/metrics")
def prometheus(_: Monitor, database: Db) -> Response:
    return Response(generate_latest(metrics.Programme(database)), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/fhir/metadata")
def capabilities(_: RecordSystem) -> Response:
    reports = {
        "type": "DiagnosticReport",
        "interaction": [{"code": "read"}, {"code": "search-type"}],
        "searchParam": [{"name": name, "type": kind} for name, kind in _SEARCHES.items()],
    }
    return Fhir(
        {
            "resourceType": "CapabilityStatement",
            "status": "active",
            "date": date.today().isoformat(),
            "kind": "instance",
            "implementation": {"description": "fundusbox hub"},
            "fhirVersion": "4.0.1",
            "format": ["json"],
            "rest": [{"mode": "server", "resource": [reports]}],
        }
    )


@router.get("/fhir/DiagnosticReport")
def search(request: Request, who: RecordSystem, database: Db) -> Response:
    try:
        results, cursor = feed.find(database, request.query_params.multi_items())
    except ValueError as error:
        raise HTTPException(400, str(error)) from error
    base = f"{(database.config.public.url or str(request.base_url)).rstrip('/')}/fhir/DiagnosticReport"
    links = [{"relation": "self", "url": f"{base}?{request.url.query}".rstrip("?")}]
    if cursor:
        following = request.url.include_query_params(**{feed.CURSOR: cursor})
        links.append({"relation": "next", "url": f"{base}?{following.query}"})
    bundle: dict[str, Any] = {"resourceType": "Bundle", "type": "searchset", "link": links}
    if results:
        log.record(database, who, "fetched FHIR", results[0].id if len(results) == 1 else f"{len(results)} visits")
        bundle["entry"] = [
            {"fullUrl": f"{base}/{one.id}", "resource": fhir.diagnostic_report(one), "search": {"mode": "match"}}
            for one in results
        ]
    return Fhir(bundle)


@router.get("/fhir/DiagnosticReport/{visit}")
def read(visit: str, who: RecordSystem, database: Db) -> Response:
    if not visit.isalnum() or not (results := feed.find(database, [("_id", visit)])[0]):
        raise HTTPException(404, "There is no such report.")
    log.record(database, who, "fetched FHIR", visit)
    return Fhir(fhir.diagnostic_report(results[0]))
