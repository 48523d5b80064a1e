"""Appliances' credentials: one secret each, good at the broker and over HTTPS."""

import base64
import hashlib
import hmac
import secrets
from typing import Any

import tomlkit
from pydantic import TypeAdapter, ValidationError
from sqlalchemy import select, update

from appliance.common.errors import UserError
from appliance.common.files import write_durably
from appliance.protocol.messages import DeviceName
from appliance.protocol.site_settings import Site
from hub import log
from hub.config import HubConfig
from hub.database import Database, put
from hub.tables import appliances

# Each hub process logs in under its own name. No appliance can have one with an @ in it.
HUB_USERS = tuple(f"hub@{number}" for number in range(1, 9))
_ROUNDS = 101  # Mosquitto's own; a secret of 256 random bits needs no stretching


def hash_secret(secret: str, salt: bytes | None = None) -> str:
    """In the format of Mosquitto's password file."""
    salt = salt or secrets.token_bytes(12)
    digest = hashlib.pbkdf2_hmac("sha512", secret.encode(), salt, _ROUNDS)
    return f"$7${_ROUNDS}${base64.b64encode(salt).decode()}${base64.b64encode(digest).decode()}"


def hub_secret(database: Database) -> str:
    path = database.folder / "hub-secret"
    if not path.exists():
        write_durably(path, secrets.token_urlsafe(32).encode())
    return path.read_text()


def role_of(database: Database, name: str) -> str | None:
    row = database.one(select(appliances.c.observer).where(appliances.c.name == name, ~appliances.c.revoked))
    return row and ("observer" if row.observer else "appliance")


def authenticate(database: Database, name: str, secret: str) -> bool:
    if name in HUB_USERS:
        return hmac.compare_digest(secret.encode(), hub_secret(database).encode())
    enrolled = select(appliances.c.secret_hash).where(appliances.c.name == name, ~appliances.c.revoked)
    if not name.isprintable() or not (row := database.one(enrolled)):
        return False
    return hmac.compare_digest(hash_secret(secret, base64.b64decode(row.secret_hash.split("$")[3])), row.secret_hash)


def enrol(database: Database, name: str, observer: bool = False) -> str:
    """Returns the secret, which is kept only as a hash. A revoked name may be enrolled again."""
    try:
        TypeAdapter(DeviceName).validate_python(name)
    except ValidationError as error:
        raise UserError("a name has up to 64 letters, digits, dots, hyphens and underscores") from error
    if role_of(database, name):
        raise UserError(f"{name} is enrolled already; revoke it first to give it a new secret")
    secret = secrets.token_urlsafe(32)
    values = {"secret_hash": hash_secret(secret), "observer": observer, "revoked": False}
    with database.write() as connection:
        put(connection, appliances, [{"name": name, **values}])
        log.note(connection, log.COMMAND_LINE, "enrolled", name + ", an observer" * observer)
    return secret


def revoke(database: Database, name: str) -> None:
    with database.write() as connection:
        if not connection.execute(update(appliances).where(appliances.c.name == name).values(revoked=True)).rowcount:
            raise UserError(f"{name} is not enrolled")
        log.note(connection, log.COMMAND_LINE, "revoked", name)


def kit(config: HubConfig, name: str, secret: str, site: Site | None = None) -> dict[str, bytes]:
    """The files that go to the appliance."""
    public, site = config.public, site or Site()
    link = {"ca_file": public.ca_file and "ca.pem", "proxy": site.proxy}
    backup_key = site.backup_key or (config.backup and config.backup.key)
    mqtt_url = public.mqtt_url or (config.mqtt.url if config.mqtt else config.broker.address("mqtt"))
    settings = {
        "device": name,
        "state_dir": "/var/lib/fundusbox",
        "secret_file": "secret",
        "language": site.language,
        "bundle_key": site.bundle_key,
        "clinic": site.clinic_name and {"name": site.clinic_name},
        "camera": {"folder": "/srv/fundus", "naming": site.naming},
        "mqtt": {"url": mqtt_url} | link,
        "hub": {"url": public.url or config.web.address("http")} | link,
        "backup": backup_key and {"folder": site.backup_folder or "/var/backups/fundusbox", "key": backup_key},
    }
    files = {"fundusbox.toml": tomlkit.dumps(_given(settings)).encode(), "secret": secret.encode()}
    return files | {"ca.pem": public.ca_file.read_bytes()} if public.ca_file else files


def _given(table: dict[str, Any]) -> dict[str, Any]:
    return {key: _given(value) if isinstance(value, dict) else value for key, value in table.items() if value}
