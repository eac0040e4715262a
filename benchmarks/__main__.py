"""Run the cases whose names start with any of the arguments, or all but the long ones.

Each module here lists `CASES`, and perhaps `LONG_CASES`: functions that take a Client and yield
Comparisons and Measurements. A case is named `module.function`.
"""

import importlib
import os
import pkgutil
import sys
import tempfile
import time
from contextlib import contextmanager, nullcontext

import attractor
import benchmarks
from benchmarks.harness import Comparison

WITHOUT_SERVICE = {"devices", "library"}


def chosen(prefixes):
    for found in pkgutil.iter_modules(benchmarks.__path__):
        wanted = not prefixes or any(found.name.startswith(prefix.split(".")[0]) for prefix in prefixes)
        wanted &= bool(prefixes) or found.name != "devices"  # It needs a GPU.
        if found.name.startswith("_") or not wanted:
            continue
        module = importlib.import_module(f"benchmarks.{found.name}")
        for case in getattr(module, "CASES", []):
            if not prefixes or f"{found.name}.{case.__name__}".startswith(tuple(prefixes)):
                yield case
        yield from (c for c in getattr(module, "LONG_CASES", []) if f"{found.name}.{c.__name__}" in prefixes)


def line(row):
    if not isinstance(row, Comparison):
        verdict = "" if not row.target else "met" if row.met else "MISSED"
        return f"| {row.work} | {row.measured} | | | {row.target} | {verdict} | |"
    ratio = row.peer / row.ours
    target, verdict = (
        (f"{row.target:g}x", "met" if ratio >= row.target else "MISSED") if row.target else ("", "")
    )
    times = f"{row.ours:.3g} s | {row.peer_name} {row.peer:.3g} s | {ratio:.3g}x"
    return f"| {row.work} | {times} | {target} | {verdict} | {row.quality} |"


def is_warm(workers):
    return len(workers) >= 3 and all(worker.warm for worker in workers)


@contextmanager
def warm_service():
    with tempfile.TemporaryDirectory() as home, attractor.local(home) as lab:
        deadline = time.monotonic() + 120
        while not is_warm(lab.workers()) and time.monotonic() < deadline:
            time.sleep(0.1)
        yield lab


def main():
    cases = list(chosen(sys.argv[1:]))
    if not cases:
        sys.exit("No case has such a name.")
    modules = {case.__module__.removeprefix("benchmarks.") for case in cases}
    if modules != {"devices"}:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # The other cases' peers run on the CPU.
    with nullcontext() if modules <= WITHOUT_SERVICE else warm_service() as lab:
        print("| Work | Ours | Peer | Ratio | Target | | Quality |\n|---|---|---|---|---|---|---|")
        for case in cases:
            print(f"| **{case.__module__.removeprefix('benchmarks.')}.{case.__name__}** | | | | | | |")
            for row in case(lab):
                print(line(row), flush=True)


if __name__ == "__main__":
    main()
