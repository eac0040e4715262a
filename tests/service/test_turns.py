"""Real jobs that give way to others. The test moves their stored times back, and so waits out no turn."""

import time

import psutil
import pytest

from attractor.home import running
from attractor.settings import Settings
from attractor.store.connection import connect
from tests.people import user_of
from tests.stacks import training, under_way, until

pytestmark = pytest.mark.filterwarnings("ignore::attractor.DataWarning")

WITHOUT_CHECKPOINTS = {"kind": "capacity", "neurons": [400], "trials": 4000}


def backdate(job, field):
    with connect(Settings(redis_url=running(Settings().home).redis_url)) as redis:
        until(lambda: redis.hexists(f"attractor:job:{job.id}", field))
        redis.hincrby(f"attractor:job:{job.id}", field, -60_000)


def test_a_job_that_gave_up_its_slot_ends_with_the_same_result(lab):
    """It stands still while the other arrives, so that it cannot end too soon."""
    spec = training(epochs=200)
    with user_of(lab, "ada") as ada, user_of(lab, "bob") as bob:
        undisturbed, job = ada.run(spec), ada.submit(spec)
        process = psutil.Process(until(lambda: [w.pid for w in ada.workers() if w.job == job.id])[0])
        process.suspend()
        try:
            other = bob.submit(training(epochs=150))
            assert other.position == 1 and "turn" in other.waiting
            backdate(job, "since")
            time.sleep(1)
        finally:
            process.resume()
        assert job.outcome().metrics == undisturbed.result.metrics
        assert job.attempt == 2 and job.result.provenance["resumed"]
        assert other.wait().finished < job.finished and other.result


def test_a_job_that_cannot_checkpoint_is_paused_for_another_user_s(lab):
    with user_of(lab, "ada") as ada, user_of(lab, "bob") as bob:
        held = under_way(ada.submit(WITHOUT_CHECKPOINTS))
        guest = bob.submit(training())
        backdate(held, "since")
        backdate(held, "asked")
        under_way(guest)
        until(lambda: "paused" in (held.refresh().waiting or ""))
        guest.cancel()
        reached = until(lambda: not held.refresh().waiting and held.progress)
        until(lambda: held.refresh().progress != reached)
        assert (held.status, held.attempt) == ("running", 1)
