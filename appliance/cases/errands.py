"""Makes more of a visit's photographs ready for a doctor: retaken ones, the fellow eye, or all on request."""

import hashlib
from contextlib import suppress

from appliance.capture.deidentify import deidentified
from appliance.capture.opening import open_retina
from appliance.capture.orientation import Orientation
from appliance.capture.picture import BadFile
from appliance.cases import flagging, retakes
from appliance.cases.renames import camera_bytes
from appliance.cases.results import Results, due_days
from appliance.config import Config
from appliance.protocol.messages import Image
from appliance.protocol.vocabulary import Eye, Outcome, View, WhySent
from appliance.store import captures, outbox, spool, visits
from appliance.store.captures import Capture
from appliance.store.database import Store

NONE_LEFT = "The clinic no longer has any photograph of this visit."
_BEST_FIRST = [Outcome.REFER, Outcome.REVIEW, Outcome.ROUTINE, Outcome.RETAKE]


def fellows(photographs: list[Capture], closed: bool) -> list[Capture]:
    """The best view of each eye that the doctor lacks. A poor one goes only once no better can come."""

    def order(one: Capture) -> tuple[object, ...]:
        verdict = one.verdict
        quality = verdict.scores.quality if verdict.scores else 0
        return (
            verdict.outcome == Outcome.RETAKE,
            verdict.view != View.MACULA,
            _BEST_FIRST.index(verdict.outcome),
            -quality,
        )

    chosen = []
    for eye in (Eye.LEFT, Eye.RIGHT):
        own = sorted((one for one in photographs if one.eye == eye), key=order)
        if own and not any(one.sent for one in own) and (closed or order(own[0])[:2] == (False, False)):
            chosen.append(own[0])
    return chosen


def run_errand(results: Results) -> bool:
    """Do the next one, if there is any. It decodes photographs, so it shares the screening thread."""
    store = results.store
    if not (errand := visits.next_errand(store)):
        return False
    visit, request = errand
    with store.transaction():
        own, record = captures.of_visit(store, visit), visits.get(store, visit)
        if request:
            sent = {one.verdict.twin_of or one.id for one in own if one.sent}
            wanted = [one for one in own if not one.verdict.twin_of and one.id not in sent]
            done = [_send(results, one, WhySent.REQUESTED, 1) for one in wanted]
            outbox.acknowledge(store, request, None if any(done) or (own and not wanted) else NONE_LEFT)
        elif record:
            asked = retakes.asked_for(store, own)
            for one in own:
                if one.id in asked and not (one.sent or one.verdict.twin_of):
                    _send(results, one, WhySent.REQUESTED, 1)
            closed = bool(record.closed) or store.clock.now() >= record.at + visits.GAP_SECONDS
            chance = max((one.verdict.sent.chance for one in own if one.verdict.sent), default=1)
            for one in fellows(own, closed):
                _send(results, one, WhySent.FELLOW, chance)
        visits.finish_errand(store, visit, request)
    return True


def _copy_for_doctor(store: Store, config: Config, capture: Capture) -> bytes | None:
    """From the camera's own file or, if that is gone, from the small copy."""
    orientation: Orientation = config.camera.orientation
    data = spool.received_bytes(store, capture.id) or camera_bytes(capture, config)
    if data is None and (small := spool.small_copy_path(store, capture.id)).exists():
        data, orientation = small.read_bytes(), "upright"
    with suppress(BadFile):
        return data and deidentified(data, *open_retina(data, orientation)[:2])
    return None


def image_to_upload(store: Store, config: Config, capture: str) -> bytes | None:
    """The copy that the hub expects. A damaged or missing one is made again; None if that must first be announced."""
    sent, path = outbox.announced_image(store, capture), spool.image_path(store, capture)
    with suppress(OSError):
        content = path.read_bytes()
        if sent and hashlib.sha256(content).hexdigest() == sent.image_sha256:
            return content
    own = captures.get(store, capture)
    # A share that is away may come back with the full photograph.
    jpeg = _copy_for_doctor(store, config, own) if own and config.camera.folder.is_dir() else None
    with store.transaction():
        if not spool.is_waiting(store, capture):  # erased meanwhile
            return None
        if not (sent and jpeg):
            raise OSError("the copy of a photograph for the doctor is damaged, and the camera's file is gone")
        spool.replace_flagged(store, capture, jpeg)
        again = flagging.announce(jpeg, sent.why, sent.chance, sent.due_days)
        if again == sent:
            return jpeg
        outbox.enqueue(store, Image(verdict=capture, sent=again), capture)
    return None


def _send(results: Results, capture: Capture, why: WhySent, chance: float) -> bool:
    store, config = results.store, results.config
    jpeg = _copy_for_doctor(store, config, capture)
    if not jpeg:
        return False
    spool.add_flagged(store, capture.verdict, why, jpeg)
    capture.sent_later = True
    captures.save(store, capture)
    sent = flagging.announce(jpeg, why, chance, due_days(capture.verdict.priority, config))
    outbox.enqueue(store, Image(verdict=capture.id, sent=sent), capture.id)
    return True
