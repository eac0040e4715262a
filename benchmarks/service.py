"""The service's own costs, and its promises under kills and at scale. All traffic stays on loopback."""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import psutil

import attractor.specs.models  # noqa: F401 - defines the models that `variants` finds
from attractor.specs.base import ClassifierSpec, MemorySpec, ModelSpec, variants
from benchmarks.harness import Comparison, Measurement, timed
from tests.links import Link
from tests.stacks import BOUND, RECALL, Served, command, free_port, s3_server, separate_redis, training, until


@contextmanager
def own_stack(**settings):
    with tempfile.TemporaryDirectory() as folder, Served(Path(folder, "home"), **settings) as stack:
        if settings.get("warm_up", True):
            until(lambda: sum(worker.warm for worker in stack.lab.workers()) >= 3)
        yield stack


def in_turns(*works, turns=30):
    """The median seconds of each. They alternate, so that the machine's drift falls on all alike."""
    seconds = [[timed(work, 20)[0] for work in works] for _ in range(turns)]
    return map(statistics.median, zip(*seconds, strict=True))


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
        works = [
            lambda: subprocess.run([sys.executable, "-c", "import torch"], check=True),
            lambda: command("recall", **alone),
        ]
        turns = [[timed(work)[0] for work in works] for _ in range(3)]
    torch, own = map(statistics.median, zip(*turns, strict=True))
    yield Comparison(
        "`attractor recall`, starting and stopping its own service", own, "`import torch`", torch, 0.5
    )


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
        until(lambda job=job: job.refresh().status != "queued")
        following = lab.submit(training())  # Any earlier, it could pass the large job in the queue.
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


def _rounds(count):
    """Each has one long job and 49 small ones, all different."""
    small = RECALL | {"damage": {"type": "flip", "fraction": 0.2}, "trials": 20}
    return [
        [training(epochs=250, seed=turn), *(small | {"seed": 49 * turn + i} for i in range(49))]
        for turn in range(count)
    ]


def _ended_once(job):
    return [event.status for event in job.events() if event.done] == ["succeeded"]


def kills(_):
    """1,000 jobs in 20 rounds. Each round kills one process while its jobs are running."""
    rounds = _rounds(20)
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
        once = sum(map(_ended_once, finished))
        stored = len(lab.jobs.list(limit=None)) - len(expected)
    retried = sum(job.attempt > 1 for job in finished)
    measured = (
        f"{stored:,} stored, {once:,} finished once, {same:,} equal to an undisturbed run; {retried} retried"
    )
    yield Measurement("1,000 jobs through 20 kills", measured, "all", stored == once == same == 1000)
    measured = ", ".join(f"{victim} {seconds:.1f} s" for victim, seconds in pauses.items())
    yield Measurement("Longest pause after a kill", measured, "15 s", max(pauses.values()) < 15)


class _FalteringStores:
    """SeaweedFS and Valkey, each behind a link that can fail."""

    def __init__(self, running):
        self._folder, self._port = running.enter_context(tempfile.TemporaryDirectory()), free_port()
        self._server = running.enter_context(ExitStack())
        self.redis = running.enter_context(Link(self._start_redis()))
        keys = running.enter_context(s3_server(self._folder))
        self.s3 = running.enter_context(Link(keys["AWS_ENDPOINT_URL"]))
        self.settings = {
            "variables": keys | {"AWS_ENDPOINT_URL": self.s3.url, "AWS_PROFILE": ""},
            "redis_url": self.redis.url,
            "blob_url": "s3://lab/files",
            "blob_cache_bytes": 0,
        }

    def _start_redis(self):
        return self._server.enter_context(separate_redis(self._folder, port=self._port))

    def kill_redis(self):
        (server,) = [p for p in psutil.Process().children() if f"127.0.0.1:{self._port}" in str(p.cmdline())]
        server.kill()
        self._server.close()
        self._start_redis()

    @contextmanager
    def trouble(self, links, fault):
        with ExitStack() as lasting:
            for link in (getattr(self, name) for name in links.split()):
                if fault == "slow":
                    link.rate = 1e6 / 8
                    lasting.callback(setattr, link, "rate", None)
                else:
                    lasting.enter_context(link.outage(fault))
            yield


def outages(_, count=20, minute=60):
    """1,000 jobs in 20 rounds. In each, a store fails while jobs run and arrive, and a process is killed."""
    brief = [
        ("s3", "busy"),
        ("redis", "silent"),
        ("s3 redis", "refused"),
        ("s3", "silent"),
        ("s3 redis", "slow"),
    ]
    troubles = itertools.chain(
        [("s3", "refused", minute), ("redis", "refused", minute)],
        ((*trouble, minute / 6) for trouble in itertools.cycle(brief)),
    )
    victims = itertools.cycle(["api", "quick job", "job", "cpu", "quick", "server"])
    rounds, files = _rounds(count), np.random.default_rng(0).integers(0, 2, (count, 200, 100), dtype=np.uint8)
    with ExitStack() as running:
        stores = _FalteringStores(running)
        stack = running.enter_context(own_stack(checkpoint_interval=0.3, **stores.settings))
        lab, finished, uploads, pause = stack.lab, [], [], 0
        expected = [job.outcome() for job in [lab.submit(spec) for specs in rounds for spec in specs]]
        for specs, rows, victim, (links, fault, seconds) in zip(
            rounds, files, victims, troubles, strict=False
        ):
            until(lambda: len(lab.workers()) == 3)
            long = lab.submit(specs[0])
            holder = stack.process_of(long)
            quick = psutil.Process(next(worker.pid for worker in lab.workers() if worker.lane == "quick"))
            with ThreadPoolExecutor(4) as pool, ThreadPoolExecutor(1) as uploader:
                submitted = [pool.submit(lab.submit, spec) for spec in specs[1:]]
                submitted[20].result()
                with stores.trouble(links, fault):
                    upload = uploader.submit(lab.datasets.submit, rows, f"set-{len(uploads)}")
                    time.sleep(seconds / 2)
                    if victim == "server":
                        stores.kill_redis()
                    else:
                        ({"job": holder, "quick job": quick}.get(victim) or stack.process(victim)).kill()
                    time.sleep(seconds / 2)
                mended = time.time()
            jobs = [long, *(future.result() for future in submitted)]
            uploads.append(upload.result().wait(300))
            for job in jobs:
                job.wait(300)
            delays = [job.finished.timestamp() - mended for job in [*jobs, uploads[-1]]]
            pause = max(pause, min((delay for delay in delays if delay > 0), default=0))
            finished += jobs
        once = sum(map(_ended_once, finished))
        same = sum(_is_whole(job, result) for job, result in zip(finished, expected, strict=True))
        stored = len(lab.jobs.list(limit=None)) - len(expected) - len(uploads)
        imported = sum(map(_ended_once, uploads))
    measured = (
        f"{stored:,} stored, {once:,} succeeded once, {same:,} equal to an undisturbed run; "
        f"{sum(job.attempt > 1 for job in finished)} retried; {imported} of {count} uploads imported"
    )
    met = stored == once == same == len(expected) and imported == count
    yield Measurement(f"{len(expected):,} jobs through {count} kills and store outages", measured, "all", met)
    yield Measurement("Longest wait for a first result after an outage", f"{pause:.1f} s")


def _is_whole(job, undisturbed):
    """Its metrics are right, and its file can be read from S3."""
    if not job.result or job.result.metrics != undisturbed.metrics:
        return False
    return job.array(undisturbed.arrays[0]).size > 0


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
LONG_CASES = [first_use, kills, outages, memory]
