"""`fundusbox-export`. Heavy imports wait inside the commands, so that `--help` is quick."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from appliance.common.commands import new_app
from appliance.common.errors import UserError, first_problem

if TYPE_CHECKING:
    from appliance.protocol.manifest import Manifest
    from export.extraction import Workers
    from export.sheets import Labelled

app = new_app("Train, evaluate and sign bundles.", extra="export")
Folders = Annotated[list[Path], typer.Argument(help="Folders of photographs, each with a label sheet; or the sheets.")]
Out = Annotated[Path, typer.Option(help="Where to write.")]
Data = Annotated[Path, typer.Option(envvar="FUNDUSBOX_DATA", exists=True, file_okay=False, help="The public data.")]
BundleName = Annotated[str, typer.Option(help="default, paper, or a bundle's folder.")]
Split = Annotated[str | None, typer.Option(help="Only the rows with this value in the `split` column.")]
Column = Annotated[
    list[str] | None, typer.Option(metavar="KEY=NAME", help="The sheet's name for a column, such as grade=Stage.")
]
Name = Annotated[
    str, typer.Option(help="The start of the new bundle's version.", callback=lambda name: _version_stem(name))
]
Jobs = Annotated[int | None, typer.Option(min=1, help="Processes. Default: one for each core.")]
Dask = Annotated[str | None, typer.Option(help="A Dask scheduler's address, whose workers see the same files.")]
Passphrase = Annotated[str | None, typer.Option(envvar="FUNDUSBOX_KEY_PASSPHRASE", help="Protects the private key.")]


def _version_stem(name: str) -> str:
    if not (name.isascii() and name[:1].isalnum() and name.replace("-", "").isalnum() and len(name) <= 50):
        raise typer.BadParameter("use up to 50 letters, digits and hyphens")
    return name


def _workers(jobs: int | None, dask: str | None = None) -> Workers:
    from export.extraction import Workers

    return Workers(jobs or -1, dask)


def _sheets(
    folders: list[Path], split: str | None, column: list[str] | None, apart: bool = True
) -> tuple[list[Labelled], list[Path]]:
    """The graded photographs, and those labelled ungradable. With `apart`, patient 7 is another in each folder."""
    from export.sheet_columns import parse_columns
    from export.sheets import read_sheet

    sheets = [read_sheet(folder, split, parse_columns(column or [])) for folder in folders]
    cases = {
        case.path.resolve(): replace(case, patient=f"{index}/{case.patient}") if apart else case
        for index, (graded, _) in enumerate(sheets)
        for case in graded
    }
    return list(cases.values()), [path for _, ungradable in sheets for path in ungradable]


def _cases(folders: list[Path], split: str | None, column: list[str] | None, apart: bool = True) -> list[Labelled]:
    return _sheets(folders, split, column, apart)[0]


def _announce(manifest: Manifest, out: Path) -> None:
    decision = manifest.decision
    print(f"Ensemble ({decision.fusion}): {', '.join(decision.ensemble)}")
    print(f"Committee (quorum {decision.quorum}): {', '.join(decision.committee)}")
    for name, value in manifest.results.items():
        print(f"{name}: {value:.3f}")
    print(f"Wrote {out}")


@app.command()
def train(
    folders: Folders,
    out: Out,
    like: Annotated[
        str, typer.Option(help="The bundle whose detectors to use: default, paper or a folder.")
    ] = "default",
    members: Annotated[str | None, typer.Option(help="Candidate classifiers, with commas between.")] = None,
    fusion: Annotated[
        str | None, typer.Option(help="majority, weighted_majority, average, product, min or max.")
    ] = None,
    search: Annotated[str | None, typer.Option(help="forward, backward, all or single_best.")] = None,
    energy: Annotated[str | None, typer.Option(help="sensitivity, accuracy or f_score.")] = None,
    review_budget: Annotated[float | None, typer.Option(help="Share of cases for a doctor. Default: 0.15.")] = None,
    split: Split = None,
    column: Column = None,
    name: Name = "custom",
    jobs: Jobs = None,
    dask: Dask = None,
) -> None:
    """Build a bundle from labelled photographs."""
    from pydantic import ValidationError

    from appliance.screening.bundle import Bundle
    from export import training
    from export.members import CLASSIFIERS

    base = Bundle(like)
    recipe = base.manifest.recipe
    chosen = [member.strip() for member in members.split(",")] if members else []
    if unknown := set(chosen) - CLASSIFIERS.keys():
        raise UserError(f"unknown member {unknown.pop()!r}; choose from {', '.join(CLASSIFIERS)}")
    candidates = {member: (member, recipe.grading_features) for member in chosen} or None
    changes = {
        "candidates": candidates,
        "fusion": fusion,
        "search": search,
        "energy": energy,
        "review_budget": review_budget,
    }
    try:
        recipe = recipe.model_validate(
            recipe.model_dump() | {key: value for key, value in changes.items() if value is not None}
        )
    except ValidationError as error:
        raise UserError(first_problem(error)) from error
    _announce(training.train(base, _cases(folders, split, column), recipe, out, name, _workers(jobs, dask)), out)


@app.command()
def retrain(
    folders: Folders,
    out: Out,
    bundle: BundleName = "default",
    column: Column = None,
    name: Name = "retrained",
    jobs: Jobs = None,
    dask: Dask = None,
) -> None:
    """Refit a bundle with doctors' grades, and compare it with the old one. Exits with 3 if it may not be released."""
    from appliance.screening.bundle import Bundle
    from export import retraining
    from export.papers.tables import table

    result = retraining.retrain(
        Bundle(bundle), _cases(folders, None, column, apart=False), out, name, _workers(jobs, dask)
    )
    note = f"Trained on {result.trained_on} cases; measured on {result.measured_on}, by cross-validation."
    rows = [[key, *(format(value, ".3f") for value in row)] for key, row in result.rows.items()]
    print(table("Old against new, with 95% intervals", ["", "Old", "New", "Change"], rows, note), end="")
    print(
        f"Not offered for release: {result.withheld}."
        if result.withheld
        else f"Wrote {out}. It may be signed and released."
    )
    raise typer.Exit(3 if result.withheld else 0)


