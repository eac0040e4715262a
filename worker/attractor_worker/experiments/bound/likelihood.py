"""The likelihood of a saved RBM, with which way each figure is biased and what is rigorously known."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from attractor.plan.bound import training_job
from attractor.records.figure import Lines, Mark, Series
from attractor.records.result import Basis
from attractor.specs.rbm import Likelihood
from attractor.specs.represent import Represent
from attractor_worker.data.coder import Coder
from attractor_worker.data.selection import Selection
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.trained import Trained
from attractor_worker.models.protocols import ModelError
from attractor_worker.models.rbm import RBM
from attractor_worker.models.rbm.likelihood import (
    RISK,
    Annealed,
    annealed_log_z,
    independent_bits,
    independent_normals,
    unnormalized,
)
from attractor_worker.models.rbm.partition import exact_log_z

_RATE_ROWS = 10_000  # training rows from which base rates are taken
_AGREEMENT = 0.5  # nats
_FEW_CHAINS = 10

_BINARIZATIONS = {
    "threshold": "Rows were binarised by threshold, at half of full scale.",
    "sample": "Rows were binarised by sampling, with each grey level as a probability.",
}


def run(spec: Likelihood, context: Context) -> Output:
    trained = context.model(spec.model, "bound.model")
    rbm: RBM = trained.model
    selection = _select(spec, trained, context)
    coder = _coder(trained, selection)
    with context.timed("data"):
        spread = selection.train.x[:: math.ceil(len(selection.train) / _RATE_ROWS)]
        training = coder.encode(spread, context.run.part("train rows"))
        rows = coder.encode((selection.test or selection.train).x, context.run.part("test rows"))

    with context.timed("bound"):
        # The machine sees standardised rows. This much of ln Z turns its density into one over the rows.
        stretch = float(rbm.spread.double().log().sum())
        scores = unnormalized(rbm.machine, rbm.standardize(rows), context.run.part("scores", 0, 0.02))
        stage = context.run.part("log z", 0.02, 1)
        if spec.is_exact(rows.shape[1], trained.spec):
            output = _exact(exact_log_z(rbm.machine, stage) + stretch)
        else:
            seen = rbm.standardize(training), rbm.standardize(rows)
            runs = annealed_log_z(
                rbm.machine, *seen, stage, chains=spec.chains, temperatures=spec.temperatures, offset=stretch
            )
            output = _annealed(runs, float(scores.mean()), spec)

    each = scores - output.metrics["log_z"]
    if not each.isfinite().all():
        raise ModelError("The model's energies overflow. Check that its weights suit the scale of this data.")
    _add_likelihood(output, each)
    independent = (
        independent_bits(training, rows)
        if rbm.visible == "binary"
        else independent_normals(training, rows, rbm.spread)
    )
    output.baselines["independent"] = {"log_likelihood": independent}
    output.summary = (
        f"The log-likelihood is {output.metrics['log_likelihood']:.2f} nats a row ({output.summary}), "
        f"against {independent:.2f} for independent {'pixels' if selection.record.shape else 'columns'}."
    )
    output.notes = selection.notes + _data_notes(selection, coder, trained, len(training)) + output.notes
    return output


def _select(spec: Likelihood, trained: Trained, context: Context) -> Selection:
    if spec.data:
        return context.select(spec.data, split=spec.data.test_rows is not None, field="bound.data")
    assert trained.record
    job = training_job(trained.record)
    as_then = replace(context, run=replace(context.run, seed=job.seed))  # The seed chose the held-out rows.
    selection = as_then.select(
        job.data, split=isinstance(job, Represent) or job.cues == "test", field="bound.data"
    )
    context.data_hash = as_then.data_hash
    return selection


def _coder(trained: Trained, selection: Selection) -> Coder:
    """The model's own, except that bits are cut from the data's full scale wherever that is known."""
    coder, data = trained.coder, selection.spec
    if trained.model.visible == "gaussian":
        return replace(coder, binarize=data.binarize) if data.binarize else coder
    if selection.record.scale or not trained.rows:
        coder = Coder.fit(selection.record, selection.train.x, data, "bit")
    return replace(coder, binarize=data.binarize or trained.coder.binarize or "sample")


def _data_notes(selection: Selection, coder: Coder, trained: Trained, rate_rows: int) -> list[str]:
    name = selection.record.name
    scored = (
        f"{len(selection.test):,} test rows of {name} were scored."
        if selection.test
        else (
            f"{name} has no test rows, so all {len(selection.train):,} selected rows were scored. "
            "Any that the model was trained on flatter it. Without `data`, only the rows that a `represent` "
            "job held out are scored."
        )
    )
    notes = [f"{scored} Base rates and the independent baseline come from {rate_rows:,} training rows."]
    if coder.binarize:
        notes.append(
            f"{_BINARIZATIONS[coder.binarize]} Rows that were binary already are unchanged. Compare "
            "only with figures for the same binarisation: on MNIST the two differ by over 15 nats."
        )
        if trained.rows and coder.binarize != (learned := trained.coder.binarize or "sample"):
            notes.append(
                f"The model was not trained on rows binarised by `{coder.binarize}`, but by `{learned}`."
            )
    if trained.model.visible == "gaussian":
        notes.append(
            "Gaussian units give a density, over the rows as scaled for training. It can exceed 1, "
            "it changes with the units, and it cannot be compared with the probability of a binary row."
        )
    return notes


def _add_likelihood(output: Output, each: Tensor) -> None:
    mean = float(each.mean())
    error = float(each.std()) / math.sqrt(len(each)) if len(each) > 1 else 0.0
    output.metrics |= {"log_likelihood": mean, "rows": len(each), "row_standard_error": error}
    output.arrays["log_likelihoods"] = each.cpu().numpy()


def _exact(log_z: float) -> Output:
    statement = "Summed over every state of one layer, with the other in closed form. Only rounding remains."
    basis = Basis(kind="theorem", statement=statement)
    return Output(summary="exact", metrics={"log_z": log_z}, basis={"log_z": basis, "log_likelihood": basis})


def _annealed(runs: Annealed, score: float, spec: Likelihood) -> Output:
    """`score` is the mean of -F(v), so that `score - ln Z` is the log-likelihood."""
    forward = runs.forward
    output = Output(summary="by AIS, which errs on the high side", basis=dict(_AIS_BASIS))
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
        "log_likelihood_raise": score - runs.raise_log_z,
        "effective_sample_size": forward.effective_size,
    }
    output.notes = [
        f"AIS ran {spec.chains:,} chains through {spec.temperatures:,} temperatures. It is unbiased "
        "for Z, so log Z tends to be too low and the likelihood optimistic. The reverse estimate, from "
        f"{runs.reverse_chains:,} chains, tends the other way.",
        f"What is rigorous: with probability {1 - RISK:.0%}, the log-likelihood is at most "
        f"{score - runs.lower_bound:.2f}. Nothing here bounds it from below.",
        "The intervals (a bootstrap over chains) and the effective sample size are diagnostics: "
        "runs that all miss the same mode agree with each other and are still wrong.",
        *(_doubts(runs, spec) or ["The reverse and the shorter run agree with the estimate."]),
    ]
    output.figures["convergence"] = _convergence(runs)
    return output


def _doubts(runs: Annealed, spec: Likelihood) -> list[str]:
    forward, doubts = runs.forward, []
    if abs(gap := runs.reverse.value - forward.value) > _AGREEMENT:
        doubts.append(
            f"The forward and reverse estimates are {abs(gap):.2f} nats apart, so trust the likelihood no "
            "closer than that. Raise `temperatures`."
        )
    gap = forward.value - runs.shorter.value
    if abs(gap) > _AGREEMENT and not runs.shorter.low <= forward.value <= runs.shorter.high:
        doubts.append(
            f"A schedule of {runs.shorter_steps:,} temperatures gives a log Z {abs(gap):.2f} nats "
            f"{'lower' if gap > 0 else 'higher'}, so the estimate may still move. Raise "
            "`temperatures` to see."
        )
    if forward.effective_size < _FEW_CHAINS:
        doubts.append(
            f"Only about {forward.effective_size:.1f} of {spec.chains:,} chains carry the estimate, so its "
            "interval is unreliable. Raise `temperatures` or `chains`."
        )
    return doubts


def _convergence(runs: Annealed) -> Lines:
    counts = torch.arange(1, len(runs.forward_chains) + 1, dtype=torch.float64)
    running = runs.forward_chains.cpu().logcumsumexp(0) - counts.log()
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
    f"estimate minus ln({1 / RISK:.0f}), by Markov's inequality. That bounds the likelihood of "
    "these rows from above.",
    assumptions=["The run was not picked from among several for its result."],
)
_AIS_BASIS = {
    **_both(
        "",
        Basis(
            kind="estimate",
            statement="Annealed importance sampling from the data's base rates. It is unbiased for Z, so on "
            "average log Z is too low and the likelihood too high (optimistic).",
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
    "log_z_lower_bound": _MARKOV,
    "log_likelihood_upper_bound": _MARKOV,
    "log_likelihood_raise": Basis(
        kind="estimate",
        statement="RAISE. On average it is too low for the likelihood under the annealing model, "
        "which is the distribution that forward chains end in. It does not bound the likelihood "
        "under the RBM itself.",
    ),
}
