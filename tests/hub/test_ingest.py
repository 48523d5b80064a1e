import io
import json
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select

from appliance.common.errors import UserError
from appliance.common.mqtt import Received
from appliance.protocol.messages import Ack, Erased, Status, Visit
from hub import backup, enrolment, erasure, ingest, orders
from hub.doctor import grading, uploads
from hub.ingest import reading
from hub.ingest.turns import Turns
from hub.tables import metadata
from tests.support.clinics import Clinic, deliver
from tests.support.records import STREAM, an_id, at_hub, column, received, verdict

FROM_A = {"device": "clinic-a", "stream": STREAM}


def visit(seq, revision, outcome):
    eyes = {"left": "routine", "right": "routine", "photographs": 2, "verdicts": [], "urgent": False}
    return Visit(
        id=an_id("visit"),
        revision=revision,
        patient=an_id("p"),
        started_at=datetime.now(UTC),
        outcome=outcome,
        reason="doctor",
        message="",
        seq=seq,
        **eyes,
        **FROM_A,
    )


def test_the_migrations_give_the_tables_that_the_code_uses(database):
    with database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_receipt_stops_at_the_first_gap(database):
    assert at_hub(database, verdict(1), verdict(2), verdict(4)) == {"clinic-a": 2}
    assert at_hub(database, verdict(3), verdict(2)) == {"clinic-a": 4}


def test_shuffled_and_doubled_messages_from_two_processes_are_stored_once(database):
    rng = random.Random(0)
    messages = [
        verdict(f"{device}{seq}", device=device, seq=seq)
        for device in ("clinic-a", "clinic-b")
        for seq in range(1, 101)
    ] * 2
    rng.shuffle(messages)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda start: at_hub(database, *messages[start : start + 20]), range(0, 400, 20)))
    assert column(database, "SELECT stored FROM streams") == [100, 100]
    assert column(database, "SELECT count(*) FROM verdicts UNION ALL SELECT sum(routine) FROM daily") == [200, 200]


def test_a_wiped_appliance_does_not_collide_with_its_past(database):
    at_hub(database, verdict(1), verdict(2))
    assert at_hub(database, verdict("new", seq=1, stream="6" * 32)) == {"clinic-a": 1}
    assert len(column(database, "SELECT id FROM verdicts")) == 3


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b"\xff{", "Invalid JSON"),
        (b"[" * 300_000, "over the limit"),
        (verdict(9, device="clinic-b").model_dump_json().encode(), "not the topic's"),
        (json.dumps(verdict(9).model_dump(mode="json") | {"message": "a\0"}).encode(), "message"),
        (json.dumps(verdict(9).model_dump(mode="json") | {"schema": 2}).encode(), "schema"),
        (verdict(9, seq=None).model_dump_json().encode(), "seq"),
    ],
    ids=range(6),
)
def test_a_malformed_message_is_refused_with_a_reason_and_stops_nothing(database, payload, reason):
    ingest.store_batch(database, [Received("fundusbox/clinic-a/verdict", payload), received(verdict(1))])
    assert column(database, "SELECT id FROM verdicts") == [an_id(1)]
    assert reason in column(database, "SELECT reason FROM refusals")[0]


def from_the_future(message):
    return received(message)._replace(payload=message.model_dump_json().replace('"schema":1', '"schema":2').encode())


def test_an_unreadable_message_is_counted_set_aside_shown_and_read_after_an_upgrade(
    database, manager, clinic, monkeypatch
):
    first, *rest = clinic.screen("one", "referable_dr").take()
    for _ in range(2):
        ((_, receipt),) = ingest.store_batch(database, [from_the_future(first), *map(received, rest)])
        ingest.catch_up(database)  # a restart of the same version
    assert (receipt.stored, column(database, "SELECT left_grade FROM results")) == (3, [None])
    assert "1 message set aside" in manager.get("/programme").text
    parse = reading.parse
    monkeypatch.setattr(reading, "parse", lambda text, *rest: parse(text.replace(b'"schema":2', b'"schema":1'), *rest))
    ingest.catch_up(database)
    assert column(database, "SELECT left_grade FROM results") == [2]
    assert "Refused messages" not in manager.get("/programme").text


def test_what_does_not_fit_aside_gets_no_receipt(database, monkeypatch):
    monkeypatch.setattr(reading, "_MOST_SET_ASIDE", 100)
    receipts = [ingest.store_batch(database, [from_the_future(verdict(seq))]) for seq in (1, 2)]
    assert (receipts[0][0][1].stored, receipts[1], column(database, "SELECT seq FROM set_aside")) == (1, [], [1])


def test_large_messages_of_one_clinic_hold_up_no_other(clinic):
    turns, (large,) = Turns(), map(received, clinic.erase([an_id(number) for number in range(7000)]).take())
    for message in [large] * 100 + [received(verdict(device="clinic-b"))]:
        turns.add(message)
    assert [one.topic for one in turns.next_batch()] == ["fundusbox/clinic-a/erased", "fundusbox/clinic-b/verdict"]
    assert sum(map(len, iter(turns.next_batch, []))) == 99


def traces(database, *words):
    """The tables, and the files, that hold any of these."""
    held = {name: str(database.all(select(table))).encode() for name, table in metadata.tables.items()}
    held |= {path.name: path.name.encode() + path.read_bytes() for path in database.folder.rglob("*") if path.is_file()}
    return {name for name, content in held.items() if any(word.encode() in content for word in words)}


