import json

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import attractor

X, Y = load_digits(return_X_y=True)


def classify(lab, **fields):
    return lab.run({"kind": "classify", **fields})


def split_of(job):
    test = job.array("test_index")
    return np.setdiff1d(np.arange(len(X)), test), test


@pytest.fixture(scope="module")
def birds(lab):
    """Unbalanced text labels, on columns of very different sizes."""
    random = np.random.default_rng(0)
    labels = random.choice(["wren", "=1+1", "owl"], 400, p=[0.7, 0.2, 0.1])
    x = random.normal(size=(400, 3)) + np.column_stack([labels == "owl", labels == "wren", np.zeros(400)])
    x *= [1, 1000, 0.01]
    lab.datasets.add(x[:300], "classify-birds", labels=labels[:300], test=x[300:], test_labels=labels[300:])
    return x, labels


def test_every_score_matches_scikit_learn(lab):
    job = classify(lab, model={"C": 0.2})
    train, test = split_of(job)
    result, predicted = job.result, job.array("predictions")
    peer = SVC(C=0.2).fit(X[train] / 16, Y[train])
    assert (predicted == peer.predict(X[test] / 16)).all()
    assert result.metrics["gamma"] == pytest.approx(peer._gamma)
    assert result.metrics["accuracy"] == metrics.accuracy_score(Y[test], predicted)
    assert result.metrics["macro_f1"] == pytest.approx(metrics.f1_score(Y[test], predicted, average="macro"))
    interval = binomtest(result.metrics["correct"], len(test)).proportion_ci(method="wilson")
    assert result.intervals["accuracy"] == pytest.approx(tuple(interval))
    assert result.baselines["majority"]["accuracy"] == (Y[test] == np.bincount(Y[train]).argmax()).mean()
    assert (job.array("confusion") == metrics.confusion_matrix(Y[test], predicted)).all()
    precision = metrics.precision_score(Y[test], predicted, average=None)
    assert job.table("classes").column("precision") == pytest.approx(precision)
    assert np.ptp(np.bincount(Y[test]) / np.bincount(Y)) < 0.01


def test_the_worst_mistakes_come_first_and_are_drawn(lab):
    job = classify(lab, data={"classes": [1, 8]}, model={"C": 0.03})
    test, mistakes = job.array("test_index"), job.table("mistakes")
    train = np.setdiff1d(np.flatnonzero(np.isin(Y, [1, 8])), test)
    firmness = np.abs(SVC(C=0.03).fit(X[train], Y[train]).decision_function(X[mistakes.column("row")]))
    assert len(firmness) == len(test) - job.result.metrics["correct"] > 2
    assert (np.diff(firmness) < 0.01).all()
    _, true, said = mistakes.rows[0]
    assert json.loads(job.figure("mistakes", "json"))["strips"][0]["captions"][0] == f"{true} as {said}"
    assert all(job.figure(name).startswith(b"\x89PNG") for name in ("mistakes", "confusion"))


@pytest.mark.parametrize("weights", [None, "balanced", {"owl": 9}])
def test_a_table_is_standardised_and_answered_in_its_own_labels(lab, birds, weights):
    x, labels = birds
    job = classify(lab, data="classify-birds", model={"class_weight": weights})
    peer = make_pipeline(StandardScaler(), SVC(class_weight=weights)).fit(x[:300], labels[:300])
    assert (job.array("predictions") == peer.predict(x[300:])).all()
    assert (lab.models.get(job.result.model).predict(x[300:]) == job.array("predictions")).all()


def test_features_are_learned_on_the_training_rows_or_taken_from_a_saved_encoder(lab):
    job = classify(lab, features={"type": "pca", "components": 4})
    train, test = split_of(job)
    peer = make_pipeline(PCA(4), SVC()).fit(X[train], Y[train])
    assert (job.array("predictions") == peer.predict(X[test])).all()
    lab.run({"kind": "represent", "name": "classify-codes", "model": {"components": 4}})
    saved = classify(lab, features="classify-codes")
    lab.models.delete("classify-codes")
    assert (saved.array("predictions") == job.array("predictions")).all()
    assert (lab.models.get(saved.result.model).predict(X[test]) == job.array("predictions")).all()


@pytest.mark.parametrize("memory", ["nearest", "softmax", "dense", "pca"])
def test_an_exemplar_classifier_takes_any_memory(lab, memory):
    job = classify(lab, data={"rows": 500}, model={"type": "exemplar", "memory": memory})
    assert job.result.metrics["accuracy"] > 0.85
    again = lab.models.get(job.result.model).predict(X[job.array("test_index")])
    assert (again == job.array("predictions")).all()


def test_a_binary_memory_works_behind_real_features(lab):
    job = classify(lab, features="pca", model={"type": "exemplar", "memory": "dense"})
    assert job.result.metrics["accuracy"] > 0.6  # 30 bits of a digit; chance is 0.1
    again = lab.models.get(job.result.model).predict(X[job.array("test_index")])
    assert (again == job.array("predictions")).all()


