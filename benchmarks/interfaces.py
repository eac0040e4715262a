"""Each use of a saved model through each interface, on 1, 1,000 and 10,000 rows that nothing was tuned to.

Every interface starts from the same `.npy` file, and ends with the answers in the caller's hands.
"""

import json
import os
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import Measurement, steady
from tests.stacks import command

SIZES = 1, 1_000, 10_000
TRAINING_ROWS, COLUMNS = 4_000, 48
# The kind of job that makes the model, its spec, and the SDK's method.
USES = [
    ("classify", {"type": "svm"}, "predict"),
    ("classify", {"type": "svm", "probability": True}, "probabilities"),
    ("classify", {"type": "knn"}, "scores"),
    ("recall", {"type": "softmax"}, "recall"),
    ("recall", {"type": "softmax"}, "search"),
    ("recall", {"type": "softmax"}, "add"),
    ("represent", {"type": "pca", "components": 8}, "encode"),
    ("represent", {"type": "rbm", "hidden": 16, "epochs": 3}, "score_samples"),
]
IN_LIBRARY = {"probabilities": "predict_proba", "scores": "decision_function", "encode": "transform"}
COMMANDS = {"add": "remember", "score_samples": "score-samples"}


def _clouds(rows, seed):
    centres, random = np.random.default_rng(0).normal(size=(4, COLUMNS)), np.random.default_rng(seed)
    labels = random.integers(0, len(centres), rows)
    return (centres[labels] / 2 + random.normal(size=(rows, COLUMNS))).astype(np.float32), labels


def _over_http(lab, model, action, path):
    parts = {
        "files": {"file": (path.name, path.read_bytes())},
        "data": {"options": json.dumps({"action": action})},
    }
    waiting = {"Prefer": "wait=60"}
    job = lab.transport.request("POST", f"/v1/models/{model.id}/apply", headers=waiting, **parts).json()
    while job["status"] in ("queued", "running"):
        job = lab.transport.request("GET", f"/v1/jobs/{job['id']}", headers=waiting).json()
    assert job["status"] == "succeeded", job


def _ways(lab, model, loaded, method, path):
    joined = {"env": os.environ | {"ATTRACTOR_URL": lab.url, "ATTRACTOR_TOKEN": lab.token}, "check": True}
    words = ["models", COMMANDS.get(method, method), model.id, str(path)]
    out = (
        []
        if method == "add"
        else ["--out", str(path.with_name("recalled" if method == "recall" else "answers.csv"))]
    )
    return {
        "library": lambda: getattr(loaded, IN_LIBRARY.get(method, method))(np.load(path)),
        "SDK": lambda: getattr(model, method)(np.load(path)),
        "HTTP": partial(_over_http, lab, model, method, path),
        "CLI": partial(command, *words, *out, **joined),
    }


def saved_models(lab):
    from attractor_models import load

    x, labels = _clouds(TRAINING_ROWS, 1)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        data = lab.datasets.add(x, labels=labels).id
        for kind, spec, method in USES:
            model = lab.models.get(lab.run({"kind": kind, "data": data, "model": spec}))
            loaded = load(model.save(Path(folder, "model.safetensors")))
            for rows in SIZES:
                np.save(path := Path(folder, "rows.npy"), _clouds(rows, 2)[0])
                ways = _ways(lab, model, loaded, method, path)
                times = ", ".join(f"{way} {steady(work)[0]:.3g} s" for way, work in ways.items())
                yield Measurement(f"`{method}` by `{spec['type']}`, {rows:,} rows", times)


CASES = [saved_models]
