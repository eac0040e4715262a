"""Each model of the library on a GPU: beside the CPU, beside plain torch, and beside the installed peers.

Our time is the call itself, from NumPy arrays on the host to an answer on the host. A peer starts from the
same arrays. The rows are MNIST, from `ATTRACTOR_DATA_PATH`.
"""

import gzip
import os
import sys
import warnings
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

import attractor_models as models
from attractor_models.proof import prove
from benchmarks import gpu_peers
from benchmarks.harness import Comparison, Measurement, timed

SLOW = 2.0  # Seconds, beyond which a call is timed only once.


class Case(NamedTuple):
    name: str
    work: Callable[[str], np.ndarray]  # From a device's name to the answer.
    quality: Callable[[np.ndarray], float]
    tolerance: float = 0.002  # Of the quality between the devices, whose random numbers differ.
    peers: tuple = ()  # Each is a name, the module that it needs, its work, and the ratio to reach.


@cache
def mnist():
    folder = Path(os.environ.get("ATTRACTOR_DATA_PATH", ""), "mnist")
    if not folder.is_dir():
        sys.exit("Set ATTRACTOR_DATA_PATH to a folder whose `mnist/` holds the four gzipped IDX files.")

    def read(name, header):
        return np.frombuffer(
            gzip.decompress((folder / f"{name}-ubyte.gz").read_bytes()), np.uint8, offset=header
        )

    x, new = (
        read(f"{part}-images-idx3", 16).reshape(-1, 784) / np.float32(255) for part in ("train", "t10k")
    )
    return x, read("train-labels-idx1", 8).astype(int), new, read("t10k-labels-idx1", 8).astype(int)


def _classifiers():
    x, y, new, truth = mnist()

    def case(name, make, rows=None, **more):
        def work(device):
            return make(device=device).fit(x[:rows], y[:rows]).predict(new)

        return Case(name, work, lambda said: (said == truth).mean(), **more)

    svm = {"gamma": 0.01, "C": 1000}
    peers = (
        ("ThunderSVM", "thundersvm", lambda: gpu_peers.thundersvm(x, y, new, svm), 20),
        ("cuML", "cuml", lambda: gpu_peers.cuml_svm(x, y, new, svm), None),
        ("torch, the kernel matrix alone", "torch", lambda: gpu_peers.kernel_matrix(x, svm["gamma"]), None),
    )
    yield case("RBF SVM, MNIST", lambda **on: models.SVM(**svm, **on), peers=peers)
    yield case("Linear SVM, 20,000 rows", lambda **on: models.SVM(kernel="linear", **on), 20_000)
    peers = (
        ("torch cdist and topk", "torch", lambda: gpu_peers.torch_knn(x, y, new), 2),
        ("FlashLib", "flashlib", lambda: gpu_peers.flashlib_knn(x, y, new), None),
        ("cuML", "cuml", lambda: gpu_peers.cuml_knn(x, y, new), None),
    )
    yield case("Exact kNN, MNIST", lambda **on: models.KNN(k=1, **on), peers=peers)
    yield case("Exemplar, MNIST", models.Exemplar)
    yield case("Perceptron, 10 epochs", lambda **on: models.Perceptron(epochs=10, **on))
    peers = (("torch", "torch", lambda: gpu_peers.torch_mlp(x, y, new, [500, 300], 3), None),)
    mlp = {"layers": [500, 300], "activation": "relu", "epochs": 3, "validation": 0}
    yield case("MLP, 3 epochs", lambda **on: models.MLP(**mlp, **on), tolerance=0.01, peers=peers)


def _memories():
    x, _, new, _ = mnist()
    draw, bits = np.random.default_rng(0), np.where(x > 0.5, 1, -1).astype(np.float32)
    spins = draw.choice(np.float32([-1, 1]), (200, 2000))
    flipped = np.tile(spins, (3, 1)) * np.where(draw.random((600, 2000)) < 0.15, -1, 1).astype(np.float32)

    def case(name, make, patterns, cues=None, **more):
        if cues is None:  # The top halves.
            cues = np.where(np.arange(784) < 392, patterns[:10_000], np.float32("nan"))
        wanted = np.resize(patterns, cues.shape) if len(patterns) < len(cues) else patterns[: len(cues)]
        return Case(
            name,
            lambda device: make(device=device).fit(patterns).recall(cues),
            lambda found: np.square(found - wanted).mean(),
            **{"tolerance": 0.01} | more,
        )

    def hopfield(rule, **fields):
        return lambda **on: models.Hopfield(rule=rule, **fields, **on)

    peers = (("torch", "torch", lambda: gpu_peers.torch_hebb(spins, flipped), None),)
    yield case("Hebb, 2,000 neurons, 600 cues", hopfield("hebb"), spins, flipped, peers=peers)
    yield case("The same, asynchronous", hopfield("hebb", update="async"), spins, flipped)
    for rule in "projection", "storkey", "max_margin":
        yield case(f"`{rule}`, 500 digits", hopfield(rule), bits[:500])
    yield case("`denoising`, 300 digits", hopfield("denoising", epochs=300), bits[:300], tolerance=0.03)
    yield case("Dense, 60,000 stored, 10,000 cues", models.Dense, bits)
    yield case("Nearest, the same", models.Nearest, x)
    yield case("Softmax, the same", models.Softmax, x)
    peers = (("torch attention", "torch", lambda: gpu_peers.torch_attention(x, new), 3),)
    attention = {"similarity": "dot", "beta": 1, "steps": 1}
    yield case("Softmax as attention", lambda **on: models.Softmax(**attention, **on), x, new, peers=peers)


