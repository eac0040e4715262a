"""The service's own costs, and its promises under kills and at scale. All traffic stays on loopback."""

import itertools
import os
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import psutil

from attractor.settings import Settings
from attractor.specs.base import ClassifierSpec, MemorySpec, ModelSpec, variants
from attractor.specs.parse import parse
from attractor.store import Store
from attractor.store.admit import admit
from benchmarks.harness import Measurement, timed
from tests.stacks import BOUND, RECALL, Served, command, training, until


@contextmanager
def own_stack(**settings):
    with tempfile.TemporaryDirectory() as folder, Served(Path(folder, "home"), **settings) as stack:
        until(lambda: sum(worker.warm for worker in stack.lab.workers()) >= 3)
        yield stack


def in_turns(*works):
    """The median seconds of each. They alternate, so that the machine's drift falls on all alike."""
    turns = [[timed(work, 20)[0] for work in works] for _ in range(30)]
    return map(statistics.median, zip(*turns, strict=True))


def round_trip(lab):
    timed(lambda: lab.run(BOUND), 50)
    health, bound = in_turns(lambda: lab.transport.request("GET", "/health"), lambda: lab.run(BOUND))
    measured = f"{bound * 1e3:.2f} ms: {bound / health:.1f} trips of {health * 1e3:.2f} ms to /health"
    yield Measurement("A closed-form bound, submit to result", measured, "10 trips", bound <= 10 * health)


def command_line(lab):
    joined = {"env": os.environ | {"ATTRACTOR_URL": lab.url, "ATTRACTOR_TOKEN": lab.token}, "check": True}
    for words, most in (("--help", 0.5), ("recall --help", 0.5), ("serve --help", 0.5), ("recall", 1)):
        seconds, _ = timed(lambda words=words: command(*words.split(), **joined), 7)
        yield Measurement(f"`attractor {words}`", f"{seconds:.2f} s", f"{most} s", seconds < most)
    with tempfile.TemporaryDirectory() as home:
        alone = {"env": os.environ | {"ATTRACTOR_HOME": home}, "check": True}
        for words in ("jobs", "recall"):
            seconds, _ = timed(lambda words=words: command(words, **alone), 3)
            yield Measurement(f"`attractor {words}`, starting and stopping a stack", f"{seconds:.1f} s")


def first_figure(_):
    with own_stack() as stack:
        job = stack.lab.run(RECALL)
        figure, _ = timed(lambda: job.figure("recall"))
        page, _ = timed(lambda: stack.lab.transport.request("GET", "/new"))
    yield Measurement("After a start", f"first figure {figure:.3f} s, first page {page:.3f} s")


def first_use(_):
    """The README's commands as after an installation: no home, no compiled loop and no list of fonts."""
    lines = [
        "demo",
        "recall --data mnist --data.rows 10 --model hebb",
        "capacity --out capacity",
        "classify --model svm --search auto",
        "lecture",
    ]
    with tempfile.TemporaryDirectory() as folder:
        empty = {name: f"{folder}/{name}" for name in ("ATTRACTOR_HOME", "NUMBA_CACHE_DIR", "MPLCONFIGDIR")}
        fresh = {"env": os.environ | empty, "cwd": folder, "check": True}
        for line in lines:
            first, again = (timed(lambda line=line: command(*line.split(), **fresh))[0] for _ in range(2))
            yield Measurement(f"`attractor {line}`", f"{first:.1f} s at first, then {again:.1f} s")


def cancels(lab):
    """From the cancel of a large job in mid-course to the start of the next job in its lane."""
    waits = {}
    for name, spec in variants(ModelSpec).items():
        kind = "classify" if issubclass(spec, ClassifierSpec) else "recall"
        assert kind == "classify" or issubclass(spec, MemorySpec)
        large = (
            {"search": {"data.scale": ["auto", "standard"]}} if kind == "classify" else {"damage": "erase"}
        )
        job = lab.submit({"kind": kind, "data": "mnist", "model": name, **large})
        following = lab.submit(training())
        until(lambda job=job: job.refresh().status != "queued")
        time.sleep(1.5)
        assert job.cancel().status == "canceled", job
        until(lambda following=following: following.refresh().started)
        waits[name] = (following.started - job.finished).total_seconds()
        following.cancel()
    slowest = max(waits, key=waits.get)
    measured = f"at most {waits[slowest]:.2f} s ({slowest})"
    yield Measurement(
        f"Cancel frees the worker, {len(waits)} models on MNIST", measured, "3 s", waits[slowest] < 3
    )


