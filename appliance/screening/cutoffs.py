"""Where the referable score is cut into routine, review and refer: by the bundle, or by a camera's calibration."""

from typing import NamedTuple

import numpy as np

from appliance.common.arrays import Bools, Floats
from appliance.protocol.manifest import Decision, Section
from appliance.screening.fusion import logit


class Standing(NamedTuple):
    """For each case, in the bundle's logits: the ensemble's score, and how far a quorum of the committee goes."""

    score: Floats
    highest: Floats  # a quorum says at least this
    lowest: Floats  # a quorum says at most this


class Cutoffs(Section):
    """In the bundle's logits. Between `clear` and `refer`, a doctor decides whatever the committee says."""

    threshold: float
    clear: float
    refer: float
    margin_routine: float = 0
    margin_refer: float = 0

    @classmethod
    def of(cls, decision: Decision) -> Cutoffs:
        threshold = float(logit(decision.threshold))
        return cls(
            threshold=threshold,
            clear=threshold,
            refer=threshold,
            margin_routine=decision.margin_routine,
            margin_refer=decision.margin_refer,
        )

    def moved(self, clear: float, refer: float) -> Cutoffs:
        """The line for clearing and the line for referring, each raised by so many logits with the committee's."""
        middle = min(refer, (clear + refer) / 2)
        return Cutoffs(
            clear=round(self.clear + min(clear, refer), 3),
            threshold=round(self.threshold + middle, 3),
            refer=round(self.refer + refer, 3),
            margin_routine=round(self.margin_routine + middle - clear, 3),
            margin_refer=round(self.margin_refer + refer - middle, 3),
        )

    def clears_no_more_than(self, other: Cutoffs) -> bool:
        own, others = (round(one.threshold - one.margin_routine, 2) for one in (self, other))
        return self.clear <= other.clear and own <= others

    def positive(self, standing: Standing) -> Bools:
        return standing.score >= self.threshold

    def doubt(self, standing: Standing) -> Floats:
        """Above 0, a quorum backs the ensemble by less than the margin."""
        return np.where(
            self.positive(standing),
            self.margin_refer - (standing.lowest - self.threshold),
            self.margin_routine - (self.threshold - standing.highest),
        )

    def disputed(self, standing: Standing) -> Bools:
        borderline = (standing.score >= self.clear) & (standing.score < self.refer)
        return borderline | (self.doubt(standing) > 0)
