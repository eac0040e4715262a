"""The catalogue, and its rebuilding from files. Redis and the files are real; the test plays the worker."""

import shutil
import tarfile
import zipfile
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from attractor import checksums
from attractor.errors import Conflict, InvalidInput
from attractor.records.dataset import DatasetRecord
from attractor.records.model import ModelRecord
from attractor.records.result import Result
from attractor.settings import Settings
from attractor.specs.imports import Import, Upload
from attractor.specs.parse import parse
from attractor.store import Store, backup, bundle, janitor, ledger, space
from attractor.store.admit import admit
from attractor.store.files import check_zip
from attractor.store.jobs import InputDeleted, Planned
from attractor.store.recovery import recover
from tests.stacks import BOUND, s3_server, separate_redis
from tests.store.test_jobs import keys, put, submit, succeed, worker

SWEEP = {"kind": "sweep", "base": BOUND, "grid": {"seed": list(range(5))}}


def finish(store, claim, record):
    record.owner, record.account = claim.owner.name, claim.owner.account
    with store.blobs.write(record.key) as path:
        about = {"format": "2", "record": record.model_dump_json(), **checksums.UNSEALED}
        safetensors.numpy.save_file({"x": np.eye(4)}, path, about)
        checksums.seal(path)
        sizes = {record.key: path.stat().st_size}
    assert store.jobs.succeed(claim, Result(summary="done"), None, [record], sizes)
    return record


def described(name, content):
    return DatasetRecord(id=f"data_{content}", name=name, rows=4, features=4, dtype="float64")


def add_set(store, name, content):
    job = admit(store, Import(name=name, uploads={"file": Upload(name="a.csv", size=1)}))
    record = described(name, content).model_copy(update={"job": job, "created": datetime.now(UTC)})
    return finish(store, store.jobs.claim(job, worker()), record)


def add_model(store, name=None):
    job = submit(store)
    record = ModelRecord(
        id=f"model_{job.removeprefix('job_')}_1",
        name=name,
        type="nearest",
        spec={"type": "nearest"},
        actions=["recall"],
        data=described("rows", "a"),
        rows=4,
        job=job,
        created=datetime.now(UTC),
    )
    return finish(store, store.jobs.claim(job, worker()), record)


def recall(data):
    return {"kind": "recall", "data": data, "model": "nearest"}


def everything(store):
    ids = store.jobs.ids()
    names = {name: shelf.find(name) for shelf in (store.datasets, store.models) for name in shelf.names()}
    jobs = {job: (store.jobs.get(job), [child.id for child in store.jobs.children(job)]) for job in ids}
    return jobs, store.jobs.page(limit=200), list(store.datasets), list(store.models), names


def snapshot(store):
    """Gives a function that takes Redis back to this moment, as the loss of its log's end does."""
    raw = type(store.redis).from_url(store.settings.redis_url)
    dumps = {key: raw.dump(key) for key in raw.scan_iter()}

    def roll_back():
        raw.flushall()
        for key, value in dumps.items():
            raw.restore(key, 0, value)

    return roll_back


def run_all(store, ids):
    for job in ids:
        if claim := store.jobs.claim(job, worker()):
            succeed(store, claim)


def run_sweep(store, sweep):
    run_all(store, [*(child.id for child in store.jobs.children(sweep)), sweep])


def test_deleting_the_newest_version_brings_back_the_one_before(store):
    for shelf, add in (
        (store.datasets, lambda version: add_set(store, "a b", version)),
        (store.models, lambda _: add_model(store, "a b")),
    ):
        first, second, third, fourth = map(add, "1234")
        janitor.delete_entry(store, shelf, third.entry)
        for expected in (fourth, second, first):
            assert shelf.get("a b") == expected
            janitor.delete_entry(store, shelf, "a b")
        assert shelf.find("a b") is None and not list(store.blobs.list(f"{shelf.what}s"))