def test_copied_test_rows_and_unseen_classes_are_pointed_out(lab):
    rows = np.flatnonzero(Y < 3)[:60]
    test = np.concatenate([rows[:7], np.flatnonzero(Y == 5)[:4]])
    with pytest.warns(attractor.DataWarning):
        data = lab.datasets.add(X[rows], "classify-copies", labels=Y[rows], test=X[test], test_labels=Y[test])
    result = classify(lab, data=data.name).result
    assert (result.metrics["correct"], result.metrics["tested"]) == (7, 11)
    assert any("7 of the 11 test rows are copies" in warning for warning in result.warnings)
    assert any("class 5" in note for note in result.notes)


def test_test_rows_without_labels_are_predicted(lab):
    data = lab.datasets.add(X[:300], "classify-unlabelled", labels=Y[:300], test=X[300:340])
    job = classify(lab, data=data.name)
    assert "accuracy" not in job.result.metrics
    assert (job.array("predictions") == Y[300:340]).mean() > 0.8


def test_a_saved_encoder_must_encode_rows_of_the_same_layout(lab, birds):
    encoder, svm = lab.run({"kind": "represent"}).result.model, classify(lab, data={"rows": 99}).result.model
    with pytest.raises(attractor.InvalidInput, match="number of features"):
        lab.submit({"kind": "classify", "data": "classify-birds", "features": encoder})
    with pytest.raises(attractor.InvalidInput, match="does not encode"):
        lab.submit({"kind": "classify", "features": svm})


@pytest.mark.parametrize(
    ("fields", "field", "words"),
    [
        ({"data": {"classes": [3]}}, "data", "at least 2 classes"),
        ({"data": {"name": "random", "rows": 9, "features": 4}}, "data.name", "no labels"),
        ({"data": {"rows": 20}, "model": {"type": "knn", "k": 17}}, "model.k", "among 16"),
        ({"features": {"components": 65}}, "features.components", "at most 64"),
        ({"features": "nothing-saved"}, "features", "no saved model"),
        ({"model": {"class_weight": {"11": 2}}}, "model.class_weight", "no class '11'"),
        ({"model": {"kernel": {"type": "sum"}}}, "model.kernel.terms", "List the kernels"),
        ({"model": {"kernel": "gauss"}}, "model.kernel", "'rbf'"),
        ({"model": {"gamma": -1}}, "model.gamma", "greater than 0"),
        ({"data": {"per_class": 4}, "search": "auto"}, "folds", "3 training rows, fewer than the 5 folds"),
        ({"search": {"model.C": [1, -1]}}, "search", "model.C = -1"),
        ({"search": {"model.cost": [1]}}, "search", "no such field"),
        ({"search": {"seed": [1, 2]}}, "search", "cannot be searched"),
        ({"search": {"model.C": [1] * 40, "model.gamma": [1] * 40}}, "search", "1,600 combinations"),
        ({"model": "knn", "search": {"model.k": [1, 1400]}}, "search", "among 1,150"),
    ],
)
def test_what_cannot_run_is_refused_before_it_is_queued(lab, fields, field, words):
    with pytest.raises(attractor.InvalidInput) as refusal:
        lab.submit({"kind": "classify", **fields})
    assert words in refusal.value.errors[field]


def bound(lab, job):
    return lab.run({"kind": "bound", "bound": {"type": "generalization", "model": job.result.model}}).result


@pytest.mark.parametrize(
    "fields", [{}, {"features": {"components": 10}}, {"data": {"rows": 300, "binarize": "sample"}, "seed": 3}]
)
def test_the_bounds_stand_beside_the_test_error(lab, fields):
    job = classify(lab, **{"data": {"rows": 300}, "model": {"C": 1000}} | fields)
    result, fitted = bound(lab, job), job.result.metrics
    assert result.metrics["test_error"] == pytest.approx(1 - fitted["accuracy"])
    assert result.metrics["support_vector_bound"] == fitted["support_vectors"] / 240
    assert result.metrics["span_estimate"] < result.metrics["xi_alpha_bound"]
    assert {name: basis.kind for name, basis in result.basis.items()} == {
        "support_vector_bound": "theorem",
        "xi_alpha_bound": "theorem",
        "radius_margin_bound": "theorem",
        "span_estimate": "estimate",
    }


def test_without_its_data_a_model_keeps_the_bounds_that_need_none(lab):
    data = lab.datasets.add(X[:99], "classify-gone", labels=Y[:99] % 2)
    job = classify(lab, data=data.name)
    assert "needs a hard margin" in bound(lab, job).notes[-1]
    lab.datasets.delete(data.name)
    assert set(bound(lab, job).basis) == {"support_vector_bound", "span_estimate"}
