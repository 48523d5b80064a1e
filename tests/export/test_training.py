import copy
import csv
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

from appliance import Screener
from appliance.detectors.retina import Retina
from appliance.protocol.vocabulary import OUTCOME_OF
from appliance.screening.bundle import Bundle
from appliance.screening.fusion import RULES
from appliance.screening.triage import triage
from deploy.synthetic import sample
from export import fitting, gate, metrics, retraining, training
from export.extraction import Detectors, Workers, extract
from export.public_data import graded_photos
from export.sheets import Labelled
from tests.support.pictures import photograph
from tests.support.processes import run


@pytest.fixture(scope="module")
def labelled(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelled")
    photos = [photo for photo in graded_photos(data) if (photo.camera, photo.role) == ("idrid", "held-out")]
    chosen = [photo for photo in photos if photo.grade == 0][:12] + [photo for photo in photos if photo.grade >= 2][:12]
    with (folder / "labels.csv").open("w") as sheet:
        csv.writer(sheet).writerows(
            [("Image name", "Retinopathy grade"), *((photo.path.stem, photo.grade) for photo in chosen)]
        )
    for photo in chosen:
        shutil.copy(photo.path, folder)
    return folder


@pytest.mark.parametrize("like", ["default", "paper"])
def test_train_builds_a_bundle_that_the_appliance_runs(labelled, tmp_path, like):
    done = run(
        "fundusbox-export",
        "train",
        labelled,
        "--like",
        like,
        "--out",
        tmp_path / "b",
        "--members",
        "elm,kelm,mlp,pattern",
        "--fusion",
        "product",
        "--search",
        "all",
        "--jobs",
        1,
    )
    assert "Referable AUC, out of fold" in done.stdout
    screener = Screener(tmp_path / "b")
    assert (screener.bundle.manifest.decision.fusion, len(screener.bundle.manifest.decision.ensemble)) == ("product", 4)
    rows = list(csv.reader((labelled / "labels.csv").read_text().splitlines()))[1::3]
    right = [screener.screen(labelled / f"{name}.jpg").committee.ensemble == (grade != "0") for name, grade in rows]
    assert np.mean(right) >= 0.75


def test_evaluate_writes_one_self_contained_report(labelled, tmp_path):
    printed = run("fundusbox-export", "evaluate", labelled, "--out", tmp_path / "r.html", "--jobs", 1).stdout
    report = (tmp_path / "r.html").read_text()
    assert float(printed.split()[2]) > 0.9
    assert all(part in report for part in ("Confusion matrix", "Triage", "Worst errors", "data:image/svg+xml"))
    assert "http" not in report
    assert printed.splitlines()[-1].startswith("Grade about")


def test_calibrate_writes_what_screen_then_names(data, tmp_path):
    photos = [photo for photo in graded_photos(data) if (photo.camera, photo.role) == ("deepdrid", "held-out")][::5]
    for photo in photos:
        shutil.copy(photo.path, tmp_path)
    (tmp_path / "labels.csv").write_text(
        "image;grade\n" + "".join(f"{photo.path.name};{photo.grade}\n" for photo in photos)
    )
    printed = run("fundusbox-export", "calibrate", tmp_path, "--out", tmp_path / "c.json", "--jobs", 1).stdout
    assert "Referable eyes called routine" in printed
    verdict = json.loads(
        run("fundusbox", "screen", "--json", "--calibration", tmp_path / "c.json", photos[0].path).stdout
    )
    assert f"Wrote calibration {verdict['calibration']} " in printed
    (tmp_path / "other.jpg").write_bytes(photograph())
    assert Screener(calibration=tmp_path / "c.json").screen(tmp_path / "other.jpg").calibration is None
    refused = run(
        "fundusbox", "screen", "--bundle", "paper", "--calibration", tmp_path / "c.json", photos[0].path, expect=1
    )
    assert "was fitted to bundle" in refused.stderr


def test_retraining_on_too_few_cases_is_not_offered_and_cannot_be_signed(labelled, tmp_path):
    assert (
        "too little evidence"
        in run("fundusbox-export", "retrain", labelled, "--out", tmp_path / "b", "--jobs", 1, expect=3).stdout
    )
    run("fundusbox-export", "keygen", tmp_path / "key")
    assert (
        "not offered"
        in run(
            "fundusbox-export", "sign", tmp_path / "b", "--key", tmp_path / "key", "--out", tmp_path / "b.zip", expect=1
        ).stderr
    )


def test_the_feature_table_holds_numbers_only():
    assert all(
        np.issubdtype(dtype, np.number)
        for name in ("default", "paper")
        for dtype in training.read_table(Bundle(name)).dtypes
    )


@pytest.mark.parametrize("rule", RULES)
def test_with_any_fusion_rule_disputes_keep_the_budget_and_beat_random_review(rule):
    bundle = Bundle("default")
    table, recipe = training.read_table(bundle), bundle.manifest.recipe
    quick = {name: recipe.candidates[name] for name in ("logistic", "lesions_only", "grader_only")}
    opinion = fitting.fit_decision(
        table, recipe.model_copy(update={"candidates": quick, "fusion": rule, "review_budget": 0.15})
    ).held_out
    weights = table["weight"].to_numpy()
    assert np.average(opinion.doubt > 0, weights=weights) == pytest.approx(0.15 * fitting.COMMITTEE_SHARE, abs=0.01)
    before, after = metrics.errors_left(
        opinion.positive != fitting.referable(table), opinion.doubt, np.array([0, 0.15]), weights
    )
    assert after < 0.7 * before


def test_new_cases_are_weighted_by_their_chance_and_not_by_the_sites_prevalence():
    base = training.read_table(Bundle("default"))
    ill = fitting.referable(base)
    site = pd.concat([base[~ill][:400].assign(weight=[1, 20] * 200), base[ill][:50].assign(weight=1)])
    joined = retraining.add_cases(base, site)
    new = joined["weight"][len(base) :].to_numpy()
    assert (new[1] / new[0], new.sum() / joined["weight"].sum()) == pytest.approx((20, 0.5))
    assert new[400:].sum() / new.sum() == pytest.approx(0.5, abs=0.01)
    assert not set(joined["group"][: len(base)]) & set(joined["group"][len(base) :])


def with_decision(bundle, **changes):
    changed = copy.copy(bundle)
    changed.manifest = bundle.manifest.model_copy(
        update={"decision": bundle.manifest.decision.model_copy(update=changes)}
    )
    return changed


@pytest.fixture(scope="module")
def site(screener):
    """The bundle's own table as a clinic's stream: every disputed case is graded, and a third of the rest."""
    plain, rng = screener.bundle.examine(Retina.from_frame(sample())), np.random.default_rng(0)
    cases, findings, table = [], [], training.read_table(screener.bundle)
    for row, ill in zip(table.to_dict("records"), fitting.referable(table), strict=True):
        found = replace(
            plain, features=plain.features | {name: row[name] for name in screener.bundle.manifest.features}
        )
        chance = 1 if OUTCOME_OF[triage(screener.bundle, found).reason] == "review" else 1 / 3
        if rng.random() < chance:
            cases.append(Labelled(Path("a.jpg"), 2 * int(ill), str(row["group"]), chance=chance))
            findings.append(found)
    return cases, findings


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({}, None),
        ({"margin_routine": -99, "margin_refer": -99}, "misses more"),
        ({"threshold": 0.02, "margin_refer": -99}, "false referrals"),
        ({"margin_routine": 99}, "budget"),
    ],
    ids=["the same", "no committee", "refers too many", "disputes too many"],
)
def test_a_worse_bundle_is_withheld(screener, site, changes, cause):
    cases, findings = site
    before, after = (
        [triage(bundle, found) for found in findings]
        for bundle in (screener.bundle, with_decision(screener.bundle, **changes))
    )
    reason = gate.reason_to_withhold(gate.compare(cases, before, after), cases, 0.15)
    assert cause in reason if cause else reason is None


