from dataclasses import replace

from attractor.errors import InvalidInput
from attractor.plan.lookup import Lookup
from attractor.plan.recall import check_damage
from attractor.plan.work import QUICK_COST, Work, model_work
from attractor.specs.base import Sizes
from attractor.specs.capacity import Capacity

MOST_NETWORKS = 200_000
_OVERHEAD = 1e8  # Of making and judging one network.


def plan(spec: Capacity, lookup: Lookup) -> Work:
    points = [Sizes(rows=p, features=n) for n in sorted(set(spec.neurons)) for p in spec.counts(n)]
    networks = len(points) * len(spec.models) * spec.trials
    if networks > MOST_NETWORKS:
        message = f"This builds {networks:,} networks, and the limit is {MOST_NETWORKS:,}. Ask for fewer."
        raise InvalidInput(message, field="trials")
    check_damage(spec.damage, points[0])
    work = Work(networks * _OVERHEAD)
    for index, model in enumerate(spec.models):
        for sizes in points:
            one = model_work(model, sizes, answers=min(sizes.rows, spec.cued), field=f"models.{index}")
            cues = min(sizes.rows, spec.cued) * model.cue_footprint(sizes)
            work += Work(one.cost * spec.trials, one.footprint + cues, one.gpu)
    # The networks are built one after another, so a GPU helps only if each is large.
    return replace(work, gpu=work.gpu and work.cost / networks > QUICK_COST)
