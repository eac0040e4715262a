"""A real service with a real GPU worker, whose card is the simulated one."""

import os
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from attractor import JobFailed
from tests.stacks import Served, command, started, until

# Every process of the worker runs this at its start. An RBM is too large for its card.
CARD = """
import os, sys, threading

if any("multiprocessing" in word or "spawn" in word or "prove" == word for word in sys.orig_argv):
    import torch
    from attractor_models import proof
    from attractor_models.encoders.rbm import RBM
    from tests.gpu.simulated import SimulatedGpu

    torch.version.cuda, torch.cuda.init, torch.cuda.empty_cache = "13.0", lambda: None, lambda: None
    proof.triton_checks = lambda: [("SMO kernel", lambda _: os.environ["CARD"] != "wrong")]

    def exhaust(*_):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    RBM.learn, run = exhaust, threading.Thread.run
    threading.Thread.run = lambda thread: (SimulatedGpu().__enter__(), run(thread))
    SimulatedGpu().__enter__()
"""


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Served(
        tmp_path_factory.mktemp("lane") / "home", {"CUDA_VISIBLE_DEVICES": ""}, quick_slots=1
    ) as served:
        yield served


@contextmanager
def gpu_worker(stack, card, folder):
    (folder / "sitecustomize.py").write_text(CARD)
    variables = stack.environment | {
        "ATTRACTOR_REDIS_URL": stack.process("api").environ()["ATTRACTOR_REDIS_URL"],
        "PYTHONPATH": os.pathsep.join([str(folder), str(Path(__file__).parents[2]), *sys.path]),
        "CARD": card,
    }
    words = [sys.executable, "-m", "attractor_worker", "gpu", "0"]
    with started(words, variables, start_new_session=True) as process:
        try:
            yield until(
                lambda: [
                    w
                    for w in stack.lab.workers()
                    if w.device == "cuda:0"
                    and bool(w.fault) == (card == "wrong")
                    and "sees no" not in str(w.fault)
                ]
            )[0]
        finally:
            os.killpg(process.pid, 9)


def test_a_wrong_kernel_keeps_a_worker_out_of_the_lane_and_the_commands_say_why(stack, tmp_path):
    with gpu_worker(stack, "wrong", tmp_path) as worker:
        cause = "its SMO kernel does not give the CPU's answer"
        assert cause in worker.fault
        for name in "workers", "doctor":
            assert cause in " ".join(command(name, env=os.environ | stack.environment).stdout.split())
        assert cause in stack.lab.transport.request("GET", "/workers").text.replace("&#39;", "'")
        job = stack.lab.submit({"kind": "recall", "device": "cuda"})
        assert "No live worker takes the gpu lane" in job.waiting and job.cancel().attempt == 0


def test_a_job_that_exhausts_the_gpu_goes_on_in_the_cpu_lane_only_under_auto(stack, tmp_path):
    heavy = {
        "kind": "represent",
        "data": {"rows": 20},
        "model": {"type": "rbm", "hidden": 4, "epochs": 7000, "steps": 1},
    }
    with gpu_worker(stack, "small", tmp_path):
        job = stack.lab.run({"kind": "recall", "data": {"rows": 5}, "device": "cuda"})
        assert (job.result.provenance["device"], job.result.metrics["exact"]) == ("a simulated GPU", 5)
        job = stack.lab.submit(heavy)
        assert job.lane == "gpu"
        job.wait().check()
        assert (job.lane, job.attempt, job.result.provenance["device"]) == ("cpu", 2, "cpu")
        with pytest.raises(JobFailed, match="The GPU ran out of memory"):
            stack.lab.run(heavy | {"device": "cuda"})
