"""The RBM and the networks beside their peers, and the quality that the specs in `examples/` reach."""

import os
import tempfile
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
import yaml
from torch.nn.functional import one_hot

from attractor.settings import Settings
from attractor_models.encoders.rbm.likelihood import quick_log_z
from attractor_models.encoders.rbm.machine import PARTS, Machine
from attractor_models.encoders.rbm.units import BINARY, Categorical
from attractor_models.run import Run
from attractor_worker.data import builtin
from benchmarks.gpu_peers import rbms_machine, train_rbms
from benchmarks.harness import Comparison, Measurement, timed

EXAMPLES = Path(__file__).parents[1] / "examples"
ROWS, HIDDEN, BATCH = 20_000, 500, 100
TARGET_ACCURACY = 0.975
SCIKIT_LEARN_RATE, RBMS_RATE = 0.02, 0.1  # The best that `peer_rates` finds.


def _mnist():
    return builtin.load("mnist", Settings())


def _bits():
    return (_mnist().x[:ROWS] > 127).astype(np.float32)


def _rbm(steps, epochs, **more):
    model = {"type": "rbm", "hidden": HIDDEN, "batch_size": BATCH, "method": "pcd", "steps": steps} | more
    return {"kind": "represent", "data": {"name": "mnist", "rows": ROWS}, "model": model | {"epochs": epochs}}


def _likelihood(model, data="mnist", **fields):
    return {"kind": "bound", "bound": {"type": "likelihood", "model": model, "data": data, **fields}}


def _held_out_likelihood(parts, rows, units=BINARY):
    """Of anyone's weights and biases, by the same short AIS."""
    machine, rows = (
        Machine(*(torch.as_tensor(part).float().contiguous() for part in parts), units),
        rows.float(),
    )
    log_z = quick_log_z(machine, rows, rows, [], Run(), temperatures=1500).value
    return float(-machine.free_energy(rows).mean()) - log_z


def _race(lab, work, spec, epochs, peer_name, train_peer, rates, score, target):
    """The peer takes so many epochs at the best of its `rates`. We take the fewest that equal it."""
    trials = [(*timed(partial(train_peer, rate)), rate) for rate in rates]
    scored = [(score(parts), seconds, rate) for seconds, parts, rate in trials]
    wanted, theirs, best = max(scored)
    if len(rates) > 1:
        yield Measurement(
            f"{work}, {peer_name}", ", ".join(f"{each:.1f} at {rate:g}" for each, _, rate in scored)
        )

    @cache
    def ours(count):
        seconds, job = timed(partial(lab.run, spec(count)))
        weights = lab.models.get(job).weights()
        return seconds, score([weights[name] for name in PARTS])

    lab.run(spec(1))  # The first job loads the data and the compiled loops.
    fewest = next((count for count in range(1, epochs) if ours(count)[1] >= wanted), epochs)
    for count in sorted({fewest, epochs}):
        seconds, found = ours(count)
        quality = f"log-likelihood {found:.1f} against {wanted:.1f}, at the peer's best rate of {best:g}"
        name = f"{work}, epochs: {count} against {epochs}"
        yield Comparison(name, seconds, peer_name, theirs, target if count == fewest else None, quality)


def _mnist_score(parts):
    return _held_out_likelihood(parts, torch.from_numpy(_mnist().x[-5000:] > 127))


def pcd_1(lab, rates=(SCIKIT_LEARN_RATE,)):
    from sklearn.neural_network import BernoulliRBM

    def train(rate):
        peer = BernoulliRBM(HIDDEN, learning_rate=rate, batch_size=BATCH, n_iter=10, random_state=0).fit(x)
        return peer.components_.T, peer.intercept_visible_, peer.intercept_hidden_

    x, work = _bits(), "RBM, 500 hidden, 20,000 rows, PCD-1"
    yield from _race(lab, work, lambda n: _rbm(1, n), 10, "scikit-learn", train, rates, _mnist_score, 4)


def pcd_10(lab, rates=(RBMS_RATE,)):
    def train(rate):
        rbm = train_rbms(x, HIDDEN, 10, 3, rate)
        return rbm.weight_matrix, rbm.vbias, rbm.hbias

    x, work = torch.from_numpy(_bits()), "RBM, 500 hidden, 20,000 rows, PCD-10"
    spec = partial(_rbm, 10, learning_rate=0.03)  # The best of 0.005, 0.015 and 0.03 for so short a run.
    yield from _race(lab, work, spec, 3, "rbms", train, rates, _mnist_score, 3)


