"""The hub's configuration. With none, it runs on loopback with SQLite and the embedded broker."""

from pathlib import Path
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from pydantic import Field, model_validator

from appliance.common.settings import Backups, Broker, File, Listener, Location, Port, Settings, is_loopback

Range = tuple[Annotated[float, Field(ge=0, le=1)], Annotated[float, Field(ge=0, le=1)]]


class Web(Listener):
    port: Port = 8760


class EmbeddedBroker(Listener):
    port: Port = 1883


class Public(Settings):
    """How appliances reach the hub, where that differs from how it listens."""

    url: str | None = None
    mqtt_url: str | None = None
    ca_file: File | None = None


class Expected(Settings):
    """The usual range of a site's rates. Outside it, the programme's page reports drift."""

    days: int = Field(30, ge=1)
    review: Range = (0.02, 0.25)
    retake: Range = (0.0, 0.15)
    refer: Range = (0.02, 0.4)
    agreement: Range = (0.85, 1.0)
    missed: Range = (0.0, 0.015)  # at 10% prevalence, the top is a sensitivity of 86%
    silent_hours: float = Field(72, gt=0)  # an appliance may be off for a weekend


class Notify(Settings):
    urls: list[str] = Field([], repr=False)  # Apprise's: mail, webhooks, chat


class HubConfig(Settings):
    data_dir: Location = Field(Path("fundusbox-hub-data"), validate_default=True)
    database: str | None = Field(None, pattern=r"^postgresql://", repr=False)
    time_zone: ZoneInfo | None = None  # None is the machine's own
    web: Web = Web()
    broker: EmbeddedBroker = EmbeddedBroker()
    mqtt: Broker | None = None
    public: Public = Public()
    expected: Expected = Expected()
    notify: Notify = Notify()
    backup: Backups | None = None
    backed_up_elsewhere: bool = False

    @model_validator(mode="after")
    def _confine_broker(self) -> Self:
        # amqtt buffers a message of any size, ignores keep-alive, and keeps no session.
        if not (self.mqtt or is_loopback(self.broker.host)):
            raise ValueError(
                "broker.host: the embedded broker serves only this machine. Run `sudo deploy/install.sh hub`, "
                "which puts Mosquitto at the same address, or name your own broker in [mqtt]"
            )
        return self