def test_features_come_the_same_from_a_dask_cluster_and_then_from_the_cache(tmp_path):
    (tmp_path / "a.jpg").write_bytes(photograph())
    detectors, jobs = Detectors(["appearance"]), [(tmp_path / "a.jpg", variant) for variant in (0, 1, -1)]
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        workers = Workers(dask=cluster.scheduler_address, cache=tmp_path / "dask")
        remote = extract(detectors, jobs, workers)
        assert cluster.scheduler.n_tasks > 0
    assert remote == extract(detectors, jobs, Workers(1, cache=tmp_path / "local"))
    assert remote == extract(detectors, jobs, workers)  # the cluster is gone


def test_reproduce_writes_both_papers_tables_without_a_leak(data, tmp_path):
    head, rows = (data / "debrecen/messidor_features.arff").read_text().split("@data\n")
    (tmp_path / "part.arff").write_text(f"{head}@data\n" + "\n".join(rows.splitlines()[:400]))
    run(
        "fundusbox-export",
        "reproduce",
        "--debrecen",
        tmp_path / "part.arff",
        "--out",
        tmp_path,
        "--runs",
        1,
        "--jobs",
        1,
    )
    report = (tmp_path / "report.md").read_text()
    nested = next(line for line in report.splitlines() if line.startswith("| Nested, derived"))
    assert 0.7 < float(nested.split("|")[3]) < 0.92
    assert (report.count("| AL_"), report.count("### Search")) == (24, 4)
    assert {"roc-no-dr-dr.svg", "active-learning.svg"} <= set(os.listdir(tmp_path))
