"""One symmetric matrix and biases, trained to undo the damage that the cues will have.

The loss is logistic, log(1 + exp(-x_i h_i)), with the fields h taken at three states on the way to each
pattern x: a freshly damaged cue, the state that the network makes of it, and x itself.
"""

import torch
from torch import Tensor

from attractor_worker.models.hopfield.couplings import Couplings
from attractor_worker.models.products import product
from attractor_worker.models.protocols import Curve, Report
from attractor_worker.models.run import Cues, Run, State

RATE = 1.4  # Adam's step, times the square root of the number of neurons
# Of the loss at the three states. One step can seldom repair a cue, and at an equal share the attempt costs
# the patterns their stability.
SHARES = (0.03, 0.3, 1.0)
BATCH = 384
WARM_UP = 20  # steps
PATIENCE = 50  # steps without one wrong value, after which training stops


def denoising(patterns: Tensor, run: Run, epochs: int) -> tuple[Couplings, Report]:
    count, neurons = patterns.shape
    # Fields are W (s - mean) + offset. Without the centring, the background that all images share would
    # swamp every gradient.
    mean = patterns.mean(0, dtype=torch.float32)
    weights, offset = mean.new_zeros(neurons, neurons), 2 * torch.atanh(0.99 * mean)
    adam = torch.optim.Adam([{"params": [weights]}, {"params": [offset]}], betas=(0.9, 0.99), fused=True)
    generator = run.generator()
    copies, batches = max(1, BATCH // 2 // count), -(-count // BATCH)
    errors: list[float] = []  # wrong values in a cue after one step, by epoch

    def snapshot() -> State:
        state = {"weights": weights, "offset": offset, "generator": generator.get_state()}
        for index, moments in adam.state_dict()["state"].items():
            state |= {f"adam.{index}.{name}": value for name, value in moments.items()}
        return state | {"errors": torch.tensor(errors, dtype=torch.float64)}

    if saved := run.resume():
        weights.copy_(saved["weights"])
        offset.copy_(saved["offset"])
        generator.set_state(saved["generator"])
        errors = saved["errors"].tolist()
        moments = {
            i: {name: saved[f"adam.{i}.{name}"] for name in ("step", "exp_avg", "exp_avg_sq")} for i in (0, 1)
        }
        adam.load_state_dict(adam.state_dict() | {"state": moments})

    quiet = -(-PATIENCE // batches)
    for epoch in range(len(errors), epochs):
        if epoch >= quiet and not any(errors[-quiet:]):
            break
        wrong = mean.new_zeros(())
        order = torch.randperm(count, generator=generator, device=mean.device)
        for index, rows in enumerate(order.tensor_split(batches)):
            done = (epoch + index / batches) / epochs
            run.progress(done, "Learning to undo the damage")
            rate = RATE / neurons**0.5 * min((epoch * batches + index + 1) / WARM_UP, 1, 2 * (1 - done))
            adam.param_groups[0]["lr"], adam.param_groups[1]["lr"] = rate, 10 * rate
            x = patterns[rows].float().repeat(copies, 1)
            cues = run.corrupt(x, generator) if run.corrupt else Cues(x)
            wrong += _backward(weights, offset, mean, x, cues)
            adam.step()
        errors.append(float(wrong) / (count * copies))
        run.checkpoint(snapshot)

    curve = Curve(
        title="Training",
        x_label="epoch",
        y_label="wrong values in a cue after one step",
        x=[float(epoch + 1) for epoch in range(len(errors))],
        series={"fresh cues": errors},
    )
    # Glauber's rule at temperature 1 then gives the probabilities that the loss has fitted.
    couplings = Couplings(weights=weights / 2, bias=(offset - weights @ mean) / 2)
    return couplings, Report(metrics={"epochs": len(errors)}, curves={"training": curve})


def _backward(weights: Tensor, offset: Tensor, mean: Tensor, x: Tensor, cues: Cues) -> Tensor:
    """Set both gradients, and count the values that one step from the cues gets wrong."""
    first = product(cues.values - mean, weights, offset)
    after = first.sign()
    wrong = (after != x).sum()
    if cues.known is not None:
        after = torch.where(cues.known, cues.values, after)
    inputs = torch.cat([cues.values, after, x]).sub_(mean)
    fields = torch.cat([first, product(inputs[len(x) :], weights, offset)]).view(3, *x.shape)
    # The floor keeps the slopes out of the subnormal range, where arithmetic is slow.
    slopes = fields.mul_(-x).clamp_(min=-30).sigmoid_().mul_(-x)
    slopes = slopes.mul_(x.new_tensor(SHARES)[:, None, None]).flatten(0, 1)
    gradient = product(slopes.T.contiguous(), inputs.T)
    weights.grad, offset.grad = (gradient + gradient.T).fill_diagonal_(0), slopes.sum(0)
    return wrong
