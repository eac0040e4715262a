import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

import attractor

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
