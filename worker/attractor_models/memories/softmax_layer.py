"""The softmax memory in plain torch, so that gradients reach its cues and its patterns."""

import inspect
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from attractor.specs.parse import parse_model
from attractor.specs.registry import HOSTS
from attractor_models.accel.selection import unit_rows
from attractor_models.calls import guarded
from attractor_models.memories import separations, similarities
from attractor_models.plugins import given_as
from attractor_models.plugins.functions import Function, checked
from attractor_models.registry import build, definitions_in, using
from attractor_models.run import Cues, Run


def _euclidean(states: Tensor, patterns: Tensor, known: Tensor | None) -> Tensor:
    """-|q - x|^2 / 2, but for a constant of each cue."""
    squares = patterns.square()
    return states @ patterns.T - (squares.sum(1) if known is None else known @ squares.T) / 2


def _dot(states: Tensor, patterns: Tensor, known: Tensor | None) -> Tensor:
    return states @ patterns.T


def _manhattan(states: Tensor, patterns: Tensor, known: Tensor | None) -> Tensor:
    distances = torch.cdist(states, patterns, p=1)
    return -distances if known is None else (1 - known) @ patterns.abs().T - distances


def _cosine(states: Tensor, patterns: Tensor, known: Tensor | None) -> Tensor:
    squares = patterns.square().sum(1) if known is None else known @ patterns.square().T
    return unit_rows(states) @ patterns.T / squares.clamp(min=1e-30).sqrt()


# Each takes (C, N) states with 0 for an unknown value, (P, N) patterns, and 1 for each known value.
_SIMILARITIES = {"euclidean": _euclidean, "dot": _dot, "manhattan": _manhattan, "cosine": _cosine}


class SoftmaxLayer(nn.Module):
    """s <- X' separation(beta similarity(X, s)), `steps` times. Keywords are the fields of `Softmax`.

    patterns: (P, N). They are copied into a parameter, or a buffer if they are not `trainable`. Without
        them, each call brings its own, as attention brings its keys.
    beta: by default the memory's own choice, which is made once and carries no gradient.
    """

    patterns: Tensor | None

    def __init__(self, patterns: Any = None, *, trainable: bool = True, **fields: Any) -> None:
        super().__init__()
        functions = {
            role: given_as(role, fields[role]) for role in HOSTS if inspect.isfunction(fields.get(role))
        }
        fields |= {role: each.offer.name for role, each in functions.items()}
        with guarded(), using(functions.values()):
            spec: Any = parse_model({"type": "softmax", **fields})
            # These come before `spec`, which can be unpickled only once they have been.
            self._plugins, self._memory = definitions_in(spec), build(spec)
        if patterns is not None:
            patterns = _floats(torch.asarray(patterns, copy=True, requires_grad=False))
        if patterns is not None and trainable:
            self.patterns = nn.Parameter(patterns)
        else:
            self.register_buffer("patterns", patterns)
        self.spec = spec
        self.beta: float | None = spec.beta
        if patterns is not None:
            self._choose_beta(patterns)

    def forward(self, cues: Tensor, patterns: Tensor | None = None, *, clamp: bool = True) -> Tensor:
        """(..., N) cues to their recall. NaN is unknown, and a cue that has one keeps its other values."""
        patterns = self.patterns if patterns is None else _floats(patterns)
        if patterns is None:
            raise ValueError("This layer holds no patterns. Pass them after the cues.")
        beta, cues = self._choose_beta(patterns), _floats(cues)
        if cues.shape[-1] != patterns.shape[1]:
            raise ValueError(f"The cues have {cues.shape[-1]} values, and the patterns {patterns.shape[1]}.")
        patterns, given = patterns.to(cues.dtype), cues.reshape(-1, cues.shape[-1])
        if self._plugins or self.spec.separation == "polynomial":
            return self._as_written(given, patterns, beta, clamp).reshape(cues.shape)
        similarity = _SIMILARITIES[self.spec.similarity]
        # Distances are the same from any origin, and lose least to rounding from the middle.
        origin = 0 if self.spec.similarity in ("dot", "cosine") else patterns.detach().mean(0)
        centred, gaps = patterns - origin, given.isnan()
        states, known = (given - origin).masked_fill(gaps, 0), (~gaps).to(cues.dtype)
        held, start = ~gaps & gaps.any(1, keepdim=True) & clamp, states
        for step in range(self.spec.steps):
            weights = separations.weights(
                self._memory, beta * similarity(states, centred, None if step else known)
            )
            states = torch.where(held, start, weights @ centred)
        return (states + origin).reshape(cues.shape)

    def _as_written(self, cues: Tensor, patterns: Tensor, beta: float, clamp: bool) -> Tensor:
        """The formula as it stands, for what may depend on the origin and on each cue's constant."""
        similarity, separation = self._memory.similarity, self._memory.separation

        def formula(states: Tensor, stored: Tensor) -> Tensor:
            if callable(similarity):
                return _with_gradient(similarity, (len(states), len(stored)), states, stored)
            return similarities.FORMULAS[similarity](states, stored)

        known = ~cues.isnan()
        states = start = cues.masked_fill(~known, 0)
        held = known & ~known.all(1, keepdim=True) & clamp
        for step in range(self.spec.steps):
            current = Cues(states, None if step or known.all() else known)
            logits = beta * similarities.over_known_values(formula, current, patterns)
            weights = (
                _with_gradient(separation, logits.shape, logits)
                if callable(separation)
                else separations.weights(self._memory, logits)
            )
            total = weights.abs().sum(1, keepdim=True)
            mean = (weights / total.where(total > 0, 1)) @ patterns
            states = torch.where(held, start, mean.where(total > 0, states))
        return states

    def get_extra_state(self) -> float | None:
        return self.beta

    def set_extra_state(self, state: float | None) -> None:
        self.beta = state

    def extra_repr(self) -> str:
        fields = self.spec.model_dump(exclude={"type"}) | {"beta": self.beta}
        return ", ".join(f"{name}={value!r}" for name, value in fields.items())

    def _choose_beta(self, patterns: Tensor) -> float:
        if patterns.ndim != 2 or not patterns.numel():
            raise ValueError(f"The patterns have the shape {tuple(patterns.shape)}. Give one row for each.")
        if self.beta is None:
            with guarded():
                memory, rows = replace(self._memory), patterns.detach()
                needs_origin = self._plugins or self.spec.similarity == "cosine"
                memory.store((rows if needs_origin else rows - rows.mean(0)).float().cpu(), Run())
                self.beta = float(memory.report().metrics["beta"])
        return self.beta


def _with_gradient(function: Function, shape: tuple[int, ...], *tensors: Tensor) -> Tensor:
    """The function gets copies, which it may overwrite, and draws from the caller's own random stream."""
    answer = function.definition.code(*(each.clone() for each in tensors), **function.settings)
    with guarded():
        checked(answer, shape, tensors[0], function)
    return torch.as_tensor(answer).to(tensors[0])


def _floats(values: Tensor) -> Tensor:
    return values if values.is_floating_point() else values.to(torch.get_default_dtype())
