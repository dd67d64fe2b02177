"""`fit_anchors` as a scikit-learn estimator."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from anchorprep.arrays import Floats, Indices
from anchorprep.boxes import best_anchors
from anchorprep.clustering.kmeans import fit_anchors
from anchorprep.clustering.objectives import objective_named
from anchorprep.errors import InputError


class IoUKMeans(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """k-means on (N, 2) widths and heights with the distance 1 − IoU.

    After `fit`, `cluster_centers_` holds the (n_clusters, 2) anchors by area, and `labels_` each box's anchor.
    """

    def __init__(
        self, n_clusters: int = 9, *, objective: str = "iou", random_state: int | np.random.RandomState | None = 0
    ) -> None:
        self.n_clusters = n_clusters
        self.objective = objective
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        state = self.random_state
        seed = int(state if isinstance(state, int | np.integer) else check_random_state(state).randint(2**31 - 1))
        self.cluster_centers_ = fit_anchors(
            self._validated(X, reset=True),
            self.n_clusters,
            seed=seed,
            objective=self.objective,
            sample_weight=sample_weight,
        )
        self.labels_ = self.predict(X)
        return self

    def predict(self, X: ArrayLike) -> Indices:
        """Each box's best anchor."""
        return self._best(X)[0].astype(np.intp)

    def score(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """The objective: by default the mean best IoU, from 0 to 1."""
        return float(np.average(self._best(X)[1], weights=None if sample_weight is None else np.asarray(sample_weight)))

    def _validated(self, X: ArrayLike, reset: bool) -> Floats:
        try:
            rows: Floats = validate_data(self, X, reset=reset)
        except ValueError as error:
            raise InputError(str(error)) from None
        return rows

    def _best(self, X: ArrayLike) -> tuple[Indices, Floats]:
        check_is_fitted(self)
        shapes = self._validated(X, reset=False).astype(np.float64).T
        if not (shapes > 0).all():
            raise InputError("every width and height must be positive")
        return best_anchors(shapes, self.cluster_centers_.T, objective_named(self.objective).similarity)
