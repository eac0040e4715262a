"""SVM, search, kNN and PCA beside the fastest peers. Both sides get float32 rows and the same parameters."""

import os
from functools import cache
from pathlib import Path

import numpy as np
from sklearn.datasets import load_svmlight_files, make_classification

from benchmarks.harness import Comparison, Measurement, peak_memory, timed

INTELEX = "scikit-learn-intelex"


@cache
def _mnist(lab, name="mnist"):
    arrays = lab.datasets.get(name).arrays()
    x, test_x = (arrays[name].reshape(-1, 784) / np.float32(255) for name in ("x", "test_x"))
    return x, arrays["y"], test_x, arrays["test_y"]


@cache
def _svc():
    """intelex's SVC, warmed up, with a cache large enough never to hold it back."""
    from sklearnex.svm import SVC

    x, y, test_x, _ = _table(3000, 10, 0.1, classes=3)
    SVC().fit(x, y).predict(test_x)
    return lambda **fields: SVC(cache_size=2000, **fields)


def _table(rows, columns, noise, classes=2, separation=1.0, shares=None):
    x, y = make_classification(
        rows + 2000,
        columns,
        n_informative=max(2, columns // 2),
        n_redundant=0,
        n_classes=classes,
        flip_y=noise,
        class_sep=separation,
        weights=shares,
        random_state=0,
    )
    x = ((x - x.mean(0)) / x.std(0)).astype(np.float32)
    return x[:rows], y[:rows], x[rows:], y[rows:]


def _altered_mnist(lab, rows, classes=10, noise=0.0, blur=0.0):
    """`noise` is the share of labels drawn anew. `blur` takes the pixels off their 256 levels."""
    x, y, test_x, test_y = _mnist(lab)
    random = np.random.default_rng(0)
    y = np.where(random.random(rows) < noise, random.integers(0, classes, rows), y[:rows] % classes)
    x, test_x = (
        part + blur * random.standard_normal(part.shape, np.float32) for part in (x[:rows], test_x[:2000])
    )
    return x, y, test_x, test_y[:2000] % classes


def _ours(lab, spec, repeats=3):
    lab.run(spec)
    return timed(lambda: lab.run(spec), repeats)


def _svm(lab, work, arrays, fields, target=2, data=None):
    x, y, test_x, test_y = arrays
    if data is None:
        data = {
            "name": lab.datasets.add(x, "benchmark", labels=y, test=test_x, test_labels=test_y).id,
            "scale": "none",
        }
    ours, job = _ours(lab, {"kind": "classify", "data": data, "model": fields})
    peer = _svc()(**fields)
    theirs, predicted = timed(lambda: peer.fit(x, y).predict(test_x))
    metrics = job.result.metrics
    quality = (
        f"{metrics['accuracy']:.2%} against {(predicted == test_y).mean():.2%}; "
        f"{metrics['support_vectors']:,} support vectors against {len(peer.support_):,}"
    )
    return Comparison(work, ours, INTELEX, theirs, target, quality)


def svm_mnist(lab):
    fields = {"gamma": 0.01, "C": 1000}
    yield _svm(lab, "RBF SVM, MNIST, fit and predict", _mnist(lab), fields, 8, {"name": "mnist"})


def _first_rows(lab, name, rows, test_rows=2000):
    """The peer's arrays, and the `data` that selects the same for us."""
    x, y, test_x, test_y = _mnist(lab, name)
    arrays = x[:rows], y[:rows], test_x[:test_rows], test_y[:test_rows]
    return {"arrays": arrays, "data": {"name": name, "rows": rows, "test_rows": test_rows}}


def _reference(path):
    return Path(os.environ["ATTRACTOR_DATA_PATH"], path)


def svm_real(lab):
    for name, fields in ("mnist", {"gamma": 0.01, "C": 1000}), ("fashion-mnist", {"C": 10}):
        yield _svm(
            lab, f"RBF SVM, 10,000 {name} rows", fields=fields, target=8, **_first_rows(lab, name, 10_000)
        )


def svm_fashion(lab, rows=30_000):
    chosen = _first_rows(lab, "fashion-mnist", rows, rows // 6)
    yield _svm(lab, f"RBF SVM, {rows:,} fashion-mnist rows", fields={"C": 10}, target=8, **chosen)


def svm_whole_fashion(lab):
    return svm_fashion(lab, 60_000)


def svm_census(lab):
    x, y, test_x, test_y = load_svmlight_files([_reference("tables/a9a.gz"), _reference("tables/a9a.t.gz")])
    x, test_x = (part.toarray().astype(np.float32) for part in (x, test_x))
    yield _svm(lab, "RBF SVM, a9a", (x, (y > 0).astype(int), test_x, (test_y > 0).astype(int)), {}, 8)


def svm_cifar(lab):
    arrays = lab.datasets.add(_reference("cifar10/test.tar.xz"), "cifar10").arrays()
    train, test = np.split(np.random.default_rng(0).permutation(len(arrays["x"])), [8000])
    x, y = arrays["x"], arrays["y"]
    added = lab.datasets.add(
        x[train], "benchmark", labels=y[train], test=x[test], test_labels=y[test], shape="32x32x3"
    )
    x = x.reshape(len(x), -1) / np.float32(255)
    split = x[train], y[train], x[test], y[test]
    yield _svm(lab, "RBF SVM, 8,000 CIFAR-10 pictures", split, {"C": 10}, 8, {"name": added.id})


def svm_probabilities(lab):
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.metrics import log_loss
    from sklearn.svm import SVC

    x, y, test_x, test_y = _mnist(lab, "fashion-mnist")
    for work, chosen in ("3,000 Fashion-MNIST rows", range(10)), ("3,000 T-shirts and shirts", [0, 6]):
        data = {"name": "fashion-mnist", "classes": list(chosen), "rows": 3000, "test_rows": 1000}
        ours, job = _ours(lab, {"kind": "classify", "data": data, "model": {"C": 10, "probability": True}})
        train, test = np.flatnonzero(np.isin(y, chosen))[:3000], job.array("test_index")
        peer = CalibratedClassifierCV(SVC(C=10, cache_size=2000), ensemble=False)
        theirs, said = timed(lambda: peer.fit(x[train], y[train]).predict_proba(test_x[test]))  # noqa: B023
        quality = f"log loss {job.result.metrics['log_loss']:.4f} against {log_loss(test_y[test], said):.4f}"
        yield Comparison(
            f"SVM with probabilities, {work}", ours, "scikit-learn, calibrated", theirs, 10, quality
        )


def svm_wide(lab):
    """Two classes and real-valued columns, so that no kernel value is shared or whole."""
    for work, arrays, fields in [
        ("15,000 x 80, one row in twenty rare", _table(15_000, 80, 0.01, shares=[0.95]), {"C": 10}),
        ("10,000 x 100, noisy", _table(10_000, 100, 0.3), {}),
        ("10,000 x 300", _table(10_000, 300, 0.1), {}),
        ("10,000 x 1,500", _table(10_000, 1500, 0.05, 2, 3.0), {}),
    ]:
        yield _svm(lab, f"RBF SVM, {work}", arrays, fields, 3)


def svm_linear_fashion(lab):
    rows = _first_rows(lab, "fashion-mnist", 10_000)
    yield _svm(lab, "Linear SVM, 10,000 fashion-mnist rows", fields={"kernel": "linear"}, target=5, **rows)


def svm_images(lab):
    for work, changes, cost in [
        ("10,000 MNIST rows, a fifth of the labels random", {"rows": 10_000, "noise": 0.2}, 10),
        ("20,000 MNIST rows, odd against even", {"rows": 20_000, "classes": 2}, 10),
        ("10,000 MNIST rows as real numbers", {"rows": 10_000, "blur": 0.05}, 10),
        (
            "the same, two classes, 30% of labels random",
            {"rows": 10_000, "blur": 0.05, "classes": 2, "noise": 0.3},
            10,
        ),
    ]:
        yield _svm(lab, f"RBF SVM, {work}", _altered_mnist(lab, **changes), {"gamma": 0.02, "C": cost})


def svm_tables(lab):
    for work, shape, fields in [
        ("RBF SVM, 20,000 x 2, noisy", (20_000, 2, 0.2), {"C": 10}),
        ("RBF SVM, 20,000 x 10, noisy", (20_000, 10, 0.3), {}),
        ("RBF SVM, 10,000 x 10, noisy, C 100", (10_000, 10, 0.2), {"C": 100}),
        ("RBF SVM, 10,000 x 8, well separated", (10_000, 8, 0, 2, 2.0), {}),
        ("RBF SVM, 20,000 x 54, half of them free support vectors", (20_000, 54, 0.1), {"C": 10}),
        ("RBF SVM, 15,000 x 16, 26 classes", (15_000, 16, 0.02, 26, 2.0), {"C": 10}),
        ("RBF SVM, 80,000 x 10", (80_000, 10, 0.1), {}),
        ("Sigmoid SVM, 10,000 x 20", (10_000, 20, 0.1), {"kernel": "sigmoid", "gamma": 0.005}),
        ("Polynomial SVM, 10,000 x 20", (10_000, 20, 0.1), {"kernel": "poly", "coef0": 1}),
    ]:
        yield _svm(lab, work, _table(*shape), fields)


def svm_others(lab):
    """Many classes, a large C and features of very different sizes."""
    x, y, test_x, test_y = _table(12_000, 36, 0.1)
    units = np.logspace(-2, 4, 36, dtype=np.float32)
    for work, arrays, fields in [
        ("12,000 x 128, 100 classes", _table(12_000, 128, 0.05, 100, 2.0), {}),
        ("10,000 x 32, 300 classes", _table(10_000, 32, 0.05, 300, 2.0), {}),
        ("12,000 x 36, C 10,000", (x, y, test_x, test_y), {"C": 10_000}),
        ("12,000 x 36, not scaled", ((x + 3) * units, y, (test_x + 3) * units, test_y), {}),
    ]:
        yield _svm(lab, f"RBF SVM, {work}", arrays, fields)


def svm_linear(lab):
    x, y, test_x, test_y = _mnist(lab)
    arrays, data = (x[:20_000], y[:20_000], test_x, test_y), {"name": "mnist", "rows": 20_000}
    yield _svm(lab, "Linear SVM, 20,000 MNIST rows", arrays, {"kernel": "linear"}, data=data)
    yield _svm(lab, "Linear SVM, 10,000 x 20, noisy", _table(10_000, 20, 0.1), {"kernel": "linear"})


def svm_memory(lab):
    """The largest resident size of any process of the stack, sampled while the job runs."""
    spec = {"kind": "classify", "data": "mnist", "model": {"gamma": 0.01, "C": 1000}}
    peak, _ = peak_memory(lambda: lab.run(spec))
    yield Measurement("RBF SVM, MNIST, the worker's peak memory", f"{peak / 1e9:.2f} GB", "3 GB", peak < 3e9)


def search(lab):
    from sklearn.model_selection import GridSearchCV

    x, y, test_x, test_y = _mnist(lab)
    grid = {"C": [0.1, 1, 10, 100], "gamma": [0.001, 0.003, 0.01, 0.03]}
    spec = {
        "kind": "classify",
        "data": {"name": "mnist", "rows": 3000, "test_rows": 1000},
        "search": {f"model.{name}": values for name, values in grid.items()},
        "folds": 3,
    }
    ours, job = _ours(lab, spec)
    peer = GridSearchCV(_svc()(), grid, cv=3)
    theirs, accuracy = timed(lambda: peer.fit(x[:3000], y[:3000]).score(test_x[:1000], test_y[:1000]))
    quality = f"{job.result.metrics['accuracy']:.2%} against {accuracy:.2%}"
    yield Comparison(
        "4 x 4 grid, 3 folds, 3,000 MNIST rows", ours, f"GridSearchCV over {INTELEX}", theirs, 3, quality
    )


def knn(lab):
    import faiss
    from sklearn.neighbors import KNeighborsClassifier

    def peer(x, y, test_x):
        index = faiss.IndexFlatL2(x.shape[1])
        index.add(x)
        return y[index.search(test_x, 1)[1][:, 0]]

    x, y, test_x, test_y = _mnist(lab)
    peer(x[:2000], y, test_x[:200])
    ours, job = _ours(lab, {"kind": "classify", "data": "mnist", "model": {"type": "knn", "k": 1}})
    theirs, predicted = timed(lambda: peer(x, y, test_x))
    quality = f"{job.result.metrics['accuracy']:.2%} against {(predicted == test_y).mean():.2%}"
    yield Comparison("Exact kNN, MNIST", ours, "faiss flat", theirs, 2.5, quality)
    theirs, _ = timed(lambda: KNeighborsClassifier(1, algorithm="brute").fit(x, y).predict(test_x))
    yield Comparison("Exact kNN, MNIST", ours, "scikit-learn", theirs)


def pca(lab):
    from sklearn.decomposition import PCA

    x, _, test_x, _ = _mnist(lab)
    spec = {"kind": "represent", "data": "mnist", "model": {"type": "pca", "components": 50}}
    whole, job = _ours(lab, spec)
    fit = np.median([lab.run(spec).result.timings["fit"] for _ in range(3)])
    theirs, peer = timed(lambda: PCA(50).fit(x), 3)
    error = np.square(peer.inverse_transform(peer.transform(test_x)) - test_x).sum(1).mean()
    quality = (
        f"error {job.result.metrics['squared_error']:.3f} against {error:.3f}; the whole job {whole:.2f} s"
    )
    yield Comparison("PCA, 50 components, MNIST, fit time", fit, "scikit-learn", theirs, 1, quality)


def tiny(lab):
    x, y, test_x, _ = _table(200, 10, 0.1)
    data = {"name": lab.datasets.add(x, "benchmark", labels=y).id}
    ours, _ = _ours(lab, {"kind": "classify", "data": data}, 15)
    theirs, _ = timed(lambda: _svc()().fit(x[:160], y[:160]).predict(test_x[:40]), 15)
    over = (ours - theirs) * 1000
    yield Measurement(f"RBF SVM, 200 x 10, time over {INTELEX}", f"{over:.0f} ms", "20 ms", over <= 20)


def lecture(lab):
    """The lecture's three settings, on all of MNIST and on its first rows."""
    for name, model, quoted in [
        ("Linear SVM, C 1", {"kernel": "linear"}, "87.22%"),
        ("RBF SVM, gamma 1/784, C 1", {"gamma": "auto"}, "87.22%"),
        ("RBF SVM, gamma 0.01, C 1000", {"gamma": 0.01, "C": 1000}, "97.56%"),
    ]:
        for rows in (20_000, 60_000):
            result = lab.run(
                {"kind": "classify", "data": {"name": "mnist", "rows": rows}, "model": model}
            ).result
            measured = (
                f"{result.metrics['accuracy']:.2%}, {result.metrics['support_vectors']:,} support vectors"
            )
            yield Measurement(
                f"{name}, {rows:,} rows", measured, f"lecture: {quoted}", bool(result.metrics["converged"])
            )


LONG_CASES = [svm_whole_fashion, svm_images, svm_tables, svm_others, svm_linear, search, knn, lecture]
CASES = [
    svm_memory,
    svm_mnist,
    svm_fashion,
    svm_real,
    svm_census,
    svm_cifar,
    svm_probabilities,
    svm_wide,
    svm_linear_fashion,
    pca,
    tiny,
]
