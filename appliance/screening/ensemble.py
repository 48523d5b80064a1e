"""Features to the ensemble's and the committee's opinion, for one case or a table of them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from appliance.common.arrays import Bools, Floats, Ints
from appliance.detectors.findings import Model
from appliance.protocol.manifest import Decision, Line, Linear, Novelty
from appliance.screening import committee
from appliance.screening.calibration import Calibration
from appliance.screening.cutoffs import Cutoffs, Standing
from appliance.screening.fusion import fuse, logit, sigmoid

Columns = Mapping[str, Floats]  # for each feature or member, a value for each case
_OEDEMA_THRESHOLD = 0.5
_SPECK = 20  # pixels of exudate near the fovea; with no more, even severe DR is not called oedema


@dataclass(frozen=True)
class Opinion:
    standing: Standing
    referable: Floats
    any_dr: Floats
    severe: Floats
    oedema: Floats | None
    grade: Ints
    positive: Bools  # the ensemble's answer
    votes: Bools  # (cases, committee): who backs it
    doubt: Floats  # above 0, the committee disputes it
    disputed: Bools
    oedema_likely: Bools
    urgent: Bools  # likely sight-threatening: severe or proliferative DR, or oedema at the fovea
    unfamiliar: Bools


def as_columns(features: Mapping[str, float]) -> Columns:
    return {name: np.array([value]) for name, value in features.items()}


def stack(columns: Columns, names: list[str]) -> Floats:
    return np.column_stack([columns[name] for name in names])


def calibrated_logit(probability: Floats, line: Line) -> Floats:
    moved: Floats = line[0] * logit(probability) + line[1]
    return moved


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


def opine(decision: Decision, answers: Columns, features: Columns, calibration: Calibration | None = None) -> Opinion:
    """`answers` holds each member's probability of referable disease."""
    cutoffs = calibration.cutoffs if calibration else Cutoffs.of(decision)
    weights = np.array([decision.members[name].weight for name in decision.ensemble])
    score = calibrated_logit(fuse(decision.fusion, stack(answers, decision.ensemble), weights), decision.calibration)
    voices = np.column_stack(
        [calibrated_logit(answers[name], decision.members[name].calibration) for name in decision.committee]
    )
    ranked = np.sort(voices, axis=1)
    standing = Standing(score, highest=ranked[:, -decision.quorum], lowest=ranked[:, decision.quorum - 1])
    positive = cutoffs.positive(standing)
    margin = np.where(positive, cutoffs.margin_refer, cutoffs.margin_routine)

    referable = sigmoid(calibration.slope * score + calibration.offset if calibration else score)
    any_dr = np.maximum(linear_score(decision.any_dr, features), sigmoid(score))
    severe = np.minimum(linear_score(decision.severe, features), sigmoid(score))
    above_moderate = (severe >= 0.5) * (1 + (linear_score(decision.proliferative, features) >= 0.5))
    oedema = linear_score(decision.oedema, features) if decision.oedema else None
    oedema_likely = np.zeros_like(positive)
    if oedema is not None:
        oedema_likely = (oedema >= _OEDEMA_THRESHOLD) & (features["log_exudates_near_fovea"] > np.log1p(_SPECK))
    urgent = (severe >= decision.urgent_threshold) | oedema_likely
    return Opinion(
        standing=standing,
        referable=referable,
        any_dr=np.maximum(any_dr, referable),
        severe=severe,
        oedema=oedema,
        grade=np.where(positive, 2 + above_moderate, any_dr >= decision.any_dr_threshold),
        positive=positive,
        votes=committee.support(voices - cutoffs.threshold, positive) >= margin[:, None],
        doubt=cutoffs.doubt(standing),
        disputed=cutoffs.disputed(standing) | (urgent & ~positive),
        oedema_likely=oedema_likely,
        urgent=urgent,
        unfamiliar=novelty_distance(decision.novelty, features) > decision.novelty.limit,
    )
