"""The loop that the RBM and the three networks share."""

from functools import partial
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits

from attractor_models.classifiers.mlp import MLP
from attractor_models.encoders.autoencoder import Autoencoder
from attractor_models.encoders.rbm import RBM
from attractor_models.encoders.sign_network import SignNetwork
from attractor_models.protocols import ModelError
from attractor_models.run import Cues, Run
from attractor_models.training.loop import Schedule, hold_out, train
from attractor_models.training.optimizers import SGD, Adam
from attractor_worker.data.rows import Rows
from attractor_worker.data.splits import learning

DIGITS = load_digits()
ROWS, LABELS = torch.tensor(DIGITS.data[:300]).float() / 16, torch.tensor(DIGITS.target[:300])

MODELS = {
    "cd": partial(RBM, hidden=8, method="cd", grey=True),
    "pcd": partial(RBM, hidden=400),
    "tempering": partial(RBM, hidden=8, method="tempering", temperatures=3, visible="gaussian"),
    "sign": partial(SignNetwork, layers=[32, 16], optimizer="sgd"),
    "autoencoder": partial(Autoencoder, layers=[32, 4], pretrain=True, pretrain_epochs=2),
    "mlp": partial(MLP, layers=[512, 256], dropout=0.2, input_dropout=0.1, pretrain=True, pretrain_epochs=2),
}


def erase(patterns, generator):
    known = torch.empty_like(patterns).uniform_(generator=generator) < 0.7
    return Cues(patterns * known, known)


def trained(name, run, **fields):
    model, rows = MODELS[name](**{"epochs": 4} | fields), ROWS.to(run.device)
    rows = {"bit": rows.round(), "spin": 2 * rows.round() - 1}.get(model.coding, rows)
    if isinstance(model, MLP):
        model.fit(rows, LABELS.to(run.device), run)
    else:
        model.learn(rows, run)
    return model


class Stop(Exception):
    pass


class Shelf:
    """Keeps every checkpoint, and stops the run at a chosen one."""

    def __init__(self, stop_at=None):
        self.saved, self.offers, self.stop_at = {}, 0, stop_at

    def restore(self, name):
        return self.saved.get(name)

    def offer(self, name, state):
        self.saved[name] = {key: value.cpu() for key, value in sorted(state().items())}
        self.offers += 1
        if self.offers == self.stop_at:
            raise Stop


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("share", [0.1, 0.65, 1.0])
def test_a_resumed_run_ends_exactly_as_an_unbroken_one(name, share, device):
    counter = Shelf()
    whole = trained(name, Run(device=device, checkpoints=counter, corrupt=erase))
    shelf = Shelf(stop_at=round(share * counter.offers))
    run = Run(device=device, checkpoints=shelf, corrupt=erase)
    with pytest.raises(Stop):
        trained(name, run)
    resumed = trained(name, run)

    assert shelf.offers == counter.offers, "no step was taken twice"
    torch.testing.assert_close(resumed.state(), whole.state(), atol=0, rtol=0)
    assert resumed.report().curves == whole.report().curves
    assert resumed.report().metrics == whole.report().metrics


@pytest.mark.parametrize("name", MODELS)
def test_progress_rises_at_every_step_and_a_seed_decides_the_result(name):
    seen = []
    first = trained(name, Run(on_progress=lambda fraction, _: seen.append(fraction)))
    assert len(seen) > 12
    assert all(earlier <= later + 1e-12 for earlier, later in pairwise(seen))
    assert seen[-1] == pytest.approx(1, abs=0.01)
    torch.testing.assert_close(trained(name, Run()).state(), first.state(), atol=0, rtol=0)
    other = trained(name, Run(seed=1)).state()
    assert any(not torch.equal(other[key], value) for key, value in first.state().items())


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_answers_as_the_trained_one(name):
    model, copy = trained(name, Run()), MODELS[name]()
    copy.load({key: value.clone() for key, value in model.state().items()})
    answer = (lambda m: m.predict(ROWS, Run())) if name == "mlp" else (lambda m: m.decode(m.encode(ROWS)))
    assert torch.equal(answer(copy), answer(model))
    assert not any(value.requires_grad for value in model.state().values())


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_divergence_fails_with_advice(name, optimizer):
    with pytest.raises(ModelError, match=r"diverged.*Lower `learning_rate`"):
        trained(name, Run(), learning_rate=1e5, optimizer=optimizer)


class Bowl:
    """Is pulled toward 1, while its validation loss is least at 0.5."""

    def __init__(self):
        self.matrices, self.biases, self.memory, self.batches = [torch.zeros(1)], [torch.zeros(1)], {}, []

    def backward(self, batch, generator):
        self.batches.append(batch)
        for parameter in self.matrices + self.biases:
            parameter.grad = parameter - 1

    def measure(self):
        return {
            "training": float(self.matrices[0] - 1) ** 2,
            "validation": float(self.matrices[0] - 0.5) ** 2,
        }


def test_early_stopping_keeps_the_weights_that_validation_liked_best():
    bowl = Bowl()
    history = train(bowl, 20, Schedule(epochs=100, batch_size=1, learning_rate=0.002, patience=3), Run())
    assert float(bowl.matrices[0]) == pytest.approx(0.5, abs=0.02)
    assert len(history.epochs) - 1 == history.best + 3 < 100
    assert "stopped early" in history.report("loss").notes[0]


