"""Repeats a memory's update on a batch of cues, retiring each as it settles or starts to cycle."""

from collections.abc import Callable

import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.threads import slices
from attractor_models.protocols import Ending, Recall
from attractor_models.run import Cues, Run, shared

# (current, free) -> new states. `current.known` is set at the first step only, while values are missing.
# `free` marks the values that may change, or is None if all may. Both masks may be one row for all cues.
Update = Callable[[Cues, Tensor | None], Tensor]


def settle(
    update: Update,
    cues: Cues,
    run: Run,
    *,
    clamp: bool,
    limit: int,
    watch: int = 0,
    energy: Callable[[Tensor], Tensor] | None = None,
    tolerance: float = 0.0,
    random: bool = False,
    dtype: torch.dtype = torch.float32,
    cost: int = 1,
) -> Recall:
    """Update each cue until no value moves by over `tolerance`, it returns after two steps, or `limit`.

    Under `random` updates a repeated state means nothing, so every cue runs to the limit.
    `update` and `energy` see states of `dtype`. `cost` is the operations that one cue's update takes; where
    it is high, batches are small, so that progress is still reported often.
    """
    count, width = cues.values.shape
    states = torch.empty_like(cues.values)
    endings = torch.full((count,), Ending.STEP_LIMIT, device=states.device)
    steps = torch.full_like(endings, limit)
    frames = [cues.values[:watch].to(dtype)]

    for part in slices(
        count, max(min(tuning.RECALL_VALUES // width, max(tuning.TERMS_A_REPORT // cost, 16)), watch, 1)
    ):
        rows = torch.arange(part.start, part.stop, device=states.device)  # the cues that still move
        before, now = None, cues.values[part].to(dtype)
        known = None if cues.known is None else shared(cues.known[part])
        free = ~known if clamp and known is not None else None
        for step in range(limit):
            run.progress((part.start + (part.stop - part.start) * step / limit) / count, "Recalling")
            new = update(Cues(now, known), free)
            if free is not None:
                new = torch.where(free, new, now)
            if watch and rows[0] < watch:
                frames.append(frames[-1].index_put((rows[rows < watch],), new[rows < watch]))
            if random or known is not None:  # filling in the gaps is a change, even with zeros
                now, known = new, None
                continue

            settled = largest_difference(new, now) <= tolerance
            done = settled if before is None else settled | (largest_difference(new, before) == 0)
            before, now = now, new
            if (gone := done.nonzero()[:, 0]).numel():
                retired, cycling, left = rows[gone], ~settled[gone], (~done).nonzero()[:, 0]
                states.index_copy_(0, retired, new.index_select(0, gone).float())
                endings[retired] = torch.where(cycling, Ending.CYCLE, Ending.SETTLED)
                steps[retired] = step + cycling
                rows, before, now = (each.index_select(0, left) for each in (rows, before, now))
                free = free if free is None or len(free) == 1 else free.index_select(0, left)
                if not left.numel():
                    break
        states.index_copy_(0, rows, now.float())

    if not watch:
        return Recall(states, endings, steps)
    path = torch.stack(frames)
    energies = energy(path.flatten(0, 1)).view(path.shape[:2]) if energy else None
    return Recall(states, endings, steps, path.float(), energies)


def unmoved(step: Callable[[Tensor], Tensor], patterns: Tensor, run: Run) -> Tensor:
    """Which patterns of -1 and +1 a `step` on int8 states leaves as they are."""
    parts, found = patterns.split(max(1, tuning.RECALL_VALUES // patterns.shape[1])), []
    for done, part in enumerate(parts):
        run.progress(done / len(parts), "Checking stability")
        states = part.to(torch.int8)
        found.append(largest_difference(step(states), states) == 0)
    return torch.cat(found)


def largest_difference(a: Tensor, b: Tensor) -> Tensor:
    """(C, N) and (C, N) -> (C,). Several times faster than comparing and reducing booleans."""
    return (a - b).abs_().amax(1)
