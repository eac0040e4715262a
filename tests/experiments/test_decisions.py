"""Scores, curves, thresholds, weights and paired tests, through the service."""

import csv
import io
import itertools
import json

import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest, norm
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.datasets import make_classification
from sklearn.svm import SVC

import attractor
from attractor import paired
from attractor.cli import models as commands
from attractor.compare import compare
from attractor.specs.classify import Threshold
from attractor_worker.experiments.classify import curves, threshold
from attractor_worker.experiments.classify.measures import Ranking

X, Y = make_classification(900, 2, n_redundant=0, weights=[0.75], flip_y=0.1, class_sep=0.8, random_state=3)
LABELS = np.array(["well", "ill"])[Y]  # The rare class sorts first, so its scores are the negative ones.
TRAIN, TEST = slice(500), slice(500, None)
DATA = {"name": "decisions", "scale": "none"}


@pytest.fixture(scope="module")
def svm(lab):
    lab.datasets.add(X[TRAIN], "decisions", labels=LABELS[TRAIN], test=X[TEST], test_labels=LABELS[TEST])
    return lab.run({"kind": "classify", "data": DATA, "model": {"probability": True, "tol": 1e-6}})


def figure(job, name):
    return json.loads(job.figure(name, "json"))


def test_scores_and_their_metrics_are_scikit_learn_s(lab, svm):
    scores = SVC(tol=1e-6).fit(X[TRAIN], LABELS[TRAIN]).decision_function(X[TEST])
    model, found = lab.models.get(svm), svm.result.metrics
    assert model.scores(X[TEST]) == pytest.approx(scores, abs=1e-3)
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(Y[TEST], -scores), abs=1e-4)
    assert found["average_precision"] == pytest.approx(
        metrics.average_precision_score(Y[TEST], -scores), abs=1e-3
    )
    assert found["recall"] == metrics.recall_score(LABELS[TEST], svm.array("predictions"), pos_label="ill")
    probabilities = model.probabilities(X[TEST])
    assert found["log_loss"] == pytest.approx(metrics.log_loss(LABELS[TEST], probabilities))
    assert found["log_loss"] < svm.result.baselines["majority"]["log_loss"]
    roc = figure(svm, "roc")["series"][0]
    assert np.trapezoid(roc["y"], roc["x"]) == pytest.approx(found["roc_auc"], abs=0.005)
    bins = figure(svm, "reliability")["series"][0]
    observed, said = calibration_curve(Y[TEST], probabilities[:, 0], n_bins=10, strategy="uniform")
    assert (bins["x"], bins["y"]) == (pytest.approx(said), pytest.approx(observed))
    assert all(svm.figure(name).startswith(b"\x89PNG") for name in ("precision_recall", "boundary"))


def test_the_boundary_has_the_model_s_own_scores_and_support_vectors(svm):
    drawn, peer = figure(svm, "boundary"), SVC(tol=1e-6).fit(X[TRAIN], LABELS[TRAIN])
    row = np.column_stack([drawn["grid_x"], np.full(len(drawn["grid_x"]), drawn["grid_y"][20])])
    assert drawn["scores"][20] == pytest.approx(peer.decision_function(row), abs=1e-3)
    assert drawn["margins"] == [-1, 1] and len(set(drawn["support"]) ^ set(peer.support_)) <= 2


def test_many_classes_on_two_principal_components(lab):
    job = lab.run({"kind": "classify", "data": {"classes": [0, 1, 4]}, "features": {"components": 2}})
    drawn, model = figure(job, "boundary"), lab.models.get(job)
    assert drawn["x_label"] == "principal component 1" and np.unique(drawn["regions"]).tolist() == [0, 1, 2]
    assert job.figure("boundary", "svg").count(b"<path") > 6
    x = lab.datasets.get("digits").arrays()["x"][:3]
    assert model.scores(x).table.columns[1:4] == ["score_0", "score_1", "score_4"]
    with pytest.raises(attractor.AttractorError, match="again with `probability`"):
        model.probabilities(x[:1])


def test_the_commands_write_scores_and_probabilities(lab, svm, tmp_path):
    np.save(tmp_path / "new.npy", X[TEST])
    for command in commands.predict, commands.scores, commands.probabilities:
        command(svm.result.model, tmp_path / "new.npy", out=tmp_path)
    said, scores, shares = (
        pl.read_csv(tmp_path / f"{name}.csv") for name in ("predictions", "scores", "probabilities")
    )
    assert (
        said["score"].to_list() == scores["score"].to_list() == pytest.approx(svm.array("scores"), abs=1e-5)
    )
    own = np.where(said["prediction"] == "ill", shares["probability_ill"], shares["probability_well"])
    assert said["probability"].to_numpy() == pytest.approx(own)
    commands.probabilities(svm.result.model, tmp_path / "new.npy", out=tmp_path / "no-ending")
    assert pl.read_csv(tmp_path / "no-ending").equals(shares)


