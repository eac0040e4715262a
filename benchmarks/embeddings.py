"""A memory of embeddings beside faiss: exact search, its footprint, and the cost of a change."""

import warnings

import numpy as np

from benchmarks.harness import Comparison, Measurement, peak_memory, timed

WIDTH = 384


def unit_rows(count, seed):
    rows = np.random.default_rng(seed).standard_normal((count, WIDTH), np.float32)
    rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return rows


def near(rows, cosine):
    """A cue at exactly this cosine to each row."""
    aside = unit_rows(len(rows), 1)
    aside -= (aside * rows).sum(1, keepdims=True) * rows
    return cosine * rows + (1 - cosine**2) ** 0.5 * aside / np.linalg.norm(aside, axis=1, keepdims=True)


def stored(lab, data, model="softmax"):
    spec = {"kind": "recall", "data": data.id, "model": model, "cued": 10, "explain": False}
    return lab.models.get(lab.run(spec))


def search(lab):
    import faiss

    rows = unit_rows(200_000, 0)
    cues, index, memory = (
        near(rows[:2000], 0.39),
        faiss.IndexFlatIP(WIDTH),
        stored(lab, lab.datasets.add(rows)),
    )
    index.add(rows)
    theirs, (_, found) = timed(lambda: index.search(cues, 10))
    memory.recall(cues)
    ours, answers = timed(lambda: memory.recall(cues), 3)
    right = (np.abs(answers - rows[found[:, 0]]).max(1) < 1e-4).sum()
    work = "Recall of 2,000 cues from 200,000 embeddings of 384 values"
    yield Comparison(work, ours, "faiss flat", theirs, 2, f"{right:,} are faiss's best")
    ours, best = timed(lambda: memory.search(cues, 10), 3)
    quality = f"{(best.rows == found).mean():.2%} the same"
    yield Comparison("The 10 best matches of each", ours, "faiss flat", theirs, 2, quality)

    theirs, _ = timed(lambda: index.search(cues[:1], 1), 15)
    timed(lambda: memory.recall(cues[:1]), 6)  # Each quick worker loads the memory.
    ours, _ = timed(lambda: memory.recall(cues[:1]), 15)
    measured = f"{1000 * ours:.0f} ms; faiss {1000 * theirs:.0f} ms"
    yield Measurement("Recall of one cue", measured, "faiss plus 20 ms", ours <= theirs + 0.02)

    for work, change in (
        ("Adding 10", lambda: memory.add(cues[:10])),
        ("Forgetting 10", lambda: memory.forget(range(10))),
    ):
        timings = lab.jobs.get(change().job).result.timings
        yield Measurement(
            work, f"{timings['total'] - timings['save']:.2f} s, and {timings['save']:.2f} s to save"
        )


def distant_cues(lab):
    rows = unit_rows(1000, 0)
    with warnings.catch_warnings(action="ignore"):
        answers = stored(lab, lab.datasets.add(rows)).recall(near(rows[:50], 0.39))
    right = (np.abs(answers - rows[:50]).max(1) < 1e-4).sum()
    yield Measurement("Cues at cosine 0.39 to one of 1,000 embeddings", f"{right} of 50", "49", right >= 49)


def million(lab):
    rows = unit_rows(10**6, 0)
    data, cues = lab.datasets.add(rows), near(rows[:200], 0.39)
    for work, job in [
        ("A million embeddings of 384 values: the worker that stores them", lambda: stored(lab, data)),
        ("The worker that recalls 200 cues from them", lambda: lab.models.list()[0].recall(cues)),
    ]:
        peak, _ = peak_memory(job)
        yield Measurement(work, f"{peak / 1e9:.2f} GB", "3 GB", peak < 3e9)


CASES = [search, distant_cues]
LONG_CASES = [million]
