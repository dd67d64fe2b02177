import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from anchorprep import IoUKMeans, fit_anchors


def test_a_clone_gives_what_fit_anchors_gives():
    wh, weight = np.random.default_rng(0).uniform(5, 200, (150, 2)), np.arange(150) % 3
    model = clone(IoUKMeans(n_clusters=4, random_state=7)).fit(wh, sample_weight=weight)
    np.testing.assert_array_equal(model.cluster_centers_, fit_anchors(wh, 4, seed=7, sample_weight=weight))
    np.testing.assert_array_equal(model.labels_, model.predict(wh))


def test_predict_and_score_by_hand():
    model = IoUKMeans(2).fit([[100, 100], [10, 10]])
    assert model.predict([[90, 100], [5, 10]]).tolist() == [1, 0]
    assert model.score([[90, 100], [5, 10]], sample_weight=[3, 1]) == pytest.approx(0.8, abs=1e-5)


def test_predict_needs_a_fit():
    with pytest.raises(NotFittedError):
        IoUKMeans().predict([[1, 1]])
