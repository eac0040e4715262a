"""The table, arrays and figures of a recall job."""

import numpy as np
import torch
from torch import Tensor

from attractor.records.base import Label
from attractor.records.figure import Figure, HeatMap
from attractor_models.memories.hopfield import Hopfield
from attractor_models.preprocessing.comparison import OUTCOMES
from attractor_models.run import Cues, Run, take
from attractor_worker.data.origins import Columns
from attractor_worker.data.rows import Rows
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.pictures import Row, part_of
from attractor_worker.experiments.recall import figures
from attractor_worker.experiments.recall.coding import changes_nothing
from attractor_worker.experiments.recall.retrieval import Retrieval
from attractor_worker.experiments.tables import by_columns

_FOLLOWED = 2048  # Up to this many stored patterns, a trajectory is compared with every one of them.


def describe(output: Output, retrieval: Retrieval, kinds: Tensor, nearest: Tensor) -> None:
    """`kinds` index OUTCOMES, and `nearest` is the stored pattern nearest to where each cue ended."""
    _add_table(output, retrieval, kinds, nearest)
    _add_arrays(output, retrieval)
    _add_pictures(output, retrieval, kinds)
    _add_path(output, retrieval, nearest)
    _add_weights(output, retrieval)


def _add_table(output: Output, retrieval: Retrieval, kinds: Tensor, nearest: Tensor) -> None:
    selection = retrieval.selection
    rows = selection.test if retrieval.spec.cues == "test" and selection.test else selection.train
    sources, ends = retrieval.sources.cpu().numpy(), nearest.cpu().numpy()
    if retrieval.spec.association == "sequence":  # A target is the element after its key.
        ends = np.minimum(ends + 1, len(retrieval.patterns) - 1)
    names = [OUTCOMES[kind] for kind in kinds.tolist()]
    columns: Columns = {
        "cue": list(range(len(names))),
        "row": rows.index[sources].tolist(),
        "outcome": list(names),
        "steps": retrieval.recall.steps.tolist(),
        "overlap": list(retrieval.comparison.overlap.double().round(decimals=6).tolist()),
        "nearest_row": selection.train.index[ends].tolist(),
    }
    if retrieval.spec.success != "exact":
        columns["squared_error"] = retrieval.comparison.squared_error.tolist()
        columns["success"] = retrieval.succeeded.tolist()
    if rows.y is not None and selection.train.y is not None:
        columns["label"] = [selection.classes[y] for y in rows.y[sources].tolist()]
        columns["nearest_label"] = [selection.classes[y] for y in selection.train.y[ends].tolist()]
        output.metrics["same_class"] = int((rows.y[sources] == selection.train.y[ends]).sum())
    columns |= selection.origins(rows).take(sources).columns(columns)
    columns |= selection.origins(selection.train).take(ends).columns(prefix="nearest_")
    output.tables["outcomes"] = by_columns("Each cue", columns)


def _add_arrays(output: Output, retrieval: Retrieval) -> None:
    selection, coder, cues = retrieval.selection, retrieval.coder, retrieval.cues
    as_read = (not coder.binarize and coder.record.shape) or changes_nothing(coder, selection.train.x)
    output.arrays["stored"] = selection.train.x if as_read else coder.in_own_units(retrieval.patterns)
    output.arrays["cues"] = coder.in_own_units(cues.values, cues.known)
    output.arrays["recalled"] = retrieval.target_coder.in_own_units(retrieval.recall.states)
    if retrieval.spec.association == "pairs":
        output.arrays["targets"] = retrieval.target_coder.in_own_units(retrieval.targets)
    if cues.known is not None:
        firsts = np.unique(coder.source, return_index=True)[1]
        known = cues.known.cpu().numpy()
        output.arrays["known"] = np.ascontiguousarray(
            known if len(firsts) == coder.width else known[:, firsts]
        )


def _add_pictures(output: Output, retrieval: Retrieval, kinds: Tensor) -> None:
    unseen, coder = retrieval.spec.cues == "test", retrieval.coder

    def pictures(name: str, title: str, which: Tensor) -> dict[str, Figure]:
        label = "unseen" if unseen else "stored" if retrieval.spec.association == "auto" else "target"
        captions = [] if unseen else [OUTCOMES[kind] for kind in kinds[which].tolist()]
        cues, unit = take(retrieval.cues, which), retrieval.target_coder.unit
        strips = [
            Row(label, unit(retrieval.expected[retrieval.sources[which]])),
            Row("cue", coder.unit(cues.values), cues.known, [f"#{cue}" for cue in which.tolist()]),
            Row("recalled", unit(retrieval.recall.states[which]), None, captions),
        ]
        return figures.before_and_after(name, title, strips, coder, retrieval.target_coder)

    shown, which = figures.failures_first(retrieval.succeeded | unseen, figures.SHOWN)
    output.figures |= pictures("recall", f"Cues and their recall{which}", shown)
    failures = (~retrieval.succeeded).nonzero()[:, 0]
    if not unseen and len(failures) and failures[-1] >= figures.SHOWN:
        shown = failures[: 2 * figures.SHOWN]
        title = "The cues that failed" + part_of(len(shown), len(failures), "failures")
        output.figures |= pictures("failures", title, shown)


def _add_path(output: Output, retrieval: Retrieval, nearest: Tensor) -> None:
    path, coder = retrieval.recall.path, retrieval.coder
    if path is None:
        return
    watched, memories = path.shape[1], torch.arange(len(retrieval.patterns), device=path.device)
    if len(memories) > _FOLLOWED:
        passed = retrieval.search.nearest(Cues(path[1:].flatten(0, 1)), Run())
        memories = torch.cat([memories[:watched], nearest[:watched], passed]).unique()
    overlaps = figures.path_overlaps(path, retrieval.cues.known, retrieval.patterns[memories], coder)
    followed = int(retrieval.exact[:watched].byte().argmin())  # The first failure has the most to show.
    stored = retrieval.selection.train.take(memories.cpu().numpy())
    names = _names(stored, retrieval.selection.classes)
    output.figures |= figures.path_figures(retrieval.recall, retrieval.cues, coder, overlaps, names, followed)

    frames = coder.in_own_units(
        torch.cat([coder.filled(take(retrieval.cues, slice(watched))), path[1:].flatten(0, 1)])
    )
    output.arrays["path"] = frames.reshape(*path.shape[:2], -1)
    output.arrays["path_overlap"] = overlaps.cpu().numpy()
    output.arrays["path_memories"] = stored.index
    if retrieval.recall.energy is not None:
        output.arrays["energy"] = retrieval.recall.energy.cpu().numpy()


def _add_weights(output: Output, retrieval: Retrieval) -> None:
    """Adds the weights of a Hopfield network that is small enough to read."""
    if not isinstance(retrieval.model, Hopfield) or retrieval.coder.width > 64:
        return
    weights = output.arrays["weights"] = retrieval.model.couplings.matrix.cpu().numpy()
    if len(weights) <= 16:
        axes = {"x_label": "from neuron", "y_label": "to neuron", "value_label": "weight"}
        output.figures["weights"] = HeatMap(title="Weights", values=weights.tolist(), signed=True, **axes)


def _names(rows: Rows, classes: list[Label]) -> list[str]:
    if rows.y is None:
        return [f"row {row}" for row in rows.index.tolist()]
    return [f"row {row} ({classes[y]})" for row, y in zip(rows.index.tolist(), rows.y.tolist(), strict=True)]
