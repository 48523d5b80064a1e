"""Reads a folder of photographs with its label sheet, as people save one."""

import csv
import io
import re
import zipfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import pandas as pd

from appliance.capture.clutter import captures_in, passed_over
from appliance.common.errors import UserError
from appliance.protocol.vocabulary import REFERABLE_GRADE, WhySent

# Headers in lower case, letters and digits only. Of several that a sheet has, the first listed counts.
_HEADERS = {
    "image": ("image", "imagename", "imageid", "idcode", "file", "filename", "photograph"),
    "grade": (
        "grade",
        "retinopathygrade",
        "adjudicateddrgrade",
        "drgrade",
        "icdr",
        "diagnosis",
        "level",
        "lefteyedrlevel",
    ),
    "other_eye": ("righteyedrlevel",),  # DeepDRiD fills one of two columns
    "oedema": ("oedema", "edema", "adjudicateddme"),
    "oedema_risk": ("dme", "riskofmacularedema"),  # 0 to 2; 2 is within a disc diameter of the fovea
    "patient": ("patient", "patientid", "group"),
    "split": ("split",),
    "why": ("why",),
    "chance": ("chance",),
}
# Messidor's R0 to R3 are not ICDR levels; these are the nearest.
_GRADES = {
    "r0": 0,
    "r1": 1,
    "r2": 2,
    "r3": 3,
    "none": 0,
    "nodr": 0,
    "mild": 1,
    "moderate": 2,
    "severe": 3,
    "proliferative": 4,
}
_YES_NO = {"0": False, "no": False, "false": False, "1": True, "yes": True, "true": True}
_SHEET_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls")
_EYEPACS_NAME = re.compile(r"(\d+)_(?:left|right)")
_PROBLEMS_SHOWN = 10


@dataclass(frozen=True)
class Labelled:
    path: Path
    grade: int
    patient: str
    oedema: bool | None = None
    why: WhySent = WhySent.SHADOW  # in an ordinary folder every photograph is graded
    chance: float = 1.0

    @property
    def referable(self) -> bool:
        return self.grade >= REFERABLE_GRADE or bool(self.oedema)


def read_folder(source: Path, split: str | None = None) -> list[Labelled]:
    """`source` is a folder with one sheet in it, or a sheet beside the photographs. Ungradable rows are left out."""
    sheet = _find_sheet(source)
    files: dict[str, list[Path]] = defaultdict(list)
    for path in captures_in(sheet.parent):
        for name in {path.name.lower(), path.stem.lower()}:
            files[name].append(path)
    labelled: dict[Path, Labelled] = {}
    problems = []
    for number, row in _records(sheet):
        try:
            if split and "split" not in row:
                raise UserError(f"{sheet.name} has no `split` column")
            if (split and row["split"].lower() != split.lower()) or _plain(row["grade"]) == "ungradable":
                continue
            case = _case(row, files)
            if labelled.setdefault(case.path, case) != case:
                raise ValueError(f"{row['image']} is listed twice, with different labels")
        except ValueError as problem:
            problems.append(f"{sheet.name}, row {number}: {problem}")
    if problems:
        more = [f"and {len(problems) - _PROBLEMS_SHOWN} more"] * (len(problems) > _PROBLEMS_SHOWN)
        raise UserError("\n".join(problems[:_PROBLEMS_SHOWN] + more))
    if not labelled:
        raise UserError(f"{sheet.name} has no graded rows" + f" in the split {split!r}" * bool(split))
    return list(labelled.values())


def _find_sheet(source: Path) -> Path:
    if source.is_file():
        return source
    if not source.is_dir():
        raise UserError(f"{source} does not exist")
    sheets = sorted(
        path for path in source.iterdir() if path.suffix.lower() in _SHEET_SUFFIXES and not passed_over(path.name)
    )
    if len(sheets) != 1:
        found = f"{len(sheets)} label sheets; give the path of one" if sheets else "no label sheet (CSV or Excel)"
        raise UserError(f"{source} has {found}")
    return sheets[0]


def _plain(text: str) -> str:
    return re.sub(r"[^a-z0-9]", "", text.lower())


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


def _records(sheet: Path) -> list[tuple[int, dict[str, str]]]:
    found = []
    for rows in _readings(sheet):
        for start, header in enumerate(rows[:30]):
            names = [_plain(cell) for cell in header]
            present = {key: [alias for alias in aliases if alias in names] for key, aliases in _HEADERS.items()}
            if present["image"] and present["grade"]:
                if twice := [aliases[0] for aliases in present.values() if aliases and names.count(aliases[0]) > 1]:
                    raise UserError(f"{sheet.name} has two columns named {twice[0]}")
                places = {key: names.index(aliases[0]) for key, aliases in present.items() if aliases}
                body = (
                    (number, row + [""] * len(header))
                    for number, row in enumerate(rows[start + 1 :], start + 2)
                    if row != header
                )
                records = [(number, {key: row[place].strip() for key, place in places.items()}) for number, row in body]
                found.append([(number, record) for number, record in records if any(record.values())])
                break
    if not found:
        raise UserError(
            f"{sheet.name}: no row names both an `image` and a `grade` column. Save it as Excel, or as CSV in UTF-8"
        )
    if len(found) > 1:
        raise UserError(f"{sheet.name} has labels on {len(found)} worksheets; keep one")
    return found[0]


def _whole(text: str) -> str:
    """Spreadsheets write 2 as 2.0 or 2,0."""
    return re.sub(r"^\+?0*(\d+)([.,]0*)?$", r"\1", text.lower())


def _case(row: dict[str, str], files: dict[str, list[Path]]) -> Labelled:
    wanted = PurePosixPath(row["image"].replace("\\", "/").lower())
    paths = files.get(wanted.name, [])
    if len(paths) > 1 and wanted.parent.name:
        paths = [path for path in paths if path.parent.name.lower() == wanted.parent.name]
    if len(paths) != 1:
        raise ValueError(
            f"{len(paths)} photographs are named {row['image']!r}"
            if paths
            else f"no photograph is named {row['image']!r}"
        )
    text = row["grade"] or row.get("other_eye", "")
    grade = int(_whole(text)) if _whole(text) in list("01234") else _GRADES.get(_plain(text))
    if grade is None:
        raise ValueError(f"unknown grade {text!r}; write 0 to 4, or ungradable")
    oedema = None
    for key, meanings in (("oedema_risk", _YES_NO | {"1": False, "2": True}), ("oedema", _YES_NO)):
        if row.get(key) and (oedema := meanings.get(_whole(row[key]))) is None:
            raise ValueError(f"unknown oedema label {row[key]!r}")
    chance = row.get("chance", "1").replace(",", ".").lower()
    if not re.fullmatch(r"[\d.e-]+", chance) or not 0 < float(chance) <= 1:
        raise ValueError(f"chance must be above 0 and at most 1, not {row['chance']!r}")
    from_name = _EYEPACS_NAME.fullmatch(paths[0].stem)
    ungrouped = re.sub(r"(?<=\d)[\s,.'](?=\d{3}(?!\d))", "", row.get("patient", ""))  # 1,002 is patient 1002
    patient = _whole(ungrouped) or (from_name[1] if from_name else paths[0].stem)
    return Labelled(paths[0], grade, patient, oedema, WhySent(row.get("why", "").lower() or "shadow"), float(chance))
