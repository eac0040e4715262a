"""The solver against LIBSVM, through scikit-learn, and against the KKT conditions themselves."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer, load_digits, load_svmlight_file, make_classification
from sklearn.metrics.pairwise import pairwise_kernels, polynomial_kernel, rbf_kernel
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from attractor_models.accel import products, short_sums
from attractor_models.classifiers.one_vs_one import number_pairs
from attractor_models.classifiers.svm import SVM, loops, pairs
from attractor_models.classifiers.svm.cache import RowCache
from attractor_models.classifiers.svm.gram import Gram
from attractor_models.classifiers.svm.kernels import Kernel
from attractor_models.protocols import Fold, ModelError
from attractor_models.run import Run


def table(rows, features=8, classes=2, noise=0.1, seed=0, **more):
    x, y = make_classification(
        rows,
        features,
        n_informative=features // 2,
        n_classes=classes,
        flip_y=noise,
        random_state=seed,
        **more,
    )
    return x.astype(np.float32), y


def digits(rows=None):
    x, y = load_digits(return_X_y=True)
    return (x[:rows] / 16).astype(np.float32), y[:rows]


def fit(x, y, run=None, **fields):
    model = SVM(**fields)
    model.fit(torch.tensor(x), torch.tensor(y), run or Run())
    return model


def predict(model, x):
    return model.predict(torch.tensor(x), Run()).numpy()


def libsvm_objective(peer, kernel):
    """Summed over pairs, from the peer's multipliers and the float64 kernel of its support vectors."""
    owners, total = np.repeat(np.arange(len(peer.classes_)), peer.n_support_), 0.0
    for a, b in zip(*np.triu_indices(len(peer.classes_), 1), strict=True):
        beta = np.where(owners == a, peer.dual_coef_[b - 1], 0) + np.where(owners == b, peer.dual_coef_[a], 0)
        total += beta @ kernel @ beta / 2 - np.abs(beta).sum()
    return total


def assert_agrees(x, y, near=0.02, ours=None, **fields):
    held = x[::3] + 0.1 * x.std(0) * np.random.default_rng(0).standard_normal(x[::3].shape, np.float32)
    model = fit(x, y, **fields, **(ours or {}))
    peer = SVC(**fields, decision_function_shape="ovo").fit(x.astype(float), y)
    parameters = {"gamma": peer._gamma, "degree": peer.degree, "coef0": peer.coef0}
    kernel = pairwise_kernels(peer.support_vectors_, metric=peer.kernel, filter_params=True, **parameters)
    metrics = model.report().metrics
    assert metrics["converged"]
    assert metrics["kkt_gap"] < 1e-3
    assert metrics["objective"] == pytest.approx(libsvm_objective(peer, kernel), rel=1e-3)
    clear = np.abs(peer.decision_function(held)).reshape(len(held), -1).min(1) > near
    same = predict(model, held) == peer.predict(held)
    assert same[clear].all()
    assert same.mean() > 0.9
    return model


def true_gap(model, x, y, kernel):
    """The KKT gap of a two-class model, from nothing but its multipliers."""
    signs, beta = np.where(y == 0, 1.0, -1.0), np.zeros(len(y))
    beta[model.support] = model.alpha.sum(1) * signs[model.support]
    assert abs(beta.sum()) <= 1e-9 * np.abs(beta).sum()
    assert np.abs(beta).max() <= model.C
    gradient = signs - kernel @ beta
    return (
        gradient[beta < np.maximum(signs, 0) * model.C].max()
        - gradient[beta > np.minimum(signs, 0) * model.C].min()
    )


KERNELS = [
    {"kernel": "linear"},
    {"kernel": "rbf"},
    {"kernel": "poly", "degree": 3, "coef0": 1.0},
    {"kernel": "poly", "degree": 2, "gamma": "auto"},
    {"kernel": "sigmoid", "gamma": 0.005, "coef0": -0.5},
]


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
@pytest.mark.parametrize("cost", [0.01, 1, 100, 1e5])
def test_agrees_with_libsvm_on_digits(kernel, cost):
    assert_agrees(*digits(400), near=0.002, C=cost, **kernel)


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
@pytest.mark.parametrize("cost", [0.01, 1, 5])
def test_agrees_with_libsvm_past_one_working_set(kernel, cost):
    assert_agrees(*table(1300), C=cost, **kernel)


