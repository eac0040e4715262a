import psutil
import pytest

import attractor
from attractor.stack.home import running
from tests.stacks import BOUND, is_gone


def test_a_stack_stops_when_its_last_user_leaves_and_keeps_its_jobs(tmp_path):
    home = tmp_path / ("a home whose path is too long for a socket " * 3)
    starter = attractor.local(home)
    starter.__enter__()
    with attractor.local(home) as joined:
        starter.__exit__(None, None, None)
        job = joined.submit(BOUND)
        processes = psutil.Process(running(home).pid).children(recursive=True)
    assert all(map(is_gone, processes)) and not running(home)
    with attractor.local(home) as later:
        assert later.jobs.get(job.id).wait().status == "succeeded"


def test_a_client_with_no_service_says_how_to_get_one(tmp_path, monkeypatch):
    monkeypatch.setenv("ATTRACTOR_HOME", str(tmp_path))
    (tmp_path / "stack.json").write_text("left by a launcher that was killed")
    with pytest.raises(attractor.Unavailable, match="attractor serve"):
        attractor.Client()
