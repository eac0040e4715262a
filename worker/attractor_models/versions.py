"""A new version of a trained memory, with some patterns added or forgotten. The old one is left as it is."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from pydantic import TypeAdapter
from torch import Tensor

from attractor.errors import InvalidInput
from attractor.specs.base import MemorySpec
from attractor.specs.damage import AnyDamage, DamageSpec
from attractor_models import identities
from attractor_models.building import build_memory
from attractor_models.memories.pair_warnings import of_repeated_keys
from attractor_models.memories.pairs import Pairs
from attractor_models.memories.stored_patterns import store_after
from attractor_models.preprocessing.damage import corrupter
from attractor_models.registry import using
from attractor_models.run import Run, State
from attractor_models.trained import Trained, kept_patterns


class Version(NamedTuple):
    trained: Trained
    notes: list[str]
    is_retrained: bool
    warnings: list[str]


def as_first_stored(trained: Trained, run: Run) -> Run:
    """A run with the seed and damage of the job that stored the memory, in case it must be retrained."""
    job = (trained.record and trained.record.trained_by) or {"damage": "erase"}
    damage: DamageSpec = TypeAdapter(AnyDamage).validate_python(job.get("damage", "mask"))
    run = replace(run, seed=job.get("seed", 0), corrupt=corrupter(damage, trained.coder, run.device))
    return run.part("attempt").part("store")


def add(trained: Trained, patterns: Tensor, targets: Tensor | None, known: State, run: Run) -> Version:
    """Add rows, given in the memory's coding. `known` has their ids and labels, as in `identities`."""
    stored = stored_patterns(trained)
    if (targets is None) == (trained.association == "pairs"):
        message = "This memory holds pairs. Give a target for each new row."
        raise InvalidInput(message if targets is None else "This memory holds no pairs.", field="targets")
    if targets is not None:
        identities.check_pairs(len(patterns), len(targets))
    return _changed(trained, stored.new_ones(len(stored), dtype=torch.bool), patterns, targets, known, run)


def forget(trained: Trained, rows: Sequence[int | str], run: Run) -> Version:
    stored = stored_patterns(trained)
    kept = ~identities.named(trained.extras, len(stored), rows).to(stored.device)
    if not rows:
        raise InvalidInput("Name at least one row to forget.", field="forget")
    if kept.sum() < 1 + (trained.association == "sequence"):
        raise InvalidInput("This would leave nothing to recall. Delete the memory instead.", field="forget")
    return _changed(trained, kept, stored[:0], None, {}, run)


def stored_patterns(trained: Trained) -> Tensor:
    if trained.patterns is None:
        raise InvalidInput(f"This {trained.spec.type} kept none of its rows. Store them with a `recall` job.")
    return trained.patterns


def _changed(
    trained: Trained, kept: Tensor, added: Tensor, targets: Tensor | None, known: State, run: Run
) -> Version:
    spec, before, stored = trained.spec, trained.model, stored_patterns(trained)
    assert isinstance(spec, MemorySpec)
    patterns = _kept_and_added(stored, kept, added)
    with using(trained.plugins):
        model = build_memory(spec, trained.association)
    if isinstance(model, Pairs):
        if trained.association == "pairs":
            targets = _kept_and_added(
                before.targets, kept, before.targets[:0] if targets is None else targets
            )
        is_retrained = model.store_changed(before, kept, patterns, targets, run)
    else:
        is_retrained = store_after(model, spec, before, patterns, added, stored[~kept], run)
    notes = is_retrained * [
        f"The weights of `{spec.short_name()}` cannot be changed a pattern at a time, so it was retrained on "
        f"all {len(patterns):,} patterns."
    ]
    extras = identities.changed(trained.extras, kept, known, len(added)) | kept_patterns(model, patterns)
    extras = {name: each.to(run.device) for name, each in extras.items()}
    new = replace(trained, model=model, rows=len(patterns), extras=extras)
    if old := trained.record:  # The scores were those of the earlier version.
        new.record = new.describe("", name=old.name, trained_by=old.trained_by, account=old.account)
    warnings = model.report().warnings + identities.repeated(trained.extras, known) + of_repeated_keys(model)
    return Version(new, notes, is_retrained, warnings)


def _kept_and_added(rows: Tensor, kept: Tensor, added: Tensor) -> Tensor:
    return torch.cat([rows, added]) if len(added) else rows.index_select(0, kept.nonzero()[:, 0])
