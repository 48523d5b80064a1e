import hashlib
import json
import os

import numpy as np

from appliance.screening.bundle import Bundle
from export import training
from export.extraction import Detectors
from tests.benchmarks.common import timed, twelve_megapixels


def retrain(rig, count="5000"):
    """Full-size files, whose cached features are rows of the bundle's own table with noise added."""
    bundle, rng, photograph = Bundle("default"), np.random.default_rng(0), twelve_megapixels()[0].read_bytes()
    table = training.read_table(bundle).sample(int(count), replace=True, random_state=0)
    cache, graded, rows = (
        rig.folder / "fundusbox" / Detectors.of(bundle).fingerprint,
        rig.folder / "graded",
        ["image,grade,patient"],
    )
    cache.mkdir(parents=True)
    graded.mkdir()
    for number, row in enumerate(table.to_dict("records")):
        (graded / f"{number}.jpg").write_bytes(content := photograph + b"%d" % number)
        features = {name: row[name] + rng.normal(0, 0.3) for name in bundle.manifest.features}
        (cache / f"{hashlib.sha256(content).hexdigest()}+0.json").write_text(
            json.dumps({"features": features, "descriptors": {}})
        )
        rows.append(f"{number},{row['grade']},{number // 4}")
    (graded / "labels.csv").write_text("\n".join(rows))
    seconds, memory, printed = timed(
        "fundusbox-export",
        "retrain",
        graded,
        "--out",
        rig.folder / "out",
        env=os.environ | {"XDG_CACHE_HOME": str(rig.folder)},
    )
    print(f"{printed}\n{count} cases: {seconds:.0f} s, {memory:.0f} MB")
