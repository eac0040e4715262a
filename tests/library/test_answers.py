"""The estimators' answers, against scikit-learn and against brute force."""

import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.special
from sklearn import decomposition
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from attractor import DataWarning
from attractor_models import (
    KNN,
    PCA,
    RBM,
    SVM,
    Autoencoder,
    Dense,
    Hopfield,
    Nearest,
    Perceptron,
    Softmax,
    bounds,
)
from tests.library.small import small

pytestmark = pytest.mark.usefixtures("one_thread")


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_the_svm_decides_as_scikit_learn_s(kernel, classes, digits):
    x, y = (part[digits[1] < classes] for part in digits)
    settings = {"kernel": kernel, "tol": 1e-6, "class_weight": {1: 2.0}}
    ours, theirs = (cls(**settings).fit(x[::2], y[::2].astype(float)) for cls in (SVM, SVC))
    assert np.allclose(ours.decision_function(x), theirs.decision_function(x), atol=1e-3)
    weights = ours.weights()
    assert np.array_equal(weights["support"], theirs.support_)
    for name in ("support_vectors", "dual_coef", "intercept", *["coef"] * (kernel == "linear")):
        expected = getattr(theirs, f"{name}_")
        assert np.allclose(weights[name], expected, atol=2e-3 * np.abs(expected).max()), name


@pytest.mark.parametrize(("offset", "unit"), [(1e9, 1), (48.8, 1e-6), (0, 1e6)])
def test_unscaled_rows_lose_nothing(offset, unit, iris):
    plain = iris[0] + np.random.default_rng(0).normal(0, 0.01, (150, 4))
    x, y = offset + unit * plain, iris[1]
    peer = SVC(tol=1e-6).fit(plain, y).decision_function(plain)
    assert np.allclose(SVM(tol=1e-6).fit(x, y).decision_function(x), peer, atol=1e-3)
    peer = KNeighborsClassifier().fit(plain[::2], y[::2]).predict_proba(plain)
    assert np.allclose(KNN().fit(x[::2], y[::2]).predict_proba(x), peer)
    assert Perceptron().fit(x, y).score(x, y) > 0.9
    pca, peer = PCA(components=4).fit(x), decomposition.PCA().fit_transform(plain)
    assert np.allclose(np.abs(pca.transform(x)) / unit, np.abs(peer), atol=1e-3)
    assert np.abs(pca.inverse_transform(pca.transform(x)) - x).max() < 1e-3 * unit
    cues = np.where(np.arange(4) == 2, np.nan, x)
    assert np.abs(Nearest().fit(x).recall(cues) - x).max() < 1e-3 * unit


def test_rows_are_not_shifted_under_a_dot_product():
    x = np.random.default_rng(0).normal(size=(40, 2)) + np.array([5000, 0])
    for estimator in SVM(kernel="poly", degree=1), Softmax(similarity="dot"):
        assert not estimator.fit(x, x[:, 1] > 0).weights()["input_offset"].any()
    assert SVM().fit(x, x[:, 1] > 0).weights()["input_offset"][0] == pytest.approx(5000, abs=1)


def test_the_perceptron_s_weights_are_its_planes(iris):
    x, y = iris[0][:100], iris[1][:100]
    model = Perceptron().fit(x, y)
    assert np.allclose(
        x @ model.weights()["coef"][0] + model.weights()["intercept"], model.decision_function(x), atol=1e-4
    )


def test_a_network_s_weights_give_its_probabilities(iris):
    model = small("MLP").fit(*iris)
    w = model.weights()
    logits = scipy.special.expit(iris[0] @ w["weights_0"].T + w["bias_0"]) @ w["weights_1"].T + w["bias_1"]
    assert np.allclose(scipy.special.softmax(logits, 1), model.predict_proba(iris[0]), atol=1e-5)


def test_hebb_s_weights_are_the_textbook_s_and_a_copy(bits):
    memory, spins = Hopfield(rule="hebb").fit(bits), 2 * bits - 1
    memory.weights()["weights"][:] = 0
    assert np.allclose(memory.weights()["weights"], (spins.T @ spins - 8 * np.eye(100)) / 100)


@pytest.mark.parametrize("memory", [Hopfield, Dense, Softmax, Nearest])
@pytest.mark.parametrize(
    "levels", [np.array([0, 1]), np.array([-1.0, 1]), np.uint8([0, 255]), np.array([False, True])], ids=str
)
def test_recall_answers_in_the_patterns_own_coding(memory, levels, bits):
    patterns, hidden = levels[bits], np.arange(100) >= 60
    fitted = memory().fit(patterns)
    for recalled in (
        fitted.recall(np.where(hidden, np.nan, patterns)),
        fitted.recall(patterns[:, ::-1] * hidden + patterns * ~hidden, unknown=hidden),
    ):
        assert recalled.dtype == patterns.dtype and np.array_equal(recalled, patterns)
    assert np.array_equal(fitted.recall(np.where(hidden, np.nan, patterns[3]).tolist()), patterns[3])


@pytest.mark.parametrize("memory", [Hopfield, Dense, Softmax, Nearest])
def test_cues_in_another_coding_are_refused(memory, bits):
    for stored, cues in itertools.permutations([bits, 2 * bits - 1, 255 * bits], 2):
        with pytest.raises(ValueError, match="coding"):
            memory().fit(stored).recall(cues)


def test_grey_cues_in_other_units_get_a_warning(digits):
    with pytest.warns(DataWarning, match="same units"):
        Softmax().fit(digits[0] / 16).recall(digits[0][:2] * 16)


