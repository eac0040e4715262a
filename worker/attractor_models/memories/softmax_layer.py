"""The softmax memory in plain torch, so that gradients reach its cues and its patterns."""

import inspect
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from attractor.specs.parse import parse_model
from attractor.specs.registry import HOSTS
from attractor_models.calls import guarded
from attractor_models.memories import separations, similarities
from attractor_models.plugins import given_as
from attractor_models.plugins.functions import Function, checked
from attractor_models.registry import build, definitions_in, using
from attractor_models.run import Cues, Run
from attractor_models.search.formulas import SIMILARITIES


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
        # Distances are the same from any origin, and lose least to rounding when measured from the mean.
        is_centred = not self._is_literal and self.spec.similarity in ("euclidean", "manhattan")
        origin = patterns.detach().mean(0) if is_centred else 0
        patterns, known = patterns - origin, ~given.isnan()
        states = start = (given - origin).masked_fill(~known, 0)
        held = known & ~known.all(1, keepdim=True) & clamp
        for step in range(self.spec.steps):
            logits = beta * self._scores(Cues(states, None if step else known), patterns)
            states = torch.where(held, start, self._read_out(logits, patterns, states))
        return (states + origin).reshape(cues.shape)

    @property
    def _is_literal(self) -> bool:
        """Whether the answer may depend on the origin, or on a constant that is added to a cue's scores."""
        return bool(self._plugins) or self.spec.separation == "polynomial"

    def _scores(self, cues: Cues, patterns: Tensor) -> Tensor:
        similarity, (states, known) = self._memory.similarity, cues
        if not self._is_literal:
            return SIMILARITIES[similarity](states, patterns, None if known is None else known.to(states))

        def plugged_in(states: Tensor, stored: Tensor) -> Tensor:
            return _with_gradient(similarity, (len(states), len(stored)), states, stored)

        formula = plugged_in if callable(similarity) else similarities.FORMULAS[similarity]
        return similarities.over_known_values(
            formula, Cues(states) if known is None or known.all() else cues, patterns
        )

    def _read_out(self, logits: Tensor, patterns: Tensor, states: Tensor) -> Tensor:
        if callable(separation := self._memory.separation):
            weights = _with_gradient(separation, logits.shape, logits)
        else:
            weights = separations.weights(self._memory, logits)
        return (
            separations.weighted_mean(weights, patterns, states) if self._is_literal else weights @ patterns
        )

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
