"""The grading network's view of the whole photograph."""

from appliance.detectors.findings import Findings, Toolkit
from appliance.detectors.retina import Retina

SIDE = 512


def detect(retina: Retina, toolkit: Toolkit, findings: Findings) -> None:
    logits = toolkit.models["grader"](retina.lesion_planes(SIDE)[None])[0]
    findings.features |= {f"grader_at_least_{level}": float(logit) for level, logit in enumerate(logits, 1)}
