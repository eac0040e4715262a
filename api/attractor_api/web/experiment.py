"""The new-experiment form. static/form.js makes its fields from the specs' JSON schema."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from functools import lru_cache
from typing import Annotated, Any

from fastapi import Query, Response
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from attractor.errors import InvalidInput, NotFound
from attractor.plan.builtin import RESERVED_NAMES
from attractor.records.dataset import DatasetRecord
from attractor.records.job import JobRecord
from attractor.records.model import ModelRecord
from attractor.specs.base import Spec
from attractor.specs.dotted import with_changes
from attractor.specs.parse import KINDS, AnySpec
from attractor.specs.registry import LISTED, Registry, plugins
from attractor.store import Store
from attractor.store.catalogue import Shelf
from attractor_api.routes.examples import EXAMPLES
from attractor_api.routes.shared import TheStore
from attractor_api.web.links import description, newest_models
from attractor_api.web.render import page, pages

router = pages()

_DATA_FIELDS, _MODEL_FIELDS = (".data", ".data.name"), (".model", ".features", ".start_from")


def _implications(spec: type[BaseModel]) -> dict[str, dict[str, Any]]:
    """The choices that merely giving a field makes, as a `degree` makes the energy polynomial."""
    defaults = {name: field.default for name, field in spec.model_fields.items()}
    found = {}
    for name, default in defaults.items():
        if type(default) not in (bool, int, float):
            continue
        with suppress(ValidationError):
            made = dict(spec.model_validate({name: True if default is False else default}))
            choices = {other: value for other, value in made.items() if isinstance(value, str)}
            if implied := {other: value for other, value in choices.items() if value != defaults[other]}:
                found[name] = implied
    return found


class _ForForms(GenerateJsonSchema):
    def model_schema(self, schema: core_schema.ModelSchema) -> dict[str, Any]:
        """`leading` puts a class's own fields before those that it inherits, as they matter more."""
        own = [base for base in schema["cls"].__mro__ if issubclass(base, Spec)]
        leading = [name for base in own for name in inspect.get_annotations(base)]
        about = {"leading": list(dict.fromkeys(leading)), "implies": _implications(schema["cls"])}
        return super().model_schema(schema) | about

    def get_default_value(self, schema: core_schema.WithDefaultSchema) -> Any:
        """pydantic leaves out the defaults that a factory makes, such as a job's model."""
        factory: Any = schema.get("default_factory")
        return factory() if factory else super().get_default_value(schema)


@lru_cache(8)
def form_schema(spec: Any, plugins: Registry | None = None) -> dict[str, Any]:
    context = copy_context()
    context.run(LISTED.set, plugins or Registry())
    return context.run(TypeAdapter(spec).json_schema, schema_generator=_ForForms)


def _by_name[Entry: (DatasetRecord, ModelRecord)](shelf: Shelf[Entry], given: str) -> str:
    """The entry's name, which reads better than an id, unless it now refers to a newer version."""
    name = shelf.name_of(entry) if (entry := shelf.find(given)) else None
    return name if name and _means(shelf, name, given) else given


def _means[Entry: (DatasetRecord, ModelRecord)](shelf: Shelf[Entry], name: str, entry: str) -> bool:
    newest = shelf.find(name)
    return newest is not None and entry in (newest.id, newest.entry)


def _moved(job: JobRecord, store: Store) -> dict[tuple[str, str], str]:
    """The entries of the job's inputs whose names now refer to another version, or to nothing."""
    moved = {}
    for given, entry in job.inputs.items():
        what, name = given.split(":", 1)
        if not (
            _means(store.models, name, entry) if what == "model" else _means(store.datasets, name, entry)
        ):
            moved[what, name] = entry
    return moved


def _as_it_ran(job: JobRecord, moved: dict[tuple[str, str], str]) -> Any:
    """The job's spec, in which each name that has `moved` is replaced by the entry that the job used."""

    def pinned(value: Any, path: str) -> Any:
        if isinstance(value, dict):
            return {field: pinned(each, f"{path}.{field}") for field, each in value.items()}
        if isinstance(value, list):  # A sweep's grid.
            return [pinned(each, path) for each in value]
        what = "dataset" if path.endswith(_DATA_FIELDS) else "model" if path.endswith(_MODEL_FIELDS) else None
        return moved.get((what, value), value) if what else value

    return pinned(job.spec, "")


def _choices(store: Store, moved: dict[tuple[str, str], str]) -> dict[str, list[tuple[str, str]]]:
    """For each field that takes a data set or a saved model: the values to choose from, and their words."""
    sets = {name: name for name in (*sorted(RESERVED_NAMES), *sorted(store.datasets.names()))}
    models = newest_models(store)
    words = {name: name if each.name else f"{description(each)} ({name})" for name, each in models.items()}
    earlier: dict[str, dict[str, str]] = {"dataset": {}, "model": {}}
    for (what, name), entry in moved.items():
        is_kept = store.models.find(entry) if what == "model" else store.datasets.find(entry)
        earlier[what][entry] = f"{name} ({'an earlier version' if is_kept else 'deleted'})"

    def those(fit: Callable[[ModelRecord], bool]) -> list[tuple[str, str]]:
        return [(name, words[name]) for name, each in models.items() if fit(each)] + [
            *earlier["model"].items()
        ]

    return {
        "data.name": [*(sets | earlier["dataset"]).items()],
        "model": those(lambda _: True),
        "features": those(lambda model: "encode" in model.actions),
        "start_from": those(lambda model: "encode" in model.actions or model.type == "mlp"),
    }


@router.get("/new")
def new_experiment(
    store: TheStore,
    job_id: Annotated[str | None, Query(alias="from")] = None,
    remedy: Annotated[int | None, Query(ge=0)] = None,
    sweep: bool = False,
    example: str | None = None,
    kind: str = "recall",
    data: str | None = None,
    model: str | None = None,
    bound: str | None = None,
) -> Response:
    """Starts from a job's spec, perhaps with a remedy or as a sweep; an example; or a kind or bound."""
    job = store.jobs.get(job_id) if job_id else None
    moved = _moved(job, store) if job else {}
    spec: Any = {"kind": kind} | ({"model": _by_name(store.models, model)} if model else {})
    if data:
        data = _by_name(store.datasets, data)
        spec["data"] = {"name": data}
    if bound and model:
        spec = {"kind": "bound", "bound": {"type": bound, "model": spec["model"]}}
    if example in EXAMPLES:
        spec = EXAMPLES[example]["value"]
    if job:
        spec = _as_it_ran(job, moved)
        spec.pop("uploads", None)  # The uploaded files are gone.
    if job and remedy is not None:
        remedies = job.result.diagnosis.remedies if job.result and job.result.diagnosis else []
        if remedy >= len(remedies):
            raise NotFound(f"Job {job.id} has no such remedy.")
        spec = with_changes(spec, remedies[remedy].changes)
    if spec["kind"] not in KINDS:
        raise InvalidInput(f"The form cannot make a job of the kind {spec['kind']!r}.")
    if sweep and spec["kind"] != "sweep":
        spec = {"kind": "sweep", "base": spec | {"name": None}, "grid": {}}
    setup = {
        "schema": form_schema(AnySpec, plugins()),
        "spec": spec,
        "names": _choices(store, moved),
        "account": store.viewer.account,
    }
    return page("new.html", setup=setup, source=job, examples=EXAMPLES)
