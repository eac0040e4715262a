"""Real processes on loopback, for the tests and benchmarks that need a stack of their own."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import psutil
import pytest
import redis
from obstore.exceptions import GenericError
from obstore.store import S3Store

import attractor
from attractor.home import running
from attractor.stack.children import server_program

ATTRACTOR = str(Path(sys.executable).with_name("attractor"))
BOUND = {"kind": "bound", "bound": {"type": "capacity", "rule": "hebb", "neurons": 784}}
RECALL = {"kind": "recall", "data": {"name": "digits", "rows": 10}}


def training(epochs=100_000, **fields):
    """A job in the cpu lane that, by default, outlasts any test."""
    return {"kind": "represent", "model": {"type": "rbm", "hidden": 64, "epochs": epochs}, **fields}


def until(condition, seconds=90, what=None):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Still waiting for {what or condition}"
        time.sleep(0.02)
    return value


def under_way(job, attempt=1):
    until(lambda: job.refresh().done or (job.attempt == attempt and job.progress.fraction > 0))
    assert job.status == "running", job
    return job


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on the PATH")


def command(*words, **options):
    return subprocess.run(
        [ATTRACTOR, *map(str, words)], capture_output=True, text=True, timeout=200, **options
    )


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def have_ended(processes):
    """A process that was killed outright runs no more, but takes a moment to give back its memory."""
    return until(lambda: all(map(is_gone, processes)), 3, "the killed processes to go")


@contextmanager
def started(words, environment=None, **options):
    process = subprocess.Popen(words, env=os.environ | (environment or {}), **options)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(30)
        finally:
            process.kill()


@contextmanager
def separate_redis(folder, options=(), port=None):
    port = port or free_port()
    words = [
        server_program(),
        "--bind",
        "127.0.0.1",
        "--port",
        str(port),
        "--dir",
        folder,
        *("--save", "", "--appendonly", "yes", "--appendfsync", "always"),
        *options,
    ]
    with started(words, stdout=subprocess.DEVNULL):

        def answers():
            with suppress(OSError, redis.BusyLoadingError), socket.create_connection(("127.0.0.1", port)):
                return redis.Redis("127.0.0.1", port).ping()

        until(answers)
        yield f"redis://127.0.0.1:{port}/0"


@contextmanager
def s3_server(folder):
    ports = {name: free_port() for name in ("master", "volume", "filer", "s3")}
    words = [program("weed"), "server", "-s3", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    for name, port in ports.items():
        words += [f"-{name}.port={port}", f"-{name}.port.grpc={free_port()}"]
    words += ["-master.volumeSizeLimitMB=16", "-volume.preStopSeconds=0", "-master.telemetry=false"]
    words += ["-s3.port.iceberg=0", "-volume.max=500"]  # Its default of 8 volumes would be full at 128 MB.
    variables = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3']}",
        "AWS_ALLOW_HTTP": "true",
        "AWS_ACCESS_KEY_ID": "tests",
        "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
    }
    with started(
        words, variables, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:

        def has_bucket():
            with suppress(httpx2.TransportError):
                httpx2.get(variables["AWS_ENDPOINT_URL"])
                return httpx2.put(
                    f"http://127.0.0.1:{ports['filer']}/buckets/lab/probe", content=b"x"
                ).is_success

        def takes_a_write():
            """The gateway holds up writes for some seconds after it has begun to answer."""
            keys = {name.lower(): value for name, value in variables.items() if "HTTP" not in name}
            options = {
                "client_options": {"allow_http": True, "timeout": "1s"},
                "retry_config": {"max_retries": 0},
            }
            with suppress(GenericError):
                return S3Store("lab", config=keys, **options).put("probe", b"x")

        try:
            until(has_bucket)
            until(takes_a_write)
            yield variables
        finally:
            server.kill()


class Served:
    """`attractor serve` in a home of its own. Keywords are settings."""

    def __init__(self, home, variables=None, **settings):
        self.home, self.log = Path(home), Path(f"{home}.log")
        self.environment = {f"ATTRACTOR_{name.upper()}": str(value) for name, value in settings.items()}
        self.environment |= {"ATTRACTOR_HOME": str(home), "ATTRACTOR_PORT": str(free_port())}
        self.environment |= variables or {}

    def __enter__(self):
        with self.log.open("a") as log:
            environment = os.environ | self.environment
            self.launcher = subprocess.Popen([ATTRACTOR, "serve"], env=environment, stdout=log, stderr=log)
        until(lambda: self.launcher.poll() is not None or running(self.home))
        assert self.launcher.poll() is None, self.log.read_text()
        self.lab = attractor.Client(running(self.home).url, (self.home / "token").read_text())
        return self

    def __exit__(self, *_):
        self.lab.close()
        self.launcher.terminate()
        self.launcher.wait(60)

    def process(self, name):
        """The server, the API, or a lane's Celery worker."""

        def find():
            with suppress(psutil.Error, KeyError, AttributeError):
                return psutil.Process(running(self.home).processes[name]).children()

        return until(find, what=name)[0]

    def process_of(self, job):
        def find():
            holders = [worker.pid for worker in self.lab.workers() if worker.job == job.id]
            living = [p for p in self.descendants() if p.pid in holders]
            return [p for p in living if not is_gone(p) and p.status() != psutil.STATUS_STOPPED]

        return until(find, what=f"the process of {job.id}")[0]

    def descendants(self):
        return psutil.Process(self.launcher.pid).children(recursive=True)
