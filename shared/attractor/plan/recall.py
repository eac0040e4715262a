from attractor.errors import InvalidInput
from attractor.plan.lookup import Lookup
from attractor.plan.work import Work, model_work
from attractor.specs.base import Sizes
from attractor.specs.damage import DamageSpec
from attractor.specs.recall import Recall

MOST_CUES = 10**6


def plan(spec: Recall, lookup: Lookup) -> Work:
    sizes = lookup.sizes(spec.data, split=spec.cues == "test")
    check_damage(spec.damage, sizes)
    rows = sizes.test_rows if spec.cues == "test" else sizes.rows
    rows = min(rows, spec.cued or rows)
    cues = rows * spec.trials
    if cues > MOST_CUES:
        raise InvalidInput(
            f"This makes {cues:,} cues, and the limit is {MOST_CUES:,}. Lower `trials`, or set `cued`.",
            field="trials" if spec.trials > 1 else "cued",
        )
    work = model_work(spec.model, sizes, answers=cues + rows)  # Stability is a second recall.
    path = 16.0 * min(spec.watch, cues) * getattr(spec.model, "steps", 100) * sizes.features
    baselines = Work(cues * sizes.rows * sizes.features, work.footprint + 8.0 * cues * sizes.features + path)
    return work + baselines


def check_damage(damage: DamageSpec, sizes: Sizes) -> None:
    try:
        damage.check(sizes)
    except InvalidInput as refusal:
        raise refusal.within("damage") from None