@pytest.mark.parametrize("kernel", KERNELS[:3], ids=str)
def test_agrees_with_libsvm_on_overlapping_classes_at_huge_cost(kernel):
    assert_agrees(*table(60, 4, noise=0.3), near=0.2, C=1e5 if kernel["kernel"] == "rbf" else 1e3, **kernel)


@pytest.mark.parametrize("kernel", KERNELS[:3], ids=str)
@pytest.mark.parametrize("rows", [300, 1500])
def test_huge_cost_meets_the_kkt_conditions_in_float64(kernel, rows):
    """LIBSVM takes minutes here, and its float32 kernel is not exact enough to judge by."""
    x, y = table(rows, 4, noise=0.3)
    model = fit(x, y, C=1e5, gamma=0.25, **kernel)
    matrix = pairwise_kernels(x.astype(float), metric=model.kernel, filter_params=True, gamma=0.25, coef0=1)
    assert model.report().metrics["converged"]
    assert true_gap(model, x, y, matrix) < 2e-3


@pytest.mark.parametrize("cost", [0.01, 10, 1e5])
def test_an_indefinite_kernel_finds_libsvms_local_optimum(cost):
    x, y = load_breast_cancer(return_X_y=True)
    model = assert_agrees(scale(x).astype(np.float32), y, kernel="sigmoid", C=cost)
    assert "local optimum" in model.report().notes[0]
    assert "margin" not in model.report().metrics


@pytest.mark.parametrize("weights", [None, "balanced", {0: 0.5, 2: 8.0}])
def test_unbalanced_classes(weights):
    assert_agrees(*table(1500, classes=3, weights=[0.9, 0.08, 0.02], noise=0.02), C=3, class_weight=weights)


