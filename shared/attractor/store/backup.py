"""Every job, data set and model in one zip file, and back. Both directions work while the service runs.

backup.json      the format          jobs.jsonl                       each job's record
files/KEY        the stored files    datasets.jsonl, models.jsonl     each entry's record
access.json      the accounts, with the hashes of their tokens, and what is shared
times.json       the running time that each account has used
faults.json      what is wrong with each file of which the backup has no sound copy
"""

import json
import re
import secrets
import shutil
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from attractor.checksums import Damaged, metadata
from attractor.durable import sync
from attractor.errors import Conflict, InvalidInput, NotFound
from attractor.records.base import FORMAT
from attractor.records.dataset import DatasetRecord, entry_of
from attractor.records.model import ModelRecord
from attractor.store import Store, access_copy, ledger, usage
from attractor.store.catalogue import Shelf
from attractor.store.files import check_zip, checked
from attractor.store.jobs import StoredJob
from attractor.store.recovery import recover, unidentified_name

_KEY = re.compile(r"(models|datasets|results|scratch/\w+)/\w[\w.-]*", re.ASCII)
_CHUNK = 2**20
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


@dataclass
class Report:
    counts: Counter[str] = field(default_factory=Counter)
    faults: dict[str, str] = field(default_factory=dict)  # What is wrong with each damaged or missing file.
    # The faulty files of which the earlier backup had an intact copy.
    rescued: set[str] = field(default_factory=set)


def back_up(store: Store, target: Path) -> Report:
    """The target appears only once it is whole, and only its owner can read it."""
    recover(store)  # Redis may have lost records while no API ran.
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.part")
    try:
        draft.touch(0o600)
        with zipfile.ZipFile(draft, "w") as archive:
            report = _Writer(store, archive, target).write()
        # All empty backups have one size, so one of them may replace another.
        if not report.counts and target.exists() and target.stat().st_size > draft.stat().st_size:
            raise InvalidInput(
                f"The service has no jobs, data sets or models, so {target} was left as it is. "
                "Check ATTRACTOR_HOME and ATTRACTOR_REDIS_URL, or give another file name."
            )
        sync(draft)
        draft.replace(target)
        sync(target.parent)
    finally:
        draft.unlink(missing_ok=True)
    return report