def test_clamping_holds_known_values_and_zero_is_unknown_among_spins(bits):
    spins = 2 * bits - 1
    memory, cue = Hopfield().fit(spins), spins[0] * np.repeat([-1, 1, 0], [3, 67, 30])
    assert np.array_equal(memory.recall(cue, clamp=False), spins[0])
    assert np.array_equal(memory.recall(cue), np.where(cue, cue, spins[0]))


def test_restoring_leaves_a_stranger_as_it_is(bits):
    memory = Dense().fit(bits[1:])
    with pytest.warns(DataWarning, match="No stored pattern matches 1 cue"):
        assert np.array_equal(memory.recall(bits[:2], restore=True), bits[:2])
    assert not np.array_equal(memory.recall(bits[0]), bits[0])


def test_a_trained_memory_learns_the_damage_that_it_is_told(digits):
    pictures = digits[0][:30].reshape(-1, 8, 8) > 8
    cues = np.where(np.arange(8) < 4, np.nan, pictures)

    def exact(damage):
        recalled = Hopfield(rule="denoising", epochs=300, damage=damage).fit(pictures).recall(cues)
        return (recalled == pictures).all((1, 2)).sum()

    assert exact({"type": "mask", "side": "left"}) >= exact("none") + 5


def test_an_encoder_stores_when_it_is_asked_to(bits):
    settings = {"layers": [32], "epochs": 200, "learning_rate": 0.02}
    stored = Autoencoder(**settings).store(bits)
    assert np.array_equal(stored.recall(np.where(np.arange(100) % 2, np.nan, bits)).round(), bits)
    assert np.array_equal(
        Autoencoder(**settings, damage="erase").fit(bits).transform(bits), stored.transform(bits)
    )


def test_an_rbm_s_scores_are_log_probabilities_of_its_samples():
    states = np.array(list(itertools.product([-1, 1], repeat=4)))
    rbm = RBM(hidden=3, epochs=100).fit(states[[0, 0, 0, 3, 15]].repeat(20, 0))
    probabilities, samples = np.exp(rbm.score_samples(states)), rbm.sample(1000)
    assert probabilities.sum() == pytest.approx(1, abs=1e-4)
    assert np.abs((samples[:, None] == states).all(2).mean(0) - probabilities).max() < 0.06
    assert not np.array_equal(samples[:50], rbm.sample(50, random_state=1))


def test_an_rbm_says_when_it_thresholds(digits):
    x = digits[0] / 16
    with pytest.warns(DataWarning, match="thresholded at 0.5") as caught:
        rbm = RBM(hidden=4, epochs=2).fit(x)
    assert caught[0].filename == __file__
    assert np.array_equal(rbm.transform(x), rbm.transform(x > 0.5))
    with pytest.raises(ValueError, match="learned rows of 0 and 1"):
        rbm.transform(digits[0])


def test_a_mask_that_is_transposed_or_holds_positions_is_refused(bits):
    memory, mask = Hopfield().fit(bits), np.tile(np.arange(100) > 70, (len(bits), 1))
    assert np.array_equal(memory.recall(bits * ~mask, unknown=mask * 255), bits)
    for wrong in mask.T, np.arange(100):
        with pytest.raises(ValueError, match=r"^unknown: Give 100 booleans"):
            memory.recall(bits, unknown=wrong)


def test_text_among_the_rows_is_refused_with_a_remedy():
    with pytest.raises(ValueError, match=r"'Biscoe'.*OneHotEncoder"):
        SVM().fit(pd.DataFrame({"mass": [3.1, 4.2], "island": ["Biscoe", "Dream"]}), [0, 1])


def test_the_formulas_give_the_known_numbers():
    assert bounds.critical_load() == pytest.approx(0.138, abs=1e-3)
    assert bounds.retrieval_overlap(0.1) > 0.99 and bounds.retrieval_overlap(0.2) == 0
    assert bounds.gardner_load() == 2 and bounds.separable_fraction(np.int64(20), 10) == pytest.approx(0.5)
    assert (
        bounds.hebb_capacity(100) == 2 * bounds.hebb_capacity(100, every=True) < bounds.storkey_capacity(100)
    )
    assert bounds.polynomial_capacity(100, degree=2) == pytest.approx(bounds.hebb_capacity(100))
    assert bounds.exponential_log_capacity(100) == pytest.approx(50 * np.log(2))
    assert bounds.softmax_log_capacity(20, radius=3) > 0 and bounds.softmax_log_capacity(20) is None
    assert bounds.hebb_bit_error(1000, 138).gaussian == pytest.approx(0.0036, abs=1e-4)
    with pytest.raises(ValueError, match=r"^neurons: It should be greater than or equal to 2\.$"):
        bounds.hebb_capacity(1)


def test_the_bounds_on_fitted_models_hold(bits, iris):
    memory = Hopfield(steps=1).fit(bits)
    radii = bounds.basin_radii(memory)
    assert radii.min() > 0 and np.array_equal(memory.recall(bits ^ (np.arange(100) < radii[:, None])), bits)
    assert bounds.separable_neurons(bits).separable == 100
    with pytest.raises(ValueError, match=r"^patterns: They should hold two values"):
        bounds.separable_neurons(iris[0])
    assert bounds.separable_neurons([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]).separable == 0

    x, y = iris[0][50::2], iris[1][50::2]
    svm = SVM().fit(x, y)
    mistakes = sum(
        SVM().fit(np.delete(x, i, 0), np.delete(y, i)).predict(x[[i]])[0] != y[i] for i in range(50)
    )
    found = bounds.leave_one_out(svm, x, y)
    assert 0 < mistakes <= min(found.span, found.xi_alpha) <= found.support_vectors
    with pytest.raises(ValueError, match="was fitted to"):
        bounds.leave_one_out(svm, x[::-1], y[::-1])
    with pytest.raises(ValueError, match="hopfield or dense"):
        bounds.basin_radii(svm)
