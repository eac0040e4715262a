from attractor.errors import InvalidInput
from attractor.plan.lookup import Lookup
from attractor.plan.work import Work, model_work
from attractor.records.dataset import DatasetRecord
from attractor.records.model import Association
from attractor.specs.base import EncoderSpec, MemorySpec, ModelSpec, Sizes
from attractor.specs.damage import DamageSpec, Erase
from attractor.specs.memories import Linear
from attractor.specs.recall import Recall

MOST_CUES = 10**6
_TABLE_ROW = 300  # Bytes, for what is said of each cue.


def plan(spec: Recall, lookup: Lookup) -> Work:
    sizes = lookup.sizes(spec.data, split=spec.cues == "test")
    check_damage(spec.damage, sizes)
    rows = sizes.test_rows if spec.cues == "test" else sizes.rows - (spec.association == "sequence")
    rows = min(rows, spec.cued or rows)
    model, sizes = working_memory(spec.model, spec.association, lookup.dataset(spec.data), sizes)
    if spec.start >= rows:
        raise InvalidInput(
            f"Only the elements 0 to {rows - 1:,} are cued. Start at one of them.", field="start"
        )
    cues = rows * spec.trials
    if cues > MOST_CUES:
        raise InvalidInput(
            f"This makes {cues:,} cues, and the limit is {MOST_CUES:,}. Lower `trials`, or set `cued`.",
            field="trials" if spec.trials > 1 else "cued",
        )
    again = sizes.rows if spec.association == "sequence" else rows  # The replay, or the check of stability.
    work = model_work(model, sizes, answers=cues + again) + Work(masks_cost(model, sizes, spec.damage, cues))
    path = 16.0 * min(spec.watch, cues) * model.usual_steps()
    # A diagnosis holds the first recall while it tries others. An encoder's patterns are kept beside it.
    answers = cues * ((1.5 if spec.explain else 1) * model.cue_footprint(sizes) + _TABLE_ROW)
    answers += (path + (11.0 if isinstance(model, EncoderSpec) else 3.0) * sizes.rows) * sizes.features
    return work + Work(cues * sizes.rows * sizes.features, work.footprint + answers)


def working_memory(
    model: MemorySpec, association: Association, record: DatasetRecord, sizes: Sizes
) -> tuple[MemorySpec, Sizes]:
    """The memory that does the work, and the size of its patterns with their targets."""
    if association == "auto":
        return model, sizes
    if association == "sequence" and sizes.rows < 2:
        raise InvalidInput("A sequence needs at least 2 rows.", field="association")
    if association == "pairs" and not record.targets:
        message = (
            f"{record.name!r} has no targets. Add it again with `targets`: a file that has one target for "
            "each row."
        )
        raise InvalidInput(message, field="association")
    targets = record.targets.width if association == "pairs" and record.targets else sizes.features
    return model.for_pairs(), sizes.model_copy(update={"features": sizes.features + targets, "shape": None})


def masks_cost(model: ModelSpec, sizes: Sizes, damage: DamageSpec | None, cues: int) -> float:
    """A linear memory solves a problem for each mask, and `erase` draws one for each cue."""
    has_own_masks = isinstance(damage, Erase) and damage.fill is None
    return cues * model.training_cost(sizes) if isinstance(model, Linear) and has_own_masks else 0.0


def check_damage(damage: DamageSpec, sizes: Sizes) -> None:
    try:
        damage.check(sizes)
    except InvalidInput as refusal:
        raise refusal.within("damage") from None
