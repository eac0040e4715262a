"""What an ordinary machine does to a service: cleaners, read-only folders and GPUs that do not work."""

import errno
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import httpx2
import pytest

from attractor import durable
from attractor.doctor import examine
from attractor.errors import Unavailable
from attractor.settings import Settings
from attractor.specs.parse import parse
from attractor.stack import devices, launcher
from attractor.store import Store
from attractor.store.blobs import Blobs
from attractor.store.jobs import Planned, new_id
from attractor.store.queue import queue_name
from attractor_worker.runtime.failures import explain
from tests.stacks import ATTRACTOR, BOUND, Served, command, free_port, program, separate_redis, started, until


def test_a_warm_service_outlives_the_removal_of_its_socket_and_doctor_finds_it_well(tmp_path):
    with Served(tmp_path / "home", quick_slots=1, warm_up=True) as stack:
        until(lambda: sum(worker.warm for worker in stack.lab.workers()) >= 2, 240, "the warm-up")
        assert "warm-up failed" not in stack.log.read_text()
        earlier = stack.lab.run(BOUND)
        socket = Path(stack.process("api").environ()["ATTRACTOR_REDIS_URL"].removeprefix("unix://"))
        shutil.rmtree(socket.parent)
        stack.process("api").kill()
        assert stack.lab.run(BOUND).result.metrics == earlier.refresh().result.metrics
        assert socket.parent.stat().st_mode & 0o777 == 0o700

        until(lambda: len(stack.lab.workers()) == 2)
        done = command("doctor", "--json", env=os.environ | stack.environment)
    found = {each["subject"]: each for each in json.loads(done.stdout)}
    assert done.returncode == 0 and found["Service"]["status"] == found["Workers"]["status"] == "ok"
    assert "torch 2" in found["Versions"]["detail"] and "GiB free" in found["Home"]["detail"]
    assert not socket.parent.exists()


