"""Whose turn it is. The test plays the workers, and moves the stored times back in place of waiting."""

import random
from collections import Counter

import pytest

from attractor.plan.work import Work
from attractor.specs.parse import parse
from attractor.store.jobs import Planned, new_id
from attractor.store.viewer import Viewer
from tests.stacks import BOUND
from tests.store.test_jobs import age, messages, succeed, worker

CPU = worker("cpu").model_copy(update={"memory": 8 * 2**30})
SPARE = CPU.model_copy(update={"id": "spare"})
SPEC = parse(BOUND)


def queue(store, user, seconds=100, lane="cpu", footprint=0):
    planned = Planned(SPEC, lane, Work(cost=seconds * 5e10, footprint=footprint))
    return store.seen_by(Viewer(user, user)).jobs.submit(new_id(), planned, {})


def take(store, process=CPU):
    return store.jobs.claim_next(process, CPU.id if process is SPARE else process.id)[0]


def after(store, seconds, claim, **options):
    """The advice to a running job, so much later."""
    for job in store.redis.zrange("attractor:leases", 0, -1):
        for field in ("counted", "since", "asked", "paused", "vacant"):
            if store.jobs.field(job, field) and (field != "counted" or job == claim.id):
                store.redis.hincrby(f"attractor:job:{job}", field, -int(1000 * seconds))
    for lane in ("quick", "cpu"):
        age(store, f"sent:{lane}", seconds)
    for account, passed in store.redis.hgetall("attractor:passed:cpu").items():
        times, since = map(int, passed.split())
        store.redis.hset("attractor:passed:cpu", account, f"{times} {since - int(1000 * seconds)}")
    store.redis.delete("attractor:asked:cpu")
    return store.jobs.beat(claim, **options)


@pytest.mark.parametrize("seed", range(2))
def test_busy_users_get_equal_time_whatever_their_jobs_and_estimates(store, seed):
    draw, lengths = random.Random(seed), {"a": 3, "b": 12, "c": 10_000}
    left, shares = {}, Counter()

    def add(user):
        left[queue(store, user, draw.choice([1, 1000]))] = lengths[user]

    for user in "aabb" + "c" * 10:
        add(user)
    while shares.total() < 300:
        claim = take(store)
        while left[claim.id] > 0:
            left[claim.id] -= 3
            shares[claim.owner.name] += 3
            if after(store, 3, claim) == "yield" and left[claim.id] > 0:
                assert store.jobs.give_way(claim)
                break
        else:
            succeed(store, claim)
            add(claim.owner.name)
    assert all(abs(3 * share / shares.total() - 1) < 0.2 for share in map(shares.get, "abc")), shares


def test_new_users_are_numbered_in_the_order_in_which_they_start(store):
    jobs = [queue(store, user) for user in "bca"]
    assert [store.jobs.get(job).position for job in jobs] == [1, 2, 3]
    assert take(store).id == jobs[0]


def test_a_job_says_where_it_stands_and_a_newcomer_passes_a_backlog(store):
    store.workers.announce(CPU)
    first, *rest = [queue(store, "a") for _ in range(20)]
    assert (store.jobs.get(first).position, store.jobs.get(first).waiting) == (1, None)
    claim = take(store)
    assert after(store, 7, claim) == after(store, 7, claim) == "work"  # Its equals wait for its end.
    late = store.jobs.get(queue(store, "b"))
    assert late.position == 1 and "has had its turn" in late.waiting
    third = store.jobs.get(rest[2])
    assert third.position == 4 and "2 of its owner's jobs and 1 of other users'" in third.waiting
    assert store.jobs.get(first).position is None
    assert store.jobs.beat(claim) == "work" and after(store, 2, claim) == "yield"
    assert store.jobs.give_way(claim) and not store.jobs.beat(claim)
    assert (newcomer := take(store)).id == late.id and succeed(store, newcomer)
    assert take(store).id == first and store.jobs.counts()["losses"] == 0


def test_one_user_s_short_jobs_pass_a_long_one_and_do_not_starve_it(store):
    long, order = queue(store, "a", 1000), []
    for _ in range(12):
        queue(store, "a", 1)
        order.append((claim := take(store)).id)
        if claim.id == long:
            assert [after(store, 5.5, claim) for _ in range(2)] == ["work", "yield"]
            store.jobs.give_way(claim)
        else:
            after(store, 7, claim)
            succeed(store, claim)
    assert [place for place, job in enumerate(order) if job == long] == [5, 11]


def test_hours_of_use_do_not_shut_a_user_out_for_long(store):
    store.redis.hset("attractor:use:cpu", "a", f"800000 {1000 * store.redis.time()[0]}")
    queue(store, "a")
    queue(store, "b")
    claim = take(store)
    assert claim.owner.name == "b" and [after(store, 6, claim) for _ in range(2)] == ["work", "yield"]


def test_a_job_without_checkpoints_is_paused_where_memory_allows(store):
    queue(store, "a")
    held, large = take(store), queue(store, "b", footprint=4 * 2**30)
    assert [after(store, 6, held) for _ in range(3)] == ["work", "yield", "yield"] and not take(store, SPARE)
    store.jobs.cancel(large)
    queue(store, "b")
    assert after(store, 2, held) == "spare" and (guest := take(store, SPARE))
    assert store.jobs.beat(held) == "pause" and "paused" in store.jobs.get(held.id).waiting
    queue(store, "c", footprint=4 * 2**30)
    assert store.jobs.claim_next(SPARE, CPU.id) == (None, True)
    store.jobs.cancel(store.jobs.page().items[0].id)
    assert [after(store, 7, guest) for _ in range(3)] == ["work", "yield", "pause"]
    assert store.jobs.beat(held) == "work"
    store.jobs.cancel(held.id)
    assert store.jobs.beat(guest) == "work" and store.jobs.get(guest.id).attempt == 1


def test_a_quick_job_that_overruns_moves_and_leaves_a_slot_free_for_others(store):
    one, two = (worker().model_copy(update={"id": slot}) for slot in ("one", "two"))
    for _ in range(5):
        queue(store, "a", 0, "quick")
    first, second = take(store, one), take(store, two)
    assert after(store, 1, first, busy=1) == "work"
    other = queue(store, "b", 0, "quick")
    assert after(store, 1, first, busy=0.25) == "work"
    assert store.jobs.beat(first, busy=1) == "move" and store.jobs.give_way(first)
    assert (claim := take(store, one)).id == other and succeed(store, claim) and not take(store, one)
    assert store.jobs.beat(second, busy=5) == "move"
    moved = take(store, CPU.model_copy(update={"threads": 8}))
    assert (moved.id, moved.threads) == (first.id, 1)


def test_a_job_that_an_earlier_version_queued_gets_its_turn(store):
    job = queue(store, "admin")
    store.redis.delete(*store.redis.keys("attractor:by-*"), "attractor:queuers:cpu")
    store.redis.hdel(f"attractor:job:{job}", "owner", "account", "estimate", "footprint", "place")
    assert store.jobs.get(job).position == 1 and not take(store)
    store.jobs.reap(leases=False)
    assert messages(store, "cpu") == 2 and take(store).owner.is_admin
