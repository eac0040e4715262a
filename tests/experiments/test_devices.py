"""A GPU gives the CPU's answers. Without one, only the choice of jobs to compare is checked."""

import numpy as np
import pytest
import torch

from attractor.specs.parse import parse
from attractor_models.run import Run
from attractor_worker.experiments import dispatch
from attractor_worker.experiments.context import Context

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")

RULES = ["hebb", "storkey", "projection", "max_margin"]
MEMORIES = [*({"rule": rule} for rule in RULES), "dense", "softmax", "nearest"]
# Jobs that draw nothing at random, since the two devices' random numbers differ.
CERTAIN = [
    *({"kind": "recall", "data": {"rows": 12}, "model": model} for model in MEMORIES),
    # `clipped` tosses a coin for each Hebb weight of zero, and a sum over an odd count of patterns has none.
    {"kind": "recall", "data": {"rows": 13}, "model": {"rule": "clipped"}},
    *({"kind": "classify", "model": {"kernel": kernel}} for kernel in ("linear", "rbf", "poly")),
    *({"kind": "classify", "model": model} for model in ("knn", "exemplar")),
    {"kind": "classify", "features": {"type": "pca", "components": 20}},
    {"kind": "represent"},
]


def run(spec, device="cuda"):
    return dispatch.run(parse(spec), Context(run=Run(device=torch.device(device))))


@pytest.mark.parametrize("spec", CERTAIN, ids=str)
def test_the_jobs_to_compare_do_not_depend_on_torch_s_random_numbers(spec, monkeypatch):
    usual = run(spec, "cpu").metrics
    monkeypatch.setattr(Run, "generator", lambda run: torch.Generator().manual_seed(run.seed + 1))
    assert run(spec, "cpu").metrics == usual


@needs_gpu
@pytest.mark.parametrize("spec", CERTAIN, ids=str)
def test_both_devices_give_the_same_result(spec):
    assert run(spec).metrics == pytest.approx(run(spec, "cpu").metrics, rel=2e-2, abs=2e-3)


@needs_gpu
def test_every_kind_runs_in_the_gpu_lane(lab):
    def on_gpu(**spec):
        job = lab.run(spec | {"device": "cuda"})
        assert job.lane == "gpu" and job.result.provenance["device"] == torch.cuda.get_device_name()
        return job

    def bound(**fields):
        spec = {"kind": "bound", "bound": fields}
        return on_gpu(**spec).result.metrics, lab.run(spec | {"device": "cpu"}).result.metrics

    memory, svm = on_gpu(kind="recall"), on_gpu(kind="classify", search={"model.C": [1, 10]})
    rbm = on_gpu(kind="represent", model={"type": "rbm", "hidden": 12, "epochs": 20}).result.model
    for fields in (
        {"type": "likelihood", "model": rbm, "data": "digits", "method": "exact"},
        {"type": "generalization", "model": svm.result.model},
        {"type": "separability", "data": {"rows": 30}},
    ):
        ours, theirs = bound(**fields)
        assert ours == pytest.approx(theirs, rel=1e-3)
    exact = bound(type="likelihood", model=rbm, data="digits", method="exact")[1]["log_z"]
    annealed = bound(type="likelihood", model=rbm, data="digits", method="ais", temperatures=1000)[0]
    assert annealed["log_z"] == pytest.approx(exact, abs=0.1)
    radii = [metrics["min_radius"] for metrics in bound(type="basin", model=memory.result.model)]
    assert radii[0] == radii[1]
    assert on_gpu(kind="capacity", neurons=[100], trials=2).result.tables

    for model, action, array in (
        (svm.result.model, "predict", "predictions"),
        (memory.result.model, "recall", "recalled"),
        (rbm, "encode", "codes"),
    ):
        spec = {"kind": "apply", "model": model, "action": action, "data": {"rows": 10}}
        here, there = on_gpu(**spec), lab.run(spec | {"device": "cpu"})
        np.testing.assert_allclose(here.array(array), there.array(array), atol=1e-5)
    assert on_gpu(kind="apply", model=rbm, action="sample").array("samples").any()
