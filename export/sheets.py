"""Reads a folder of photographs with its label sheet, as people save one."""

import logging
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from appliance.capture.clutter import passed_over
from appliance.common.errors import UserError
from appliance.protocol.vocabulary import REFERABLE_GRADE, WhySent
from export.sheet_columns import Columns, Table, plain, read_table
from export.sheet_photographs import Photographs

log = logging.getLogger(__name__)
# Messidor's R0 to R3 are not ICDR levels; these are the nearest.
_GRADE_WORDS = ("r0 no none normal nil nodr", "r1 mild", "r2 moderate mod", "r3 severe", "proliferative pdr")
_GRADES = {word: grade for grade, words in enumerate(_GRADE_WORDS) for word in (str(grade), *words.split())}
_NO_MEANING = re.compile(
    r"non\W*proliferative|high\W*risk|\b(npdr|dr|diabetic|retinopathy|apparent|very|grade|level|icdr)\b"
)
_UNGRADABLE = re.compile(r"(un|non|not)grade?able")
_TOTAL = re.compile(r"(grand|sub)?(totals?|sum|count|mean|average)(rows?|images|photographs)?(n?\d+)?")
_YES_NO = dict.fromkeys(("0", "no", "n", "false", "absent", "negative", "none"), False)
_YES_NO |= dict.fromkeys(("1", "yes", "y", "true", "present", "positive"), True)
_RISK = _YES_NO | {"1": False, "2": True}  # 2 is within a disc diameter of the fovea
_SPOILED = re.compile(r"\d[.,]\d+e\+\d+|#[a-z/0]+[!?]|#n/a|nan", re.IGNORECASE)
_SHEET_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls")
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


def read_folder(source: Path, split: str | None = None, columns: Columns | None = None) -> list[Labelled]:
    """`source` is a folder with one sheet in it, or a sheet beside the photographs. Ungradable rows are left out."""
    return read_sheet(source, split, columns)[0]


def read_sheet(
    source: Path, split: str | None = None, columns: Columns | None = None
) -> tuple[list[Labelled], list[Path]]:
    """The graded photographs, and those that are labelled ungradable."""
    sheet = _find_sheet(source)
    table, photographs = read_table(sheet, columns or {}), Photographs(sheet.parent)
    if split and "split" not in table.header:
        raise UserError(f"{sheet.name} has no `split` column")
    meanings = {"dme": _dme_meanings(table, sheet.name), "oedema_risk": _RISK, "oedema": _YES_NO}
    labelled: dict[Path, Labelled] = {}
    ungradable: list[Path] = []
    problems, ungraded = [], []
    for number, row in table.rows:
        paths = photographs.named(row["image"], row.get("patient", ""))
        grade = row["grade"] or row.get("other_eye", "")
        if (split and row["split"].lower() != split.lower()) or (not paths and _is_note(table, number, grade)):
            continue
        if not grade:
            ungraded.append(number)
        elif _UNGRADABLE.fullmatch(plain(grade)):
            ungradable += paths if len(paths) == 1 else []
        else:
            try:
                if len(paths) != 1:
                    many = f"{len(paths)} photographs are" if paths else "no photograph is"
                    raise ValueError(f"{many} named {row['image']!r}")
                case = _case(row, paths[0], _grade(grade), photographs.patient(paths[0]), meanings)
                if labelled.setdefault(case.path, case) != case:
                    raise ValueError(f"{row['image']} is listed twice, with different labels")
            except ValueError as problem:
                problems.append(f"{sheet.name}, row {number}: {problem}")
    if problems:
        more = [f"and {len(problems) - _PROBLEMS_SHOWN} more"] * (len(problems) > _PROBLEMS_SHOWN)
        raise UserError("\n".join(problems[:_PROBLEMS_SHOWN] + more))
    if not labelled:
        raise UserError(f"{sheet.name} has no graded rows" + f" in the split {split!r}" * bool(split))
    if ungraded:
        log.warning("%s: rows left out for want of a grade: %d, from row %d", sheet.name, len(ungraded), ungraded[0])
    return list(labelled.values()), list(dict.fromkeys(ungradable))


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


def _is_note(table: Table, number: int, grade: str) -> bool:
    """For a row that names no photograph: it is a total, or gives units under the header."""
    if any(_TOTAL.fullmatch(plain(cell)) for cell in table.texts[number]):
        return True
    return number == table.rows[0][0] and len(_grades_in(grade)) != 1


def _dme_meanings(table: Table, sheet: str) -> dict[str, bool]:
    """Clinics write yes or no under DME, and IDRiD a risk from 0 to 2."""
    graded = (
        row for number, row in table.rows if not any(_TOTAL.fullmatch(plain(cell)) for cell in table.texts[number])
    )
    values = {_whole(row.get("dme", "")) for row in graded}
    if "2" in values or "2" in table.header.get("dme", ""):
        return _RISK
    if "1" in values:
        advice = "If it is a risk from 0 to 2, give --column oedema_risk=NAME."
        log.warning("%s: 1 under %r is read as oedema. %s", sheet, table.header["dme"], advice)
    return _YES_NO


def _whole(text: str) -> str:
    """Spreadsheets write 2 as 2.0 or 2,0."""
    return re.sub(r"^\+?0*(\d+)([.,]0*)?$", r"\1", text.lower())


def _grades_in(text: str) -> set[int | None]:
    return {
        _GRADES.get(word)
        for word in re.findall(r"(?<!\S)-\d|[^\W_]+|[?<>]", _NO_MEANING.sub(" ", _whole(text).replace("_", " ")))
    }


def _grade(text: str) -> int:
    """From `2`, `Moderate NPDR` or `2 - moderate`. Every word must agree."""
    grades = _grades_in(text)
    if len(grades) != 1 or (grade := grades.pop()) is None or re.search(r"\d\W+\d", _whole(text)):
        raise ValueError(f"unknown grade {text!r}; write 0 to 4, its name, or ungradable")
    return grade


def _case(row: dict[str, str], path: Path, grade: int, patient: str, meanings: dict[str, dict[str, bool]]) -> Labelled:
    oedema = None
    for key, meaning in meanings.items():
        if row.get(key) and (oedema := meaning.get(_whole(row[key]))) is None:
            raise ValueError(f"unknown oedema label {row[key]!r}")
    chance = row.get("chance", "1").replace(",", ".").lower()
    if not re.fullmatch(r"[\d.e-]+", chance) or not 0 < float(chance) <= 1:
        raise ValueError(f"chance must be above 0 and at most 1, not {row['chance']!r}")
    stated = unicodedata.normalize("NFKC", row.get("patient", ""))
    if _SPOILED.fullmatch(stated):
        raise ValueError(f"the spreadsheet has spoiled the patient's number: {stated!r}. Format that column as text")
    ungrouped = re.sub(r"(?<=\d)[\s,.'](?=\d{3}(?!\d))", "", stated)  # 1,002 is patient 1002
    why = WhySent(row.get("why", "").lower() or "shadow")
    return Labelled(path, grade, _whole(ungrouped) or patient, oedema, why, float(chance))
