"""One symmetric matrix and biases, trained to undo the damage that the cues will have.

The loss is logistic, log(1 + exp(-x_i h_i)), with the fields h taken at three states on the way to each
pattern x: a freshly damaged cue, the state that the network makes of it, and x itself.
"""

import torch
from torch import Tensor

from attractor_models.accel.products import bfloat16_is_fast, product
from attractor_models.memories.hopfield.couplings import Couplings, symmetric
from attractor_models.protocols import Report
from attractor_models.run import Cues, Run
from attractor_models.training.loop import Schedule, train

RATE = 1.4  # Adam's step, times the square root of the number of neurons
# The loss at the cue and after a step, beside 1 at the pattern. One step can seldom repair a cue, and at an
# equal share the attempt costs the patterns their stability.
CUE_SHARE, STEP_SHARE = 0.03, 0.3
BATCH = 384
_OFFSET_UNIT = 10.0  # Adam moves all values alike, and an offset has further to go than a weight


def denoising(patterns: Tensor, run: Run, epochs: int) -> tuple[Couplings, Report]:
    """Training stops once it has gone from one check to the next without a wrong value."""
    learner = _Denoiser(patterns, run)
    rate = RATE / patterns.shape[1] ** 0.5
    schedule = Schedule(epochs=epochs, batch_size=BATCH, learning_rate=rate, enough=0.0)
    report = train(learner, len(patterns), schedule, run).report("wrong values in a cue after one step")
    bias = _OFFSET_UNIT * learner.offset - learner.weights @ learner.mean
    # Halved, Glauber's rule at temperature 1 gives the probabilities that the loss has fitted.
    return Couplings(weights=learner.weights.div_(2), bias=bias / 2), report


class _Denoiser:
    """Its fields are W (s - mean) + offset. Uncentred, what all images share would swamp every gradient."""

    def __init__(self, patterns: Tensor, run: Run) -> None:
        count, neurons = patterns.shape
        self.patterns, self.corrupt = patterns, run.corrupt or (lambda x, _: Cues(x))
        self.copies = max(1, BATCH // 2 // count)  # cues from each pattern of a batch
        self.rough = torch.bfloat16 if bfloat16_is_fast(run.device) else torch.float32
        self.mean = patterns.mean(0, dtype=torch.float32).to(self.rough).float()
        self.weights = self.mean.new_zeros(neurons, neurons)
        self.offset = 2 * torch.atanh(0.99 * self.mean) / _OFFSET_UNIT
        self.matrices, self.biases = [self.weights], [self.offset]
        # Counted since the last check. Without weights, each neuron answers with its majority.
        wrong = (patterns != self.offset.sign()).sum()
        self.memory = {"wrong": wrong, "cues": torch.full_like(wrong, count)}

    def backward(self, batch: Tensor, generator: torch.Generator) -> None:
        weights, offset = self.weights.to(self.rough), (_OFFSET_UNIT * self.offset).to(self.rough)
        patterns, mean = self.patterns[batch].to(self.rough), self.mean.to(self.rough)
        x = patterns.repeat(self.copies, 1)
        cues = self.corrupt(x.float(), generator)
        cued = cues.values.to(self.rough)

        at_cue = product(cued - mean, weights, offset)
        after = at_cue.sign()
        self.memory["wrong"] += (after - x).count_nonzero()
        self.memory["cues"] += len(x)
        if cues.known is not None:
            after = torch.where(cues.known, cued, after)
        inputs = torch.cat([cued, after, patterns]).sub_(mean)
        at_step, at_pattern = product(inputs[len(x) :], weights, offset).split([len(x), len(patterns)])

        losses = (at_cue, x, CUE_SHARE), (at_step, x, STEP_SHARE), (at_pattern, patterns, self.copies)
        slopes = torch.cat([_slopes(*loss) for loss in losses])
        self.weights.grad = symmetric(product(slopes.T, inputs.T)).float()
        self.offset.grad = slopes.sum(0).float()

    def measure(self) -> dict[str, float]:
        wrong, cues = (int(self.memory[name]) for name in ("wrong", "cues"))
        for total in self.memory.values():
            total.zero_()
        return {"training": wrong / cues}


def _slopes(fields: Tensor, x: Tensor, share: float) -> Tensor:
    """Of share * log(1 + exp(-x h)). The floor keeps them out of the slow, subnormal range."""
    return fields.mul_(x).neg_().clamp_(min=-30).sigmoid_().mul_(x).mul_(-share)
