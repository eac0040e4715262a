"""Scores, probabilities and row weights of the estimators."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold
from sklearn.svm import SVC

import attractor_models
from attractor import DataWarning
from attractor.specs.parse import parse_model
from attractor_models import KNN, SVM, Exemplar
from attractor_models.registry import build
from attractor_models.run import Run
from tests.library.small import small

X, Y = make_classification(150, 6, n_informative=4, n_classes=3, flip_y=0.1, random_state=0)
WEIGHTS = np.random.default_rng(0).integers(0, 4, len(Y))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", ["SVM", "KNN", "Perceptron", "MLP", "Exemplar"])
def test_every_classifier_s_scores_favour_its_answer(name, classes, iris):
    x, y = iris[0], np.unique(iris[1], return_inverse=True)[1] % classes
    model = small(name).fit(x[::2], y[::2])
    scores = model.decision_function(x)
    assert scores.shape == ((len(x),) if classes == 2 else (len(x), classes))
    assert ((scores > 0 if classes == 2 else scores.argmax(1)) == model.predict(x)).all()


@pytest.mark.parametrize("name", ["svm", "knn", "perceptron", "exemplar"])
def test_weighted_answers_are_the_same_on_every_device(name, device):
    def scores(on):
        model, run = build(parse_model(name)), Run(device=on, weights=torch.tensor(WEIGHTS + 0.5, device=on))
        rows = torch.tensor(X, dtype=torch.float32, device=on)
        model.fit(rows, torch.tensor(Y, device=on), run)
        return model.answer(rows + 0.1, run).scores.cpu().numpy()

    assert np.isclose(scores(device), scores(torch.device("cpu")), atol=0.01).mean() > 0.99


def test_an_exemplar_s_score_is_the_distance_to_each_class():
    squares = cdist(X[100:], X[:100], "sqeuclidean")
    expected = np.column_stack([-squares[:, Y[:100] == label].min(1) for label in range(3)])
    assert Exemplar().fit(X[:100], Y[:100]).decision_function(X[100:]) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
def test_an_svm_s_weights_repeat_its_rows(classes, tmp_path):
    fields, y = {"gamma": 0.2, "tol": 1e-7, "class_weight": {0: 2}}, Y % classes
    ours = SVM(**fields).fit(X, y, WEIGHTS)
    peer = SVC(**fields).fit(X.repeat(WEIGHTS, 0), y.repeat(WEIGHTS))
    assert ours.decision_function(X) == pytest.approx(peer.decision_function(X), abs=1e-4)
    arrays = attractor_models.load(ours.save(tmp_path / "svm.safetensors")).weights()
    assert arrays["support_vectors"] == pytest.approx(X[arrays["support"]], abs=1e-5)


def test_a_neighbour_s_vote_has_its_weight(tmp_path):
    weights = WEIGHTS[:100] + 0.5
    nearest = cdist(X[100:], X[:100]).argsort(1)[:, :5]
    votes = (np.eye(3)[Y[nearest]] * weights[nearest, None]).sum(1)
    model = attractor_models.load(KNN().fit(X[:100], Y[:100], weights).save(tmp_path / "knn.safetensors"))
    assert model.predict_proba(X[100:]) == pytest.approx(votes / votes.sum(1, keepdims=True))


@pytest.mark.parametrize("name", ["Perceptron", "MLP"])
def test_the_heavier_of_two_contrary_labels_wins(name):
    x, y = np.tile(X[:, :2], (2, 1)), (X[:, 0] > 0).astype(int)
    for weights, expected in ([20, 1], y), ([1, 20], 1 - y):
        model = small(name).fit(x, np.append(y, 1 - y), np.repeat(weights, len(y)))
        assert model.score(X[:, :2], expected) > 0.85


def test_unsound_weights_and_folds_are_refused_and_unused_ones_reported():
    for weights, message in (-WEIGHTS, "from 0"), (WEIGHTS * np.nan, "from 0"), (WEIGHTS[1:], "150 rows"):
        with pytest.raises(ValueError, match=message):
            SVM().fit(X, Y, weights)
    for folds in 5, [([0], [150])], [([0, 1], [1])], []:
        with pytest.raises(ValueError, match="folds"):
            SVM(probability=True).fit(X, Y, folds=folds)
    with pytest.warns(DataWarning, match="does not use"):
        Exemplar().fit(X, Y, WEIGHTS)


def test_folds_by_subject_keep_probabilities_modest():
    """Each subject has its own random label, so nothing can be known of a new one."""
    random = np.random.default_rng(0)
    groups = np.arange(480) // 6
    x = random.normal(size=(80, 5))[groups] + 0.05 * random.normal(size=(480, 5))
    y, fields = groups % 2, {"probability": True, "C": 100, "gamma": 0.5}
    assert not hasattr(SVM(), "predict_proba")
    leaky = SVM(**fields).fit(x[:240], y[:240])
    sound = SVM(**fields).fit(x[:240], y[:240], folds=GroupKFold().split(x[:240], groups=groups[:240]))
    assert (
        log_loss(y[240:], sound.predict_proba(x[240:]))
        < 0.8
        < log_loss(y[240:], leaky.predict_proba(x[240:]))
    )


def test_probabilities_that_are_the_same_for_every_row_are_warned_of():
    x, y = (
        np.array([[0.0], [1], [3], [2]]),
        [0, 1, 0, 1],
    )  # The two folds have the classes in opposite orders.
    with pytest.warns(DataWarning, match="same probabilities"):
        model = SVM(kernel="linear", probability=True).fit(x, y, folds=[([0, 1], [2, 3]), ([2, 3], [0, 1])])
    assert np.ptp(model.predict_proba(x), axis=0) == pytest.approx(0)


def test_a_real_valued_target_is_told_that_there_is_no_regression():
    with pytest.raises(ValueError, match="regression is not offered"):
        SVM().fit(X, X[:, 0])
    with pytest.warns(DataWarning, match="Regression is not offered"):
        KNN().fit(X, (X[:, 0] * 10).astype(int))
