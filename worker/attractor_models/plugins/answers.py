"""Checks what the methods of a plug-in's model return, so that a bug in it never passes for a result."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

from torch import Tensor

from attractor.specs.base import ClassifierSpec, EncoderSpec, MemorySpec, ModelSpec
from attractor_models.plugins.functions import checked
from attractor_models.protocols import ModelError, Recall
from attractor_models.run import Cues

# The model whose method is running. Its calls to itself, such as from `predict` to `scores`, are not checked.
_RUNNING: ContextVar[Any] = ContextVar("_RUNNING", default=None)


def checked_methods(given: type, spec: type[ModelSpec], who: str) -> dict[str, Any]:
    """The class's methods, each followed by its check. `who` names the model in a message."""
    return {
        name: _followed_by(getattr(given, name), check, who)
        for base, checks in _CHECKS.items()
        for name, check in checks.items()
        if issubclass(spec, base) and hasattr(given, name)
    }


def _followed_by(method: Callable[..., Any], check: Callable[..., Any], who: str) -> Any:
    @wraps(method)
    def answer(self: Any, *arguments: Any, **keywords: Any) -> Any:
        with _running(self) as is_outermost:
            found = method(self, *arguments, **keywords)
        return check(self, who, found, *arguments) if is_outermost else found

    return answer


@contextmanager
def _running(model: Any) -> Iterator[bool]:
    """Mark the model as running, and yield whether this is the outermost call on it.

    The checked methods may be pickled by value, and a ContextVar cannot be. So only this function refers to
    it.
    """
    is_outermost, token = _RUNNING.get() is not model, _RUNNING.set(model)
    try:
        yield is_outermost
    finally:
        _RUNNING.reset(token)


def _note_classes(model: Any, who: str, found: Any, rows: Tensor, labels: Tensor, *_: Any) -> None:
    vars(model)["_learned_classes"] = int(labels.max()) + 1


def _note_width(model: Any, who: str, found: Any, rows: Tensor, *_: Any) -> None:
    vars(model)["_learned_width"] = rows.shape[1]


def _check_labels(model: Any, who: str, found: Any, rows: Tensor, *_: Any) -> Tensor:
    labels, count = checked(found, (len(rows),), rows, who), vars(model).get("_learned_classes", 2**31)
    if len(wrong := labels[(labels < 0) | (labels >= count) | (labels != labels.round())]):
        raise ModelError(
            f"{who} predicted {float(wrong[0]):g}, which is not one of the labels that `fit` was given. "
            "Those are whole numbers, which count from 0."
        )
    return labels.long()


def _check_scores(model: Any, who: str, found: Any, rows: Tensor, *_: Any) -> Tensor:
    return checked(found, (len(rows),), rows, f"{who}, in `scores`,")


def _check_codes(model: Any, who: str, found: Any, rows: Tensor, *_: Any) -> Tensor:
    return checked(found, (len(rows), _width(found)), rows, f"{who}, in `encode`,")


def _check_decoded(model: Any, who: str, found: Any, codes: Tensor, *_: Any) -> Tensor:
    width = vars(model).get("_learned_width") or _width(found)
    return checked(found, (len(codes), width), codes, f"{who}, in `decode`,")


def _check_recall(model: Any, who: str, found: Any, cues: Cues, *_: Any) -> Recall:
    if not isinstance(found, Recall):
        raise ModelError(f"{who} must answer `recall` with a `Recall`, such as `settle` gives.")
    checked(found.states, cues.values.shape, cues.values, who)
    return found


def _width(found: Any) -> int:
    shape: tuple[int, ...] = getattr(found, "shape", ())
    return int(shape[-1]) if len(shape) > 1 else 1


_CHECKS: dict[type[ModelSpec], dict[str, Callable[..., Any]]] = {
    MemorySpec: {"recall": _check_recall},
    EncoderSpec: {"learn": _note_width, "encode": _check_codes, "decode": _check_decoded},
    ClassifierSpec: {"fit": _note_classes, "predict": _check_labels, "scores": _check_scores},
}
