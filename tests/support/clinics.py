"""A made-up clinic: the numbered messages that an appliance would send for its patients."""

import itertools
from datetime import UTC, datetime

from appliance.protocol.messages import Ack, Erased, Filing, Identifiers, Image, Status, Visit
from hub import ingest
from tests.support.records import STREAM, an_id, received, verdict

# The reason of the left eye's verdict: the visit's outcome and reason, and that eye's result and grade.
STORIES = {
    "no_dr": ("routine", "both_eyes_clear", "routine", 0),
    "referable_dr": ("refer", "disease", "refer", 2),
    "macular_oedema": ("refer", "disease", "refer", 2),
    "disputed": ("review", "awaiting_doctor", "review", 1),
    "blurred": ("refer", "ungradable", "retake", None),
}


class Clinic:
    def __init__(self, name="clinic-a", stream=STREAM):
        self.name, self.stream, self.outbox, self.visits = name, stream, [], {}
        self._seqs = itertools.count(1)

    def id(self, *parts):
        return an_id((self.name, *parts))

    def _next(self):
        return {"device": self.name, "stream": self.stream, "seq": next(self._seqs)}

    def take(self):
        """What has been made since the last call."""
        taken, self.outbox = self.outbox, []
        return taken

    def photograph(self, name, eye="left", reason="no_dr", why=None, visit=True, **fields):
        own = {"patient": self.id(name), "visit": self.id(name, "visit")} if visit else {}
        why = why or ("disputed" if reason == "disputed" and not fields.keys() & {"twin_of", "archive"} else None)
        defaults = {"id": self.id(name, eye), "eye": eye, "grade": STORIES.get(reason, [None])[-1]}
        self.outbox.append(verdict(0, reason, why, **defaults | own | self._next() | fields))

    def screen(self, name, reason="no_dr", why=None, when=None, number=None, patient=None, **visit):
        """Both eyes and the visit. The right eye is healthy."""
        when, (outcome, because, left, _) = when or datetime.now(UTC), STORIES[reason]
        shared = {"captured_at": when, "patient": self.id(patient or name)}
        if number:
            shared["identifiers"] = Identifiers(file="a.dcm", patient_id=number, accession=f"ACC-{number}")
        self.photograph(name, "left", reason, why, **shared)
        self.photograph(name, "right", **shared)
        self.visits[name] = {
            "id": self.id(name, "visit"),
            "patient": shared["patient"],
            "revision": 0,
            "started_at": when,
            "outcome": outcome,
            "reason": because,
            "message": "",
            "urgent": False,
            "left": left,
            "right": "routine",
            "photographs": 2,
            "verdicts": [self.id(name, eye) for eye in ("left", "right")],
        }
        return self.revise(name, **visit)

    def revise(self, name, **fields):
        self.visits[name] |= fields | {"revision": self.visits[name]["revision"] + 1}
        self.outbox.append(Visit(**self.visits[name], **self._next()))
        return self

    def file(self, photograph, to, eye="left", revision=1, **fields):
        own = {"patient": to and self.id(to), "visit": to and self.id(to, "visit")}
        self.outbox.append(Filing(verdict=photograph, revision=revision, eye=eye, **own | fields, **self._next()))
        return self

    def send_image(self, photograph, why="fellow"):
        self.outbox.append(Image(verdict=photograph, sent=verdict(why=why).sent, **self._next()))
        return self

    def erase(self, ids):
        self.outbox.append(Erased(ids=ids, **self._next()))
        return self

    def acknowledge(self, order, refused=None):
        self.outbox.append(Ack(order=order, refused=refused, **self._next()))
        return self

    def status(self, **fields):
        self.outbox.append(Status(**{"device": self.name, "online": True, "stream": self.stream} | fields))
        return self


def deliver(database, messages):
    """Store them, with no images. Returns how far each clinic's receipt reaches."""
    return {device: receipt.stored for device, receipt in ingest.store_batch(database, list(map(received, messages)))}
