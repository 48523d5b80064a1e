import io
import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from PIL import Image

from appliance.protocol.messages import Ack, Filing, Review
from export.sheets import read_folder
from hub import erasure, orders
from hub.doctor import grading, labels, notices, requests, screen, search, worklist
from hub.doctor.entry import Entry, NotSaved
from tests.support.doctor import add_visit, announce, clinic_is_online, send, sequenced, upload
from tests.support.records import IMAGE, an_id, at_hub, column, verdict


def entry(name, right=0, left=0, doctor="doctor", **fields):
    """An eye is a grade, or the fields of an `EyeEntry`."""
    eyes = [
        {"photographs": [an_id(f"{name} {eye}")]} | (given if isinstance(given, dict) else {"grade": given})
        for eye, given in (("right", right), ("left", left))
    ]
    return {"doctor": doctor, "eyes": eyes} | fields


def save(database, name, *eyes, **fields):
    return grading.save(database, "clinic-a", an_id(name), Entry(**entry(name, *eyes, **fields)))


def post(client, path, **options):
    return client.post(path, headers={"X-CSRF-Token": client.csrf, "Accept": "application/json"}, **options)


def published(database):
    return [Review.model_validate_json(payload) for _, _, payload in orders.take_due(database)]


def test_an_upload_resumes_and_is_checked_by_hash(database, client):
    send(database, verdict(1, "disputed", "disputed"))
    own, url = client("clinic-a"), f"/api/images/{an_id(1)}"

    def piece(offset, content, sender=own):
        return sender.patch(url, params={"offset": offset}, content=content)

    assert piece(0, IMAGE, client("clinic-b")).status_code == 404
    assert [piece(0, wrong).status_code for wrong in (IMAGE[::-1], IMAGE + b"x", bytes(2**21))] == [422, 422, 413]
    assert {piece(*one).json()["offset"] for one in ((0, IMAGE[:99]), (0, IMAGE[:50]), (500, IMAGE[500:]))} == {99}
    assert (own.get(url).json()["offset"], own.get("/api/images").json()) == (99, [an_id(1)])
    piece(99, IMAGE[99:])
    assert (database.image_path(an_id(1)).read_bytes(), own.get("/api/images").json()) == (IMAGE, [])


def test_the_worklist_has_each_visit_once_by_priority_then_age(database, client):
    audit, new = add_visit(database, "audit", "audit", days=16), add_visit(database, "new")
    overdue, urgent = add_visit(database, "overdue", days=15), add_visit(database, "urgent", priority="urgent")
    half = add_visit(database, "half", left=None, days=1)
    announce(database, an_id("half left"), "fellow")
    at_hub(database, verdict(1, "disputed", "disputed"))  # a photograph with no visit
    page = client("doctor").get("/worklist").text
    assert re.findall(r"/cases/clinic-a/(\w+)", page) == [urgent, overdue, new, an_id(1), half, audit]
    assert (page.count("Overdue"), "6 visits to grade" in page) == (1, True)
    upload(database, an_id("half left"))
    assert [one.visit for one in worklist.overview(database)["visits"]][2] == half


def test_doctors_who_ask_together_never_get_the_same_visit(database):
    visits = {add_visit(database, number) for number in range(6)}
    with ThreadPoolExecutor(8) as pool:
        given = list(pool.map(lambda number: worklist.hand_out(database, f"doctor{number}"), range(8)))
    assert sorted(key[1] for key in given if key) == sorted(visits)


def test_a_hold_ends_by_leaving_or_by_time_but_not_by_an_earlier_page(database, monkeypatch):
    key = ("clinic-a", add_visit(database, "a"))
    earlier, reloaded = (worklist.hold(database, "first", *key) for _ in range(2))
    worklist.leave(database, "first", earlier.token)
    assert (worklist.hand_out(database, "second"), worklist.hold(database, "second", *key).colleague) == (None, "first")
    worklist.leave(database, "first", reloaded.token)
    monkeypatch.setattr(worklist, "HELD_FOR", -1)
    assert [worklist.hand_out(database, doctor) for doctor in ("second", "third")] == [key, key]


