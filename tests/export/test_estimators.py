import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.utils.estimator_checks import check_estimator

from appliance.common.errors import UserError
from export import members
from export.estimators.adtree import AlternatingDecisionTree
from export.estimators.elm import ACTIVATIONS, ELM
from export.estimators.kelm import KELM, KERNELS, BaggedKELM
from export.estimators.pattern import PatternClassifier
from export.papers.reproduce import read_debrecen

X, Y = make_classification(300, 8, class_sep=1.5, random_state=0)


@pytest.mark.parametrize(
    "estimator", [ELM(), KELM(), BaggedKELM(), AlternatingDecisionTree(), PatternClassifier()], ids=str
)
def test_scikit_learns_own_checks(estimator):
    assert not [
        result for result in check_estimator(estimator, on_skip=None, on_fail=None) if result["status"] == "failed"
    ]


@pytest.mark.parametrize(
    "estimator", [*(ELM(activation=name) for name in ACTIVATIONS), *(KELM(name, 1, 0.1) for name in KERNELS)], ids=str
)
def test_every_activation_and_kernel_learns_and_converts(estimator):
    model = members.scaled(estimator).fit(X[:200], Y[:200])
    assert model.score(X[200:], Y[200:]) > 0.8
    assert members.convert("model", model, X)


@pytest.mark.parametrize("name", members.CLASSIFIERS)
def test_every_member_passes_onnx_parity_on_real_features(data, name):
    x, truth = read_debrecen(data / "debrecen/messidor_features.arff")
    model = members.fit(members.CLASSIFIERS[name](), x[:700], truth[:700].astype(int), np.linspace(0.5, 1.5, 700))
    assert members.convert(name, model, x)


def test_a_member_whose_onnx_differs_is_refused(monkeypatch):
    model = members.scaled(ELM()).fit(X, Y)
    monkeypatch.setattr(ELM, "_log_odds", lambda self, x: self._hidden(x) @ self.beta_)
    with pytest.raises(UserError, match="export refused"):
        members.convert("elm", model, X)


def test_kelm_solves_the_papers_equation():
    model, kernel = KELM("poly", C=2, gamma=1).fit([[0.0], [1.0]], [0, 1]), np.array([[1, 1], [1, 4]])
    assert (kernel + np.eye(2) / 2) @ model.alpha_ == pytest.approx([-1, 1])


def test_the_alternating_tree_nests_its_tests():
    x = np.random.default_rng(0).random((400, 2))
    y = (x[:, 0] > 0.3) ^ (x[:, 1] > 0.6)  # no sum of single tests gives this
    assert AlternatingDecisionTree(6).fit(x, y).score(x, y) > 0.93
