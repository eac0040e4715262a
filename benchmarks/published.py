"""The memories on CIFAR-10 under the papers' conditions, a long sequence, and the verdicts' error rates."""

import os
import warnings
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

from attractor_models import Dense
from benchmarks.harness import Measurement, timed


def _cifar(lab):
    if "cifar10" not in [each.name for each in lab.datasets.list()]:
        lab.datasets.add(Path(os.environ["ATTRACTOR_DATA_PATH"], "cifar10", "test.tar.xz"), name="cifar10")
    return {"kind": "recall", "success": {"mse": 0.005}, "explain": False}


def one_matrix(lab):
    spec = _cifar(lab) | {"data": {"name": "cifar10", "rows": 1200, "sample": True}, "model": "linear"}
    seconds, job = timed(lambda: lab.run(spec))
    metrics = job.result.metrics
    measured = (
        f"{metrics['successes']:,} of 1,200 in {seconds:.1f} s, with {metrics['memory_bytes'] / 1e6:.1f} MB"
    )
    yield Measurement("`linear`, CIFAR-10 from half cues", measured, "99%", metrics["success_rate"] >= 0.99)


def all_pictures(lab):
    spec = _cifar(lab) | {"data": "cifar10", "model": "softmax"}
    for name, damage in (
        ("half masked", "mask"),
        ("noise of 0.8", {"type": "noise", "sigma": 0.8, "clip": False}),
    ):
        result = lab.run(spec | {"damage": damage}).result
        ours, most = result.metrics["successes"], result.baselines["nearest"]["successes"]
        measured = f"{ours:,}; the nearest pattern {most:,}"
        yield Measurement(f"`softmax`, all 10,000, {name}", measured, "99.9% of it", ours >= 0.999 * most)


def sequence(lab):
    spec = _cifar(lab) | {"data": {"name": "cifar10", "rows": 1000, "sample": True}, "success": "exact"}
    for model in "softmax", "linear":
        seconds, job = timed(lambda model=model: lab.run(spec | {"model": model, "association": "sequence"}))
        replayed = job.result.metrics["replayed"]
        measured = f"{replayed} of 999 steps exact, in {seconds:.1f} s"
        yield Measurement(f"`{model}`, a sequence of 1,000 pictures", measured, "all", replayed == 999)


def verdicts(lab):
    """The shares of 1,000 cues that are called `copy`, `similar` and `none`."""
    mnist, random = lab.datasets.get("mnist").arrays(), np.random.default_rng(0)
    for model, count in (
        ("dense", 10),
        ("dense", 1000),
        ("softmax", 10),
        ("softmax", 1000),
        ("softmax", 10_000),
    ):
        data = {"name": "mnist", "rows": count}
        memory = lab.models.get(lab.run({"kind": "recall", "data": data, "model": model, "cued": 1}))
        copies, unseen = mnist["x"][np.arange(1000) % count], mnist["test_x"][-1000:]
        flips = random.random(copies.shape) < 0.1
        for name, cues, goal in [
            ("unseen digits", unseen, "2% copies"),
            ("copies, 10% flipped", np.where(flips, 255 - copies, copies), "98% copies"),
            ("copies, noise of 0.3", random.normal(copies, 0.3 * 255).clip(0, 255), "98% copies"),
            ("unseen digits, 10% flipped", np.where(flips, 255 - unseen, unseen), ""),
            ("pure noise", random.integers(256, size=copies.shape), ""),
        ]:
            with warnings.catch_warnings(action="ignore"):
                metrics = memory.recall(cues.astype(np.uint8)).metrics
            shares = [metrics[each] / 10 for each in ("copies", "similar", "no_match")]
            met = shares[0] <= 2 if name.startswith("unseen") else shares[0] >= 98
            yield Measurement(f"`{model}` of {count:,}: {name}", "{}%, {}%, {}%".format(*shares), goal, met)


def small_verdicts(_):
    """Digits of 64 bits, in which a lookalike differs by only a few pixels."""
    random = np.random.default_rng(0)
    digits = random.permutation(load_digits().images) >= 8
    for count in 100, 1000:
        memory, copies = Dense().fit(digits[:count]), digits[np.arange(1000) % count]
        flipped = copies ^ (random.random(copies.shape) < 0.03)
        unseen, true = ((memory.verdicts(cues) == "copy").mean() for cues in (digits[1000:], flipped))
        work = f"`dense` of {count:,} digits of 8x8: unseen ones, and copies with 3% flipped"
        yield Measurement(work, f"{unseen:.1%}, {true:.1%}", "2%, 98%", unseen <= 0.02 and true >= 0.98)


CASES = [one_matrix, all_pictures, sequence, verdicts, small_verdicts]
