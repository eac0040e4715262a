"""Every model on shapes that nothing was tuned to, and every way in: HTTP, SDK, command line and pages."""

import json
import os
import warnings
from functools import cache

import numpy as np
from sklearn.linear_model import Perceptron
from sklearn.neural_network import BernoulliRBM, MLPClassifier

from benchmarks.harness import Comparison, Measurement, steady, timed
from tests.stacks import BOUND, command

# Rows, columns and classes.
TABLES = {
    "tiny": (200, 10, 2),
    "usual": (3_000, 50, 5),
    "ten times": (30_000, 50, 5),
    "wide": (200, 20_000, 2),
    "narrow": (50_000, 3, 2),
    "100 classes": (5_000, 50, 100),
}
# Patterns and neurons.
PATTERNS = {
    "tiny": (5, 64),
    "usual": (50, 784),
    "large": (200, 2_000),
    "wide": (10, 5_000),
    "long": (3_000, 64),
}
EPOCHS = 5


@cache
def _table(lab, shape):
    """Overlapping clouds, with a tenth of the labels drawn anew."""
    rows, columns, classes = TABLES[shape]
    random, total = np.random.default_rng(1), rows + rows // 5
    y = np.arange(total) % classes
    x = random.normal(size=(classes, columns))[y] * 3 / columns**0.5 + random.normal(size=(total, columns))
    y = np.where(random.random(total) < 0.1, random.integers(0, classes, total), y)
    x = x.astype(np.float32)
    added = lab.datasets.add(x[:rows], shape, labels=y[:rows], test=x[rows:], test_labels=y[rows:])
    return {"name": added.id, "scale": "none"}, x[:rows], y[:rows], x[rows:], y[rows:]


def _on_tables(lab, kind, model, peer_name, peer):
    warnings.simplefilter("ignore")  # The peers' complaints about five epochs.
    for shape in TABLES:
        data, *arrays = _table(lab, shape)
        ours, job = steady(lambda data=data: lab.run({"kind": kind, "data": data, "model": model}))
        theirs, score = steady(lambda arrays=arrays: peer(*arrays))
        own = job.result.metrics["accuracy" if kind == "classify" else "squared_error"]
        quality = "" if score is None else f"{own:.4g} against {score:.4g}"
        yield Comparison(f"{model['type']}, {shape}", ours, peer_name, theirs, quality=quality)


def _scored(make):
    return lambda x, y, test_x, test_y: (make().fit(x, y).predict(test_x) == test_y).mean()


def svm(lab):
    from sklearnex.svm import SVC

    yield from _on_tables(lab, "classify", {"type": "svm"}, "intelex", _scored(lambda: SVC(cache_size=2000)))


def knn(lab):
    from sklearnex.neighbors import KNeighborsClassifier

    yield from _on_tables(lab, "classify", {"type": "knn"}, "intelex", _scored(KNeighborsClassifier))


def perceptron(lab):
    peer = _scored(lambda: Perceptron(max_iter=EPOCHS, tol=None))
    yield from _on_tables(lab, "classify", {"type": "perceptron", "epochs": EPOCHS}, "scikit-learn", peer)


def mlp(lab):
    peer = _scored(
        lambda: MLPClassifier((500, 300), "logistic", batch_size=128, max_iter=EPOCHS, random_state=0)
    )
    yield from _on_tables(lab, "classify", {"type": "mlp", "epochs": EPOCHS}, "scikit-learn", peer)


def pca(lab):
    from sklearn.decomposition import PCA

    def peer(x, _, test_x, __):
        fitted = PCA(2, random_state=0).fit(x)
        return np.square(fitted.inverse_transform(fitted.transform(test_x)) - test_x).sum(1).mean()

    yield from _on_tables(lab, "represent", {"type": "pca", "components": 2}, "scikit-learn", peer)


def rbm(lab):
    def peer(x, _, test_x, __):
        BernoulliRBM(256, batch_size=100, n_iter=EPOCHS).fit((x > 0).astype(np.float32)).transform(test_x > 0)

    yield from _on_tables(
        lab, "represent", {"type": "rbm", "steps": 1, "epochs": EPOCHS}, "scikit-learn", peer
    )


