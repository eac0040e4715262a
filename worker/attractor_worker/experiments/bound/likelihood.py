"""The likelihood of a saved RBM, with which way each figure is biased and what is rigorously known."""

import math
from dataclasses import replace

import numpy as np
import torch

from attractor.errors import InvalidInput
from attractor.plan.bound import training_job
from attractor.plan.classify import check_layout
from attractor.records.figure import Lines, Mark, Series
from attractor.records.result import Basis
from attractor.specs.rbm import Likelihood
from attractor.specs.represent import Represent
from attractor_models.encoders.rbm import RBM
from attractor_models.encoders.rbm.likelihood import (
    RISK,
    Annealed,
    annealed_log_z,
    unnormalized,
)
from attractor_models.encoders.rbm.partition import exact_log_z, exact_size, is_paired
from attractor_models.preprocessing.coder import Coder
from attractor_models.protocols import ModelError
from attractor_models.search.fingerprints import first_equal
from attractor_models.trained import Trained
from attractor_worker.data.arrays import Array
from attractor_worker.data.leaks import NOTICEABLE
from attractor_worker.data.seen import remember, seen_before
from attractor_worker.data.selection import Selection
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.intervals import standard_error
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.rbm_likelihood import EXACT
from attractor_worker.experiments.rbm_rows import Scored, add_baseline, column_word
from attractor_worker.experiments.rbm_samples import add_sample_quality
from attractor_worker.experiments.tables import traced

_RATE_ROWS = 10_000  # training rows from whose base rates annealing starts
_AGREEMENT = 0.5  # nats
_FEW_CHAINS = 10
_SAMPLING_SHARE = 0.1  # of the annealing's Gibbs steps, for the test of the samples

_BINARIZATIONS = {
    "threshold": "Rows were binarised by threshold, at half of full scale.",
    "sample": "Rows were binarised by sampling, with each grey level as a probability.",
}


def run(spec: Likelihood, context: Context) -> Output:
    trained = context.model(spec.model, "bound.model")
    rbm: RBM = trained.model
    try:
        spec.check_states(exact_size(rbm.machine)[0])
    except InvalidInput as refusal:
        raise refusal.within("bound") from None
    if spec.data:
        selection = context.select(spec.data, split=spec.data.test_rows is not None, field="bound.data")
        learned = _learned(trained, context)
    else:
        selection = learned = _as_trained(trained, context)
    coder = _coder(trained, selection)
    with context.timed("data"):
        training = coder.encode(selection.train.x, context.run.part("all train rows"))
        rows = coder.encode((selection.test or selection.train).x, context.run.part("test rows"))

    with context.timed("bound"):
        # The machine sees standardised rows. This much of ln Z turns its density into one over the rows.
        stretch = float(rbm.scale.double().log().sum())
        scores = unnormalized(rbm.machine, rbm.standardize(rows), context.run.part("scores", 0, 0.02))
        stage = context.run.part("log z", 0.02, 0.95)
        if spec.is_exact(*exact_size(rbm.machine)) or (spec.method == "auto" and is_paired(rbm.machine)):
            output = _exact(exact_log_z(rbm.machine, stage) + stretch)
        else:
            some = selection.train.x[:: math.ceil(len(training) / _RATE_ROWS)]
            known = [rbm.standardize(training), *rbm.chain_ends()]
            if learned and not _is_among(learned, selection):
                coded = trained.coder.encode(learned.train.x, context.run.part("learned rows"))
                known.append(rbm.standardize(rbm.scorable(coded, context.run.part("learned bits"))))
            runs = annealed_log_z(
                rbm.machine,
                rbm.standardize(coder.encode(some, context.run.part("train rows"))),
                rbm.standardize(rows),
                stage,
                chains=spec.chains,
                temperatures=spec.temperatures,
                offset=stretch,
                known=known,
            )
            output = _annealed(runs, float(scores.mean()), spec)

    each = scores - output.metrics["log_z"]
    if not each.isfinite().all():
        raise ModelError("The model's energies overflow. Check that its weights suit the scale of this data.")
    scored = selection.test or selection.train
    _add_likelihood(output, each.cpu().numpy(), scored.groups)
    if (origins := selection.origins(scored)).is_known:
        columns = {"row": scored.index.tolist(), "log_likelihood": each.tolist()}
        output.tables["test_rows"] = traced("Each row that was scored", columns, origins)
    found = output.metrics["log_likelihood"]
    judged = Scored.of(rbm, training, rows, context.run.part("weights", 0.95, 0.95))
    add_baseline(output, each, judged, rbm, selection.record)
    baseline = output.baselines["independent"]["log_likelihood"]
    with context.timed("samples"):
        budget = _SAMPLING_SHARE * spec.chains * spec.temperatures
        add_sample_quality(output, rbm, coder, judged, budget, context.run.part("samples", 0.95, 1))
    output.summary = (
        f"The log-likelihood is {found:.2f} nats a row ({output.summary}), "
        f"against {baseline:.2f} for independent {column_word(selection.record)}."
    )
    output.warnings = _leak_warnings(selection, learned, trained) + output.warnings
    output.notes = selection.notes + _data_notes(selection, coder, trained) + output.notes
    return output


