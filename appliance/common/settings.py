"""Reading a TOML config, for the appliance and the hub alike."""

import ipaddress
import os
import tomllib
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, model_validator

from appliance.common.errors import UserError, first_problem


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    return Path(info.context or "", path.expanduser()).absolute()


def _existing(path: Path, info: ValidationInfo) -> Path:
    """Under systemd, a credential stands in for the file of its name beside the config, if only root may read that."""
    credentials = os.environ.get("CREDENTIALS_DIRECTORY")
    if credentials and not os.access(path, os.R_OK) and path.parent == Path(info.context or "").absolute():
        credential = Path(credentials, path.name)
        if credential.is_file() and credential.read_bytes().strip():  # a unit's fallback is blank
            return credential
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    return path


def check_proxy(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme != "http" or not parts.hostname or not parts.port:
        raise ValueError("give http://HOST:PORT or http://USER:PASSWORD@HOST:PORT")
    return url


def check_backup_key(key: str) -> str:
    from pyrage import RecipientError, x25519

    try:
        x25519.Recipient.from_str(key)
    except RecipientError as error:
        raise ValueError("give the public key that `backup-key` printed, which begins age1") from error
    return key


Location = Annotated[Path, AfterValidator(_beside_config)]
File = Annotated[Location, AfterValidator(_existing)]
Port = Annotated[int, Field(ge=1, le=65535)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, str_strip_whitespace=True)


def load[S: Settings](kind: type[S], path: Path) -> S:
    """Relative paths in the file start at its own folder."""
    try:
        return kind.model_validate(tomllib.loads(path.read_text("utf-8-sig")), context=path.parent)
    except ValidationError as error:
        raise UserError(f"{path}: {first_problem(error)}") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path}: save the file as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path}: not valid TOML: {error}") from error


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Remote(Settings):
    """Another machine's address. A subclass names its plain and its TLS scheme."""

    url: str
    ca_file: File | None = None
    allow_plaintext: bool = False
    proxy: Annotated[str, AfterValidator(check_proxy)] | None = Field(None, repr=False)

    def _check_url(self, plain: str, secure: str) -> Self:
        parts = urlsplit(self.url)
        if parts.scheme not in (plain, secure) or not parts.hostname or parts.port == 0 or parts.username:
            raise ValueError(f"url must be {secure}://HOST:PORT or {plain}://HOST:PORT")
        if parts.scheme == plain and not (self.allow_plaintext or is_loopback(parts.hostname)):
            raise ValueError(f"url is plain text to another host; use {secure}://, or set allow_plaintext = true")
        return self


class Broker(Remote):
    username: str | None = None
    password: str | None = Field(None, repr=False)
    cert_file: File | None = None
    key_file: File | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        return self._check_url("mqtt", "mqtts")


class Backups(Settings):
    """Nightly backups. The key can only lock them; the one that opens them is kept elsewhere."""

    folder: Location
    key: Annotated[str, AfterValidator(check_backup_key)]
    keep: int = Field(7, ge=1)
    overdue_hours: float = Field(48, gt=0)


class Listener(Settings):
    """Where a server listens. Off loopback it needs TLS, unless the site asks for plain text."""

    host: str = "127.0.0.1"
    port: Port
    cert_file: File | None = None
    key_file: File | None = None
    allow_plaintext: bool = False

    @model_validator(mode="after")
    def _check_tls(self) -> Self:
        if bool(self.cert_file) != bool(self.key_file):
            raise ValueError("cert_file and key_file go together")
        if not (self.cert_file or self.allow_plaintext or is_loopback(self.host)):
            raise ValueError("off loopback, set cert_file and key_file, or allow_plaintext = true")
        return self

    def address(self, plain: str) -> str:
        """The URL by which this machine reaches the server."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"{plain}{'s' * bool(self.cert_file)}://{f'[{host}]' if ':' in host else host}:{self.port}"
