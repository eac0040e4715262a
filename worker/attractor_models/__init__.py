"""The mathematics of attractor as a library."""

from pkgutil import resolve_name
from typing import Any

_LAZY = {
    **dict.fromkeys(("rule", "similarity", "separation", "energy", "model"), "attractor_models.plugins"),
    **dict.fromkeys(("MemorySpec", "EncoderSpec", "ClassifierSpec"), "attractor.specs.base"),
    "Limit": "attractor_models.bounds.theory",
    "settle": "attractor_models.memories.settle",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"{_LAZY[name]}:{name}")