@app.command()
def evaluate(
    folders: Folders,
    out: Out = Path("evaluation.html"),
    bundle: BundleName = "default",
    split: Split = None,
    column: Column = None,
    calibration: Annotated[Path | None, typer.Option(help="From `calibrate`, on other patients.")] = None,
    sensitivity: Annotated[float, typer.Option(min=0.5, max=0.999, help="To pass, for each patient.")] = 0.85,
    specificity: Annotated[float, typer.Option(min=0.5, max=0.999, help="To pass, for each patient.")] = 0.825,
    jobs: Jobs = None,
) -> None:
    """Score a bundle on labelled photographs, write one HTML report, and say whether it passes."""
    from export import evaluation
    from export.endpoints import Endpoints, conclude

    out.parent.mkdir(parents=True, exist_ok=True)
    (cases, unreadable), workers = _sheets(folders, split, column), _workers(jobs)
    scored = evaluation.score(bundle, cases, workers, calibration)
    ungradable = evaluation.on_ungradable(evaluation.screen_all(bundle, unreadable, workers, calibration))
    conclusion = conclude(scored, Endpoints(sensitivity, specificity))
    out.write_text(evaluation.report(scored, bundle, conclusion, ungradable), errors="backslashreplace")
    lines = [f"{name}: {value:.3f}" for name, value in scored.figures().items()]
    lines += [f"{name}, for each patient: {value:.3f}" for name, value in scored.patient_figures().items()]
    print(*filter(None, [*lines, ungradable, f"Wrote {out}", conclusion.text]), sep="\n")


