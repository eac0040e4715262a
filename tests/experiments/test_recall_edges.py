"""Degenerate sizes and damage must give a sound result. These run the experiment without a service."""

import math
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from attractor.specs.parse import parse
from attractor_models.run import Run
from attractor_worker.experiments import dispatch
from attractor_worker.experiments.context import Context

MODELS = [
    *({"rule": rule, "epochs": 3} for rule in ("hebb", "clipped", "storkey", "max_margin", "denoising")),
    {"rule": "projection", "update": "async"},
    {"rule": "hebb", "temperature": 2, "steps": 3},
    {"type": "dense", "beta": 0.01},
    {"type": "dense", "energy": "polynomial", "update": "async"},
    {"type": "softmax", "similarity": "dot", "separation": "sparsemax", "beta": 0.1},
    {"type": "softmax", "similarity": "manhattan", "separation": "max"},
    "softmax",
    "nearest",
]
SHARES = st.sampled_from([0, 0.5, 1])
DAMAGE = st.fixed_dictionaries({"type": st.sampled_from(["mask", "erase", "flip"]), "fraction": SHARES})


@settings(max_examples=120)
@given(
    st.sampled_from(MODELS), DAMAGE, st.sampled_from([1, 2, 5, 70]), st.sampled_from([1, 2, 9]), st.booleans()
)
def test_every_cue_is_accounted_for(model, damage, rows, features, clamp):
    data, fractions = {"name": "random", "rows": rows, "features": features}, []
    spec = parse({"kind": "recall", "data": data, "model": model, "damage": damage, "clamp": clamp})
    output = dispatch.run(spec, Context(run=Run(on_progress=lambda fraction, _: fractions.append(fraction))))

    metrics = output.metrics
    failures = sum(metrics[name] for name in ("wrong_memory", "inverse", "spurious", "cycle", "step_limit"))
    assert metrics["exact"] + failures == rows and all(map(math.isfinite, metrics.values()))
    assert -1 <= metrics["overlap"] <= 1 and output.arrays["recalled"].shape == (rows, features)
    assert bool(failures) == (output.diagnosis is not None)
    assert not failures or any(cause.found for cause in output.diagnosis.causes)
    assert all(later >= earlier - 1e-9 for earlier, later in pairwise(fractions))
