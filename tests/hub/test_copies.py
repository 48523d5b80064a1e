"""Messages from restored, cloned and newer appliances."""

import json
import random
from functools import reduce
from operator import xor

import pytest

from appliance.common.errors import UserError
from appliance.protocol.messages import Ack, Review
from hub import erasure, ingest
from hub.config import HubConfig
from hub.database import Database
from hub.ingest import streams
from tests.support.clinics import Clinic, deliver
from tests.support.records import IMAGE, STREAM, an_id, at_hub, column, received, review, verdict

RESTORED = "6" * 32


def test_a_receipts_links_are_those_of_its_messages_in_any_order(database, monkeypatch):
    monkeypatch.setattr(streams, "_MOST_AHEAD", 5)
    rng = random.Random(0)
    messages = [verdict(seq, link=rng.getrandbits(48)) for seq in range(1, 31)]
    for batch in [*(rng.sample(messages, 6) for _ in range(20)), messages]:
        ((_, receipt),) = ingest.store_batch(database, list(map(received, batch)))
        assert receipt.links in (None, reduce(xor, (one.link for one in messages[: receipt.stored]), 0))
    assert (receipt.stored, receipt.links is None) == (30, False)


def test_unknown_codes_are_read_at_both_ends(database, clinic, manager):
    new = {
        "verdict": {"reason": "new_sign", "priority": "soon", "view": "wide", "lesions": {"irma": 2}, "more": 1},
        "visit": {"reason": "new_rule", "findings": ["naevus"], "referral": {"state": "treated", "due": "2030-01-01"}},
    }
    batch = []
    for one in clinic.screen("one", "referable_dr", "audit").take():
        fields = one.model_dump(mode="json") | new[one.kind]
        fields |= {"sent": fields["sent"] | {"why": "study"}} if fields.get("sent") else {}
        batch.append(received(one)._replace(payload=json.dumps(fields).encode()))
    ingest.store_batch(database, batch)
    assert column(database, "SELECT reason FROM refusals") == []
    assert column(database, "SELECT why FROM cases") == ["study"]
    page = manager.get(f"/results/clinic-a/{clinic.id('one', 'visit')}").text
    assert all(words in page for words in ("New sign", "New rule: another eye condition", "Treated"))
    grade = Review.model_validate_json(json.dumps(review().model_dump(mode="json") | {"findings": ["naevus"]}))
    assert grade.findings == ["other"]


@pytest.mark.parametrize("step", [1, -1])
def test_a_grade_comes_back_before_or_after_its_verdict_and_an_older_one_never_wins(database, step):
    older, newer = review(1, 0), review(1, 3)
    acks = [
        Ack(order=one.id, review=one, device="clinic-a", stream=STREAM, seq=seq)
        for seq, one in ((2, newer), (3, older))
    ]
    for messages in [*[[verdict(1, "disputed", "disputed")], acks[:1]][::step], acks, acks[1:]]:
        at_hub(database, *messages)
    assert column(database, "SELECT grade FROM grades") == [3]
    assert column(database, "SELECT result FROM verdicts UNION ALL SELECT state FROM orders") == ["refer", "done"]


def test_an_appliance_cannot_give_back_a_grade_for_anothers_photograph(database):
    forged = Ack(order=review().id, review=review(), device="clinic-b", stream=STREAM, seq=1)
    at_hub(database, verdict(1, "disputed", "disputed"), forged)
    assert column(database, "SELECT grade FROM grades") == []


def test_a_visit_stays_when_its_restored_clinic_no_longer_knows_whose_the_photographs_are(database, clinic):
    deliver(database, clinic.screen("one", "referable_dr").take())
    restored = Clinic(stream=RESTORED)
    for eye in ("left", "right"):
        restored.photograph("one", eye, visit=False)
    deliver(database, restored.take())
    assert column(database, "SELECT outcome FROM results") == ["refer"]


def test_erasing_at_a_restored_clinic_reaches_the_visits_that_it_has_forgotten(database, clinic):
    deliver(database, clinic.screen("one").screen("forgotten", patient="one").screen("other").take())
    deliver(database, Clinic(stream=RESTORED).erase([clinic.id("one", x) for x in ("left", "right", "visit")]).take())
    assert column(database, "SELECT patient FROM verdicts UNION SELECT patient FROM visits") == [clinic.id("other")]


def test_a_pseudonym_that_two_clinics_share_is_erased_at_one(database):
    at_hub(database, verdict(1, patient=an_id("p")), verdict(2, patient=an_id("p"), device="clinic-b"))
    with pytest.raises(UserError, match="clinic-a and clinic-b"):
        erasure.erase_patient(database, an_id("p"))
    assert erasure.erase_patient(database, an_id("p"), "clinic-b") == 1
    assert column(database, "SELECT device FROM verdicts UNION ALL SELECT device FROM orders") == [
        "clinic-a",
        "clinic-b",
    ]


def test_an_emptied_database_is_not_taken_for_a_new_one(tmp_path):
    Database(config := HubConfig(data_dir=tmp_path)).engine.dispose()
    (tmp_path / "hub.db").write_bytes(b"")
    with pytest.raises(UserError, match="is empty"):
        Database(config)


def test_an_image_that_a_restored_clinic_does_not_draw_again_is_awaited_no_longer(database):
    deliver(database, [verdict(1, why="audit")])
    at_hub(database, verdict(2, why="audit"))
    deliver(database, [verdict(number, stream=RESTORED) for number in (1, 2)])
    assert column(database, "SELECT id FROM cases") == [an_id(2)]
    assert column(database, "SELECT why FROM verdicts ORDER BY n") == [None, "audit"]


def test_a_grade_comes_back_for_a_photograph_that_was_not_drawn_again_and_its_image_may_follow(database, manager):
    clinic = Clinic().screen("one")
    graded = review(grade=4, verdict=clinic.id("one", "left"))
    deliver(database, [*clinic.take(), Ack(order=graded.id, review=graded, device="clinic-a", stream=STREAM, seq=9)])
    assert column(database, "SELECT outcome FROM results") == ["refer"]
    assert manager.get(f"/results/clinic-a/{clinic.id('one', 'visit')}").status_code == 200
    deliver(database, clinic.send_image(graded.verdict).take())
    assert column(database, "SELECT image_bytes FROM cases") == [len(IMAGE)]
