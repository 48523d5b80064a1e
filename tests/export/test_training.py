import csv
import os
import shutil

import numpy as np
import pytest
from distributed import LocalCluster

from appliance import Screener
from appliance.screening.bundle import Bundle
from appliance.screening.fusion import RULES
from export import fitting, metrics, retraining, training
from export.extraction import Detectors, Workers, extract
from export.metrics import Estimate
from export.public_data import graded_photos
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


def test_new_cases_are_weighted_by_their_chance_of_being_sent():
    base = training.read_table(Bundle("default"))
    joined = retraining.add_cases(base, base[:200].assign(weight=[1, 20] * 100))
    new = joined["weight"][len(base) :].to_numpy()
    assert (new[1] / new[0], new.sum() / joined["weight"].sum()) == pytest.approx((20, 0.5))
    assert not set(joined["group"][: len(base)]) & set(joined["group"][len(base) :])


@pytest.mark.parametrize(
    ("worse", "cause"),
    [
        (None, None),
        ("Referable called routine", "misses more"),
        ("Not referable called refer", "false referrals"),
        ("Share review", "budget"),
    ],
)
def test_a_worse_bundle_is_withheld(worse, cause):
    rows = {
        name: [Estimate(*[0.5 * (name == worse)] * 3)] * 3
        for name in ("Referable called routine", "Not referable called refer", "Share review")
    }
    reason = retraining.reason_to_withhold(rows, np.arange(40) < 20, 0.15)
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
