"""What a recall or capacity job makes of a spec that may not say what its writer meant."""

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_iris

from attractor.specs.parse import parse
from attractor_models.memories.hopfield import rules
from attractor_models.memories.nearest import Nearest
from attractor_models.memories.softmax import Softmax
from attractor_models.protocols import ModelError
from attractor_models.run import Cues, Run
from attractor_worker.experiments import dispatch
from attractor_worker.experiments.context import Context

RANDOM = {"name": "random", "rows": 3, "features": 40}


def run(**fields):
    return dispatch.run(parse({"kind": "recall", **fields}), Context(run=Run()))


def notes(**fields):
    return " ".join(run(explain=False, **fields).notes)


def warnings(**fields):
    return " ".join(run(**fields).warnings)


@pytest.mark.parametrize("kind", ["mask", "erase", "flip"])
def test_damage_that_rounds_to_nothing_is_pointed_out(kind):
    assert "too slight" in warnings(data=RANDOM, damage={"type": kind, "fraction": 0.001}, trials=2)
    healthy = {"data": RANDOM, "damage": {"type": kind, "fraction": 0.1}, "trials": 2}
    assert notes(**healthy) == warnings(**healthy) == ""


def test_damage_that_hides_everything_is_pointed_out():
    assert "hides every value" in warnings(damage={"fraction": 1})


def test_a_binary_memory_says_that_it_thresholded_grey_values():
    assert "This memory is binary" in notes()
    assert "binary" not in notes(model="softmax") + notes(data={"rows": 5, "binarize": "threshold"})


def test_a_grid_too_coarse_to_place_the_edge_is_pointed_out():
    spec = parse({"kind": "capacity", "models": "hebb", "neurons": 100, "loads": [0.03, 0.9], "trials": 2})
    assert "from a load of 0.03 to 0.9" in dispatch.run(spec, Context(run=Run())).warnings[0]


def test_a_capacity_job_warns_where_cues_succeed_untouched():
    spec = {"kind": "capacity", "models": "projection", "neurons": 100, "loads": 2, "trials": 1}
    slight = run(**spec, damage={"fraction": 0.02})
    assert slight.metrics["success_rate"] == 1 and "without any recall" in slight.warnings[0]
    assert warnings(**spec) == ""


@pytest.mark.parametrize("model", ["hebb", "projection", "dense", "softmax", "nearest"])
@pytest.mark.parametrize("rows", [10, 100])
def test_an_ordinary_job_has_no_warning_even_if_it_fails(model, rows):
    assert warnings(model=model, data={"rows": rows}) == ""


def test_margins_that_training_had_no_time_to_reach_are_a_warning():
    assert "raise `model.epochs`" in warnings(model={"rule": "max_margin", "epochs": 2}, explain=False)
    assert warnings(model="max_margin") == ""


def test_a_binary_memory_warns_where_binarising_merges_a_table_s_rows(lab):
    x = load_iris().data
    patterns = np.unique(x > (x.min(0) + x.max(0)) / 2, axis=0)
    result = lab.run({"kind": "recall", "data": lab.datasets.add(x, name="iris").id}).result
    (warning,) = result.warnings
    assert f"{len(np.unique(x, axis=0))} different rows into only {len(patterns)} patterns" in warning


def test_the_default_softmax_memory_tells_the_rows_of_a_narrow_table_apart(lab):
    data = lab.datasets.add(load_iris().data, name="iris").id
    result = lab.run({"kind": "recall", "data": data, "model": "softmax", "damage": "none"}).result
    assert result.metrics["stable"] == result.metrics["exact"] == 150


def test_likelihood_can_score_only_the_rows_that_training_held_out(lab):
    data = {"name": "digits", "rows": 100}
    job = lab.run({"kind": "represent", "data": data, "model": {"type": "rbm", "hidden": 4, "epochs": 2}})
    model = lab.models.get(job.result.model)

    def scores(**more):
        bound = {"type": "likelihood", "model": model.id, "data": data | more}
        return lab.run({"kind": "bound", "bound": bound}).array("log_likelihoods")

    codes = np.asarray(model.encode(lab.datasets.get("digits").arrays()["x"][:100]))
    held_out = np.abs(job.array("codes")[:, None] - codes).sum(2).argmin(1)
    assert len(held_out) == 20 and scores(test_rows=20) == pytest.approx(scores()[held_out])


def test_a_rule_s_name_is_a_model():
    assert parse({"kind": "recall", "model": "hebb"}) == parse({"kind": "recall", "model": {"rule": "hebb"}})
    models = parse({"kind": "capacity", "models": ["storkey", {"type": "hebb", "steps": 3}, "dense"]}).models
    assert (models[0].rule, models[1].rule, models[1].steps, models[2].type) == (
        "storkey",
        "hebb",
        3,
        "dense",
    )


def test_a_setting_alone_keeps_its_meaning():
    assert parse({"kind": "capacity", "damage": {"fraction": 0.2}}).damage.type == "flip"
    assert parse({"kind": "capacity", "damage": "mask"}).damage.type == "mask"
    dense = parse({"kind": "recall", "model": {"type": "dense", "degree": 9}})
    assert dense.model.energy == "polynomial" and parse(dense.model_dump()) == dense
    plain = parse({"kind": "recall", "model": "dense"})
    assert parse(plain.model_dump()).model.energy == "exponential"


def test_storkey_s_runaway_weights_stay_finite():
    patterns = np.random.default_rng(0).choice(np.int8([-1, 1]), (5000, 6))
    patterns[:, :4] = patterns[:, :1]
    couplings, report = rules.storkey(torch.from_numpy(patterns), Run())
    assert couplings.energy(torch.from_numpy(patterns)).isfinite().all() and "scaled down" in report.notes[0]


@pytest.mark.parametrize("memory", [Nearest, Softmax])
def test_values_whose_squares_overflow_get_a_reason(memory):
    patterns, model = torch.tensor([[1e28, 0], [-1e28, 1]]), memory()
    with pytest.raises(ModelError, match="overflow"):
        model.store(patterns, Run())
        model.recall(Cues(patterns), Run(), clamp=False)


def test_the_projection_rule_s_fields_round_by_less_than_a_tie(mnist):
    patterns = np.where(mnist["x"][:150] > 127, 1, -1)
    weights = np.linalg.pinv(patterns) @ patterns
    np.fill_diagonal(weights, 0)
    states = torch.tensor(patterns, dtype=torch.int8)
    couplings = rules.projection(states)
    assert np.abs(couplings.fields(states).numpy() - patterns @ weights).max() < couplings.tie / 2


def test_scaling_storkey_s_weights_keeps_their_proportions(monkeypatch):
    patterns = torch.from_numpy(np.random.default_rng(0).choice(np.int8([-1, 1]), (100, 30)))
    whole = rules.storkey(patterns, Run())[0].matrix
    monkeypatch.setattr(rules, "_LARGEST", 0.01)
    scaled = rules.storkey(patterns, Run())[0].matrix
    assert scaled.abs().max() <= 0.01 < whole.abs().max()
    assert torch.allclose(scaled / scaled.norm(), whole / whole.norm(), atol=1e-6)


def test_outcomes_name_the_pictures(lab, tmp_path):
    for seed, name in enumerate(["exit.png", "stop.png"]):
        Image.fromarray(np.random.default_rng(seed).random((9, 12)) > 0.7).save(tmp_path / name)
    table = lab.run({"kind": "recall", "data": lab.datasets.add(tmp_path, name="signs").id}).table("outcomes")
    assert table.column("file") == table.column("nearest_file") == ["exit.png", "stop.png"]
