"""The compose file's own commands as plain processes, and workers that share no folder."""

import json
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import httpx2
import numpy as np
import yaml
from obstore.store import S3Store

import attractor
from tests.stacks import (
    ATTRACTOR,
    RECALL,
    Served,
    command,
    free_port,
    program,
    s3_server,
    separate_redis,
    started,
    until,
)

ROOT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def test_compose_accepts_the_file():
    words = [program("docker-compose"), "--profile", "gpu", "config", "--format", "json"]
    services = json.loads(subprocess.run(words, cwd=ROOT, capture_output=True, check=True).stdout)["services"]
    assert services.keys() == {"redis", "api", "worker", "gpu-worker"}
    assert [(n, p["host_ip"]) for n, s in services.items() for p in s.get("ports", [])] == [
        ("api", "127.0.0.1")
    ]
    assert all(s["restart"] and s["healthcheck"] and s["volumes"] for s in services.values())
    stages = (ROOT / "Dockerfile").read_text().split("FROM base AS ")[1:]
    built = {service["build"]["target"] for service in services.values() if "build" in service}
    assert {stage.split()[0] for stage in stages if "USER attractor" in stage} == built


def test_the_compose_services_work_as_plain_processes(tmp_path):
    port = free_port()
    with ExitStack() as running:
        redis_url = running.enter_context(separate_redis(tmp_path, SERVICES["redis"]["command"][1:]))

        def variables(name):
            given = SERVICES[name]["environment"]
            here = {
                "REDIS_URL": redis_url,
                "BLOB_URL": tmp_path / "blobs",
                "HOST": "127.0.0.1",
                "ALLOWED_HOSTS": "lab",
            }
            mapped = {
                key: str(here[name]) for key in given if (name := key.removeprefix("ATTRACTOR_")) in here
            }
            path = f"{Path(ATTRACTOR).parent}{os.pathsep}{os.environ['PATH']}"
            return (
                os.environ
                | mapped
                | {"PATH": path, "ATTRACTOR_HOME": str(tmp_path / name), "ATTRACTOR_PORT": str(port)}
            )

        def healthy(name):
            words = [word.replace("8750", str(port)) for word in SERVICES[name]["healthcheck"]["test"][1:]]
            return subprocess.run(words, env=variables(name), capture_output=True).returncode == 0

        for name in ("api", "worker"):
            assert not healthy(name)
            running.enter_context(started(SERVICES[name]["command"], variables(name)))
            until(lambda name=name: healthy(name))
        lab = attractor.Client(
            f"http://127.0.0.1:{port}", command("token", env=variables("api")).stdout.strip()
        )
        assert lab.run(RECALL).array("recalled").shape == (10, 64)
        assert httpx2.get(f"{lab.url}/health", headers={"Host": "lab"}).is_success
        if not Path("/dev/nvidiactl").exists():
            gpu = command(*SERVICES["gpu-worker"]["command"][1:], env=variables("gpu-worker"))
            assert gpu.returncode == 3 and "no CUDA device" in gpu.stderr


def test_workers_need_only_the_two_urls(tmp_path, monkeypatch):
    cache_bytes = 100_000
    with ExitStack() as running:
        for name, value in running.enter_context(s3_server(tmp_path)).items():
            monkeypatch.setenv(name, value)
        shared = {
            "ATTRACTOR_REDIS_URL": running.enter_context(separate_redis(tmp_path)),
            "ATTRACTOR_BLOB_URL": "s3://lab/files",
            "ATTRACTOR_BLOB_CACHE_BYTES": str(cache_bytes),
            "ATTRACTOR_QUICK_SLOTS": "1",
        }
        for name, value in shared.items():
            monkeypatch.setenv(name, value)
        first = running.enter_context(Served(tmp_path / "first"))
        lab = first.lab
        patterns = np.random.default_rng(0).integers(0, 2, (6, 100), dtype=np.uint8)
        lab.datasets.add(patterns, name="mine")
        stored = lab.run({"kind": "recall", "data": "mine"})
        sweep = {"kind": "sweep", "base": RECALL | {"damage": "flip"}, "grid": {"seed": range(12)}}
        by_one = lab.run(sweep).table("results")
        assert not (first.home / "valkey").exists() and not (first.home / "blobs").exists()

        running.enter_context(
            started([ATTRACTOR, "worker", "--lane", "quick"], {"ATTRACTOR_HOME": str(tmp_path / "far")})
        )
        until(lambda: sum(worker.lane == "quick" for worker in lab.workers()) == 2)
        assert lab.run(sweep).table("results") == by_one

        near = first.process("quick")
        near.suspend()  # From here on, only the far worker can answer.
        try:
            again = lab.run({"kind": "recall", "data": "mine"})
            basin = lab.run({"kind": "bound", "bound": {"type": "basin", "model": stored.result.model}})
        finally:
            near.resume()
        assert (again.array("stored") == patterns).all() and basin.array("radius").shape == (6,)
        for home in (first.home, tmp_path / "far"):
            assert 0 < sum(path.stat().st_size for path in home.glob("cache/blobs/*/*/*")) <= cache_bytes
        again.delete()
        listing = str(S3Store("lab", endpoint=os.environ["AWS_ENDPOINT_URL"]).list().collect())
        assert stored.id in listing and again.id not in listing
