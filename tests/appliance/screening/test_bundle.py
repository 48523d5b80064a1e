import json
import os
import shutil
import subprocess
import sys

import pytest

from appliance import Screener
from appliance.capture.names import Identity
from appliance.detectors.retina import Retina
from appliance.protocol.manifest import BundleError
from appliance.screening.bundle import SHIPPED, Bundle
from deploy.synthetic import jpeg, sample, with_lesions
from tests.support.processes import ROOT


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(SHIPPED / "default", tmp_path / "bundle")


def edit(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda manifest: manifest["known_answers"]["grader"]["expected"].reverse(), "known answers"),
        (lambda manifest: manifest["files"].update({"lesions.onnx": "0" * 64}), "altered"),
        (lambda manifest: manifest.update(format=3), "incompatible: format"),
        (lambda manifest: manifest.update(detectors_revision=0), "revision 0"),
        (lambda manifest: manifest["detectors"].append("os"), "lacks: os"),
        (lambda manifest: manifest["files"].update({"../x": "0"}), "incompatible"),
    ],
)
def test_a_bad_bundle_is_refused_with_the_cause(copy, change, cause):
    edit(copy, change)
    with pytest.raises(BundleError, match=cause):
        Bundle(copy)


@pytest.mark.parametrize(
    "change", [lambda planes: planes * 0.5, lambda planes: planes[::-1].copy()], ids=["scale", "order"]
)
def test_a_change_to_the_networks_input_refuses_the_bundle(monkeypatch, change):
    sound = Retina.lesion_planes
    monkeypatch.setattr(Retina, "lesion_planes", lambda retina, side: change(sound(retina, side)))
    with pytest.raises(BundleError, match="known picture"):
        Bundle("default")


def test_a_format_1_bundle_keeps_giving_its_scores(released):
    """The expected scores are those that the release which wrote format 1 gave."""
    screener = Screener(released / "appliance/bundles/default")
    assert screener.bundle.manifest.format == 1
    for rgb, any_dr, referable in (
        (sample(), 0.14778, 0.01856),
        (with_lesions(8, 0.5), 0.73309, 0.39204),
        (with_lesions(40), 0.99189, 0.98499),
    ):
        scores = screener.screen_bytes(jpeg(rgb), Identity()).verdict.scores
        assert (scores.any_dr, scores.referable) == pytest.approx((any_dr, referable), abs=2e-3)


def test_the_shipped_bundles_fit_in_25_mb_and_are_not_tuned_for_sensitivity_alone():
    assert sum(path.stat().st_size for path in SHIPPED.rglob("*")) <= 25e6
    assert "sensitivity" not in {Bundle(name).manifest.recipe.energy for name in ("default", "paper")}


@pytest.mark.parametrize("module", ["appliance.daemon", "export.members"])
def test_telemetry_is_off_before_onnxruntime_loads(module):
    script = f"""
import os, sys
seen = []
sys.addaudithook(lambda event, args: event == "import" and args[0] == "onnxruntime" and seen.append(os.environ.get("ORT_DISABLE_TELEMETRY")))
import {module}
print(seen[0])"""
    assert (
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"ORT_DISABLE_TELEMETRY": "0"}, cwd=ROOT, text=True
        )
        == "1\n"
    )


def test_a_loaded_bundle_starts_no_thread_and_its_memory_stays_flat():
    script = """
import psutil, appliance
from appliance.common.memory import give_back_freed_memory
from appliance.capture.names import Identity
from tests.support.pictures import photograph
data, me = photograph(), psutil.Process()
import appliance.screener
threads, screener, sizes = me.num_threads(), appliance.Screener(), []
for _ in range(12):
    screener.screen_bytes(data, Identity())
    give_back_freed_memory()
    sizes.append(me.memory_info().rss / 1e6)
print(me.num_threads() - threads, max(sizes[6:]) - max(sizes[:6]))"""
    threads, growth = map(float, subprocess.check_output([sys.executable, "-c", script], cwd=ROOT).split())
    assert threads == 0
    assert growth < 20