class _Writer:
    """A file is written before any record names it, and never changes. So records are read first."""

    def __init__(self, store: Store, archive: zipfile.ZipFile, target: Path):
        self._store, self._blobs, self._archive, self._target = store, store.blobs, archive, target
        self._copied: set[str] = set()
        self._report = Report()

    def write(self) -> Report:
        self._archive.writestr("backup.json", json.dumps({"format": FORMAT}))
        # Entries follow jobs, so that every job that has ended has its model with it.
        self._lines("jobs", self._jobs())
        self._lines("datasets", self._entries(self._store.datasets))
        self._lines("models", self._entries(self._store.models))
        self._archive.writestr("access.json", json.dumps(access_copy.export(self._store)))
        self._archive.writestr("times.json", json.dumps(usage.running_times(self._store)))
        self._report.counts += Counter(users=len(self._store.accounts.all()))
        for folder in ("models", "datasets", "results"):  # Also copy the files whose records are lost.
            for blob in self._blobs.list(folder):
                maker, name = ledger.maker_of(blob.key), ledger.name_of(blob.key)
                is_claimed = not maker or self._store.jobs.field(maker, "id")
                if not (is_claimed or self._is_deleted(name if ledger.folder_of(name) else str(maker))):
                    self._copy(blob.key)
        faults = {key: fault for key, fault in self._report.faults.items() if key not in self._report.rescued}
        self._archive.writestr("faults.json", json.dumps(faults))
        return self._report

    def _lines(self, name: str, records: Iterator[StoredJob | DatasetRecord | ModelRecord]) -> None:
        """A zip takes one member at a time, and the records' files go in meanwhile."""
        with TemporaryFile(dir=self._target.parent) as lines:
            for record in records:
                lines.write(record.model_dump_json().encode() + b"\n")
                self._report.counts[name] += 1
            lines.seek(0)
            info = zipfile.ZipInfo(f"{name}.jsonl")
            info.compress_type = zipfile.ZIP_DEFLATED
            with self._archive.open(info, "w", force_zip64=True) as member:
                shutil.copyfileobj(lines, member, _CHUNK)

    def _jobs(self) -> Iterator[StoredJob]:
        """Oldest first, and a sweep after its children."""
        ids = list(self._store.jobs.ids())
        places = zip(ids, self._store.jobs.fields(ids, "order", "parent"), strict=True)
        for _, job_id in sorted(
            (int(order), each) for each, (order, parent) in places if order and not parent
        ):
            if job := self._job(job_id):
                children = [self._job(child) for child in job.children]
                if all(children):  # A missing child means that the sweep has just been deleted.
                    yield from filter(None, [*children, job])

    def _job(self, job_id: str) -> StoredJob | None:
        job = self._store.jobs.export(job_id)
        if job and "finished" not in job.fields:
            for blob in list(self._blobs.list(f"scratch/{job_id}")):
                self._copy(blob.key)
            # If it is still unfinished, its uploads were all there.
            if job := self._store.jobs.export(job_id):
                for name, key in list(job.fields.items()):
                    if name.startswith("checkpoint:") and not self._copy(key):
                        del job.fields[name]
        if job and (bundle := job.fields.get("bundle")) and not self._copy_needed(bundle, job_id):
            return None
        return job

    def _entries[Entry: (DatasetRecord, ModelRecord)](self, shelf: Shelf[Entry]) -> Iterator[Entry]:
        for record in reversed(list(shelf)):
            if self._copy_needed(record.key, ledger.name_of(record.key), record):
                yield record
            elif (again := shelf.find(record.entry)) and self._copy(again.key, again):  # It was added again.
                yield again

    def _copy_needed(self, key: str, subject: str, record: DatasetRecord | ModelRecord | None = None) -> bool:
        """False if the file's subject has just been deleted."""
        if not self._copy(key, record):
            if self._is_deleted(subject):
                return False
            self._report.faults[key] = "missing"
            self._rescue(key, record)
        return True

    def _copy(self, key: str, record: DatasetRecord | ModelRecord | None = None) -> bool:
        """False if there is no such file. A damaged one is reported, and copied unless it can be rescued."""
        if key not in self._copied:
            with suppress(NotFound, FileNotFoundError):
                try:
                    path = (
                        self._blobs.path(key) if key.startswith("scratch/") else self._store.file(key, record)
                    )
                except Damaged as damage:
                    self._report.faults[key] = f"damaged: {damage.fault}"
                    if self._rescue(key, record):
                        return True
                    path = self._blobs.path(key)
                self._add(key, path)
        return key in self._copied

    def _rescue(self, key: str, record: DatasetRecord | ModelRecord | None) -> bool:
        """Takes the file from the backup that is about to be replaced, which may have the last sound copy."""
        with TemporaryDirectory(dir=self._target.parent) as folder:
            try:
                with zipfile.ZipFile(self._target) as earlier:
                    path = Path(earlier.extract(f"files/{key}", folder))
                checked(path, record if isinstance(record, DatasetRecord) else None)
            except (FileNotFoundError, KeyError, Damaged, *_ZIP_ERRORS):
                return False
            self._add(key, path)
        self._report.rescued.add(key)
        return True

    def _add(self, key: str, path: Path) -> None:
        with path.open("rb") as file, self._archive.open(f"files/{key}", "w", force_zip64=True) as member:
            shutil.copyfileobj(file, member, _CHUNK)
        self._copied.add(key)

    def _is_deleted(self, subject: str) -> bool:
        return self._store.redis.zscore(ledger.DELETED, subject) is not None