@pytest.mark.parametrize("where", ["hub", "clinic"])
def test_erasure_leaves_only_tombstones(database, manager, clinic, where):
    clinic.screen("other").screen("one", "disputed", number="MRN-77")
    at_hub(database, *clinic.take())
    clinic.send_image(clinic.id("one", "right"))
    clinic.photograph("one", id=clinic.id("misfiled"), identifiers={"file": "MRN-77.jpg"})
    clinic.file(clinic.id("misfiled"), "other").file(clinic.id("still on its way"), "one")
    deliver(database, clinic.take())
    ingest.store_batch(database, [from_the_future(*clinic.revise("one").take())])
    grading.save_grade(database, clinic.id("one", "left"), "doctor", grade=2, note="Their note")
    manager.get(f"/results/clinic-a/{clinic.id('one', 'visit')}").raise_for_status()
    manager.get("/results", params={"id": "MRN-77"})
    ids = [*(clinic.id("one", part) for part in ("left", "right", "visit")), clinic.id("still on its way")]
    if where == "hub":
        erasure.erase_patient(database, clinic.id("one"))
        ((_, _, order),) = orders.take_due(database)
        clinic.acknowledge(json.loads(order)["id"])
    at_hub(database, *(clinic.erase(ids) if where == "clinic" else clinic).take())
    assert traces(database, clinic.id("one"), "MRN-77", "Their note") == set()
    assert traces(database, *ids) - {"hub.db", "erasures.txt"} == {"erased"}
    assert column(database, "SELECT count(*) FROM verdicts") == [3]


def test_a_clinic_that_is_restored_with_an_erased_patient_is_told_to_erase_again(database, clinic):
    at_hub(
        database,
        *clinic.screen("one").erase([clinic.id("one", part) for part in ("left", "right", "visit")]).take()[-1:],
    )
    at_hub(database, *Clinic(stream="6" * 32).screen("one").revise("one").take())
    assert clinic.id("one") in [json.loads(order)["patient"] for _, _, order in orders.take_due(database)]


def test_a_revoked_or_unknown_appliance_stores_nothing(database):
    enrolment.revoke(database, "clinic-a")
    assert at_hub(database, verdict(1), verdict(2, device="stranger")) == {}


def test_a_visit_keeps_its_latest_revision(database):
    at_hub(database, visit(2, 2, "refer"))
    at_hub(database, visit(1, 1, "review"))
    assert json.loads(column(database, "SELECT body FROM visits")[0])["outcome"] == "refer"


def test_an_order_is_repeated_at_each_status_until_it_is_acknowledged(database):
    at_hub(database, verdict(1, "disputed", "disputed"))
    grading.save_grade(database, an_id(1), "doctor", grade=2)
    ((_, kind, payload),) = orders.take_due(database)
    assert (kind, orders.take_due(database)) == ("review", [])
    at_hub(database, Status(online=True, **FROM_A))
    assert len(orders.take_due(database)) == 1
    at_hub(database, Ack(order=json.loads(payload)["id"], seq=2, **FROM_A), Status(online=True, **FROM_A))
    assert orders.take_due(database) == []


def test_no_resend_brings_an_erased_patient_back(database):
    messages = [verdict(1, "disputed", "disputed", patient=an_id("p"), visit=an_id("visit")), visit(2, 1, "review")]
    at_hub(database, *messages)
    grading.save_grade(database, an_id(1), "doctor", grade=2, note="a note")
    assert erasure.erase_patient(database, an_id("p")) == 1
    at_hub(database, *messages)
    assert [column(database, f"SELECT 1 FROM {table}") for table in ("verdicts", "visits", "cases", "grades")] == [
        []
    ] * 4
    assert not list(database.images.rglob("*.jpg"))
    assert {kind for _, kind, _ in orders.take_due(database)} == {"erase"}


def test_an_appliance_cannot_erase_anothers_results(database):
    at_hub(
        database, verdict(1, "disputed", "disputed"), Erased(ids=[an_id(1)], device="clinic-b", stream=STREAM, seq=1)
    )
    assert column(database, "SELECT id FROM cases WHERE has_image") == [an_id(1)]


def test_a_backup_restores_whole_into_an_empty_hub_only(database, new_database, tmp_path):
    at_hub(database, verdict(1, "disputed", "disputed"))
    grading.save_grade(database, an_id(1), "doctor", grade=2)
    with (tmp_path / "hub.zip").open("wb") as out:
        backup.back_up(database, out)
    content, restored = (tmp_path / "hub.zip").read_bytes(), new_database()
    with pytest.raises(UserError, match="not a whole backup"):
        backup.restore(restored, io.BytesIO(content[:-99]))
    backup.restore(restored, io.BytesIO(content))
    assert at_hub(restored, verdict(2)) == {"clinic-a": 2}
    assert restored.image_path(an_id(1)).exists()
    assert column(restored, "SELECT grade FROM grades") == [2]
    with pytest.raises(UserError, match="already holds"):
        backup.restore(restored, io.BytesIO(content))


def test_images_that_are_missing_or_cut_short_at_the_start_are_wanted_again(database):
    at_hub(database, *(verdict(number, "disputed", "disputed") for number in (1, 2, 3)))
    database.image_path(an_id(1)).unlink()
    database.image_path(an_id(2)).write_bytes(b"short")
    uploads.want_missing_images(database)
    assert set(uploads.wanted(database, "clinic-a")) == {an_id(1), an_id(2)}
