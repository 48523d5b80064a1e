"""Every classifier that can sit in a bundle, by name, and its conversion to ONNX."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from skl2onnx import to_onnx
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import has_fit_parameter

from appliance.common.arrays import Floats, Ints
from appliance.common.errors import UserError
from appliance.screening.onnx_model import OnnxModel
from export.estimators.adtree import AlternatingDecisionTree
from export.estimators.base import OPSET
from export.estimators.elm import ELM
from export.estimators.kelm import KELM, BaggedKELM
from export.estimators.pattern import PatternClassifier

_PARITY = 2e-3


def scaled(classifier: Any) -> Pipeline:
    return make_pipeline(StandardScaler(), classifier)


def _svm(**options: Any) -> Pipeline:
    # The calibrator goes inside the pipeline: around one, skl2onnx converts it wrongly and says nothing.
    return scaled(CalibratedClassifierCV(SVC(**options), cv=3, ensemble=False))


# Trees get no scaler: its rounding in single precision would move cases across their thresholds.
CLASSIFIERS: dict[str, Callable[[], Pipeline]] = {
    "alternating_decision_tree": lambda: make_pipeline(AlternatingDecisionTree()),
    "knn": lambda: scaled(KNeighborsClassifier(21)),
    "adaboost": lambda: make_pipeline(AdaBoostClassifier(n_estimators=60, random_state=0)),
    "mlp": lambda: scaled(MLPClassifier((12,), solver="lbfgs", alpha=3, max_iter=120, random_state=0)),
    "naive_bayes": lambda: scaled(GaussianNB(var_smoothing=1e-2)),
    "random_forest": lambda: make_pipeline(RandomForestClassifier(60, min_samples_leaf=5, max_depth=9, random_state=0)),
    "svm": lambda: _svm(C=10, gamma=0.01),
    "pattern": lambda: scaled(PatternClassifier()),
    "cart": lambda: make_pipeline(DecisionTreeClassifier(max_depth=5, min_samples_leaf=10, random_state=0)),
    "linear_svm": lambda: _svm(kernel="linear"),
    "mlp_svm": lambda: _svm(kernel="sigmoid", C=10, gamma=0.005, coef0=-0.5),
    "elm": lambda: scaled(ELM()),
    "kelm": lambda: scaled(KELM(C=1)),
    "bagged_kelm": lambda: scaled(BaggedKELM(C=1, vote=False)),
    "voting_kelm": lambda: scaled(BaggedKELM()),
    "logistic": lambda: scaled(LogisticRegression(C=0.1, max_iter=500)),
}
ANTAL_HAJDU = tuple(CLASSIFIERS)[:8]


def fit(model: Pipeline, x: Floats, y: Ints, weights: Floats | None = None) -> Pipeline:
    """A classifier that takes no weights is given a sample drawn by them."""
    options = {}
    if weights is not None and has_fit_parameter(model[-1], "sample_weight"):
        options[f"{model.steps[-1][0]}__sample_weight"] = weights
    elif weights is not None:
        # Systematic resampling: equal weights give every case once.
        total = np.cumsum(weights)
        drawn = np.searchsorted(total, (np.arange(len(x)) + 0.5) * total[-1] / len(x))
        x, y = x[drawn], y[drawn]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the MLP is stopped early on purpose
        return model.fit(x, y, **options)


def convert(name: str, model: Pipeline, x: Floats) -> bytes:
    """The model as ONNX, refused unless it agrees with its source on the real features `x`."""
    x = x.astype(np.float32)
    opsets = {"": OPSET, "ai.onnx.ml": 3}
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # skl2onnx reads deprecated attributes
        content: bytes = to_onnx(
            model, x[:1], options={id(model[-1]): {"zipmap": False}}, target_opset=opsets
        ).SerializeToString()
    converted = OnnxModel(content)
    output = np.concatenate([converted(rows) for rows in np.array_split(x, len(x) // 200 + 1)])
    gaps = np.abs(output - model.predict_proba(x.astype(np.float64)))[:, 1]
    # Rounding may swap two neighbours that are equally near; that moves one vote, on very few rows.
    neighbours = getattr(model[-1], "n_neighbors", None)
    swapped = neighbours and gaps.max() < 1.01 / neighbours and np.mean(gaps > _PARITY) < 0.005
    if not (gaps.max() <= _PARITY or swapped):
        raise UserError(f"{name}: its ONNX output differs from its source by up to {gaps.max():.3g}; export refused")
    return content