@app.command()
def calibrate(
    folders: Folders,
    out: Out,
    bundle: BundleName = "default",
    split: Split = None,
    column: Column = None,
    missed_share: Annotated[float, typer.Option(min=0.001, max=0.1, help="Of referable eyes, called routine.")] = 0.025,
    review_budget: Annotated[float, typer.Option(min=0, max=0.5, help="Share of cases for a doctor.")] = 0.15,
    jobs: Jobs = None,
) -> None:
    """Tune a bundle to one camera. Exits with 3 if the grades do not support the result."""
    from appliance.screening.tuning import Aims
    from export import calibrating

    aims = Aims(missed_share=missed_share, review_budget=review_budget)
    proposal = calibrating.calibrate(bundle, _cases(folders, split, column), aims, _workers(jobs))
    print(calibrating.before_and_after(proposal), end="")
    if proposal.before == proposal.after:
        print("These grades call for no change of thresholds. The file still holds the camera's dust, if it has any.")
    if proposal.objection and not proposal.clears_fewer:
        print(f"Not written, since it would clear more patients and {proposal.objection}.")
        raise typer.Exit(3)
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(proposal.calibration.model_dump_json() + "\n")
    print(f"Wrote calibration {proposal.calibration.name} to {out}")


@app.command()
def reproduce(
    debrecen: Annotated[Path, typer.Option(help="messidor_features.arff, from the UCI repository.")],
    out: Out,
    photographs: Annotated[
        list[Path] | None, typer.Option(help="For R0 vs R1: a labelled folder that `paper` was not trained on.")
    ] = None,
    split: Split = None,
    column: Column = None,
    runs: Annotated[int, typer.Option(min=1, help="Of each active-learning setting.")] = 10,
    jobs: Jobs = None,
) -> None:
    """Write both papers' tables and plots, ours beside the printed figures."""
    from export.papers import reproduce

    print(f"Wrote {reproduce.reproduce(debrecen, _cases(photographs or [], split, column), out, _workers(jobs), runs)}")


@app.command()
def build(
    which: Literal["default", "paper"],
    data: Data,
    out: Out,
    work: Annotated[Path, typer.Option(help="For the networks' checkpoints.")] = Path("build/nets"),
    jobs: Jobs = None,
    dask: Dask = None,
) -> None:
    """Rebuild a shipped bundle from the public data. `default` needs the `nets` extra."""
    from export.build import build_default, build_paper

    logging.getLogger("export").setLevel(logging.INFO)
    workers = _workers(jobs, dask)
    _announce(build_default(data, work, out, workers) if which == "default" else build_paper(data, out, workers), out)


@app.command()
def measure(
    study: Literal["development", "outside", "test", "robustness", "detectors", "calibration"],
    data: Data,
    out: Annotated[Path, typer.Option(help="The folder for plots.")] = Path(),
    bundle: BundleName = "default",
    jobs: Jobs = None,
) -> None:
    """Measure a bundle on the public data: the figures of the model card."""
    from importlib import import_module

    from export.studies import Study

    out.mkdir(parents=True, exist_ok=True)
    print(import_module(f"export.studies.{study}").run(Study(bundle, data, out, _workers(jobs))))


@app.command()
def keygen(
    key: Annotated[Path, typer.Argument(help="The private key's new file.")], passphrase: Passphrase = None
) -> None:
    """Make a signing key, and print the line that pins it in an appliance's config."""
    from export.signing import make_key

    print(f'bundle_key = "{make_key(key, passphrase)}"')


@app.command()
def sign(
    bundle: str, key: Annotated[Path, typer.Option(help="From `keygen`.")], out: Out, passphrase: Passphrase = None
) -> None:
    """Sign a bundle into one file, for the hub or a USB stick."""
    from appliance.screening.bundle import Bundle
    from export import signing

    signing.sign(Bundle(bundle), key, passphrase, out)
    print(f"Wrote {out}")
