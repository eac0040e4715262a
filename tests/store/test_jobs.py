import random

import pytest

from attractor.errors import Conflict, InvalidInput, NotFound, QueueFull
from attractor.records.job import Progress
from attractor.records.problem import Problem
from attractor.records.result import Result
from attractor.records.worker import Worker
from attractor.specs.parse import parse
from attractor.store import janitor
from attractor.store.admit import admit
from attractor.store.queue import queue_name
from tests.stacks import BOUND, training


def worker(lane="quick", node="a", threads=1):
    return Worker(id=f"{node}/{lane}", node=node, host="h", pid=1, lane=lane, device="cpu", threads=threads)


def submit(store, spec=BOUND, **options):
    return admit(store, parse(spec), **options)


def succeed(store, claim, summary="done", bundle=None):
    return store.jobs.succeed(claim, Result(summary=summary), bundle, [])


def age(store, key, seconds=3600):
    """Move the times in a sorted set into the past."""
    for member in store.redis.zrange(f"attractor:{key}", 0, -1):
        store.redis.zincrby(f"attractor:{key}", -1000 * seconds, member)


def lose_leases(store):
    age(store, "leases")
    store.jobs.reap(leases=True)


def messages(store, lane="quick"):
    return store.redis.llen(queue_name(lane))


def test_a_repeated_message_claims_nothing(store):
    job = submit(store)
    assert store.jobs.claim(job, worker("cpu")) is None
    assert store.jobs.claim(job, worker()).attempt == 1
    assert store.jobs.claim(job, worker()) is None


def test_only_the_newest_attempt_can_write(store):
    job = submit(store)
    old = store.jobs.claim(job, worker(threads=3))
    lose_leases(store)
    new = store.jobs.claim(job, worker(threads=8))
    assert (new.attempt, new.threads) == (2, 3)
    assert not store.jobs.beat(old, Progress(fraction=0.5))
    assert not store.jobs.checkpoint(old, "fit", "key")
    assert not succeed(store, old, "old")
    assert succeed(store, new, "new") and succeed(store, new, "again")
    assert not succeed(store, old, "old")
    assert store.jobs.get(job).result.summary == "new"


def test_three_losses_fail_a_job_and_shutdowns_are_not_losses(store):
    job = submit(store)
    for node in "vwxyz":
        assert store.jobs.claim(job, worker(node=node))
        store.jobs.hand_back(node)
        assert store.jobs.claim(job, worker(node=node)) is None
    for expected in ("queued", "queued", "failed"):
        store.jobs.claim(job, worker())
        lose_leases(store)
        assert store.jobs.get(job).status == expected
    assert "three attempts" in store.jobs.get(job).error.detail


def test_no_lease_is_reaped_during_the_grace_after_an_outage(store):
    claim = store.jobs.claim(submit(store), worker())
    age(store, "leases")
    store.jobs.reap(leases=False)
    assert store.jobs.beat(claim)


def test_waiting_messages_are_not_sent_twice_and_lost_ones_strand_no_job(store):
    jobs = [submit(store) for _ in range(20)]
    age(store, "sent:quick")
    store.jobs.reap(leases=True)
    assert messages(store) == 20

    store.redis.delete(queue_name("quick"))
    for _ in range(3):
        store.jobs.reap(leases=True)
    assert 1 <= messages(store) <= 4  # A worker that one wakes goes on until no job is left.
    for job in jobs:
        claim, _ = store.jobs.claim_next(worker(), worker().id)
        assert claim.id == job and succeed(store, claim)


def test_the_queue_is_bounded_and_a_sweep_is_admitted_whole(store):
    for _ in range(45):
        submit(store)
    with pytest.raises(QueueFull):
        submit(store, {"kind": "sweep", "base": BOUND, "grid": {"seed": list(range(5))}})
    assert len(store.jobs.unfinished()) == 45
    with pytest.raises(InvalidInput, match="Split the sweep"):
        submit(store, {"kind": "sweep", "base": BOUND, "grid": {"seed": list(range(50))}})


