from dataclasses import replace

from attractor.errors import InvalidInput
from attractor.plan.builtin import random_record
from attractor.plan.lookup import Lookup
from attractor.plan.recall import check_damage, masks_cost, working_memory
from attractor.plan.work import QUICK_COST, Work, model_work
from attractor.specs.base import Sizes
from attractor.specs.capacity import Capacity
from attractor.specs.data import Data

MOST_NETWORKS = 200_000
_OVERHEAD = 1e8  # The fixed cost of building and scoring one network.


def plan(spec: Capacity, lookup: Lookup) -> Work:
    points, damages = _points(spec, lookup), spec.damages()
    networks = len(points) * len(spec.models) * spec.trials * len(damages)
    if networks > MOST_NETWORKS:
        message = f"This builds {networks:,} networks, and the limit is {MOST_NETWORKS:,}. Ask for fewer."
        raise InvalidInput(message, field="trials")
    for damage in damages:
        check_damage(damage, points[0])
    record = (
        lookup.dataset(spec.data) if spec.data else random_record(Data(name="random", rows=1, features=1))
    )
    work = Work(networks * _OVERHEAD)
    for index, given in enumerate(spec.models):
        for point in points:
            model, sizes = working_memory(given, spec.association, record, point)
            cues = min(sizes.rows, spec.cued)
            one = model_work(model, sizes, answers=cues, field=f"models.{index}")
            cost = (one.cost + masks_cost(model, sizes, spec.damage, cues)) * spec.trials * len(damages)
            work += Work(cost, one.footprint + cues * model.cue_footprint(sizes), one.gpu)
    # The networks are built one after another, so a GPU helps only if each is large.
    return replace(work, gpu=work.gpu and work.cost / networks > QUICK_COST)


def _points(spec: Capacity, lookup: Lookup) -> list[Sizes]:
    """What each network of a trial stores."""
    if not spec.data:
        return [Sizes(rows=p, features=n) for n in sorted(set(spec.neurons)) for p in spec.stored(n)]
    pool = lookup.sizes(spec.data)
    counts = spec.stored(pool.features, pool.rows)
    if counts[-1] > pool.rows:
        message = f"This stores {counts[-1]:,} patterns, and the data has only {pool.rows:,} rows."
        raise InvalidInput(message, field="counts" if spec.counts else "loads")
    return [pool.model_copy(update={"rows": count}) for count in counts]
