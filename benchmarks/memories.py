"""The memories beside their peers, and what they recall of MNIST."""

import warnings
from collections import Counter, defaultdict
from functools import partial

import numpy as np
import torch

from benchmarks.harness import Comparison, Measurement, peak_memory, timed

MNIST = {"kind": "recall", "data": {"name": "mnist"}}
TOP = 392  # The known pixels of a half cue.


def _warm_and_timed(lab, spec, repeats):
    lab.run(spec)
    return timed(lambda: lab.run(spec), repeats)


def _hebb(lab, update, peer_name, peer, target):
    spec = {
        "kind": "recall",
        "data": {"name": "random", "rows": 200, "features": 2000},
        "model": {"type": "hopfield", "rule": "hebb", "update": update},
        "damage": {"type": "flip", "fraction": 0.15},
        "trials": 3,
    }
    plain, job = _warm_and_timed(lab, spec | {"explain": False}, 9)
    explained, _ = _warm_and_timed(lab, spec, 9)
    stored, cues = job.array("stored").astype(int), job.array("cues").astype(int)
    theirs, recalled = timed(lambda: peer(stored, cues), 3 if update == "sync" else 1)
    overlap = (np.array(recalled) * np.tile(stored, (3, 1))).mean()
    quality = f"overlap {job.result.metrics['overlap']:.4f} against {overlap:.4f}"
    yield Comparison(f"Hebb, N=2000, P=200, 600 cues, {update}", plain, peer_name, theirs, target, quality)
    yield Comparison("The same, with the diagnosis of its failures", explained, peer_name, theirs, target)


def synchronous(lab):
    from hopfieldnetwork import HopfieldNetwork

    def peer(stored, cues):
        network, recalled = HopfieldNetwork(stored.shape[1]), []
        network.train_pattern(stored.T.astype(float))
        for cue in cues:
            network.set_initial_neurons_state(cue.copy())
            network.update_neurons(0, "sync", run_max=True)
            recalled.append(network.S)
        return recalled

    yield from _hebb(lab, "sync", "hopfieldnetwork", peer, 15)


def asynchronous(lab):
    from hopfieldkit import HopfieldNetwork

    def peer(stored, cues):
        network = HopfieldNetwork(stored.shape[1]).fit(stored)
        return [network.recall(cue, seed=0) for cue in cues]

    yield from _hebb(lab, "async", "hopfieldkit", peer, 40)


def softmax(lab):
    model = {"type": "softmax", "steps": 1}
    ours, own = _warm_and_timed(lab, MNIST | {"model": model, "cued": 2000}, 3)
    spec = MNIST | {"model": model, "cues": "test", "cued": 2000}
    unseen, _ = timed(lambda: lab.run(spec), 3)
    plain, job = timed(lambda: lab.run(spec | {"model": model | {"similarity": "dot", "beta": 1}}), 3)

    stored, cues = (torch.tensor(job.array(name))[None, None] / 255 for name in ("stored", "cues"))
    attention = torch.nn.functional.scaled_dot_product_attention
    theirs, answer = timed(lambda: attention(cues, stored, stored, scale=1), 3)
    gap = (answer[0, 0] - torch.tensor(job.array("recalled")) / 255)[:, TOP:].abs().max()
    for work, seconds, target, quality in [
        (
            "Softmax, 60,000 stored, 2,000 half cues, a step",
            ours,
            2,
            f"{own.result.metrics['exact']:,} exact",
        ),
        ("The same, with unseen cues", unseen, 2, ""),
        ("The same as plain attention (dot, beta 1)", plain, 2, f"answers within {gap:.0e}"),
        ("That job's recall time alone", job.result.timings["recall"], None, ""),
    ]:
        yield Comparison(work, seconds, "torch attention", theirs, target, quality)


def binary(lab):
    import faiss

    for model in ("nearest", "dense"):
        data = {"name": "mnist", "binarize": "threshold"}
        spec = MNIST | {"data": data, "model": model, "cued": 2000, "explain": False}
        jobs = [lab.run(spec) for _ in range(3)]
        stored = np.packbits(jobs[0].array("stored")[:, :TOP] > 0, axis=1)
        index = faiss.IndexBinaryFlat(TOP)
        index.add(stored)
        theirs, _ = timed(lambda: index.search(stored[:2000], 1), 3)  # noqa: B023 - called at once
        ours = sorted(job.result.timings["recall"] for job in jobs)[1]
        work = f"Binary {model} memory, the same cues, recall time"
        yield Comparison(work, ours, "faiss binary", theirs, 1, f"{jobs[0].result.metrics['exact']:,} exact")


