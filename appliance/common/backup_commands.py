"""What the backup commands of both ends share."""

import sys
from pathlib import Path
from typing import Annotated

import typer

NewBackup = Annotated[
    Path | None,
    typer.Argument(help="A new FILE.zip, or FILE.age to encrypt it. Default: the next nightly one, in backup.folder."),
]
PrivateKey = Annotated[Path | None, typer.Option("--key", help="For an encrypted backup: the file from `backup-key`.")]


def backup_key(file: Annotated[Path, typer.Argument(help="A new file for the private key.")]) -> None:
    """Make a key pair for backups, and print the public key, for backup.key."""
    from appliance.common.backup_files import new_key

    print(new_key(file))
    print(f"Only {file} opens the backups. Keep two copies of it, away from this machine.", file=sys.stderr)


def say_written(path: Path) -> None:
    warning = " It is not encrypted, and holds patients' data and the secrets: keep it locked away."
    print(f"Wrote {path}." + warning * (path.suffix.lower() != ".age"))
