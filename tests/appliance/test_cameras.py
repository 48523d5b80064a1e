"""The appliance's side of tuning, with drawn scores in place of photographs."""

import json
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from appliance.cameras import decisions, sampling
from appliance.cameras.tuner import Tuner
from appliance.capture.names import Identity
from appliance.cases import flagging
from appliance.cases.clinic import Clinic
from appliance.cases.recording import Arrival
from appliance.common.errors import UserError
from appliance.link import rulings
from appliance.protocol.messages import Ruling
from appliance.screening import tuning
from appliance.screening.calibration import Calibration
from appliance.screening.cutoffs import Cutoffs
from appliance.screening.fusion import sigmoid
from appliance.store import captures, erasure, readings
from appliance.store.database import Store
from appliance.store.patients import patient_pseudonym
from tests.support.pictures import photograph
from tests.support.processes import run, toml
from tests.support.records import an_id, config, review, verdict

CAMERA = "1450x970"


class Site:
    def __init__(self, folder, manifest, **settings):
        self.config, self.rng, self.count = config(folder, **{"hub": True} | settings), np.random.default_rng(1), 0
        decision = manifest.decision.model_copy(update={"threshold": 0.4, "margin_routine": 0, "margin_refer": 0})
        self.store, self.manifest = Store(self.config.state_dir), manifest.model_copy(update={"decision": decision})
        self.restart()

    def restart(self):
        self.tuner = Tuner(self.store, self.config, lambda: self.manifest)

    def grade(self, count, shift, camera=CAMERA, centres=(-4, -4, 3)):
        """A camera whose scores run `shift` logits above the truth. Returns the cameras' states."""
        with self.store.transaction():
            for _ in range(count):
                self.count += 1
                truth, own = self.rng.normal(self.rng.choice(centres), 1.3), verdict(self.count)
                captures.add(self.store, captures.Capture(own, f"{self.count}.jpg", 0, own.eye, False))
                reading = tuning.Reading(truth + shift, truth + shift, truth + shift, False)
                readings.add(self.store, own.id, camera, self.manifest.version, reading, 1)
                captures.save_review(self.store, review(self.count, 2 * int(self.rng.random() < sigmoid(truth))))
        return self.state(camera)

    def state(self, camera=CAMERA):
        self.tuner.once()
        return next((state for state in self.tuner.states if state.camera == camera), None)

    def rule(self, action, name):
        decisions.rule(self.store, action, CAMERA, self.manifest.version, name, "clinic")
        return self.state()

    def in_force(self, camera=CAMERA):
        calibration = self.tuner.calibration(camera, self.manifest.version)
        return calibration and calibration.name


@pytest.fixture
def site(tmp_path, screener):
    return Site(tmp_path, screener.bundle.manifest)


def test_clearing_more_waits_for_evidence_and_then_for_a_manager(site):
    early = site.grade(29, shift=3.5)
    assert (early.proposal, early.starting) == (None, True)
    state = site.grade(91, shift=3.5)
    assert state.proposal.after.routine > state.proposal.before.routine + 0.1
    assert (site.in_force(), state.starting) == (None, False)
    with pytest.raises(UserError, match="no longer"):
        site.rule("accept", "0123abcd")
    assert site.rule("accept", state.proposal.name).proposal is None
    site.restart()
    assert (site.in_force(), site.in_force("2000x1500")) == (state.proposal.name, None)
    site.manifest = site.manifest.model_copy(update={"version": "next"})
    assert (site.in_force(), site.state().starting, site.state().grades) == (None, True, 0)


def test_the_command_shows_before_and_after_and_asks(tmp_path, site):
    proposal, file = site.grade(120, shift=3.5).proposal, tmp_path / "fundusbox.toml"
    file.write_text(
        toml(site.config.model_dump(include={"device": ..., "state_dir": ..., "camera": {"folder"}, "mqtt": {"url"}}))
    )
    site.store.set("status", json.dumps({"bundle": site.manifest.version}))
    command = ("fundusbox", "calibration", "accept", proposal.name, "--config", file)
    declined = run(*command, input="\n", expect=1).stdout
    assert f"{proposal.before.routine:>7.1%}{proposal.after.routine:>8.1%}" in declined
    assert site.in_force() is None
    run(*command, input="y\n")
    assert (site.in_force(), site.state().in_force.origin) == (proposal.name, "clinic")


def test_an_order_for_a_proposal_that_has_gone_is_refused(site):
    name = site.grade(120, shift=3.5).proposal.name
    site.store.set("status", json.dumps({"bundle": site.manifest.version}))
    for number, action in enumerate(("accept", "undo", "accept")):
        rulings.obey(site.store, site.config, Ruling(id=an_id(number), action=action, camera=CAMERA, calibration=name))
    answers = site.store.run("SELECT json_extract(body, '$.refused') FROM outbox WHERE kind = 'ack' ORDER BY seq")
    assert ([bool(refused) for (refused,) in answers], site.in_force()) == ([False, False, True], None)


def test_clearing_fewer_applies_by_itself_and_then_holds_still(site):
    state = site.grade(100, shift=-3)
    assert state.in_force.origin == "automatic"
    assert state.in_force.after.missed <= 0.025 < state.in_force.before.missed
    assert len({site.grade(2, shift=-3).in_force.name for _ in range(25)}) <= 3


