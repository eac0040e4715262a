"""Recall from a user's own cues: what each became, and which stored pattern it is, if any."""

from dataclasses import replace
from itertools import compress

import numpy as np
import torch
from torch import Tensor

from attractor.specs.apply import Apply
from attractor_models.preprocessing.coder import Coder
from attractor_models.preprocessing.damage import corrupter
from attractor_models.protocols import Encoder, Recall
from attractor_models.run import Cues, Run, take
from attractor_worker.data.arrays import Array
from attractor_worker.data.origins import Columns
from attractor_worker.data.readers.base import counted
from attractor_worker.experiments.apply.blots import mark_blots
from attractor_worker.experiments.apply.files import add_patterns, as_written, png_names, png_zip
from attractor_worker.experiments.apply.matcher import Matcher, Matches
from attractor_worker.experiments.apply.matches import has_reached, match_columns, match_origins, summarise
from attractor_worker.experiments.apply.new_rows import NewRows
from attractor_worker.experiments.apply.path import add_path
from attractor_worker.experiments.apply.shifts import align
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.pictures import Row, pictures
from attractor_worker.experiments.recall import figures
from attractor_worker.experiments.recall.scoring import filled
from attractor_worker.experiments.trained import Trained


def run(spec: Apply, trained: Trained, rows: NewRows, run: Run) -> Output:
    coder, search = trained.coder, trained.search
    # A model that learns a distribution completes rows that it never stored. A memory does not.
    generalises = isinstance(trained.model, Encoder)
    cues, matches = _cues(spec, coder, rows, run), None
    if search:
        cues, matches = _matched(
            spec, cues, Matcher(search, coder), rows, generalises, run.part("match", 0, 0.5)
        )
    recall, watched = _recall(spec, trained, cues, run.part("recall", 0.5, 0.9))

    count, columns = len(cues.values), Columns()
    output = Output(summary=f"Completed {counted(count, 'cue')}.", metrics={"cues": count})
    sources = Columns()
    restored = torch.ones(count, dtype=torch.bool, device=run.device)
    if search and matches:
        patterns = search.rows
        # A trial, or a watched cue, shows what the clamp itself does.
        if cues.known is not None and spec.clamp and not (spec.damage or spec.watch or generalises):
            recall = _released(trained, patterns, recall, matches, rows, run.part("release", 0.9, 1))
        reached = matches.matched & has_reached(recall, patterns, matches.nearest, coder)
        columns |= match_columns(trained, patterns, cues, matches, reached)
        sources = match_origins(trained, matches)
        summarise(output, matches.matched, reached)
        restored = restored if generalises else matches.matched
    output.tables["matches"] = rows.table("Each cue", columns | {"steps": recall.steps.tolist()} | sources)
    if strangers := int((~restored).sum()):
        hint = "" if cues.known is not None else " If parts of a cue are missing, mark them with `unknown`."
        rows.reader.warn(
            f"No stored pattern matches {counted(strangers, 'cue')}, which came back unchanged.{hint}"
        )

    before = filled(cues, coder)
    after = torch.where(restored[:, None], recall.states, before)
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
    output.arrays["cues"] = rows.conversion.undo(as_written(before, coder))
    output.arrays["recalled"] = recalled = rows.conversion.undo(as_written(after, coder))
    add_patterns(output, "recalled", recalled, coder.record)
    if rows.block.pictures and rows.block.names and coder.record.shape:
        names = compress(png_names(rows.block.names), restored)
        shape = coder.record.shape[::-1] if rows.conversion.transposed else coder.record.shape
        output.files["restored.zip"] = png_zip(names, recalled[restored], shape)


def _cues(spec: Apply, coder: Coder, rows: NewRows, run: Run) -> Cues:
    block = rows.block
    cues = Cues(coder.encode(block.x, run))
    if spec.damage:
        cues = corrupter(spec.damage, coder, run.device)(cues.values, run.part("damage").generator())
    unknown = np.isnan(block.x) if block.unknown is None else np.isnan(block.x) | block.unknown
    is_spins = coder.binarize and coder.record.scale == (-1, 1)
    if is_spins and (block.x == 0).any() and np.isin(block.x, (-1, 0, 1)).all():
        rows.reader.note("Among values of -1 and +1, each 0 was taken as unknown.")
        unknown = unknown | (block.x == 0)
    if not unknown.any():
        if block.unknown is not None:
            rows.reader.warn("No pixel was marked as unknown. Check the colour in `unknown`, or the mask.")
        return cues
    known = torch.tensor(~unknown[:, coder.source], device=run.device)
    known = known if cues.known is None else known & cues.known
    return Cues(cues.values * known, known)


def _matched(
    spec: Apply, cues: Cues, matcher: Matcher, rows: NewRows, generalises: bool, run: Run
) -> tuple[Cues, Matches]:
    """The cues, with blots marked and pictures centred where that makes them match, and their matches."""
    matches = matcher.match(cues, run.part("as given", 0, 0.3))
    if matcher.coder.record.shape and not spec.damage:
        if cues.known is None and spec.clamp:
            cues, matches = mark_blots(cues, matches, matcher, rows.reader, run.part("blots", 0.3, 0.8))
        if rows.block.pictures and not generalises:
            cues, matches = align(cues, matches, matcher, rows.reader, run.part("shifts", 0.8, 1))
    return cues, matches


def _recall(spec: Apply, trained: Trained, cues: Cues, run: Run) -> tuple[Recall, Recall]:
    """The recall of all cues, and that of the watched ones. A cue with nothing unknown is never clamped."""
    watch = min(spec.watch, len(cues.values))
    recall: Recall = trained.model.recall(cues, run.part("all", 0, 0.9), clamp=spec.clamp, watch=watch)
    if cues.known is None or not spec.clamp or not (whole := cues.known.all(1)).any():
        return recall, recall
    free: Recall = trained.model.recall(Cues(cues.values[whole]), run.part("whole", 0.9, 1), clamp=False)
    merged = {
        name: getattr(recall, name).index_put((whole,), getattr(free, name))
        for name in ("states", "endings", "steps")
    }
    return replace(recall, **merged), recall


def _released(
    trained: Trained, patterns: Tensor, recall: Recall, matches: Matches, rows: NewRows, run: Run
) -> Recall:
    """Known values can be wrong too, as a JPEG's fringe is. Let go of them, where that leads to the match."""
    stuck = (matches.matched & ~has_reached(recall, patterns, matches.nearest, trained.coder)).nonzero()[:, 0]
    if not len(stuck):
        return recall
    free: Recall = trained.model.recall(Cues(recall.states[stuck]), run, clamp=False)
    arrived = has_reached(free, patterns, matches.nearest[stuck], trained.coder)
    which = (stuck[arrived],)
    if count := int(arrived.sum()):
        rows.reader.note(
            f"In {counted(count, 'cue')}, known values that differ from the match were mended too."
        )
    return replace(
        recall,
        states=recall.states.index_put(which, free.states[arrived]),
        endings=recall.endings.index_put(which, free.endings[arrived]),
        steps=recall.steps.index_put(which, free.steps[arrived], accumulate=True),
    )