@pytest.mark.parametrize("model", ["svm", "exemplar"])
def test_a_threshold_reaches_its_recall_and_is_saved(lab, svm, model, tmp_path):
    import attractor_models

    job = lab.run({"kind": "classify", "data": DATA, "model": model, "threshold": {"recall": 0.9}})
    found, saved = job.result.metrics, lab.models.get(job)
    assert 0.9 <= found["cv_recall"] < 0.91 and found["recall"] > 0.82 > svm.result.metrics["recall"]
    expected = np.where(saved.scores(X[TEST]) > found["threshold"], "well", "ill")
    loaded = attractor_models.load(saved.save(tmp_path))
    assert loaded.threshold_ == found["threshold"]
    predictions = saved.predict(X[TEST])
    for said in job.array("predictions"), predictions, loaded.predict(X[TEST]):
        assert (said == expected).all()
    assert "`score` is higher for 'well' than for 'ill'." in predictions.notes


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"data": "digits", "threshold": {"cost": 3}}, "for two classes"),
        ({"data": DATA, "threshold": {"cost": 3, "recall": 0.5}}, "exactly one"),
        ({"data": DATA, "threshold": 0.5}, "an object with named fields"),
        ({"data": DATA, "positive": "il"}, "no class 'il'"),
    ],
)
def test_a_threshold_that_cannot_be_chosen_is_refused(lab, svm, fields, message):
    with pytest.raises(attractor.AttractorError, match=message):
        lab.run({"kind": "classify", **fields})


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("seed", range(5))
def test_a_threshold_is_the_best_of_all(seed, positive):
    random = np.random.default_rng(seed)
    truth = random.integers(0, 2, 60)
    scores = (random.normal(size=60) + truth).round(1)

    def outcome(level):
        called = (scores > level) == positive
        hits = (called & (truth == positive)).sum()
        return hits / (truth == positive).sum(), hits / max(called.sum(), 1), called.sum() - 5 * hits

    def chosen(**aim):
        return outcome(threshold.choose(Threshold(**aim), truth, scores, positive).threshold)

    every = np.array([outcome(level) for level in np.arange(-5.05, 6, 0.1)])
    assert chosen(recall=0.8)[0] == every[every[:, 0] >= 0.8, 0].min()
    assert chosen(precision=0.7)[0] == every[every[:, 1] >= min(0.7, every[:, 1].max()), 0].max()
    assert chosen(cost=4)[2] == every[:, 2].min()
    choice = threshold.choose(Threshold(cost=4), truth, scores, positive)
    assert choice.metrics["accuracy"] == metrics.accuracy_score(truth, scores > choice.threshold)


def test_a_threshold_that_calls_every_row_positive_is_named_as_the_cause(lab, svm):
    with pytest.warns(attractor.DataWarning, match="its `threshold` is the likely cause"):
        job = lab.run({"kind": "classify", "data": DATA, "model": "knn", "threshold": {"recall": 1}})
    found = job.result.metrics
    assert found["cv_accuracy"] == pytest.approx(Y[TRAIN].mean())
    assert found["log_loss"] == pytest.approx(metrics.log_loss(LABELS[TEST], job.array("probabilities")))


@pytest.mark.parametrize("size", [1, 5])
def test_the_interval_of_the_auc_covers_the_truth(size):
    random, groups, covered = np.random.default_rng(0), np.arange(60 * size) // size, []
    for _ in range(300):
        scores = (groups % 2 + random.normal(size=60)[groups] * 0.8) + random.normal(size=len(groups)) * 0.6
        low, high = curves.auc_interval(Ranking.of(groups % 2, scores, 1), groups if size > 1 else None)
        covered.append(low < norm.cdf(0.5**0.5) < high)
    assert 0.92 < np.mean(covered) < 0.985
    assert curves.auc_interval(Ranking.of(groups % 2, groups % 2, 1), groups)[0] < 0.9