def _times(work, specs, lab):
    """For work that no peer does."""
    times = {shape: steady(lambda spec=spec: lab.run(spec))[0] for shape, spec in specs.items()}
    return Measurement(work, ", ".join(f"{shape} {seconds:.3g} s" for shape, seconds in times.items()))


def others(lab):
    for kind, model in [
        ("classify", {"type": "exemplar"}),
        ("represent", {"type": "autoencoder", "epochs": 1}),
        ("represent", {"type": "sign_network", "epochs": 1}),
    ]:
        specs = {shape: {"kind": kind, "data": _table(lab, shape)[0], "model": model} for shape in TABLES}
        yield _times(model["type"], specs, lab)


def memories(lab):
    rules = [{"rule": rule} for rule in ("hebb", "clipped", "storkey", "projection", "max_margin")]
    for model in [*rules, {"rule": "denoising", "epochs": 50}, "dense", "softmax", "nearest"]:
        job = {"kind": "recall", "model": model, "damage": {"type": "flip", "fraction": 0.1}}
        specs = {
            shape: job | {"data": {"name": "random", "rows": rows, "features": neurons}}
            for shape, (rows, neurons) in PATTERNS.items()
        }
        yield _times(model if isinstance(model, str) else model["rule"], specs, lab)


def ways_in(lab):
    """Each kind with its defaults. The command line also pays for Python's start."""
    memory, classifier = (lab.run({"kind": kind}).result.model for kind in ("recall", "classify"))
    small = lab.run({"kind": "represent", "model": {"type": "rbm", "hidden": 16}}).result.model
    specs = {
        **{kind: {"kind": kind} for kind in ("recall", "classify", "represent", "capacity")},
        "bound capacity": BOUND,
        "bound mean_field": {
            "kind": "bound",
            "bound": {"type": "mean_field", "load": 0.05, "temperature": 0.3},
        },
        "bound separability": {"kind": "bound", "bound": {"type": "separability", "data": {"rows": 40}}},
        "bound basin": {"kind": "bound", "bound": {"type": "basin", "model": memory}},
        "bound generalization": {"kind": "bound", "bound": {"type": "generalization", "model": classifier}},
        "bound likelihood": {
            "kind": "bound",
            "bound": {"type": "likelihood", "model": small, "data": "digits"},
        },
        "apply": {"kind": "apply", "model": classifier, "data": "digits"},
        "sweep of 50": {"kind": "sweep", "base": {"kind": "recall"}, "grid": {"seed": list(range(50))}},
    }
    joined = {"env": os.environ | {"ATTRACTOR_URL": lab.url, "ATTRACTOR_TOKEN": lab.token}, "check": True}
    for name, spec in specs.items():
        ways = {
            "HTTP": lambda s=spec: lab.transport.request(
                "POST", "/v1/jobs", json=s, headers={"Prefer": "wait=60"}
            ),
            "SDK": lambda s=spec: lab.run(s),
            "CLI": lambda s=spec: command("run", "-", input=json.dumps(s), **joined),
        }
        yield Measurement(name, ", ".join(f"{way} {steady(work)[0]:.3g} s" for way, work in ways.items()))


def pages(lab):
    """Each is fetched for the first time, so no cache helps."""
    lab.run({"kind": "recall"}).report()
    for kind in ("recall", "classify", "represent"):
        one, other = (lab.run({"kind": kind, "data": {"rows": 300}, "seed": seed}) for seed in (1, 2))
        slowest = max(timed(lambda n=name, job=one: job.figure(n))[0] for name in one.result.figures)
        report, _ = timed(other.report)
        yield Measurement(f"Drawing {kind}", f"slowest figure {slowest:.2f} s, whole report {report:.2f} s")
    paths = ["/", f"/jobs/{one.id}", "/data", "/models", "/new", "/playground"]
    slowest = max(timed(lambda path=path: lab.transport.request("GET", path))[0] for path in paths)
    yield Measurement("The slowest of six pages", f"{slowest:.3f} s")


CASES = [svm, knn, perceptron, mlp, pca, rbm, others, memories, ways_in, pages]