def check(source: Path) -> None:
    """Reads the whole backup. Raises InvalidInput unless all of it can be restored."""
    try:
        check_zip(source)
        with zipfile.ZipFile(source) as archive:
            version = int(json.loads(archive.read("backup.json"))["format"])
            for name in ("jobs", "datasets", "models"):
                archive.getinfo(f"{name}.jsonl")
            if odd := [key for key in _keys(archive) if not _KEY.fullmatch(key)]:
                raise ValueError(f"it holds {odd[0]!r}")
    except (Damaged, ValueError, LookupError, TypeError) as error:
        fault = error.fault if isinstance(error, Damaged) else error
        raise InvalidInput(
            f"{source} is damaged, or `attractor backup` did not write it ({fault}). Use another backup."
        ) from None
    if version > FORMAT:
        raise InvalidInput(
            f"{source} has format {version}, and this version reads up to {FORMAT}. Upgrade attractor."
        )


def restore(store: Store, source: Path) -> Report:
    """Adds what the service lacks, and replaces its damaged files. It removes nothing. Call `check` first."""
    report = Report()
    with zipfile.ZipFile(source) as archive:
        jobs = [StoredJob.model_validate_json(line) for line in archive.open("jobs.jsonl")]
        sets, models = _records(archive, store.datasets), _records(archive, store.models)
        described: dict[str, DatasetRecord | ModelRecord] = {record.key: record for record in sets}
        faults = json.loads(archive.read("faults.json")) if "faults.json" in archive.namelist() else {}
        report.faults = {
            key: fault for key, fault in faults.items() if not _checked(store, key, described.get(key))
        }
        if "access.json" in archive.namelist():
            before = len(store.accounts.all())
            access_copy.merge(store, json.loads(archive.read("access.json")))
            report.counts += Counter(users=len(store.accounts.all()) - before)
        if "times.json" in archive.namelist():
            store.jobs.change("restore_times", times=json.loads(archive.read("times.json")))
        for job in jobs:
            ledger.revive(store, job.fields["id"])
        for key in _keys(archive):
            ledger.revive(store, ledger.name_of(key))
            if key in faults and key not in report.faults:
                continue  # The service has a better copy than the backup.
            if not _is_sound(store, key, described.get(key)):
                with store.blobs.write(key) as path, path.open("wb") as file:
                    shutil.copyfileobj(archive.open(f"files/{key}"), file, _CHUNK)
                report.counts["files"] += 1
    # Entries come before jobs, since an unfinished job starts at once.
    report.counts["datasets"] = sum(_adopt_set(store, record) for record in sets)
    report.counts["models"] = sum(map(store.models.adopt, models))
    for job in jobs:
        if not store.jobs.field(job.fields["id"], "finished") and store.jobs.restore(job):
            store.redis.sadd(ledger.UNSAVED, job.fields["id"])
            report.counts["jobs"] += 1
    usage.recount(store)
    return report


def _keys(archive: zipfile.ZipFile) -> list[str]:
    return [name.removeprefix("files/") for name in archive.namelist() if name.startswith("files/")]


def _records[Entry: (DatasetRecord, ModelRecord)](
    archive: zipfile.ZipFile, shelf: Shelf[Entry]
) -> list[Entry]:
    return [shelf.record.model_validate_json(line) for line in archive.open(f"{shelf.what}s.jsonl")]


def _is_sound(store: Store, key: str, record: DatasetRecord | ModelRecord | None) -> bool:
    """Whether the stored file is known to be intact. Scratch files and format-1 models have no checksum."""
    path = None if key.startswith("scratch/") else _checked(store, key, record)
    return path is not None and (not key.startswith("models/") or "checksum" in metadata(path))


def _checked(store: Store, key: str, record: DatasetRecord | ModelRecord | None) -> Path | None:
    """None if the file is missing or known to be damaged."""
    with suppress(NotFound, Damaged):
        return store.file(key, record)
    return None


def _adopt_set(store: Store, record: DatasetRecord) -> bool:
    """The true record takes the place of one that was made up for its file."""
    stand_in = store.datasets.find(entry_of(record.id, unidentified_name(record.id)))
    is_new = store.datasets.adopt(record)
    if not is_new and store.datasets.find(record.entry) and not store.datasets.lists(record.key):
        store.blobs.delete(record.key)  # The same data was added again since, and has a newer file.
    if stand_in and stand_in.is_unidentified and not record.is_unidentified:
        with suppress(Conflict):
            store.datasets.remove(stand_in.entry)
    return is_new
