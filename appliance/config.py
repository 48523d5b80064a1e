"""The appliance's configuration. `docs/configuration.md` describes each key."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from appliance.capture.settings import Camera
from appliance.common.settings import Backups, Broker, File, Listener, Location, Port, Remote, Settings, is_loopback
from appliance.protocol.messages import DeviceName
from appliance.protocol.site_settings import TRANSLATIONS, check_bundle_key
from appliance.screening.tuning import Aims


class Hub(Remote):
    send: Literal["disputed", "referrals", "everything"] = "disputed"
    audit_share: float = Field(0.05, ge=0, le=1)
    upload_kbit_per_second: float | None = Field(None, ge=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        return self._check_url("http", "https")


class Calibrating(Aims):
    file: File | None = None


class Deadlines(Settings):
    days: float = Field(14, gt=0, le=365)
    urgent_days: float = Field(2, gt=0, le=365)


class FollowUp(Settings):
    """The defaults are the short ends of the ranges in the ICO Guidelines for Diabetic Eye Care (2017)."""

    routine_months: int = Field(12, ge=1, le=36)
    mild_months: int = Field(6, ge=1, le=36)
    referral_days: int = Field(90, ge=1, le=365)
    urgent_days: int = Field(28, ge=1, le=365)


class Letterhead(Settings):
    name: str | None = Field(None, max_length=120)
    contact: str | None = Field(None, max_length=200)
    refer_to: str | None = Field(None, max_length=200)


class Page(Listener):
    enabled: bool = True
    chair_minutes: float = Field(10, gt=0, le=240)
    port: Port = 8750
    password: str | None = Field(None, min_length=10, repr=False)

    @model_validator(mode="after")
    def _needs_login(self) -> Self:
        if not (self.password or is_loopback(self.host)):
            raise ValueError("off loopback, set a password")
        return self


class Dicom(Listener):
    port: Port = 11112
    ae_title: str = Field("FUNDUSBOX", pattern=r"^[A-Za-z0-9_-]{1,16}$")
    cameras: tuple[str, ...] = ()


class Storage(Settings):
    keep_days: float = Field(90, gt=0)
    budget_mb: float = Field(20_000, gt=0)
    min_free_mb: float = Field(500, ge=0)


class Config(Settings):
    device: DeviceName
    state_dir: Location
    secret_file: File | None = None
    bundle: str = "default"
    bundle_key: Annotated[str, AfterValidator(check_bundle_key)] | None = None
    refer_at: Literal["moderate", "any"] = "moderate"
    identifiers: bool = False
    share_age_and_acuity: bool = False
    language: str = "en"
    translations: Location | None = None
    clinic: Letterhead = Letterhead()
    camera: Camera
    mqtt: Broker
    hub: Hub | None = None
    calibration: Calibrating = Calibrating()
    review: Deadlines = Deadlines()
    follow_up: FollowUp = FollowUp()
    page: Page = Page()
    dicom: Dicom | None = None
    storage: Storage = Storage()
    backup: Backups | None = None
    backed_up_elsewhere: bool = False

    @field_validator("bundle")
    @classmethod
    def _locate(cls, bundle: str, info: ValidationInfo) -> str:
        return bundle if bundle in ("default", "paper") else str(Path(info.context or "", bundle).absolute())

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.state_dir.is_relative_to(self.camera.folder):
            raise ValueError("state_dir: it may not lie inside camera.folder, which is never written to")
        if self.backup and self.backup.folder.is_relative_to(self.camera.folder):
            raise ValueError("backup.folder: it may not lie inside camera.folder, which is never written to")
        if self.hub and not self.secret:
            raise ValueError("secret_file: a hub needs the secret from `fundusbox-hub enrol`")
        if self.translations and not self.translations.is_dir():
            raise ValueError(f"translations: there is no folder {self.translations}")
        if self.language not in self.catalogues:
            raise ValueError(f"language: give one of {', '.join(self.catalogues)}, or add its file to translations")
        return self

    @cached_property
    def catalogues(self) -> dict[str, Path | None]:
        """By language. A site's own file takes the place of a shipped one."""
        folders = filter(None, (TRANSLATIONS, self.translations))
        return {"en": None} | {path.stem: path for folder in folders for path in sorted(folder.glob("*.po"))}

    @cached_property
    def secret(self) -> str | None:
        return self.secret_file.read_text().strip() if self.secret_file else None

    @property
    def broker(self) -> Broker:
        """The broker, with the enrolment's credentials unless it has its own."""
        if self.secret and not self.mqtt.password:
            return self.mqtt.model_copy(update={"username": self.mqtt.username or self.device, "password": self.secret})
        return self.mqtt
