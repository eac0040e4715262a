"""One service for a class: waits and shares beside a user who floods it, and listing at scale."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import numpy as np

import attractor
from attractor.records.user import Person
from attractor.settings import Settings
from attractor.store import Store
from attractor.store.accounts import new_account
from attractor.store.jobs import new_id
from benchmarks.harness import Measurement
from benchmarks.service import in_turns, own_stack
from tests.stacks import BOUND, RECALL, training, under_way, until

# It is planned as a quick job, and its solver runs for minutes.
UNDERESTIMATED = {
    "kind": "classify",
    "data": {"name": "digits", "rows": 60},
    "model": {"type": "svm", "kernel": "poly", "degree": 20, "gamma": 100},
}
WITHOUT_CHECKPOINTS = {"kind": "capacity", "neurons": [400], "trials": 4000}
QUICK = [BOUND, RECALL, {"kind": "classify", "data": {"name": "digits", "rows": 300}, "model": "knn"}]


def _enrol(lab, clients, count):
    tokens = (lab.users.add(f"user-{time.monotonic_ns()}").token for _ in range(count))
    return [clients.enter_context(attractor.Client(lab.url, token)) for token in tokens]


def _leave(lab):
    for user in lab.users.list():
        lab.users.remove(user)


def _waited(job):
    until(lambda: job.refresh().started)
    return (job.started - job.created).total_seconds()


def waits(lab, seconds=25):
    """39 users each send a quick job every four seconds, on average, while the 40th floods both lanes."""
    with ExitStack() as clients, ThreadPoolExecutor(40) as pool:
        clients.callback(_leave, lab)
        flooder, *others = _enrol(lab, clients, 40)
        for spec in QUICK * 4:
            lab.run(spec)
        under_way(flooder.submit(training()))
        for seed in range(199):
            flooder.submit(training(seed=seed))
        slow = [flooder.submit(UNDERESTIMATED | {"seed": seed}) for seed in range(30)]
        end = time.monotonic() + seconds

        def study(seed, student):
            draw, took = random.Random(seed), []
            while time.monotonic() + (pause := draw.expovariate(1 / 4)) < end:
                time.sleep(pause)
                start = time.perf_counter()
                student.run(draw.choice(QUICK))
                took.append(time.perf_counter() - start)
            return took

        studying = pool.map(study, range(39), others)
        start = _waited(job := others[0].submit(training()))
        job.cancel()
        took = [each for times in studying for each in times]
        moved = sum(job.refresh().lane == "cpu" for job in slow)
        assert moved and not all(job.done for job in slow)
        median, high = np.percentile(took, [50, 95])
        measured = f"{high:.2f} s at the 95th percentile, median {median:.2f} s, of {len(took)}"
        yield Measurement(
            "Others' quick jobs beside 200 long and 30 underestimated", measured, "1 s", high < 1
        )
        lab.users.remove(flooder.users.me().name)

        # The worst case: the job ahead has only just begun its turn, and cannot checkpoint.
        held = under_way(others[1].submit(WITHOUT_CHECKPOINTS))
        worst = _waited(job := others[2].submit(training()))
        held.cancel(), job.cancel()
        measured = f"{start:.1f} s behind those; {worst:.1f} s behind a job without checkpoints"
        yield Measurement("Another's job starts in the cpu lane", measured, "30 s", max(start, worst) < 30)


def shares(_, seconds=45):
    """Turns of 1 s in place of 10 s fit as many into this time as a class would see in 7.5 minutes."""
    with own_stack(turn=1, warm_up=False) as stack, ExitStack() as clients:
        users = _enrol(stack.lab, clients, 4)
        brief = training(epochs=200)
        expected = stack.lab.run(brief).result.metrics
        held = users[0].submit(WITHOUT_CHECKPOINTS)
        for seed in range(200):
            users[1].submit(training(seed=seed))
        users[2].submit({"kind": "sweep", "base": training(epochs=150), "grid": {"seed": list(range(300))}})
        repeated = [users[3].submit(brief) for _ in range(2)]
        users[3].submit(training())
        # The first user runs alone while the spare process starts, and then waits until the others are level.
        until(lambda: held.refresh().waiting and held.started)
        until(lambda: not held.refresh().waiting)

        def hours():
            return np.array([user.users.me().total_hours for user in users])

        before = hours()
        time.sleep(seconds)
        share = (used := hours() - before) / used.mean()
        measured = ", ".join(f"{each:.2f}" for each in share) + " of an equal share"
        yield Measurement("Four busy users' time", measured, "within a fifth", abs(share - 1).max() < 0.2)
        moved = [job for job in repeated if job.refresh().result and job.attempt > 1]
        same = sum(job.result.metrics == expected for job in moved)
        measured = f"{same} of {len(moved)} equal to an undisturbed run"
        yield Measurement("Jobs that gave up their slot", measured, "all", 0 < same == len(moved))


def _fill(stack, users, jobs):
    """Copies of one real job's record, shared out among the users. Gives the first user's token."""
    store = Store(Settings(home=stack.home, redis_url=stack.process("api").environ()["ATTRACTOR_REDIS_URL"]))
    accounts = [new_account(Person(name=f"user-{number}")) for number in range(users)]
    token = accounts[0].new_token("benchmark").token
    store.accounts.add(accounts)
    record = store.jobs.export(stack.lab.submit(BOUND | {"device": "cuda"}).cancel().id)
    store.redis.config_set("appendfsync", "no")  # Only to fill it sooner.
    for number in range(jobs):
        owner = accounts[number % users]
        record.fields |= {"id": new_id(), "order": str(number + 9), "owner": owner.name, "account": owner.id}
        store.jobs.restore(record)
    store.redis.config_set("appendfsync", "always")
    until(lambda: not store.redis.info("persistence")["aof_rewrite_in_progress"])
    return token


def listing(_):
    with ExitStack() as running:
        stacks = [running.enter_context(own_stack(warm_up=False)) for _ in range(2)]
        tokens = _fill(stacks[0], 10, 1_000), _fill(stacks[1], 1_000, 100_000)
        students = [
            running.enter_context(attractor.Client(s.lab.url, t)) for s, t in zip(stacks, tokens, strict=True)
        ]
        for who, clients in (("A user", students), ("The administrator", [stack.lab for stack in stacks])):
            few, many = in_turns(
                *(partial(client.jobs.list, status="canceled") for client in clients), turns=10
            )
            measured = (
                f"{few * 1e3:.1f} ms at 10 users and 1,000 jobs, {many * 1e3:.1f} ms at 1,000 and 100,000"
            )
            yield Measurement(f"{who} lists 50 jobs", measured, "level", many < 1.25 * few)


LONG_CASES = [waits, shares, listing]
