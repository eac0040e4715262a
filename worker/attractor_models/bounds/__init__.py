"""The theory as plain functions: numbers in, numbers out. Each theory has a module of its own."""

from importlib import import_module
from typing import Any

# Imported on first use, since a formula needs neither torch nor scikit-learn.
_BY_MODULE = {
    "formulas": (
        "hebb_capacity",
        "storkey_capacity",
        "polynomial_capacity",
        "exponential_log_capacity",
        "softmax_log_capacity",
        "hebb_bit_error",
        "retrieval_overlap",
        "critical_load",
        "gardner_load",
        "separable_fraction",
    ),
    "fitted": ("separable_neurons", "basin_radii", "leave_one_out"),
}
__all__ = [name for names in _BY_MODULE.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
