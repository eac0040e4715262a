"""The result of annealing: its figures, which way each of them errs, and when to doubt them."""

import torch

from attractor.records.figure import Lines, Mark, Series
from attractor.records.result import Basis
from attractor.specs.rbm import Likelihood
from attractor_models.encoders.rbm.likelihood import (
    RISK,
    Annealed,
)
from attractor_worker.experiments.output import Output

_AGREEMENT = 0.5  # nats
_FEW_CHAINS = 10


def annealed_output(runs: Annealed, score: float, spec: Likelihood) -> Output:
    """`score` is the mean of -F(v), so that `score - ln Z` is the log-likelihood."""
    forward = runs.forward
    output = Output(summary="by AIS, which tends to be optimistic", basis=dict(_AIS_BASIS))
    for suffix, estimate in {"": forward, "_reverse": runs.reverse, "_shorter": runs.shorter}.items():
        output.metrics |= {
            f"log_z{suffix}": estimate.value,
            f"log_likelihood{suffix}": score - estimate.value,
        }
        output.intervals[f"log_z{suffix}"] = (estimate.low, estimate.high)
        output.intervals[f"log_likelihood{suffix}"] = (score - estimate.high, score - estimate.low)
    output.metrics |= {
        "log_z_lower_bound": runs.lower_bound,
        "log_likelihood_upper_bound": score - runs.lower_bound,
        "log_z_floor": runs.floor,
        "log_likelihood_ceiling": score - runs.floor,
        "log_likelihood_raise": score - runs.raise_log_z,
        "effective_sample_size": forward.effective_size,
    }
    starts = ["the data's base rates", "the model's modes"][:: -1 if runs.is_from_modes else 1]
    output.notes = [
        f"AIS ran {len(runs.forward_chains):,} chains through {spec.temperatures:,} temperatures, from "
        f"{starts[0]}. That route did better than the one from {starts[1]}. AIS is unbiased "
        "for Z, so log Z tends to be too low and the likelihood optimistic. The reverse estimate, from "
        f"{runs.reverse_chains:,} chains, tends the other way.",
        f"The log-likelihood is certainly at most {score - runs.floor:.2f}, and with probability "
        f"{1 - RISK:.0%} at most {score - runs.lower_bound:.2f}. Nothing here bounds it from below. Any "
        "estimate that came out above the certain limit is reported as that limit.",
        "The intervals (a bootstrap over chains) and the effective sample size are diagnostics: "
        "runs that all miss the same mode agree with each other and are still wrong.",
    ]
    output.warnings = _doubts(runs)
    if not output.warnings:
        output.notes.append("The reverse run agrees with the estimate.")
    output.notes += _shorter_notes(runs)
    output.figures["convergence"] = _convergence(runs)
    return output


def _shorter_notes(runs: Annealed) -> list[str]:
    """A tenth of the temperatures is often too few, so this alone is no reason to doubt the full run."""
    gap = runs.forward.value - runs.shorter.value
    if abs(gap) <= _AGREEMENT or runs.shorter.low <= runs.forward.value <= runs.shorter.high:
        return []
    return [
        f"A schedule of {runs.shorter_steps:,} temperatures gives a log Z {abs(gap):.2f} nats "
        f"{'lower' if gap > 0 else 'higher'}, so the estimate may still move. Raise `temperatures` to see."
    ]


def _doubts(runs: Annealed) -> list[str]:
    forward, doubts = runs.forward, []
    if (gap := runs.floor - runs.unraised) > _AGREEMENT:
        doubts.append(
            f"Annealing missed part of the model: its log Z is {gap:.2f} nats under a sum that was computed "
            "exactly. That sum is reported instead, and the true likelihood may be well below this one. "
            "Raise `temperatures` and `chains`."
        )
    if abs(gap := runs.reverse.value - forward.value) > _AGREEMENT:
        doubts.append(
            f"The forward and reverse estimates are {abs(gap):.2f} nats apart, so the likelihood may be "
            "wrong by that much. Raise `temperatures`."
        )
    if forward.effective_size < _FEW_CHAINS:
        doubts.append(
            f"Only about {forward.effective_size:.1f} of {len(runs.forward_chains):,} chains carry the "
            "estimate, so its interval is unreliable. Raise `temperatures` or `chains`."
        )
    return doubts


def _convergence(runs: Annealed) -> Lines:
    counts = torch.arange(1, len(runs.forward_chains) + 1, dtype=torch.float64)
    running = runs.forward_chains.cpu().logcumsumexp(0) - counts.log()
    running = running.clamp(min=runs.floor)
    return Lines(
        title="The estimate of log Z as chains are added",
        x_label="chains",
        y_label="log Z",
        series=[Series(label="forward", x=counts.tolist(), y=running.tolist())],
        marks=[
            Mark(axis="y", value=runs.reverse.value, label="reverse"),
            Mark(axis="y", value=runs.shorter.value, label="shorter schedule"),
        ],
    )


def _both(suffix: str, basis: Basis) -> dict[str, Basis]:
    return {f"log_z{suffix}": basis, f"log_likelihood{suffix}": basis}


_MARKOV = Basis(
    kind="probabilistic bound",
    statement=f"With probability at least {1 - RISK:.0%} over the run, log Z is at least the AIS "
    f"estimate minus ln({2 / RISK:.0f}), by Markov's inequality for each of two routes. That "
    "bounds the likelihood of these rows from above. Where the floor is higher, it is the floor.",
    assumptions=["The run was not picked from among several for its result."],
)
_FLOOR = Basis(
    kind="theorem",
    statement="Z is a sum of positive terms, so it exceeds the part that was summed exactly: over the "
    "distinct rows of the data and states of the chains, or over hidden states near them. It also "
    "exceeds the mean-field bound. The floor is the greatest of these, and caps the likelihood.",
)
_AIS_BASIS = {
    **_both(
        "",
        Basis(
            kind="estimate",
            statement="Annealed importance sampling from the data's base rates or the model's modes. It is "
            "unbiased for Z, so on average log Z is too low and the likelihood too high (optimistic).",
            source="Salakhutdinov and Murray (2008)",
        ),
    ),
    **_both(
        "_reverse",
        Basis(
            kind="estimate",
            statement="Reverse AIS averages 1/Z, so log Z tends to be too high and the likelihood too low "
            "(pessimistic). It would be a bound from exact samples of the model; from rows of the "
            "data it is not.",
            assumptions=["The rows are like samples of the model."],
        ),
    ),
    **_both(
        "_shorter",
        Basis(
            kind="estimate",
            statement="AIS with a tenth of the temperatures, which is more optimistic still. It is "
            "only a check.",
        ),
    ),
    "log_z_floor": _FLOOR,
    "log_likelihood_ceiling": _FLOOR,
    "log_z_lower_bound": _MARKOV,
    "log_likelihood_upper_bound": _MARKOV,
    "log_likelihood_raise": Basis(
        kind="estimate",
        statement="RAISE. On average it is too low for the likelihood under the annealing model, "
        "which is the distribution that forward chains end in. It does not bound the likelihood "
        "under the RBM itself.",
    ),
}
