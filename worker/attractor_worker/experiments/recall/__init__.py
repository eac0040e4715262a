"""The recall job: store patterns, damage them, recall them, and judge the result beside two baselines."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from attractor.records.base import Label
from attractor.records.result import Metrics
from attractor.records.table import Table
from attractor.specs.recall import Recall
from attractor_worker.data.arrays import Array
from attractor_worker.data.coder import Coder
from attractor_worker.data.selection import Rows
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.pictures import Row
from attractor_worker.experiments.recall import figures
from attractor_worker.experiments.recall.attempt import Attempt, attempt
from attractor_worker.experiments.recall.diagnosis import diagnose
from attractor_worker.experiments.recall.matching import match, stored_patterns
from attractor_worker.experiments.recall.scoring import OUTCOMES, RIGHT, compare, filled, outcomes
from attractor_worker.experiments.trained import Trained
from attractor_worker.models.run import Cues, Run
from attractor_worker.models.settle import take

__all__ = ["match", "run", "stored_patterns"]

_FOLLOWED = 2048  # Up to so many memories, a path is compared with every one.


def run(spec: Recall, context: Context) -> Output:
    selection = context.select(spec.data, split=spec.cues == "test")
    run = context.run
    tried = attempt(spec, selection, replace(context, run=run.part("attempt", 0, 0.8)))
    unseen = spec.cues == "test"
    with context.timed("judge"):
        stable = tried.stable(run.part("stability", 0.8, 0.88))
        baselines = _baselines(tried, run.part("baselines", 0.88, 0.94))
        sources = None if unseen else tried.sources
        judging = run.part("outcomes", 0.94, 0.96)
        kinds, nearest = outcomes(tried.recall, tried.exact, sources, tried.search, tried.coder, judging)

    counts = kinds.bincount(minlength=len(OUTCOMES)).tolist()
    metrics: Metrics = {"cues": len(kinds), **tried.comparison.metrics(), "exact": counts[RIGHT]}
    metrics |= {"stored": len(tried.patterns), "stable": int(stable.sum())}
    metrics |= {name.replace(" ", "_"): count for name, count in zip(OUTCOMES[1:], counts[1:], strict=True)}
    metrics["steps"] = float(tried.recall.steps.double().mean())
    output = Output(summary=_summary(metrics, baselines, unseen), metrics=metrics, baselines=baselines)
    output.notes += selection.notes
    if len(stable) < len(tried.patterns):
        output.notes.append(f"`stable` counts among the first {len(stable):,} stored patterns.")
    if getattr(spec.model, "temperature", 0):
        output.notes.append(
            "At a temperature the last state is a sample, so judge by `overlap`, not `exact`."
        )
    if len(tried.patterns) > 1 and torch.equal(tried.patterns[1:], tried.patterns[:-1]):
        output.notes.append(
            "All the stored patterns are the same once coded, so recalling them shows nothing."
        )

    with context.timed("describe"):
        output.add_report(tried.model.report(), tried.coder)
        _add_cues(output, tried, kinds, nearest)
        _add_path(output, tried, nearest)
        output.model = _trained(tried)
    if spec.explain and not unseen and counts[RIGHT] < len(kinds):
        with context.timed("explain"):
            # Under the attempt's own name, a remedy draws the cues that a job with its changes would.
            output.diagnosis = diagnose(
                tried, stable, replace(run.part("attempt", 0.96, 0.96), checkpoints=None)
            )
    return output


def _baselines(tried: Attempt, run: Run) -> dict[str, Metrics]:
    """The cue left as it is, and the nearest stored pattern put through the same clamp as the model."""
    cues, coder = tried.cues, tried.coder
    untouched = compare(filled(cues, coder), tried.originals, coder, tried.sources)
    nearest = tried.search.nearest(cues, run)
    # Where the search found the cue's own pattern, there is nothing to compare.
    other = (nearest != tried.sources) | (tried.spec.cues == "test")
    answers = tried.patterns.index_select(0, nearest[other])
    if tried.spec.clamp and cues.known is not None:
        answers = torch.where(cues.known[other], cues.values[other], answers)
    found = compare(answers, tried.originals, coder, tried.sources[other])
    own = len(nearest) - len(answers)
    return {
        "cue": untouched.metrics(),
        "nearest": {
            "exact": own + int(found.same.sum()),
            "overlap": (own + float(found.overlap.double().sum())) / len(nearest),
            "squared_error": float(found.squared_error.double().sum()) / len(nearest),
        },
    }


def _summary(metrics: Metrics, baselines: dict[str, Metrics], unseen: bool) -> str:
    cue, nearest = baselines["cue"], baselines["nearest"]
    if unseen:
        return (
            f"Completed {metrics['cues']:,} unseen cues with a mean overlap of {metrics['overlap']:.3f}; the "
            f"nearest stored pattern gives {nearest['overlap']:.3f}, and the cue alone {cue['overlap']:.3f}."
        )
    return (
        f"Recalled {metrics['exact']:,} of {metrics['cues']:,} cues exactly; the nearest stored pattern gives "
        f"{nearest['exact']:,}, and the cue alone {cue['exact']:,}."
    )


def _add_cues(output: Output, tried: Attempt, kinds: Tensor, nearest: Tensor) -> None:
    """The table, arrays and pictures of what became of each cue."""
    selection, coder, cues, states = tried.selection, tried.coder, tried.cues, tried.recall.states
    unseen = tried.spec.cues == "test"
    rows = selection.test if unseen and selection.test else selection.train
    sources, ends = tried.sources.cpu().numpy(), nearest.cpu().numpy()
    names = [OUTCOMES[kind] for kind in kinds.tolist()]
    columns: dict[str, list[Label]] = {
        "cue": list(range(len(names))),
        "row": rows.index[sources].tolist(),
        "outcome": list(names),
        "steps": tried.recall.steps.tolist(),
        "overlap": list(tried.comparison.overlap.double().round(decimals=6).tolist()),
        "nearest_row": selection.train.index[ends].tolist(),
    }
    if rows.y is not None and selection.train.y is not None:
        columns["label"] = [selection.classes[y] for y in rows.y[sources].tolist()]
        columns["nearest_label"] = [selection.classes[y] for y in selection.train.y[ends].tolist()]
        output.metrics["same_class"] = int((rows.y[sources] == selection.train.y[ends]).sum())
    cells = list(map(list, zip(*columns.values(), strict=True)))
    output.tables["outcomes"] = Table.model_construct(title="Each cue", columns=list(columns), rows=cells)

    as_read = not coder.binarize and coder.record.shape
    output.arrays["stored"] = selection.train.x if as_read else in_own_units(tried.patterns, coder)
    output.arrays["cues"] = in_own_units(filled(cues, coder), coder)
    output.arrays["recalled"] = in_own_units(states, coder)
    if cues.known is not None:
        firsts = np.unique(coder.source, return_index=True)[1]
        known = cues.known.cpu().numpy()
        output.arrays["known"] = np.ascontiguousarray(
            known if len(firsts) == coder.width else known[:, firsts]
        )

    shown = {
        "recall": (
            "Cues and their recall",
            torch.arange(min(len(names), figures.SHOWN), device=states.device),
        )
    }
    failures = (kinds != RIGHT).nonzero()[: figures.SHOWN, 0]
    if not unseen and len(failures) and failures[-1] >= figures.SHOWN:
        shown["failures"] = ("The first cues that failed", failures)
    for name, (title, which) in shown.items():
        originals = Row("unseen" if unseen else "stored", coder.unit(tried.originals[tried.sources[which]]))
        captions = [] if unseen else [names[cue] for cue in which.tolist()]
        output.figures[name] = figures.before_and_after(
            title, originals, take(cues, which), states[which], captions, coder
        )


def _add_path(output: Output, tried: Attempt, nearest: Tensor) -> None:
    path, coder = tried.recall.path, tried.coder
    if path is None:
        return
    watched, memories = path.shape[1], torch.arange(len(tried.patterns), device=path.device)
    if len(memories) > _FOLLOWED:
        passed = tried.search.nearest(Cues(path[1:].flatten(0, 1)), Run())
        memories = torch.cat([memories[:watched], nearest[:watched], passed]).unique()
    overlaps = figures.path_overlaps(path, tried.cues.known, tried.patterns[memories], coder)
    followed = int(tried.exact[:watched].byte().argmin())  # The first failure has the most to show.
    stored = tried.selection.train.take(memories.cpu().numpy())
    names = _names(stored, tried.selection.classes)
    output.figures |= figures.path_figures(tried.recall, tried.cues, coder, overlaps, names, followed)

    frames = in_own_units(
        torch.cat([filled(take(tried.cues, slice(watched)), coder), path[1:].flatten(0, 1)]), coder
    )
    output.arrays["path"] = frames.reshape(*path.shape[:2], -1)
    output.arrays["path_overlap"] = overlaps.cpu().numpy()
    output.arrays["path_memories"] = stored.index
    if tried.recall.energy is not None:
        output.arrays["energy"] = tried.recall.energy.cpu().numpy()


def _names(rows: Rows, classes: list[Label]) -> list[str]:
    if rows.y is None:
        return [f"row {row}" for row in rows.index.tolist()]
    return [f"row {row} ({classes[y]})" for row, y in zip(rows.index.tolist(), rows.y.tolist(), strict=True)]


def in_own_units(coded: Tensor, coder: Coder) -> Array:
    """As `Coder.decode`, and in the user's whole-number type where the grey levels are whole."""
    values, dtype = coder.decode(coded), np.dtype(coder.record.dtype)
    if values.dtype.kind == "f" and dtype.kind in "iu" and coder.record.scale:
        whole = values.round()
        if (
            np.abs(values - whole).max() < 1e-3
            and np.iinfo(dtype).min <= whole.min() <= whole.max() <= np.iinfo(dtype).max
        ):
            return whole.astype(dtype)
    return values


def _trained(tried: Attempt) -> Trained:
    extras = {"index": torch.tensor(tried.selection.train.index)}
    if not hasattr(tried.model, "patterns"):
        binary = tried.coder.coding in ("spin", "bit")
        extras["stored"] = tried.patterns.to(torch.int8) if binary else tried.patterns
    return Trained(
        spec=tried.spec.model,
        model=tried.model,
        coder=tried.coder,
        rows=len(tried.patterns),
        classes=tried.selection.classes,
        extras=extras,
    )