def _as_trained(trained: Trained, context: Context) -> Selection:
    """The rows of the job that trained the model, split as they were then."""
    assert trained.record
    job = training_job(trained.record)
    as_then = replace(context, run=replace(context.run, seed=job.seed))  # The seed chose the held-out rows.
    selection = as_then.select(
        job.data, split=isinstance(job, Represent) or job.cues == "test", field="bound.data"
    )
    context.data_hash = context.data_hash or as_then.data_hash
    return selection


def _learned(trained: Trained, context: Context) -> Selection | None:
    """The same, or None if the model came from elsewhere or its data set is gone."""
    try:
        return _as_trained(trained, replace(context, warnings=[]))
    except InvalidInput:
        return None


def _is_among(learned: Selection, selection: Selection) -> bool:
    """Whether the model's training rows are all training rows of the selection too."""
    return _is_same_set(learned, selection) and bool(
        np.isin(learned.train.index, selection.train.index).all()
    )


def _is_same_set(first: Selection, second: Selection) -> bool:
    """Each seed draws its own `random` rows."""
    return first is second or first.record.id == second.record.id != "random"


def _leak_warnings(selection: Selection, learned: Selection | None, trained: Trained) -> list[str]:
    """A warning if the scored rows include some that the model was trained on."""
    record, scored = selection.record, selection.test or selection.train
    if learned and _is_same_set(selection, learned):
        count = 0 if record.test_rows else int(np.isin(scored.index, learned.train.index).sum())
    else:
        count = int(seen_before(remember(learned.train) if learned else trained.extras, scored.x).sum())
    if count >= NOTICEABLE * len(scored):
        return [
            f"The model was trained on {count:,} of the {len(scored):,} rows that were scored, and they "
            "flatter the likelihood. Without `data`, the bound scores only the rows that a `represent` job "
            "held out."
        ]
    # Format 1 held equal rows out by another rule, so its split of them cannot be made again.
    if (
        trained.record
        and trained.record.format == 1
        and selection is learned
        and selection.test
        and not record.test_rows
    ):
        rows = np.concatenate([selection.train.x, selection.test.x])
        if (first_equal(rows) != np.arange(len(rows))).any():
            return ["The model may have been trained on some of the rows that were scored. Train it again."]
    return []


def _coder(trained: Trained, selection: Selection) -> Coder:
    """The model's own, except that bits are cut from the data's full scale wherever that is known."""
    coder, data = trained.coder, selection.spec
    if trained.model.kinds is not None:
        check_layout(trained.describe(""), selection.record, "bound.data")
    if coder.coding == "real":
        return replace(coder, binarize=data.binarize) if data.binarize else coder
    if selection.record.scale or not trained.rows:
        coder = Coder.fit(selection.record, selection.train.x, data, "bit")
    return replace(coder, binarize=data.binarize or trained.coder.binarize or "sample")


def _data_notes(selection: Selection, coder: Coder, trained: Trained) -> list[str]:
    name, count = selection.record.name, len(selection.train)
    notes = [
        f"{len(selection.test):,} test rows of {name} were scored. The independent baseline "
        f"comes from its {count:,} training rows."
        if selection.test
        else f"{name} has no test rows, so all {count:,} selected rows were scored. The "
        "independent baseline comes from the same rows."
    ]
    if coder.binarize:
        notes.append(
            f"{_BINARIZATIONS[coder.binarize]} Rows that were binary already are unchanged. Compare "
            "only with figures for the same binarisation: on MNIST the two differ by over 15 nats."
        )
        if trained.rows and coder.binarize != (learned := trained.coder.binarize or "sample"):
            notes.append(
                f"The model was not trained on rows binarised by `{coder.binarize}`, but by `{learned}`."
            )
    return notes


def _add_likelihood(output: Output, each: Array, groups: Array | None) -> None:
    error, _ = standard_error(each, groups)
    output.metrics |= {"log_likelihood": float(each.mean()), "rows": len(each), "row_standard_error": error}
    output.arrays["log_likelihoods"] = each


def _exact(log_z: float) -> Output:
    return Output(summary="exact", metrics={"log_z": log_z}, basis=_both("", EXACT))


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
        f"What is rigorous: the log-likelihood is certainly at most {score - runs.floor:.2f}, and with "
        f"probability {1 - RISK:.0%} at most {score - runs.lower_bound:.2f}. Nothing here bounds it from "
        "below. A figure that passed the certain limit is given as that limit.",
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
            f"The forward and reverse estimates are {abs(gap):.2f} nats apart, so trust the likelihood no "
            "closer than that. Raise `temperatures`."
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