def test_a_linear_machine_with_more_pairs_than_rows():
    x = np.random.default_rng(0).normal(3, size=(24, 40)).astype(np.float32)
    assert_agrees(x, np.arange(24) // 2, kernel="linear")


@pytest.mark.parametrize("cost", [1, 300])
def test_many_small_classes_around_a_large_one(cost, device):
    random = np.random.default_rng(0)
    y = random.permutation(np.repeat(np.arange(20), [1, 2, 40, 600, *random.integers(3, 30, 16)]))
    x = (random.normal(size=(20, 6))[y] + random.normal(size=(len(y), 6))).astype(np.float32)
    fields = {"C": cost, "class_weight": "balanced"}
    alone = assert_agrees(x, y, near=1e-3, ours={"cache_mb": 0}, **fields)  # no room to solve them in bulk
    bulk = SVM(**fields)
    bulk.fit(torch.tensor(x, device=device), torch.tensor(y, device=device), Run(device=device))
    assert bulk.report().metrics["objective"] == pytest.approx(alone.report().metrics["objective"], rel=1e-5)
    asked = (torch.tensor(array, device=device) for array in (x, y, (y + 7) % 20))
    peer = SVC(**fields, decision_function_shape="ovo").fit(x, y).decision_function(x)
    expected = peer[np.arange(len(y)), number_pairs(20)[y, (y + 7) % 20]] * np.sign((y + 7) % 20 - y)
    np.testing.assert_allclose(bulk.preference(*asked), expected, atol=0.02)
    np.testing.assert_allclose(bulk.pair_decisions(torch.tensor(x, device=device), Run()), peer, atol=0.02)


@pytest.mark.parametrize("kernel", KERNELS[:3], ids=str)
@pytest.mark.parametrize("rows", [90, 900])
def test_repeated_rows_with_conflicting_labels(kernel, rows):
    x, y = table(rows)
    x, y = np.concatenate([x, x[: rows // 2], x[:20]]), np.concatenate([y, 1 - y[: rows // 2], y[:20]])
    assert_agrees(x, y, C=10, **kernel)


@pytest.mark.parametrize(
    "fields",
    [{}, {"gamma": 1e-3, "C": 100}, {"gamma": 1.0}, {"kernel": "linear", "C": 0.01}, {"kernel": "poly"}],
    ids=str,
)
def test_unscaled_features(fields):
    x, y = table(300)
    scales = np.array([1, 10, 100, 0.1, 1, 30, 1e-3, 5], np.float32)
    assert_agrees(x * scales + np.float32([0, 0, 500, 0, 40, 0, 0, 0]), y, near=0.05, **fields)


def test_a_large_offset_does_not_cancel():
    x, y = table(1200)
    x = np.round(x * 8) / 8
    for kernel in ("rbf", "linear"):
        near, far = (fit(x + shift, y, kernel=kernel, gamma=0.2) for shift in (0, 2**20))
        assert far.report().metrics["objective"] == pytest.approx(
            near.report().metrics["objective"], rel=1e-5
        )
        assert (predict(far, x + 2**20) == predict(near, x)).mean() > 0.998


@pytest.mark.parametrize("rows", [200, 1300])
def test_kernel_mixes_match_a_precomputed_kernel(rows):
    x, y = table(rows, classes=3 if rows < 1000 else 2)
    product = {"type": "product", "weight": 0.3, "terms": [{"type": "rbf", "gamma": 0.01}, "poly"]}
    mix = {"type": "sum", "terms": [{"type": "rbf", "weight": 2}, {"type": "linear", "weight": 0.1}, product]}
    z = x.astype(float)
    matrix = 2 * rbf_kernel(z, gamma=0.2) + 0.1 * z @ z.T
    matrix += 0.3 * rbf_kernel(z, gamma=0.01) * polynomial_kernel(z, degree=2, gamma=0.2, coef0=1)
    model, peer = (
        fit(x, y, kernel=mix, gamma=0.2, degree=2, coef0=1),
        SVC(kernel="precomputed").fit(matrix, y),
    )
    expected = libsvm_objective(peer, matrix[np.ix_(peer.support_, peer.support_)])
    assert model.report().metrics["objective"] == pytest.approx(expected, rel=1e-4)
    assert (predict(model, x) == peer.predict(matrix)).mean() > 0.995
    assert "rbf 0.2, rbf 0.01, poly 0.2" in model.report().notes[0]


@given(st.integers(2, 40), st.integers(1, 4), st.floats(-2, 4), st.booleans(), st.integers(0, 999))
def test_any_small_problem_meets_the_kkt_conditions(rows, features, power, linear, seed):
    random = np.random.default_rng(seed)
    x, y = random.integers(-2, 3, (rows, features)).astype(np.float32), random.permutation(rows) % 2
    model = fit(x, y, C=10**power, gamma=0.5, kernel="linear" if linear else "rbf")
    z = x.astype(float)
    assert model.report().metrics["converged"]
    assert true_gap(model, x, y, z @ z.T if linear else rbf_kernel(z, gamma=0.5)) < 2e-3
    assert set(predict(model, x)) <= {0, 1}


def test_the_margin_of_two_points_is_half_their_distance(device):
    model = SVM(kernel="linear", C=100)
    model.fit(torch.tensor([[0.0, 0], [3, 4]], device=device), torch.tensor([2, 7], device=device), Run())
    assert model.report().metrics["margin"] == pytest.approx(2.5)
    assert model.predict(torch.tensor([[1.0, 1], [3, 3]], device=device), Run()).tolist() == [2, 7]


def test_every_device_solves_a_large_problem(device):
    x, y = table(1500, 40)
    model = SVM(C=5)
    model.fit(torch.tensor(x, device=device), torch.tensor(y, device=device), Run(device=device))
    assert true_gap(model, x, y, rbf_kernel(x.astype(float), gamma=model.report().metrics["gamma"])) < 2e-3


def test_heart_scale_gives_the_published_values(reference_data):
    x, y = load_svmlight_file(reference_data / "samples" / "libsvm" / "heart_scale")
    x, y = x.toarray().astype(np.float32), (y > 0).astype(np.int64)
    model = fit(x, y, gamma=1 / 13)
    assert model.report().metrics["objective"] == pytest.approx(-100.877, abs=1e-3)
    assert model.report().metrics["support_vectors"] == 132
    assert (predict(model, x) == y).sum() == 234


@pytest.mark.parametrize(
    ("rows", "fields", "correct"),
    [
        (60_000, {"gamma": 0.01, "C": 1000}, 9824),
        (20_000, {"gamma": 0.01, "C": 1000}, 9746),
        (10_000, {"gamma": 0.01, "C": 1000}, 9658),
        (20_000, {"kernel": "linear"}, 9256),
        (20_000, {"gamma": "auto"}, 9311),
    ],
)
def test_mnist_gives_libsvms_accuracy(mnist, rows, fields, correct):
    model = fit(mnist["x"][:rows] / np.float32(255), mnist["y"][:rows].astype(np.int64), **fields)
    assert abs((predict(model, mnist["test_x"] / np.float32(255)) == mnist["test_y"]).sum() - correct) <= 2
    if rows == 60_000:
        assert model.report().metrics["support_vectors"] == pytest.approx(10_975, abs=15)


def test_without_int8_the_answer_is_the_same(monkeypatch):
    x, y = digits()
    calls, multiply = [], torch._int_mm
    monkeypatch.setattr(torch, "_int_mm", lambda a, b: calls.append(len(a)) or multiply(a, b))

    def solve(int8):
        calls.clear()
        monkeypatch.setattr(short_sums, "AVAILABLE", False)
        monkeypatch.setattr(products, "_INT8", int8)  # Without VNNI that route is slow, but still right.
        model = fit(x, y % 2, C=10)
        # A route that fails the solver's trial on a few rows is dropped for float64, which would hide it.
        assert sum(calls) >= len(model.support) if int8 else not calls
        return model.report().metrics["objective"], predict(model, x)

    (objective, answers), (plain_objective, plain_answers) = solve(int8=True), solve(int8=False)
    assert plain_objective == pytest.approx(objective, rel=1e-5)
    assert (plain_answers == answers).all()


@pytest.mark.parametrize("ones", [0.05, 0.5, 0.95])
def test_rows_of_two_values_meet_the_kkt_conditions(ones):
    """Such rows are multiplied as lists of their rarer value, and short lists need no cache."""
    random = np.random.default_rng(0)
    x = (random.random((1300, 201)) < ones).astype(np.float32)
    fields = x @ random.normal(size=201) + random.normal(size=1300)
    y = (fields > np.median(fields)).astype(np.int64)
    model, kernel = fit(x, y, gamma=0.02), rbf_kernel(x.astype(float), gamma=0.02)
    assert true_gap(model, x, y, kernel) < 1.1e-3
    expected = kernel[:, model.support] @ (model.alpha.sum(1) * (1 - 2 * model.labels)) + model.bias[0, 1]
    np.testing.assert_allclose(model.pair_decisions(torch.tensor(x), Run())[:, 0], expected, atol=1e-4)


def test_it_stops_at_its_limit_and_says_so():
    report = fit(*table(1500), C=100, max_iter=50).report()
    assert not report.metrics["converged"]
    assert report.metrics["kkt_gap"] > 1e-3
    assert "did not converge" in report.warnings[0]


@pytest.mark.parametrize("rows", [40, 1500])
def test_a_huge_feature_under_a_polynomial_kernel_ends(rows):
    random = np.random.default_rng(0)
    y = np.arange(rows) % 2
    x = np.column_stack([random.choice([0, 99_999], rows), 1 + y]).astype(np.float32)
    model = fit(x, y, kernel="poly", gamma="auto")
    assert "did not converge" in model.report().warnings[0]
    assert np.isfinite(list(model.report().metrics.values())).all()


def test_an_overflowing_kernel_is_explained():
    x, y = table(50)
    with pytest.raises(ModelError, match="Scale the features"):
        fit(x * 1e20, y, kernel="poly", gamma=1.0, degree=9)


def test_one_class_is_refused():
    with pytest.raises(ModelError, match="two classes"):
        fit(np.ones((3, 2), np.float32), np.zeros(3, np.int64))


@pytest.mark.parametrize("megabytes", [0, 1, 5])
def test_a_small_cache_changes_only_the_time(megabytes):
    assert_agrees(*table(2000, 80), ours={"cache_mb": megabytes}, C=10)


@pytest.mark.parametrize("megabytes", [2, 100])
def test_wide_rows_that_are_nearly_all_support_vectors(megabytes):
    assert_agrees(*table(1300, 300, noise=0.5), ours={"cache_mb": megabytes}, C=10)


def test_larger_classes_share_their_kernel_values_where_most_rows_are_support_vectors(monkeypatch):
    x, y = table(1700, 100, classes=3, noise=0.5)
    monkeypatch.setattr(pairs, "Solver", None)  # No pair is solved alone.
    assert_agrees(x, y)


def test_memory_follows_the_cache_and_not_the_square_of_the_rows():
    x, y = table(6000, 80, noise=0.5)  # the whole matrix is 144 MB
    fit(x[:1200], y[:1200])
    tracemalloc.start()
    fit(x, y, cache_mb=8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 2**22 < peak < 40 * 2**20


def test_the_cache_sums_the_right_rows_through_evictions():
    x, random = scale(table(300, 80)[0].astype(float)).astype(np.float32), np.random.default_rng(0)
    cache = RowCache(Gram.of(Kernel(type="rbf", gamma=0.01), torch.tensor(x)), 40 * 300 * 4)
    for _ in range(30):
        ids, weights, total = random.choice(100, 25, replace=False), random.normal(size=25), np.zeros(300)
        cache.add_rows(ids, weights, total, random.random(300) < 0.5)
        np.testing.assert_allclose(total, weights @ rbf_kernel(x[ids], x, gamma=0.01), atol=1e-4)


def test_a_cache_completed_by_symmetry_holds_the_same_matrix():
    x, random = scale(table(700, 300)[0].astype(float)).astype(np.float32), np.random.default_rng(0)
    cache = RowCache(Gram.of(Kernel(type="rbf", gamma=0.003), torch.tensor(x)), 2**22)
    matrix, weights, total = rbf_kernel(x, gamma=0.003), random.normal(size=200), np.zeros(700)
    first, second = random.choice(700, (2, 200), replace=False)
    cache.add_rows(first, weights, total, np.ones(700, bool))
    cache.expect(700)
    cache.add_rows(second, weights, total, np.ones(700, bool))
    np.testing.assert_allclose(total, weights @ (matrix[first] + matrix[second]), atol=1e-4)
    ids, block = cache.block(np.arange(0, 700, 2))
    np.testing.assert_allclose(block, matrix[np.ix_(ids, ids)], atol=1e-5)


def test_the_compiled_exponential_is_as_exact_as_float32():
    distances, out = np.linspace(0, 60, 10_001, dtype=np.float32), np.empty((1, 10_001), np.float32)
    loops.gaussian(np.zeros_like(out), np.zeros(1, np.float32), distances, 1.0, out, np.zeros(1, np.int64), 0)
    np.testing.assert_allclose(out[0], np.exp(-distances.astype(float)), rtol=1.5e-7, atol=4e-8)


def test_rows_on_the_boundary_get_one_label_alone_or_in_a_batch():
    x, y = digits(300)
    model = fit(x, y % 2, C=100)
    even, odd = torch.tensor(x[y % 2 == 0][:40]), torch.tensor(x[y % 2 == 1][:40])
    for _ in range(24):
        middle = (even + odd) / 2
        is_even = (model.predict(middle, Run()) == 0)[:, None]
        even, odd = torch.where(is_even, middle, even), torch.where(is_even, odd, middle)
    alone = torch.cat([model.predict(row[None], Run()) for row in even])
    assert torch.equal(alone, model.predict(torch.cat([even, 50 + odd]), Run())[:40])


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_wild_rows_do_not_disturb_the_others_in_their_batch(kernel):
    x, y = table(200)
    model, batch = fit(x, y, kernel=kernel), np.concatenate([x, np.full((900, 8), 1e20, np.float32)])
    assert (predict(model, batch)[:200] == predict(model, x)).all()


def test_huge_multipliers_cancel_in_prediction():
    random = np.random.default_rng(0)
    x = random.integers(0, 2, (2000, 5)).astype(np.float32)
    y = (x.sum(1) + random.normal(size=2000) > 2.5).astype(np.int64)
    model = fit(x, y, C=1e5, gamma=0.8)
    beta = model.alpha.sum(1) * (1 - 2 * model.labels)
    exact = rbf_kernel(x.astype(float), x[model.support].astype(float), gamma=0.8) @ beta + model.bias[0, 1]
    assert (predict(model, x) == (exact < 0))[np.abs(exact) > 1e-5].all()


def test_a_saved_model_answers_alike():
    x, y = digits(500)
    for kernel in ("rbf", "linear"):
        model, loaded = fit(x, y, kernel=kernel), SVM(kernel=kernel)
        loaded.load(model.state())
        asked = torch.tensor(x), torch.tensor(y), torch.tensor(9 - y)
        assert torch.equal(loaded.preference(*asked), model.preference(*asked))


@pytest.mark.parametrize("classes", [2, 4])
def test_a_shared_search_predicts_as_separate_fits_do(classes):
    x, y = table(2000, classes=classes)
    settings = [{"gamma": 0.05}, {"gamma": "scale", "class_weight": "balanced"}, {"kernel": "linear"}]
    models = [SVM(C=cost, **fields) for cost in (10, 0.1, 1) for fields in settings]
    rows, labels, held = torch.tensor(x[:1500]), torch.tensor(y[:1500]), torch.tensor(x[1500:])
    (answers,) = SVM.predict_each(models, [Fold(rows, labels, held, Run())])
    for model, answer in zip(models, answers, strict=True):
        model.fit(rows, labels, Run())
        assert (answer.labels != model.predict(held, Run())).sum() <= 2


@pytest.mark.parametrize("seed", range(4))
def test_the_bias_is_the_middle_of_its_range_where_every_row_is_at_its_bound(seed):
    """Balanced weights cancel only to a rounding, which must not count as a free support vector."""
    x, y = table(150, classes=3, weights=[0.6, 0.3, 0.1], seed=seed)
    rows, labels = torch.tensor(x), torch.tensor(y)
    models = [SVM(C=cost, class_weight="balanced") for cost in (0.003, 0.01)]
    searched = next(SVM.predict_each(models, [Fold(rows, labels, rows, Run())]))[1]
    model = fit(x, y, C=0.01, class_weight="balanced")
    beta = np.zeros(len(y))
    beta[model.support] = model.alpha[np.arange(len(model.labels)), 1 - model.labels] * (model.labels < 2)
    fields = rbf_kernel(x, gamma=model.scale) @ (beta * (1 - 2 * y))
    assert model.bias[0, 1] == pytest.approx(-(fields[y == 0].max() + fields[y == 1].min()) / 2, abs=1e-5)
    assert (searched.labels.numpy() == predict(model, x)).all()


class Interrupted(Exception):
    pass


class Shelf:
    def __init__(self):
        self.states = {}

    def restore(self, name):
        return self.states.get(name)

    def offer(self, name, state):
        self.states[name] = {key: value.clone() for key, value in state().items()}


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_an_interrupted_fit_resumes_to_the_same_model(two_threads):
    x, y = table(4500, 10, classes=7)
    shown = []
    whole = fit(x, y, Run(on_progress=lambda fraction, _: shown.append(fraction)))
    assert shown == sorted(shown)

    def stop_late(fraction, _):
        if fraction > 0.8:
            raise Interrupted

    run, shown = Run(checkpoints=Shelf(), on_progress=stop_late), []
    with pytest.raises(Interrupted):
        fit(x, y, run)
    resumed = fit(x, y, replace(run, on_progress=lambda fraction, _: shown.append(fraction)))
    assert shown[0] > 0.3
    assert np.array_equal(resumed.alpha, whole.alpha)


def test_threads_share_a_two_class_problem(two_threads):
    assert_agrees(*table(2500, 80), C=3)
