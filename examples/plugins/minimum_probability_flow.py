"""A learning rule as a plug-in.

ATTRACTOR_PLUGINS=examples/plugins/minimum_probability_flow.py attractor capacity --models mpf hebb
"""

import torch

from attractor_models import rule


@rule
def mpf(patterns, epochs: int = 100, penalty: float = 1e-4):
    """Minimum probability flow (Hillar, Sohl-Dickstein and Koepsell 2012): flipping any one neuron of a
    pattern should raise the energy."""
    count, neurons = patterns.shape
    half = patterns.new_zeros(neurons, neurons, requires_grad=True)
    optimizer = torch.optim.LBFGS([half], max_iter=epochs, history_size=5, line_search_fn="strong_wolfe")

    def weights():
        return (half + half.T).fill_diagonal_(0)

    def flow():
        optimizer.zero_grad()
        # A flip of neuron i raises the energy by 2 x_i h_i, and lets exp(-x_i h_i) of probability flow out.
        loss = (-patterns * (patterns @ weights())).clamp(max=50).exp().sum() / count
        loss = loss + penalty * weights().square().sum()
        loss.backward()
        return loss

    optimizer.step(flow)
    return weights()
