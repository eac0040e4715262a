"""Ten million predictions and their downloads, while another process asks for /health. Linux only."""

import multiprocessing
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx2
import numpy as np
import psutil

from attractor.client.saving import download
from benchmarks.footprints import classify, rise, table
from benchmarks.harness import Measurement, timed

ROWS = 10_000_000


def _ask_for_health(url, ready, stop, slowest):
    with httpx2.Client(trust_env=False, timeout=60) as http:
        http.get(f"{url}/health")
        ready.set()
        while not stop.wait(0.02):
            seconds, answer = timed(lambda: http.get(f"{url}/health"))
            slowest.value = max(slowest.value, seconds if answer.is_success else np.inf)


@contextmanager
def watched_health(url):
    """Yields a value that holds the slowest answer. A thread would wait for this process's own GIL."""
    spawn = multiprocessing.get_context("spawn")
    ready, stop, slowest = spawn.Event(), spawn.Event(), spawn.Value("d")
    watcher = spawn.Process(target=_ask_for_health, args=(url, ready, stop, slowest))
    watcher.start()
    try:
        assert ready.wait(60)
        yield slowest
    finally:
        stop.set()
        watcher.join()


def api_pid(lab):
    port = httpx2.URL(lab.url).port
    return next(c.pid for c in psutil.net_connections("tcp") if c.status == "LISTEN" and c.laddr.port == port)


def predictions(lab):
    x, y = table(ROWS, 2)
    labels = np.array(["adelie", "gentoo", "chinstrap"])[y]
    lab.datasets.add(x[:2000], labels=labels[:2000], name="birds")
    model, api = lab.models.get(lab.run(classify("birds", "perceptron"))), api_pid(lab)
    with watched_health(lab.url) as slowest, tempfile.TemporaryDirectory() as folder:

        def measure(name, work):
            slowest.value = 0
            grown, (seconds, value) = rise([api], lambda: timed(work))
            time.sleep(0.1)
            figures = f"{seconds:.1f} s; /health {slowest.value:.3f} s at worst; API +{grown / 2**20:.0f} MiB"
            met = slowest.value <= 0.2 and grown < 2**26
            return Measurement(f"{ROWS:,} predictions: {name}", figures, "0.2 s, 64 MiB", met), value

        line, job = measure(
            "upload and job", lambda: model.submit("predict", x, labels=labels).wait().check()
        )
        yield line
        yield Measurement(f"{ROWS:,} predictions: attempts", str(job.attempt), "1", job.attempt == 1)
        for kind, name in (
            ("tables", "predictions.csv"),
            ("tables", "predictions.json"),
            ("arrays", "predictions"),
        ):
            path = Path(folder, name)
            yield measure(f"{kind}/{name}", partial(download, job, kind, name, path))[0]
        with Path(folder, "predictions.csv").open("rb") as file:
            assert sum(1 for _ in file) == ROWS + 1


CASES = [predictions]
