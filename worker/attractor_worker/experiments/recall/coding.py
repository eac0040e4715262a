"""How a recall job scales its rows and their targets."""

import numpy as np
import torch
from torch import Tensor

from attractor.specs.data import Data
from attractor.specs.recall import Recall
from attractor_models.building import coder_for
from attractor_models.preprocessing.coder import Coder
from attractor_models.protocols import Coding, Memory
from attractor_models.run import Run
from attractor_worker.data.arrays import Array
from attractor_worker.data.selection import Selection

# A row whose length is this close to 1 was normalised and then rounded, perhaps to half precision.
_UNIT = 5e-3
_LARGE = 1 << 26  # Bytes of rows, from which a second copy is worth avoiding.


def keeps_directions(spec: Recall, selection: Selection) -> bool:
    """Whether `auto` leaves a table as it is: its rows are embeddings, or are compared by their cosines."""
    record, sample = selection.record, selection.train.x[:256]
    if spec.data.scale != "auto" or record.has_pixels or record.width != record.features:
        return False
    if spec.model.needs_directions():
        return True
    return not record.scale and bool((np.abs(np.linalg.norm(sample, axis=1) - 1) < _UNIT).all())


def fit_coder(spec: Recall, selection: Selection, model: Memory) -> Coder:
    data = spec.data.model_copy(update={"scale": "none"}) if keeps_directions(spec, selection) else spec.data
    coder = coder_for(model, selection.record, selection.train.x, data)
    needs_origin = spec.model.needs_directions() and data.scale == "none" and coder.coding == "real"
    return coder.uncentred() if needs_origin or _centring_loses_targets(spec, selection, coder) else coder


def _centring_loses_targets(spec: Recall, selection: Selection, coder: Coder) -> bool:
    """Centred keys sum to zero, and so do a linear memory's answers to them, whatever the targets' sum is.

    With more keys than values, no answer is exact. Centring then suits targets that are centred too.
    """
    if spec.association == "auto" or not spec.model.answers_linearly() or selection.record.has_pixels:
        return False
    targets = selection.record.targets if spec.association == "pairs" else None
    return len(selection.train.x) <= coder.width or bool(targets and targets.has_pixels)


def coded_targets(spec: Recall, selection: Selection, coding: Coding, run: Run) -> tuple[Coder, Tensor]:
    assert selection.record.targets and selection.arrays and selection.arrays.targets is not None
    x = selection.arrays.targets[selection.train.index]
    coder = Coder.fit(selection.record.targets, x, Data(scale=spec.data.scale), coding)
    return coder, coder.encode(x, run)


def coded(coder: Coder, x: Array, run: Run) -> Tensor:
    """Like `coder.encode`, but a large array that needs no change is used without a copy."""
    if run.device.type == "cpu" and x.nbytes >= _LARGE and x.flags.writeable and changes_nothing(coder, x):
        return torch.from_numpy(x)
    return coder.encode(x, run)


def changes_nothing(coder: Coder, x: Array) -> bool:
    is_plain = coder.coding == "real" and not coder.binarize and (coder.category < 0).all()
    is_unscaled = is_plain and not coder.offset.any() and (coder.factor == 1).all()
    return bool(is_unscaled and x.dtype == np.float32 and not np.isnan(x.min()))
