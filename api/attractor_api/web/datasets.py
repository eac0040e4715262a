"""The list of data sets, and each one's page, where its upload can be read in another way."""

from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import Query, Response
from fastapi.responses import StreamingResponse

from attractor.errors import InvalidInput
from attractor.plan.builtin import BUILTIN
from attractor.records.dataset import Column, DatasetRecord
from attractor.records.job import JobRecord
from attractor.records.table import Cell, csv_lines
from attractor.specs.imports import Reading
from attractor.store import Store, kept_uploads
from attractor_api.routes.shared import Cursor, Owner, TheStore
from attractor_api.web.experiment import form_schema
from attractor_api.web.links import find_job
from attractor_api.web.render import PAGE_SIZE, page, pages

router = pages()

_MOST_COLUMNS, _MOST_EXAMPLES = 200, 3
_BATCH_CELLS = 2**16


@router.get("/data")
def dataset_list(store: TheStore, owner: Owner = None, cursor: Cursor = None) -> Response:
    return page(
        "datasets.html",
        added=store.datasets.page(cursor, PAGE_SIZE, owner),
        built_in=() if owner else BUILTIN.values(),
        owner=owner,
        cursor=cursor,
        setup={"schema": form_schema(Reading)},
    )


@router.get("/data/{name:path}")
def dataset_page(name: str, store: TheStore) -> Response:
    """The preview is what the import job showed, for as long as that job is kept."""
    data = BUILTIN.get(name) or store.datasets.get(name)
    job, setup = find_job(store, data.job), None
    if job and store.viewer.may_change(job.account) and kept_uploads.has_upload(store, job):
        setup = {
            "schema": form_schema(Reading),
            "job": job.id,
            "id": data.id,
            "name": data.name,
            "read": job.spec["read"],
        }
    newest = store.datasets.find(store.datasets.name_of(data)) if data.job else None
    return page(
        "dataset.html",
        data=data,
        job=job,
        built_in=name in BUILTIN,
        newer=newest if newest and newest.id != data.id else None,
        columns=_columns(data, job),
        setup=setup,
    )


def _columns(data: DatasetRecord, job: JobRecord | None) -> list[dict[str, Any]]:
    """The file's columns in their order, each with its first values. Of a wide file, both ends."""
    names = [column.name for column in data.columns or ()]
    for name, position in sorted(data.left_out.items(), key=lambda each: each[1]):
        if name not in names:
            names.insert(position, name)
    half = _MOST_COLUMNS // 2
    first = job.result.tables.get("first_rows") if job and job.result else None
    used = {column.name for column in data.columns or ()}
    return [
        {
            "name": name,
            "is_used": name in used,
            "examples": first.column(name)[:_MOST_EXAMPLES] if first and name in first.columns else [],
        }
        for name in [*names[:half], *names[half:][-half:]]
    ]


@router.get("/data.csv")
def dataset_table(store: TheStore, name: Annotated[str, Query(alias="set")], test: bool = False) -> Response:
    """A set's training rows or test rows as they were read, under their column names."""
    data = store.datasets.get(name)
    if test and not data.test_rows:
        raise InvalidInput("This set has no test rows.")
    return StreamingResponse(_lines(store, data, "test_" * test), media_type="text/csv")


def _lines(store: Store, data: DatasetRecord, part: str) -> Iterator[str]:
    from safetensors import safe_open  # With NumPy, it would slow the service's start.

    columns = data.columns or [Column(name=str(at)) for at in range(data.features)]
    with safe_open(store.file(data.key, data), "numpy") as file:
        x = file.get_slice(f"{part}x")
        y = file.get_tensor(f"{part}y") if f"{part}y" in set(file.keys()) else None
        yield csv_lines([[column.name for column in columns] + [data.label or "label"] * (y is not None)])
        count, step = x.get_shape()[0], max(1, _BATCH_CELLS // len(columns))
        for start in range(0, count, step):
            stop = min(start + step, count)
            # As text first, so that a float32 of 0.1 keeps its few digits.
            values = x[start:stop].astype(str).astype(float)
            rows = [list(map(_cell, row, columns)) for row in values.tolist()]
            if y is not None:
                rows = [[*row, data.classes[at]] for row, at in zip(rows, y[start:stop], strict=True)]
            yield csv_lines(rows)


def _cell(value: float, column: Column) -> Cell:
    if value != value:
        return None
    if column.categories:
        return column.categories[int(value)]
    return int(value) if value.is_integer() and abs(value) < 2**53 else value
