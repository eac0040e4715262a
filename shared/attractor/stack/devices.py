"""The cores that a worker may use, the NVIDIA cards that torch can really use, and why not the others.

torch counts cards that it has no kernels for, so each must do some work. That happens in a process of its
own, since a CUDA fault lasts as long as its process, and only a worker may import torch.
"""

import json
import math
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

_DRIVER_SIGNS = ("/dev/nvidiactl", "/dev/dxg")
_PROBE_SECONDS = 300
_REMEDY = "Update the driver, or install a build of torch that supports the card: see pytorch.org."

_PROBE = """
import json, sys, torch

def report(index, name, fault=None, without_triton=None):
    fault = fault and str(fault).strip().splitlines()[0]
    print("GPU", json.dumps([index, name, fault, without_triton]), flush=True)

try:
    if not (torch.version.cuda or torch.version.hip):
        raise RuntimeError(f"torch {torch.__version__} is a build without CUDA")
    torch.cuda.init()
except Exception as error:
    sys.exit(report(None, "", error))
for index in map(int, sys.argv[2:] or range(torch.cuda.device_count())):
    name = f"cuda:{index}"
    try:
        name += f" ({torch.cuda.get_device_name(index)})"
        ones = torch.ones(8, 8, device=f"cuda:{index}")
        if (ones @ ones).sum().item() != 512:
            raise RuntimeError("it multiplies wrongly")
        if sys.argv[1] == "prove":
            from attractor_models.proof import prove
            report(index, name, *prove(torch.device("cuda", index)))
        else:
            report(index, name)
    except Exception as error:
        report(index, name, error)
"""


@dataclass(frozen=True)
class Gpu:
    index: int | None  # None stands for all cards, when the fault lies in the driver or in torch.
    name: str
    fault: str | None = None
    without_triton: str | None = None  # Why it runs without Triton's kernels.


def cores() -> int:
    """The cores that this process may use, within a container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = Path("/sys/fs/cgroup/cpu.max")
    quota, period = limit.read_text().split() if limit.exists() else ("max", "")
    return cores if quota == "max" else min(cores, math.ceil(int(quota) / int(period)))


def gpus(*, proving: bool = False) -> list[Gpu]:
    """Empty, and at once, where there is no NVIDIA driver. `proving` every kernel takes some seconds more."""
    return (
        _probe("prove" if proving else "list") if any(Path(sign).exists() for sign in _DRIVER_SIGNS) else []
    )


def proven(index: int) -> Gpu:
    return _probe("prove", str(index))[0]


def _probe(*arguments: str) -> list[Gpu]:
    try:
        command = [sys.executable, "-P", "-c", _PROBE, *arguments]
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_PROBE_SECONDS
        )
    except subprocess.TimeoutExpired:
        return [_gpu(None, "", f"the driver did not answer in {_PROBE_SECONDS} s")]
    found = [_gpu(*json.loads(line[4:])) for line in done.stdout.splitlines() if line.startswith("GPU ")]
    if done.returncode:
        last_words = done.stderr.strip().rpartition("\n")[2] or f"it crashed with status {done.returncode}"
        found.append(_gpu(None, "", last_words))
    return found or [_gpu(None, "", "it sees no CUDA device")]


def _gpu(index: int | None, name: str, cause: str | None, without_triton: str | None = None) -> Gpu:
    fault = cause and f"torch cannot use {name or 'the GPU'}: {cause.rstrip('.')}. {_REMEDY}"
    return Gpu(index, name, fault, without_triton)
