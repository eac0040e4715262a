"""Each bound against leaving every row out in turn, with LIBSVM doing the refits."""

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from sklearn.datasets import make_blobs
from sklearn.svm import SVC

from attractor_models.bounds.generalization import leave_one_out, square_radius, square_spans
from attractor_models.classifiers.svm import SVM
from attractor_models.classifiers.svm.gram import Gram
from attractor_models.classifiers.svm.kernels import Kernel
from attractor_models.run import Run


def blobs(rows, classes, spread, seed):
    x, y = make_blobs(rows, 4, centers=classes, cluster_std=spread, center_box=(-2, 2), random_state=seed)
    return x.astype(np.float32), y


def bounds(x, y, **fields):
    svm = SVM(tol=1e-6, **fields)
    svm.fit(torch.tensor(x), torch.tensor(y), Run())
    return leave_one_out(svm, (torch.tensor(x), y), Run())


def mistakes(x, y, **fields):
    others = ~np.eye(len(x), dtype=bool)
    return sum(SVC(**fields).fit(x[rest], y[rest]).predict(x[~rest])[0] != y[~rest][0] for rest in others)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "fields",
    [
        {"gamma": 0.2, "C": 0.3},
        {"gamma": 0.2, "C": 3},
        {"kernel": "linear", "C": 0.5},
        {"kernel": "poly", "gamma": 0.2, "degree": 2, "coef0": 1},
    ],
    ids=str,
)
def test_soft_margin_bounds_hold(fields, classes, seed):
    x, y = blobs(60, classes, 1.3, seed)
    found, truth = bounds(x, y, **fields), mistakes(x, y, **fields)
    assert truth <= found.xi_alpha <= found.support_vectors


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("fields", [{"gamma": 0.2, "C": 3}, {"gamma": 1.0, "C": 100}], ids=str)
def test_the_span_estimate_is_near_where_many_support_vectors_are_free(fields, classes):
    x, y = blobs(200, classes, 1.5, 0)
    assert bounds(x, y, **fields).span == pytest.approx(mistakes(x, y, **fields), abs=0.04 * len(x))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("spread", [0.2, 1.3])
def test_the_radius_margin_bound_holds_under_a_hard_margin(spread, classes, seed):
    x, y = blobs(45, classes, spread, seed)
    assert mistakes(x, y, gamma=0.3, C=1e5) <= bounds(x, y, gamma=0.3, C=1e5).radius_margin


def test_two_points_meet_the_radius_margin_formula():
    found = bounds(np.float32([[1, 1], [4, 5]]), np.arange(2), kernel="linear", C=10)
    assert (found.radius, found.radius_margin) == pytest.approx((2.5, 4))


def test_bounds_whose_conditions_fail_are_withheld():
    x, y = blobs(60, 2, 3.0, 0)
    assert bounds(x, y, C=1).radius_margin is None
    indefinite = bounds(x, y, kernel="sigmoid")
    assert (indefinite.xi_alpha, indefinite.radius_margin, indefinite.span) == (None, None, None)


@pytest.mark.parametrize("rows", [30, 1500])
def test_the_ball_is_the_smallest(rows):
    x = np.random.default_rng(0).normal(3, 1, (rows, 3)).astype(np.float32)
    inside = {"type": "ineq", "fun": lambda ball: ball[3] - np.square(x - ball[:3]).sum(1)}
    expected = minimize(lambda ball: ball[3], [3, 3, 3, 50], constraints=inside).fun
    found = square_radius(Gram.of(Kernel(type="linear"), torch.tensor(x)), Run())
    assert found == pytest.approx(expected, rel=1e-3)


def test_a_span_is_the_distance_to_the_affine_hull():
    x, free = np.random.default_rng(0).normal(size=(9, 7)).astype(np.float32), np.arange(9) < 5
    spans = square_spans(Gram.of(Kernel(type="linear"), torch.tensor(x)).precise(), free)
    for row in range(9):
        hull = x[free & (np.arange(9) != row)].astype(float)
        assert spans[row] == pytest.approx(np.linalg.lstsq((hull[1:] - hull[0]).T, x[row] - hull[0])[1][0])
