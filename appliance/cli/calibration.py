"""`fundusbox calibration`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from appliance.cli.options import INSTALLED, ConfigFile, Json, open_store
from appliance.common.errors import UserError

if TYPE_CHECKING:
    from appliance.protocol.cameras import Change

app = typer.Typer(help="See, accept or undo what the doctor's grades have taught each camera.", no_args_is_help=True)
Name = Annotated[str, typer.Argument(help="As `fundusbox calibration show` gives it.")]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask.")]


def _print_figures(change: Change, undoing: bool = False) -> None:
    if rows := change.rows(undoing):
        for title, before, after in [("", "Before", "After"), *rows]:
            print(f"    {title:38}{before:>7}{after:>8}")


@app.command()
def show(config: ConfigFile = INSTALLED, as_json: Json = False) -> None:
    """Show each camera's calibration, and any that waits to be accepted."""
    from appliance.protocol.cameras import ORIGINS
    from appliance.screening.calibration import read_calibration
    from appliance.store import cameras

    store, settings = open_store(config)
    bundle = cameras.bundle_in_use(store)
    states = [record.state() for record in cameras.of_bundle(store, bundle)]
    if as_json:
        print(json.dumps([state.model_dump() for state in states]))
        return
    if bundle and (path := settings.calibration.file):
        file = read_calibration(path)
        if file.bundle != bundle:
            print(f"{path} is not in use: it was fitted to bundle {file.bundle}.")
        elif file.camera not in (None, *(state.camera for state in states)):
            print(f"{path} is not in use yet: it is for camera {file.camera}, which has given no photograph.")
    if not states:
        print("No camera has yet given a gradable photograph with the bundle in use.")
    for state in states:
        print(f"Camera {state.camera}, bundle {bundle}: {state.grades} grades, {state.referable} of them referable.")
        if (now := state.in_force) and now.origin:
            print(f"  In force: {now.name}, {ORIGINS[now.origin]}. It rests on {now.grades} grades.")
            _print_figures(now)
        else:
            print("  In force: the bundle's own thresholds.")
        if state.proposal:
            print(f"  Proposed: {state.proposal.name}. It rests on {state.proposal.grades} grades.")
            _print_figures(state.proposal)
            print(f"  To accept it: fundusbox calibration accept {state.proposal.name}")
        elif state.note:
            print(f"  {state.note}")


def _rule(action: Literal["accept", "undo"], name: str, config: Path, yes: bool) -> None:
    from appliance.cameras import decisions
    from appliance.store import cameras

    store, _ = open_store(config)
    bundle, name = cameras.bundle_in_use(store), name.strip().lower()
    states = [record.state() for record in cameras.of_bundle(store, bundle)]
    candidates = {state.camera: state.proposal if action == "accept" else state.in_force for state in states}
    named = {camera: change for camera, change in candidates.items() if change and change.name == name}
    if not named:
        what = "proposed" if action == "accept" else "in force"
        raise UserError(f"no calibration {name} is {what}; see `fundusbox calibration show`")
    for camera, change in named.items():
        print(f"Camera {camera}, calibration {name}, from {change.grades} grades:")
        _print_figures(change, undoing=action == "undo")
        if not yes:
            typer.confirm(f"{action.capitalize()} it?", abort=True)
        decisions.rule(store, action, camera, bundle, name, "clinic")
    print(f"{'Accepted' if action == 'accept' else 'Undone'}, from the next photograph on.")


@app.command()
def accept(name: Name, config: ConfigFile = INSTALLED, yes: Yes = False) -> None:
    """Put a proposed calibration in force, after showing before and after."""
    _rule("accept", name, config, yes)


@app.command()
def undo(name: Name, config: ConfigFile = INSTALLED, yes: Yes = False) -> None:
    """Go back to what was in force before this calibration."""
    _rule("undo", name, config, yes)
