"""The grading network's view of the whole photograph."""

from appliance.detectors.findings import Findings, Toolkit
from appliance.detectors.retina import Retina

SIDE = 512
# In the order of the network's logits. A format 1 bundle has no last one.
FEATURES = (*(f"grader_at_least_{level}" for level in (1, 2, 3, 4)), "grader_other")


def detect(retina: Retina, toolkit: Toolkit, findings: Findings) -> None:
    logits = toolkit.models["grader"](retina.lesion_planes(SIDE)[None])[0]
    findings.features |= zip(FEATURES, logits.tolist(), strict=False)
