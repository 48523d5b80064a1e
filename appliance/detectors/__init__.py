"""Photograph to findings: one file for each component."""

from collections.abc import Iterable
from importlib import import_module

from appliance.detectors.findings import Findings, Toolkit
from appliance.detectors.retina import Retina

# Raise this when a detector's output changes: cached features and bundles fitted to the old output are then refused.
REVISION = 1
# Each module has `detect(retina, toolkit, findings)`, and may read what those before it found.
DETECTORS = {
    name.rpartition(".")[2]: f"{__name__}.{name}"
    for name in (
        "appearance",
        "paper.vessels",
        "paper.quality",
        "paper.prescreening",
        "paper.am_fm",
        "paper.optic_disc",
        "paper.macula",
        "survey",
        "paper.microaneurysms",
        "paper.exudates",
        "lesions",
        "close_look",
        "grader",
        "oedema",
    )
}


def run_detectors(names: Iterable[str], retina: Retina, toolkit: Toolkit, findings: Findings | None = None) -> Findings:
    findings, wanted = findings or Findings(), set(names)
    for name, module in DETECTORS.items():
        if name in wanted:
            import_module(module).detect(retina, toolkit, findings)
    return findings
