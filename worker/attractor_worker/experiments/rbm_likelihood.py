"""An RBM's headline in a `represent` job. Unlike the error of reconstruction, it punishes overfitting."""

import math

from attractor.records.result import Basis
from attractor_models.encoders.rbm import RBM
from attractor_models.encoders.rbm.units import BINARY
from attractor_models.protocols import ModelError
from attractor_models.run import Run
from attractor_worker.data.selection import Selection
from attractor_worker.experiments.intervals import margin_of_error
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.rbm_rows import Scored, add_baseline, column_word

_EFFORTS = (1, 4, 12)  # annealing is repeated, ever longer, until its two directions agree
# They agree if they are within so many nats, or within a share of the gain over independent columns. Training
# for given `epochs` may be brief, so it gets the wider share, lest annealing take longer than training did.
_AGREEMENT, _SEARCHED_SHARE, _GIVEN_SHARE = 0.5, 0.004, 0.04
_DOUBTFUL, _DOUBTFUL_SHARE = 1.0, 0.08  # the same for a warning

EXACT = Basis(
    kind="theorem",
    statement="Summed over every state of one layer, with the other in closed form. Only rounding remains.",
)
_ANNEALED = Basis(
    kind="estimate",
    statement="A short run of annealed importance sampling, which tends to be optimistic. The interval "
    "covers the spread of the rows and of the chains, and a run in reverse. The `likelihood` bound anneals "
    "for longer.",
    source="Salakhutdinov and Murray (2008)",
)


def lead_with_likelihood(output: Output, rbm: RBM, scored: Scored, selection: Selection, run: Run) -> None:
    """Put the log-likelihood of the test rows, beside that of independent columns, before all else."""
    assert selection.test
    record = selection.record
    training, test, baseline = scored.training, scored.test, float(scored.baselines.mean())
    scores = rbm.scores(test, run.part("scores", 0, 0.1))
    share = _SEARCHED_SHARE if rbm.held_out_share else _GIVEN_SHARE
    for turn, effort in enumerate(_EFFORTS):
        stage = run.part(f"log z {turn}", 0.1 + 0.3 * turn, 0.4 + 0.3 * turn)
        log_z = rbm.log_z(training, test, stage, effort)
        mean = float(scores.mean()) - log_z.value
        if log_z.disagreement <= max(_AGREEMENT, share * abs(mean - baseline)):
            break
    if not math.isfinite(mean):
        raise ModelError("The model's energies overflow. Scale the features.")

    row = (
        "binarised test row"
        if rbm.machine.visible is BINARY and rbm.kinds is None and record.scale is None
        else "test row"
    )
    output.summary = (
        f"The RBM gives a {row} a log-likelihood of {'' if log_z.is_exact else 'about '}{mean:.2f} nats, "
        f"against {baseline:.2f} for independent {column_word(record)}."
    )
    output.metrics = {"log_likelihood": mean} | output.metrics
    # Independent columns say nothing about a row, so they rebuild each as the mean row.
    output.baselines = {
        "independent": {"log_likelihood": baseline} | output.baselines["mean"]
    } | output.baselines
    output.basis["log_likelihood"] = EXACT if log_z.is_exact else _ANNEALED
    output.arrays["log_likelihoods"] = (scores - log_z.value).cpu().numpy()
    if (half := margin_of_error(output.arrays["log_likelihoods"], selection.test.groups)) is not None:
        below, above = math.hypot(half, log_z.high - log_z.value), math.hypot(half, log_z.value - log_z.low)
        output.intervals = {"log_likelihood": (mean - below, mean + above)} | output.intervals
    add_baseline(output, scores - log_z.value, scored, rbm, record)
    if log_z.disagreement <= _AGREEMENT:
        rbm.keep_log_z(log_z.value)
    else:
        is_doubtful = log_z.disagreement > max(_DOUBTFUL, _DOUBTFUL_SHARE * abs(mean - baseline))
        (output.warnings if is_doubtful else output.notes).append(
            f"A second estimate of the log-likelihood differs by {log_z.disagreement:.1f} nats, so it may be "
            "wrong by that much. For a closer figure, run the `likelihood` bound, which anneals for longer."
        )
    if rbm.grey:
        output.notes.append("The log-likelihood is that of bits drawn from the test rows' grey levels.")
