import gc
import gzip
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

# Tests run side by side, in processes that inherit this, so their idle threads must soon sleep.
os.environ.update(GOMP_SPINCOUNT="2000", OPENBLAS_THREAD_TIMEOUT="18")
gc.set_threshold(100_000)  # Imports and numba's compiler make millions of objects that live long.

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session")
def reference_data():
    """The folder of large public files (MNIST and others), which the repository does not hold."""
    folder = os.environ.get("ATTRACTOR_DATA_PATH")
    if not folder or not (Path(folder) / "mnist").is_dir():
        pytest.skip("ATTRACTOR_DATA_PATH does not name a folder with the reference data")
    return Path(folder)


@pytest.fixture(scope="session")
def mnist(reference_data):
    """x, y, test_x and test_y as uint8, read without the product's help."""

    def read(name, header):
        packed = (reference_data / "mnist" / f"{name}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=header).copy()

    return {
        "x": read("train-images-idx3", 16).reshape(-1, 784),
        "y": read("train-labels-idx1", 8),
        "test_x": read("t10k-images-idx3", 16).reshape(-1, 784),
        "test_y": read("t10k-labels-idx1", 8),
    }


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """Without a GPU, "cuda" is a simulated one, on which the device routes run on CPU tensors."""
    import torch

    from attractor_models.proof import Verdict, prove
    from tests.gpu.simulated import CUDA, SimulatedGpu

    if request.param == "cpu":
        yield torch.device("cpu")
    elif torch.cuda.is_available():
        assert prove(CUDA) == Verdict()
        yield CUDA
    else:
        with SimulatedGpu():
            yield CUDA


@pytest.fixture(scope="module")
def one_thread():
    """For long runs of small steps, whose threads would wait for each other on shared cores."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="session", autouse=True)
def own_settings(tmp_path_factory):
    """No test touches the developer's own home or service."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("ATTRACTOR_", "AWS_")) and name != "ATTRACTOR_DATA_PATH":
                patch.delenv(name)
        patch.setenv("ATTRACTOR_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("ATTRACTOR_WARM_UP", "false")  # It would double what each of dozens of services costs.
        patch.setenv("ATTRACTOR_THREADS", "1")  # Other tests have the other cores.
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield


@pytest.fixture(scope="session")
def lab(own_settings):
    """A real stack in the tests' home. Commands that a test runs join it."""
    import attractor

    with attractor.local() as client:
        yield client
