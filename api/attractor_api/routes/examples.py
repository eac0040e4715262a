"""The specs that the API's own docs offer to try."""

from fastapi.openapi.models import Example

_SPECS = {
    "Recall ten digits from their top halves": {"kind": "recall", "data": {"name": "digits", "rows": 10}},
    "See why Hebb's rule fails at ten": {
        "kind": "recall",
        "data": {"name": "digits", "rows": 10},
        "model": {"type": "hopfield", "rule": "hebb"},
    },
    "How much a Hebbian network can hold": {
        "kind": "bound",
        "bound": {"type": "capacity", "rule": "hebb", "neurons": 784},
    },
    "Train and test an SVM": {"kind": "classify", "data": {"name": "digits"}, "model": {"type": "svm"}},
    "Compress digits to ten numbers": {"kind": "represent", "model": {"type": "pca", "components": 10}},
    "Recall against the number stored": {
        "kind": "sweep",
        "base": {"kind": "recall", "damage": {"type": "flip", "fraction": 0.1}, "explain": False},
        "grid": {"data.rows": [5, 10, 20], "seed": [0, 1, 2]},
    },
}
EXAMPLES = {summary: Example(summary=summary, value=spec) for summary, spec in _SPECS.items()}
