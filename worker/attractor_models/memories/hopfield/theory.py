"""Which theory applies to each learning rule."""

import math

import numpy as np

from attractor_models.bounds import capacity, gardner, mean_field
from attractor_models.bounds.theory import Limit


def limit(rule: str, temperature: float, neurons: int, exact: bool) -> Limit | None:
    """Gardner's limit holds for any weights, and so for any rule that has no theory of its own."""
    if neurons < 2 or (temperature and rule != "hebb"):
        return None
    match rule:
        case "hebb" if exact and not temperature:
            patterns = capacity.hebb_most_exact(neurons)
            return Limit("most_exact", "N / (2 ln N) for exact recall", math.log(patterns))
        case "hebb" | "clipped":
            load = mean_field.critical(temperature, mean_field.CLIPPING if rule == "clipped" else 0.0)[0]
            return Limit(rule, "replica critical load", math.log(max(load * neurons, 1e-300)))
        case "storkey":
            return Limit("storkey", "N / sqrt(2 ln N)", math.log(capacity.storkey(neurons)))
        case "projection":
            return Limit("projection", "full rank", math.log(neurons - 1))
    return Limit("gardner", "Gardner's limit", math.log(gardner.critical_load(0) * neurons))


def hebb_overlap(least: float, temperature: float) -> tuple[list[float], list[float]]:
    """The replica overlap by load, which drops to zero at the critical load."""
    edge, last = mean_field.critical(temperature)
    loads = np.linspace(min(least, edge), edge, 16)[:-1].tolist()
    return [*loads, edge, edge], [*(mean_field.overlap(load, temperature) for load in loads), last, 0]
