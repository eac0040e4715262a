"""What a notebook would run on a GPU in our place. Each takes NumPy arrays, and answers on the host."""

from itertools import pairwise

import torch
from torch import nn

BATCH = 100


def _there(*arrays):
    return [torch.from_numpy(array).to("cuda") for array in arrays]


def thundersvm(x, y, new, settings):
    from thundersvm import SVC

    return SVC(**settings).fit(x, y).predict(new)


def cuml_svm(x, y, new, settings):
    from cuml.svm import SVC

    return SVC(**settings).fit(x, y).predict(new)


def kernel_matrix(x, gamma):
    """torch has no SVM. This is the part of one that it can do."""
    (rows,) = _there(x)
    sum(torch.cdist(part, rows).square_().mul_(-gamma).exp_()[0, 0] for part in rows.split(4096)).item()


def torch_knn(x, y, new):
    rows, queries = _there(x, new)
    return y[torch.cdist(queries, rows).topk(1, largest=False).indices[:, 0].cpu().numpy()]


def flashlib_knn(x, y, new):
    from flashlib import flash_knn

    rows, queries = _there(x, new)
    return y[flash_knn(queries, rows, 1)[1].flatten().cpu().numpy()]


def cuml_knn(x, y, new):
    from cuml.neighbors import KNeighborsClassifier

    return KNeighborsClassifier(n_neighbors=1).fit(x, y).predict(new)


def torch_mlp(x, y, new, layers, epochs):
    torch.manual_seed(0)
    rows, labels, queries = _there(x, y, new)
    linear = [nn.Linear(*sides) for sides in pairwise([x.shape[1], *layers, y.max() + 1])]
    network = nn.Sequential(*(part for layer in linear[:-1] for part in (layer, nn.ReLU())), linear[-1]).to(
        "cuda"
    )
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    for _ in range(epochs):
        for batch in torch.randperm(len(x), device="cuda").split(128):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(rows[batch]), labels[batch]).backward()
            optimizer.step()
    return network(queries).argmax(1).cpu().numpy()


def torch_hebb(patterns, cues):
    x, states = _there(patterns, cues)
    weights = (x.T @ x).fill_diagonal_(0)
    for _ in range(100):
        states, before = (states @ weights + states / 2).sign(), states
        if torch.equal(states, before):
            break
    return states.cpu().numpy()


def torch_attention(patterns, cues):
    x, queries = _there(patterns, cues)
    return ((queries @ x.T).softmax(1) @ x).cpu().numpy()


def torch_pca(x, new, components):
    rows, queries = _there(x, new)
    mean, axes = rows.mean(0), torch.linalg.eigh(rows.T.cov()).eigenvectors[:, -components:]
    return ((queries - mean) @ axes @ axes.T + mean).cpu().numpy()


def torch_rbm(x, new, hidden, steps, epochs):
    torch.manual_seed(0)
    (rows,) = _there(x)
    weights = 0.01 * torch.randn(x.shape[1], hidden, device="cuda")
    a, b, chains = rows.mean(0).logit(1e-4), weights.new_zeros(hidden), rows[:BATCH]
    for _ in range(epochs):
        for batch in torch.randperm(len(x), device="cuda").split(BATCH):
            for _ in range(steps):
                states = torch.addmm(b, chains, weights).sigmoid().bernoulli()
                chains = torch.addmm(a, states, weights.T).sigmoid().bernoulli()
            data = rows[batch]
            wanted, drawn = (torch.addmm(b, each, weights).sigmoid() for each in (data, chains))
            weights += 0.1 / BATCH * (data.T @ wanted - chains.T @ drawn)
            a, b = a + 0.1 * (data - chains).mean(0), b + 0.1 * (wanted - drawn).mean(0)
    return _rebuilt(new, weights, a, b)


def rbms(x, new, hidden, steps, epochs):
    machine = train_rbms(*_there(x), hidden, steps, epochs)
    return _rebuilt(new, machine.weight_matrix, machine.vbias, machine.hbias)


def rbms_machine(weights, visible_bias, hidden_bias):
    """rbms decorates its steps with TorchScript. Where torch no longer has that, they run as written."""
    vars(torch.jit).setdefault("script", lambda function: function)
    from rbms.bernoulli_bernoulli.classes import BBRBM
    from rbms.potts_bernoulli.classes import PBRBM

    return (BBRBM if weights.ndim == 2 else PBRBM)(weights, visible_bias, hidden_bias)


def train_rbms(rows, hidden, steps, epochs, rate=0.1, letters=None):
    """With its own step, on the rows' device, and without the files that its training script writes."""
    torch.manual_seed(0)
    if letters:
        fields = torch.nn.functional.one_hot(rows.long(), letters).float().mean(0).clamp(min=1e-4).log()
    else:
        fields = rows.mean(0).logit(1e-4)
    weights = 1e-4 * torch.randn(*fields.shape, hidden, device=rows.device)
    machine = rbms_machine(weights, fields, rows.new_zeros(hidden))
    for parameter in machine.parameters():
        parameter.grad = torch.zeros_like(parameter)
    chains, optimizer = (
        machine.init_chains(BATCH),
        torch.optim.SGD(machine.parameters(), lr=rate, maximize=True),
    )
    for _ in range(epochs):
        for batch in torch.randperm(len(rows), device=rows.device).split(BATCH):
            optimizer.zero_grad(set_to_none=False)
            data, chains = (
                machine.init_chains(len(batch), start_v=rows[batch]),
                machine.sample_state(chains, steps),
            )
            machine.compute_gradient(data, chains)
            optimizer.step()
    return machine


def _rebuilt(new, weights, a, b):
    (rows,) = _there(new)
    return ((rows @ weights + b).sigmoid() @ weights.T + a).sigmoid().cpu().numpy()
