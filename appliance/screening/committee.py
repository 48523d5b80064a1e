"""Query by committee (Zhang and An): the members approve the ensemble's answer, or ask a doctor."""

import numpy as np

from appliance.common.arrays import Bools, Floats


def support(leanings: Floats, ensemble: Bools) -> Floats:
    """How firmly each member (last axis) sides with the ensemble.

    A leaning is a member's logit less the logit of the decision threshold.
    """
    firmness: Floats = np.where(ensemble[..., None], leanings, -leanings)
    return firmness


def agreement(leanings: Floats, ensemble: Bools, quorum: int) -> Floats:
    """The support of the member who completes a quorum of doubters. Under the margin, the case is disputed."""
    return np.sort(support(leanings, ensemble), axis=-1)[..., quorum - 1]
