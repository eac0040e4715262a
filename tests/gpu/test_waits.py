"""On a GPU no step waits for the host, and no model's data goes back to it.

Each model runs its device route on the simulated GPU, which counts what the host reads.
"""

from collections import Counter

import pytest
import torch

from attractor.specs.parse import parse_model
from attractor_models.accel import tuning
from attractor_models.encoders.rbm import partition
from attractor_models.encoders.rbm.bridge import Bridge
from attractor_models.preprocessing.damage import flip
from attractor_models.registry import build
from attractor_models.run import Cues, Run
from tests.gpu.simulated import CUDA, SimulatedGpu
from tests.models import boltzmann

RUN = Run(device=CUDA)


def reads(work, *arguments):
    with SimulatedGpu(counting=True) as gpu:
        work(*arguments)
    return gpu.reads


def waits(work, *arguments):
    return Counter(read.function for read in reads(work, *arguments))


def spins(count, width):
    return (2.0 * torch.randint(2, (count, width), generator=torch.Generator().manual_seed(0)) - 1).to(CUDA)


def model_of(**spec):
    return build(parse_model(spec))


def train(model, rows):
    rows = rows if model.coding in ("spin", "real") else (rows + 1) / 2
    if hasattr(model, "fit"):
        model.fit(rows, (rows[:, :3] > 0).sum(1), RUN)
        return model.predict(rows, RUN)
    model.store(rows, RUN)
    return model.recall(Cues(rows[:50]), RUN, clamp=False)


def test_the_stand_in_notices_each_kind_of_wait():
    asks = [
        float,
        torch.Tensor.tolist,
        torch.Tensor.cpu,
        torch.nonzero,
        lambda x: x[x > 0],
        lambda x: x.equal(x),
    ]
    for ask in asks:
        assert len(reads(lambda ask=ask: ask(torch.ones(1, device=CUDA)))) == 1
        assert not reads(lambda ask=ask: ask(torch.ones(1)))
    with SimulatedGpu(), pytest.raises(AssertionError, match="and on the host"):
        torch.ones(2, device=CUDA) + torch.ones(2)
    with SimulatedGpu(), pytest.raises(TypeError, match="numpy"):
        torch.ones(2).to(CUDA).double().numpy()


@pytest.mark.parametrize(
    "spec",
    [
        {"type": "rbm", "hidden": 8, "method": "pcd"},
        {"type": "rbm", "hidden": 8, "method": "tempering", "steps": 1},
        {"type": "autoencoder", "layers": [8], "validation": 0},
        {"type": "sign_network", "layers": [8], "validation": 0},
        {"type": "mlp", "layers": [8], "validation": 0},
    ],
    ids=str,
)
def test_a_step_of_training_never_waits(spec):
    def work(batch_size):
        model, rows = model_of(**spec, epochs=1, batch_size=batch_size), (spins(40, 16) + 1) / 2
        model.fit(rows, rows[:, 0].long(), RUN) if hasattr(model, "fit") else model.learn(rows, RUN)

    assert waits(work, 2) == waits(work, 20)


def test_a_step_of_annealing_never_waits():
    def work(steps):
        machine = boltzmann.tiny_machine(5, 3, device=CUDA)
        partition.anneal(Bridge(machine, machine.visible_bias), 4, spins(2, 5).relu(), steps, RUN)

    assert waits(work, 3) == waits(work, 30)


@pytest.mark.parametrize(
    "spec",
    [
        {"type": "hopfield", "rule": "hebb", "update": "async"},
        {"type": "hopfield", "rule": "storkey"},
        {"type": "dense", "update": "async"},
        {"type": "dense", "energy": "polynomial", "update": "async"},
    ],
    ids=str,
)
def test_no_neuron_or_pattern_waits_for_the_last(spec):
    def work(size):
        train(model_of(**spec, steps=1), spins(size // 2, size))

    few, many = waits(work, 8), waits(work, 40)
    assert (many - few).total() <= 2 and many.total() < 8, many


@pytest.mark.parametrize("energy", ["exponential", "polynomial"])
def test_a_dense_memory_waits_only_to_see_what_has_settled(energy):
    found = waits(lambda: train(model_of(type="dense", energy=energy), spins(60, 16)))
    assert set(found) == {"memories.settle.settle"}


def test_recall_looks_for_finished_cues_only_every_few_steps():
    from attractor_models.memories.settle import settle

    def work(limit):
        settle(lambda now, _: now.values + 1, Cues(spins(3, 4)), RUN, clamp=False, limit=limit, watch=2)

    assert waits(work, 48).total() - waits(work, 8).total() == 40 // tuning.STEPS_A_LOOK


def test_the_greatest_margin_looks_at_its_gap_every_ten_epochs():
    def work(epochs):
        model_of(type="hopfield", rule="max_margin", epochs=epochs).store(spins(90, 30), RUN)

    assert waits(work, 31).total() - waits(work, 11).total() == 2


def test_attention_and_damage_never_wait():
    def work(count):
        rows = spins(count, 16)
        model = model_of(type="softmax", similarity="dot", beta=0.1, steps=1)
        model.store(rows, RUN)
        model.recall(Cues(flip(rows, torch.full((count,), 2), 0.0, RUN.generator())[:9]), RUN, clamp=False)

    assert waits(work, 20) == waits(work, 200)


def test_the_svm_waits_twice_a_round_whatever_its_steps(monkeypatch):
    """Without Triton, the inner loop also looks at its problems once in many steps."""
    rounds = []

    def work():
        model = model_of(type="svm", C=5, tol=1e-5)
        rows = spins(300, 12)
        model.fit(
            rows, (rows[:, :3] > 0).sum(1), Run(device=CUDA, on_progress=lambda _, said: rounds.append(said))
        )
        assert not model.report().warnings
        steps.append(model._found.steps.max())

    steps = []
    found, count = waits(work), sum(said.startswith("Round") for said in rounds)
    assert found["classifiers.svm.at_once.duals._ascend"] == 2 * count + 1 and steps[0] > 40 * count
    assert found["accel.smo.in_torch"] <= steps[0] / tuning.SVM_STEPS_A_LOOK + 2 * count


@pytest.mark.parametrize("spec", ["knn", "nearest", "softmax"])
def test_a_search_waits_only_for_the_length_of_each_block_s_shortlist(spec):
    def work(count):
        model, rows = model_of(type=spec), spins(count, 16) + torch.rand(count, 16, device=CUDA)
        if spec == "knn":
            model.fit(rows, (rows[:, 0] > 0).long(), RUN)
            model.predict(rows[: count // 100], RUN)
        else:
            train(model, rows)

    assert waits(work, 4200) == waits(work, 12_600) and waits(work, 4200).total() < 30


@pytest.mark.parametrize(
    "spec",
    [
        *({"type": name} for name in ("svm", "knn", "exemplar", "pca", "nearest", "softmax", "dense")),
        *({"type": "hopfield", "rule": rule, "epochs": 5} for rule in ("max_margin", "denoising")),
        *({"type": "hopfield", "rule": rule} for rule in ("hebb", "clipped", "storkey", "projection")),
        *({"type": name, "epochs": 1} for name in ("rbm", "mlp", "autoencoder", "sign_network")),
    ],
    ids=str,
)
def test_the_rows_stay_on_the_device(spec):
    """What the host reads is small beside them: labels, a sample of rows, and the SVM's multipliers."""
    count, width = 1200, 300
    found = reads(lambda: train(model_of(**spec), spins(count, width)))
    assert sum(read.bytes for read in found) < 4 * count * width / 4, sorted(
        found, key=lambda read: -read.bytes
    )[:5]
