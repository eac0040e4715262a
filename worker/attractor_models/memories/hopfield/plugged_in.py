"""The weights that a plug-in's rule gives, as a Hopfield network's couplings."""

import torch
from torch import Tensor

from attractor_models.memories.hopfield.couplings import ROUNDING, Couplings, symmetric
from attractor_models.plugins.functions import Function, checked
from attractor_models.protocols import Report
from attractor_models.run import Run


def plugged_in(rule: Function, patterns: Tensor, run: Run) -> tuple[Couplings, Report]:
    """The diagonal is dropped, as under every rule."""
    run.progress(0, "Storing")
    neurons, like = patterns.shape[1], patterns.new_zeros((), dtype=torch.float32)
    answer = rule(patterns.float(), seed=run.seed)
    given, bias = answer if isinstance(answer, tuple) and len(answer) == 2 else (answer, None)
    given = checked(given, (neurons, neurons), like, rule).clone().fill_diagonal_(0)
    weights, report = symmetric(given / 2), Report()
    if (weights - given).abs().max() > 1e-3 * given.abs().max():
        report.warnings.append(
            f"{rule} gave weights that are not symmetric. A Hopfield network's are, so it uses (W + W') / 2."
        )
    return of_any_scale(weights, None if bias is None else checked(bias, (neurons,), like, rule)), report


def of_any_scale(weights: Tensor, bias: Tensor | None) -> Couplings:
    """What counts as a tie follows the size of the weights, so that a rule need not normalise them."""
    typical_field = float(torch.linalg.vector_norm(weights, dim=1, dtype=torch.float64).mean())
    return Couplings(weights=weights, bias=bias, tie=ROUNDING * (typical_field or 1.0))
