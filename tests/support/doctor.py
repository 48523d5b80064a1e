"""Made-up visits at a hub, and a doctor at a browser."""

import itertools
import re
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from appliance.protocol.messages import Image, Status, Visit
from hub import ingest
from hub.doctor import uploads
from tests.support.records import IMAGE, PASSWORD, STREAM, an_id, received, verdict

expect.set_options(timeout=60_000)
_seqs = itertools.count(1)


def send(database, *messages):
    ingest.store_batch(database, list(map(received, messages)))


def upload(database, own, image=IMAGE, device="clinic-a"):
    uploads.append(database, uploads.case_of(database, device, own), 0, image)


def clinic_is_online(database, software="0.2.0", device="clinic-a"):
    send(database, Status(device=device, online=True, software=software))


def sequenced(kind, **fields):
    return kind(**{"device": "clinic-a", "stream": STREAM, "seq": next(_seqs)} | fields)


def announce(database, own, why, image=IMAGE):
    """A photograph that was not sent at first goes to the doctor after all."""
    send(database, sequenced(Image, verdict=own, sent=verdict(why=why, image=image).sent))


def add_visit(database, name, right="disputed", left="fellow", *, days=0, images=(IMAGE, IMAGE), **fields):
    """Each eye is sent for the reason given, or with None stays at the clinic. Returns the visit's id.

    Its photographs' ids are `an_id(f"{name} right")` and so on.
    """
    own, patient, taken = (
        an_id(name),
        an_id(fields.pop("patient", f"patient {name}")),
        datetime.now(UTC) - timedelta(days),
    )
    clinical, device = fields.pop("clinical", None), fields.get("device", "clinic-a")
    outcome = fields.pop("outcome", "review" if "disputed" in (right, left) else "routine")
    shared = {"patient": patient, "visit": own, "captured_at": taken} | fields
    verdicts = [
        verdict(
            f"{name} {eye}",
            "disputed" if why == "disputed" else "no_dr",
            why,
            image,
            eye=eye,
            seq=next(_seqs),
            **shared,
        )
        for eye, why, image in zip(("right", "left"), (right, left), images, strict=True)
    ]
    result = {"outcome": outcome, "reason": "awaiting_doctor", "message": "", "urgent": False, "clinical": clinical}
    eyes = {"right": outcome, "left": "routine", "photographs": 2, "verdicts": [one.id for one in verdicts]}
    visit = sequenced(Visit, device=device, id=own, revision=1, patient=patient, started_at=taken, **result, **eyes)
    send(database, *verdicts, visit)
    for one, image in zip(verdicts, images, strict=True):
        if one.sent:
            upload(database, one.id, image, device)
    return own


class Desk:
    """A logged-in doctor's browser tab."""

    def __init__(self, page, url, name):
        self.page, self.url, self.message = page, url, page.locator("#message")
        page.request.post(f"{url}/login", form={"name": name, "password": PASSWORD}, max_redirects=0)

    def start(self):
        self.page.goto(f"{self.url}/worklist")
        self.page.click("#start")
        return self

    def open(self, visit, device="clinic-a"):
        self.page.goto(f"{self.url}/cases/{device}/{visit}")
        return self.shows(visit)

    def shows(self, visit):
        """Waits until that visit's photographs are up."""
        expect(self.page.locator(".bar h1")).to_contain_text(visit[:8])
        for frame in self.page.locator(".eye .frame").all():
            expect(frame).to_have_attribute("data-state", re.compile("preview|sharpening|full"))
        return self

    def press(self, keys):
        for key in keys.split():
            self.page.keyboard.press(key)
        return self

    def grade(self, eye, value):
        return self.page.locator(f"[name=grade-{eye}][value='{value}']")

    def says(self, text):
        expect(self.message).to_contain_text(text)
        return self

    def has_finished(self):
        expect(self.page.locator("h1")).to_have_text("Nothing to grade")
