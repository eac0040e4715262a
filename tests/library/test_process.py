"""The library is a guest in the user's process."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.library.small import small

SCRIPT = """
import sys

import attractor_models

assert not {"torch", "numpy", "numba", "sklearn", "pydantic"} & sys.modules.keys()
attractor_models.bounds.gardner_load()
assert not {"torch", "numba", "sklearn"} & sys.modules.keys()

# What these do when they are imported is their own affair.
import gc, logging, multiprocessing, os, random, signal, threading, warnings
import numba, numpy as np, PIL.Image, scipy.stats, sklearn.base, torch


def state():
    fresh, tiny = [], torch.full((10**6,), 1e-38) / 4
    thread = threading.Thread(target=lambda: fresh.append(torch.get_num_threads()))
    thread.start()
    thread.join()
    return {
        "numba": {name: repr(value) for name, value in vars(numba.config).items() if name.isupper()},
        "threads": (torch.get_num_threads(), torch.get_num_interop_threads(), fresh),
        "torch": (torch.get_default_dtype(), torch.is_grad_enabled(), torch.get_float32_matmul_precision()),
        "subnormals": (sys.float_info.min / 2 > 0, bool(tiny.view(torch.int32).all())),
        "environment": dict(os.environ),
        "filters": list(warnings.filters),
        "random": (random.getstate(), repr(np.random.get_state()), torch.get_rng_state().tolist()),
        "numpy": np.geterr(),
        "python": (gc.isenabled(), gc.get_freeze_count(), list(logging.root.handlers), signal.getsignal(2)),
        "pillow": PIL.Image.MAX_IMAGE_PIXELS,
        "start method": multiprocessing.get_start_method(allow_none=True),
    }


from tests.library.small import SMALL, small

x = np.random.default_rng(0).integers(0, 2, (40, 64)).astype(float)
for threads in 2, 1:
    torch.set_num_threads(threads)
    before = state()
    for name in SMALL:
        model = attractor_models.load(small(name, random_state=None).fit(x, x[:, 0]).save(sys.argv[1]))
        for method in "predict", "transform", "recall", "score_samples":
            getattr(model, method, len)(x)
    attractor_models.RBM(hidden=256, epochs=1).fit(np.tile(x, (5, 12))).sample(2)  # It has parallel loops.
    attractor_models.Dense().fit(x).recall(np.tile(x, (100, 1)))  # And this, a pool of threads.
    attractor_models.SoftmaxLayer(x)(torch.tensor(x))
    after = state()
    assert before == after, [name for name in before if before[name] != after[name]]
    assert numba.get_num_threads() == numba.config.NUMBA_NUM_THREADS

service = {"celery", "kombu", "redis", "polars", "fastapi", "attractor_worker", "attractor.store"}
assert not service & sys.modules.keys(), service & sys.modules.keys()
"""


def test_importing_and_using_it_changes_nothing_and_loads_no_service(tmp_path):
    command = [sys.executable, "-c", SCRIPT, tmp_path / "model"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", ["SVM", "MLP", "Exemplar"])
def test_the_caller_s_torch_settings_change_no_answer(name, iris):
    def weights():
        return small(name).fit(*iris).weights()

    expected, found = weights(), []
    for setting in (
        torch.no_grad,
        torch.inference_mode,
        lambda: torch.autocast("cpu"),
        lambda: torch.device("meta"),
    ):
        with setting():
            found.append(weights())
    torch.set_default_dtype(torch.float64)
    try:
        found.append(weights())
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert all(np.array_equal(each[name], expected[name]) for each in found for name in expected)
