"""Graded photographs as an ordinary labelled folder, for `fundusbox-export`."""

import csv
import io
from pathlib import Path

from sqlalchemy import select

from appliance.common.errors import UserError
from hub.database import Database
from hub.doctor.tables import cases, grades, in_play
from hub.tables import verdicts


def graded_folder(database: Database, sites: list[str]) -> dict[str, Path | str]:
    """For each name, a file to copy or the text to write."""
    query = (
        select(
            *verdicts.c["id", "patient", "device", "eye", "why", "chance"], *grades.c["grade", "oedema", "saw_model"]
        )
        .select_from(cases.join(grades, grades.c.n == cases.c.grade).join(verdicts, verdicts.c.id == cases.c.id))
        .where(in_play)
        .order_by(verdicts.c.n)
    )
    graded = database.all(query.where(cases.c.device.in_(sites)) if sites else query)
    if not graded:
        raise UserError("no case has been graded" + " at those sites" * bool(sites))
    sheet = csv.writer(labels := io.StringIO())
    sheet.writerow(["image", "grade", "oedema", "patient", "site", "eye", "why", "chance", "saw_model"])
    for row in graded:
        label = ["ungradable" if row.grade is None else row.grade, int(row.oedema), f"p{row.patient or row.id}"]
        sheet.writerow([f"{row.id}.jpg", *label, row.device, row.eye, row.why, row.chance, int(row.saw_model)])
    images: dict[str, Path | str] = {f"images/{row.id}.jpg": database.image_path(row.id) for row in graded}
    return images | {"labels.csv": labels.getvalue()}


def write_folder(out: Path, files: dict[str, Path | str]) -> None:
    if out.exists() and any(out.iterdir()):
        raise UserError(f"{out} is not empty; name a new folder")
    (out / "images").mkdir(0o700, parents=True)
    for name, source in files.items():
        (out / name).write_bytes(source.read_bytes() if isinstance(source, Path) else source.encode())
