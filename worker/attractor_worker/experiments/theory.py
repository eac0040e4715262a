"""The limits that theory puts on each memory, each with how far it can be trusted."""

import math
from typing import NamedTuple

from attractor.records.result import Basis
from attractor.specs.base import ModelSpec
from attractor.specs.memories import Dense, Hopfield
from attractor_models.bounds import capacity, gardner, mean_field

FAIR = "independent patterns, each value -1 or +1 with equal chance"
LARGE = "the limit of many neurons"
REPLICA = [FAIR, LARGE, "replica symmetry"]
AGS = "Amit, Gutfreund and Sompolinsky (1985)"
MCELIECE = "McEliece, Posner, Rodemich and Venkatesh (1987)"

BASES = {
    "hebb": Basis(
        kind="replica estimate",
        statement="Up to this load, a state near each pattern is stable under the Hebb rule.",
        assumptions=REPLICA,
        source=AGS,
    ),
    "most_exact": Basis(
        kind="asymptotic",
        statement="Up to N / (2 ln N) patterns, most are exact fixed points under the Hebb rule.",
        assumptions=[FAIR, LARGE],
        source=MCELIECE,
    ),
    "all_exact": Basis(
        kind="asymptotic",
        statement="Up to N / (4 ln N) patterns, all are exact fixed points under the Hebb rule.",
        assumptions=[FAIR, LARGE],
        source=MCELIECE,
    ),
    "clipped": Basis(
        kind="replica estimate",
        statement="Up to this load, a state near each pattern is stable with weights of +1 and -1.",
        assumptions=[*REPLICA, "clipping acts as independent noise on the Hebb weights"],
        source="The replica equations for the Hebb rule, with added crosstalk of variance (pi/2 - 1) load",
    ),
    "storkey": Basis(
        kind="asymptotic",
        statement="Up to N / sqrt(2 ln N) patterns are exact fixed points under Storkey's rule.",
        assumptions=[FAIR, LARGE],
        source="Storkey (1997)",
    ),
    "projection": Basis(
        kind="theorem",
        statement="Every pattern is a fixed point. At rank N the weights vanish, so N - 1 is the most that "
        "can be recalled, and basins shrink long before.",
        assumptions=["linearly independent patterns, correlated or not"],
        source="The weights project onto the patterns' span, so a neuron's margin is 1 - W_ii",
    ),
    "gardner": Basis(
        kind="replica estimate",
        statement="Up to this load, weights exist that give every neuron of every pattern the margin.",
        assumptions=[*REPLICA, "weights need not be symmetric, so a Hopfield network holds no more"],
        source="Gardner (1988)",
    ),
    "polynomial": Basis(
        kind="asymptotic",
        statement="Up to N^(n-1) / (2 (2n-3)!! ln N) patterns, a given one is an exact fixed point.",
        assumptions=[FAIR, LARGE, "a fixed degree n"],
        source="Krotov and Hopfield (2016)",
    ),
    "exponential": Basis(
        kind="asymptotic",
        statement="While ln P / N < I(1 - 2 rho) / 2, one step repairs a share rho of random flips "
        "in every pattern.",
        assumptions=[FAIR, LARGE, "beta of 1 or more"],
        source="Demircigil, Heusel, Löwe, Upgang and Vermet (2017)",
    ),
    "softmax": Basis(
        kind="probabilistic bound",
        statement="With probability 1 - p, at least sqrt(p) c^((d-1)/4) patterns each have a "
        "fixed point close by.",
        assumptions=[
            "patterns drawn evenly from the sphere of radius K sqrt(d - 1)",
            "dot similarity and softmax",
        ],
        source="Ramsauer et al. (2021), theorem 3",
    ),
}


class Limit(NamedTuple):
    name: str  # A key of BASES.
    label: str
    log_patterns: float

    @property
    def patterns(self) -> float:
        return math.exp(min(self.log_patterns, 700))


def limit(model: ModelSpec, neurons: int, *, exact: bool, flipped: float = 0.0) -> Limit | None:
    """How many random patterns the model can hold, `exact`ly or nearly, where a theory says."""
    if neurons < 2:
        return None
    if isinstance(model, Dense) and model.energy == "polynomial":
        if 2 * model.degree > neurons:
            return None
        return Limit("polynomial", "exact fixed points", capacity.log_polynomial(neurons, model.degree))
    if isinstance(model, Dense) and model.beta >= 1 and flipped < 0.5:
        return Limit("exponential", "every cue repaired", neurons * capacity.exponential_rate(flipped))
    if not isinstance(model, Hopfield) or (model.temperature and model.rule != "hebb"):
        return None
    match model.rule:
        case "hebb" if exact and not model.temperature:
            return Limit("most_exact", "N / (2 ln N)", math.log(capacity.hebb_most_exact(neurons)))
        case "hebb" | "clipped":
            static = mean_field.CLIPPING if model.rule == "clipped" else 0.0
            load = mean_field.critical(model.temperature, static)[0]
            return Limit(model.rule, "replica critical load", math.log(max(load * neurons, 1e-300)))
        case "storkey":
            return Limit("storkey", "N / sqrt(2 ln N)", math.log(capacity.storkey(neurons)))
        case "projection":
            return Limit("projection", "full rank", math.log(neurons - 1))
    return Limit("gardner", "Gardner's limit", math.log(gardner.critical_load(0) * neurons))
