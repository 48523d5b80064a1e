"""The hub's HTTPS interface, from the appliance's side."""

import hashlib
import threading
from collections.abc import Callable
from email.utils import parsedate_to_datetime
from pathlib import Path

import httpx

from appliance.common.tls import client_tls
from appliance.config import Config
from appliance.protocol.messages import BundleOffer
from appliance.protocol.signed_bundle import MAX_BUNDLE_BYTES

_CHUNK = 128 * 1024


class Interrupted(Exception):
    """The daemon is stopping."""


class HubClient:
    def __init__(
        self, config: Config, stop: threading.Event, moved: Callable[[int], None] = lambda count: None
    ) -> None:
        assert config.hub and config.secret
        cap = config.hub.upload_kbit_per_second
        self._bytes_per_second, self._stop, self._moved = cap and cap * 125, stop, moved
        self._http = httpx.Client(
            base_url=config.hub.url,
            auth=(config.device, config.secret),
            verify=client_tls(config.hub.ca_file),
            timeout=httpx.Timeout(60, connect=10),
            proxy=config.hub.proxy,
            trust_env=False,
        )

    def time(self) -> float:
        return parsedate_to_datetime(self._http.get("/health").headers["date"]).timestamp()

    def wanted_images(self) -> list[str]:
        return list(self._http.get("/api/images").raise_for_status().json())

    def upload(self, capture: str, content: bytes) -> bool:
        """Goes on from what the hub has. False if the hub awaits other bytes, so these must be announced first."""
        url = f"/api/images/{capture}"
        size = int(min(_CHUNK, self._bytes_per_second or _CHUNK))
        state = self._http.get(url).raise_for_status().json()
        if "wants" in state and state["wants"] != hashlib.sha256(content).hexdigest():
            return state["wants"] is None  # it has the whole image
        offset = state["offset"]
        while offset < len(content):
            chunk = content[offset : offset + size]
            offset = self._http.patch(url, params={"offset": offset}, content=chunk).raise_for_status().json()["offset"]
            self._step(len(chunk), len(chunk) / self._bytes_per_second if self._bytes_per_second else 0)
        return True

    def download(self, offer: BundleOffer, path: Path) -> bool:
        """Goes on from what `path` holds. True if the whole matches the offer's hash."""
        with (
            path.open("ab") as file,
            self._http.stream(
                "GET", f"/api/bundles/{offer.sha256}", headers={"Range": f"bytes={file.tell()}-"}
            ) as response,
        ):
            if response.status_code != httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE:  # which means: nothing is left
                if response.raise_for_status().status_code == httpx.codes.OK:
                    file.truncate(0)
                for chunk in response.iter_bytes():
                    file.write(chunk)
                    self._step(len(chunk), 0)
                    if file.tell() > MAX_BUNDLE_BYTES:
                        return False
        with path.open("rb") as whole:
            return hashlib.file_digest(whole, "sha256").hexdigest() == offer.sha256

    def _step(self, count: int, rest: float) -> None:
        self._moved(count)
        if self._stop.wait(rest):
            raise Interrupted
