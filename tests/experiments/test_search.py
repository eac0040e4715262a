"""A search must choose as scikit-learn would on the same folds, and never see a test row."""

import json

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from attractor_worker.data.selection import Rows
from attractor_worker.experiments.classify.search import assign_folds
from attractor_worker.models.run import Run

X, Y = make_classification(160, 12, n_informative=5, n_classes=3, random_state=0)
X = np.exp(X)  # Heavy tails, so that scaling on all rows would differ from scaling inside a fold.
GRID = {"model.C": [0.5, 50], "model.gamma": [0.02, 0.5], "features.components": [3, 8]}


def searched(lab, test, test_labels):
    data = lab.datasets.add(X[:120], "search-rows", labels=Y[:120], test=test, test_labels=test_labels)
    return lab.run({"kind": "classify", "data": data.name, "features": "pca", "search": GRID, "folds": 3})


def test_scaling_and_features_are_fitted_inside_each_fold(lab):
    job = searched(lab, X[120:], Y[120:])
    folds = assign_folds(Rows(X[:120], Y[:120], np.arange(120)), 3, Run().part("search").seed)
    names = ["svc__C", "svc__gamma", "pca__n_components"]
    peer = GridSearchCV(
        make_pipeline(StandardScaler(), PCA(), SVC()),
        dict(zip(names, GRID.values(), strict=True)),
        cv=PredefinedSplit(folds),
    ).fit(X[:120], Y[:120])
    settings = [tuple(found[name] for name in names) for found in peer.cv_results_["params"]]
    expected = dict(zip(settings, peer.cv_results_["mean_test_score"], strict=True))
    assert {tuple(row[:3]): row[3] for row in job.table("search").rows} == pytest.approx(expected)
    assert job.result.metrics["best_C"] == peer.best_params_["svc__C"]
    assert (job.array("predictions") == peer.predict(X[120:])).all()

    other = searched(lab, 1000 * X[120:], np.roll(Y[120:], 1))
    assert other.table("search") == job.table("search")


def test_auto_mends_a_bad_model_and_maps_c_against_gamma(lab):
    spec = {"kind": "classify", "data": {"rows": 400}, "model": {"C": 0.001, "gamma": 100}}
    assert "not clearly better" in " ".join(lab.run(spec).result.notes)
    job = lab.run(spec | {"search": "auto"})
    assert job.result.metrics["accuracy"] > 0.95
    assert job.result.metrics["gamma"] == job.result.metrics["best_gamma"]
    heat = json.loads(job.figure("search", "json"))
    assert (heat["y_label"], heat["x_label"]) == ("model.C", "model.gamma")
    assert np.max(heat["values"]) == job.result.metrics["cv_accuracy"]


@pytest.mark.parametrize(
    ("search", "best"),
    [
        (
            {"model.kernel": [{"type": "rbf", "gamma": 99}, {"type": "sum", "terms": ["rbf", "linear"]}]},
            "sum",
        ),
        ({"model": [{"type": "knn", "k": 150}, "perceptron"]}, "perceptron"),
        ({"features": [{"components": 1}, None]}, "None"),
        ({"model.C": [0.001, 0.01, 10]}, "Try larger values"),
    ],
)
def test_any_field_can_be_searched(lab, search, best):
    result = lab.run({"kind": "classify", "data": {"rows": 300}, "search": search, "folds": 3}).result
    assert best in result.notes[-1]
    assert result.metrics["accuracy"] > 0.9


def test_folds_are_stratified_and_keep_copies_together():
    x, y = np.concatenate([X, X[:30]]), np.concatenate([Y, Y[:30]])
    folds = assign_folds(Rows(x, y, np.arange(190)), 5, 0)
    assert (folds[160:] == folds[:30]).all()
    assert all(np.ptp(np.bincount(folds[:160][label == Y])) <= 1 for label in range(3))
