"""Recall from a user's own cues: what each became, and which stored pattern it is, if any."""

from itertools import compress

from torch import Tensor

from attractor.display.words import counted
from attractor.records.figure import Figure
from attractor.specs.apply import Apply
from attractor_models.preprocessing.layout import turned_shape
from attractor_models.restoration import cues_of, restore
from attractor_models.restoration.ranking import rank
from attractor_models.run import Cues, Run, take
from attractor_models.search import Ranking
from attractor_models.trained import Trained
from attractor_worker.data.arrays import Array
from attractor_worker.data.origins import Columns, Origins
from attractor_worker.data.readers.picture import SUFFIX
from attractor_worker.experiments.apply.files import add_patterns, png_names, png_zip
from attractor_worker.experiments.apply.matches import match_columns, match_origins, summarise
from attractor_worker.experiments.apply.new_rows import NewRows
from attractor_worker.experiments.apply.path import add_association, add_path
from attractor_worker.experiments.apply.search import add_best
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.pictures import Row
from attractor_worker.experiments.recall import figures

_SHOWN = 30


def run(spec: Apply, trained: Trained, rows: NewRows, run: Run) -> Output:
    coder, log = trained.coder, rows.reader
    cues = cues_of(rows.block, coder, log, run, spec.damage)
    # Matching needs the two best patterns, so asking for at least two saves it a second search.
    ranking = rank(trained, cues, max(2, spec.k), run.part("best", 0, 0)) if spec.k else None
    cues, matches, recall, watched, reached, restored, before, after = restore(
        trained,
        cues,
        log,
        run,
        clamp=spec.clamp,
        watch=spec.watch,
        is_trial=bool(spec.damage),
        matching=spec.restore,
    )
    count, columns, sources = len(cues.values), Columns(), Columns()
    output = Output(summary=f"Completed {counted(count, 'cue')}.", metrics={"cues": count})
    if matches:
        assert trained.patterns is not None and reached is not None
        columns |= match_columns(trained, trained.patterns, cues, matches, reached)
        sources = match_origins(trained, matches)
        summarise(output, matches.verdict, reached)
    output.tables["matches"] = rows.table("Each cue", columns | {"steps": recall.steps.tolist()} | sources)
    _add_rows(output, before, after, restored.cpu().numpy(), rows, trained)
    if ranking:
        add_best(output, trained, Ranking(*(part[:, : spec.k] for part in ranking)), rows)
    output.figures |= _side_by_side(trained, rows, cues, before, after, reached, columns)
    if watched.path is not None:
        first = take(cues, slice(watched.path.shape[1]))
        add_path(output, trained, watched, first, clamp=spec.clamp, is_reframed=0 in rows.reframed)
    elif spec.watch and trained.association != "auto":
        first, stage = take(cues, slice(1)), run.part("path", 1, 1)
        add_association(output, trained, first, stage, clamp=spec.clamp, is_reframed=0 in rows.reframed)
    return output


def _side_by_side(
    trained: Trained,
    rows: NewRows,
    cues: Cues,
    before: Tensor,
    after: Tensor,
    reached: Tensor | None,
    columns: Columns,
) -> dict[str, Figure]:
    """A figure with each cue and its name in the top row, and its recall and its match below."""
    succeeded = before.new_ones(len(before)).bool() if reached is None else reached
    shown, which = figures.failures_first(succeeded, _SHOWN)
    files, places = rows.block.names, shown.tolist()
    names = [SUFFIX.sub("", files[at]) if files else f"#{rows.index[at]}" for at in places]
    matches = [] if reached is None else [_caption(columns, at) for at in places]
    strips = [
        Row("cue", trained.coder.unit(before[shown]), take(cues, shown).known, names),
        Row("recalled", trained.answer_coder.unit(after[shown]), None, matches),
    ]
    title = f"Cues and their recall{which}"
    return figures.before_and_after("recall", title, strips, trained.coder, trained.answer_coder)


def _caption(columns: Columns, cue: int) -> str:
    match = SUFFIX.sub("", str(columns["match"][cue]))
    if columns["reached"][cue] or columns["verdict"][cue] == "none":
        return f"like {match}" if columns["verdict"][cue] == "similar" else match
    return f"missed {match}"


def _add_rows(
    output: Output, before: Tensor, after: Tensor, restored: Array, rows: NewRows, trained: Trained
) -> None:
    """The cues and their recall in the form that they came in: an array, a table, or picture files."""
    assert rows.conversion
    coder, record = trained.answer_coder, trained.answer_coder.record
    conversion = trained.answer_conversion(rows.conversion)
    output.arrays["cues"] = rows.conversion.undo(trained.coder.as_written(before))
    output.arrays["recalled"] = recalled = conversion.undo(coder.as_written(after))
    ids = Origins(ids=rows.origins.ids).columns().values()
    add_patterns(output, "recalled", recalled, record, *ids)
    if rows.block.pictures and rows.block.names and record.shape:
        names = compress(png_names(rows.block.names), restored)
        shape = turned_shape(record.shape) if conversion.transposed else record.shape
        white = max(record.scale) if trained.target_coder and record.scale else rows.block.white
        output.files["restored.zip"] = png_zip(names, recalled[restored], shape, white)