def test_heavy_work_goes_to_a_live_gpu_and_comes_back_if_that_leaves(store):
    heavy = training(epochs=100_000)
    assert store.jobs.get(submit(store, heavy)).lane == "cpu"
    store.workers.announce(worker("gpu"))
    auto, cuda = submit(store, heavy), submit(store, BOUND | {"device": "cuda"})
    lanes = [store.jobs.get(job).lane for job in (auto, cuda, submit(store, heavy | {"device": "cpu"}))]
    assert lanes == ["gpu", "gpu", "cpu"]
    assert store.jobs.get(submit(store)).lane == "quick"
    assert store.jobs.get(cuda).waiting is None

    store.workers.withdraw(worker("gpu").id)
    store.jobs.reap(leases=True)
    assert store.jobs.claim(auto, worker("cpu"))
    assert "gpu lane" in store.jobs.get(cuda).waiting


@pytest.mark.parametrize(
    ("spec", "lane"),
    [
        ({"kind": "classify", "model": "svm"}, "gpu"),
        ({"kind": "classify", "model": "knn"}, "gpu"),
        ({"kind": "classify", "model": {"type": "perceptron", "epochs": 10_000}}, "cpu"),
        ({"kind": "classify", "model": "perceptron", "search": {"model.epochs": [5000, 10_000]}}, "cpu"),
        ({"kind": "recall", "model": "dense"}, "gpu"),
        ({"kind": "recall", "model": {"type": "dense", "update": "async"}, "cued": 1000}, "cpu"),
    ],
    ids=str,
)
def test_auto_takes_a_gpu_only_where_the_model_says_that_it_helps(store, spec, lane):
    store.workers.announce(worker("gpu"))
    assert store.jobs.get(submit(store, spec | {"data": "mnist"})).lane == lane


def test_many_small_networks_and_a_faulty_gpu_leave_work_on_the_cpu(store):
    store.workers.announce(worker("gpu"))
    assert store.jobs.get(submit(store, {"kind": "capacity", "neurons": [50], "trials": 300})).lane == "cpu"
    store.workers.announce(worker("gpu").model_copy(update={"fault": "its driver is too old."}))
    assert store.jobs.get(submit(store, training())).lane == "cpu"


def test_a_sweep_queues_two_children_at_a_time_and_then_its_summary(store):
    sweep = submit(store, {"kind": "sweep", "base": BOUND, "grid": {"seed": list(range(10))}})
    children = [child.id for child in store.jobs.children(sweep)]
    assert store.jobs.claim(sweep, worker()) is None
    store.jobs.cancel(children[0])
    store.jobs.cancel(children[5])
    for child in children:
        assert store.jobs.counts()["queued"]["quick"] <= 2
        if claim := store.jobs.claim(child, worker()):
            succeed(store, claim)
    assert [c.status for c in store.jobs.children(sweep)].count("succeeded") == 8
    assert succeed(store, store.jobs.claim(sweep, worker()))
    with pytest.raises(Conflict):
        store.jobs.delete(children[1])
    store.jobs.delete(sweep)
    assert not store.redis.keys("attractor:job:*") + store.redis.keys("attractor:index:*")


@pytest.mark.parametrize("seed", range(5))
def test_under_any_order_of_events_a_job_ends_once_and_stays_ended(store, seed):
    draw = random.Random(seed)
    sweep = submit(store, {"kind": "sweep", "base": BOUND, "grid": {"seed": list(range(8))}})
    jobs = [sweep, *(child.id for child in store.jobs.children(sweep)), *(submit(store) for _ in range(8))]
    claims, ended = [], {}
    for step in range(300):
        job, roll = draw.choice(jobs), draw.random()
        if roll < 0.55:
            claims += filter(None, [store.jobs.claim(job, worker())])
        elif roll < 0.8 and claims:
            succeed(store, draw.choice(claims), f"step {step}")
        elif roll < 0.88 and claims:
            store.jobs.fail(draw.choice(claims), Problem.named("x", 500, f"step {step}"))
        elif roll < 0.98:
            lose_leases(store)
        else:
            store.jobs.cancel(job)
        if (record := store.jobs.get(job)).done:
            assert ended.setdefault(job, record) == record
    for _ in range(12):
        lose_leases(store)
        for claim in filter(None, (store.jobs.claim(job, worker()) for job in jobs)):
            succeed(store, claim)
    assert store.jobs.unfinished() == []
    assert sum(map(int, store.jobs.counts()["ended"].values())) == len(jobs)
    for job in jobs:
        assert [event.done for event in store.jobs.events(job)].count(True) == 1


