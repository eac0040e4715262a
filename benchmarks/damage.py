"""Random truncations and overwrites of a home's files, each followed by a look at all that the home held.

The job store's files and the token are read at a start, so each of their trials damages a stopped home and
starts it. The other files are read when they are used, so their trials share one running service.
`python -m benchmarks.damage 20` runs 20 trials and prints each.
"""

import random
import shutil
import sys
import tempfile
import time
import warnings
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from attractor import AttractorError, DataWarning
from attractor.home import running
from attractor.settings import Settings
from attractor.store import Store, janitor
from benchmarks.harness import Measurement
from tests.stacks import BOUND, Served

TRIALS, SHARE_AT_START = 200, 0.25
RECOVERED, NAMED = "recovered in full", "named in a message"
FAILURES = WRONG, DELETED, SILENT = "wrong answers", "deleted models", "unexplained failures"
ROWS = np.random.default_rng(0).normal(size=(60, 12))


def fill(lab):
    """Six models, so that a worker, which keeps four, reads each from its file at every look."""
    for version in (ROWS[::-1], ROWS):
        lab.datasets.add(version, name="table", labels=(version[:, 0] > 0).astype(int))
    lab.datasets.add((ROWS > 0).astype(np.uint8), name="bits")
    for model in ("knn", "perceptron", "knn", "svm"):
        lab.run({"kind": "classify", "data": "table", "model": model, "name": model})
    for model in ("nearest", "softmax", "nearest"):
        data = {"name": "bits", "rows": 8}
        lab.run({"kind": "recall", "data": data, "model": model, "explain": False, "name": model})
    lab.models.delete("nearest")
    lab.run(BOUND).delete()
    lab.run({"kind": "sweep", "base": BOUND, "grid": {"seed": [0, 1]}})
    lab.submit(BOUND | {"device": "cuda"}).cancel()


def questions(lab):
    """Each takes a client, and gives something that the home must keep."""

    def job(job_id, lab):
        found = lab.jobs.get(job_id)
        result = found.outcome() if found.result else None
        arrays = [found.array(name).tobytes() for name in result.arrays] if result else []
        figures = [found.figure(name, "json") for name in result.figures] if result else []
        return found.model_dump(), arrays, figures

    def dataset(name, lab):
        found = lab.datasets.get(name)
        return found.model_dump(), [array.tobytes() for array in found.arrays().values()]

    def answer(spec, array, lab):
        done = lab.submit(spec, wait=10).wait(120)
        try:
            return done.check().array(array).tobytes()
        finally:
            done.delete()
            if done.result and done.result.model:
                lab.models.delete(done.result.model)

    def listed(lab):
        added = [each.entry for each in [*lab.datasets.list(), *lab.models.list()]]
        names = [lab.models.get(name).id for name in ("knn", "nearest")]
        return added, names, [each.id for each in lab.jobs.list()], lab.datasets.get("table").id

    asked = [listed, *(partial(job, each.id) for each in lab.jobs.list())]
    asked += [partial(dataset, each.entry) for each in lab.datasets.list() if each.job]
    for model in lab.models.list():
        data, array = ("table", "predictions") if model.classes else ("bits", "recalled")
        asked.append(partial(answer, {"kind": "apply", "model": model.id, "data": data}, array))
    digits = {"kind": "recall", "data": {"name": "digits", "rows": 5}, "model": "nearest", "explain": False}
    return [*asked, partial(answer, digits, "recalled")]


def harm(path, draw):
    """Damages the file, and says how."""
    content = path.read_bytes()
    start, kind = (
        draw.randrange(len(content)),
        draw.choice(["cut", "zeros", "noise", "one bit", "zeroed tail"]),
    )
    length = min(draw.choice([1, 16, 512, 4096]), len(content) - start)
    patch = {
        "cut": b"",
        "zeros": bytes(length),
        "noise": draw.randbytes(length),
        "one bit": bytes([content[start] ^ 1 << draw.randrange(8)]),
        "zeroed tail": bytes(len(content) - start + 4096),
    }[kind]
    path.write_bytes(content[:start] + patch + (content[start + len(patch) :] if patch else b""))
    return f"{path.name}: {kind} at byte {start:,} of {len(content):,}"


def verdict(stack, path, expected, models):
    """After the janitor has had its turn, with no file too young for it."""
    store = Store(Settings(home=stack.home, redis_url=running(stack.home).redis_url))
    janitor.collect(store, grace=0)
    if not all((stack.home / model).exists() for model in models):
        return DELETED
    outcome = RECOVERED
    for question, answer in expected:
        try:
            if question(stack.lab) != answer:
                return WRONG
        except AttractorError as error:
            if path.name not in str(error) + stack.log.read_text():
                return SILENT
            outcome = NAMED
    return outcome


def trials(count, seed=0):
    """Yields what was damaged, and the outcome."""
    draw = random.Random(seed)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        sound, home = Path(folder, "sound"), Path(folder, "home")
        with Served(sound, quick_slots=1) as stack:
            fill(stack.lab)
            expected = [(question, question(stack.lab)) for question in questions(stack.lab)]
        files = sorted(
            path.relative_to(sound) for path in sound.rglob("*") if path.is_file() and path.stat().st_size
        )
        models = [path for path in files if path.parent.name == "models"]
        at_start = [path for path in files if path.parent.name == "appendonlydir" or path.name == "token"]
        at_use = [path for path in files if path.parts[0] in ("blobs", "cache")]
        # The commands are most of the log's bytes, and nearly all that can go wrong with it.
        weights = [8 if path.suffix == ".aof" else 1 for path in at_start]
        starts = round(SHARE_AT_START * count)

        shutil.copytree(sound, home)
        with Served(home, quick_slots=1) as stack:
            for name in draw.choices(at_use, k=count - starts):
                yield harm(home / name, draw), verdict(stack, name, expected, models)
                shutil.copy(sound / name, home / name)

        for name in draw.choices(at_start, weights, k=starts):
            shutil.rmtree(home)
            shutil.copytree(sound, home)
            stack, what = Served(home, quick_slots=1), harm(home / name, draw)
            stack.log.unlink()
            with ExitStack() as exits:
                try:
                    exits.enter_context(stack)
                except AssertionError:  # It did not start.
                    yield what, NAMED if str(home / name) in stack.log.read_text() else SILENT
                else:
                    yield what, verdict(stack, name, expected, models)


def random_damage(_):
    outcomes = Counter(outcome for _, outcome in trials(TRIALS))
    measured = ", ".join(f"{outcomes[outcome]} {outcome}" for outcome in (RECOVERED, NAMED, *FAILURES))
    met = not any(outcomes[failure] for failure in FAILURES)
    yield Measurement(
        f"{TRIALS} truncations and overwrites of a home's files", measured, "each recovered or named", met
    )


LONG_CASES = [random_damage]

if __name__ == "__main__":
    began = time.monotonic()
    for damage, result in trials(*map(int, sys.argv[1:] or [TRIALS])):
        print(f"{time.monotonic() - began:5.0f} s  {result:22}{damage}", flush=True)
