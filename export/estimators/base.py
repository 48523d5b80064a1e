"""What the two-class estimators share: scikit-learn's contract, and the end of their ONNX graphs."""

from typing import Any, Self

import numpy as np
from onnx import TensorProto
from scipy.special import expit
from skl2onnx import update_registered_converter
from skl2onnx.algebra import onnx_ops
from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from appliance.common.arrays import Floats

OPSET = 17  # onnx's default is newer than onnxruntime's


def op(name: str, *inputs: Any, **attributes: Any) -> Any:
    """An ONNX node. Python floats and numpy arrays become constants."""
    operands = [np.array([value]) if isinstance(value, float) else value for value in inputs]
    return getattr(onnx_ops, f"Onnx{name}")(*operands, op_version=OPSET, **attributes)


def squared_distances_onnx(x: Any, centres: Floats) -> Any:
    own = op("ReduceSumSquare", x, axes=[1])
    return op("Add", op("Add", op("MatMul", x, -2 * centres.T), own), (centres**2).sum(axis=1))


class BinaryClassifier(ClassifierMixin, BaseEstimator):
    """A subclass gives `_fit`, and its log odds twice: in numpy, and as an ONNX column of doubles."""

    def _fit(self, x: Floats, signs: Floats) -> None:
        raise NotImplementedError

    def _log_odds(self, x: Floats) -> Floats:
        raise NotImplementedError

    def _log_odds_onnx(self, x: Any) -> Any:
        raise NotImplementedError

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        flags = {"zipmap": [True, False], "nocl": [True, False], "output_class_labels": [False], "raw_scores": [False]}
        update_registered_converter(
            cls, f"Fundusbox{cls.__name__}", calculate_linear_classifier_output_shapes, _convert, options=flags
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        if (kind := type_of_target(y, input_name="y")) != "binary":
            raise ValueError(f"Only binary classification is supported. The type of the target is {kind}.")
        self.classes_, indices = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("Two classes are needed; y has one class.")
        self._fit(X, 2.0 * indices - 1)
        return self

    def decision_function(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self._log_odds(validate_data(self, X, dtype=np.float64, reset=False))

    def predict_proba(self, X: Any) -> Floats:
        log_odds = self.decision_function(X)
        return np.column_stack([expit(-log_odds), expit(log_odds)])

    def predict(self, X: Any) -> Any:
        positive = self.decision_function(X) > 0
        return self.classes_[positive.astype(int)]


def _convert(scope: Any, operator: Any, container: Any) -> None:
    estimator, (label, probabilities) = operator.raw_operator, operator.outputs
    log_odds = op(
        "Cast", estimator._log_odds_onnx(op("Cast", operator.inputs[0], to=TensorProto.DOUBLE)), to=TensorProto.FLOAT
    )
    both = op("Sigmoid", op("Mul", log_odds, np.array([[-1, 1]], np.float32)), output_names=[probabilities])
    winner = op(
        "Gather", estimator.classes_.astype(np.int64), op("ArgMax", both, axis=1, keepdims=0), output_names=[label]
    )
    both.add_to(scope, container)
    winner.add_to(scope, container)
