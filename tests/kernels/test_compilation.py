"""Every variant compiles for an A100 and an H100, and keeps its working values in registers."""

import json
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import torch

from attractor_models import proof

triton = pytest.importorskip("triton")


@pytest.mark.parametrize("architecture", [80, 90])
def test_every_variant_compiles_and_fits_its_registers(architecture, tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    words = [sys.executable, __file__, str(architecture), str(tmp_path / "kernel.cubin")]
    spills = json.loads(subprocess.check_output(words, env=environment))
    assert list(spills) == [name for name, _ in proof.triton_checks()]
    assert max(spills.values()) <= 128, spills  # Bytes of a thread's stack: the cache then holds them all.


class Launched(Exception):
    pass


def spilled_bytes(check, architecture, file):
    """Of the kernel that the check launches first."""
    from triton.backends.compiler import GPUTarget
    from triton.runtime.jit import mangle_type

    from attractor_models.accel import bernoulli_triton, smo_triton, sweep_triton

    def build(kernel, _, *arguments, num_warps=4, **constants):
        types = dict(zip(kernel.arg_names, map(mangle_type, arguments), strict=False))
        source = triton.compiler.ASTSource(kernel, types | dict.fromkeys(constants, "constexpr"), constants)
        built = triton.compile(source, GPUTarget("cuda", architecture, 32), {"num_warps": num_warps})
        file.write_bytes(built.asm["cubin"])
        raise Launched

    bernoulli_triton.launch = smo_triton.launch = sweep_triton.launch = build
    file.unlink(missing_ok=True)
    with suppress(Launched):
        check(torch.device("cpu"))
    words = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file]
    return int(re.search(r"STACK:(\d+)", subprocess.check_output(words, text=True))[1])


if __name__ == "__main__":
    target = int(sys.argv[1]), Path(sys.argv[2])
    print(json.dumps({name: spilled_bytes(check, *target) for name, check in proof.triton_checks()}))
