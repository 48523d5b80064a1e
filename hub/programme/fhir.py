"""A result as a FHIR R4 DiagnosticReport."""

import json
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

from appliance.protocol.vocabulary import GRADE_NAMES, NOT_A_DEVICE, Eye, Outcome, Reason
from hub.programme.search import Result

_LOINC, _SNOMED = "http://loinc.org", "http://snomed.info/sct"
_ABSENT = "http://terminology.hl7.org/CodeSystem/data-absent-reason"
_SCREENING, _OEDEMA = "134395001", "312912001"
_SEVERITY = {Eye.LEFT: "71490-7", Eye.RIGHT: "71491-5"}
_ANSWERS = ("LA18643-9", "LA18644-7", "LA18645-4", "LA18646-2", "LA18648-8")


def _concept(system: str, code: str, text: str) -> dict[str, Any]:
    return {"coding": [{"system": system, "code": code}], "text": text}


def diagnostic_report(result: Result) -> dict[str, Any]:
    """Only a doctor's grade is `final`. A disputed grade is not stated until a doctor gives one."""
    verdict, doctor = result.verdict, result.grade
    decided = verdict.outcome in (Outcome.ROUTINE, Outcome.REFER)
    grade = doctor.grade if doctor else verdict.grade if decided else None
    shared: dict[str, Any] = {
        "status": "final" if doctor else "preliminary",
        "effectiveDateTime": result.captured.isoformat(),
    }
    if verdict.patient:
        shared["subject"] = {
            "type": "Patient",
            "identifier": {"system": f"urn:fundusbox:{verdict.device}:patient", "value": verdict.patient},
        }
    name = f"Diabetic retinopathy severity, {verdict.eye} eye"
    observation = {"resourceType": "Observation", "id": "severity", **shared}
    observation["code"] = _concept(_LOINC, _SEVERITY[verdict.eye], name) if verdict.eye in _SEVERITY else {"text": name}
    if grade is not None:
        observation["valueCodeableConcept"] = _concept(_LOINC, _ANSWERS[grade], GRADE_NAMES[grade])
    elif verdict.outcome == Outcome.REVIEW and not doctor:
        observation["dataAbsentReason"] = _concept(_ABSENT, "temp-unknown", "Awaiting a doctor")
    else:
        observation["dataAbsentReason"] = _concept(_ABSENT, "unknown", "Ungradable")
    report = {
        "resourceType": "DiagnosticReport",
        "id": verdict.id,
        **shared,
        "code": _concept(_SNOMED, _SCREENING, "Diabetic retinopathy screening"),
        "contained": [observation],
        "result": [{"reference": "#severity"}],
        "performer": [{"display": doctor.doctor if doctor else f"fundusbox {verdict.bundle} at {verdict.device}"}],
        "conclusion": f"Graded by a doctor. {doctor.note}".strip() if doctor else f"{verdict.message} {NOT_A_DEVICE}",
    }
    if doctor.oedema if doctor else verdict.reason == Reason.MACULAR_OEDEMA:
        report["conclusionCode"] = [
            _concept(_SNOMED, _OEDEMA, "Diabetic macular oedema" if doctor else "Risk of diabetic macular oedema")
        ]
    return report


def bundle(pages: Iterable[list[Result]]) -> Iterator[str]:
    """A collection Bundle, in pieces. A rejected file was never a screening, and is left out."""
    yield '{"resourceType":"Bundle","type":"collection"'
    lead = ',"entry":['  # FHIR forbids an empty array
    for results in pages:
        screened = [result for result in results if result.verdict.outcome != Outcome.REJECTED]
        if screened:
            yield lead + ",".join(
                json.dumps({"fullUrl": uuid.UUID(one.verdict.id).urn, "resource": diagnostic_report(one)})
                for one in screened
            )
            lead = ","
    yield "]}" if lead == "," else "}"
