"""Reporting, exporting and erasing."""

import sys
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer

from appliance.common.errors import UserError
from hub.cli.opening import ConfigFile, open_hub

app = typer.Typer()
Day = Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="Instead of a month; the day is included.")]


@app.command()
def report(
    month: Annotated[str | None, typer.Option(metavar="YYYY-MM", help="Default: last month.")] = None,
    since: Day = None,
    until: Day = None,
    config: ConfigFile = None,
) -> None:
    """Write the figures of each clinic, and their total, as CSV."""
    from hub.programme import report as reporting
    from hub.programme.periods import Period, today
    from hub.programme.spreadsheets import csv_text

    if (since or until) and (
        month or not (since and until and since.year >= 1900 and since <= until and until.year < 3000)
    ):
        raise UserError("give --month, or else both --since and --until, the earlier day first")
    with open_hub(config) as database:
        zone = database.config.time_zone
        if since and until:
            period = Period(since.date(), until.date(), zone)
        elif month is not None:
            period = Period.month(month, zone)
        else:
            period = Period.month_of(today(zone).replace(day=1) - timedelta(1), zone)
        sys.stdout.write(csv_text(reporting.rows(reporting.report(database, period))).replace("\r\n", "\n"))


@app.command()
def export_graded(
    out: Path,
    site: Annotated[list[str] | None, typer.Option(help="Only this appliance. May be repeated.")] = None,
    config: ConfigFile = None,
) -> None:
    """Write the graded cases as a labelled folder, for retraining."""
    from hub import log
    from hub.doctor import labels

    with open_hub(config) as database:
        files = labels.graded_folder(database, site or [])
        log.record(database, log.COMMAND_LINE, "exported graded cases")
    labels.write_folder(out, files)
    print(f"Wrote {len(files) - 1} cases to {out}")


@app.command()
def erase(
    pseudonym: Annotated[str, typer.Argument(help="Or the id of their visit or photograph; 8 characters will do.")],
    site: Annotated[str | None, typer.Option(help="The clinic, if the pseudonym is at several.")] = None,
    config: ConfigFile = None,
) -> None:
    """Erase one patient, here and at their clinic."""
    from hub import erasure, erasure_copies

    with open_hub(config) as database:
        count = erasure.erase_patient(database, pseudonym, site)
        copies = erasure_copies.of(database)
    copies.update()
    print(f"Erased {count} verdicts. The appliance follows when it is next online.")
