"""Repeats a memory's update on a batch of cues, retiring each as it settles or starts to cycle."""

from collections.abc import Callable
from typing import NamedTuple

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
    first: Tensor | None = None,
) -> Recall:
    """Update each cue until no value moves by over `tolerance`, it returns after two steps, or `limit`.

    Under `random` updates a repeated state means nothing, so every cue runs to the limit.
    `update` and `energy` see states of `dtype`. `cost` is the operations that one cue's update takes; where
    it is high, batches are small, so that progress is still reported often. `first` is what the first
    update gives, if the caller knows that already.
    """
    count, width = cues.values.shape
    states = torch.empty_like(cues.values)
    endings = torch.full((count,), Ending.STEP_LIMIT, device=states.device)
    steps = torch.full_like(endings, limit)
    frames = [cues.values[:watch].to(dtype)]

    values = tuning.RECALL_VALUES if states.is_cpu else tuning.DEVICE_VALUES
    size = max(
        min(values // width, max(tuning.TERMS_A_REPORT * (1 if states.is_cpu else 16) // cost, 16)), watch, 1
    )
    for part in slices(count, size):
        rows = torch.arange(part.start, part.stop, device=states.device)  # the cues that are not retired
        before, now, watched = None, cues.values[part].to(dtype), len(frames[0]) if part.start == 0 else 0
        known = None if cues.known is None else shared(cues.known[part])
        free = ~known if clamp and known is not None else None
        # To look for finished cues is to wait for a GPU. Between looks, those are held where they ended.
        is_cheap = not states.is_cpu and len(rows) * cost < tuning.LOOK_AFTER_TERMS
        between_looks, finished = tuning.STEPS_A_LOOK if is_cheap else 1, None
        for step in range(limit):
            run.progress((part.start + (part.stop - part.start) * step / limit) / count, "Recalling")
            new = update(Cues(now, known), free) if step or first is None else first[part]
            if free is not None:
                new = torch.where(free, new, now)
            if finished:
                new = torch.where(finished.done[:, None], now, new)
            if watched:
                frames.append(frames[-1].index_copy(0, rows[:watched], new[:watched]))
            if random or known is not None:  # filling in the gaps is a change, even with zeros
                now, known = new, None
                continue

            finished = _finished(new, now, before, tolerance, step, finished)
            before, now = now, new
            if (step + 1) % between_looks and step + 1 < limit:
                continue
            (done, cycling, taken), finished = finished, None
            if (gone := done.nonzero()[:, 0]).numel():
                retired, left = rows[gone], (~done).nonzero()[:, 0]
                states.index_copy_(0, retired, new.index_select(0, gone).float())
                endings[retired] = torch.where(cycling[gone], Ending.CYCLE, Ending.SETTLED)
                steps[retired] = taken[gone]
                rows, before, now = (each.index_select(0, left) for each in (rows, before, now))
                free = free if free is None or len(free) == 1 else free.index_select(0, left)
                watched = watched and int((rows < watch).sum())
                if not left.numel():
                    break
        states.index_copy_(0, rows, now.float())

    if not watch:
        return Recall(states, endings, steps)
    # It takes one more step to see that a cue has settled.
    path = torch.stack(frames[: 1 + int((steps + (endings == Ending.SETTLED))[:watch].max())])
    energies = energy(path.flatten(0, 1)).view(path.shape[:2]) if energy else None
    return Recall(states, endings, steps, path.float(), energies)


def at_once(states: Tensor, cues: Cues, *, clamp: bool, watch: int) -> Recall:
    """The recall of a memory that answers in a single step. Overwrites `states`."""
    if clamp and cues.known is not None:
        torch.where(cues.known, cues.values, states, out=states)
    steps = states.new_ones(len(states), dtype=torch.long)
    path = torch.stack([cues.values[:watch], states[:watch]]) if watch else None
    return Recall(states, torch.full_like(steps, Ending.SETTLED), steps, path)


class _Finished(NamedTuple):
    """For each cue. The last two mean something only where it is done."""

    done: Tensor
    cycling: Tensor
    steps: Tensor


def _finished(
    new: Tensor, now: Tensor, before: Tensor | None, tolerance: float, step: int, earlier: _Finished | None
) -> _Finished:
    cycling = ~(largest_difference(new, now) <= tolerance)
    done = ~cycling if before is None else ~cycling | (largest_difference(new, before) == 0)
    found = _Finished(done, cycling, cycling + step)
    if earlier is None:
        return found
    return _Finished(*(torch.where(earlier.done, *each) for each in zip(earlier, found, strict=True)))


def unmoved(step: Callable[[Tensor], Tensor], patterns: Tensor, run: Run) -> Tensor:
    """Which patterns of -1 and +1 a `step` on int8 states leaves as they are."""
    values = tuning.RECALL_VALUES if patterns.is_cpu else tuning.DEVICE_VALUES
    parts, found = patterns.split(max(1, values // patterns.shape[1])), []
    for done, part in enumerate(parts):
        run.progress(done / len(parts), "Checking stability")
        states = part.to(torch.int8)
        found.append(largest_difference(step(states), states) == 0)
    return torch.cat(found)


def largest_difference(a: Tensor, b: Tensor) -> Tensor:
    """(C, N) and (C, N) -> (C,). Several times faster than comparing and reducing booleans."""
    return (a - b).abs_().amax(1)