def test_equal_data_under_two_names_is_two_entries(store):
    a, b = add_set(store, "a", "same"), add_set(store, "b", "same")
    assert (store.datasets.get(a.entry), store.datasets.get(b.entry)) == (a, b)
    job = submit(store, recall("b"))
    janitor.delete_entry(store, store.datasets, a.entry)
    assert list(store.datasets) == [b] and store.file(b.key)
    with pytest.raises(Conflict, match=job):
        janitor.delete_entry(store, store.datasets, "b")


def test_data_that_is_added_again_keeps_one_file_once_no_job_needs_the_old(store):
    old = add_set(store, "a", "same")
    job = submit(store, recall("a"))
    new = add_set(store, "a", "same")
    ledger.write_due(store, 100)
    janitor.collect(store)
    assert {old.key, new.key} <= keys(store)
    store.jobs.cancel(job)
    janitor.collect(store)
    assert [blob.key for blob in store.blobs.list("datasets")] == [new.key] and list(store.datasets) == [new]


def test_a_job_is_not_accepted_if_its_set_went_while_it_was_planned(store):
    add_set(store, "a", "1")
    lookup, spec = store.lookup(), parse(recall("a"))
    lookup.dataset(spec.data)
    janitor.delete_entry(store, store.datasets, "a")
    with pytest.raises(InputDeleted):
        store.jobs.submit("job_late", Planned(spec, "quick"), lookup.pinned)
    assert not store.jobs.unfinished()


@pytest.mark.parametrize("lost", ["the end", "all"])
def test_lost_records_and_deletions_are_rebuilt_from_the_files(store, lost, caplog):
    recover(store)
    old_set, old_model, old_job = add_set(store, "a", "1"), add_model(store, "m"), submit(store)
    add_set(store, "b", "1")
    add_model(store, "m")
    run_all(store, [old_job])
    sweep, running = submit(store, SWEEP), store.jobs.claim(submit(store), worker())
    roll_back = snapshot(store) if lost == "the end" else store.redis.flushall

    succeed(store, running, "the first ending")
    run_sweep(store, sweep)
    run_sweep(store, submit(store, SWEEP))
    store.jobs.cancel(submit(store))
    add_set(store, "b", "2")
    janitor.delete_job(store, add_model(store, "m").job)
    janitor.delete_entry(store, store.datasets, old_set.entry)
    janitor.delete_entry(store, store.models, old_model.id)
    janitor.delete_job(store, old_job)
    ledger.write_due(store, 100)
    before, files = everything(store), keys(store)

    roll_back()
    assert janitor.collect(store, grace=-1) == 0
    assert recover(store)["models"] and "rebuilt from the stored files" in caplog.text
    assert janitor.collect(store, grace=-1) == 0 and not recover(store)
    assert everything(store) == before and keys(store) == files
    assert not store.jobs.unfinished() and store.jobs.get(submit(store)) == store.jobs.page().items[0]


def test_a_file_that_outlives_its_deletion_does_not_come_back(store, tmp_path):
    recover(store)
    model = add_model(store)
    path = store.blobs.path(model.key)
    shutil.copy(path, tmp_path / "copy")
    janitor.delete_entry(store, store.models, model.id)
    shutil.copy(tmp_path / "copy", path)
    store.redis.flushall()
    recover(store)
    assert not list(store.models) and janitor.collect(store) == 1 and not path.exists()


def test_another_database_has_its_own_files(store):
    recover(store)
    model = add_model(store)
    other = Store(Settings(home=store.settings.home, redis_url=store.settings.redis_url[:-1] + "1"))
    assert not recover(other) and not janitor.collect(other, grace=-1) and store.file(model.key)


def test_a_damaged_file_without_a_record_is_named_and_kept(store, caplog):
    recover(store)
    path = store.blobs.path((model := add_model(store)).key)
    path.write_bytes(path.read_bytes()[:-1])
    store.redis.flushall()
    recover(store)
    janitor.collect(store, grace=-1)
    assert f"{path} is damaged" in caplog.text
    assert [file.blob.key for file in space.survey(store)[space.UNCLAIMED]] == [model.key]


@pytest.fixture
def released(tmp_path):
    """A store on the home of format 1."""
    with tarfile.open(Path(__file__).parents[1] / "formats/home-1.tar.gz") as files:
        files.extractall(tmp_path / "released", filter="data")
    with separate_redis(tmp_path / "released/valkey", ["--appendonly", "yes"]) as url:
        yield Store(Settings(home=tmp_path / "released", redis_url=url))


