"""The overview's figures, for Prometheus."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from hub.database import Database
from hub.programme import attention, sites
from hub.programme.sites import Site

_GAUGES: dict[str, tuple[str, Callable[[Site], Any]]] = {
    "online": ("1 if the appliance is in contact", lambda site: site.contact == "online"),
    "last_seen_timestamp_seconds": ("When it was last heard from", lambda site: site.last_seen),
    "files_waiting": ("Files to screen", lambda site: site.status and site.status.files_waiting),
    "messages_waiting": ("Messages to send", lambda site: site.status and site.status.messages_waiting),
    "images_waiting": ("Images to upload", lambda site: site.status and site.status.images_waiting),
    "disk_free_bytes": ("Free space", lambda site: site.status and (mb := site.status.disk_free_mb) and mb * 10**6),
    "visits_waiting": ("Patients who wait for a doctor", lambda site: site.waiting),
    "waiting_since_timestamp_seconds": ("When the longest wait began", lambda site: site.waiting_since),
    "referrals_overdue": ("Referred patients not seen by the due date", lambda site: site.overdue),
    "urgent_overdue": ("Urgent cases past a deadline", lambda site: site.urgent_unanswered + site.urgent_overdue),
    "messages_set_aside": ("Messages that the hub cannot read", lambda site: site.set_aside),
}


def _gauge(name: str, meaning: str, labels: list[str], samples: Iterable[tuple[list[str], float | None]]) -> Metric:
    family = GaugeMetricFamily(f"fundusbox_{name}", meaning, labels=labels)
    for values, value in samples:
        if value is not None:
            family.add_metric(values, value)
    return family


class Programme(Collector):
    def __init__(self, database: Database) -> None:
        self._database = database

    def collect(self) -> Iterator[Metric]:
        found = sites.sites(self._database)
        active = [site for site in found if not site.revoked]
        for name, (meaning, read) in _GAUGES.items():
            yield _gauge(name, meaning, ["clinic"], (([site.name], read(site)) for site in active))
        versions = ([site.name, site.software or "", (site.status and site.status.bundle) or ""] for site in active)
        yield _gauge("appliance_info", "Its versions", ["clinic", "software", "bundle"], ((one, 1) for one in versions))
        counts = Counter(event.kind for event in attention.events(self._database, found))
        kinds = (([kind], counts[kind]) for kind in attention.KINDS)
        yield _gauge("attention", "Events that need a person", ["kind"], kinds)
