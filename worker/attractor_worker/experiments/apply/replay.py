"""A saved sequence, played on from some cues or from one of its own elements."""

import torch

from attractor import machine
from attractor.display.words import counted
from attractor.plan.work import check_memory
from attractor.specs.apply import Apply
from attractor_models.restoration import cues_of
from attractor_models.restoration.replay import as_given, cue_at, steps_left
from attractor_models.run import Run
from attractor_models.trained import Trained
from attractor_worker.experiments.apply.new_rows import NewRows
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.pictures import Row, part_of, patterns
from attractor_worker.experiments.recall.figures import SHOWN

_FRAME_BYTES = 24  # For each value: coded, decoded and in the user's own type.


def run(spec: Apply, trained: Trained, rows: NewRows | None, run: Run) -> Output:
    coder = trained.coder
    cues = (
        cues_of(rows.block, coder, rows.reader, run, spec.damage)
        if rows
        else cue_at(trained, spec.start or 0)
    )
    count, length = len(cues.values), spec.length or steps_left(trained, cues, run.part("find", 0, 0))
    check_memory(_FRAME_BYTES * count * length * coder.width, machine.memory())
    frames = trained.model.replay(cues, length, run, clamp=spec.clamp)
    output = Output(
        summary=f"Replayed {counted(length, 'step')} from {counted(count, 'cue')}.",
        metrics={"cues": count, "length": length},
    )
    output.arrays["replay"] = as_given(frames, coder.as_written, rows.conversion if rows else None)
    captions = ["cue", *(f"step {step}" for step in range(1, min(length + 1, SHOWN)))]
    paths = torch.cat([coder.filled(cues)[:4, None], frames[:4, : SHOWN - 1]], 1)
    strips = [Row(f"cue {at}", coder.unit(path), None, captions) for at, path in enumerate(paths)]
    title = "The first steps of the replay" + part_of(len(strips), count, "cues")
    output.figures["replay"] = patterns(title, strips, coder)
    return output
