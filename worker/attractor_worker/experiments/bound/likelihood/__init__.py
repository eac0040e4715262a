"""The likelihood of a saved RBM, with which way each figure is biased and what is rigorously known."""

import math

from attractor.errors import InvalidInput
from attractor.specs.rbm import Likelihood
from attractor_models.encoders.rbm import RBM
from attractor_models.encoders.rbm.gaps import mean_filled, with_gaps
from attractor_models.encoders.rbm.likelihood import (
    annealed_log_z,
)
from attractor_models.encoders.rbm.partition import exact_log_z, exact_size, is_paired
from attractor_models.protocols import ModelError
from attractor_worker.experiments.bound.likelihood.annealed import annealed_output
from attractor_worker.experiments.bound.likelihood.rows import (
    as_trained,
    coder_of,
    data_notes,
    is_among,
    leak_warnings,
    learned_rows,
)
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.intervals import standard_error
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.rbm_likelihood import EXACT
from attractor_worker.experiments.rbm_rows import Scored, add_baseline, column_word
from attractor_worker.experiments.rbm_samples import add_sample_quality
from attractor_worker.experiments.tables import traced

_RATE_ROWS = 10_000  # Training rows from which the starting distribution of the annealing is estimated.
_SAMPLING_SHARE = 0.1  # The budget for testing the samples, as a share of the annealing's Gibbs steps.


def run(spec: Likelihood, context: Context) -> Output:
    trained = context.model(spec.model, "bound.model")
    rbm: RBM = trained.model
    try:
        spec.check_states(exact_size(rbm.machine)[0])
    except InvalidInput as refusal:
        raise refusal.within("bound") from None
    if spec.data:
        selection = context.select(spec.data, split=spec.data.test_rows is not None, field="bound.data")
        learned = learned_rows(trained, context)
    else:
        selection = learned = as_trained(trained, context)
    coder = coder_of(trained, selection)
    scored = selection.test or selection.train
    with context.timed("data"):
        training, rows = (
            with_gaps(coder.encode(part.x, context.run.part(name)), part.x, coder)
            for part, name in ((selection.train, "all train rows"), (scored, "test rows"))
        )

    with context.timed("bound"):
        # The machine sees standardised rows. This much of ln Z turns its density into one over the rows.
        stretch = float(rbm.scale.double().log().sum())
        scores = rbm.scores(rows, context.run.part("scores", 0, 0.02)) + stretch
        stage = context.run.part("log z", 0.02, 0.95)
        if spec.is_exact(*exact_size(rbm.machine)) or (spec.method == "auto" and is_paired(rbm.machine)):
            output = Output(
                summary="exact",
                metrics={"log_z": exact_log_z(rbm.machine, stage) + stretch},
                basis={"log_z": EXACT, "log_likelihood": EXACT},
            )
        else:
            seen, offered = (rbm.standardize(mean_filled(each)) for each in (training, rows))
            known = [seen, *rbm.chain_ends()]
            if learned and not is_among(learned, selection):
                coded = trained.coder.encode(learned.train.x, context.run.part("learned rows"))
                known.append(rbm.standardize(rbm.scorable(coded, context.run.part("learned bits"))))
            runs = annealed_log_z(
                rbm.machine,
                seen[:: math.ceil(len(seen) / _RATE_ROWS)],
                offered,
                stage,
                chains=spec.chains,
                temperatures=spec.temperatures,
                offset=stretch,
                known=known,
            )
            output = annealed_output(runs, float(scores.mean()), spec)

    each = scores - output.metrics["log_z"]
    if not each.isfinite().all():
        raise ModelError("The model's energies overflow. Check that its weights suit the scale of this data.")
    array = output.arrays["log_likelihoods"] = each.cpu().numpy()
    found, error = float(array.mean()), standard_error(array, scored.groups)[0]
    output.metrics |= {"log_likelihood": found, "rows": len(array), "row_standard_error": error}
    if (origins := selection.origins(scored)).is_known:
        columns = {"row": scored.index.tolist(), "log_likelihood": each.tolist()}
        output.tables["test_rows"] = traced("Each row that was scored", columns, origins)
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
    output.warnings = leak_warnings(selection, learned, trained) + output.warnings
    output.notes = selection.notes + data_notes(selection, coder, trained) + output.notes
    return output