@pytest.mark.parametrize("asks", [False, True])
def test_the_model_is_hidden_until_asked_for_and_that_is_recorded(database, client, asks):
    visit = add_visit(database, "a", "audit", outcome="refer", marks=[("haemorrhages", 0.5, 0.5, 0.01)])
    one, path = client("doctor"), f"/cases/clinic-a/{visit}"
    for page in (path, "/worklist", "/cases?among=all", f"/cases?id={visit[:8]}"):
        assert not re.search("▲ Refer|Routine|audit|<circle", one.get(page).text)
    assert visit not in one.get("/cases?among=referred").text
    if asks:
        assert "<circle" in post(one, f"{path}/reveal").text
    assert post(one, path, json=entry("a", 2)).status_code == 200
    assert column(database, "SELECT saw_model FROM grades") == [asks] * 2
    assert {"opened", "graded"} <= set(column(database, "SELECT action FROM access_log"))


def test_one_save_sends_all_that_the_doctor_said(database):
    clinic_is_online(database)
    add_visit(database, "a")
    said = {"urgent": True, "recall_months": 3, "note": " Cupped disc "}
    save(database, "a", {"grade": 0, "findings": ["glaucoma_suspect"]}, {"grade": None, "retake": True}, **said)
    assert [
        (one.verdict, one.grade, one.findings, one.urgent, one.retake, one.recall_months, one.note)
        for one in published(database)
    ] == [
        (an_id("a right"), 0, ["glaucoma_suspect"], True, False, 3, "Cupped disc"),
        (an_id("a left"), None, [], None, True, 3, "Cupped disc"),
    ]
    assert (worklist.overview(database)["waiting"], notices.of(database, "doctor")) == (0, [])


def test_an_entry_that_cannot_be_meant_is_refused_whole(database, client):
    path, one = f"/cases/clinic-a/{add_visit(database, 'a')}", client("doctor")
    add_visit(database, "b")
    elsewhere, twice = ({"grade": 0, "photographs": [an_id(name)]} for name in ("b left", "a right"))
    for cause, given in [
        ("needs a reason", entry("a", urgent=True)),
        ("Name the other", entry("a", {"grade": 0, "findings": ["other"]})),
        ("tick a reason", entry("a", note="Glaucomatous disc, refer")),
        ("moved or withdrawn", entry("a", 4, elsewhere)),
        ("twice", entry("a", 4, twice)),
        ("is logged in", entry("a", doctor="another")),
        ("grade", entry("a", 5)),
        ("note", entry("a", note="x" * 2001)),
    ]:
        assert cause in post(one, path, json=given).json()["detail"]
    assert one.post(path, json=entry("a")).status_code == 403
    assert column(database, "SELECT 1 FROM grades UNION SELECT 1 FROM orders") == []


def test_a_grade_is_replaced_only_knowingly_and_its_doctor_is_told(database, monkeypatch):
    clinic_is_online(database)
    add_visit(database, "a")
    for _ in range(2):  # as when the answer to the first was lost
        save(database, "a", 1, doctor="first")
    with pytest.raises(NotSaved, match="by first stands") as held:
        save(database, "a", 3, doctor="second")
    monkeypatch.setattr(grading.time, "time", lambda: 1e9)  # the hub's clock steps back
    save(database, "a", 3, doctor="second", **held.value.doubt.fields)
    assert column(database, "SELECT grade FROM grades ORDER BY n") == [1, 0, 3]
    first, _, second = published(database)
    assert first.graded_at < second.graded_at
    (notice,) = notices.of(database, "first")
    assert notice.text == "second replaced your grade of the right eye (Mild) with: Severe."
    notices.dismiss(database, "second", notice.n)
    assert notices.of(database, "first") == [notice]