def test_a_proposal_outlasts_most_new_grades(site):
    site.grade(150, shift=3.5)
    assert len({site.grade(1, shift=3.5).proposal.name for _ in range(20)}) <= 4


@pytest.mark.parametrize("shift", [3.5, -3])
def test_what_was_undone_waits_for_new_grades(site, shift):
    state = site.grade(120, shift)
    if state.proposal:
        state = site.rule("accept", state.proposal.name)
    site.rule("undo", state.in_force.name)
    site.restart()
    state = site.grade(decisions.FEWEST_GRADES - 1, shift)
    assert (state.in_force, state.proposal, "undone" in state.note) == (None, None, True)
    state = site.grade(1, shift)
    assert state.proposal or state.in_force


def test_an_undoing_does_not_hold_back_a_change_toward_caution(site):
    name = site.grade(120, shift=3.5).proposal.name
    site.rule("accept", name)
    site.rule("undo", name)
    for number in range(1, 26):  # the doctor thinks again
        captures.save_review(site.store, review(number, 3))
    assert site.state().in_force.origin == "automatic"


def test_an_accepted_calibration_is_taken_back_when_the_audit_finds_it_missing_disease(site):
    site.rule("accept", site.grade(300, shift=3.5).proposal.name)
    for (capture,) in site.store.run("SELECT capture FROM readings ORDER BY score LIMIT 2"):
        site.store.run("UPDATE readings SET chance = 0.05 WHERE capture = ?", capture)
        captures.save_review(site.store, review(grade=3, verdict=capture))
    state = site.state()
    assert (state.in_force, state.proposal, "would have cleared" in state.note) == (None, None, True)


def test_the_starting_sample_ends_even_with_no_disease(site):
    assert site.grade(sampling.MOST_SENT - 1, 0, centres=(-9,)).starting
    assert not site.grade(1, 0, centres=(-9,)).starting


def test_a_file_holds_for_its_own_camera_and_bundle_until_it_is_taken_away(tmp_path, screener):
    manifest, cutoffs = screener.bundle.manifest, Cutoffs(threshold=1, clear=1, refer=1)
    file = Calibration(bundle=manifest.version, slope=1, offset=-1, cutoffs=cutoffs, grades=200, camera=CAMERA)
    (tmp_path / "camera.json").write_text(file.model_dump_json())
    site = Site(tmp_path, manifest, calibration={"file": "camera.json"})
    assert (site.in_force(), site.in_force("2000x1500")) == (file.name, None)
    assert site.tuner.calibration(CAMERA, "next") is None
    state = site.grade(99, shift=-3)
    assert (state.in_force.name, state.starting) == (file.name, False)
    assert site.grade(1, shift=-3).in_force.origin == "automatic"
    assert Site(tmp_path, manifest).in_force() is None


@pytest.fixture(scope="module")
def assessment(screener):
    return screener.assess(photograph(0), Identity())


def record(clinic, assessment, number, file=None, patient=None, archive=False, **changes):
    identity = Identity(patient_id=patient, taken=datetime.now(UTC))
    own = replace(assessment, sha256=2 * an_id(number), identity=identity, **changes)
    with clinic.store.transaction():
        return clinic.recorder.record(own, Arrival(an_id(number), file or f"{number}.jpg", photograph(0), 0, archive))


def test_only_live_photographs_count_and_only_once(site, assessment):
    clinic, key = Clinic(site.store, site.config), (assessment.camera, assessment.bundle)
    record(clinic, assessment, 1, "a.jpg", patient="7")
    assert record(clinic, assessment, 2, "a.png", patient="7").twin_of
    record(clinic, assessment, 3, archive=True)
    record(clinic, assessment, 4, patient="8")  # the same picture under another patient
    withdrawn = captures.get(site.store, record(clinic, assessment, 5).id)
    captures.save(site.store, replace(withdrawn, withdrawn=True))
    assert readings.stream(site.store, *key) == [assessment.triage.reading]
    erasure.erase(site.store, patient_pseudonym(site.store, "7"))
    assert site.store.value("SELECT count(*) FROM readings WHERE capture = ?", an_id(1)) == 0


@pytest.mark.parametrize(("audit_share", "chance"), [(0, None), (0.05, 0.7), (0.9, 0.9)])
def test_the_starting_sample_states_its_chance(tmp_path, assessment, audit_share, chance):
    settings = config(tmp_path, {"audit_share": audit_share})
    clinic = Clinic(Store(settings.state_dir), settings)
    triage = replace(assessment.triage, reading=tuning.Reading(0, 0, 0, False))
    sent = [one.sent for number in range(8) if (one := record(clinic, assessment, number, triage=triage)).sent]
    assert {(one.why, one.chance) for one in sent} == ({("audit", chance)} if chance else set())
    drawn = [flagging.why_send(an_id(number), "routine", False, settings, 0.7) for number in range(1000)]
    assert not chance or abs(sum(map(bool, drawn)) / 1000 - chance) < 0.05


def test_a_size_seen_once_in_a_while_is_no_new_camera(site, assessment):
    site.grade(30, 0)
    site.grade(1, 0, camera=assessment.camera)
    assert sampling.starting_chance(site.store, site.config, assessment) == 0
    site.grade(3, 0, camera=assessment.camera)
    assert sampling.starting_chance(site.store, site.config, assessment) > 0
