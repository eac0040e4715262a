import subprocess
from pathlib import Path

from tests.stacks import ATTRACTOR, Served


def test_schemathesis_finds_no_server_error(tmp_path):
    """The specs that it makes up may ask for days of work, so this stack's cpu lane is held still."""
    with Served(tmp_path / "home", data_path=tmp_path) as stack:
        stack.lab.run({"kind": "recall"})
        heavy = stack.process("cpu")
        heavy.suspend()
        words = [Path(ATTRACTOR).with_name("schemathesis"), "run", f"{stack.lab.url}/openapi.json"]
        words += ["--header", f"Authorization: Bearer {stack.lab.token}", "--header", "Prefer: wait=0"]
        words += ["--checks", "not_a_server_error,content_type_conformance,response_schema_conformance"]
        words += ["--phases", "examples,fuzzing", "--max-examples", "30", "--seed", "0", "--no-shrink"]
        words += [
            "--exclude-path-regex",
            "events$",
            "--suppress-health-check",
            "all",
            "--request-timeout",
            "60",
        ]
        try:
            done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
        finally:
            heavy.resume()
        faults = [job for job in stack.lab.jobs.list(status="failed", limit=None) if job.error.status == 500]
    assert done.returncode == 0, done.stdout[-8000:]
    assert [(job.spec, job.error.detail) for job in faults] == []
