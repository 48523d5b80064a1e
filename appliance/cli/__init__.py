"""`fundusbox`. Heavy imports wait inside the commands, so that `--help` is quick."""

from appliance.cli import backups, bundles, calibration, records, running, screening
from appliance.common.commands import new_app

app = new_app("Screen fundus photographs for diabetic retinopathy. Not a cleared medical device.")
app.add_typer(screening.app)
app.add_typer(running.app)
app.add_typer(records.app)
app.add_typer(backups.app)
app.add_typer(bundles.app, name="bundle")
app.add_typer(calibration.app, name="calibration")
