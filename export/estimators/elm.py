"""The extreme learning machine (Zhang and An, section 3.2)."""

from typing import Any

import numpy as np
from onnx import TensorProto
from scipy.special import expit
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.utils import check_random_state

from appliance.common.arrays import Floats
from export.estimators.base import BinaryClassifier, op, squared_distances_onnx

ACTIVATIONS = ("sigmoid", "fourier", "hard_limit", "gaussian", "multiquadric")
STEEPNESS = 3.0  # from an output fitted to -1 and +1 to rough log odds


class ELM(BinaryClassifier):
    """One random hidden layer; the output weights are the regularised least-squares solution."""

    def __init__(
        self, hidden: int = 60, activation: str = "sigmoid", C: float = 10.0, random_state: int | None = 0
    ) -> None:
        self.hidden, self.activation, self.C, self.random_state = hidden, activation, C, random_state

    def _fit(self, x: Floats, signs: Floats) -> None:
        if self.activation not in ACTIVATIONS:
            raise ValueError(f"activation must be one of {ACTIVATIONS}")
        rng, width = check_random_state(self.random_state), x.shape[1]
        self.weights_, self.biases_ = rng.normal(size=(self.hidden, width)), rng.uniform(-1, 1, self.hidden)
        if self.activation == "gaussian":
            self.biases_ = np.abs(self.biases_) / width
        elif self.activation != "multiquadric":
            self.weights_ /= np.sqrt(width)
        h = self._hidden(x)
        self.beta_ = np.linalg.solve(h.T @ h + np.eye(self.hidden) / self.C, h.T @ signs)

    def _hidden(self, x: Floats) -> Floats:
        h: Floats
        if self.activation in ("gaussian", "multiquadric"):
            squared = euclidean_distances(x, self.weights_, squared=True)
            h = np.exp(-self.biases_ * squared) if self.activation == "gaussian" else np.sqrt(squared + self.biases_**2)
        else:
            h = x @ self.weights_.T + self.biases_
            h = {"sigmoid": expit, "fourier": np.sin, "hard_limit": lambda z: 1.0 * (z >= 0)}[self.activation](h)
        return h

    def _log_odds(self, x: Floats) -> Floats:
        return np.asarray(self._hidden(x) @ (STEEPNESS * self.beta_))

    def _log_odds_onnx(self, x: Any) -> Any:
        squared, linear = (
            squared_distances_onnx(x, self.weights_),
            op("Add", op("MatMul", x, self.weights_.T), self.biases_),
        )
        hidden = {
            "sigmoid": op("Sigmoid", linear),
            "fourier": op("Sin", linear),
            "hard_limit": op("Cast", op("GreaterOrEqual", linear, 0.0), to=TensorProto.DOUBLE),
            "gaussian": op("Exp", op("Mul", squared, -self.biases_)),
            "multiquadric": op("Sqrt", op("Add", squared, self.biases_**2)),
        }[self.activation]
        return op("MatMul", hidden, STEEPNESS * self.beta_[:, None])
