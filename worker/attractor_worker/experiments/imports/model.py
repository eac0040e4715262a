"""An uploaded model file. It is untrusted: no code is in it, and its parts must agree before it is kept."""

import math

import numpy as np
import torch

from attractor.display.words import some
from attractor.errors import InvalidInput
from attractor.plan.imports import MOST_FEATURES, within
from attractor.records.dataset import DatasetRecord
from attractor.specs.data import Data
from attractor.specs.parse import parse_model
from attractor_models.model_files import read_model
from attractor_models.preprocessing.coder import Coder
from attractor_models.registry import build
from attractor_models.trained import Trained
from attractor_worker.data.intake.columns import is_square_image
from attractor_worker.data.intake.sources import Source
from attractor_worker.data.readers import npy
from attractor_worker.data.readers.base import File, Reader
from attractor_worker.data.readers.sniff import refuse_placeholders, zip_format
from attractor_worker.experiments.output import Output

_RBM_PARTS = ("weights", "visible_bias", "hidden_bias")
_WANTED = (
    "Give a file that `model.save` wrote, or an .npz of an RBM's `weights`, `visible_bias` and `hidden_bias`."
)


def import_model(file: Source, name: str, reader: Reader) -> Output:
    if not isinstance(file, File):
        raise InvalidInput(f"A model is one file. {_WANTED}", field="file")
    head = file.head(1024)
    refuse_placeholders(file.name, head)
    if zip_format(file) == "npz":
        trained = _bare_rbm(file, name, reader)
    elif head[8:9] == b"{":
        trained = read_model(file.path, torch.device("cpu"), file.name)
        within(trained.coder.record.features, MOST_FEATURES, "values in a row", file.name, "Use fewer.")
    else:
        raise InvalidInput(f"{file.name!r} is not a model file, and a pickle is never loaded. {_WANTED}")
    assert trained.record
    trained.record.name = trained.record.name or name
    summary = f"Added a saved {trained.spec.type} that takes {trained.coder.record.features:,} values a row."
    return Output(summary=summary, notes=reader.notes, model=trained)


def _bare_rbm(file: File, name: str, reader: Reader) -> Trained:
    found = npy.members(file)
    if missing := [part for part in _RBM_PARTS if part not in found]:
        raise InvalidInput(f"{file.name!r} lacks {some(missing)}; it holds {some(found)}. {_WANTED}")
    arrays = {part: npy.load(npy.extract(file, part, found[part], reader)) for part in _RBM_PARTS}
    if any(array.dtype.kind not in "iuf" for array in arrays.values()):
        raise InvalidInput(f"The arrays of {file.name!r} must hold real numbers.")
    model = build(parse_model("rbm"))
    model.load({part: torch.tensor(np.array(array, np.float32)) for part, array in arrays.items()})
    features, side = len(arrays["weights"]), math.isqrt(len(arrays["weights"]))
    shape = reader.options.size or ((side, side) if is_square_image(features) else None)
    if shape and math.prod(shape) != features:
        raise InvalidInput(f"The RBM has {features:,} visible units, which is not that size.", field="shape")
    reader.note(f"It was taken for a binary RBM with {features:,} visible and {model.hidden:,} hidden units.")
    record = DatasetRecord(
        id="unknown", name=name, rows=0, features=features, shape=shape, scale=(0, 1), dtype="uint8"
    )
    coder = Coder.fit(record, np.zeros((1, features), np.uint8), Data(scale="none"), model.coding)
    spec = parse_model({"type": "rbm", "hidden": model.hidden})
    trained = Trained(spec=spec, model=model, coder=coder, rows=0)
    trained.record = trained.describe("")
    return trained
