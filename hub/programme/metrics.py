"""The overview's figures, for Prometheus."""

from collections import Counter
from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from hub.database import Database
from hub.programme import attention, sites
from hub.programme.sites import Site

_GAUGES: dict[str, tuple[str, Callable[[Site], float | None]]] = {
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


def _values(site: Site) -> Iterator[tuple[str, float]]:
    return ((name, value) for name, (_, read) in _GAUGES.items() if (value := read(site)) is not None)


def exposition(database: Database) -> bytes:
    registry, found = CollectorRegistry(), sites.sites(database)

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(name, meaning, labels, namespace="fundusbox", registry=registry)

    gauges = {name: gauge(name, meaning, "clinic") for name, (meaning, _) in _GAUGES.items()}
    versions = gauge("appliance_info", "Its versions", "clinic", "software", "bundle")
    for site in (site for site in found if not site.revoked):
        for name, value in _values(site):
            gauges[name].labels(site.name).set(value)
        versions.labels(site.name, site.software or "", (site.status and site.status.bundle) or "").set(1)
    counts = Counter(event.kind for event in attention.events(found, database.config.expected))
    needing = gauge("attention", "Events that need a person", "kind")
    for kind in attention.KINDS:
        needing.labels(kind).set(counts[kind])
    return generate_latest(registry)
