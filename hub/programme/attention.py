"""What needs a person. The overview leads with these events, and notifications and metrics carry the same ones."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from appliance.common.times import DAY
from hub import backup_alarm
from hub.config import Expected
from hub.database import Database
from hub.programme.periods import ago
from hub.programme.rates import pooled_audit
from hub.programme.sites import Site

_REVOKED_FOLLOWED_FOR = 30 * DAY
# The most pressing come first.
KINDS = {
    "urgent": "Urgent cases",
    "unheard": "Doctors' answers that have not reached the clinic",
    "silent": "Silent clinics",
    "alarm": "Alarms",
    "backup": "The hub's backup",
    "message": "Refused messages",
    "bundle": "Bundles",
    "calibration": "Calibrations to accept",
    "drift": "Drift",
    "never": "Not yet connected",
}


@dataclass(frozen=True)
class Event:
    kind: str
    clinic: str  # empty for the whole programme
    text: str  # the hub's own words, which may leave it
    code: str = ""  # tells apart one clinic's events of a kind
    detail: str = ""  # what an appliance wrote. It could name a file, so it stays behind the login
    search: dict[str, str] = field(default_factory=dict)  # what lists its patients in Results

    @property
    def key(self) -> str:
        return f"{self.kind} {self.clinic} {self.code}"


def _many(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _of_patients(site: Site) -> Iterator[Event]:
    """A rising count is a new event: it is another patient."""
    if count := site.urgent_unanswered:
        text = f"{_many(count, 'urgent case')} past the deadline for a doctor's answer."
        yield Event("urgent", site.name, text, f"unanswered {count}", search={"outcome": "urgent"})
    if count := site.urgent_overdue:
        text = f"{_many(count, 'urgent referral')} not seen by the due date."
        yield Event("urgent", site.name, text, f"overdue {count}", search={"outcome": "urgent_overdue"})
    if count := site.urgent_unfiled:
        text = f"{_many(count, 'photograph')} referred urgently, with no patient. Ask the clinic whose."
        yield Event("urgent", site.name, text, f"unfiled {count}", search={"show": "no_patient", "outcome": "refer"})
    if count := site.unheard:
        text = f"A doctor has referred {_many(count, 'patient')}, and the appliance has not heard. Call the clinic."
        yield Event("unheard", site.name, text, str(count), search={"outcome": "unheard"})
    if count := site.half_told:
        text = f"Version 0.1.0 took {_many(count, 'answer')} as a plain referral, without the reason. Upgrade it."
        yield Event("unheard", site.name, text, f"upgrade {count}")


def _of_appliance(site: Site, expected: Expected) -> Iterator[Event]:
    if site.contact == "silent":
        yield Event("silent", site.name, f"Last heard from {ago(site.last_seen)} ago.")
    if site.contact == "never":
        yield Event("never", site.name, "Enrolled, but never heard from.")
    for code, advice in site.status.alarms.items() if site.status else ():
        name = code.replace("_", " ") if code.isidentifier() else "other"
        yield Event("alarm", site.name, f"Alarm: {name}.", code, advice)
    if site.set_aside:
        text = f"{_many(site.set_aside, 'message')} set aside, to be read once the hub is upgraded."
        yield Event("message", site.name, text)
    for one in site.refusals:
        yield Event("message", site.name, f"A {one.kind} message was refused {ago(one.at)} ago.", one.kind, one.reason)
    if site.bundle_refused not in (None, "withdrawn"):  # the hub's own word on an offer that it took back
        yield Event("bundle", site.name, "It refused the latest bundle.", detail=site.bundle_refused)
    if site.status and (why := site.withdrawals_refused.get(site.status.bundle or "")):
        text = "It refused to give up a withdrawn bundle, and still screens with it. Release a newer one."
        yield Event("bundle", site.name, text, "withdrawal", why)
    for camera in site.status.cameras if site.status else ():
        if camera.proposal:
            text = f"Camera {camera.camera} could clear more patients. See before and after."
            yield Event("calibration", site.name, text, camera.camera)
    for name, text in site.rates.drift(expected).items():
        yield Event("drift", site.name, text, name)


def events(database: Database, sites: list[Site]) -> list[Event]:
    """A revoked appliance needs nobody. Its patients do, for a while: no word will come that they were seen."""
    expected, recent = database.config.expected, time.time() - _REVOKED_FOLLOWED_FOR
    longest_silent_first = sorted(sites, key=lambda site: (site.last_seen or 0) if site.contact == "silent" else 0)
    followed = [site for site in sites if not site.revoked or (site.last_seen or 0) > recent]
    found = [event for site in followed for event in _of_patients(site)]
    if len(sites) > 1:
        pooled = pooled_audit([site.rates for site in sites]).drift(expected)
        found += [Event("drift", "", f"All clinics: {text}", name) for name, text in pooled.items()]
    found += [event for site in longest_silent_first if not site.revoked for event in _of_appliance(site, expected)]
    if overdue := backup_alarm.overdue(database):
        found.append(Event("backup", "", overdue))
    return sorted(found, key=lambda event: list(KINDS).index(event.kind))
