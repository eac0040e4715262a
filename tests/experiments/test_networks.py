"""The RBM, the networks and the likelihood bound, through the service."""

import math

import numpy as np
import pytest
from sklearn.datasets import load_digits

import attractor
from tests.models import boltzmann

pytestmark = pytest.mark.usefixtures("one_thread")


def likelihood(lab, model, data="digits", **fields):
    return lab.run(
        {"kind": "bound", "bound": {"type": "likelihood", "model": model, "data": data, **fields}}
    ).result


def add_rbm(lab, folder, weights, visible_bias, hidden_bias):
    np.savez(folder / "rbm.npz", weights=weights, visible_bias=visible_bias, hidden_bias=hidden_bias)
    return lab.models.add(folder / "rbm.npz", type="rbm").id


@pytest.fixture(scope="module")
def rbm(lab):
    return lab.run({"kind": "represent", "model": {"type": "rbm", "hidden": 14, "epochs": 40}})


def test_an_rbm_shows_its_learning_filters_and_samples(rbm):
    assert {"learning", "filters", "samples"} <= rbm.result.figures.keys()
    assert rbm.result.metrics["squared_error"] < 0.7 * rbm.result.baselines["mean"]["squared_error"]


def test_annealing_agrees_with_the_exact_sum_and_labels_every_figure(lab, rbm):
    exact = likelihood(lab, rbm.result.model)
    annealed = likelihood(lab, rbm.result.model, method="ais", temperatures=2000)
    assert exact.basis["log_z"].kind == "theorem"
    assert exact.metrics["log_likelihood"] > exact.baselines["independent"]["log_likelihood"] + 3
    for name in "log_z", "log_likelihood":
        for suffix in "", "_reverse", "_shorter":
            assert annealed.metrics[name + suffix] == pytest.approx(exact.metrics[name], abs=0.2)
            low, high = annealed.intervals[name + suffix]
            assert low < annealed.metrics[name + suffix] < high
    assert annealed.metrics["log_likelihood_upper_bound"] == pytest.approx(
        min(annealed.metrics["log_likelihood"] + math.log(40), annealed.metrics["log_likelihood_ceiling"])
    )
    assert annealed.metrics["log_z_floor"] <= exact.metrics["log_z"]
    assert {
        name for name in annealed.metrics if name.startswith(("log_", "sample_"))
    } == annealed.basis.keys()
    assert "optimistic" in annealed.basis["log_likelihood"].statement
    assert "by threshold" in " ".join(annealed.notes)


def test_without_data_the_rows_that_training_held_out_are_scored(lab, tmp_path):
    data = {"name": "digits", "rows": 500}
    job = lab.run(
        {"kind": "represent", "seed": 7, "data": data, "model": {"type": "rbm", "hidden": 8, "epochs": 5}}
    )
    bound = {"kind": "bound", "bound": {"type": "likelihood", "model": job.result.model}}
    held_out = lab.run(bound).array("log_likelihoods")
    every = lab.run(bound | {"bound": bound["bound"] | {"data": data}}).array("log_likelihoods")
    assert len(held_out) == 100 and held_out == pytest.approx(every[job.array("test_index")])

    outside = add_rbm(lab, tmp_path, np.ones((64, 2)), np.zeros(64), np.zeros(2))
    with pytest.raises(attractor.InvalidInput, match=r"bound\.data: This model was trained elsewhere"):
        likelihood(lab, outside, None)


def test_a_hasty_run_says_that_it_cannot_be_trusted(lab, rbm):
    result = likelihood(lab, rbm.result.model, method="ais", temperatures=3, chains=10)
    assert "Raise `temperatures`" in " ".join(result.warnings)


def test_a_sound_rbm_raises_no_warning_and_the_bound_repeats_its_headline(lab, rbm):
    exact = likelihood(lab, rbm.result.model, None)
    annealed = likelihood(lab, rbm.result.model, None, method="ais", temperatures=2000)
    assert rbm.result.warnings == exact.warnings == annealed.warnings == []
    assert rbm.result.metrics["log_likelihood"] == pytest.approx(exact.metrics["log_likelihood"])


def test_scoring_rows_that_the_model_learned_is_a_warning(lab, rbm):
    learned = np.delete(np.arange(1797), rbm.array("test_index"))
    assert "trained on 1,438 of the 1,797 rows" in likelihood(lab, rbm.result.model).warnings[0]
    unseen = {"name": "digits", "rows": rbm.array("test_index").tolist()}
    assert likelihood(lab, rbm.result.model, unseen).warnings == []
    again = lab.datasets.add(load_digits().images[learned[:200]].astype(np.uint8), name="learned digits")
    assert "trained on 200 of the 200 rows" in likelihood(lab, rbm.result.model, again.id).warnings[0]


