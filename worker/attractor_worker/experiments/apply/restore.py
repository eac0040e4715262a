"""Recall from a user's own cues: what each became, and which stored pattern it is, if any."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from attractor.records.table import Cell
from attractor.specs.apply import Apply
from attractor_worker.data.coder import Coder
from attractor_worker.data.damage import corrupter
from attractor_worker.data.readers.base import counted
from attractor_worker.experiments.apply.blots import mark_blots
from attractor_worker.experiments.apply.files import add_patterns, as_written, png_names, png_zip
from attractor_worker.experiments.apply.new_rows import NewRows
from attractor_worker.experiments.apply.path import add_path, stored_names
from attractor_worker.experiments.apply.predict import by_columns
from attractor_worker.experiments.apply.shifts import align
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.pictures import Row, pictures
from attractor_worker.experiments.recall import figures, match, stored_patterns
from attractor_worker.experiments.recall.matching import Matches
from attractor_worker.experiments.recall.scoring import compare, filled
from attractor_worker.experiments.trained import Trained
from attractor_worker.models.products import product
from attractor_worker.models.protocols import Encoder, Ending, Recall
from attractor_worker.models.run import Cues, Run
from attractor_worker.models.settle import take

NO_MATCH = "no match"
_SCORES = 2**22


def run(spec: Apply, trained: Trained, rows: NewRows, run: Run) -> Output:
    coder, patterns = trained.coder, stored_patterns(trained)
    # A model that learns a distribution completes rows that it never stored. A memory does not.
    generalises = isinstance(trained.model, Encoder)
    cues = _cues(spec, coder, rows, run)
    if cues.known is None and patterns is not None and coder.record.shape and spec.clamp and not spec.damage:
        cues, marked = mark_blots(cues, patterns, coder, run.part("blots", 0, 0.2))
        if marked:
            rows.session.note(
                f"In {counted(marked, 'cue')}, a flat rectangle was taken for missing, since the rest is a "
                "stored pattern. `clamp` set to false takes every cue as it is."
            )
    if (
        rows.block.pictures
        and patterns is not None
        and coder.record.shape
        and not (spec.damage or generalises)
    ):
        cues, moved = align(cues, patterns, coder, run.part("shifts", 0.2, 0.3))
        if moved:
            rows.session.note(f"{counted(moved, 'picture')} fitted far better once moved by a few pixels.")
    recall, watched = _recall(spec, trained, cues, run.part("recall", 0.3, 0.8))
    count, before = len(cues.values), filled(cues, coder)
    output = Output(summary=f"Completed {counted(count, 'cue')}.", metrics={"cues": count})
    columns, restored = rows.identities(), torch.ones(count, dtype=torch.bool, device=run.device)
    if patterns is not None:
        matches = match(cues, patterns, coder, run.part("match", 0.8, 0.9))
        # A trial, or a watched cue, shows what the clamp itself does.
        if cues.known is not None and spec.clamp and not (spec.damage or spec.watch or generalises):
            recall = _released(trained, patterns, recall, matches, rows, run.part("release", 0.9, 1))
        found, matched = _judge(output, trained, patterns, cues, recall, matches), matches.matched
        columns |= found
        restored = restored if generalises else matched
    output.tables["matches"] = by_columns("Each cue", columns | {"steps": recall.steps.tolist()})
    if not restored.all():
        hint = "" if cues.known is not None else " If parts of a cue are missing, mark them with `unknown`."
        rows.session.warn(
            f"No stored pattern matches {counted(int((~restored).sum()), 'cue')}, which came back "
            f"unchanged.{hint}"
        )

    after = torch.where(restored[:, None], recall.states, before)
    assert rows.conversion
    output.arrays["cues"] = rows.conversion.undo(as_written(before, coder))
    output.arrays["recalled"] = rows.conversion.undo(as_written(after, coder))
    add_patterns(output, "recalled", output.arrays["recalled"], coder.record)
    if rows.block.pictures and rows.block.names and coder.record.shape:
        which = restored.cpu().numpy()
        names = np.array(png_names(rows.block.names), object)[which]
        shape = coder.record.shape[::-1] if rows.conversion.transposed else coder.record.shape
        output.files["restored.zip"] = png_zip(names, output.arrays["recalled"][which], shape)
    shown = slice(figures.SHOWN)
    captions = [str(cell) for cell in columns.get("match", [])[shown]]
    strips = [
        Row("cue", _as_seen(before[shown], coder), take(cues, shown).known),
        Row("recalled", _as_seen(after[shown], coder), None, captions),
    ]
    output.figures["recall"] = pictures("Cues and their recall", strips, coder.record.shape)
    if watched.path is not None:
        add_path(output, trained, patterns, watched, take(cues, slice(watched.path.shape[1])))
    return output


def _cues(spec: Apply, coder: Coder, rows: NewRows, run: Run) -> Cues:
    block = rows.block
    cues = Cues(coder.encode(block.x, run))
    if spec.damage:
        cues = corrupter(spec.damage, coder, run.device)(cues.values, run.part("damage").generator())
    unknown = np.isnan(block.x) if block.unknown is None else np.isnan(block.x) | block.unknown
    is_spins = coder.binarize and coder.record.scale == (-1, 1)
    if is_spins and (block.x == 0).any() and np.isin(block.x, (-1, 0, 1)).all():
        rows.session.note("Among values of -1 and +1, each 0 was taken as unknown.")
        unknown = unknown | (block.x == 0)
    if not unknown.any():
        if block.unknown is not None:
            rows.session.warn("No pixel was marked as unknown. Check the colour in `unknown`, or the mask.")
        return cues
    known = torch.tensor(~unknown[:, coder.source], device=run.device)
    known = known if cues.known is None else known & cues.known
    return Cues(cues.values * known, known)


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


def _reached(recall: Recall, patterns: Tensor, nearest: Tensor, coder: Coder) -> Tensor:
    return compare(recall.states, patterns, coder, nearest).same & (recall.endings != Ending.CYCLE)


def _released(
    trained: Trained, patterns: Tensor, recall: Recall, matches: Matches, rows: NewRows, run: Run
) -> Recall:
    """Known values can be wrong too, as a JPEG's fringe is. Let go of them, where that leads to the match."""
    stuck = (matches.matched & ~_reached(recall, patterns, matches.nearest, trained.coder)).nonzero()[:, 0]
    if not len(stuck):
        return recall
    free: Recall = trained.model.recall(Cues(recall.states[stuck]), run, clamp=False)
    arrived = _reached(free, patterns, matches.nearest[stuck], trained.coder)
    which = (stuck[arrived],)
    if count := int(arrived.sum()):
        rows.session.note(
            f"In {counted(count, 'cue')}, known values that differ from the match were mended too."
        )
    return replace(
        recall,
        states=recall.states.index_put(which, free.states[arrived]),
        endings=recall.endings.index_put(which, free.endings[arrived]),
        steps=recall.steps.index_put(which, free.steps[arrived], accumulate=True),
    )