def test_a_set_of_format_1_is_checked_against_its_id(released):
    for record in list(released.datasets):
        path = released.file(record.key, record)
        path.write_bytes(path.read_bytes()[:-30] + b"\x01" * 30)
        with pytest.raises(checksums.Damaged, match=f"{path.name} is damaged.*its id"):
            released.file(record.key, record)


def test_format_1_without_its_records_loses_no_file_and_a_backup_identifies_its_sets(released, tmp_path):
    recover(released)
    sets, models, files = list(released.datasets), list(released.models), keys(released)
    assert not backup.back_up(released, tmp_path / "backup.zip").faults
    released.redis.flushall()
    assert recover(released) == {"models": 13, "data sets": 2}
    assert janitor.collect(released, grace=-1) == 0 and keys(released) == files
    assert list(released.models) == models
    assert {(each.id, each.rows, each.features, len(each.classes)) for each in released.datasets} == {
        (each.id, each.rows, each.features, len(each.classes)) for each in sets
    }
    assert all(each.name.startswith("unidentified-") and each.warnings for each in released.datasets)
    assert len(space.survey(released)[space.UNCLAIMED]) == 15

    backup.restore(released, tmp_path / "backup.zip")
    assert list(released.datasets) == sets and all(released.file(each.key, each) for each in sets)
    assert space.UNCLAIMED not in space.survey(released)


def test_a_backup_gives_back_what_was_deleted_or_damaged(store, tmp_path):
    data, model = add_set(store, "a", "1"), add_model(store, "m")
    run_sweep(store, sweep := submit(store, SWEEP))
    before = everything(store)
    backup.back_up(store, tmp_path / "backup.zip")
    janitor.delete_entry(store, store.datasets, "a")
    janitor.delete_job(store, sweep)
    ledger.write_due(store, 100)
    store.blobs.path(model.key).write_bytes(b"")
    assert model.key in backup.back_up(store, tmp_path / "later.zip").faults

    assert backup.restore(store, tmp_path / "backup.zip").counts["files"] == 2
    assert not recover(store) and not janitor.collect(store, grace=-1)
    assert everything(store) == before and store.file(model.key) and store.file(data.key)
    assert not +backup.restore(store, tmp_path / "backup.zip").counts


@pytest.mark.parametrize("harm", [lambda path: path.write_bytes(b"cut"), Path.unlink], ids=["cut", "lost"])
def test_a_backup_keeps_the_last_sound_copy_from_the_one_that_it_replaces(store, tmp_path, harm):
    old, file = add_model(store), tmp_path / "nightly.zip"
    content = store.file(old.key).read_bytes()
    backup.back_up(store, file)
    new = add_model(store)
    for model in (old, new):
        harm(store.blobs.path(model.key))
    for _ in range(2):
        report = backup.back_up(store, file)
        assert report.faults.keys() == {old.key, new.key} and report.rescued == {old.key}
    backup.check(file)
    assert backup.restore(store, file).faults.keys() == {new.key}
    assert store.file(old.key).read_bytes() == content


def test_a_damaged_file_in_a_backup_does_not_replace_a_sound_one_of_format_1(released, tmp_path):
    path = released.file(next(iter(released.models)).key)
    content = path.read_bytes()
    path.write_bytes(content[:-30])
    assert backup.back_up(released, tmp_path / "backup.zip").faults
    path.write_bytes(content)
    assert not backup.restore(released, tmp_path / "backup.zip").faults
    assert path.read_bytes() == content


def test_an_empty_backup_does_not_replace_one_that_holds_something(store, tmp_path):
    other = Store(Settings(home=tmp_path / "mistyped", redis_url=store.settings.redis_url[:-1] + "2"))
    for each in (other, other, store):
        backup.back_up(each, file := tmp_path / "nightly.zip")
    add_model(store)
    backup.back_up(store, file)
    content = file.read_bytes()
    with pytest.raises(InvalidInput, match="left as it is"):
        backup.back_up(other, file)
    assert file.read_bytes() == content


