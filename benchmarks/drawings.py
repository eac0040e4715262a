"""Digits as people draw and photograph them, read by a model of MNIST."""

import tempfile
import warnings
from pathlib import Path

import numpy as np

from benchmarks.harness import Measurement, timed
from tests.data.drawings import STYLES

COUNT, LOSS = 500, 3


def digits(lab):
    """Each style may lose at most three points against the same digits as MNIST has them."""
    arrays = lab.datasets.get("mnist").arrays()
    x, y = arrays["test_x"][-COUNT:].reshape(-1, 28, 28), arrays["test_y"][-COUNT:]
    model = lab.models.get(lab.run({"kind": "classify", "data": {"name": "mnist", "rows": 10_000}}))
    clean = 100 * (model.predict(x) == y).mean()
    yield Measurement("The clean test digits", f"{clean:.1f}%")
    for name, style in STYLES.items():
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            draw = np.random.default_rng(1)
            for at, digit in enumerate(x):
                style(digit, draw).save(Path(folder, f"{at:04}.png"), compress_level=1)
            seconds, said = timed(lambda folder=folder: model.predict(folder))
            framed, plain = (100 * (each == y).mean() for each in (said, model.predict(folder, frame=False)))
        measured = f"{framed:.1f}%, and {plain:.1f}% unframed; {1000 * seconds / COUNT:.1f} ms a picture"
        yield Measurement(name.capitalize(), measured, f"{clean - LOSS:.1f}%", framed >= clean - LOSS)


LONG_CASES = [digits]
