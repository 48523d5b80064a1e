"""`fundusbox-hub`. Heavy imports wait inside the commands, so that `--help` is quick."""

from appliance.common.commands import new_app
from hub.cli import accounts, backups, bundles, clinics, records, running

app = new_app("Receive the appliances' results, and serve the doctors' and the managers' pages.", extra="hub")
for group in (running, clinics, bundles, records, backups):
    app.add_typer(group.app)
app.add_typer(accounts.users, name="user")
app.add_typer(accounts.tokens, name="token")
