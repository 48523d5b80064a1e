"""A new camera, or a new bundle, sends the doctor a larger sample until there are grades enough to tune it."""

from appliance.assessment import Assessment
from appliance.config import Config
from appliance.screening import tuning
from appliance.store import cameras, readings
from appliance.store.database import Store

# Where disease is rare, or the doctor is behind, the sample ends here all the same.
MOST_SENT = 300


def is_wanted(config: Config) -> bool:
    return bool(config.hub and config.hub.audit_share)


def starting_chance(store: Store, config: Config, assessment: Assessment) -> float:
    """That this live photograph is sent as part of a starting sample."""
    camera, bundle, reading = assessment.camera, assessment.bundle, assessment.triage.reading
    if not (is_wanted(config) and camera and reading and cameras.get(store, camera, bundle).starting):
        return 0
    in_use = camera in (readings.regular_cameras(store) or [camera])
    return tuning.starting_chance(reading) if in_use and readings.count_sent(store, camera, bundle) < MOST_SENT else 0