def bound_by_permissions():
    """The start of a command to which a folder's mode applies, even if the tests run as root."""
    return [program("setpriv"), "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


@pytest.mark.parametrize("word, home", [("serve", "."), ("jobs", "."), ("token", "new"), ("doctor", ".")])
def test_a_read_only_home_is_named_with_the_remedy(tmp_path, word, home):
    tmp_path.chmod(0o500)
    variables = os.environ | {"ATTRACTOR_HOME": str(tmp_path / home), "COLUMNS": "400"}
    done = subprocess.run(
        [*bound_by_permissions(), ATTRACTOR, word], env=variables, capture_output=True, text=True
    )
    said = done.stdout + done.stderr
    assert (
        done.returncode == 3 and "Cannot write" in said and str(tmp_path) in said and "ATTRACTOR_HOME" in said
    )


def test_a_read_only_blob_store_is_not_called_full(tmp_path):
    (tmp_path / "blobs").mkdir(mode=0o500)
    port = free_port()
    with separate_redis(tmp_path) as redis_url:
        settings = {"REDIS_URL": redis_url, "BLOB_URL": tmp_path / "blobs", "PORT": port, "TOKEN": "t" * 16}
        variables = {f"ATTRACTOR_{name}": str(value) for name, value in settings.items()}
        with started([*bound_by_permissions(), ATTRACTOR, "api"], variables):
            retrying = httpx2.HTTPTransport(retries=8)
            with httpx2.Client(transport=retrying, headers={"Authorization": f"Bearer {'t' * 16}"}) as http:
                answer = http.post(f"http://127.0.0.1:{port}/v1/datasets", files={"file": ("a.csv", b"1,2")})
    failure = explain(OSError(errno.EROFS, "Read-only file system", "/blobs/x"))
    for problem in (answer.json(), failure.model_dump()):
        assert problem["type"].endswith("read-only") and "write there" in problem["detail"]


def test_a_draft_is_kept_for_as_long_as_it_is_in_use(tmp_path):
    blobs, long_ago = Blobs(tmp_path), time.time() - 7200
    with blobs.write("scratch/job/file") as upload, blobs.workspace() as folder:
        for path in (upload, folder / "unpacked", tmp_path / "drafts" / "abandoned"):
            path.write_text("rows")
        for blob in blobs.list("drafts"):
            os.utime(tmp_path / blob.key, (long_ago, long_ago))
        blobs.drop_drafts(time.time() - 3600)
        assert (folder / "unpacked").exists()
    (kept,) = blobs.list("")
    assert kept.key == "scratch/job/file" and kept.modified > time.time() - 3600


@pytest.mark.parametrize("content", [b"", b"\0" * 48, b"\xff" * 48, b"ab12"])
def test_a_damaged_token_is_named(tmp_path, content):
    (tmp_path / "token").write_bytes(content)
    with pytest.raises(Unavailable, match="token is damaged"):
        Settings(home=tmp_path).service_token()


def test_on_macos_the_drive_is_asked_to_flush(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr("fcntl.F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr("fcntl.fcntl", lambda _, request: asked.append(request))
    monkeypatch.setattr(sys, "platform", "darwin")
    durable.sync(tmp_path)
    assert asked == [51]


MOCK_TORCH = """
import os, types, numpy

def init():
    if os.environ["MOCK"] == "old driver":
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 11040).\\nMore.")
    if os.environ["MOCK"] == "crash":
        os._exit(139)

def ones(*shape, device):
    if device == "cuda:0":
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
    return numpy.ones(shape)

__version__ = "2.13.0"
version = types.SimpleNamespace(cuda=os.environ["MOCK"] != "cpu build", hip=None)
count = 2 if os.environ["MOCK"] == "one good card" else 1
names = ["K80", "A100"]
cuda = types.SimpleNamespace(init=init, device_count=lambda: count, get_device_name=names.__getitem__)
"""


@pytest.fixture
def mock_driver(tmp_path, monkeypatch):
    """Other processes get a torch whose first card has no kernels."""
    (tmp_path / "mock").mkdir()
    (tmp_path / "mock" / "torch.py").write_text(MOCK_TORCH)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "mock"), prepend=os.pathsep)
    monkeypatch.setattr(devices, "_DRIVER_SIGNS", [tmp_path])
    return lambda state: monkeypatch.setenv("MOCK", state)


@pytest.mark.parametrize(
    "state, cause",
    [
        ("old card", "K80.*no kernel image"),
        ("old driver", "too old"),
        ("cpu build", "without CUDA"),
        ("crash", "crashed"),
    ],
)
def test_a_gpu_that_torch_cannot_use_gets_no_worker_and_doctor_says_why(mock_driver, state, cause):
    mock_driver(state)
    with pytest.raises(Unavailable, match=cause) as refusal:
        launcher.run_workers(["gpu"])
    (finding,) = [each for each in examine(Settings()) if each.subject == "GPU"]
    assert (finding.status, finding.detail) == ("warning", str(refusal.value))


def test_a_good_card_beside_a_bad_one_gets_a_worker(mock_driver):
    mock_driver("one good card")
    cards = devices.gpus()
    assert [bool(card.fault) for card in cards] == [True, False]
    workers = launcher._workers(Settings(), ["cpu"], cards, {}, lifeline=0)
    assert [worker.name for worker in workers] == ["cpu", "gpu0", "gpu1"]


def test_a_worker_whose_gpu_has_since_broken_takes_no_job(mock_driver, tmp_path):
    mock_driver("old driver")
    log = tmp_path / "worker.log"
    with separate_redis(tmp_path) as url, log.open("w") as output:
        store = Store(Settings(redis_url=url))
        job = store.jobs.submit(new_id(), Planned(parse(BOUND), "gpu"), {})
        words = [sys.executable, "-m", "attractor_worker", "gpu", "0"]
        with started(words, {"ATTRACTOR_REDIS_URL": url}, stderr=output, start_new_session=True) as worker:
            try:
                until(lambda: "too old" in log.read_text() and not store.redis.llen(queue_name("gpu")))
                time.sleep(0.5)
                (listed,) = until(store.workers.alive)
                assert "too old" in listed.fault and not store.workers.lanes()
                assert store.jobs.get(job).attempt == 0
            finally:
                os.killpg(worker.pid, 9)
