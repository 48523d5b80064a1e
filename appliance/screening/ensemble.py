"""Features to the ensemble's and the committee's opinion, for one case or a table of them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from appliance.common.arrays import Bools, Floats, Ints
from appliance.detectors.findings import Model
from appliance.protocol.manifest import Decision, Line, Linear, Novelty
from appliance.screening import committee
from appliance.screening.fusion import fuse, logit, sigmoid

Columns = Mapping[str, Floats]  # for each feature or member, a value for each case
_OEDEMA_THRESHOLD = 0.5


@dataclass(frozen=True)
class Opinion:
    referable: Floats
    any_dr: Floats
    severe: Floats
    oedema: Floats | None
    grade: Ints
    positive: Bools  # the ensemble's answer
    votes: Bools  # (cases, committee): who backs it
    doubt: Floats  # above 0, the committee disputes it
    oedema_likely: Bools
    unfamiliar: Bools

    @property
    def disputed(self) -> Bools:
        return (self.doubt > 0) | (self.oedema_likely & ~self.positive)


def stack(columns: Columns, names: list[str]) -> Floats:
    return np.column_stack([columns[name] for name in names])


def calibrated_logit(probability: Floats, line: Line) -> Floats:
    return line[0] * logit(probability) + line[1]


def linear_score(model: Linear, features: Columns) -> Floats:
    return sigmoid(stack(features, list(model.weights)) @ list(model.weights.values()) + model.intercept)


def novelty_distance(novelty: Novelty, features: Columns) -> Floats:
    distance: Floats = np.linalg.norm((stack(features, novelty.features) - novelty.mean) @ novelty.whitening, axis=1)
    return distance


def ask_members(decision: Decision, models: Mapping[str, Model], features: Columns) -> Columns:
    return {
        name: models[name](stack(features, member.features))[:, 1].astype(np.float64)
        for name, member in decision.members.items()
    }


def leanings(decision: Decision, answers: Columns) -> Floats:
    logits = [calibrated_logit(answers[name], decision.members[name].calibration) for name in decision.committee]
    return np.column_stack([own - logit(decision.threshold) for own in logits])


def opine(decision: Decision, answers: Columns, features: Columns) -> Opinion:
    """`answers` holds each member's probability of referable disease."""
    weights = np.array([decision.members[name].weight for name in decision.ensemble])
    fused = fuse(decision.fusion, stack(answers, decision.ensemble), weights)
    referable = sigmoid(calibrated_logit(fused, decision.calibration))
    positive = referable >= decision.threshold
    leaning = leanings(decision, answers)
    margin = np.where(positive, decision.margin_refer, decision.margin_routine)

    any_dr = np.maximum(linear_score(decision.any_dr, features), referable)
    severe = np.minimum(linear_score(decision.severe, features), referable)
    above_moderate = (severe >= 0.5) * (1 + (linear_score(decision.proliferative, features) >= 0.5))
    oedema = linear_score(decision.oedema, features) if decision.oedema else None
    return Opinion(
        referable=referable,
        any_dr=any_dr,
        severe=severe,
        oedema=oedema,
        grade=np.where(positive, 2 + above_moderate, any_dr >= decision.any_dr_threshold),
        positive=positive,
        votes=committee.support(leaning, positive) >= margin[:, None],
        doubt=margin - committee.agreement(leaning, positive, decision.quorum),
        oedema_likely=np.zeros_like(positive) if oedema is None else oedema >= _OEDEMA_THRESHOLD,
        unfamiliar=novelty_distance(decision.novelty, features) > decision.novelty.limit,
    )
