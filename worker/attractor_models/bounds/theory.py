"""What each theory of capacity states, and how far it can be trusted."""

import math
from typing import NamedTuple

from attractor.records.result import Basis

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
    """How many random patterns a memory can hold. `name` is a key of BASES, unless `own_basis` is given."""

    name: str
    label: str
    log_patterns: float
    own_basis: Basis | None = None

    @property
    def basis(self) -> Basis:
        return self.own_basis or BASES[self.name]

    @property
    def patterns(self) -> float:
        return math.exp(min(self.log_patterns, 700))
