"""Offering bundles to appliances, and withdrawing them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from appliance.common.errors import UserError
from hub.cli.opening import ConfigFile, open_hub

if TYPE_CHECKING:
    from hub.releases import Outcome

app = typer.Typer()


def _fail_for_the_rest(outcome: Outcome, undone: str) -> None:
    if outcome.passed_over:
        raise UserError("\n".join(f"{undone} {device}: {why}" for device, why in outcome.passed_over.items()))


@app.command()
def release(
    file: Annotated[Path, typer.Argument(dir_okay=False, help="From `fundusbox-export sign`.")],
    appliances: list[str],
    config: ConfigFile = None,
) -> None:
    """Offer a signed bundle to the named appliances."""
    from hub import releases

    archive = file.read_bytes()
    with open_hub(config) as database:
        outcome = releases.release(database, archive, appliances)
    if outcome.ordered:
        print(f"Offered {outcome.version} to {', '.join(outcome.ordered)}.")
    _fail_for_the_rest(outcome, "not offered to")


@app.command()
def withdraw(
    version: Annotated[str, typer.Argument(help="The bundle's version, as the clinic's page gives it.")],
    appliances: Annotated[list[str] | None, typer.Argument()] = None,
    everywhere: Annotated[bool, typer.Option("--all", help="From every appliance.")] = False,
    config: ConfigFile = None,
) -> None:
    """Have appliances give up a bad bundle, and never install it again."""
    from hub import releases

    if bool(appliances) == everywhere:
        raise UserError("name the appliances, or give --all")
    with open_hub(config) as database:
        outcome = releases.withdraw(database, version, appliances or None)
    if outcome.ordered:
        print(f"Withdrawing {version} from {', '.join(outcome.ordered)}. Each gives it up when it is next online.")
    _fail_for_the_rest(outcome, "not withdrawn from")