@pytest.mark.parametrize(("spread", "kept"), [(1.0, 2), (0.01, 0)])
def test_later_weights_are_kept_unless_they_are_clearly_worse_than_the_best(spread, kept):
    """The mean rises by 0.1 a check, and its standard error is a fifth of the spread."""
    bowl, noise = Bowl(), spread * torch.tensor([-1.0, 1.0]).repeat(11)
    losses = iter([torch.ones(22), *(1 + 0.1 * check + noise for check in (1, 2, 3))])
    bowl.measure = lambda: {"training": 0.0, "validation": next(losses)}
    assert train(bowl, 20, Schedule(epochs=3, batch_size=1, learning_rate=0.002), Run()).best == kept


def test_training_stops_at_a_loss_that_is_low_enough():
    history = train(Bowl(), 20, Schedule(epochs=100, batch_size=1, learning_rate=0.002, enough=0.3), Run())
    assert history.losses["training"][-1] <= 0.3 < history.losses["training"][-2]


def test_the_penalty_is_on_weights_and_not_on_biases():
    bowl = Bowl()
    bowl.measure = lambda: {"training": 0.0}
    train(
        bowl,
        1,
        Schedule(epochs=300, batch_size=1, learning_rate=0.05, weight_decay=3, optimizer="sgd"),
        Run(),
    )
    assert float(bowl.matrices[0]) == pytest.approx(1 / 4, abs=1e-3)
    assert float(bowl.biases[0]) == pytest.approx(1, abs=1e-3)


@given(count=st.integers(1, 200), size=st.integers(5, 300))
def test_an_epoch_takes_every_row_once_and_has_no_short_batch(count, size):
    bowl = Bowl()
    train(bowl, count, Schedule(epochs=1, batch_size=size, learning_rate=0.01), Run())
    sizes = [len(batch) for batch in bowl.batches]
    assert torch.cat(bowl.batches).sort().values.tolist() == list(range(count))
    assert max(sizes) <= min(size, min(sizes) + 1)


@given(labels=st.lists(st.integers(0, 4), min_size=1, max_size=300), share=st.floats(0, 0.5))
def test_holding_out_parts_the_rows_and_leaves_every_class_to_train_on(labels, share):
    labels = torch.tensor(labels)
    training, validation = hold_out(len(labels), share, Run(), labels)
    assert torch.cat([training, validation]).sort().values.tolist() == list(range(len(labels)))
    assert torch.equal(labels[training].unique(), labels.unique())
    assert len(validation) <= share * len(labels)


def run_on(rows, **known):
    return learning(Rows(rows.numpy(), None, np.arange(len(rows)), **known), Run())


def test_validation_rows_are_whole_subjects_or_the_latest():
    subjects, times = np.arange(300) % 30, np.arange(300)[::-1]
    training, validation = hold_out(300, 0.1, run_on(ROWS, groups=subjects))
    assert len(validation) == 30 and not set(subjects[training]) & set(subjects[validation])
    assert hold_out(300, 0.1, run_on(ROWS, times=times))[1].tolist() == list(range(30))


@pytest.mark.parametrize("rows", [ROWS, ROWS[:, 18:20] + torch.arange(300)[:, None], (ROWS > 0.5).float()])
def test_copies_of_a_row_are_held_out_together(rows):
    rows = rows.repeat(3, 1)
    training, validation = hold_out(len(rows), 0.1, run_on(rows))
    assert 70 <= len(validation) <= 110
    assert not (rows[training][:, None] == rows[validation]).all(2).any()


@pytest.mark.parametrize("columns", [3, 8])
def test_rows_that_are_equal_by_chance_are_held_out_like_any_others(columns):
    rows = torch.rand(2000, columns, generator=torch.Generator().manual_seed(0)).round()
    training, validation = hold_out(len(rows), 0.1, run_on(rows))
    assert len(validation) == 200
    assert (rows[training][:, None] == rows[validation]).all(2).any(0).double().mean() > 0.95


@pytest.mark.parametrize("name", ["adam", "sgd"])
@pytest.mark.parametrize("by_columns", [False, True])
def test_the_optimizers_take_the_steps_of_torchs_own(name, by_columns, device):
    ours, theirs = torch.ones(5, 7, device=device), torch.ones(5, 7)
    ours = ours.T.contiguous().T if by_columns else ours
    optimizer, peer = {
        "adam": (Adam([ours], 0.1, 1e-3), torch.optim.Adam([theirs], 0.05, weight_decay=0.1, eps=1e-3)),
        "sgd": (SGD([ours], 0.1), torch.optim.SGD([theirs], 0.05, weight_decay=0.1, momentum=0.9)),
    }[name]
    for gradient in torch.randn(10, 7, 5, device=device):
        ours.grad, theirs.grad = gradient.T, gradient.T.contiguous().cpu()
        optimizer.step(torch.tensor(0.05, device=device))
        peer.step()
    torch.testing.assert_close(ours.cpu(), theirs)


@pytest.mark.parametrize("count", [1, 60])
@pytest.mark.parametrize("epochs", [1, 2, 8])
def test_default_rates_are_safe_in_a_run_of_a_few_steps(count, epochs):
    rows, mlp = ROWS[:count], MLP(epochs=epochs)
    mlp.fit(rows, LABELS[:count], Run())
    encoders = RBM(epochs=epochs), Autoencoder(epochs=epochs), SignNetwork(epochs=epochs)
    for encoder in encoders:
        encoder.learn(2 * rows.round() - 1 if encoder.coding == "spin" else rows.round(), Run())
    for model in mlp, *encoders:
        losses = model.report().curves["learning"].series["training"]
        assert losses[-1] <= 1.2 * losses[0]
