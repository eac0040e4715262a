"""A search must choose as scikit-learn would on the same folds, and never see a test row."""

import json

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from attractor import DataWarning, InvalidInput
from attractor_models.run import Run
from attractor_worker.data.rows import Rows
from attractor_worker.data.splits import make_folds

X, Y = make_classification(160, 12, n_informative=5, n_classes=3, random_state=0)
X = np.exp(X)  # Heavy tails, so that scaling on all rows would differ from scaling inside a fold.
GRID = {"model.C": [0.5, 50], "model.gamma": [0.02, 0.5], "features.components": [3, 8]}


def searched(lab, test, test_labels):
    data = lab.datasets.add(X[:120], "search-rows", labels=Y[:120], test=test, test_labels=test_labels)
    return lab.run({"kind": "classify", "data": data.name, "features": "pca", "search": GRID, "folds": 3})


def test_scaling_and_features_are_fitted_inside_each_fold(lab):
    job = searched(lab, X[120:], Y[120:])
    folds = make_folds(Rows(X[:120], Y[:120], np.arange(120)), 3, Run().part("search").seed)
    names = ["svc__C", "svc__gamma", "pca__n_components"]
    peer = GridSearchCV(
        make_pipeline(StandardScaler(), PCA(), SVC()),
        dict(zip(names, GRID.values(), strict=True)),
        cv=folds,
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


def test_a_search_finds_a_rare_class_without_being_told(lab):
    draw = np.random.default_rng(0)
    y = (np.arange(4000) % 33 == 0).astype(int)
    x = draw.normal(size=(4000, 4)) + 0.8 * y[:, None]  # The best possible balanced accuracy is 0.79.
    data = lab.datasets.add(x[:1000], "rare", labels=y[:1000], test=x[1000:], test_labels=y[1000:])
    with pytest.warns(DataWarning, match='"search": "auto"'):
        assert lab.run({"kind": "classify", "data": data}).result.metrics["balanced_accuracy"] < 0.55
    result = lab.run({"kind": "classify", "data": data, "search": "auto", "folds": 3}).result
    assert result.metrics["balanced_accuracy"] > 0.72 and not result.warnings
    assert "`balanced_accuracy`" in result.summary
    assert result.baselines["majority"]["balanced_accuracy"] == 0.5 < result.intervals["balanced_accuracy"][0]


@pytest.mark.parametrize("metric", ["balanced_accuracy", "macro_f1", "roc_auc", "average_precision"])
@pytest.mark.parametrize("model", ["svm", "knn"])
def test_a_search_maximises_its_metric_as_scikit_learn_does(lab, metric, model):
    x, y = make_classification(340, 6, weights=[0.8], random_state=1)
    data = lab.datasets.add(x[:240], "uneven", labels=y[:240], test=x[240:], test_labels=y[240:])
    field, values, estimator, name = {
        "svm": ("C", [0.3, 3, 100], SVC(tol=1e-6), "svc__C"),
        "knn": ("k", [1, 5, 15], KNeighborsClassifier(), "kneighborsclassifier__n_neighbors"),
    }[model]
    spec = {
        "kind": "classify",
        "data": data,
        "search": {f"model.{field}": values},
        "folds": 3,
        "metric": metric,
    }
    job = lab.run(spec | {"model": {"type": model} | ({"tol": 1e-6} if model == "svm" else {})})
    peer = GridSearchCV(
        make_pipeline(StandardScaler(), estimator),
        {name: values},
        scoring="f1_macro" if metric == "macro_f1" else metric,
        cv=make_folds(Rows(x[:240], y[:240], np.arange(240)), 3, Run().part("search").seed),
    ).fit(x[:240], y[:240])
    found = {row[f"model.{field}"]: row[f"cv_{metric}"] for row in job.table("search").records()}
    assert [found[value] for value in values] == pytest.approx(peer.cv_results_["mean_test_score"], abs=1e-3)
    assert job.result.metrics[f"best_{field}"] == peer.best_params_[name]
    assert job.result.metrics[metric] == pytest.approx(peer.score(x[240:], y[240:]), abs=1e-3)


@pytest.mark.parametrize("model", ["perceptron", {"type": "mlp", "layers": [8], "epochs": 100}])
@pytest.mark.parametrize("rare", [0, 1])
def test_every_model_s_scores_rank_the_rare_class_first(lab, model, rare):
    y = np.where(np.arange(300) % 5 == 0, rare, 1 - rare)
    data = lab.datasets.add(
        np.random.default_rng(0).normal(size=(300, 3)) + 2 * y[:, None], "apart", labels=y
    )
    result = lab.run(
        {"kind": "classify", "data": data, "model": model, "metric": "roc_auc", "folds": 2}
    ).result
    assert result.metrics["roc_auc"] > 0.95 and result.metrics["cv_roc_auc"] > 0.95
    assert result.metrics["average_precision"] > 0.9
    assert result.baselines["majority"]["average_precision"] == pytest.approx(0.2)


@pytest.mark.parametrize("spec", [{}, {"model": "exemplar"}])
def test_a_ranking_metric_needs_two_classes(lab, spec):
    with pytest.raises(InvalidInput, match="balanced_accuracy") as refusal:
        lab.submit({"kind": "classify", "metric": "roc_auc"} | spec)
    assert refusal.value.field == "metric"
