"""The built wheel, away from the checkout."""

import os
import shutil
import site
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True
    )
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_source_file(wheel):
    sources = {
        path.relative_to(ROOT / top).as_posix()
        for top in ("api", "shared", "worker")
        for path in (ROOT / top).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert sources == {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name}


def test_the_base_install_needs_no_server_library(wheel):
    with zipfile.ZipFile(wheel) as files:
        metadata = files.read(next(name for name in files.namelist() if name.endswith("METADATA"))).decode()
    base = [
        line for line in metadata.splitlines() if line.startswith("Requires-Dist") and "extra ==" not in line
    ]
    assert base and not any(name in line for line in base for name in ("torch", "celery", "fastapi"))


def test_the_demo_runs_from_the_wheel(wheel, tmp_path):
    """The new environment borrows this one's libraries, but not its .pth file that names the checkout."""
    venv.create(tmp_path / "env", symlinks=True)
    python = tmp_path / "env" / "bin" / "python"
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-deps", wheel], check=True
    )
    libraries = next((tmp_path / "env").glob("lib/*/site-packages"))
    (libraries / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    for compiled in ROOT.glob("worker/**/*.nb[ic]"):  # The same source gives the same loops.
        shutil.copy(compiled, libraries / compiled.relative_to(ROOT / "worker"))
    here = {"cwd": tmp_path, "env": os.environ | {"ATTRACTOR_HOME": str(tmp_path / "home")}, "text": True}
    where = subprocess.check_output([python, "-c", "import attractor_worker as w; print(w.__file__)"], **here)
    assert where.startswith(str(libraries))
    assert "recalls 10 of 10" in subprocess.check_output([python.with_name("attractor"), "demo"], **here)
