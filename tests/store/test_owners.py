"""Accounts, owners, shares and usage outlast the loss of Redis, and travel in a backup."""

import time

import pytest

from attractor.records.user import Person
from attractor.store import backup, janitor, ledger, removal, usage
from attractor.store.accounts import new_account
from attractor.store.recovery import recover
from tests.store.test_jobs import submit
from tests.store.test_recovery import add_model, add_set, everything, run_all, snapshot


def enrol(store, name):
    account = new_account(Person(name=name))
    token = account.new_token("first").token
    store.accounts.add([account])
    return store.seen_by(account.viewer), token


def views(store, *users):
    counts = [each.model_dump(exclude={"recent_hours", "total_hours"}) for each in usage.of_everyone(store)]
    return (
        everything(store),
        counts,
        [(user.jobs.page(), list(user.datasets), list(user.models)) for user in users],
    )


@pytest.mark.parametrize("lost", ["the end", "all", "all, with a backup"])
def test_each_user_sees_the_same_after_a_loss(store, lost, tmp_path):
    recover(store)
    (ada, ada_s), (bob, bob_s) = enrol(store, "ada"), enrol(store, "bob")
    sets = [add_set(each, "hw1", "same") for each in (store, ada, bob)]
    model = add_model(ada, "hw1")
    ada.datasets.share("hw1", True)
    ada.jobs.share(model.job, True)
    roll_back = snapshot(store) if lost == "the end" else store.redis.flushall

    _, eve_s = enrol(store, "eve")
    removal.remove_user(store, "bob")
    ada.datasets.share("hw1", False)
    ada.models.share("hw1", True)
    ledger.write_due(store, 100)
    before = views(store, ada, bob)
    backup.back_up(store, tmp_path / "backup.zip")
    if "backup" in lost:
        store.blobs.clear("")
    roll_back()
    if lost == "all":
        enrol(store, "early")  # Saving this one must not replace the copy of the others.
        ledger.write_due(store, 100)
        removal.remove_user(store, "early")
    backup.restore(store, tmp_path / "backup.zip") if "backup" in lost else recover(store)

    assert views(store, ada, bob) == before
    assert [each.datasets.get("hw1") for each in (store, ada, bob)] == sets
    assert bob.models.get("ada/hw1").id == model.id and not bob.datasets.find("ada/hw1")
    assert [bool(store.accounts.by_token(each)) for each in (ada_s, bob_s, eve_s)] == [True, False, True]


def test_a_backup_keeps_running_times_and_never_counts_them_twice(store, tmp_path):
    ada, _ = enrol(store, "ada")
    store.redis.hset(
        f"attractor:ran:{ada.viewer.account}",
        mapping={int(time.time() // 86_400): 3_600_000, "all": 7_200_000},
    )
    backup.back_up(store, tmp_path / "backup.zip")
    store.redis.flushall()
    for _ in range(2):
        backup.restore(store, tmp_path / "backup.zip")
        assert [(each.recent_hours, each.total_hours) for each in usage.of_everyone(store)[1:]] == [(1, 2)]


def test_an_old_backup_undoes_no_removal_and_shares_nothing_again(store, tmp_path):
    (ada, _), (bob, token) = enrol(store, "ada"), enrol(store, "bob")
    data = ada.datasets.share(add_set(ada, "a", "1").entry, True)
    backup.back_up(store, tmp_path / "backup.zip")
    removal.remove_user(store, "bob")
    janitor.delete_entry(ada, ada.datasets, "a")
    backup.restore(store, tmp_path / "backup.zip")
    assert ada.datasets.find(data.entry) and not bob.datasets.find(data.entry)
    assert not store.accounts.by_token(token)


def test_only_old_ended_jobs_that_are_not_shared_expire(store):
    ada, _ = enrol(store, "ada")
    model, shared, recent, unfinished = add_model(ada), submit(ada), submit(ada), submit(ada)
    run_all(store, [shared, recent])
    ada.jobs.share(shared, True)
    for job in (model.job, shared):
        store.redis.hincrby(f"attractor:job:{job}", "finished", -31 * 86_400_000)
    assert store.settings.expire_days is None and removal.expire_jobs(store, 30) == 1
    assert store.jobs.ids() == {shared, recent, unfinished} and ada.models.find(model.id)
