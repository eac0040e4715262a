from attractor.errors import InvalidInput
from attractor.plan.lookup import Lookup
from attractor.plan.work import Work, model_work
from attractor.specs.base import EncoderSpec, Sizes
from attractor.specs.damage import DamageSpec
from attractor.specs.recall import Recall

MOST_CUES = 10**6
_TABLE_ROW = 300  # Bytes, for what is said of each cue.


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
    model = spec.model
    path = 16.0 * min(spec.watch, cues) * model.usual_steps()
    # A diagnosis holds the first recall while it tries others. An encoder's patterns are kept beside it.
    answers = cues * ((1.5 if spec.explain else 1) * model.cue_footprint(sizes) + _TABLE_ROW)
    answers += (path + (11.0 if isinstance(model, EncoderSpec) else 3.0) * sizes.rows) * sizes.features
    return work + Work(cues * sizes.rows * sizes.features, work.footprint + answers)


def check_damage(damage: DamageSpec, sizes: Sizes) -> None:
    try:
        damage.check(sizes)
    except InvalidInput as refusal:
        raise refusal.within("damage") from None
