"""The memory that admission expects each kind of job to need, beside its measured peak. Linux only."""

import re
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl

from attractor.plan import plan
from attractor.plan.lookup import Lookup
from attractor.specs.parse import parse_stored
from benchmarks.harness import Measurement
from tests.stacks import until


class Listed:
    """The SDK's data sets or models, as a plan looks them up."""

    def __init__(self, entries):
        self._entries = entries

    def find(self, name, pinned=None):
        return self._entries.get(name)


def resident(pid, field="VmRSS"):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def rise(pids, work):
    """How far the resident bytes of any of these processes rose during a call, and the call's value."""
    for pid in pids:
        Path(f"/proc/{pid}/clear_refs").write_text("5")  # This resets the high-water mark.
    before = {pid: resident(pid) for pid in pids}
    value = work()
    return max(0, *(resident(pid, "VmHWM") - before[pid] for pid in pids)), value


def idle_workers(lab):
    """Their processes, once they have handed back what the last job used."""
    time.sleep(0.3)  # A worker says so often what it is doing.
    until(lambda: not any(worker.job for worker in lab.workers()))
    return [worker.pid for worker in lab.workers()]


def estimate_and_peak(lab, spec):
    """`spec` may also be a function that uploads a file, and gives the finished job."""
    work = spec if callable(spec) else lambda: lab.run(spec)
    with warnings.catch_warnings(action="ignore"):  # The models are hardly trained.
        peak, job = rise(idle_workers(lab), work)
    lookup = Lookup(Listed(lab.datasets), Listed(lab.models))
    return plan(parse_stored(job.spec), lookup).footprint, peak


def measured(lab, cases):
    # The cpu lane drops its saved models for a job that uses none, which would hide the first peak.
    lab.run(recall(noise(10, 5000), "storkey"))
    for name, spec in cases.items():
        estimate, peak = estimate_and_peak(lab, spec)
        figures = f"{estimate / 2**20:,.0f} MiB estimated, {peak / 2**20:,.0f} MiB at the peak"
        yield Measurement(f"Memory: {name}", figures, "within 2x", peak / 2 <= estimate <= 2 * peak)


def noise(rows, features):
    return {"name": "random", "rows": rows, "features": features}


def mnist(rows, test_rows=1000):
    return {"name": "mnist", "rows": rows, "test_rows": test_rows}


def recall(data, model, **fields):
    return {"kind": "recall", "data": data, "model": model, "explain": False, **fields}


def classify(data, model, **fields):
    return {"kind": "classify", "data": data, "model": model, **fields}


def represent(data, model, **fields):
    return {"kind": "represent", "data": data, "model": model, **fields}


def bound(**fields):
    return {"kind": "bound", "bound": fields}


def apply(model, action, **fields):
    return {"kind": "apply", "model": model, "action": action, **fields}


def table(rows, columns, classes=3):
    """Rows of numbers whose class shows in every column."""
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=rows)
    return (rng.standard_normal((rows, columns)) + 2 * y[:, None]).round(3), y


def memories(lab):
    few, many = noise(20, 4000), noise(20_000, 1000)
    cases = {
        f"recall, {rule}, 20 x 4,000": recall(few, {"type": "hopfield", "rule": rule, "epochs": 2})
        for rule in ("clipped", "storkey", "max_margin", "denoising")
    }
    cases |= {
        "recall, async hebb, 20 x 6,000": recall(noise(20, 6000), {"rule": "hebb", "update": "async"}),
        "recall, hebb, 100 x 100,000": recall(noise(100, 100_000), "hebb"),
        "recall, projection, 100 x 100,000": recall(noise(100, 100_000), "projection"),
        "recall, projection, 1,200 x 2,000": recall(noise(1200, 2000), "projection", cued=50),
        "recall, 20,000 cues": recall(noise(20, 1000), "hebb", trials=1000),
        "recall, a failure explained": recall(mnist(60), "hebb", trials=200, explain=True),
        "recall, polynomial, 20,000 x 1,000": recall(many, {"type": "dense", "degree": 4}, cued=20),
    }
    for model in ("dense", "softmax", "nearest", "pca"):
        cases[f"recall, {model}, 20,000 x 1,000"] = recall(many, model, cued=20)
    for model in ("softmax", "nearest"):
        cases[f"recall, {model}, 20,000 cues"] = recall(mnist(100), model, trials=200)
    for model in ("rbm", "autoencoder", "sign_network"):
        cases[f"recall, {model}, 50 x 10,000"] = recall(noise(50, 10_000), {"type": model, "epochs": 2})
    capacity = {"kind": "capacity", "trials": 2, "loads": [0.01, 0.02]}
    cases["capacity, storkey, 3,000 neurons"] = capacity | {"models": "storkey", "neurons": 3000}
    cases["capacity, hebb, 20,000 neurons"] = capacity | {"models": "hebb", "neurons": 20_000}
    yield from measured(lab, cases)


