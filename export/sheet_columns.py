"""Finds a label sheet's header and columns, in CSV or Excel, as people save them."""

import csv
import io
import logging
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from appliance.common.errors import UserError

log = logging.getLogger(__name__)
# Compared without letter case, spaces, punctuation or a note in brackets. Of several in a sheet, the first counts.
HEADERS = {
    "image": (
        *("image", "image name", "image id", "id code", "file", "file name", "photograph", "photo", "picture"),
        *("image file", "photo name", "photo file", "img", "image path", "path"),
    ),
    "grade": (
        *("grade", "retinopathy grade", "adjudicated DR grade", "DR grade", "ICDR", "diagnosis", "level"),
        *("left eye DR level", "ICDR grade", "ICDR level", "DR level", "DR severity", "DR stage", "severity"),
    ),
    "other_eye": ("right eye DR level",),  # DeepDRiD fills one of two columns
    "oedema": ("oedema", "edema", "adjudicated DME", "macular oedema", "macular edema", "CSME"),
    "oedema_risk": ("risk of macular edema", "risk of macular oedema"),
    "dme": (
        "DME",
        "DMO",
        "DME grade",
        "DMO grade",
        "diabetic macular oedema",
        "diabetic macular edema",
    ),  # either of the two above
    "patient": ("patient", "patient id", "group", "patient no", "patient number", "patient nr", "MRN"),
    "split": ("split",),
    "why": ("why",),
    "chance": ("chance",),
}
SETTABLE = ("image", "grade", "oedema", "oedema_risk", "patient", "split")
_OEDEMA_LIKE = re.compile(r"dm[eo]|csm[eo]|edema|macul", re.IGNORECASE)
_HEADER_ROWS = 30
Columns = Mapping[str, str]  # a sheet's own name for a column, by ours


class Table(NamedTuple):
    header: dict[str, str]
    rows: list[tuple[int, dict[str, str]]]  # each one's number in the sheet, and its cells by our names
    texts: dict[int, list[str]]  # all of each row's cells


def parse_columns(options: list[str]) -> Columns:
    """From options such as `grade=Stage`."""
    columns = {key.strip().lower(): name.strip() for key, _, name in (option.partition("=") for option in options)}
    if any(key not in SETTABLE or not name for key, name in columns.items()):
        raise UserError(f"--column takes KEY=NAME, where KEY is one of {', '.join(SETTABLE)}")
    return columns


def plain(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


def read_table(sheet: Path, columns: Columns) -> Table:
    readings = _readings(sheet)
    tables = [table for rows in readings if (table := _table(rows, columns, sheet.name))]
    if len(tables) > 1:
        raise UserError(f"{sheet.name} has labels on {len(tables)} worksheets; keep one")
    if tables:
        return tables[0]
    tops = ([cell.strip() for cell in row if cell.strip()] for rows in readings for row in rows[:_HEADER_ROWS])
    likeliest = max(tops, key=lambda row: (len(_places(row, columns)), len(row)), default=[])
    lines = [f"{sheet.name}: no row names both an `image` and a `grade` column, and any given with --column."]
    lines.append(f"Found: {', '.join(repr(cell[:40]) for cell in likeliest[:30]) or 'nothing'}.")
    for key in (key for key in dict.fromkeys(("image", "grade", *columns)) if key not in _places(likeliest, columns)):
        accepted = ", ".join([columns[key]] if key in columns else HEADERS[key])
        lines.append(f"Accepted for `{key}`: {accepted}. Name yours with --column {key}=NAME.")
    raise UserError("\n".join([*lines, "The sheet must be Excel, or CSV in UTF-8."]))


def _readings(sheet: Path) -> list[list[list[str]]]:
    """The file's cells: once for each worksheet, or for each separator that it may use."""
    try:
        if sheet.suffix.lower() in (".xlsx", ".xls"):
            pages = pd.read_excel(sheet, sheet_name=None, header=None, dtype=str, keep_default_na=False)
            return [page.to_numpy().tolist() for page in pages.values()]
        text = sheet.read_text("utf-8-sig", errors="surrogateescape")
        return [list(csv.reader(io.StringIO(text), delimiter=mark, skipinitialspace=True)) for mark in ",;\t|"]
    except (ValueError, csv.Error, zipfile.BadZipFile) as error:
        raise UserError(f"{sheet.name} cannot be read: {error}") from error


def _places(header: list[str], columns: Columns) -> dict[str, list[int]]:
    """Where each of our columns is. A cell that `columns` names stands for nothing else."""
    whole = [plain(cell) for cell in header]
    bare = [
        plain(re.sub(r"[(\[].*|\b0 ?(-|to) ?\d\b|\b(present|status|y/n|yes/no)\b", "", cell.lower())) for cell in header
    ]

    def find(name: str, taken: set[int]) -> list[int]:
        found = ([place for place, cell in enumerate(cells) if cell == plain(name)] for cells in (whole, bare))
        return next(filter(None, ([place for place in places if place not in taken] for places in found)), [])

    places = {key: find(name, set()) for key, name in columns.items()}
    taken = {place for found in places.values() for place in found}
    settled = {*columns, *(("oedema", "oedema_risk", "dme") if {"oedema", "oedema_risk"} & {*columns} else ())}
    for key in HEADERS.keys() - settled:
        places[key] = next(filter(None, (find(name, taken) for name in HEADERS[key])), [])
    return {key: found for key, found in places.items() if found}


def _table(rows: list[list[str]], columns: Columns, sheet: str) -> Table | None:
    for start, header in enumerate(rows[:_HEADER_ROWS]):
        places = _places(header, columns)
        if {"image", "grade", *columns} <= places.keys():
            for key, found in places.items():
                if len(found) > 1:
                    names = " and ".join(repr(header[place]) for place in found)
                    raise UserError(f"{sheet} has two columns for `{key}`: {names}. Rename one, or give --column")
            if not {"oedema", "oedema_risk", "dme"} & places.keys():
                for name in filter(_OEDEMA_LIKE.search, header):
                    log.warning("%s: %r is not read. If it is oedema, give --column oedema=NAME.", sheet, name)
            body = {
                number: [cell.strip() for cell in row] + [""] * (len(header) - len(row))
                for number, row in enumerate(rows[start + 1 :], start + 2)
                if row != header
            }
            cells = [(number, {key: row[found[0]] for key, found in places.items()}) for number, row in body.items()]
            names_found = {key: header[found[0]] for key, found in places.items()}
            return Table(names_found, [(number, row) for number, row in cells if any(row.values())], body)
    return None