def test_paired_p_values_match_enumeration():
    sums = np.array([3, -1, 0, 2, 2, 1, -4, 5, 1])
    signs = np.array(list(itertools.product([-1, 1], repeat=len(sums))))
    expected = (np.abs(signs @ sums) >= sums.sum()).mean()
    assert paired.exact_p(sums) == pytest.approx(expected)
    assert paired.approximate_p(sums / 7) == pytest.approx(expected, abs=0.02)
    assert paired.exact_p(np.repeat([1, -1, 0], [530, 470, 99])) == pytest.approx(binomtest(530, 1000).pvalue)


@pytest.mark.filterwarnings("ignore::attractor.DataWarning")
def test_a_comparison_tells_noise_from_a_loss(lab, svm):
    changes = {"model": {"C": 1.5}}, {"model": {"gamma": 3000}}, {"data": DATA | {"test_rows": 100}}
    jobs = [svm, *(lab.run({"kind": "classify", "data": DATA} | each) for each in changes)]
    table = compare(jobs)
    rows = {name: cells for part, name, *cells in table.rows if part == "paired"}
    assert rows["accuracy verdict"] == rows["roc_auc verdict"] == [None, "within noise", "worse", None]
    assert "other test rows" in rows["against"][3]
    own, other = (jobs[at].array("predictions") == LABELS[TEST] for at in (0, 2))
    expected = binomtest(int((own & ~other).sum()), int((own != other).sum())).pvalue
    assert rows["accuracy p-value"][2] == pytest.approx(expected, abs=1e-11)
    served = lab.transport.request("GET", "/compare.csv?" + "&".join(f"job={job.id}" for job in jobs)).text
    assert ["paired", "accuracy verdict", "", "within noise", "worse", ""] in csv.reader(io.StringIO(served))


def test_a_column_of_weights_is_learned_from_and_is_no_feature(lab, tmp_path):
    weights = np.random.default_rng(0).integers(0, 5, len(X))
    frame = pl.DataFrame({"a": X[:, 0], "count": weights, "b": X[:, 1], "label": LABELS})
    frame[TRAIN].write_csv(tmp_path / "train.csv")
    frame[TEST].write_csv(tmp_path / "test.csv")
    data = lab.datasets.add(tmp_path / "train.csv", "weighted", test=tmp_path / "test.csv", weights="count")
    job = lab.run({"kind": "classify", "data": {"name": "weighted", "scale": "none"}, "model": {"gamma": 1}})
    peer, kept = SVC(gamma=1).fit(X[TRAIN], LABELS[TRAIN], weights[TRAIN]), weights[TEST] > 0
    assert (data.features, data.weights) == (2, "count")
    assert job.array("scores") == pytest.approx(peer.decision_function(X[TEST][kept]), abs=0.01)
    expected = metrics.accuracy_score(
        LABELS[TEST][kept], job.array("predictions"), sample_weight=weights[TEST][kept]
    )
    assert job.result.metrics["weighted_accuracy"] == pytest.approx(expected)
    assert len(lab.models.get(job).predict(tmp_path / "test.csv")) == len(kept)
    frame.with_columns(pl.col("count") - 1).write_csv(tmp_path / "train.csv")
    with pytest.raises(attractor.AttractorError, match=r"negative .* first in line"):
        lab.datasets.add(tmp_path / "train.csv", "weighted", weights="count")


@pytest.mark.filterwarnings("ignore::attractor.DataWarning")
def test_probabilities_are_calibrated_on_whole_subjects(lab, tmp_path):
    random, groups = np.random.default_rng(0), np.arange(600) // 6
    x = random.normal(size=(100, 5))[groups] + 0.05 * random.normal(size=(600, 5))
    pl.DataFrame(x).with_columns(patient=groups, label=groups % 2).write_csv(tmp_path / "visits.csv")
    data = lab.datasets.add(tmp_path / "visits.csv", "decisions-visits", groups="patient")
    job = lab.run({"kind": "classify", "data": data, "model": {"probability": True, "C": 100, "gamma": 0.5}})
    assert np.abs(job.array("probabilities") - 0.5).mean() < 0.15


@pytest.mark.filterwarnings("ignore::attractor.DataWarning")
@pytest.mark.parametrize("labels", [X[:, 0], (X[:, 0] * 1000).astype(int), np.arange(100) * 37])
def test_a_real_valued_label_is_told_that_there_is_no_regression(lab, labels):
    data = lab.datasets.add(X[: len(labels)], "decisions-prices", labels=labels)
    with pytest.raises(attractor.AttractorError, match="regression is not offered") as refusal:
        lab.run({"kind": "classify", "data": data})
    assert "knn" not in str(refusal.value)
