"""The playground. static/playground.js sends each cue as an ordinary `apply` job."""

import io
import math
from typing import Any

import numpy as np
from fastapi import Response

from attractor.display.words import model_name, some_of
from attractor.errors import InvalidInput, NotFound
from attractor.records.figure import Images
from attractor.records.model import ModelRecord
from attractor.specs.apply import MOST_INLINE_VALUES
from attractor.store import Store
from attractor_api.parts import Parts
from attractor_api.routes.shared import TheStore
from attractor_api.web.render import page, pages

router = pages()

_MOST_MODELS, _MOST_EXAMPLES = 500, 20


def is_playable(model: ModelRecord) -> bool:
    """Whether it recalls, and its patterns can be drawn: images, or rows of two values."""
    recalls_itself = "recall" in model.actions and model.association == "auto"
    return recalls_itself and bool(model.data.scale) and model.data.features <= MOST_INLINE_VALUES


def description(model: ModelRecord) -> str:
    return f"{model_name(model.spec)} on {some_of(model.rows, model.data.name)}"


@router.get("/playground")
def playground(store: TheStore, model: str | None = None, beside: str | None = None) -> Response:
    chosen = [store.models.get(name) for name in (model, beside) if name]
    if unfit := [each for each in chosen if not is_playable(each)]:
        raise InvalidInput(
            f"The model {unfit[0].name or unfit[0].id!r} does not fit the playground, which takes a "
            f"memory of images or of two-valued rows, with up to {MOST_INLINE_VALUES:,} values each."
        )
    recent = filter(is_playable, store.models.page(limit=_MOST_MODELS).items)
    offered = {each.id: _describe(each) for each in (*recent, *chosen)}
    setup = {"models": list(offered.values()), "chosen": [each.id for each in chosen]}
    return page("playground.html", setup=setup)


def _describe(model: ModelRecord) -> dict[str, Any]:
    data = model.data
    return {
        "id": model.id,
        "title": model.name or description(model),
        "size": data.features // data.channels,
        "channels": data.channels,
        "width": data.shape[1] if data.shape else math.ceil(math.sqrt(data.features)),
        "scale": data.scale,
    }


@router.get("/playground/{model_id}/examples")
def examples(model_id: str, store: TheStore) -> list[list[int]]:
    """Pictures to start a cue from, as levels of ink from 0 to 255. They go with the model's own job."""
    model = store.models.get(model_id)
    try:
        return _examples(store, model) if model.job and is_playable(model) else []
    except NotFound:
        return []


def _examples(store: Store, model: ModelRecord) -> list[list[int]]:
    job, size = store.jobs.get(str(model.job)), model.data.features
    parts = Parts(store, job)
    if job.kind != "recall":  # An encoder stores nothing, and shows some test rows.
        figure = parts.figure("reconstructions")
        if not isinstance(figure, Images) or figure.height * figure.width * figure.channels != size:
            return []
        return list(np.frombuffer(figure.strips[0].pixels, np.uint8).reshape(-1, size).tolist())

    start = io.BytesIO()  # Only the start of the array is read, however many patterns it holds.
    for chunk in parts.array("stored"):
        start.write(chunk)
        if start.tell() > 4096 + 8 * size * _MOST_EXAMPLES:
            break
    start.seek(0)
    np.lib.format.read_magic(start)
    shape, _, dtype = np.lib.format.read_array_header_1_0(start)
    stored = np.frombuffer(start.read(), dtype, min(shape[0], _MOST_EXAMPLES) * size).astype(float)
    background, ink = model.data.scale or (0, 1)
    levels = (255 * (stored - background) / (ink - background)).clip(0, 255).round()
    return list(np.nan_to_num(levels).astype(int).reshape(-1, size).tolist())