def own_cues(lab):
    """The peer only finds each cue's nearest pattern. The job also judges the match, and recalls."""

    def peer(cues):
        known, values = (~cues.isnan()).float(), cues.nan_to_num()
        lengths = known[:1] if (known == known[0]).all() else known
        return torch.addmm(lengths @ stored.square().T, values, stored.T, alpha=-2).argmin(1)

    jobs = {
        name: lab.run(MNIST | {"model": name, "cues": "test", "cued": 2000}) for name in ("softmax", "dense")
    }
    stored = torch.tensor(jobs["softmax"].array("stored")).float()
    erased = torch.rand(2000, 784, generator=torch.Generator().manual_seed(0)) < 0.3
    for what, cues in {
        "one half cue": stored[:1].where(torch.arange(784) < TOP, torch.nan),
        "2,000 half cues": stored[:2000].where(torch.arange(784) < TOP, torch.nan),
        "2,000 with 30% erased": stored[:2000].where(~erased, torch.nan),
        "2,000 with 30% inverted": stored[:2000].where(~erased, 255 - stored[:2000]),
    }.items():
        theirs, _ = timed(partial(peer, cues))
        for name, job in jobs.items():
            with warnings.catch_warnings(action="ignore"):
                ours, _ = timed(partial(lab.models.get(job.result.model).recall, cues.numpy()), 3)
            yield Comparison(f"A saved {name} memory of 60,000, {what}", ours, "torch search", theirs)


def one_matrix(lab):
    spec = MNIST | {"data": {"name": "mnist", "rows": 300}, "model": {"rule": "denoising"}}
    seconds, job = timed(lambda: lab.run(spec))
    exact = job.result.metrics["exact"]
    measured, met = f"{exact} of 300 in {seconds:.1f} s", exact >= 285 and seconds < 180
    yield Measurement("One weight matrix, MNIST, exact from half cues", measured, "285 in 3 minutes", met)


def all_digits(lab):
    peak, (seconds, job) = peak_memory(lambda: timed(lambda: lab.run(MNIST | {"model": "dense"})))
    by_top = defaultdict(Counter)  # Of the images that share a top half, only one can be recalled.
    for image in job.array("stored"):
        by_top[image[:TOP].tobytes()][image.tobytes()] += 1
    exact, ceiling = job.result.metrics["exact"], sum(max(images.values()) for images in by_top.values())
    measured = f"{exact:,} of a possible {ceiling:,} in {seconds:.1f} s"
    yield Measurement("Exponential memory, all 60,000", measured, "99%", exact >= 0.99 * ceiling)
    yield Measurement("Its worker's peak memory", f"{peak / 1e9:.2f} GB", "2 GB", peak < 2e9)


def choosing(lab):
    """The table in docs/memories.md."""
    rules = ["hebb", "clipped", "storkey", "projection", "max_margin", "denoising"]
    models = {rule: {"rule": rule} for rule in rules}
    models |= {"polynomial": {"type": "dense", "energy": "polynomial", "degree": 30}}
    models |= {name: name for name in ("dense", "softmax", "nearest")}
    tasks = [(10, "mask"), (100, "mask"), (300, "mask"), (300, "flip"), (300, "erase")]
    for name, model in models.items():
        spec = MNIST | {"model": model, "explain": False}
        jobs = [
            lab.run(spec | {"data": {"name": "mnist", "rows": p}, "damage": damage}) for p, damage in tasks
        ]
        cells = [
            f"{p} {damage}: {job.result.metrics['exact']}"
            for (p, damage), job in zip(tasks, jobs, strict=True)
        ]
        seconds = jobs[2].result.timings["store"] + jobs[2].result.timings["recall"]
        yield Measurement(name, f"{', '.join(cells)}; {seconds:.2g} s for 300 mask", "", True)


CASES = [synchronous, asynchronous, softmax, binary, own_cues, one_matrix, all_digits]
LONG_CASES = [choosing]
