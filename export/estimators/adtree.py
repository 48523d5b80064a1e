"""The alternating decision tree of Freund and Mason."""

from typing import Any

import numpy as np
from onnx import TensorProto

from appliance.common.arrays import Bools, Floats
from export.estimators.base import BinaryClassifier, op

_CUTS = 24  # thresholds tried for each feature


class AlternatingDecisionTree(BinaryClassifier):
    """Each boosting round hangs one test under one prediction node. A case sums every node that it reaches."""

    def __init__(self, rounds: int = 20) -> None:
        self.rounds = rounds

    def _fit(self, x: Floats, signs: Floats) -> None:
        cuts = np.quantile(x, np.linspace(0, 1, _CUTS + 2)[1:-1], axis=0, method="lower").T
        # Halfway to the next value, so that rounding to single precision cannot move a case across.
        following = np.array(
            [
                np.where(column > own[:, None], column, column.max() + 1).min(axis=1)
                for column, own in zip(x.T, cuts, strict=True)
            ]
        )
        thresholds, features = ((cuts + following) / 2).ravel(), np.repeat(np.arange(x.shape[1]), _CUTS)
        passes = (x[:, features] < thresholds).astype(float)
        weights, reached = np.ones(len(x)), [np.ones(len(x), bool)]
        paths, tests, values = [np.zeros(self.rounds)], [], []

        def add_node(cases: Bools) -> None:
            value = 0.5 * np.log((weights[cases & (signs > 0)].sum() + 1) / (weights[cases & (signs < 0)].sum() + 1))
            weights[cases] *= np.exp(-value * signs[cases])
            values.append(value)

        add_node(reached[0])
        for step in range(self.rounds):
            ill, well = (np.array(reached) * weights * (signs == sign) for sign in (1, -1))
            ill_yes, well_yes = ill @ passes, well @ passes
            ill_all, well_all = ill.sum(axis=1, keepdims=True), well.sum(axis=1, keepdims=True)
            mixed = np.sqrt(ill_yes * well_yes) + np.sqrt(np.maximum((ill_all - ill_yes) * (well_all - well_yes), 0))
            parent, test = np.unravel_index(
                (2 * mixed - ill_all - well_all).argmin(), mixed.shape
            )  # their Z, less a constant
            tests.append(test)
            for answer in (1, -1):
                reached.append(reached[parent] & (passes[:, test] == (answer == 1)))
                paths.append(paths[parent] + answer * np.eye(self.rounds)[step])
                add_node(reached[-1])
        self.features_, self.thresholds_ = features[tests].astype(np.int64), thresholds[tests]
        # A path holds +1 for each test that must pass on the way to its node, and -1 for each that must fail.
        self.paths_, self.values_ = np.array(paths).T, 2 * np.array(values)
        self.needed_ = (self.paths_ > 0).sum(axis=0) - 0.5

    def _log_odds(self, x: Floats) -> Floats:
        reached = (x[:, self.features_] < self.thresholds_) @ self.paths_ > self.needed_
        return np.asarray(reached @ self.values_)

    def _log_odds_onnx(self, x: Any) -> Any:
        passed = op(
            "Cast", op("Less", op("Gather", x, self.features_, axis=1), self.thresholds_), to=TensorProto.DOUBLE
        )
        reached = op("Cast", op("Greater", op("MatMul", passed, self.paths_), self.needed_), to=TensorProto.DOUBLE)
        return op("MatMul", reached, self.values_[:, None])
