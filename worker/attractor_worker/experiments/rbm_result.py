"""What a `represent` job does for an RBM, which is a distribution as well as a code."""

from dataclasses import replace

import torch
from torch import Tensor

from attractor_models.encoders.rbm import RBM
from attractor_models.encoders.rbm.gaps import with_gaps
from attractor_models.preprocessing.coder import Coder
from attractor_models.run import Run
from attractor_models.trained import Trained
from attractor_worker.data.leaks import NOTICEABLE
from attractor_worker.data.seen import seen_before
from attractor_worker.data.selection import Selection
from attractor_worker.experiments.apply.files import add_patterns
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.rbm_filters import filters_figure
from attractor_worker.experiments.rbm_likelihood import lead_with_likelihood
from attractor_worker.experiments.rbm_rows import Scored
from attractor_worker.experiments.rbm_samples import add_sample_quality

_SAMPLING_SHARE = 0.1  # The budget for testing the samples, as a share of the training's Gibbs steps.
_LISTED = 100  # samples of a table's rows


def continued_coder(rbm: RBM, parent: Trained, selection: Selection) -> Coder:
    """Make the RBM go on from the parent, and return the parent's coder. Imported weights get a new one."""
    rbm.go_on_from(parent.model)
    if not parent.rows:
        return Coder.fit(selection.record, selection.train.x, selection.spec, rbm.coding)
    record = selection.record.model_copy(update={"scale": parent.coder.record.scale})
    return replace(parent.coder, record=record, binarize=selection.spec.binarize or parent.coder.binarize)


def add_distribution(
    output: Output,
    x: Tensor,
    test_x: Tensor,
    selection: Selection,
    parent: Trained | None,
    context: Context,
    run: Run,
) -> None:
    """The likelihood of the test rows, the test of the samples, and figures that suit a table."""
    assert output.model and selection.test
    trained, rbm = output.model, output.model.model
    trained.spec = trained.spec.model_copy(update=rbm.settled_fields())
    with context.timed("likelihood"):
        x = with_gaps(x, selection.train.x, trained.coder)
        test_x = with_gaps(test_x, selection.test.x, trained.coder)
        rows = rbm.scorable(x, run.part("training")), rbm.scorable(test_x, run.part("test"))
        scored = Scored.of(rbm, *rows, run.part("weights", 0, 0), rbm.row_weights)
        lead_with_likelihood(output, rbm, scored, selection, run.part("likelihood", 0, 0.6))
    with context.timed("samples"):
        budget = _SAMPLING_SHARE * rbm.gibbs_steps * min(rbm.batch_size, len(x))
        samples = add_sample_quality(output, rbm, trained.coder, scored, budget, run.part("samples", 0.6, 1))
    if rbm.kinds is not None:  # Pictures of a table's rows would show nothing.
        del output.figures["samples"], output.figures["reconstructions"]
        output.figures["filters"] = filters_figure(rbm, trained.coder)
        add_patterns(output, "samples", trained.coder.as_written(samples[:_LISTED]), trained.coder.record)
    if parent:
        _add_past(output, parent, selection)


def _add_past(output: Output, parent: Trained, selection: Selection) -> None:
    """The rows that the parent was trained on count as training rows of this model too."""
    assert output.model and selection.test
    count = int(seen_before(parent.extras, selection.test.x).sum())
    if count >= NOTICEABLE * len(selection.test):
        output.warnings.append(
            f"The model in `start_from` was trained on {count:,} of the {len(selection.test):,} test rows, "
            "and they flatter the result. Give the `seed` and the `data` of its job, to get the same split."
        )
    own, earlier = output.model.extras, parent.extras
    if "seen" in earlier and earlier["seen_type"].dtype == own["seen_type"].dtype:
        known = earlier["seen"].cpu()
        own["seen"] = torch.cat([own["seen"], known[~torch.isin(known, own["seen"])]]).sort().values
