"""Installs this checkout into a virtual environment, for `make`: python install.py VENV [EXTRA ...]

It must be able to tell an old Python that it is too old, so it keeps to the syntax of Python 3.6.
"""

import importlib.util
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

CPU_INDEX = "https://download.pytorch.org/whl/cpu"
PATIENCE = 5  # Seconds for an index to answer.
DRIVER_FILES = ("/proc/driver/nvidia/version", "/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so.1")
# The torch of constraints.txt has wheels for these.
OLDEST_PYTHON, NEWEST_PYTHON, OLDEST_GLIBC, OLDEST_MACOS = (3, 14), (3, 15), (2, 28), (14,)


def numbers(version: str) -> "tuple[int, ...]":
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def refusal(python: str, system: str, release: str, processor: str) -> "str | None":
    """Why nothing can be installed here. `release` is that of macOS, or on Linux that of glibc."""
    if not (python.startswith("CPython") and OLDEST_PYTHON <= numbers(python) <= NEWEST_PYTHON):
        return (
            f"attractor needs CPython 3.14 or 3.15, not {python}: name one, as in `make PYTHON=python3.14`."
        )
    if system == "Linux" and processor in ("x86_64", "aarch64") and numbers(release) >= OLDEST_GLIBC:
        return None
    if system == "Darwin" and processor == "arm64" and numbers(release) >= OLDEST_MACOS:
        return None
    linux = f"Linux with glibc {release}" if release else "Linux without glibc"
    name = {"Linux": linux, "Darwin": f"macOS {release}"}.get(system, system)
    return (
        "The service needs 64-bit Linux with glibc 2.28 or newer, or macOS 14 or newer on Apple silicon, and "
        f"this is {name} on {processor}, where `pip install .` gives only the client."
    )


def check_system() -> None:
    python = f"{platform.python_implementation()} {platform.python_version()}"
    library, version = platform.libc_ver()
    release = platform.mac_ver()[0] or (version if library == "glibc" else "")
    reason = refusal(python, platform.system(), release, platform.machine())
    if reason:
        sys.exit(reason)


def make_venv(venv: Path) -> None:
    if (venv / "bin/pip").exists():
        return
    if not importlib.util.find_spec("ensurepip"):
        sys.exit("This Python cannot make a virtual environment: install the package `python3-venv` first.")
    subprocess.run([sys.executable, "-m", "venv", str(venv)], check=True)


def say(text: str) -> None:
    print(text, flush=True)


def pip(venv: Path, *words: str) -> bool:
    return subprocess.call([str(venv / "bin/python"), "-m", "pip", *words]) == 0


def offers(venv: Path, version: str, index: "list[str]") -> bool:
    """Whether an index has this version of torch. One that is out of reach has not."""
    words = ["-m", "pip", "index", "versions", "torch", "--retries", "0", "--timeout", str(PATIENCE), *index]
    answer = subprocess.run([str(venv / "bin/python"), *words], capture_output=True, text=True)
    return version in re.split(r"[,\s]+", answer.stdout)


def install_cpu_torch(venv: Path, version: str, cpu_index: str) -> bool:
    """The user's own index comes first. Only torch itself is ever taken from the other."""
    build = f"{version}+cpu"
    for index in [[], ["--index-url", cpu_index]] if cpu_index else [[]]:
        if offers(venv, build, index):
            say("There is no NVIDIA driver, so torch is a CPU build. The download is about 450 MB in all.")
            if pip(venv, "install", "--no-deps", *index, f"torch=={build}"):
                return True
    return False


def choose_torch(venv: Path, version: str, has_driver: bool, cpu_index: str) -> None:
    """Installs a CPU build where that is the better one, and says how large the download is."""
    if any(venv.glob(f"lib/*/site-packages/torch-{version}[.+]*dist-info")):
        say("torch is installed already. What else is missing comes to about 300 MB at most.")
    elif platform.system() != "Linux":
        say("The download is about 350 MB.")
    elif has_driver:
        say("There is an NVIDIA driver, so torch comes with its CUDA libraries. The download is about 3 GB.")
    elif not install_cpu_torch(venv, version, cpu_index):
        say("No CPU build of torch can be reached, so CUDA comes too. The download is about 3 GB.")


def install(venv: Path, extras: "list[str]", has_driver: bool) -> None:
    check_system()
    make_venv(venv)
    (version,) = re.findall(r"(?m)^torch==(\S+)", Path("constraints.txt").read_text("utf-8"))
    choose_torch(venv, version, has_driver, os.environ.get("TORCH_CPU_INDEX", CPU_INDEX))
    if not pip(venv, "install", "--constraint", "constraints.txt", "--editable", f".[{','.join(extras)}]"):
        sys.exit("The installation failed, for the reason that pip gives above. Run `make` again to go on.")
    # pip compiles all but the checkout's own source, which each of the service's processes imports.
    subprocess.call([str(venv / "bin/python"), "-m", "compileall", "-qq", "shared", "api", "worker"])


if __name__ == "__main__":
    install(Path(sys.argv[1]), sys.argv[2:], any(map(os.path.exists, DRIVER_FILES)))
