"""Pictures of cues and their recall, and the way from one to the other."""

from collections.abc import Sequence

import torch
from torch import Tensor

from attractor.records.figure import Figure, Lines, Series
from attractor_models.preprocessing.coder import Coder
from attractor_models.preprocessing.comparison import as_spins
from attractor_models.protocols import Recall
from attractor_models.run import Cues
from attractor_worker.experiments.pictures import Row, part_of, patterns

SHOWN = 10  # Pictures in a row.
_MEMORIES = 6  # Lines in a figure of overlaps.


def failures_first(succeeded: Tensor, most: int) -> tuple[Tensor, str]:
    """The cues to show, in their own order, and what a title says of those that are left out."""
    count, failed = len(succeeded), int((~succeeded).sum())
    shown = succeeded.byte().argsort(stable=True)[:most].sort().values
    if count <= most or not failed:
        return shown, part_of(len(shown), count, "cues")
    among = (
        f"every failure among them ({failed:,})" if failed <= most else f"all from the {failed:,} failures"
    )
    return shown, f": {most} of {count:,} cues, {among}"


def before_and_after(
    name: str, title: str, strips: Sequence[Row], coder: Coder, answer_coder: Coder
) -> dict[str, Figure]:
    """Where the answers have another size than the strip `cue`, that gets a figure of its own."""
    if (coder.width, coder.record.shape) == (answer_coder.width, answer_coder.record.shape):
        return {name: patterns(title, strips, coder, stacked=True)}
    cues, answers = ([strip for strip in strips if (strip.label == "cue") == side] for side in (True, False))
    return {
        f"{name}_cues": patterns(f"{title}: the cues", cues, coder),
        name: patterns(f"{title}: the answers", answers, answer_coder, stacked=True),
    }


def path_overlaps(path: Tensor, known: Tensor | None, stored: Tensor, coder: Coder) -> Tensor:
    """(T + 1, W, N) states and (P, N) patterns -> (T + 1, W, P). An unknown value agrees with nothing."""
    states, memories = as_spins(path, coder).clone(), as_spins(stored, coder)
    gaps = torch.zeros_like(states[..., :1])
    if known is not None:
        states[0] *= known[: path.shape[1]]
        gaps[0, :, 0] = (~known[: path.shape[1]]).sum(1)
    lengths = (states.square().sum(2, keepdim=True) + gaps).sqrt() * torch.linalg.vector_norm(memories, dim=1)
    return (states @ memories.T / lengths.clamp_(min=1e-12)).clamp_(-1, 1)  # type: ignore[no-any-return]


def path_figures(
    recall: Recall,
    cues: Cues,
    coder: Coder,
    overlaps: Tensor | None = None,
    names: Sequence[str] = (),
    followed: int = 0,
) -> dict[str, Figure]:
    """The watched cues step by step, their energy, and the `overlaps` of one with the memories so named."""
    if recall.path is None:
        return {}
    last = [min(max(int(steps), 1), len(recall.path) - 1) for steps in recall.steps[: recall.path.shape[1]]]
    strips = []
    for cue, end in enumerate(last):
        steps = _spread(end)
        known = torch.ones_like(recall.path[steps, cue], dtype=torch.bool)
        if cues.known is not None:
            known[0] = cues.known[cue]
        strips.append(
            Row(f"cue {cue}", coder.unit(recall.path[steps, cue]), known, [f"step {s}" for s in steps])
        )
    watched = part_of(len(last), len(cues.values), "cues")
    figures: dict[str, Figure] = {"path": patterns(f"Step by step{watched}", strips, coder)}
    if recall.energy is not None:
        lines = {f"cue {cue}": recall.energy[: end + 1, cue] for cue, end in enumerate(last)}
        figures["energy"] = _by_step("Energy by step", "energy", lines)
    if overlaps is not None:
        way = overlaps[: last[followed] + 1, followed]
        # Those that lead at the start or at the end, so that a drift from one to another shows.
        leaders = (
            torch.stack([way[-1], way[0]]).topk(min(_MEMORIES, way.shape[1])).indices.T.flatten().tolist()
        )
        lines = {names[memory]: way[:, memory] for memory in list(dict.fromkeys(leaders))[:_MEMORIES]}
        figures["overlap"] = _by_step(
            f"Overlap of cue {followed} with the nearest memories", "overlap", lines
        )
    return figures


def _by_step(title: str, y_label: str, lines: dict[str, Tensor]) -> Lines:
    series = [Series(label=label, x=list(range(len(y))), y=y.tolist()) for label, y in lines.items()]
    return Lines(title=title, x_label="step", y_label=y_label, series=series)


def _spread(last: int) -> list[int]:
    """Steps to show: all, or the first few, where most happens, and then ever fewer."""
    if last < SHOWN:
        return list(range(last + 1))
    return [0, *(max(k + 1, round(last ** (k / (SHOWN - 2)))) for k in range(SHOWN - 1))]