def _judge(
    output: Output, trained: Trained, patterns: Tensor, cues: Cues, recall: Recall, matches: Matches
) -> dict[str, list[Cell]]:
    nearest, matched = matches
    distance, rival, rival_distance = _distances(cues, patterns, nearest, trained.coder)
    # Where nothing matches, the nearest pattern is itself the runner-up.
    rival, rival_distance = rival.where(matched, nearest), rival_distance.where(matched, distance)
    reached = _reached(recall, patterns, nearest, trained.coder)
    hits, names = matched.tolist(), stored_names(trained, nearest)
    columns: dict[str, list[Cell]] = {
        "match": [name if hit else NO_MATCH for name, hit in zip(names, hits, strict=True)]
    }
    if "row_classes" in trained.extras:
        classes, positions = trained.coder.record.classes, trained.extras["row_classes"][nearest].tolist()
        columns["label"] = [classes[at] if hit else None for at, hit in zip(positions, hits, strict=True)]
    columns["distance"] = distance.double().round(decimals=3).tolist()
    alone = len(patterns) == 1
    columns["runner_up"] = [None] * len(hits) if alone else list(stored_names(trained, rival))
    columns["runner_up_distance"] = (
        [None] * len(hits) if alone else rival_distance.double().round(decimals=3).tolist()
    )
    columns["reached"] = (reached & matched).tolist()

    exact, found = int((reached & matched).sum()), sum(hits)
    output.metrics |= {"matched": found, "no_match": len(hits) - found, "exact": exact}
    output.summary = (
        f"{found:,} of {counted(len(hits), 'cue')} matched a stored pattern, and recall reached it exactly "
        f"for {exact:,}."
    )
    output.notes.append(
        "`distance` is from the cue to the nearest stored pattern, on the known values: the sum of squared "
        "differences in full scales, which for binary patterns counts the pixels that differ."
    )
    if exact < found:
        output.notes.append(
            "Where `reached` is false, recall ended elsewhere than on the match. One weight matrix blends "
            "similar patterns, most of all under `hebb`; a `dense` memory keeps them apart."
        )
    return columns


def _distances(cues: Cues, patterns: Tensor, nearest: Tensor, coder: Coder) -> tuple[Tensor, Tensor, Tensor]:
    """To the nearest pattern; and the next nearest, with the distance to it."""
    memories, parts, size = coder.unit(patterns), [], max(1, _SCORES // len(patterns))
    squares = memories.square()
    for start in range(0, len(nearest), size):
        part, own = take(cues, slice(start, start + size)), nearest[start : start + size]
        known = torch.ones_like(part.values) if part.known is None else part.known.float()
        levels = coder.unit(part.values) * known
        further = product(known, squares) - 2 * product(levels, memories)
        rival = further.scatter_(1, own[:, None], torch.inf).argmin(1)
        first, second = (((levels - memories[which]) * known).square().sum(1) for which in (own, rival))
        parts.append((first, rival, second))
    distance, rival, rival_distance = map(torch.cat, zip(*parts, strict=True))
    return distance, rival, rival_distance


def _as_seen(coded: Tensor, coder: Coder) -> Tensor:
    """Figures draw 0 as black, so dark ink is turned round."""
    background, ink = coder.record.scale or (0, 1)
    return coder.unit(coded) if background < ink else 1 - coder.unit(coded)
