"""The titles of jobs and models, and links to what they used and made. What is gone is shown as deleted."""

from contextlib import suppress
from dataclasses import dataclass

from attractor.display.words import model_name, setting, some_of, title
from attractor.errors import NotFound
from attractor.plan.builtin import BUILTIN
from attractor.records.dataset import DatasetRecord
from attractor.records.job import JobRecord
from attractor.records.model import ModelRecord
from attractor.specs.dotted import flatten
from attractor.store import Store

_MOST_MODELS = 500  # The most models that a menu offers.


@dataclass(frozen=True)
class Link:
    role: str
    title: str
    address: str | None = None
    absence: str = ""  # Why it has no address.


class Links:
    """Links to one account's things. Another user must not learn whether one is deleted or private."""

    def __init__(self, store: Store, account: str):
        self._store = store
        self._absence = "deleted" if store.viewer.may_change(account) else "not shared, or deleted"

    def dataset(self, role: str, entry: str, name: str = "") -> Link:
        if found := BUILTIN.get(entry) or self._store.datasets.find(entry):
            return Link(role, found.name, f"/data/{found.entry}")
        return Link(role, "" if name.startswith("data_") else name, absence=self._absence)

    def model(self, role: str, entry: str, name: str = "") -> Link:
        if found := self._store.models.find(entry):
            return Link(role, model_title(found), f"/models/{found.id}")
        return Link(role, "" if name.startswith("model_") else name, absence=self._absence)

    def job(self, role: str, job_id: str) -> Link:
        if found := find_job(self._store, job_id):
            return Link(role, title(found.spec), f"/jobs/{found.id}")
        return Link(role, "", absence=self._absence)


def find_job(store: Store, job_id: str | None) -> JobRecord | None:
    with suppress(NotFound):
        return store.jobs.get(job_id) if job_id else None
    return None


def of_job(job: JobRecord, store: Store) -> list[Link]:
    links, found = Links(store, job.account), []
    for given, entry in _inputs(job).items():
        what, name = given.split(":", 1)
        found.append(
            links.dataset("data", entry, name) if what == "dataset" else links.model("model", entry, name)
        )
    if job.result and job.result.model:
        found.append(links.model("saved as", job.result.model, job.name or ""))
    if job.dataset_entry:
        found.append(links.dataset("saved as", job.dataset_entry, job.name or ""))
    if job.parent:
        found.append(links.job("sweep", job.parent))
    return found


def _inputs(job: JobRecord) -> dict[str, str]:
    """The job's pinned inputs, and the data sets that it names without a pin, such as built-in ones."""
    named: dict[str, str] = {}
    for field, value in flatten(job.spec).items():
        if f".{field}".endswith((".data", ".data.name")):
            names = value if isinstance(value, list) else [value]  # A sweep's grid has a list.
            named |= {f"dataset:{name}": name for name in names if isinstance(name, str) and name != "random"}
    return named | job.inputs


def description(model: ModelRecord) -> str:
    return f"{model_name(model.spec)} on {some_of(model.rows, model.data.name)}"


def model_title(model: ModelRecord) -> str:
    return model.name or description(model)


def versions[Record: DatasetRecord | ModelRecord](records: list[Record]) -> list[tuple[Record, list[Record]]]:
    """From a list with the newest first: each name's newest version, with its earlier ones."""
    by_name: dict[tuple[str, str], list[Record]] = {}
    for each in records:
        by_name.setdefault((each.account, each.name or each.id), []).append(each)
    return [(newest, earlier) for newest, *earlier in by_name.values()]


def newest_models(store: Store) -> dict[str, ModelRecord]:
    """For a menu: the newest version of each model, under the name by which the viewer knows it."""
    listed = store.models.page(limit=_MOST_MODELS).items
    return {store.models.name_of(newest): newest for newest, _ in versions(listed)}


def job_title(job: JobRecord, sweep: JobRecord | None) -> str:
    """A sweep's child also says which values of the grid are its own."""
    if not sweep:
        return title(job.spec)
    fields = flatten(job.spec)
    own = {
        name: fields.get(name, fields.get(f"{name}.type", fields.get(f"{name}.name")))
        for name in sweep.spec["grid"]
    }
    point = ", ".join(f"{name} = {setting(value)}" for name, value in own.items() if value is not None)
    return f"{title(job.spec)}, {point}" if point else title(job.spec)
