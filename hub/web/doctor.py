"""The doctor's pages: the worklist, and one case to grade."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Form, HTTPException, Response
from fastapi.responses import FileResponse, RedirectResponse
from pydantic import BaseModel, Field

from appliance.protocol.messages import Text, Verdict
from appliance.protocol.vocabulary import LESION_COLOURS
from hub import grading
from hub.accounts import User
from hub.database import Database
from hub.web.access import CaseId, Db, Doctor, note, render

router = APIRouter()


class GradeForm(BaseModel):
    grade: Literal["0", "1", "2", "3", "4", "ungradable"]
    oedema: bool = False
    note: Text = ""
    after: int = Field(0, ge=0, lt=2**63)  # the latest grade on screen, or 0


def _case(verdict: CaseId, user: Doctor, database: Db) -> Any:
    if case := grading.find(database, verdict):
        return case
    raise HTTPException(404, "There is no such case, or its photograph has not arrived.")


Case = Annotated[Any, Depends(_case)]


@router.get("/worklist")
def worklist(user: Doctor, database: Db) -> Response:
    first = grading.next_case(database, user.name)
    return render(
        "worklist.html",
        user,
        first=first,
        recent=grading.recent_grades(database, user.name),
        **grading.worklist(database),
    )


def _case_page(database: Database, case: Any, user: User, unsaved: GradeForm | None = None) -> Response:
    verdict = Verdict.model_validate_json(case.body)
    values = grading.open_case(database, case, user.name)
    recent = grading.recent_grades(database, user.name)
    return render(
        "case.html",
        user,
        409 if unsaved else 200,
        case=case,
        identifiers=verdict.identifiers,
        unsaved=unsaved,
        previous=recent[0] if recent else None,
        **values,
    )


@router.get("/cases/{verdict}")
def show(case: Case, user: Doctor, database: Db) -> Response:
    return _case_page(database, case, user)


@router.get("/cases/{verdict}/image")
def image(case: Case, user: Doctor, database: Db) -> Response:
    note(database, user, "fetched the photograph", case.id)
    # Briefly cached, or preloading the next case would fetch it twice.
    return FileResponse(database.image_path(case.id), headers={"Cache-Control": "private, max-age=900"})


@router.post("/cases/{verdict}/reveal")
def reveal(case: Case, user: Doctor, database: Db) -> Response:
    """The model's verdict reaches the browser only through here, so that the record of who saw it is true."""
    note(database, user, grading.SAW_MODEL, case.id)
    return render("model.html", user, verdict=Verdict.model_validate_json(case.body), colours=LESION_COLOURS)


@router.post("/cases/{verdict}")
def grade(case: Case, user: Doctor, database: Db, form: Annotated[GradeForm, Form()]) -> Response:
    level = None if form.grade == "ungradable" else int(form.grade)
    try:
        grading.save_grade(database, case.id, user.name, level, form.oedema, form.note.strip(), form.after or None)
    except grading.GradedMeanwhile:
        return _case_page(database, grading.find(database, case.id), user, form)
    following = grading.next_case(database, user.name)
    return RedirectResponse(f"/cases/{following}" if following else "/worklist", 303)
