from attractor.plan.lookup import Lookup
from attractor.plan.work import Work, model_work
from attractor.specs.recall import Recall


def plan(spec: Recall, lookup: Lookup) -> Work:
    sizes = lookup.sizes(spec.data, split=False)
    return model_work(spec.model, sizes, answers=sizes.test_rows or sizes.rows)
