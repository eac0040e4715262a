"""What every model owes. One that enters the registry is checked here with no more ado."""

import dataclasses
from functools import cache

import pytest
import torch

from attractor.specs.base import ClassifierSpec, EncoderSpec, MemorySpec
from attractor.specs.parse import parse
from attractor.specs.registry import offered
from attractor_models.model_files import load_model, save_model
from attractor_models.protocols import Classifier, Encoder, Memory
from attractor_models.registry import build
from attractor_models.run import Cues, Run
from attractor_worker.experiments import dispatch
from attractor_worker.experiments.context import Context

pytestmark = pytest.mark.usefixtures("one_thread")

SPECS = offered()
ROLES = {
    "recall": (MemorySpec, Memory),
    "represent": (EncoderSpec, Encoder),
    "classify": (ClassifierSpec, Classifier),
}
USES = [(kind, name) for kind, (role, _) in ROLES.items() for name in SPECS if issubclass(SPECS[name], role)]
each_use = pytest.mark.parametrize("kind, name", USES)
BRIEF_EPOCHS = 5


class Cancelled(BaseException):
    pass


def job(kind, name, brief=False):
    is_shortened = brief and "epochs" in SPECS[name].model_fields
    model = {"type": name} | ({"epochs": BRIEF_EPOCHS} if is_shortened else {})
    own = {"data": {"rows": 6}, "explain": False} if kind == "recall" else {"data": {"rows": 400}}
    return {"kind": kind, "model": model, **own}


def run(spec, device, on_progress=None):
    return dispatch.run(parse(spec), Context(run=Run(seed=3, device=device, on_progress=on_progress)))


@cache
def trained(kind, name, device):
    fractions = []
    return run(job(kind, name, brief=True), device, lambda fraction, _: fractions.append(fraction)), fractions


def selected(kind, saved):
    return Context().select(parse(job(kind, saved.spec.type)).data)


def answers(kind, saved, device, on_progress=None):
    coded = saved.coder.encode(selected(kind, saved).train.x, Run(device=device))
    answering = Run(device=device, on_progress=on_progress)
    if kind == "classify":
        return saved.model.predict(coded, answering)
    if kind == "represent":
        return saved.model.decode(saved.model.encode(coded))
    known = (torch.arange(64, device=device) < 40).expand_as(coded)
    return saved.model.recall(Cues(coded * known, known), answering, clamp=True).states


def trains_in_epochs(spec, sizes):
    """A Hopfield network has the field `epochs`, but only some of its rules use it."""
    if not hasattr(spec, "epochs"):
        return False
    return spec.model_copy(update={"epochs": 2 * spec.epochs}).training_cost(sizes) > spec.training_cost(
        sizes
    )


@pytest.mark.parametrize("name", SPECS)
def test_a_model_takes_its_spec_s_fields_and_offers_its_protocols(name):
    spec = SPECS[name]()
    model = build(spec)
    assert {field.name for field in dataclasses.fields(model) if field.init} >= set(
        SPECS[name].model_fields
    ) - {"type"}
    for role, protocol in ROLES.values():
        assert isinstance(model, protocol) == isinstance(spec, role)


@each_use
def test_the_defaults_beat_the_baseline(lab, kind, name):
    result = lab.run(job(kind, name)).result
    metrics, baselines = result.metrics, result.baselines
    if kind == "recall":  # A blend of the patterns would beat the cue's overlap, and recall nothing.
        assert metrics["exact"] == baselines["nearest"]["exact"] == metrics["cues"]
        assert baselines["cue"]["exact"] == 0
    elif kind == "represent":  # A model that ignores its input can at best tie with the mean row.
        assert metrics["squared_error"] < baselines["mean"]["squared_error"] / 2
    else:
        assert metrics["accuracy"] > 0.8 > baselines["majority"]["accuracy"]
    assert lab.models.get(result.model).type == name


@each_use
def test_a_seed_repeats(kind, name, device):
    first, again = trained(kind, name, device)[0], run(job(kind, name, brief=True), device)
    assert first.metrics == again.metrics
    assert torch.equal(answers(kind, first.model, device), answers(kind, again.model, device))


@each_use
def test_progress_rises(kind, name, device):
    fractions = [round(fraction, 9) for fraction in trained(kind, name, device)[1]]
    assert fractions and fractions == sorted(fractions) and 0 <= fractions[0] <= fractions[-1] <= 1


@each_use
def test_the_model_itself_reports_progress_while_it_works(kind, name, device):
    """A job's other stages report too, so here the model is called alone."""
    saved, training, answering = trained(kind, name, device)[0].model, [], []
    selection, model = selected(kind, saved), build(saved.spec)
    rows = saved.coder.encode(selection.train.x, Run(device=device))
    stage = Run(device=device, on_progress=lambda fraction, _: training.append(fraction))
    if kind == "classify":
        model.fit(rows, torch.tensor(selection.train.y, device=device), stage)
    else:
        (model.store if kind == "recall" else model.learn)(rows, stage)
    answers(kind, saved, device, lambda fraction, _: answering.append(fraction))

    assert training
    assert min(training + answering) < 1, "A report that comes only at the end lets no cancel land."
    if trains_in_epochs(saved.spec, selection.sizes):
        assert len(set(training)) >= BRIEF_EPOCHS and max(training) >= 0.5


@each_use
def test_cancel_is_honoured_at_any_point(kind, name, device):
    calls = len(trained(kind, name, device)[1])
    for last in {0, calls // 2}:
        left = iter(range(last))

        def progress(fraction, message, left=left):
            if next(left, None) is None:
                raise Cancelled

        with pytest.raises(Cancelled):
            run(job(kind, name, brief=True), device, progress)


@each_use
def test_a_saved_model_gives_the_same_answers(kind, name, device, tmp_path):
    original = trained(kind, name, device)[0].model
    save_model(original, tmp_path / "model", original.describe("model"))
    loaded = load_model(tmp_path / "model", device)
    assert torch.equal(answers(kind, loaded, device), answers(kind, original, device))
