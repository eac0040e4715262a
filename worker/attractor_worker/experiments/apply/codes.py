"""Encoding, decoding and sampling."""

import numpy as np
import torch
from torch import Tensor

from attractor.errors import InvalidInput
from attractor.specs.base import Sizes
from attractor_models.accel.threads import slices
from attractor_models.protocols import Gallery
from attractor_models.run import Run
from attractor_worker.data.readers.base import counted
from attractor_worker.experiments.apply.files import add_patterns, as_written
from attractor_worker.experiments.apply.new_rows import NewRows
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.pictures import gallery
from attractor_worker.experiments.trained import Trained

_VALUES = 2**22  # Of rows and of their codes, at a time.


def encode(trained: Trained, rows: NewRows, run: Run) -> Output:
    x, coder, codes = rows.known_values, trained.coder, np.empty((0, 0))
    planned_size = trained.spec.code_size(Sizes(rows=trained.rows, features=coder.width))
    for part in slices(len(x), max(1, _VALUES // max(coder.width, planned_size))):
        run.progress(part.start / len(x), "Encoding")
        coded = trained.model.encode(coder.encode(x[part], run)).cpu().numpy()
        codes = codes if part.start else np.empty((len(x), coded.shape[1]), coded.dtype)
        codes[part] = coded
    return Output(
        summary=f"Encoded {counted(len(x), 'row')} as {counted(codes.shape[1], 'number')} each.",
        metrics={"rows": len(x), "code_size": codes.shape[1]},
        tables={"rows": rows.table("The row of each code", {})} if rows.origins.is_known else {},
        arrays={"codes": codes},
    )


def decode(trained: Trained, rows: NewRows, run: Run) -> Output:
    size = trained.model.encode(torch.zeros(1, trained.coder.width, device=run.device)).shape[1]
    codes = rows.block.x.reshape(1, -1) if rows.block.x.shape == (size, 1) else rows.block.x
    if codes.shape[1] != size or np.isnan(codes).any():
        raise InvalidInput(
            f"This model's codes are {size:,} numbers without gaps, and these rows have {codes.shape[1]:,}."
        )
    patterns = trained.model.decode(torch.tensor(codes.astype(np.float32), device=run.device))
    return _patterns(f"Decoded {counted(len(codes), 'row')}.", "decoded", patterns, trained)


def sample(trained: Trained, count: int, run: Run) -> Output:
    return _patterns(
        f"Drew {counted(count, 'sample')}.", "samples", trained.model.sample(count, run), trained
    )


def _patterns(summary: str, name: str, coded: Tensor, trained: Trained) -> Output:
    output = Output(
        summary=summary, metrics={"rows": len(coded)}, arrays={name: as_written(coded, trained.coder)}
    )
    output.figures[name] = gallery(Gallery(name.capitalize(), coded), trained.coder)
    add_patterns(output, name, output.arrays[name], trained.coder.record)
    return output
