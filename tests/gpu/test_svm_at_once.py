"""The GPU's SVM solver against scikit-learn. It is plain torch, so without a GPU it runs on the CPU."""

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits, make_classification
from sklearn.svm import SVC

from attractor_models.accel import tuning
from attractor_models.classifiers.svm import SVM, dispatch, pairs
from attractor_models.classifiers.svm.at_once import duals, kernel_table, train_at_once
from attractor_models.proof import prove
from attractor_models.protocols import Fold
from attractor_models.run import Run
from tests.gpu.simulated import CUDA, SimulatedGpu


@pytest.fixture(params=["held", "working sets", "computed as needed", "in small batches"])
def fit(request, monkeypatch):
    """No pair is left to the other solver."""
    device = CUDA if torch.cuda.is_available() and not any(prove(CUDA)) else torch.device("cpu")
    monkeypatch.setattr(dispatch, "train", train_at_once)
    monkeypatch.setattr(tuning, "SVM_FLOAT32_FROM", 0)
    monkeypatch.setattr(tuning, "SVM_BATCHED_PATIENCE", 10_000)
    if request.param != "held":
        monkeypatch.setattr(duals, "LARGEST_BLOCK", 64)
    if request.param == "computed as needed":
        monkeypatch.setattr(kernel_table, "room_on", lambda _: 2**16)
    if request.param == "in small batches":
        monkeypatch.setattr(tuning, "SVM_DEVICE_VARIABLES", 500)
        monkeypatch.setattr(tuning, "DEVICE_VALUES", 5000)

    def fit(x, y, **fields):
        model, rows = SVM(**fields), torch.tensor(x, dtype=torch.float32, device=device)
        model.fit(rows, torch.tensor(y, device=device), Run(device=device))
        return model, model.pair_decisions(rows, Run()).numpy()

    return fit


def table(count, **fields):
    x, y = make_classification(count, 7, n_informative=5, flip_y=0.1, random_state=0, **fields)
    return x.astype(np.float32), y


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"C": 300, "gamma": 0.5},
        {"kernel": "linear", "C": 0.05},
        {"kernel": "poly", "degree": 2, "coef0": 1, "class_weight": "balanced"},
        {"C": 1e-3},
    ],
    ids=str,
)
def test_it_finds_scikit_learn_s_solution(fit, fields):
    x, y = table(331, n_classes=4, weights=[0.55, 0.3, 0.14, 0.01])
    model, decisions = fit(x, y, tol=1e-4, **fields)
    reference = SVC(tol=1e-5, decision_function_shape="ovo", **fields).fit(x, y)
    assert model.report().metrics["converged"] and model.report().metrics["kkt_gap"] < 1e-4
    np.testing.assert_allclose(decisions, reference.decision_function(x), atol=3e-3)


def test_pictures_go_through_exact_products(fit):
    x, y = (each[:401] for each in load_digits(return_X_y=True))
    _, decisions = fit(x / 16, y, C=10)
    reference = SVC(C=10, decision_function_shape="ovo").fit(x / 16, y)
    np.testing.assert_allclose(decisions, reference.decision_function(x / 16), atol=3e-3)


def test_a_tolerance_below_float32_s_rounding_is_reached_in_float64(fit):
    x, y = table(201)
    model, decisions = fit(x, y, tol=1e-9)
    assert model.report().metrics["converged"]
    np.testing.assert_allclose(-decisions[:, 0], SVC(tol=1e-9).fit(x, y).decision_function(x), atol=2e-5)


def test_a_pair_on_which_smo_crawls_is_finished_with_newton_steps(device, monkeypatch):
    monkeypatch.setattr(tuning, "SVM_BATCHED_PATIENCE", 1)
    x, y = table(120, n_classes=3)
    model, rows = SVM(kernel="linear", C=30), torch.tensor(x, device=device)
    model.fit(rows, torch.tensor(y, device=device), Run(device=device))
    reference = SVC(kernel="linear", C=30, tol=1e-6, decision_function_shape="ovo").fit(x, y)
    assert model.report().metrics["converged"]
    np.testing.assert_allclose(model.pair_decisions(rows, Run()), reference.decision_function(x), atol=0.02)


def test_all_pairs_costs_kernels_and_folds_of_a_search_are_one_batch(monkeypatch):
    x, y = map(torch.tensor, table(90, n_classes=3))
    models = [SVM(C=cost, gamma=gamma) for cost in (3, 0.3, 1) for gamma in (0.1, "scale")]

    def answers(device):
        parts = (torch.arange(90) % 3 != fold for fold in range(3))
        folds = [
            Fold(*(each.to(device) for each in (x[at], y[at], x[~at])), Run(device=device)) for at in parts
        ]
        return [[each.labels.tolist() for each in fold] for fold in SVM.predict_each(models, folds)]

    expected, batches, solve = answers(torch.device("cpu")), [], duals.move_all_pairs
    monkeypatch.setattr(
        duals, "move_all_pairs", lambda *given: batches.append(len(given[3])) or solve(*given)
    )
    monkeypatch.setattr(pairs, "Solver", None)
    with SimulatedGpu():
        assert answers(CUDA) == expected
    assert batches[0] == 3 * len(models) * 3 and len(batches) < 5