def test_a_clinic_on_the_first_version_gets_a_stand_in_and_the_truth_after_its_upgrade(database):
    clinic_is_online(database, software=None)
    visit = add_visit(database, "a")
    saved = save(database, "a", {"grade": 0, "findings": ["glaucoma_suspect"]}, note="Cupped disc")
    assert "could not be told: suspected glaucoma" in saved.warning
    assert [one.text for one in notices.of(database, "doctor")] == [saved.warning]
    stand_in, plain = published(database)
    assert (stand_in.grade, plain.grade, plain.note) == (2, 0, "Cupped disc")
    assert stand_in.note == "Suspected glaucoma. The grade shown is a stand-in; the doctor's is: No DR. Cupped disc"
    clinic_is_online(database, software=None)
    assert published(database) == [stand_in, plain]
    send(database, *(sequenced(Ack, order=one.id) for one in (stand_in, plain)))
    assert screen.gather(database, "clinic-a", visit).delivery.text == saved.warning

    clinic_is_online(database)
    (whole,) = published(database)
    assert (whole.grade, whole.findings, whole.note) == (0, ["glaucoma_suspect"], "Cupped disc")
    assert (whole.id != stand_in.id, whole.graded_at > stand_in.graded_at) == (True, True)
    send(database, sequenced(Ack, order=whole.id))
    clinic_is_online(database)
    assert (published(database), screen.gather(database, "clinic-a", visit).delivery.alarming) == ([], False)


def test_photographs_are_asked_for_once_and_come_to_the_worklist(database):
    key = ("clinic-a", add_visit(database, "a", None, None, outcome="refer"))
    assert "0.1.0" in requests.ask(database, "doctor", *key).obstacle
    assert orders.take_due(database) == []
    clinic_is_online(database)
    assert [requests.ask(database, "doctor", *key).asked for _ in range(2)] == [True, True]
    ((_, kind, payload),) = orders.take_due(database)
    assert (kind, json.loads(payload)["visit"]) == ("request", key[1])
    send(database, sequenced(Ack, order=json.loads(payload)["id"], refused="They were deleted."))
    assert screen.gather(database, *key).at_clinic.refused == "They were deleted."
    announce(database, an_id("a left"), "requested")
    upload(database, an_id("a left"))
    assert worklist.hand_out(database, "doctor") == key


def test_a_case_follows_its_photograph_when_the_clinic_mends_a_mistake(database, client):
    old, new = add_visit(database, "a"), add_visit(database, "b", "disputed", None)
    save(database, "a", 3, 3)
    moved = {"revision": 1, "patient": an_id("patient b"), "visit": new}
    send(
        database,
        sequenced(Filing, verdict=an_id("a left"), eye="left", **moved),
        sequenced(Filing, verdict=an_id("b right"), eye="right", withdrawn=True, **moved),
    )
    assert [[eye.photographs for eye in screen.gather(database, "clinic-a", own).eyes] for own in (old, new)] == [
        [[an_id("a right")]],
        [[an_id("a left")]],
    ]
    assert [(one.visit, "moved" in one.text) for one in notices.of(database, "doctor")] == [(new, True)]
    assert worklist.overview(database)["waiting"] == 0
    one = client("doctor")
    assert one.get(f"/cases/{an_id('a left')}").headers["location"] == f"/cases/clinic-a/{new}"
    assert one.get(f"/photographs/{an_id('b right')}/full").status_code == 404


def test_a_photograph_whose_eye_is_in_doubt_has_a_grade_of_its_own(database):
    visit = add_visit(database, "a")
    extra = {"visit": visit, "patient": an_id("patient a")}
    at_hub(
        database,
        verdict(1, "disputed", "disputed", eye="left", view="disc", **extra),
        verdict(2, "disputed", "disputed", eye="unknown", **extra),
        verdict(3, "disputed", "disputed", eye="left", eye_conflict=True, **extra),
    )
    assert [eye.photographs for eye in screen.gather(database, "clinic-a", visit).eyes] == [
        [an_id(name) for name in names] for names in (["a right"], ["a left", 1], [2], [3])
    ]


