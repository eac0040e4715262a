"""How well an RBM's samples pass for held-out rows, beside how well real training rows do."""

import torch
from torch import Tensor

from attractor.records.result import Basis
from attractor_models.encoders.rbm import RBM
from attractor_models.encoders.rbm.gaps import mean_filled
from attractor_models.encoders.rbm.partition import is_summable
from attractor_models.encoders.rbm.sample_quality import PairCorrelations, adversarial_accuracy
from attractor_models.preprocessing.coder import Coder
from attractor_models.run import Run
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.rbm_rows import Scored

_LEAST_SAMPLES, _MOST_SAMPLES = 100, 5000
_LEAST_STEPS, _USUAL_STEPS, _MOST_STEPS = 20, 100, 1000
_TESTED_A_SAMPLE = 4  # More held-out rows than this would add little, since the samples' noise prevails.
_MOST_COMPARED = 1000  # Rows of each set that are compared for the adversarial accuracy.

_BASIS = {
    "sample_correlation": Basis(
        kind="estimate",
        statement="Pearson's coefficient between the connected pair correlations of samples and of held-out "
        "rows. Both are noisy, so read it beside `real`, which has as many training rows for the samples.",
    ),
    "sample_adversarial_accuracy": Basis(
        kind="estimate",
        statement="Among samples and as many held-out rows, the share whose nearest neighbour is of their "
        "own kind. It is 0.5 if they cannot be told apart. Near copies raise it, for `real` too.",
    ),
}


def add_sample_quality(
    output: Output, rbm: RBM, coder: Coder, scored: Scored, budget: float, run: Run
) -> Tensor:
    """Add both metrics, and return the samples. They may cost about `budget` Gibbs steps of one chain."""
    affordable = _MOST_SAMPLES if is_summable(rbm.machine) else int(budget / _USUAL_STEPS)
    count = min(max(affordable, _LEAST_SAMPLES), _MOST_SAMPLES, len(scored.training))
    steps = min(max(int(budget / count), _LEAST_STEPS), _MOST_STEPS)
    samples, generator = rbm.sample(count, run.part("samples"), steps), run.part("rows").generator()

    def places(rows: Tensor, weights: Tensor | None) -> Tensor:
        """The places of all the rows in a random order, in which a heavier row tends to come earlier."""
        waits = rows.new_empty(len(rows)).exponential_(generator=generator)
        return (waits if weights is None else waits / weights).argsort()

    test = mean_filled(scored.test)
    real = mean_filled(scored.training)[places(scored.training, scored.training_weights)[:count]]
    some = places(scored.test, None)[: _TESTED_A_SAMPLE * count]
    weights = None if scored.test_weights is None else scored.test_weights[some]
    pairs = PairCorrelations(test[some], weights, torch.tensor(coder.source, device=run.device), generator)
    compared = test[places(scored.test, scored.test_weights)[: min(count, _MOST_COMPARED)]]
    for metrics, rows in (output.metrics, samples), (output.baselines.setdefault("real", {}), real):
        metrics["sample_correlation"] = pairs.pearson(rows)
        metrics["sample_adversarial_accuracy"] = adversarial_accuracy(rows[: len(compared)], compared)
    output.basis |= _BASIS
    return samples
