"""The playground. static/playground.js sends each cue here, to be run as an `apply` job."""

import math
from collections import Counter
from contextlib import suppress
from typing import Any

import anyio
from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from attractor.display.words import model_name, number
from attractor.errors import InvalidInput, NotFound, Unavailable
from attractor.plan.builtin import BUILTIN
from attractor.records.figure import Images
from attractor.records.job import JobRecord
from attractor.records.model import ModelRecord
from attractor.specs.apply import MOST_INLINE_VALUES, InlineRows
from attractor.specs.base import Name, Spec
from attractor.specs.imports import Reading
from attractor.specs.parse import parse
from attractor.store import Store, janitor
from attractor.store.admit import admit
from attractor_api.changes import LONGEST_WAIT
from attractor_api.parts import Parts
from attractor_api.routes.shared import TheStore, awaited
from attractor_api.web.links import description, newest_models
from attractor_api.web.render import page, pages

router, cues = pages(), APIRouter()


class Cue(Spec):
    model: Name
    rows: InlineRows
    clamp: bool = True
    read: Reading = Field(default_factory=Reading)


def is_playable(model: ModelRecord) -> bool:
    """Whether it recalls, and its cues can be drawn: images, or rows of two values."""
    can_be_drawn = bool(model.data.scale) and model.data.features <= MOST_INLINE_VALUES
    return "recall" in model.actions and can_be_drawn


@router.get("/playground")
def playground(store: TheStore, model: str | None = None, beside: str | None = None) -> Response:
    chosen = [store.models.get(name) for name in (model, beside) if name]
    if unfit := [each for each in chosen if not is_playable(each)]:
        raise InvalidInput(
            f"The model {unfit[0].name or unfit[0].id!r} does not fit the playground, which takes a "
            f"memory of images or of two-valued rows, with up to {MOST_INLINE_VALUES:,} values each. "
            "Its own page takes files."
        )
    setup = {"models": _offered(store, chosen), "chosen": [each.id for each in chosen]}
    return page("playground.html", setup=setup)


def _offered(store: Store, chosen: list[ModelRecord]) -> list[dict[str, Any]]:
    """The newest version of each memory, and the chosen ones, under titles that tell them apart."""
    newest = filter(is_playable, newest_models(store).values())
    models = {each.id: each for each in (*newest, *chosen)}.values()
    titles = [store.models.name_of(each) if each.name else description(each) for each in models]
    uses = Counter(titles)
    return [
        _describe(each) | {"title": title if uses[title] == 1 else f"{title} ({each.id})"}
        for each, title in zip(models, titles, strict=True)
    ]


def _describe(model: ModelRecord) -> dict[str, Any]:
    data = model.data
    return {
        "id": model.id,
        "name": model.name or model_name(model.spec),
        "about": f"{model_name(model.spec)}, {number(model.rows)} stored",
        "rows": model.rows,
        "size": data.features // data.channels,
        "channels": data.channels,
        "width": data.shape[1] if data.shape else math.ceil(math.sqrt(data.features)),
        "scale": data.scale,
        "whole": not data.dtype.startswith("float"),
        "frames": bool(data.framing and data.framing.drawings),
        "association": model.association,
    }


@router.get("/playground/{model_id}/about")
def about(model_id: str, store: TheStore) -> dict[str, Any]:
    """A model's data set and diagnosis if they still exist, and an encoder's test pictures."""
    model = store.models.get(model_id)
    data = BUILTIN.get(model.data.id) or store.datasets.find(model.data.id)
    found: dict[str, Any] = {
        "data": data and {"name": data.entry, "rows": data.rows},
        "diagnosis": None,
        "pictures": [],
    }
    with suppress(NotFound):
        job = store.jobs.get(str(model.job))
        found["diagnosis"] = job.id if job.result and job.result.diagnosis else None
        figure, size = Parts(store, job).figure("reconstructions"), model.data.features
        if isinstance(figure, Images) and figure.height * figure.width * figure.channels == size:
            pixels = figure.strips[0].pixels
            found["pictures"] = [list(pixels[at : at + size]) for at in range(0, len(pixels), size)]
    return found


@cues.post("/playground/recall")
async def recall(cue: Cue, request: Request, store: TheStore) -> Response:
    """The cue's `path.json`. Its job is deleted here, so a page that is closed meanwhile leaves none."""
    spec = parse({"kind": "apply", "action": "recall", "watch": 1, **dict(cue)})
    job_id = await run_in_threadpool(admit, store, spec)
    try:
        job = await awaited(request, job_id, f"wait={LONGEST_WAIT}", new=True)
        return Response(await run_in_threadpool(_path, store, job), media_type="application/json")
    finally:
        with anyio.CancelScope(shield=True):
            await run_in_threadpool(_discard, store, job_id)


def _path(store: Store, job: JobRecord) -> bytes:
    if job.error:
        raise job.error.exception()
    if not job.result:
        raise Unavailable(job.waiting or "The recall did not end in time. Try again.")
    return b"".join(Parts(store, job).file("path.json"))


def _discard(store: Store, job_id: str) -> None:
    store.jobs.cancel(job_id)
    janitor.delete_job(store, job_id)
