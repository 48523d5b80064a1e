"""What appliances call over HTTPS: image upload and bundle download."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Path, Query, Request
from fastapi.responses import FileResponse
from sqlalchemy import select
from starlette.requests import ClientDisconnect

from hub.doctor import uploads
from hub.tables import orders
from hub.web.access import Appliance, CaseId, Db

router = APIRouter(prefix="/api")


def _own_case(verdict: CaseId, device: Appliance, database: Db) -> Any:
    if case := uploads.case_of(database, device, verdict):
        return case
    raise HTTPException(404, "No verdict of this appliance announces that image.")


async def _body(request: Request) -> bytes:
    try:
        return await request.body()
    except ClientDisconnect as error:
        raise HTTPException(400, "The piece was cut off.") from error


Case = Annotated[Any, Depends(_own_case)]


@router.get("/images")
def wanted(device: Appliance, database: Db) -> list[str]:
    return uploads.wanted(database, device)


@router.get("/images/{verdict}")
def progress(case: Case, database: Db) -> dict[str, int | str | None]:
    """How many bytes are here, and the hash of the image that is awaited."""
    return {**append(case, database, 0, b""), "wants": None if case.has_image else case.image_sha256}


@router.patch("/images/{verdict}")
def append(
    case: Case, database: Db, offset: Annotated[int, Query(ge=0)], chunk: Annotated[bytes, Depends(_body)]
) -> dict[str, int]:
    try:
        return {"offset": uploads.append(database, case, offset, chunk)}
    except uploads.BadUpload as error:
        raise HTTPException(422, str(error)) from error


@router.get("/bundles/{digest}")
def bundle(digest: Annotated[str, Path(pattern=r"^[0-9a-f]{64}$")], device: Appliance, database: Db) -> FileResponse:
    if not database.one(select(orders).where(orders.c.subject == digest, orders.c.device == device)):
        raise HTTPException(404, "That bundle was not released to this appliance.")
    return FileResponse(database.bundles / digest, media_type="application/zip")
