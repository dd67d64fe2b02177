from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anchorprep import InputError, fit_anchors
from anchorprep.boxes import best_anchors
from anchorprep.clustering.bins import bin_shapes
from anchorprep.clustering.kmeans import euclidean_means, iou_means
from anchorprep.clustering.objectives import objective_named
from anchorprep.fitting.sizes_ratios import fit_pyramid


def shapes(count, seed=0):
    random = np.random.default_rng(seed)
    return np.exp(random.normal(4, 0.9, (count, 1)) + random.normal(0, 0.35, (count, 2)))


def ious(wh, anchors):
    shared = np.minimum(wh[:, None], anchors).prod(axis=2)
    return shared / (wh.prod(axis=1)[:, None] + anchors.prod(axis=1) - shared)


def score(wh, anchors):
    return ious(wh, anchors).max(axis=1).mean()


def test_k_distinct_shapes_are_their_own_anchors_by_area():
    anchors = np.array([[30, 2], [10, 20], [200, 100]])
    np.testing.assert_allclose(fit_anchors(anchors[[2, 0, 0, 1, 2, 2]], 3), anchors, rtol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_it_reaches_the_best_of_an_exhaustive_search(seed):
    wh = shapes(12, seed)
    table = ious(wh, np.array([(w, h) for w in wh[:, 0] for h in wh[:, 1]]))
    best = max(np.maximum(table[:, a], table[:, b]).mean() for a, b in combinations(range(144), 2))
    assert score(wh, fit_anchors(wh, 2)) > best - 2e-4


def test_it_beats_the_textbook_recipes():
    wh = shapes(3000)
    bins = bin_shapes(wh.T)
    assert score(wh, fit_anchors(wh, 5)) > score(wh, iou_means(bins, 5, 0).T) > score(wh, euclidean_means(bins, 5, 0).T)


@pytest.mark.parametrize("count", [100, 80_000])
def test_order_does_not_matter_and_input_is_unchanged(count):
    wh = shapes(count)
    np.testing.assert_array_equal(
        fit_anchors(wh, 4, seed=3), fit_anchors(np.random.default_rng(1).permutation(wh), 4, seed=3)
    )
    np.testing.assert_array_equal(wh, shapes(count))


def test_weighted_equals_repeated():
    wh, weight = shapes(200), np.arange(200) % 4
    np.testing.assert_array_equal(fit_anchors(wh, 4, sample_weight=weight), fit_anchors(wh.repeat(weight, axis=0), 4))


@given(st.lists(st.tuples(*[st.sampled_from([0.01, 1, 2, 3, 50, 51, 9000])] * 2), min_size=1, max_size=30), st.data())
def test_no_cluster_is_empty(pairs, data):
    k, objective = data.draw(st.integers(1, len(set(pairs)))), data.draw(st.sampled_from(["iou", "ratio"]))
    anchors = fit_anchors(pairs, k, objective=objective)
    owner, _ = best_anchors(np.array(pairs, float).T, anchors.T, objective_named(objective).similarity)
    assert np.isfinite(anchors).all() and len(set(owner)) == k


def test_each_objective_wins_on_its_own_measure():
    wh = shapes(2000)
    for own, other in (("iou", "ratio"), ("ratio", "iou")):
        ours, theirs = (fit_anchors(wh, 6, objective=name).T for name in (own, other))
        similarity = objective_named(own).similarity
        assert best_anchors(wh.T, ours, similarity)[1].mean() > best_anchors(wh.T, theirs, similarity)[1].mean()


def test_a_pyramid_is_recovered():
    wh = np.array([(s * f / r**0.5, s * f * r**0.5) for f in (1, 2, 4) for s in (20, 27) for r in (0.4, 3)])
    sizes, ratios = fit_pyramid(bin_shapes(wh.T), np.array([1, 2, 4]), 2, 2, objective_named("iou"), 0)
    np.testing.assert_allclose([*sizes, *ratios], [20, 27, 0.4, 3], rtol=0.01)


@pytest.mark.parametrize(
    ("wh", "k", "message"),
    [
        ([[1, 2], [1, 2], [3, 4]], 3, "only 2 distinct.*k = 3"),
        ([[1, 0]], 1, "positive"),
        ([[1, np.nan]], 1, "finite"),
        ([], 1, "no boxes"),
        ([[1, 2]], 0, "from 1 to 128"),
    ],
)
def test_refusals(wh, k, message):
    with pytest.raises(InputError, match=message):
        fit_anchors(wh, k)
