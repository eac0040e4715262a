"""Nothing accepted is lost, whichever process dies. `benchmarks/service.py` does this to 1,000 jobs."""

import os
import resource
import shutil

import psutil
import pytest

import attractor
from tests.stacks import BOUND, RECALL, Served, command, have_ended, is_gone, training, under_way, until

SETTINGS = {"lease": 3, "quick_slots": 1, "cpu_slots": 2, "checkpoint_interval": 0.2}
SHORT = training(epochs=400)


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("kills") / "home", **SETTINGS) as served:
        yield served


@pytest.fixture(scope="module")
def undisturbed(stack):
    job = stack.lab.run(SHORT)
    assert (job.lane, job.attempt) == ("cpu", 1)
    return job.result.metrics


def checkpointed(stack):
    """A job caught in the middle, and its process, held still so that the job cannot end meanwhile."""
    job = stack.lab.submit(SHORT)
    process = stack.process_of(job)
    until(lambda: list(stack.home.glob(f"blobs/*/scratch/{job.id}/*.2.safetensors")) or job.refresh().done)
    process.suspend()
    assert not job.refresh().done
    return job, process


def ended_once(job):
    return [event.status for event in job.events() if event.done] == ["succeeded"]


def test_a_killed_job_resumes_from_its_checkpoint_to_the_same_result(stack, undisturbed):
    job, process = checkpointed(stack)
    process.kill()
    assert job.outcome().metrics == undisturbed
    assert job.attempt == 2 and job.result.provenance["resumed"] and ended_once(job)
    until(lambda: not list(stack.home.glob(f"blobs/*/scratch/{job.id}")))


def test_a_frozen_worker_that_wakes_cannot_overwrite_the_winner(stack, undisturbed):
    job, process = checkpointed(stack)
    try:
        winner = job.wait().model_dump()
    finally:
        process.resume()
    until(lambda: is_gone(process) or f"job={job.id} attempt=1 stopped" in stack.log.read_text())
    assert job.refresh().model_dump() == winner
    assert job.attempt == 2 and job.result.metrics == undisturbed
    assert [path.name for path in stack.home.glob(f"blobs/*/results/{job.id}*")] == [f"{job.id}.2.zip"]


def test_a_job_outlives_its_worker_the_api_and_the_server_at_once(stack, undisturbed):
    job, _ = checkpointed(stack)
    for name in ("cpu", "api", "server"):
        stack.process(name).kill()
    others = [stack.lab.submit(BOUND) for _ in range(3)]
    assert job.outcome().metrics == undisturbed
    assert all(map(ended_once, [job, *others]))


def test_a_restart_of_the_server_does_not_restart_a_healthy_job(stack):
    job = under_way(stack.lab.submit(training()))
    stack.process("server").kill()
    stack.lab.run(training(epochs=1))
    with pytest.raises(TimeoutError):
        job.wait(2 * SETTINGS["lease"])
    assert job.cancel().attempt == 1


def test_a_job_whose_process_keeps_dying_fails_after_three_attempts(stack):
    job = stack.lab.submit(training())
    for attempt in (1, 2, 3):
        until(lambda attempt=attempt: job.refresh().attempt == attempt)
        process = stack.process_of(job)
        process.kill()
        until(lambda process=process: is_gone(process))
    assert (job.wait().status, job.attempt) == ("failed", 3)
    assert "died" in job.error.detail and "memory" in job.error.detail


def quick_process(stack):
    return psutil.Process(until(lambda: [w.pid for w in stack.lab.workers() if w.lane == "quick"])[0])


@pytest.mark.skipif(not psutil.LINUX, reason="limits another process through prlimit")
@pytest.mark.parametrize(
    "limit, reason", [(resource.RLIMIT_FSIZE, "disk-full"), (resource.RLIMIT_AS, "out-of-memory")]
)
def test_a_lack_of_disk_or_memory_fails_the_job_clearly_and_harms_nothing(stack, limit, reason):
    large = {"kind": "recall", "data": {"name": "random", "rows": 1, "features": 4_000_000}, "watch": 0}
    earlier = stack.lab.run(RECALL)

    def stored():
        return {path for path in stack.home.glob("blobs/*/*/*") if path.parent.name != "jobs"}

    files, process = stored(), quick_process(stack)
    before = process.rlimit(limit)
    process.rlimit(
        limit, (2**20 if limit == resource.RLIMIT_FSIZE else process.memory_info().vms + 2**24, before[1])
    )
    try:
        job = stack.lab.submit(large | {"model": "nearest", "explain": False}).wait()
    finally:
        process.rlimit(limit, before)
    assert (job.lane, job.status, job.attempt) == ("quick", "failed", 1)
    assert job.error.type.endswith(reason), job.error
    until(lambda: stored() <= files)
    assert (stack.lab.run(RECALL).array("recalled") == earlier.array("recalled")).all()
    assert quick_process(stack) == process


def test_a_second_stack_cannot_open_the_same_home(stack):
    second = command("serve", "--port", "0", env=os.environ | stack.environment)
    assert second.returncode == 3 and stack.lab.url in second.stderr


def test_shutdown_a_killed_launcher_and_a_restored_backup_lose_nothing(tmp_path):
    with Served(tmp_path / "home", quick_slots=1, max_unfinished=3) as first:
        done = first.lab.run(RECALL)
        recalled = done.array("recalled")
        running = under_way(first.lab.submit(training()))
        cancelled, queued = first.lab.submit(training()), first.lab.submit(training(epochs=200))
        with pytest.raises(attractor.QueueFull):
            attractor.Client(first.lab.url, first.lab.token, patience=0).submit(BOUND)
        cancelled.cancel()
        processes = first.descendants()
        first.launcher.kill()
        until(lambda: all(map(is_gone, processes)), 30)

    shutil.make_archive(tmp_path / "backup", "gztar", first.home)
    shutil.rmtree(first.home)
    shutil.unpack_archive(tmp_path / "backup.tar.gz", tmp_path / "elsewhere")
    # A dying worker may take a message with it. That job is then sent again, behind the endless one.
    with Served(tmp_path / "elsewhere", quick_slots=1, cpu_slots=2) as second:
        jobs = second.lab.jobs
        assert (jobs.get(done.id).array("recalled") == recalled).all()
        assert jobs.get(queued.id).wait().status == "succeeded"
        until(lambda: jobs.get(running.id).attempt == 2)
        assert jobs.get(cancelled.id).attempt == 0
        assert "attractor_attempts_lost_total 0" in second.lab.transport.request("GET", "/metrics").text
        processes = second.descendants()
    assert second.launcher.returncode == 0 and have_ended(processes)
