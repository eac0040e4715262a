"""Recall from a user's own cues: what each became, and which stored pattern it is, if any."""

from itertools import compress

from torch import Tensor

from attractor.specs.apply import Apply
from attractor_models.preprocessing.coder import Coder
from attractor_models.preprocessing.layout import turned_shape
from attractor_models.restoration import cues_of, restore
from attractor_models.run import Run, take
from attractor_models.trained import Trained
from attractor_worker.data.arrays import Array
from attractor_worker.data.origins import Columns
from attractor_worker.data.readers.base import counted
from attractor_worker.experiments.apply.files import add_patterns, png_names, png_zip
from attractor_worker.experiments.apply.matches import match_columns, match_origins, summarise
from attractor_worker.experiments.apply.new_rows import NewRows
from attractor_worker.experiments.apply.path import add_path
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.pictures import Row, pictures
from attractor_worker.experiments.recall import figures


def run(spec: Apply, trained: Trained, rows: NewRows, run: Run) -> Output:
    coder, log = trained.coder, rows.reader
    cues = cues_of(rows.block, coder, log, run, spec.damage)
    cues, matches, recall, watched, reached, restored, before, after = restore(
        trained, cues, log, run, clamp=spec.clamp, watch=spec.watch, is_trial=bool(spec.damage)
    )
    count, columns, sources = len(cues.values), Columns(), Columns()
    output = Output(summary=f"Completed {counted(count, 'cue')}.", metrics={"cues": count})
    if matches:
        assert trained.patterns is not None and reached is not None
        columns |= match_columns(trained, trained.patterns, cues, matches, reached)
        sources = match_origins(trained, matches)
        summarise(output, matches.matched, reached)
    output.tables["matches"] = rows.table("Each cue", columns | {"steps": recall.steps.tolist()} | sources)
    _add_rows(output, before, after, restored.cpu().numpy(), rows, coder)
    shown = slice(figures.SHOWN)
    captions = [str(cell) for cell in columns.get("match", [])[shown]]
    strips = [
        Row("cue", coder.unit(before[shown]), take(cues, shown).known),
        Row("recalled", coder.unit(after[shown]), None, captions),
    ]
    output.figures["recall"] = pictures("Cues and their recall", strips, coder.record)
    if watched.path is not None:
        add_path(output, trained, watched, take(cues, slice(watched.path.shape[1])))
    return output


def _add_rows(
    output: Output, before: Tensor, after: Tensor, restored: Array, rows: NewRows, coder: Coder
) -> None:
    """The cues and their recall in the form that they came in: an array, a table, or picture files."""
    assert rows.conversion
    output.arrays["cues"] = rows.conversion.undo(coder.as_written(before))
    output.arrays["recalled"] = recalled = rows.conversion.undo(coder.as_written(after))
    add_patterns(output, "recalled", recalled, coder.record)
    if rows.block.pictures and rows.block.names and coder.record.shape:
        names = compress(png_names(rows.block.names), restored)
        shape = turned_shape(coder.record.shape) if rows.conversion.transposed else coder.record.shape
        output.files["restored.zip"] = png_zip(names, recalled[restored], shape, rows.block.white)
