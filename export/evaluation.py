"""Scores a bundle on a labelled folder, through the appliance's own code, and writes one HTML report."""

import base64
from functools import cache
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader

from appliance.protocol.messages import Verdict
from appliance.protocol.vocabulary import GRADE_NAMES, NOT_A_DEVICE, Outcome
from appliance.screener import Screener
from appliance.screening.overlay import overlay_jpeg
from export import plots
from export.endpoints import Conclusion
from export.extraction import Workers
from export.scored import Scored
from export.sheets import Labelled

_WORST_SHOWN = 6
screener_for = cache(Screener)


def _screen(bundle: str, calibration: Path | None, path: Path) -> Verdict:
    return screener_for(bundle, calibration=calibration).screen(path)


def screen_all(bundle: str, paths: list[Path], workers: Workers, calibration: Path | None = None) -> list[Verdict]:
    screener_for(bundle, calibration=calibration)  # a bad bundle fails here, once
    return workers.map(_screen, [(bundle, calibration, path) for path in paths], "Screening")


def score(bundle: str, cases: list[Labelled], workers: Workers, calibration: Path | None = None) -> Scored:
    return Scored(cases, screen_all(bundle, [case.path for case in cases], workers, calibration))


def _inline(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _worst(scored: Scored, bundle: str, missed: bool) -> list[tuple[Labelled, Verdict, str]]:
    wrong = np.flatnonzero((scored.truth == missed) & (scored.called != missed))
    shown = []
    for index in sorted(wrong, key=lambda index: scored.referable[index], reverse=not missed)[:_WORST_SHOWN]:
        result = screener_for(bundle).screen_file(scored.cases[index].path)
        if result.picture:
            shown.append(
                (
                    scored.cases[index],
                    result.verdict,
                    _inline(overlay_jpeg(result.picture.rgb, result.verdict, 900), "jpeg"),
                )
            )
    return shown


def on_ungradable(verdicts: list[Verdict]) -> str:
    """What became of the photographs that the graders themselves could not read."""
    cleared = sum(verdict.outcome == Outcome.ROUTINE for verdict in verdicts)
    return f"Labelled ungradable: {len(verdicts)} photographs, of which {cleared} called routine" if verdicts else ""


def report(scored: Scored, bundle: str, conclusion: Conclusion, ungradable: str) -> str:
    curves = {"Referable": (scored.truth, scored.referable), "Any DR": (scored.grades > 0, scored.any_dr)}
    given = np.array([-1 if verdict.grade is None else verdict.grade for verdict in scored.verdicts])
    by_grade = [scored.grades == grade for grade in range(len(GRADE_NAMES))]
    template = Environment(loader=PackageLoader("export"), autoescape=True).get_template("report.html")
    return template.render(
        version=scored.verdicts[0].bundle,
        photographs=len(scored.cases),
        patients=len(set(scored.patients)),
        figures={name: format(value, ".3f" if "AUC" in name else ".1%") for name, value in scored.figures().items()},
        patient_figures={name: format(value, ".1%") for name, value in scored.patient_figures().items()},
        conclusion=conclusion,
        ungradable=ungradable,
        plots=[
            _inline(plot, "svg+xml") for plot in (plots.roc(curves), plots.calibration(scored.truth, scored.referable))
        ],
        grade_names=GRADE_NAMES,
        tables={
            "Triage": (
                list(Outcome),
                [[np.sum(scored.outcomes[rows] == outcome) for outcome in Outcome] for rows in by_grade],
            ),
            "Confusion matrix": (
                [*GRADE_NAMES, "No grade"],
                [[np.sum(given[rows] == grade) for grade in (0, 1, 2, 3, 4, -1)] for rows in by_grade],
            ),
        },
        worst={
            "Referable, scored lowest": _worst(scored, bundle, True),
            "Not referable, scored highest": _worst(scored, bundle, False),
        },
        notice=NOT_A_DEVICE,
    )