def test_every_graded_visit_is_found_by_id_clinic_or_day_and_paged(database, client):
    visits = [add_visit(database, number, days=number) for number in range(7)]
    for number in range(7):
        save(database, number, doctor="doctor" if number else "another")
    other = add_visit(database, "b", device="clinic-b")
    grading.save_grade(database, an_id("b left"), "doctor", grade=1)

    def found(**fields):
        start, shown = 0, []
        while start is not None:
            page, start = search.find(database, "doctor", search.Search(start=start, **fields), 3)
            shown += [one.visit for one in page]
        return shown

    day = (datetime.now(UTC) - timedelta(3)).date()
    assert found() == [other, *visits[:0:-1]]
    assert found(among="graded", device="clinic-a") == visits[::-1]
    assert found(since=day, until=day) == found(among="all", since=day, until=day) == [visits[3]]
    for typed in (f" {visits[0][:8].upper()} ", an_id("0 left"), an_id("patient 0")[:8]):
        assert found(id=typed) == [visits[0]]
    one = client("doctor")
    assert "Nothing matches" in one.get("/cases", params={"id": "' OR 1=1 --", "since": "", "device": ""}).text
    assert [one.get(f"/cases?until={day}").status_code for day in ("yesterday", "9999-12-31")] == [422, 422]


def test_smaller_copies_are_never_cached_and_go_with_the_patient(database, client):
    Image.effect_noise((2800, 1400), 20).save(large := io.BytesIO(), "JPEG")
    add_visit(database, "a", images=(large.getvalue(), IMAGE))
    database.image_path(an_id("a left")).write_bytes(IMAGE[:1000])
    one = client("doctor")
    answers = [one.get(f"/photographs/{an_id('a right')}/{size}") for size in ("thumbnail", "preview", "full")]
    assert [Image.open(io.BytesIO(answer.content)).width for answer in answers] == [192, 1400, 2800]
    assert {answer.headers["cache-control"] for answer in answers} == {"no-store"}
    assert "damaged" in one.get(f"/photographs/{an_id('a left')}/preview").text
    save(database, "a", {"grade": 0, "findings": ["cataract"]})
    erasure.erase_patient(database, an_id("patient a"))
    assert (
        list(database.images.glob("*/*")),
        column(database, "SELECT 1 FROM grades UNION SELECT 1 FROM notices"),
    ) == ([], [])


def test_graded_cases_export_as_a_folder_that_training_reads(database, tmp_path):
    at_hub(database, verdict(1, why="audit", patient=an_id("p")), *(verdict(n, "disputed", "disputed") for n in (2, 3)))
    for number, level in ((1, 1), (2, None)):
        grading.save_grade(database, an_id(number), "doctor", grade=level, oedema=True)
    labels.write_folder(tmp_path / "out", labels.graded_folder(database, []))
    (case,) = read_folder(tmp_path / "out")
    assert (case.grade, case.oedema, case.why, case.chance, case.path.read_bytes()) == (1, True, "audit", 0.05, IMAGE)


def test_new_photographs_that_a_doctor_asked_for_have_the_clinics_deadline(database):
    def due(name):
        return column(database, f"SELECT due FROM cases WHERE id = '{an_id(f'{name} right')}'")[0]

    add_visit(database, "older", None, None, days=400, patient="one")
    add_visit(database, "first", days=20, patient="one")
    save(database, "first", {"grade": None, "retake": True})
    again = add_visit(database, "again", None, None, days=15, patient="one", outcome="review")
    add_visit(database, "other", None, None)
    for name in ("older", "again", "other"):
        announce(database, an_id(f"{name} right"), "requested")
    assert (due("older"), due("other")) == (None, None)  # nobody waits on what a doctor only asks to see
    assert due("again") == pytest.approx((datetime.now(UTC) - timedelta(1)).timestamp(), abs=600)
    assert column(database, f"SELECT deadline FROM results WHERE id = '{again}'") == [due("again")]
