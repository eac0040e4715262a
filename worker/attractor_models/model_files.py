"""Models as safetensors files, which hold no code.

`save_model` and `load_model` serve the service's own store. `write_model` and `read_model` serve the user's
files, which may come from anywhere and are therefore checked in full.
"""

import math
import re
import secrets
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from pydantic import TypeAdapter

from attractor import checksums
from attractor.display.words import some
from attractor.errors import DataWarning, InvalidInput
from attractor.records.base import FORMAT, Label
from attractor.records.model import ModelRecord
from attractor.records.result import Metrics
from attractor.specs.base import Name
from attractor.specs.registry import require_plugins
from attractor_models.consistency import check, require
from attractor_models.protocols import Classifier, Encoder
from attractor_models.registry import definitions
from attractor_models.run import Cues, Run, State
from attractor_models.trained import Trained

_REMEDY = "It may be a failed download. Save or download the model again."


def save_state(state: State, path: Path, **metadata: str) -> None:
    tensors, seen = {}, set()
    for name, tensor in state.items():
        tensor = tensor.detach().cpu().contiguous()
        storage = tensor.untyped_storage()
        # safetensors refuses tensors that share memory.
        tensors[name] = tensor.clone() if storage.data_ptr() in seen else tensor
        seen.add(storage.data_ptr())
    safetensors.torch.save_file(
        tensors, path, metadata={"format": str(FORMAT), **metadata, **checksums.UNSEALED}
    )
    checksums.seal(path)


def save_model(trained: Trained, path: Path, record: ModelRecord) -> None:
    save_state(trained.tensors(), path, record=record.model_dump_json())


def load_model(path: Path, device: torch.device) -> Trained:
    """Raises Damaged. A file of format 1 has no checksum, so its parts are checked against each other."""
    if checksums.verify(path):
        return _assemble(path, device)
    with _as_damage(path):
        check(trained := _assemble(path, device))
    return trained


def _assemble(path: Path, device: torch.device) -> Trained:
    record = ModelRecord.model_validate_json(checksums.metadata(path)["record"])
    require_plugins(record.plugins)
    names = "spec", "features", "data", "rows", "classes", "association"
    described = {name: getattr(record, name) for name in names}
    return Trained.assemble(safetensors.torch.load_file(path), device, **described, record=record)


def write_model(trained: Trained, path: Path, metrics: Metrics) -> Path:
    """Write a user's model file. An existing file is replaced only once the new one is complete."""
    if strange := [label for label in trained.classes if not isinstance(label, Label)]:
        raise InvalidInput(f"A file holds labels that are numbers or text, and not {some(strange)}.")
    _check_plugin_names(trained)
    finite = {name: value for name, value in metrics.items() if math.isfinite(value)}
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        save_model(trained, draft, trained.record or trained.describe("", metrics=finite))
        return draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _check_plugin_names(trained: Trained) -> None:
    """A file holds no code, so the name of each plug-in must lead back to it."""
    for used in trained.plugins:
        name, current = used.offer.name, definitions().get(used.offer.name)
        if name == "<lambda>":
            raise InvalidInput(
                "A file holds only a function's name, and a lambda has none. Define it with `def`.",
                field=used.offer.role,
            )
        if current and current.key != used.key and current.code is not used.code:
            message = (
                f"The file holds only the name {name!r}, which now stands for another definition than the "
                "model was fitted with. It may answer differently once loaded, so fit it again."
            )
            warnings.warn(message, DataWarning, stacklevel=4)


def read_model(path: Path, device: torch.device, name: str | None = None) -> Trained:
    """Check a user's model file, and try the model on one row. Messages refer to the file as `name`."""
    name = name or str(path)
    try:
        metadata = checksums.metadata(path)
    except checksums.Damaged:
        raise InvalidInput(f"{name!r} is not a model file, or is damaged. {_REMEDY}") from None
    if "record" not in metadata:
        raise InvalidInput(
            f"{name!r} holds tensors, but no model of attractor's. Give a file that `save` wrote."
        )
    if metadata.get("format") not in [str(known) for known in range(1, FORMAT + 1)]:
        raise InvalidInput(
            f"{name!r} has format {some([metadata.get('format')])}, and this version reads "
            f"up to {FORMAT}. Upgrade attractor."
        )
    try:
        with _as_damage(path):
            _check_record(record := ModelRecord.model_validate_json(metadata["record"]))
        require_plugins(record.plugins)
        checksums.verify(path)
        with _as_damage(path):
            check(trained := _assemble(path, device))
            _try_out(trained, Run(device=device))
    except checksums.Damaged as damage:
        raise InvalidInput(f"{name!r} is damaged: {damage.fault}. {_REMEDY}") from None
    return trained


@contextmanager
def _as_damage(path: Path) -> Iterator[None]:
    """A forged or damaged file can make the model's own code raise any exception."""
    try:
        yield
    except (MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error)[:300]}"
        raise checksums.Damaged(path, f"its parts do not fit together ({cause})") from None


def _check_record(record: ModelRecord) -> None:
    data = record.data
    TypeAdapter(Name | None).validate_python(record.name)
    require(re.fullmatch(r"[\w-]{1,64}", data.id, re.ASCII), "its data set's id is not one")
    require(data.features > 0 and record.rows >= 0, "its sizes are out of range")
    shape = data.shape or (1, data.features)
    require(
        min(shape) > 0 and math.prod(shape) == data.features and shape[2:] in ((), (3,)),
        "its image size is wrong",
    )
    require(not data.pixels or math.prod(data.pixels) == data.features, "its pictures' axes are wrong")
    require(not data.columns or len(data.columns) == data.features, "its columns are miscounted")
    require(not data.scale or data.scale[0] != data.scale[1], "its scale is empty")
    require(np.dtype(data.dtype).kind in "biuf", "its number type is not one")


def _try_out(trained: Trained, run: Run) -> None:
    row, model = np.zeros((1, trained.coder.record.features)), trained.model
    if isinstance(model, Classifier):
        require(0 <= trained.predict(row, run)[0] < len(trained.classes), "it predicts no class")
        return
    coded = trained.coder.encode(row, run)
    if isinstance(model, Encoder):
        require(model.decode(model.encode(coded)).shape == coded.shape, "it decodes to another width")
    else:
        recalled = model.recall(Cues(coded), run, clamp=False).states
        require(recalled.shape == (1, trained.answer_coder.width), "it recalls another width")
