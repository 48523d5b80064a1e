"""The manager's page for one clinic's cameras: what each calibration does, and accepting or undoing it."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, HTTPException, Response
from fastapi.responses import RedirectResponse
from sqlalchemy import select

from appliance.protocol.cameras import ORIGINS
from appliance.protocol.messages import FROM_HUB, Message, Ruling, Status, Withdrawal
from hub import log, orders
from hub import tables as t
from hub.database import Database, lock_clinics
from hub.web.access import Db, Manager, render
from hub.web.manager import Device

router = APIRouter(prefix="/programme/{device}/cameras")
_LISTED = 10


def _status(database: Database, device: str) -> Status | None:
    own = t.appliances.c.name == device, ~t.appliances.c.observer, ~t.appliances.c.revoked
    if not (row := database.one(select(t.appliances.c.status).where(*own))):
        raise HTTPException(404, "There is no such clinic.")
    return Status.model_validate_json(row.status) if row.status else None


def _history(database: Database, device: str) -> list[tuple[Message, bool, str | None]]:
    """The latest first: each order, whether the clinic has answered, and its refusal."""
    own = t.orders.c.device == device, t.orders.c.kind.in_([Ruling.kind, Withdrawal.kind])
    rows = sorted(database.all(select(t.orders).where(*own)), key=lambda row: -row.n)[:_LISTED]
    return [(FROM_HUB[row.kind].model_validate_json(row.body), row.state == orders.DONE, row.refused) for row in rows]


def _on_their_way(history: list[tuple[Message, bool, str | None]]) -> set[tuple[str, str]]:
    return {(order.action, order.calibration) for order, done, _ in history if isinstance(order, Ruling) and not done}


@router.get("")
def page(device: Device, user: Manager, database: Db) -> Response:
    status, history = _status(database, device), _history(database, device)
    values = {"status": status, "history": history, "on_their_way": _on_their_way(history), "origins": ORIGINS}
    return render("manager/cameras.html", user, device=device, zone=database.config.time_zone, **values)


@router.post("")
def rule(
    device: Device,
    user: Manager,
    database: Db,
    action: Annotated[Literal["accept", "undo"], Form()],
    camera: Annotated[str, Form()],
    calibration: Annotated[str, Form()],
) -> Response:
    status = _status(database, device)
    state = next((one for one in (status.cameras if status else ()) if one.camera == camera), None)
    change = state and (state.proposal if action == "accept" else state.in_force)
    if not change or change.name != calibration:
        raise HTTPException(409, "That has changed since the page was shown. Nothing was sent. Go back and look again.")
    if (action, calibration) not in _on_their_way(_history(database, device)):
        order = Ruling(id=orders.new_id(), action=action, camera=camera, calibration=calibration)
        figures = "".join(f"; {title}: {before} to {after}" for title, before, after in change.rows(action == "undo"))
        with database.write() as connection:
            lock_clinics(connection, [device])
            orders.add(connection, device, order, calibration)
            did = "accepted a calibration" if action == "accept" else "undid a calibration"
            log.note(connection, user.name, did, f"{calibration} for camera {camera} at {device}{figures.lower()}")
    return RedirectResponse(f"/programme/{device}/cameras", 303)
