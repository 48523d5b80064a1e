"""Reading a TOML config, for the appliance and the hub alike."""

import ipaddress
import os
import tomllib
from pathlib import Path
from typing import Annotated, Self, TypeVar
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, model_validator

from appliance.common.errors import UserError, first_problem


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    return Path(info.context or "", path.expanduser()).absolute()


def _existing(path: Path) -> Path:
    # Under systemd, a credential of the same name stands in for a file that only root may read.
    credential = Path(os.environ.get("CREDENTIALS_DIRECTORY") or path.parent, path.name)
    found = credential if credential.is_file() else path
    if not found.is_file():
        raise ValueError(f"there is no file {path}")
    return found


Location = Annotated[Path, AfterValidator(_beside_config)]
File = Annotated[Location, AfterValidator(_existing)]
Port = Annotated[int, Field(ge=1, le=65535)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, str_strip_whitespace=True)


S = TypeVar("S", bound=Settings)


def load(kind: type[S], path: Path) -> S:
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
