import math

import pytest

from appliance.detectors.retina import Retina
from appliance.screening.triage import triage
from deploy.synthetic import with_lesions


@pytest.mark.parametrize(("pixels", "reason"), [(0, "referable_dr"), (15, "referable_dr"), (3000, "macular_oedema")])
def test_severe_disease_is_called_oedema_only_with_exudates_near_the_fovea(screener, pixels, reason):
    findings = screener.bundle.examine(Retina.from_frame(with_lesions(80)))
    findings.features |= {"log_exudates_near_fovea": math.log1p(pixels), "haemorrhages_best_4": 12}
    assert triage(screener.bundle, findings).reason == reason
