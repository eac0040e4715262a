"""The list of saved models, and each one's page, where files are dropped on it."""

from itertools import islice

from fastapi import Response

from attractor.main_metric import MAIN_METRICS
from attractor.records.model import ModelRecord
from attractor.specs.base import BoundSpec, variants
from attractor.specs.imports import Reading
from attractor_api.routes.shared import Cursor, Owner, TheStore
from attractor_api.web.experiment import form_schema
from attractor_api.web.links import Links, description, model_title
from attractor_api.web.playground import is_playable
from attractor_api.web.render import PAGE_SIZE, page, pages

router = pages()

_MOST_SEARCHED = 2000  # Only this many of an account's newest models are searched for versions.
_ACTIONS = {
    "predict": "Predict",
    "recall": "Restore",
    "encode": "Encode",
    "decode": "Decode codes",
}


def bounds_on(model: ModelRecord) -> list[str]:
    return [name for name, spec in variants(BoundSpec).items() if model.type in spec.model_types]


def uses_of(model: ModelRecord) -> dict[str, str]:
    """The actions that take a file, each with its button's words. The first is the usual one."""
    uses: dict[str, str] = {action: words for action, words in _ACTIONS.items() if action in model.actions}
    if "recall" in uses and model.association != "auto":
        uses["recall"] = "Recall the targets" if model.association == "pairs" else "Recall what follows"
    if "recall" in uses and "encode" not in uses:
        uses |= {"search": "List the best matches", "add": "Add to the memory"}
    return uses


@router.get("/models")
def model_list(store: TheStore, owner: Owner = None, cursor: Cursor = None) -> Response:
    return page(
        "models.html",
        models=store.models.page(cursor, PAGE_SIZE, owner),
        owner=owner,
        cursor=cursor,
        main_metrics=MAIN_METRICS,
        description=description,
        model_title=model_title,
        is_playable=is_playable,
        uses_of=uses_of,
    )


@router.get("/models/{name:path}")
def model_page(name: str, store: TheStore) -> Response:
    model = store.models.get(name)
    links, data = Links(store, model.account), model.data
    sources = [links.job("made by", model.job)] if model.job else []
    if data.id != "random":
        is_kept = store.datasets.find(data.entry)
        sources.append(links.dataset("data", data.entry if is_kept else data.id, data.name))
    others = islice(store.models.of(model.account), _MOST_SEARCHED) if model.name else ()
    return page(
        "model.html",
        model=model,
        versions=[each for each in others if each.name == model.name] or [model],
        sources=sources,
        uses=uses_of(model),
        bounds=bounds_on(model),
        playable=is_playable(model),
        description=description,
        main_metrics=MAIN_METRICS,
        setup={"schema": form_schema(Reading), "model": model.id, "title": model_title(model)},
    )
