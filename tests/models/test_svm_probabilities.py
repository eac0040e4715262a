"""Held-out decisions against separate fits of LIBSVM, and the probabilities that are made of them."""

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, TimeSeriesSplit
from sklearn.svm import SVC

from attractor_models.classifiers.one_vs_one import number_pairs
from attractor_models.classifiers.svm import SVM, calibration
from attractor_models.classifiers.svm.folds import choose_folds
from attractor_models.run import Folds, Run
from tests.models.test_svm import digits, fit, table


def assert_folds_agree(rows, features, classes, splitter, device, **fields):
    x, y = table(rows, features, classes)
    weights, splits = np.random.default_rng(0).uniform(0.2, 3, rows), list(splitter.split(x, y))
    run = Run(
        device=device, folds=lambda *_: Folds.of(splits, rows), weights=torch.tensor(weights, device=device)
    )
    model = SVM(probability=True, **fields)
    model.fit(torch.tensor(x, device=device), torch.tensor(y, device=device), run)
    expected = np.full((rows, classes), np.nan)
    for train, held in splits:
        peer = SVC(decision_function_shape="ovo", **fields).fit(x[train], y[train], weights[train])
        pairs = peer.decision_function(x[held]).reshape(len(held), -1) * (-1 if classes == 2 else 1)
        expected[held] = np.take_along_axis(pairs, number_pairs(classes)[y[held]], 1)
    rivals = y[:, None] != np.arange(classes)
    np.testing.assert_allclose(model._found.held_out[rivals], expected[rivals], atol=0.08)
    assert np.nanmean(np.abs(model._found.held_out - expected)[rivals]) < 0.01


@pytest.mark.parametrize("splitter", [StratifiedKFold(3), TimeSeriesSplit(3)], ids=["classes", "time"])
@pytest.mark.parametrize("classes", [2, 4])
def test_folds_decide_as_separate_fits_do(splitter, classes, device):
    assert_folds_agree(240, 8, classes, splitter, device, gamma=0.1, C=3)


@pytest.mark.parametrize(("features", "kernel"), [(8, "rbf"), (40, "rbf"), (8, "linear")])
def test_folds_of_more_than_one_working_set(features, kernel):
    assert_folds_agree(1200, features, 2, StratifiedKFold(2), torch.device("cpu"), gamma=0.02, kernel=kernel)


@pytest.mark.parametrize("classes", [2, 10])
def test_the_log_loss_is_no_worse_than_a_calibrated_svc_s(classes):
    x, y = digits(900)
    model = fit(x[::2], y[::2] % classes, probability=True)
    loaded = SVM(probability=True)
    loaded.load(model.state())
    ours = loaded.answer(torch.tensor(x[1::2]), Run()).probabilities.numpy()
    peer = CalibratedClassifierCV(SVC(), cv=StratifiedKFold(shuffle=True, random_state=0), ensemble=False)
    theirs = peer.fit(x[::2], y[::2] % classes).predict_proba(x[1::2])
    assert ours.sum(1) == pytest.approx(1)
    assert log_loss(y[1::2] % classes, ours) < 1.02 * log_loss(y[1::2] % classes, theirs)


@pytest.mark.parametrize("gap", [0.5, 3, 50])
def test_the_sigmoid_is_the_likeliest(gap):
    random = np.random.default_rng(0)
    decisions, weights = random.normal(size=90) + gap * (np.arange(90) < 20), random.uniform(0.5, 2, 90)
    first, second = weights[:20].sum(), weights[20:].sum()
    targets = np.where(np.arange(90) < 20, (first + 1) / (first + 2), 1 / (second + 2))

    def loss(sigmoid):
        z = sigmoid[0] * decisions + sigmoid[1]
        return -weights @ (targets * log_expit(z) + (1 - targets) * log_expit(-z))

    assert calibration.platt(decisions, 20, weights) == pytest.approx(minimize(loss, [0, 0]).x, abs=1e-3)
    slope, offset = calibration.platt(-decisions, 20, weights)
    assert (slope, expit(offset)) == (0, pytest.approx(np.average(targets, weights=weights)))


def test_pairs_that_agree_give_their_distribution_back():
    shares = np.random.default_rng(0).dirichlet(np.ones(5), 7)
    first, second = np.triu_indices(5, 1)
    decisions = torch.tensor(np.log(shares[:, first] / shares[:, second]).T)
    found = calibration.probabilities(decisions, torch.tensor([[1.0, 0]] * 10).double(), 5)
    np.testing.assert_allclose(found, shares, atol=1e-9)


def test_copies_of_a_row_share_a_fold():
    x, y = table(50)
    holds = choose_folds(torch.tensor(np.tile(x, (2, 1))), np.tile(y, 2), Run()).holds
    assert (holds[:, :50] == holds[:, 50:]).all() and (holds.sum(0) == 1).all() and holds.any(1).all()


def test_a_class_of_one_row_is_reported_as_not_calibrated():
    x, y = table(60)
    y[0] = 2
    model = fit(x, y, probability=True)
    assert "not calibrated for 2 of 3" in model.report().warnings[0]
    assert model.answer(torch.tensor(x), Run()).probabilities.sum(1).numpy() == pytest.approx(1)