def put(store, key):
    with store.blobs.write(key) as path:
        path.write_text(key)
    return key


def keys(store):
    return {blob.key for blob in store.blobs.list("")}


def test_the_janitor_removes_only_what_it_knows_to_be_spent(store):
    done, running = submit(store), submit(store)
    store.jobs.claim(running, worker())
    store.jobs.claim(done, worker())
    lose_leases(store)
    kept = {
        put(store, f"results/{done}.2.zip"),
        put(store, f"models/model_{done.removeprefix('job_')}_2.safetensors"),
        put(store, f"results/{running}.1.zip"),
        put(store, f"scratch/{running}/checkpoint"),
        put(store, f"models/model_{running.removeprefix('job_')}_1.safetensors"),
        put(store, "scratch/job_unknown/file"),
        put(store, "results/job_unknown.1.zip"),
        put(store, "models/model_unknown_1.safetensors"),
        put(store, "datasets/data_unknown.safetensors"),
    }
    succeed(store, store.jobs.claim(done, worker()), bundle=f"results/{done}.2.zip")
    put(store, f"results/{done}.1.zip")
    put(store, f"scratch/{done}/x")
    put(store, f"models/model_{done.removeprefix('job_')}_1.safetensors")
    assert janitor.collect(store, grace=-1) == 3
    assert keys(store) == kept

    janitor.delete_job(store, done)
    assert keys(store) == kept - {f"results/{done}.2.zip"}
    with pytest.raises(NotFound):
        store.jobs.get(done)


def run_for(store, claim, seconds, **options):
    """A beat that comes this long after the last."""
    for job in filter(None, (claim.id, store.jobs.field(claim.id, "parent"))):
        if store.jobs.field(job, "counted"):
            store.redis.hincrby(f"attractor:job:{job}", "counted", -1000 * seconds)
    store.jobs.beat(claim, **options)
    store.jobs.reap(leases=False)


def test_a_timeout_counts_only_time_spent_running(store):
    job = submit(store, BOUND | {"timeout": 10})
    claim = store.jobs.claim(job, worker(node="first"))
    run_for(store, claim, 6)
    run_for(store, claim, 3600)  # The machine slept.
    run_for(store, claim, 6, waiting=True)
    store.jobs.hand_back("first")
    store.redis.hincrby(f"attractor:job:{job}", "counted", -6000)  # The service was down.
    claim = store.jobs.claim(job, worker())
    run_for(store, claim, 1)
    assert store.jobs.get(job).status == "running"
    run_for(store, claim, 4)
    assert "timeout" in store.jobs.get(job).error.detail


def test_a_sweep_s_timeout_counts_only_while_a_child_runs(store):
    sweep = submit(store, {"kind": "sweep", "base": BOUND, "grid": {"seed": [0, 1, 2]}, "timeout": 10})
    first, second, third = (child.id for child in store.jobs.children(sweep))
    claim = store.jobs.claim(first, worker())
    run_for(store, claim, 6)
    succeed(store, claim)
    store.redis.hincrby(f"attractor:job:{sweep}", "counted", -6000)  # Its next child waited.
    claim = store.jobs.claim(second, worker())
    run_for(store, claim, 1)
    assert store.jobs.get(sweep).status == "running"
    run_for(store, claim, 4)
    assert "timeout" in store.jobs.get(sweep).error.detail and store.jobs.get(third).status == "canceled"


def test_a_failed_write_leaves_nothing(store):
    with pytest.raises(ZeroDivisionError), store.blobs.write("results/x") as path:
        path.write_text("half")
        raise ZeroDivisionError
    assert keys(store) == set()


def test_a_name_is_found_however_old_its_job(store):
    first, second = (submit(store, BOUND | {"name": "old"}) for _ in range(2))
    store.jobs.cancel(first)
    for _ in range(1100):
        store.jobs.cancel(submit(store, BOUND | {"name": "older"}))
    page = store.jobs.page(name="old", limit=1)
    rest = store.jobs.page(name="old", cursor=page.next)
    assert [job.id for job in page.items + rest.items] == [second, first] and rest.next is None
    assert [job.id for job in store.jobs.page(name="old", status="canceled").items] == [first]
