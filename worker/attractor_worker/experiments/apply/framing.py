"""Brings new pictures to the framing of the training pictures, and shows what the model then saw."""

from dataclasses import replace

import numpy as np
import torch

from attractor.specs.apply import Apply
from attractor_models.preprocessing.framing.reframing import Reframed
from attractor_models.restoration import frame_rows
from attractor_models.run import Array, Run
from attractor_models.trained import Trained
from attractor_worker.experiments.apply.new_rows import NewRows
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.pictures import Row, pictures
from attractor_worker.experiments.tables import by_columns


def framed(
    spec: Apply, action: str, trained: Trained, rows: NewRows, run: Run
) -> tuple[NewRows, Reframed | None]:
    if not (rows.conversion and trained.coder.record.shape and (spec.restore or spec.read.frame)):
        return rows, None
    aligns = action in ("recall", "search", "replay") and spec.restore and not spec.damage
    done = frame_rows(trained, rows.block, rows.conversion, rows.reader, run, aligns=aligns)
    return replace(rows, conversion=done.conversion, blank=done.blank, reframed=done.mends), done


def show(output: Output, done: Reframed | None, rows: NewRows) -> None:
    """Adds a figure of the first reframed pictures, and the array `seen` with all of the model's inputs."""
    if not (done and done.mends):
        return
    record, changed = done.conversion.like, list(done.mends)
    assert record.scale
    background, ink = record.scale

    def strip(label: str, x: Array, captions: list[str]) -> Row:
        levels = torch.tensor((x.astype(np.float32) - background) / (ink - background))
        return Row(label, levels.nan_to_num(), ~levels.isnan(), captions)

    shown, files = changed[: len(done.given)], rows.block.names
    captions = [files[row] if files else f"row {rows.index[row]}" for row in shown]
    strips = [strip("given", np.array(done.given), []), strip("seen", rows.known_values[shown], captions)]
    which = f"the first {len(shown)} of {len(changed):,}" if len(shown) < len(changed) else "each one"
    output.figures["framing"] = pictures(
        f"Reframed pictures, and what the model saw: {which}", strips, record, stacked=True
    )
    output.arrays["seen"] = rows.known_values
    mends = [", ".join(sorted(each)) for each in done.mends.values()]
    output.tables["framing"] = by_columns(
        "What was mended", {"row": rows.index[changed].tolist(), "mended": mends}
    )