def kills(_):
    """1,000 jobs in 20 rounds. Each round kills one process while its jobs are running."""
    small = RECALL | {"damage": {"type": "flip", "fraction": 0.2}, "trials": 20}
    rounds = [
        [training(epochs=250, seed=turn), *(small | {"seed": 49 * turn + i} for i in range(49))]
        for turn in range(20)
    ]
    with own_stack(checkpoint_interval=0.3) as stack:
        lab, pauses, finished = stack.lab, {}, []
        expected = [job.outcome().metrics for job in [lab.submit(spec) for specs in rounds for spec in specs]]
        victims = itertools.cycle(["job", "quick job", "cpu", "quick", "api", "server"])
        for specs, victim in zip(rounds, victims, strict=False):
            until(lambda: len(lab.workers()) == 3)
            long = lab.submit(specs[0])
            holder = stack.process_of(long)
            quick = psutil.Process(next(worker.pid for worker in lab.workers() if worker.lane == "quick"))
            with ThreadPoolExecutor(4) as pool:
                submitted = [pool.submit(lab.submit, spec) for spec in specs[1:]]
                submitted[20].result()
                ({"job": holder, "quick job": quick}.get(victim) or stack.process(victim)).kill()
                killed = time.time()
                jobs = [long, *(future.result() for future in submitted)]
            # Work has resumed when every job of the round has begun the attempt that finishes it.
            for job in jobs:
                until(lambda job=job: job.refresh().done)
            resumed = max(job.finished.timestamp() - job.outcome().timings["total"] for job in jobs)
            pauses[victim] = max(pauses.get(victim, 0), resumed - killed)
            finished += jobs
        same = sum(job.result.metrics == metrics for job, metrics in zip(finished, expected, strict=True))
        once = sum([event.done for event in job.events()].count(True) == 1 for job in finished)
        stored = len(lab.jobs.list(limit=None)) - len(expected)
    retried = sum(job.attempt > 1 for job in finished)
    measured = (
        f"{stored:,} stored, {once:,} finished once, {same:,} equal to an undisturbed run; {retried} retried"
    )
    yield Measurement("1,000 jobs through 20 kills", measured, "all", stored == once == same == 1000)
    measured = ", ".join(f"{victim} {seconds:.1f} s" for victim, seconds in pauses.items())
    yield Measurement("Longest pause after a kill", measured, "15 s", max(pauses.values()) < 15)


def _fill(stack, count):
    redis_url = stack.process("api").environ()["ATTRACTOR_REDIS_URL"]
    store, spec = Store(Settings(home=stack.home, redis_url=redis_url)), parse(BOUND | {"device": "cuda"})
    store.redis.config_set("appendfsync", "no")  # Only to fill it sooner.
    for _ in range(count):
        store.jobs.cancel(admit(store, spec))
    store.redis.config_set("appendfsync", "always")
    until(lambda: not store.redis.info("persistence")["aof_rewrite_in_progress"])


def listing(_):
    with own_stack() as small, own_stack() as large:
        _fill(small, 1_000)
        _fill(large, 100_000)
        few, many = in_turns(*(partial(stack.lab.jobs.list, status="canceled") for stack in (small, large)))
    measured = f"{few * 1e3:.1f} ms at 1,000 stored jobs, {many * 1e3:.1f} ms at 100,000"
    yield Measurement("Listing 50 jobs", measured, "level", many < 1.25 * few)


def memory(_):
    with own_stack() as stack, ThreadPoolExecutor(3) as pool:
        server, sizes = stack.process("server"), []
        for count in (1_000, 10_000):
            list(pool.map(lambda seed: stack.lab.run(RECALL | {"seed": seed}).id, range(count)))
            processes = sum(p.memory_info().rss for p in stack.descendants() if p != server)
            sizes.append((processes / 2**20, server.memory_info().rss / 2**10))
    (before, records_before), (after, records) = sizes
    each = (records - records_before) / 10_000
    measured = f"{before:,.0f} MiB, then {after:,.0f} MiB; each record takes {each:.1f} KiB in Redis"
    yield Measurement("API and workers over 10,000 more jobs", measured, "flat", after < 1.02 * before)


CASES = [round_trip, command_line, first_figure, cancels]
LONG_CASES = [first_use, kills, listing, memory]