def _encoders():
    x, _, new, _ = mnist()
    bits, new_bits = (x[:20_000] > 0.5).astype(np.float32), (new > 0.5).astype(np.float32)

    def case(name, make, rows, unseen, **more):
        def work(device):
            model = make(device=device).fit(rows)
            return model.inverse_transform(model.transform(unseen))

        return Case(name, work, lambda rebuilt: np.square(rebuilt - unseen).mean(), **more)

    peers = (("torch", "torch", lambda: gpu_peers.torch_pca(x, new, 50), None),)
    yield case("PCA, 50 components", lambda **on: models.PCA(components=50, **on), x, new, peers=peers)
    for steps, epochs in (1, 10), (10, 3):
        rbm = {"hidden": 500, "steps": steps, "epochs": epochs}
        peers = (
            ("torch", "torch", lambda rbm=rbm: gpu_peers.torch_rbm(bits, new_bits, **rbm), None),
            ("rbms", "rbms", lambda rbm=rbm: gpu_peers.rbms(bits, new_bits, **rbm), 5),
        )
        name = f"RBM, PCD-{steps}, {epochs} epochs of 20,000 rows"
        yield case(name, lambda rbm=rbm, **on: models.RBM(**rbm, **on), bits, new_bits, peers=peers)
    yield case("Autoencoder, 3 epochs", lambda **on: models.Autoencoder(epochs=3, **on), x, new)
    yield case(
        "Sign network, 1 epoch",
        lambda **on: models.SignNetwork(epochs=1, **on),
        bits,
        new_bits,
        tolerance=0.02,
    )


def _warm_and_timed(work):
    """The first call may compile."""
    seconds, answer = timed(work)
    again, answer = timed(work)
    return timed(work, 3) if min(seconds, again) < SLOW else (again, answer)


def measured(case):
    with warnings.catch_warnings(action="ignore"):
        (ours, answer), (theirs, reference) = (
            _warm_and_timed(lambda on=on: case.work(on)) for on in ("cuda", "cpu")
        )
        quality, expected = case.quality(answer), case.quality(reference)
        if not abs(quality - expected) <= case.tolerance:
            yield Measurement(
                case.name, f"{quality:.5g} on the GPU, {expected:.5g} on the CPU", "agreement", False
            )
            return
        yield Comparison(case.name, ours, "CPU", theirs, quality=f"{quality:.5g} against {expected:.5g}")
        for name, module, work, target in case.peers:
            if find_spec(module):
                theirs, said = _warm_and_timed(work)
                against = "" if said is None else f"{quality:.5g} against {case.quality(said):.5g}"
                yield Comparison(case.name, ours, name, theirs, target, against)
    torch.cuda.empty_cache()


def proof(_):
    if not torch.cuda.is_available():
        sys.exit("These cases need a CUDA device.")
    seconds, verdict = timed(lambda: prove(torch.device("cuda", torch.cuda.current_device())))
    said = verdict.fault or verdict.without_triton or f"Every kernel agrees with the CPU, in {seconds:.1f} s"
    yield Measurement(
        f"{torch.cuda.get_device_name()}, {torch.get_num_threads()} CPU threads",
        said,
        "all",
        not any(verdict),
    )


def classifiers(_):
    """The quality is the accuracy."""
    for case in _classifiers():
        yield from measured(case)


def memories(_):
    """The quality is the mean squared error from the stored patterns."""
    for case in _memories():
        yield from measured(case)


def encoders(_):
    """The quality is the mean squared error of unseen rows, rebuilt from their codes."""
    for case in _encoders():
        yield from measured(case)


CASES = [proof, classifiers, memories, encoders]
