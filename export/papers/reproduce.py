"""Writes both papers' tables and plots, ours beside the printed figures."""

from pathlib import Path

import numpy as np
from scipy.io import arff

from appliance.common.arrays import Bools, Floats
from appliance.common.errors import UserError
from appliance.screening.bundle import Bundle
from export import training
from export.extraction import Workers
from export.papers import antal_hajdu, zhang_an
from export.recipes import PAPER_FEATURES
from export.sheets import Labelled

_CREDIT = "Debrecen features: Antal and Hajdu, 2014; UCI repository, data set 329; CC BY 4.0."
_FEWEST_PATIENTS = 10


def read_debrecen(path: Path) -> tuple[Floats, Bools]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            rows = np.array(arff.loadarff(file)[0].tolist(), float)
    except (ValueError, IndexError, StopIteration, arff.ArffError) as error:
        raise UserError(f"{path} is not the Debrecen ARFF file: {error}") from error
    if (
        rows.ndim != 2
        or rows.shape[1] != len(PAPER_FEATURES) + 1
        or not np.isfinite(rows).all()
        or set(rows[:, -1]) != {0, 1}
    ):
        raise UserError(f"{path} must hold 19 features and a label of 0 or 1 on every row")
    return rows[:, :-1], rows[:, -1] == 1


def _early_disease(cases: list[Labelled], workers: Workers) -> tuple[str, bytes]:
    """ICDR 0 against ICDR 1, the nearest to Messidor's R0 and R1."""
    bundle, cases = Bundle("paper"), [case for case in cases if case.grade <= 1]
    if any(len({case.patient for case in cases if case.grade == grade}) < _FEWEST_PATIENTS for grade in (0, 1)):
        raise UserError(f"R0 vs R1 needs {_FEWEST_PATIENTS} patients of grade 0 and {_FEWEST_PATIENTS} of grade 1")
    table = training.feature_table(cases, training.examine_with(bundle, cases, workers))
    return antal_hajdu.run(
        "R0 vs R1", table[PAPER_FEATURES].to_numpy(), table["grade"].to_numpy() == 1, table["group"].to_numpy(), workers
    )


def reproduce(
    debrecen: Path, photographs: list[Labelled], out: Path, workers: Workers, runs: int = zhang_an.RUNS
) -> Path:
    x, truth = read_debrecen(debrecen)
    out.mkdir(parents=True, exist_ok=True)
    early = {"roc-r0-r1": _early_disease(photographs, workers)} if photographs else {}
    sections = {
        "roc-no-dr-dr": antal_hajdu.run("No DR/DR", x, truth, np.arange(len(truth)), workers),
        **early,
        "active-learning": zhang_an.run(x, truth, workers, runs),
    }
    text = f"# The two papers, reproduced\n\n{_CREDIT}\n\n"
    if not early:
        text += "That file has no R0 to R3 grade, so R0 vs R1 needs `--photographs`.\n\n"
    for name, (tables, plot) in sections.items():
        (out / f"{name}.svg").write_bytes(plot)
        text += f"{tables}![{name}]({name}.svg)\n\n"
    (out / "report.md").write_text(text)
    return out / "report.md"