def test_no_log_z_lies_under_the_sum_over_the_rows(lab, tmp_path):
    machine, rows = boltzmann.machine_with_a_hidden_well()
    weights, a, b = (part.numpy() for part in boltzmann.parameters(machine))
    data = lab.datasets.add(rows[:50].numpy(), name="with a well", test=rows[50:].numpy())
    result = likelihood(lab, add_rbm(lab, tmp_path, weights, a, b), data.id, method="ais", temperatures=300)
    scores = np.logaddexp(0, rows.numpy() @ weights + b).sum(1)
    floor = np.logaddexp.reduce(scores) - 1e-4
    figures = {name: [value, *result.intervals.get(name, ())] for name, value in result.metrics.items()}
    assert min(min(found) for name, found in figures.items() if name.startswith("log_z")) >= floor
    likelihoods = [max(found) for name, found in figures.items() if name.startswith("log_likelihood")]
    assert max(likelihoods) <= scores[50:].mean() - floor
    assert "from the model's modes. That route did better" in " ".join(result.notes)


def test_another_binarisation_gives_another_figure_and_a_note(lab, rbm):
    sampled = likelihood(lab, rbm.result.model, {"name": "digits", "binarize": "sample"})
    assert sampled.metrics["log_likelihood"] < likelihood(lab, rbm.result.model).metrics["log_likelihood"] - 3
    assert "not trained on rows binarised by `sample`" in " ".join(sampled.notes)


@pytest.mark.parametrize("levels", [(0, 1), (-1, 1), (0, 255)], ids=str)
def test_outside_weights_score_rows_as_enumeration_does_in_any_coding(lab, tmp_path, levels):
    machine, states = boltzmann.tiny_machine(6, 4), boltzmann.all_states(6)
    model = add_rbm(lab, tmp_path, *boltzmann.parameters(machine))
    data = lab.datasets.add(np.where(states.numpy(), levels[1], levels[0]), name=f"states {levels}")
    result = likelihood(lab, model, data.id)
    assert result.metrics["log_z"] == pytest.approx(boltzmann.log_z(machine), abs=1e-5)
    assert result.metrics["log_likelihood"] == pytest.approx(
        float(boltzmann.probabilities(machine).log().mean()), abs=1e-5
    )


def test_a_gaussian_rbm_gives_a_density(lab):
    model = {"type": "rbm", "visible": "gaussian", "hidden": 10, "epochs": 30}
    saved = lab.run({"kind": "represent", "model": model}).result.model
    exact, annealed = likelihood(lab, saved), likelihood(lab, saved, method="ais", temperatures=2000)
    assert annealed.metrics["log_likelihood"] == pytest.approx(exact.metrics["log_likelihood"], abs=0.3)
    assert exact.metrics["log_likelihood"] > exact.baselines["independent"]["log_likelihood"]
    assert "density" in " ".join(exact.notes)


def test_the_published_rbm_gets_its_published_likelihood(lab, reference_data):
    model = lab.models.add(reference_data / "rbm-cd25" / "weights.npz", type="rbm", name="cd25")
    data = lab.datasets.add(reference_data / "rbm-cd25" / "binarized-test-images.npz", name="binarized")
    metrics = likelihood(lab, model.name, data.name, chains=100).metrics
    assert metrics["log_z"] == pytest.approx(451.28, abs=0.3)
    assert metrics["log_likelihood"] == pytest.approx(-86.34, abs=0.3)
    with pytest.raises(attractor.InvalidInput, match="Use `ais`"):
        likelihood(lab, model.name, data.name, method="exact")


def test_an_mlp_starts_from_a_saved_network(lab):
    signs = {"type": "sign_network", "layers": [128, 128], "epochs": 20}
    saved = lab.run({"kind": "represent", "model": signs}).result.model
    job = lab.run({"kind": "classify", "model": {"type": "mlp", "start_from": saved, "start_layers": 1}})
    assert job.result.metrics["accuracy"] > 0.85
    applied = lab.run({"kind": "apply", "model": job.result.model, "data": "digits", "action": "predict"})
    assert set(applied.array("predictions").tolist()) == set(range(10))


def test_divergence_fails_the_job_with_advice(lab):
    model = {"type": "autoencoder", "layers": [32, 4], "optimizer": "sgd", "learning_rate": 1e4, "epochs": 3}
    with pytest.raises(attractor.JobFailed, match="Lower `learning_rate`"):
        lab.run({"kind": "represent", "data": {"scale": "standard"}, "model": model})


@pytest.mark.parametrize(
    ("kind", "model", "field"),
    [
        ("represent", {"type": "rbm", "visible": "gaussian", "grey": True}, "grey"),
        ("represent", {"type": "sign_network", "feature_layer": 5}, "feature_layer"),
        ("represent", {"type": "autoencoder", "pretrain": True, "activation": "relu"}, "activation"),
        ("classify", {"type": "mlp", "freeze": True}, "freeze"),
        ("classify", {"type": "mlp", "pretrain": True, "layers": []}, "pretrain"),
        ("classify", {"type": "mlp", "start_from": "nothing saved"}, "start_from"),
    ],
)
def test_contradictions_are_refused_at_submit(lab, kind, model, field):
    with pytest.raises(attractor.InvalidInput) as refusal:
        lab.submit({"kind": kind, "model": model})
    assert refusal.value.field == f"model.{field}"