def classifiers(lab):
    x, y = table(1_000_000, 10)
    lab.datasets.add(x, labels=y, name="long")
    mlp, pca = {"type": "mlp", "epochs": 1, "learning_rate": 1e-4}, {"type": "pca", "components": 30}
    cases = {
        "svm, 10,000 of MNIST": classify(mnist(10_000), "svm"),
        "svm, 30,000 of MNIST": classify(mnist(30_000), "svm"),
        "svm, two classes": classify({"name": "mnist", "classes": [4, 9]}, "svm"),
        "svm, 50,000 x 10": classify({"name": "long", "rows": 50_000}, "svm"),
        "svm, 3 folds": classify(mnist(10_000), "svm", folds=3),
        "knn, MNIST": classify(mnist(60_000), "knn"),
        "knn, 3 folds": classify(mnist(20_000), "knn", folds=3),
        "knn on pca": classify(mnist(60_000), "knn", features=pca),
        "exemplar, MNIST": classify(mnist(30_000), "exemplar"),
        "perceptron, MNIST": classify(mnist(60_000), {"type": "perceptron", "epochs": 1}),
        "perceptron, 1,000,000 x 10": classify("long", {"type": "perceptron", "epochs": 1}),
        "mlp, MNIST": classify(mnist(60_000), mlp),
        "mlp, wide": classify(mnist(1000), mlp | {"layers": [3000, 3000]}),
        "mlp, pretrained": classify(mnist(20_000), mlp | {"pretrain": True, "pretrain_epochs": 1}),
    }
    yield from measured(lab, {f"classify, {name}": spec for name, spec in cases.items()})


def encoders(lab):
    cases = {
        "pca, MNIST": represent(mnist(60_000), "pca"),
        "pca, 2,000 x 10,000": represent(noise(2500, 10_000), "pca"),
        "rbm, MNIST": represent(mnist(60_000), {"type": "rbm", "hidden": 16, "epochs": 1}),
        "rbm, wide": represent(mnist(300, 100), {"type": "rbm", "hidden": 8000, "epochs": 1}),
        "autoencoder, MNIST": represent(mnist(40_000), {"type": "autoencoder", "epochs": 1}),
        "sign_network, wide": represent(
            mnist(500), {"type": "sign_network", "layers": [2000] * 3, "epochs": 1}
        ),
    }
    yield from measured(lab, {f"represent, {name}": spec for name, spec in cases.items()})


def saved_models(lab):
    def trained(spec):
        with warnings.catch_warnings(action="ignore"):
            return lab.run(spec).result.model

    x, y = table(2_000_000, 4)
    lab.datasets.add(x, labels=y, name="narrow")
    rbm = trained(represent("digits", {"type": "rbm", "hidden": 1000, "epochs": 1}))
    short = trained(represent(mnist(500), {"type": "rbm", "hidden": 12, "epochs": 1}))
    pca = trained(represent(mnist(500), {"type": "pca", "components": 4}))
    plane = trained(classify({"name": "narrow", "rows": 500}, "perceptron"))
    mlp = trained(classify(mnist(500), {"type": "mlp", "epochs": 1}))
    svm, knn = trained(classify(mnist(10_000), "svm")), trained(classify(mnist(60_000), "knn"))
    memory, matrix = trained(recall(mnist(20), "projection")), trained(recall(noise(20, 3000), "storkey"))
    training_rows = {"name": "mnist", "rows": 60_000}
    cases = {
        "encode, 50,000 codes of 1,000": apply(rbm, "encode", data=noise(50_000, 64)),
        "encode, MNIST": apply(pca, "encode", data=training_rows),
        "decode, 60,000 pictures": apply(pca, "decode", data=noise(60_000, 4)),
        "sample, 10,000 pictures": apply(short, "sample", count=10_000),
        "predict, 2,000,000 x 4": apply(plane, "predict", data="narrow"),
        "predict, mlp on MNIST": apply(mlp, "predict", data=training_rows),
        "predict, an upload": lambda: lab.models.get(plane).predict(x).job,
        "recall, 10,000 new cues": apply(memory, "recall", data="mnist", damage="mask"),
        "bound, likelihood": bound(type="likelihood", model=short, data={"name": "mnist", "rows": 60_000}),
        "bound, basin": bound(type="basin", model=matrix, certified=2, measured=1, trials=2),
        "bound, capacity": bound(type="capacity", data=training_rows),
        "bound, separability": bound(type="separability", data=noise(900, 2200)),
        "bound, generalization": bound(type="generalization", model=svm),
        "predict, loading a large knn": apply(knn, "predict", data=mnist(1, 1000)),
    }
    yield from measured(lab, cases)


def imports(lab):
    def adding(source):
        return lambda: lab.jobs.get(lab.datasets.add(source, name="imported").job)

    x, y = table(500_000, 20)
    frame = pl.DataFrame(x).with_columns(label=y)
    pictures = np.random.default_rng(0).integers(256, size=(200_000, 28, 28), dtype=np.uint8)
    with tempfile.TemporaryDirectory() as folder:
        frame.write_csv(csv := Path(folder, "table.csv"))
        frame.write_parquet(parquet := Path(folder, "table.parquet"))
        frame[:50_000].write_excel(excel := Path(folder, "table.xlsx"))
        np.savez(packed := Path(folder, "pictures.npz"), x=pictures)
        sources = {
            "CSV": csv,
            "Parquet": parquet,
            "Excel": excel,
            "npz": packed,
            "floats": x,
            "bytes": pictures,
        }
        yield from measured(lab, {f"import, {name}": adding(source) for name, source in sources.items()})


CASES = [memories, classifiers, encoders, saved_models, imports]
