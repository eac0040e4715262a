"""An uploaded model file. It is untrusted: no code is in it, and its parts must agree before it is kept."""

import json
import math
import re

import numpy as np
import safetensors
import torch
from pydantic import TypeAdapter

from attractor.checksums import Damaged
from attractor.errors import InvalidInput
from attractor.plan.imports import MOST_FEATURES
from attractor.records.base import FORMAT
from attractor.records.dataset import DatasetRecord
from attractor.records.model import ModelRecord
from attractor.specs.base import Name
from attractor.specs.data import Data
from attractor.specs.parse import parse_model
from attractor_models.preprocessing.coder import Coder
from attractor_models.protocols import Classifier, Encoder
from attractor_models.registry import build
from attractor_models.run import Cues, Run
from attractor_worker.data.intake.columns import is_square_image
from attractor_worker.data.intake.sources import Source
from attractor_worker.data.readers import npy
from attractor_worker.data.readers.base import File, Reader, some, unreadable
from attractor_worker.data.readers.sniff import refuse_placeholders, zip_format
from attractor_worker.experiments.classify import predict
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.trained import Trained, require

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
        trained = _saved(file)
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


def _saved(file: File) -> Trained:
    try:
        with safetensors.safe_open(file.path, "pt") as content:
            metadata = content.metadata() or {}
    except (safetensors.SafetensorError, OSError) as error:
        raise unreadable(file.name, "safetensors", error) from None
    if "record" not in metadata:
        raise InvalidInput(f"{file.name!r} holds tensors, but no model of attractor's. {_WANTED}")
    if metadata.get("format") not in [str(known) for known in range(1, FORMAT + 1)]:
        raise InvalidInput(
            f"{file.name!r} has format {some([metadata.get('format')])}, and this version reads "
            f"up to {FORMAT}. Upgrade attractor."
        )
    try:
        _check_record(ModelRecord.model_validate(json.loads(metadata["record"])))
        trained = Trained.load(file.path, torch.device("cpu"))
        trained.check()
        _try_out(trained)
    except MemoryError:
        raise
    except Damaged as damage:
        raise InvalidInput(
            f"{file.name!r} is damaged: {damage.fault}. Save or download the model again."
        ) from None
    except Exception as error:  # Whatever a forged or damaged file makes the model's own code raise.
        cause = f"{type(error).__name__}: {str(error)[:300]}"
        raise InvalidInput(
            f"The parts of {file.name!r} do not fit together ({cause}). Save the model again."
        ) from None
    return trained


def _check_record(record: ModelRecord) -> None:
    data = record.data
    TypeAdapter(Name | None).validate_python(record.name)
    require(re.fullmatch(r"[\w-]{1,64}", data.id, re.ASCII), "its data set's id is not one")
    require(0 < data.features <= MOST_FEATURES and record.rows >= 0, "its sizes are out of range")
    shape = data.shape or (1, data.features)
    require(min(shape) > 0 and math.prod(shape) == data.features, "its image size is wrong")
    require(not data.pixels or math.prod(data.pixels) == data.features, "its pictures' axes are wrong")
    require(not data.columns or len(data.columns) == data.features, "its columns are miscounted")
    require(not data.scale or data.scale[0] != data.scale[1], "its scale is empty")
    require(np.dtype(data.dtype).kind in "biuf", "its number type is not one")


def _try_out(trained: Trained) -> None:
    row, model = np.zeros((1, trained.coder.record.features)), trained.model
    if isinstance(model, Classifier):
        require(0 <= predict(trained, row, Run())[0] < len(trained.classes), "it predicts no class")
        return
    coded = trained.coder.encode(row, Run())
    if isinstance(model, Encoder):
        require(model.decode(model.encode(coded)).shape == coded.shape, "it decodes to another width")
    else:
        recalled = model.recall(Cues(coded), Run(), clamp=False).states
        require(recalled.shape == coded.shape, "it recalls another width")
