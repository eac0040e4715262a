"""Rows as stored, through scaling and features, to a classifier's inputs. All is fitted on the rows given."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from attractor.errors import InvalidInput
from attractor.specs.base import ModelSpec
from attractor.specs.classify import RANKING_METRICS, Classify
from attractor_models.building import build_classifier, coder_for
from attractor_models.protocols import Scorer
from attractor_models.registry import build
from attractor_models.run import Run
from attractor_models.trained import Trained, with_gaps
from attractor_worker.data.rows import Rows
from attractor_worker.data.selection import Selection
from attractor_worker.data.splits import learning
from attractor_worker.experiments.context import Context


def classifier(spec: Classify, selection: Selection, context: Context) -> Any:
    """An untrained model, with the names in its spec turned into what they name."""
    name = spec.model.borrows_from()
    parent = context.model(name, "model.start_from") if name else None
    model = build_classifier(spec.model, selection.classes, parent and parent.model)
    if spec.metric in RANKING_METRICS and not isinstance(model, Scorer):
        message = f"`{spec.metric}` needs scores, and `{spec.model.type}` gives only labels."
        raise InvalidInput(f"{message} Use `balanced_accuracy`.", field="metric")
    if spec.threshold and not isinstance(model, Scorer):
        message = f"A threshold needs scores, and `{spec.model.type}` gives only labels. Use another model."
        raise InvalidInput(message, field="threshold")
    return model


def prepare(
    spec: Classify, selection: Selection, rows: Rows, context: Context, run: Run
) -> tuple[Trained, Tensor]:
    """Everything fitted but the classifier itself, and its inputs for `rows`."""
    model = classifier(spec, selection, context)
    encoder_spec: ModelSpec | None = None if isinstance(spec.features, str) else spec.features
    encoder = build(encoder_spec) if encoder_spec else None
    if isinstance(spec.features, str):
        saved = context.model(spec.features, "features")
        encoder_spec, encoder, coder = saved.spec, saved.model, replace(saved.coder, record=selection.record)
    elif parent := spec.model.borrows_from():
        coder = replace(context.model(parent).coder, record=selection.record)
    else:
        coder = coder_for(encoder or model, selection.record, rows.x, spec.data)
    trained = Trained(
        spec=spec.model,
        model=model,
        coder=coder,
        rows=len(rows),
        classes=selection.classes,
        encoder_spec=encoder_spec,
        encoder=encoder,
    )
    coded = coder.encode(rows.x, run.part("rows"))
    if not encoder:
        return trained, coded
    if not isinstance(spec.features, str):
        encoder.learn(with_gaps(encoder, coded, rows.x, coder), learning(rows, run.part("encoder")))
    codes = encoder.encode(coded)
    if model.coding != "real":
        trained.extras["code_range"] = torch.stack([codes.amin(0), codes.mean(0), codes.amax(0)])
    return trained, trained.in_coding(codes)
