"""A stand-in for Antal and Hajdu's pattern classifier, which their paper does not describe."""

from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics.pairwise import euclidean_distances

from appliance.common.arrays import Floats
from export.estimators.base import BinaryClassifier, op, squared_distances_onnx


class PatternClassifier(BinaryClassifier):
    """The class of the nearest prototype. The prototypes are each class's k-means centres."""

    def __init__(self, prototypes: int = 6, random_state: int | None = 0) -> None:
        self.prototypes, self.random_state = prototypes, random_state

    def _fit(self, x: Floats, signs: Floats) -> None:
        classes = [x[signs == sign] for sign in (-1, 1)]
        fits = [
            KMeans(min(self.prototypes, len(np.unique(own, axis=0))), random_state=self.random_state).fit(own)
            for own in classes
        ]
        self.centres_ = [fit.cluster_centers_ for fit in fits]
        self.spread_ = float(sum(fit.inertia_ for fit in fits) / len(x) + 1e-6)

    def _log_odds(self, x: Floats) -> Floats:
        well, ill = (euclidean_distances(x, centres, squared=True).min(axis=1) for centres in self.centres_)
        return np.asarray((well - ill) / self.spread_)

    def _log_odds_onnx(self, x: Any) -> Any:
        well, ill = (op("ReduceMin", squared_distances_onnx(x, centres), axes=[1]) for centres in self.centres_)
        return op("Div", op("Sub", well, ill), self.spread_)