def peer_rates(lab):
    """The search that found the peers' rates, with the same races at the best of them."""
    yield from pcd_1(lab, (0.005, 0.01, 0.02, 0.05))
    yield from pcd_10(lab, (0.03, 0.1, 0.3))


def categories(lab, rates=(0.1, 0.3, 1.0), hidden=100, epochs=3):
    """Needs `proteins/WW.fasta.gz` under ATTRACTOR_DATA_PATH. Both sides weigh all sequences alike."""
    data = lab.datasets.add(Path(os.environ["ATTRACTOR_DATA_PATH"]) / "proteins" / "WW.fasta.gz", name="ww")
    model = {"type": "rbm", "hidden": hidden, "steps": 10, "identity": 0}

    def spec(n):
        return {"kind": "represent", "data": data.name, "model": model | {"epochs": n}}

    x, letters = torch.tensor(data.arrays()["x"]).long(), len(data.columns[0].categories)
    is_test = torch.isin(torch.arange(len(x)), torch.tensor(lab.run(spec(1)).array("test_index")))
    test, units = one_hot(x[is_test], letters).flatten(1), Categorical([letters] * x.shape[1], x.device)

    def train(rate):
        rbm = train_rbms(x[~is_test].float(), hidden, 10, epochs, rate, letters)
        return rbm.weight_matrix.flatten(0, 1), rbm.vbias.flatten(), rbm.hbias

    work, score = (
        f"Categorical RBM, {hidden} hidden, the WW domain, PCD-10",
        partial(_held_out_likelihood, rows=test, units=units),
    )
    yield from _race(lab, work, spec, epochs, "rbms", train, rates, score, 3)


def ais(lab):
    model = lab.run(_rbm(5, 3)).result.model
    with tempfile.TemporaryDirectory() as folder:
        lab.models.get(model).save(path := Path(folder) / "rbm.safetensors")
        saved = safetensors.torch.load(path.read_bytes())
    rbm = rbms_machine(*(saved[f"model.{name}"] for name in PARTS))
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
    yield Measurement("RBM, 500 hidden, test log-likelihood", measured, "-83.5", found >= -83.5)


DENSITY_SETS = {  # The file under ATTRACTOR_DATA_PATH, and the targets with defaults and in `examples/`.
    "dna": ("density/dna.npz", -91, -88),
    "mushrooms": ("density/mushrooms.npz", -13, -11),
    "silhouettes": ("density/caltech101_silhouettes_28_split1.mat", -118, -107.8),
}


def density_defaults(lab):
    folder = Path(os.environ["ATTRACTOR_DATA_PATH"])
    for name, (file, target, _) in DENSITY_SETS.items():
        lab.datasets.add(folder / file, name=name)
        seconds, job = timed(partial(lab.run, {"kind": "represent", "data": name, "model": "rbm"}))
        found = job.result.metrics["log_likelihood"]
        yield Measurement(
            f"Default RBM, {name}", f"{found:.2f} in {seconds:.0f} s", str(target), found >= target
        )

    lab.datasets.add(folder / "proteins" / "WW.fasta.gz", name="ww")
    seconds, job = timed(partial(lab.run, {"kind": "represent", "data": "ww", "model": "rbm"}))
    metrics, baselines = job.result.metrics, job.result.baselines
    gain = metrics["log_likelihood"] - baselines["independent"]["log_likelihood"]
    share = metrics["sample_correlation"] / baselines["real"]["sample_correlation"]
    yield Measurement(
        "Default RBM, WW, nats over independent sites", f"{gain:.2f} in {seconds:.0f} s", "8", gain >= 8
    )
    yield Measurement(
        "The same, `sample_correlation` against real rows'", f"{share:.1%}", "90%", share >= 0.9
    )


def density_examples(lab):
    for name, (file, _, target) in DENSITY_SETS.items():
        lab.datasets.add(Path(os.environ["ATTRACTOR_DATA_PATH"]) / file, name=name)
        seconds, result = _example(lab, f"rbm-{name}")
        found = result.metrics["log_likelihood"]
        yield Measurement(f"rbm-{name}", f"{found:.2f} in {seconds:.0f} s", str(target), found >= target)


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
LONG_CASES = [
    peer_rates,
    categories,
    density_defaults,
    density_examples,
    published_rbm,
    rbm_quality,
    autoencoder_quality,
    mlp_quality,
]
