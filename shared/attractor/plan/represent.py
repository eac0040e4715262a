from attractor.plan.lookup import Lookup
from attractor.plan.work import Work, model_work
from attractor.specs.represent import Represent


def plan(spec: Represent, lookup: Lookup) -> Work:
    sizes = lookup.sizes(spec.data, split=True)
    return model_work(spec.model, sizes, answers=sizes.test_rows or sizes.rows)
