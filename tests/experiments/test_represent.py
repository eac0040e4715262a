import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

import attractor
from attractor.specs.parse import parse
from attractor_worker.experiments import dispatch
from attractor_worker.experiments.context import Context

pytestmark = pytest.mark.usefixtures("one_thread")

X = load_digits().data / 16


def test_pca_matches_scikit_learn_on_the_held_out_rows(lab):
    job = lab.run({"kind": "represent", "model": {"components": 7}})
    test, result = job.array("test_index"), job.result
    peer = PCA(7).fit(np.delete(X, test, 0))
    codes = peer.transform(X[test])
    np.testing.assert_allclose(job.array("codes"), codes, atol=1e-4)
    error = np.square(peer.inverse_transform(codes) - X[test]).sum(1).mean()
    assert result.metrics["squared_error"] == pytest.approx(error, rel=1e-5)
    assert result.intervals["squared_error"][0] < error < result.intervals["squared_error"][1]
    assert result.baselines["mean"]["squared_error"] == pytest.approx(
        np.square(X[test] - peer.mean_).sum(1).mean()
    )
    assert set(result.figures) == {"reconstructions", "codes", "spectrum", "components"}
    assert job.figure("codes").startswith(b"\x89PNG")


def test_a_binary_encoder_stands_beside_pca_on_the_same_binary_rows(lab):
    job = lab.run({"kind": "represent", "model": {"type": "rbm", "hidden": 12, "epochs": 2}})
    test, bits = job.array("test_index"), (X > 0.5).astype(float)
    peer = PCA(12).fit(np.delete(bits, test, 0))
    error = np.square(peer.inverse_transform(peer.transform(bits[test])) - bits[test]).sum(1).mean()
    assert job.result.baselines["pca"]["squared_error"] == pytest.approx(error, rel=1e-4)


def test_too_many_components_are_refused_with_the_counts(lab):
    with pytest.raises(attractor.InvalidInput, match="8 training rows of 64 features have at most 8"):
        lab.submit({"kind": "represent", "data": {"rows": 10}, "model": {"components": 9}})


def represent(model, rows):
    return dispatch.run(parse({"kind": "represent", "data": {"rows": rows}, "model": model}), Context())


def test_an_rbm_leads_with_its_likelihood_beside_independent_pixels():
    output = represent({"type": "rbm", "hidden": 8, "epochs": 100, "steps": 1}, 300)
    state, index = output.model.model.state(), output.arrays["test_index"]
    weights, a, b = (state[name].double().numpy() for name in ("weights", "visible_bias", "hidden_bias"))
    hidden = np.arange(256)[:, None] >> np.arange(8) & 1
    training, test = np.delete(X[:300] > 0.5, index, 0), X[index] > 0.5
    log_z = logsumexp(hidden @ b + np.logaddexp(0, hidden @ weights.T + a).sum(1))
    expected = logsumexp(test @ weights @ hidden.T + hidden @ b, 1) + test @ a - log_z
    coins = stats.bernoulli((training.sum(0) + 1) / (len(training) + 2)).logpmf(test).sum(1).mean()

    assert next(iter(output.metrics)) == "log_likelihood" and f"{expected.mean():.2f}" in output.summary
    assert output.arrays["log_likelihoods"] == pytest.approx(expected, abs=1e-4)
    assert output.intervals["log_likelihood"] == pytest.approx(
        tuple(stats.ttest_1samp(expected, 0).confidence_interval()), abs=1e-4
    )
    assert output.baselines["independent"]["log_likelihood"] == pytest.approx(coins)
    assert output.warnings == []


def test_the_headline_ranks_an_overfitted_rbm_last_though_it_rebuilds_best():
    rbm = {"type": "rbm", "hidden": 64, "steps": 1, "weight_decay": 0}
    sound, overfitted = (represent(rbm | {"epochs": epochs}, 40) for epochs in (100, 3000))
    assert overfitted.metrics["squared_error"] < sound.metrics["squared_error"]
    assert overfitted.metrics["log_likelihood"] < sound.metrics["log_likelihood"] - 3
    assert "no better than independent pixels" in overfitted.warnings[0]
    assert sound.warnings == []


def test_codes_that_rebuild_no_better_than_the_mean_row_are_a_warning():
    output = represent({"type": "sign_network", "layers": [1], "epochs": 1}, 100)
    assert output.metrics["squared_error"] > output.baselines["mean"]["squared_error"]
    assert "no better than the mean training row" in output.warnings[0]