def test_a_backup_has_the_records_that_redis_lost_while_no_api_ran(store, tmp_path):
    recover(store)  # As the API does at its start.
    add_set(store, "a", "1")
    add_model(store, "m")
    ledger.write_due(store, 100)
    store.redis.flushall()
    assert backup.back_up(store, tmp_path / "backup.zip").counts == {"jobs": 2, "datasets": 1, "models": 1}


def test_unfinished_jobs_go_on_from_a_backup(store, tmp_path):
    sweep, waiting = submit(store, SWEEP), submit(store)
    first, second, *_ = (child.id for child in store.jobs.children(sweep))
    run_all(store, [first])
    store.jobs.claim(second, worker())
    upload = put(store, f"scratch/{waiting}/file")
    backup.back_up(store, tmp_path / "backup.zip")
    store.redis.flushall()
    assert backup.restore(store, tmp_path / "backup.zip").counts["jobs"] == 7
    assert upload in keys(store)
    run_sweep(store, sweep)
    run_all(store, [waiting])
    assert {store.jobs.get(job).status for job in store.jobs.ids()} == {"succeeded"}


def test_a_damaged_backup_is_refused_whole(store, tmp_path):
    add_model(store)
    backup.back_up(store, path := tmp_path / "backup.zip")
    content = path.read_bytes()
    backup.check(path)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("files/../token", "")
    for damaged in (path.read_bytes(), content[:-50], content[:300] + bytes(50) + content[350:], b"text"):
        path.write_bytes(damaged)
        with pytest.raises(InvalidInput, match=r"backup\.zip is damaged"):
            backup.check(path)


def test_only_unnamed_models_that_no_job_uses_are_offered_for_pruning(store):
    named, used, unused = add_model(store, "m"), add_model(store), add_model(store)
    run_all(store, [submit(store, {"kind": "apply", "model": used.id, "rows": [[0, 1, 0, 1]]})])
    assert not store.jobs.unfinished()
    (freed,) = space.free_models(store, space.survey(store)[space.UNUSED])
    assert freed.blob.key == unused.key not in keys(store) and list(store.models) == [used, named]


def test_no_stretch_of_zeros_in_a_result_goes_unnoticed(tmp_path):
    def parts(path):
        with zipfile.ZipFile(path) as archive:
            return {name: archive.read(name) for name in archive.namelist()}

    bundle.write(
        path := tmp_path / "result.zip", {"a": np.arange(3), "b": np.ones(2)}, {}, {}, {"c": b"text"}
    )
    check_zip(path)
    content, expected = path.read_bytes(), parts(path)
    for start in range(len(content)):
        for patch in (bytes(16), b"\xff"):
            path.write_bytes(content[:start] + patch + content[start + len(patch) :])
            with suppress(checksums.Damaged):
                check_zip(path)
                assert parts(path) == expected


def test_a_backup_moves_to_s3_where_records_are_rebuilt_and_a_damaged_copy_is_fetched_again(
    store, tmp_path, monkeypatch
):
    data, _ = add_set(store, "a", "1"), add_model(store, "m")
    backup.back_up(store, tmp_path / "backup.zip")
    (tmp_path / "s3").mkdir()
    with s3_server(tmp_path / "s3") as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        url = store.settings.redis_url[:-1] + "1"
        moved = Store(Settings(home=tmp_path / "moved", redis_url=url, blob_url="s3://lab/stored"))
        recover(moved)
        backup.restore(moved, tmp_path / "backup.zip")
        janitor.delete_entry(moved, moved.models, add_model(moved, "m").id)
        janitor.delete_job(moved, moved.jobs.page().items[0].id)
        ledger.write_due(moved, 100)
        moved.redis.flushdb()
        shutil.rmtree(tmp_path / "moved/cache")
        recover(moved)
        assert everything(moved) == everything(store) and not janitor.collect(moved, grace=-1)
        moved.file(data.key).write_bytes(b"damaged")
        assert moved.file(data.key).read_bytes() == store.file(data.key).read_bytes()
        assert space.survey(moved).keys() == {"data sets", "named models", "records of jobs"}
