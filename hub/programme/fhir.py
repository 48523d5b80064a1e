"""A visit as a FHIR R4 DiagnosticReport, with an Observation for each eye."""

import json
import uuid
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from appliance.protocol.vocabulary import GRADE_NAMES, NOT_A_DEVICE
from hub.programme import words
from hub.programme.final import SEPARATOR

Resource = dict[str, Any]
_LOINC, _SNOMED = "http://loinc.org", "http://snomed.info/sct"
_ABSENT = "http://terminology.hl7.org/CodeSystem/data-absent-reason"
_IDENTIFIER_TYPE = "http://terminology.hl7.org/CodeSystem/v2-0203"
_SCREENING, _OEDEMA = "134395001", "312912001"
_SEVERITY = {"left": "71490-7", "right": "71491-5"}
_ANSWERS = ("LA18643-9", "LA18644-7", "LA18645-4", "LA18646-2", "LA18648-8")
_WHY_NO_GRADE = {
    "missing": ("not-performed", "No photograph is known to be of this eye"),
    "review": ("temp-unknown", "Awaiting a doctor"),
    "retake": ("unknown", "Ungradable"),
    "disc_only": ("unknown", "The macula was not shown"),
}


def instant(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _concept(system: str, code: str, text: str) -> Resource:
    return {"coding": [{"system": system, "code": code}], "text": text}


def _identifier(device: str, kind: str, value: str) -> Resource:
    """Numbers are a clinic's own: two clinics may each have a patient 1."""
    return {"system": f"urn:fundusbox:{device}:{kind}", "value": value}


def _observation(result: Any, side: str, shared: Resource) -> Resource:
    state, grade, by_doctor = (getattr(result, f"{side}_{name}") for name in ("eye", "grade", "by_doctor"))
    observation = {
        "resourceType": "Observation",
        "id": side,
        "status": result.status if by_doctor or result.outcome == "withdrawn" else "preliminary",
        "code": _concept(_LOINC, _SEVERITY[side], f"Diabetic retinopathy severity, {side} eye"),
        **shared,
    }
    if grade is None:
        return observation | {
            "dataAbsentReason": _concept(_ABSENT, *_WHY_NO_GRADE.get(state, ("unknown", "Not graded")))
        }
    return observation | {
        "valueCodeableConcept": _concept(_LOINC, _ANSWERS[grade], GRADE_NAMES[grade]),
        "method": {"text": "Graded by a doctor" if by_doctor else "Graded automatically"},
    }


def _conclusions(result: Any) -> list[Resource]:
    """`oedema` is a doctor's finding. The model's risk of it is no diagnosis, and has no code."""
    return [
        _concept("urn:fundusbox:outcome", result.outcome, words.OUTCOMES[result.outcome]),
        *[_concept("urn:fundusbox:priority", "urgent", "Urgent")] * result.urgent,
        *[_concept(_SNOMED, _OEDEMA, "Diabetic macular oedema")] * result.oedema,
        *(
            _concept("urn:fundusbox:finding", code, name)
            for code, name in zip(result.findings.split(SEPARATOR), words.findings(result), strict=False)
        ),
    ]


def diagnostic_report(result: Any) -> Resource:
    """Of a row of `results`."""
    subject: Resource = {"type": "Patient", "identifier": _identifier(result.device, "patient", result.patient)}
    patients = []
    if result.patient_number:
        number = _identifier(result.device, "patient-number", result.patient_number)
        number["type"] = _concept(_IDENTIFIER_TYPE, "MR", "Patient number")
        patients.append({"resourceType": "Patient", "id": "patient", "identifier": [number]})
        subject["reference"] = "#patient"
    accessions = [
        _identifier(result.device, "accession", one) | {"type": _concept(_IDENTIFIER_TYPE, "ACSN", "Accession number")}
        for one in (result.accession.split(SEPARATOR) if result.accession else [])
    ]
    shared = {"subject": subject, "effectiveDateTime": instant(result.started), "issued": instant(result.issued)}
    headline = f"{words.OUTCOMES[result.outcome]}{', urgent' * result.urgent}. {words.reason(result)}."
    return {
        "resourceType": "DiagnosticReport",
        "id": result.id,
        "meta": {"lastUpdated": instant(result.changed)},
        "contained": [*(_observation(result, side, shared) for side in _SEVERITY), *patients],
        "identifier": [_identifier(result.device, "visit", result.id), *accessions],
        "status": result.status,
        "code": _concept(_SNOMED, _SCREENING, "Diabetic retinopathy screening"),
        **shared,
        "performer": [{"display": f"fundusbox at {result.device}"}],
        **({"resultsInterpreter": [{"display": result.doctor}]} if result.doctor else {}),
        "result": [{"reference": f"#{side}"} for side in _SEVERITY],
        "conclusion": " ".join(filter(None, [headline, result.note and f"Doctor's note: {result.note}", NOT_A_DEVICE])),
        "conclusionCode": _conclusions(result),
    }


def collection(pages: Iterable[Sequence[Any]]) -> Iterator[str]:
    """A Bundle of any size, in pieces."""
    yield '{"resourceType":"Bundle","type":"collection"'
    lead = ',"entry":['  # FHIR forbids an empty array
    for results in pages:
        entries = ({"fullUrl": uuid.UUID(one.id).urn, "resource": diagnostic_report(one)} for one in results)
        yield lead + ",".join(map(json.dumps, entries))
        lead = ","
    yield "]}" if lead == "," else "}"
