"""The doctor's pages: the worklist, the search, and one visit to grade."""

from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Body, Form, HTTPException, Path, Query, Response
from fastapi.responses import FileResponse, JSONResponse, RedirectResponse
from sqlalchemy import select

from appliance.protocol.messages import DeviceName, Id
from appliance.protocol.vocabulary import FINDING_NAMES, LESION_COLOURS
from hub import log
from hub import tables as t
from hub.accounts import User
from hub.database import Database
from hub.doctor import grading, notices, pictures, requests, screen, search, worklist
from hub.doctor.entry import Entry, NotSaved
from hub.doctor.tables import cases, in_play
from hub.doctor.words import in_words
from hub.web.access import Db, Doctor, render

router = APIRouter()
_PAGE, _RECENT = 30, 5
_VISIT = "/cases/{device}/{visit}"  # a photograph with no visit goes by its own id
Token = Annotated[str, Body(embed=True, pattern=r"^[0-9a-f]{16}$")]


class Save(Entry):
    onward: bool = False  # to the next visit; after a correction the page stays
    skipped: tuple[Id, ...] = ()


def _address(key: tuple[str, str] | None) -> str:
    return "/cases/{}/{}".format(*key) if key else "/worklist"


def _wording(database: Database) -> dict[str, Any]:
    return {"in_words": in_words, "zone": database.config.time_zone}


@router.get("/worklist")
def show_worklist(user: Doctor, database: Db) -> Response:
    recent, _ = search.find(database, user.name, search.Search(), _RECENT)
    values: dict[str, Any] = worklist.overview(database) | {"notices": notices.of(database, user.name)}
    return render("doctor/worklist.html", user, found=recent, **values, **_wording(database))


@router.post("/worklist/next")
def hand_out(user: Doctor, database: Db, skipped: Annotated[list[Id], Form(default_factory=list)]) -> Response:
    return RedirectResponse(_address(worklist.hand_out(database, user.name, skipped)), 303)


@router.post("/notices/{n}")
def dismiss(n: Annotated[int, Path(ge=0, lt=2**63)], user: Doctor, database: Db) -> Response:
    notices.dismiss(database, user.name, n)
    return RedirectResponse("/worklist", 303)


@router.get("/cases")
def find(wanted: Annotated[search.Search, Query()], user: Doctor, database: Db) -> Response:
    log.record(database, user.name, "searched visits")
    found, start = search.find(database, user.name, wanted, _PAGE)
    older = start and urlencode(wanted.model_dump(mode="json", exclude_defaults=True) | {"start": start})
    clinics = database.all(select(t.appliances.c.name).where(~t.appliances.c.observer).order_by(t.appliances.c.name))
    values: dict[str, Any] = {"scopes": search.SCOPES, "clinics": [row.name for row in clinics]}
    return render("doctor/find.html", user, search=wanted, found=found, older=older, **values, **_wording(database))


@router.get("/cases/{verdict}")
def by_photograph(verdict: Id, user: Doctor, database: Db) -> Response:
    """A link that holds when the clinic moves the photograph to another visit."""
    if not (row := database.one(select(t.verdicts.c.device, t.verdicts.c.visit).where(t.verdicts.c.id == verdict))):
        raise HTTPException(404, "There is no such photograph.")
    return RedirectResponse(_address((row.device, row.visit or verdict)), 303)


def _page(database: Database, user: User, device: str, visit: str) -> Response | None:
    if not (shown := screen.gather(database, device, visit)):
        return None
    log.record(database, user.name, "opened", visit)
    return render(
        "doctor/case.html",
        user,
        screen=shown,
        hold=worklist.hold(database, user.name, device, visit),
        preload=worklist.likely_next(database, user.name, after=visit) if shown.ungraded else [],
        previous=search.last_saved(database, user.name),
        notices=len(notices.of(database, user.name)),
        finding_names=FINDING_NAMES,
        **_wording(database),
    )


@router.get(_VISIT)
def show(device: DeviceName, visit: Id, user: Doctor, database: Db) -> Response:
    if page := _page(database, user, device, visit):
        return page
    raise HTTPException(404, "There is no such visit. The clinic may have moved or withdrawn its photographs.")


@router.post(_VISIT)
def save(device: DeviceName, visit: Id, user: Doctor, database: Db, entry: Save) -> Response:
    """The answer carries the page that follows, which spares a slow line two round trips."""
    if entry.doctor != user.name:
        raise HTTPException(403, f"This entry is by {entry.doctor}, but {user.name} is logged in.")
    try:
        saved = grading.save(database, device, visit, entry)
    except NotSaved as refusal:
        return JSONResponse({"detail": str(refusal), "doubt": refusal.doubt and vars(refusal.doubt)}, 409)
    key = worklist.hand_out(database, user.name, entry.skipped) if entry.onward else (device, visit)
    page = _page(database, user, *key) if key else None
    following = {"url": _address(key if page else None), "text": bytes(page.body).decode() if page else ""}
    return JSONResponse(vars(saved) | {"next": following})


@router.post(f"{_VISIT}/reveal")
def reveal(device: DeviceName, visit: Id, user: Doctor, database: Db) -> Response:
    """The model's verdict reaches the browser only through here, so that the record of who saw it is true."""
    held = screen.photographs(database, device, visit)
    with database.write() as connection:
        for case, _ in held:
            log.note(connection, user.name, grading.SAW_MODEL, case.id)
    return render("doctor/model.html", user, photographs=held, colours=LESION_COLOURS)


@router.post(f"{_VISIT}/request")
def request_photographs(device: DeviceName, visit: Id, user: Doctor, database: Db) -> Response:
    return render("doctor/asked.html", user, photographs=requests.ask(database, user.name, device, visit))


@router.post(f"{_VISIT}/hold", status_code=204)
def hold(device: DeviceName, visit: Id, user: Doctor, database: Db, token: Token) -> None:
    if screen.photographs(database, device, visit):
        worklist.hold(database, user.name, device, visit, token)


@router.post("/worklist/leave", status_code=204)
def leave(user: Doctor, database: Db, token: Token) -> None:
    worklist.leave(database, user.name, token)


@router.get("/photographs/{verdict}/{size}")
def photograph(verdict: Id, size: Literal["thumbnail", "preview", "full"], user: Doctor, database: Db) -> Response:
    path = database.image_path(verdict)
    if not (database.one(select(cases.c.id).where(cases.c.id == verdict, in_play)) and path.exists()):
        raise HTTPException(404, "The hub does not have that photograph.")
    if size != "thumbnail":
        log.record(database, user.name, "fetched the photograph" if size == "full" else "fetched a preview", verdict)
    try:
        if size == "full":
            return FileResponse(path)
        return Response((pictures.preview if size == "preview" else pictures.thumbnail)(path), media_type="image/jpeg")
    except pictures.Unreadable as error:
        raise HTTPException(404, "That photograph is damaged.") from error
