from attractor.plan.lookup import Lookup
from attractor.plan.work import Work
from attractor.specs.imports import Import


def plan(spec: Import, lookup: Lookup) -> Work:
    return Work()
