"""The RBM and the networks beside their peers, and the quality that the specs in `examples/` reach."""

import os
import tempfile
import warnings
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
import yaml

from attractor.settings import Settings
from attractor_worker.data import builtin
from benchmarks.gpu_peers import rbms_machine, train_rbms
from benchmarks.harness import Comparison, Measurement, timed

EXAMPLES = Path(__file__).parents[1] / "examples"
ROWS, HIDDEN, BATCH = 20_000, 500, 100
TARGET_ACCURACY = 0.975


def _mnist():
    return builtin.load("mnist", Settings())


def _bits():
    return (_mnist().x[:ROWS] > 127).astype(np.float32)


def _rbm(steps, epochs):
    model = {"type": "rbm", "hidden": HIDDEN, "batch_size": BATCH, "method": "pcd", "steps": steps}
    return {"kind": "represent", "data": {"name": "mnist", "rows": ROWS}, "model": model | {"epochs": epochs}}


def _likelihood(model, data="mnist", **fields):
    return {"kind": "bound", "bound": {"type": "likelihood", "model": model, "data": data, **fields}}


def _likelihoods(lab, job, weights, visible_bias, hidden_bias):
    """Of our model and of the peer's weights, by the same short AIS."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "peer.npz"
        np.savez(path, weights=weights, visible_bias=visible_bias, hidden_bias=hidden_bias)
        peer = lab.models.add(path, type="rbm").id
    data = {"name": "mnist", "binarize": "threshold"}
    ours, theirs = (
        lab.run(_likelihood(model, data, chains=100, temperatures=2000)).result.metrics["log_likelihood"]
        for model in (job.result.model, peer)
    )
    return f"log-likelihood {ours:.1f} against {theirs:.1f}"


def _median_job(lab, spec):
    return sorted((timed(lambda: lab.run(spec)) for _ in range(3)), key=lambda run: run[0])[1]


def pcd_1(lab):
    from sklearn.neural_network import BernoulliRBM

    x = _bits()
    lab.run(_rbm(1, 1))
    for epochs in 10, 1:
        ours, job = _median_job(lab, _rbm(1, epochs))
        peer = BernoulliRBM(HIDDEN, learning_rate=0.02, batch_size=BATCH, n_iter=epochs, random_state=0)
        theirs, _ = timed(lambda peer=peer: peer.fit(x), 1 if epochs > 1 else 3)
        quality = _likelihoods(lab, job, peer.components_.T, peer.intercept_visible_, peer.intercept_hidden_)
        work = f"RBM, 500 hidden, 20,000 rows, PCD-1, epochs: {epochs}"
        yield Comparison(work, ours, "scikit-learn", theirs, 2, quality)
        yield Comparison("The same, training alone", job.result.timings["fit"], "scikit-learn", theirs, 2)


def pcd_10(lab, epochs=3):
    x = torch.from_numpy(_bits())
    lab.run(_rbm(1, 1))
    ours, job = _median_job(lab, _rbm(10, epochs))
    theirs, rbm = timed(lambda: train_rbms(x, HIDDEN, 10, epochs))
    quality = _likelihoods(lab, job, rbm.weight_matrix, rbm.vbias, rbm.hbias)
    yield Comparison(
        f"RBM, 500 hidden, 20,000 rows, PCD-10, epochs: {epochs}", ours, "rbms", theirs, 3, quality
    )
    yield Comparison("The same, training alone", job.result.timings["fit"], "rbms", theirs, 3)


def ais(lab):
    model = lab.run(_rbm(5, 3)).result.model
    with tempfile.TemporaryDirectory() as folder:
        lab.models.get(model).save(path := Path(folder) / "rbm.safetensors")
        saved = safetensors.torch.load(path.read_bytes())
    rbm = rbms_machine(*(saved[f"model.{name}"] for name in ("weights", "visible_bias", "hidden_bias")))
    from rbms.partition_function.ais import compute_partition_function_ais

    settled = lab.run(_likelihood(model, chains=100, temperatures=10_000)).result.metrics["log_z"]
    spec = _likelihood(model, chains=100, temperatures=1000)
    jobs = [
        timed(lambda seed=seed: lab.run(spec | {"seed": seed}).result.metrics["log_z"]) for seed in range(3)
    ]
    peers = [timed(lambda: compute_partition_function_ais(100, 1000, rbm)) for _ in range(3)]
    (ours, our_error), (theirs, their_error) = (
        (np.median([seconds for seconds, _ in runs]), np.mean([abs(log_z - settled) for _, log_z in runs]))
        for runs in (jobs, peers)
    )
    quality = f"log Z is {our_error:.2f} from that of a run ten times as long, against {their_error:.2f}"
    work = (
        "AIS, 100 chains, 1,000 temperatures (ours with its reverse and shorter runs, and 10,000 rows scored)"
    )
    yield Comparison(work, ours, "rbms", theirs, 4, quality)


def mlp(lab):
    """Each side takes the fewest epochs that reach the accuracy, at a rate well above its default."""
    from sklearn.neural_network import MLPClassifier

    def spec(epochs):
        model = {"type": "mlp", "epochs": epochs, "learning_rate": 0.02, "validation": 0}
        return {"kind": "classify", "data": "mnist", "model": model}

    epochs = next(n for n in range(1, 20) if lab.run(spec(n)).result.metrics["accuracy"] >= TARGET_ACCURACY)
    ours, job = timed(lambda: lab.run(spec(epochs)), 3)

    data = _mnist()
    x, test_x = data.x / np.float32(255), data.test_x / np.float32(255)
    peer = MLPClassifier((500, 300), activation="logistic", learning_rate_init=0.005, random_state=0)
    theirs, accuracy, passes = 0.0, 0.0, 0
    while accuracy < TARGET_ACCURACY and passes < 30:
        with warnings.catch_warnings(action="ignore"):
            theirs += timed(lambda: peer.partial_fit(x, data.y, classes=np.arange(10)))[0]
        accuracy, passes = peer.score(test_x, data.test_y), passes + 1
    quality = f"{job.result.metrics['accuracy']:.2%} in {epochs} epochs against {accuracy:.2%} in {passes}"
    yield Comparison("Sigmoid MLP 784-500-300-10, time to 97.5%", ours, "scikit-learn", theirs, 2, quality)


def _example(lab, name):
    return timed(lambda: lab.run(yaml.safe_load((EXAMPLES / f"{name}.yaml").read_text())).result)


def published_rbm(lab):
    """Needs `rbm-cd25` under ATTRACTOR_DATA_PATH: the weights of Salakhutdinov and Murray, and their rows."""
    folder = Path(os.environ["ATTRACTOR_DATA_PATH"]) / "rbm-cd25"
    model = lab.models.add(folder / "weights.npz", type="rbm", name="cd25")
    data = lab.datasets.add(folder / "binarized-test-images.npz", name="binarized-mnist")
    seconds, job = timed(lambda: lab.run(_likelihood(model.id, data.id)))
    for metric, published in ("log_z", 451.28), ("log_likelihood", -86.34):
        found = job.result.metrics[metric]
        met = abs(found - published) <= 0.3
        yield Measurement(
            f"CD25(500), {metric}", f"{found:.2f} in {seconds:.0f} s", f"{published} ± 0.3", met
        )


def rbm_quality(lab):
    seconds, _ = _example(lab, "rbm-mnist")
    metrics = _example(lab, "rbm-mnist-likelihood")[1].metrics
    found, reverse = metrics["log_likelihood"], metrics["log_likelihood_reverse"]
    measured = f"{found:.2f} (reverse {reverse:.2f}) in {seconds:.0f} s"
    yield Measurement(
        "RBM, 500 hidden, test log-likelihood", measured, "above -86.34", min(found, reverse) > -86.34
    )


def autoencoder_quality(lab):
    seconds, result = _example(lab, "autoencoder-mnist")
    error = result.metrics["squared_error"]
    yield Measurement(
        "Autoencoder, 30 numbers, test error", f"{error:.2f} in {seconds:.0f} s", "3.00", error <= 3
    )


def mlp_quality(lab):
    for name, most in ("mlp-mnist", 160), ("mlp-mnist-pretrained", 120):
        seconds, result = _example(lab, name)
        wrong = result.metrics["tested"] - result.metrics["correct"]
        yield Measurement(
            f"{name}, test error", f"{wrong / 100}% in {seconds:.0f} s", f"{most / 100}%", wrong <= most
        )


def sign_network_quality(lab):
    seconds, result = _example(lab, "sign-network-mnist")
    exact = result.metrics["exact"]
    yield Measurement(
        "Five sign layers, 100 half cues", f"{exact} exact in {seconds:.0f} s", "95", exact >= 95
    )


CASES = [pcd_1, pcd_10, ais, mlp, sign_network_quality]
LONG_CASES = [published_rbm, rbm_quality, autoencoder_quality, mlp_quality]
