"""The kernel extreme learning machine, and its bagged form (Zhang and An, sections 3.2 and 3.3)."""

from functools import reduce
from itertools import cycle, islice
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils import check_random_state, resample

from appliance.common.arrays import Floats
from export.estimators.base import BinaryClassifier, op, squared_distances_onnx
from export.estimators.elm import STEEPNESS

KERNELS = ("poly", "rbf", "mlp")
_MLP_OFFSET = -0.5  # the paper's negative q


class KELM(BinaryClassifier):
    """f(x) = k(x, X) (I / C + K)^-1 t. `gamma` is divided by the number of features."""

    def __init__(self, kernel: str = "rbf", C: float = 10.0, gamma: float = 0.5, degree: int = 2) -> None:
        self.kernel, self.C, self.gamma, self.degree = kernel, C, gamma, degree

    def _kernel(self, x: Floats) -> Floats:
        metric, offset = ("sigmoid", _MLP_OFFSET) if self.kernel == "mlp" else (self.kernel, 1)
        matrix: Floats = pairwise_kernels(
            x, self.support_, metric, filter_params=True, gamma=self.gamma_, degree=self.degree, coef0=offset
        )
        return matrix

    def _fit(self, x: Floats, signs: Floats) -> None:
        if self.kernel not in KERNELS:
            raise ValueError(f"kernel must be one of {KERNELS}")
        self.support_, self.gamma_ = x.copy(), float(self.gamma / x.shape[1])
        self.alpha_ = np.linalg.solve(self._kernel(x) + np.eye(len(x)) / self.C, signs)

    def _log_odds(self, x: Floats) -> Floats:
        return np.asarray(self._kernel(x) @ (STEEPNESS * self.alpha_))

    def _log_odds_onnx(self, x: Any) -> Any:
        if self.kernel == "rbf":
            kernel = op("Exp", op("Mul", squared_distances_onnx(x, self.support_), -self.gamma_))
        else:
            dot = op("MatMul", x, self.gamma_ * self.support_.T)
            kernel = (
                op("Tanh", op("Add", dot, _MLP_OFFSET))
                if self.kernel == "mlp"
                else op("Pow", op("Add", dot, 1.0), float(self.degree))
            )
        return op("MatMul", kernel, STEEPNESS * self.alpha_[:, None])


class BaggedKELM(BinaryClassifier):
    """KELMs of different kernels and parameters, each on its own bootstrap sample.

    They vote, as in the paper, or with `vote=False` their outputs are averaged, which gives a finer
    score. `max_samples` bounds the cubic cost of fitting, and the size of the model.
    """

    def __init__(
        self, size: int = 9, C: float = 10.0, vote: bool = True, max_samples: int = 500, random_state: int | None = 0
    ) -> None:
        self.size, self.C, self.vote, self.max_samples, self.random_state = size, C, vote, max_samples, random_state

    def _fit(self, x: Floats, signs: Floats) -> None:
        rng = check_random_state(self.random_state)
        self.members_ = []
        for kernel in islice(cycle(KERNELS), self.size):
            # The MLP kernel is not positive definite; it is stable only where it is nearly linear.
            gamma = {"poly": 0.15, "rbf": 0.15, "mlp": 0.01}[kernel] * 2 ** rng.uniform(-1, 1)
            sample = resample(x, signs, n_samples=min(len(x), self.max_samples), stratify=signs, random_state=rng)
            member = KELM(kernel, self.C * 2 ** rng.uniform(-1, 1), gamma)
            member._fit(*sample)
            self.members_.append(member)

    def _log_odds(self, x: Floats) -> Floats:
        outputs = np.array([member._log_odds(x) for member in self.members_])
        return np.asarray(np.mean(STEEPNESS * np.sign(outputs) if self.vote else outputs, axis=0))

    def _log_odds_onnx(self, x: Any) -> Any:
        outputs = [member._log_odds_onnx(x) for member in self.members_]
        if self.vote:
            outputs = [op("Mul", op("Sign", output), STEEPNESS) for output in outputs]
        return op("Div", reduce(lambda total, output: op("Add", total, output), outputs), float(self.size))
