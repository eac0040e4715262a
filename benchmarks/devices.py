"""The same jobs in the gpu lane and in the cpu lane, and beside the peers that can run on a GPU."""

import sys

from benchmarks.harness import Comparison, timed


def _on_mnist(kind, model, rows=None, **fields):
    return {"kind": kind, "data": {"name": "mnist", "rows": rows}, "model": model, **fields}


def _hebb(update):
    return {
        "kind": "recall",
        "data": {"name": "random", "rows": 200, "features": 2000},
        "model": {"rule": "hebb", "update": update},
        "damage": {"type": "flip", "fraction": 0.15},
        "trials": 3,
    }


def _rbm(steps, epochs):
    return _on_mnist("represent", {"type": "rbm", "hidden": 500, "steps": steps, "epochs": epochs}, 20_000)


ATTENTION = {"type": "softmax", "steps": 1, "similarity": "dot", "beta": 1}
# Each with the metric that shows whether the two devices did equally well.
WORK = {
    "Hebb, 2,000 neurons, synchronous": (_hebb("sync"), "overlap"),
    "Hebb, asynchronous": (_hebb("async"), "overlap"),
    "Projection, 500 digits": (_on_mnist("recall", "hopfield", 500, explain=False), "overlap"),
    "Storkey, 500 digits": (_on_mnist("recall", {"rule": "storkey"}, 500, explain=False), "overlap"),
    "Greatest margin, 500 digits": (
        _on_mnist("recall", {"rule": "max_margin"}, 500, explain=False),
        "overlap",
    ),
    "Denoising, 300 digits": (
        _on_mnist("recall", {"rule": "denoising", "epochs": 300}, 300, explain=False),
        "exact",
    ),
    "Softmax, 60,000 stored, 2,000 cues": (_on_mnist("recall", "softmax", cued=2000), "exact"),
    "The same as plain attention": (_on_mnist("recall", ATTENTION, cued=2000, cues="test"), "overlap"),
    "Dense, 60,000 stored, 10,000 cues": (_on_mnist("recall", "dense", cued=10_000), "exact"),
    "Nearest, 60,000 stored, 10,000 cues": (_on_mnist("recall", "nearest", cued=10_000), "exact"),
    "Capacity, 1,000 neurons": ({"kind": "capacity", "neurons": [1000], "trials": 2}, None),
    "RBF SVM, MNIST": (_on_mnist("classify", {"gamma": 0.01, "C": 1000}), "accuracy"),
    "Linear SVM, 20,000 rows": (_on_mnist("classify", {"kernel": "linear"}, 20_000), "accuracy"),
    "SVM search, 3,000 rows": (_on_mnist("classify", "svm", 3000, search="auto"), "accuracy"),
    "kNN, MNIST": (_on_mnist("classify", "knn"), "accuracy"),
    "Exemplar, MNIST": (_on_mnist("classify", "exemplar"), "accuracy"),
    "Perceptron, MNIST": (_on_mnist("classify", "perceptron"), "accuracy"),
    "PCA, 50 components, MNIST": (_on_mnist("represent", {"components": 50}), "squared_error"),
    "RBM, PCD-1, ten epochs": (_rbm(1, 10), "squared_error"),
    "RBM, PCD-10, three epochs": (_rbm(10, 3), "squared_error"),
    "MLP, three epochs": (_on_mnist("classify", {"type": "mlp", "epochs": 3}), "accuracy"),
    "Autoencoder, three epochs": (
        _on_mnist("represent", {"type": "autoencoder", "epochs": 3}),
        "squared_error",
    ),
    "Five sign layers, 100 digits": (_on_mnist("recall", "sign_network", 100, explain=False), "exact"),
}


def _compared(lab, work, spec, metric):
    def on(device):
        runs = [timed(lambda: lab.run(spec | {"device": device})) for _ in range(2)]
        return runs[-1]  # The first may compile.

    (ours, gpu), (theirs, cpu) = on("cuda"), on("cpu")
    quality = f"{gpu.result.metrics[metric]:.5g} against {cpu.result.metrics[metric]:.5g}" if metric else ""
    return Comparison(work, ours, "CPU", theirs, quality=quality)


def lanes(lab):
    if not any(worker.lane == "gpu" for worker in lab.workers()):
        sys.exit("This case needs a CUDA device.")
    for work, (spec, metric) in WORK.items():
        yield _compared(lab, work, spec, metric)
    bound = {"type": "likelihood", "model": lab.run(_rbm(5, 3)).result.model, "data": "mnist"}
    spec = {"kind": "bound", "bound": bound | {"chains": 100, "temperatures": 5000}}
    yield _compared(lab, "AIS, 100 chains, 5,000 temperatures", spec, "log_z")


LONG_CASES = [lanes]
