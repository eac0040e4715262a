"""`make` and its choice of torch, with real pip against indexes on loopback; and the container files."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import threading
import zipfile
from contextlib import ExitStack, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import install
from tests.stacks import free_port

ROOT = Path(__file__).parents[1]
linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has two builds of torch")

# A build back end that hands over a wheel made beforehand, so that the project needs nothing but torch.
BACKEND = """import shutil
def build_editable(folder, *_, **__):
    return shutil.copy("demo-1-py3-none-any.whl", folder).rpartition("/")[2]
"""


def wheel(folder, name, version, *lines):
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        about = f"{name}-{version}.dist-info"
        fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *lines]
        archive.writestr(f"{about}/METADATA", "\n".join(fields))
        archive.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{about}/RECORD", "")


@contextmanager
def index(folder, *versions):
    """Yields its URL, and the paths that it was asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    for version in versions:
        wheel(folder / "torch", "torch", version)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    install.make_venv(path := tmp_path_factory.mktemp("venv"))
    return path


@pytest.fixture
def project(tmp_path, monkeypatch, venv):
    """A checkout whose pip knows no index but the test's."""
    for name in [name for name in os.environ if name.startswith("PIP_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    for name, value in ("CONFIG_FILE", os.devnull), ("NO_CACHE_DIR", "1"), ("DISABLE_PIP_VERSION_CHECK", "1"):
        monkeypatch.setenv(f"PIP_{name}", value)
    monkeypatch.chdir(tmp_path)
    wheel(tmp_path, "demo", "1", "Provides-Extra: server", "Requires-Dist: torch; extra == 'server'")
    Path("backend.py").write_text(BACKEND)
    Path("pyproject.toml").write_text(
        '[build-system]\nrequires=[]\nbuild-backend="backend"\nbackend-path=["."]'
    )
    Path("constraints.txt").write_text("torch==2.13.0\n")
    for installed in venv.glob("lib/*/site-packages/torch-*"):
        shutil.rmtree(installed)


@linux
@pytest.mark.parametrize(
    ("has_driver", "usual", "other", "chosen", "size"),
    [
        (False, ["2.13.0"], "sound", "2.13.0+cpu", "450 MB"),
        (False, ["2.13.0", "2.13.0+cpu"], "unused", "2.13.0+cpu", "450 MB"),
        (True, ["2.13.0"], "unused", "2.13.0", "3 GB"),
        (False, ["2.13.0"], "refusing", "2.13.0", "3 GB"),
        (False, ["2.13.0"], "silent", "2.13.0", "3 GB"),
        (False, ["2.13.0"], "damaged", "2.13.0", "3 GB"),
    ],
)
def test_the_build_of_torch_suits_the_machine_and_its_network(
    project, venv, tmp_path, monkeypatch, capfd, has_driver, usual, other, chosen, size
):
    monkeypatch.setattr(install, "PATIENCE", 1)
    with ExitStack() as serving:
        usual_url, _ = serving.enter_context(index(tmp_path / "usual", *usual))
        url, asked = serving.enter_context(index(tmp_path / "cpu", "2.13.0+cpu", "2.14.0+cpu"))
        if other == "refusing":
            url = f"http://127.0.0.1:{free_port()}"
        elif other == "silent":
            listener = serving.enter_context(socket.create_server(("127.0.0.1", 0)))
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        elif other == "damaged":
            next(tmp_path.glob("cpu/torch/*2.13*")).write_bytes(b"cut")
        monkeypatch.setenv("PIP_INDEX_URL", usual_url)
        monkeypatch.setenv("TORCH_CPU_INDEX", url)
        install.install(venv, ["server"], has_driver)
    assert [path.name for path in venv.glob("lib/*/site-packages/torch-*")] == [f"torch-{chosen}.dist-info"]
    shown = capfd.readouterr().out
    assert shown.index(f"about {size}") < shown.rindex("Downloading")
    assert bool(asked) == (other in ("sound", "damaged"))


@pytest.mark.parametrize(
    ("system", "named"),
    [
        (("CPython 3.14.0", "Linux", "2.28", "x86_64"), None),
        (("CPython 3.14.2", "Darwin", "26.1", "arm64"), None),
        (("CPython 3.15.1", "Linux", "2.41", "aarch64"), None),
        (("CPython 3.13.5", "Linux", "2.36", "x86_64"), "3.13.5"),
        (("CPython 3.16.0", "Linux", "2.36", "x86_64"), "3.16.0"),
        (("PyPy 3.14.1", "Linux", "2.36", "x86_64"), "PyPy"),
        (("CPython 3.14.1", "Darwin", "13.6", "arm64"), "macOS 13.6"),
        (("CPython 3.14.1", "Darwin", "15.1", "x86_64"), "x86_64"),
        (("CPython 3.14.1", "Linux", "2.17", "x86_64"), "glibc 2.17"),
        (("CPython 3.14.1", "Linux", "", "x86_64"), "without glibc"),
        (("CPython 3.14.1", "Windows", "", "AMD64"), "Windows"),
    ],
)
def test_an_unsupported_system_is_named_in_one_sentence(system, named):
    said = install.refusal(*system)
    assert said is None if named is None else named in said and ". " not in said.replace("install .", "")


def test_make_refuses_before_it_makes_or_fetches_anything(tmp_path):
    for name in "Makefile", "install.py", "pyproject.toml", "constraints.txt":
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "sitecustomize.py").write_text("import platform\nplatform.python_version = lambda: '3.13.0'")
    offline = {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": str(tmp_path),
        "PIP_NO_INDEX": "1",
        "TORCH_CPU_INDEX": "",
    }
    words = ["make", "demo", f"PYTHON={sys.executable}"]
    made = subprocess.run(words, cwd=tmp_path, env=offline, capture_output=True, text=True)
    assert made.returncode and made.stderr.startswith(
        "attractor needs CPython 3.14 or 3.15, not CPython 3.13.0"
    )
    assert not (tmp_path / ".venv").exists()


def compose(*words, **variables):
    program = shutil.which("docker-compose") or pytest.skip("docker-compose is not on the PATH")
    return subprocess.run(
        [program, *words], cwd=ROOT, env=os.environ | variables, capture_output=True, text=True
    )


def test_exported_settings_reach_the_containers():
    shown = compose(
        "--profile", "gpu", "config", "--format", "json", ATTRACTOR_THREADS="3", ATTRACTOR_LEASE="20"
    )
    services = json.loads(shown.stdout)["services"]
    for name in "api", "worker", "gpu-worker":
        given = services[name]["environment"]
        assert (given["ATTRACTOR_THREADS"], given["ATTRACTOR_LEASE"]) == ("3", "20")
        assert given.get("ATTRACTOR_CPU_SLOTS") is None


def test_compose_knows_the_flags_of_each_command_in_the_manual():
    """With --help it parses them, and needs no engine."""
    text = (ROOT / "docs/install.md").read_text("utf-8") + (ROOT / "docker-compose.yml").read_text("utf-8")
    commands = re.findall(r"docker compose ([^#\n`]*\bup\b[^#\n`]*)", text)
    assert any("gpu" in command for command in commands)
    assert [command for command in commands if compose(*shlex.split(command), "--help").returncode] == []
    assert compose("up", "--profile", "gpu", "--help").returncode


def test_an_image_installs_its_dependencies_without_the_source(tmp_path):
    base, *stages = (ROOT / "Dockerfile").read_text("utf-8").split("FROM base AS ")
    for name in re.search(r"COPY (.*) \./", base)[1].split():
        shutil.copy(ROOT / name, tmp_path)
    subprocess.run(re.search(r"RUN (touch .*)", base)[1].split(), cwd=tmp_path, check=True)
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=tmp_path, check=True)
    assert base.count("COPY") == 1 and len(list(tmp_path.glob("dist/*.whl"))) == 1
    assert all(
        stage.index("--constraint") < stage.index("COPY") < stage.index("--no-deps") for stage in stages
    )
