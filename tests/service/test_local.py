import subprocess
import sys

import psutil
import pytest

import attractor
from attractor.home import running
from tests.stacks import BOUND, have_ended


def test_a_stack_stops_when_its_last_user_leaves_and_keeps_its_jobs(tmp_path):
    home = tmp_path / ("a home whose path is too long for a socket " * 3)
    starter = attractor.local(home)
    with attractor.local(home) as joined:
        starter.close()
        job = joined.submit(BOUND)
        processes = psutil.Process(running(home).pid).children(recursive=True)
    assert have_ended(processes) and not running(home)
    with attractor.local(home) as later:
        assert later.jobs.get(job.id).wait().status == "succeeded"
        finished = later.jobs.get(job.id)
    assert finished.result.summary in finished._repr_html_()
    with pytest.raises(attractor.Unavailable, match="client is closed"):
        finished.report()


def test_a_program_needs_no_with_block_to_stop_its_stack(tmp_path):
    program = f"""
import attractor, psutil
from attractor.home import running
from pathlib import Path
lab = attractor.local({str(tmp_path)!r})
stack = psutil.Process(running(Path({str(tmp_path)!r})).pid)
print(lab.run({BOUND}).status, *(child.pid for child in stack.children(recursive=True)))
"""
    status, *pids = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert status == "succeeded" and not running(tmp_path)
    assert have_ended([process for process in psutil.process_iter() if process.pid in map(int, pids)])
    assert "Traceback" not in (tmp_path / "stack.log").read_text()


def test_a_worker_starts_without_torch():
    code = "import sys, attractor_worker.runtime.slot; print(sys.modules.keys() & {'torch', 'numba'})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("word", ["jobs", "recall", "serve"])
def test_on_windows_a_command_says_where_the_service_can_run(word, tmp_path, monkeypatch):
    monkeypatch.setenv("ATTRACTOR_HOME", str(tmp_path))
    code = (
        "import sys, types; sys.modules['fcntl'] = None; import attractor.cli, attractor.home as home;"
        "home.sys = types.SimpleNamespace(platform='win32'); attractor.cli.main()"
    )
    done = subprocess.run([sys.executable, "-c", code, word], capture_output=True, text=True)
    assert done.returncode == 3 and "WSL" in done.stderr and "ATTRACTOR_URL" in done.stderr


def test_a_client_with_no_service_says_how_to_get_one(tmp_path, monkeypatch):
    monkeypatch.setenv("ATTRACTOR_HOME", str(tmp_path))
    (tmp_path / "stack.json").write_text("left by a launcher that was killed")
    with pytest.raises(attractor.Unavailable, match="attractor serve"):
        attractor.Client()
