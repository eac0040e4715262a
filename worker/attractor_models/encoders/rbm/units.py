"""The kinds of unit. Given its field f, a unit has p(x) proportional to exp(f x - own energy of x)."""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from attractor_models.accel.bernoulli import flip_coins, is_compiled, softplus_sums
from attractor_models.accel.categorical import choose_categories, log_sum_exp_sums

BIT, REAL = -1, -2  # The kinds of input that are no category.


class Units(Protocol):
    """A layer. Fields and states are (B, N); sums over the layer are (B,) in float64."""

    def mean(self, fields: Tensor) -> Tensor: ...

    def mode(self, fields: Tensor) -> Tensor: ...

    def sample(self, fields: Tensor, generator: torch.Generator) -> Tensor: ...

    def log_partition(self, fields: Tensor) -> Tensor:
        """ln of the sum, over all states x of the layer, of exp(f.x - own energy of x)."""

    def own_energy(self, states: Tensor) -> Tensor | float: ...

    def base_fields(self, means: Tensor, imagined: float) -> Tensor:
        """Fields under which independent units have about these means.

        Each value of a discrete unit gains an `imagined` share of the rows, which keeps its field finite.
        """

    def nearest(self, rows: Tensor) -> Tensor:
        """The states that are nearest to rows which may lie between states."""


class Binary:
    def mean(self, fields: Tensor) -> Tensor:
        return fields.sigmoid()

    def mode(self, fields: Tensor) -> Tensor:
        return (fields > 0).to(fields.dtype)

    def sample(self, fields: Tensor, generator: torch.Generator) -> Tensor:
        return flip_coins(fields, generator)

    def log_partition(self, fields: Tensor) -> Tensor:
        return softplus_sums(fields)

    def own_energy(self, states: Tensor) -> float:
        return 0.0

    def base_fields(self, means: Tensor, imagined: float) -> Tensor:
        return ((means + imagined) / ((1 - means).clamp(min=0) + imagined)).log()

    def nearest(self, rows: Tensor) -> Tensor:
        return self.mode(rows - 0.5)


class Gaussian:
    """Unit variance."""

    def mean(self, fields: Tensor) -> Tensor:
        return fields

    def mode(self, fields: Tensor) -> Tensor:
        return fields

    def sample(self, fields: Tensor, generator: torch.Generator) -> Tensor:
        return torch.empty_like(fields).normal_(generator=generator).add_(fields)

    def log_partition(self, fields: Tensor) -> Tensor:
        return self.own_energy(fields) + fields.shape[1] * math.log(2 * math.pi) / 2

    def own_energy(self, states: Tensor) -> Tensor:
        return states.double().square().sum(1) / 2

    def base_fields(self, means: Tensor, imagined: float) -> Tensor:
        return means

    def nearest(self, rows: Tensor) -> Tensor:
        return rows


class Categorical:
    """Columns side by side, each with one input for each of its categories. Exactly one of those is on."""

    def __init__(self, sizes: Sequence[int], device: torch.device) -> None:
        self.sizes = list(sizes)
        self.edges = np.concatenate([[0], np.cumsum(sizes)])
        # Plain torch sees the columns as a table, whose short rows are filled up with impossible categories.
        is_real = np.arange(max(sizes)) < np.array(sizes)[:, None]
        self._shape = is_real.shape
        self._places = torch.tensor(np.flatnonzero(is_real), device=device)

    def mean(self, fields: Tensor) -> Tensor:
        return self._flat(self._table(fields).softmax(-1))

    def mode(self, fields: Tensor) -> Tensor:
        table = self._table(fields)
        return self._flat(torch.zeros_like(table).scatter_(-1, table.argmax(-1, keepdim=True), 1))

    def sample(self, fields: Tensor, generator: torch.Generator) -> Tensor:
        if is_compiled(fields):
            return choose_categories(fields, self.edges, generator)
        waits = fields.new_empty(fields.shape).exponential_(generator=generator)
        return self.mode(fields - waits.log_())  # The Gumbel-max trick.

    def log_partition(self, fields: Tensor) -> Tensor:
        if is_compiled(fields):
            return log_sum_exp_sums(fields, self.edges)
        return self._table(fields).logsumexp(-1).sum(1, dtype=torch.float64)

    def own_energy(self, states: Tensor) -> float:
        return 0.0

    def base_fields(self, means: Tensor, imagined: float) -> Tensor:
        return (means + imagined).log()

    def nearest(self, rows: Tensor) -> Tensor:
        return self.mode(rows)

    def chosen(self, states: Tensor) -> Tensor:
        """(B, N) -> (B, columns): the position of the category that is on in each column."""
        return self._table(states).argmax(-1)

    def totals(self, values: Tensor) -> Tensor:
        """(B, N) -> at each input, the sum over its column."""
        table = self._table(values, 0.0)
        return self._flat(table.sum(-1, keepdim=True).expand_as(table))

    def _table(self, values: Tensor, filler: float = -math.inf) -> Tensor:
        if len(self._places) < math.prod(self._shape):
            full = values.new_full((*values.shape[:-1], math.prod(self._shape)), filler)
            values = full.index_copy_(-1, self._places, values)
        return values.reshape(*values.shape[:-1], *self._shape)

    def _flat(self, table: Tensor) -> Tensor:
        values = table.flatten(-2)
        return values.index_select(-1, self._places) if len(self._places) < values.shape[-1] else values


class Mixed:
    """Units of several kinds. Each part is a kind of unit, and the places of its inputs in the layer."""

    def __init__(self, parts: Sequence[tuple[Units, Tensor]]) -> None:
        self.parts = parts
        self._order = torch.cat([places for _, places in parts]).argsort()

    def mean(self, fields: Tensor) -> Tensor:
        return self._joined([units.mean(part) for units, part in self._parted(fields)])

    def mode(self, fields: Tensor) -> Tensor:
        return self._joined([units.mode(part) for units, part in self._parted(fields)])

    def sample(self, fields: Tensor, generator: torch.Generator) -> Tensor:
        return self._joined([units.sample(part, generator) for units, part in self._parted(fields)])

    def log_partition(self, fields: Tensor) -> Tensor:
        return torch.stack([units.log_partition(part) for units, part in self._parted(fields)]).sum(0)

    def own_energy(self, states: Tensor) -> Tensor | float:
        return sum(units.own_energy(part) for units, part in self._parted(states))

    def base_fields(self, means: Tensor, imagined: float) -> Tensor:
        return self._joined([units.base_fields(part, imagined) for units, part in self._parted(means)])

    def nearest(self, rows: Tensor) -> Tensor:
        return self._joined([units.nearest(part) for units, part in self._parted(rows)])

    def _parted(self, values: Tensor) -> list[tuple[Units, Tensor]]:
        return [(units, values.index_select(-1, places)) for units, places in self.parts]

    def _joined(self, parts: list[Tensor]) -> Tensor:
        return torch.cat(parts, -1).index_select(-1, self._order)


BINARY, GAUSSIAN = Binary(), Gaussian()


def units_of(kinds: Tensor) -> Units:
    """The layer with these inputs. `kinds` has BIT, REAL, or for a category the number of its column."""
    parts: list[tuple[Units, Tensor]] = [(BINARY, kinds == BIT), (GAUSSIAN, kinds == REAL)]
    if sizes := kinds[kinds >= 0].unique_consecutive(return_counts=True)[1].tolist():
        parts.append((Categorical(sizes, kinds.device), kinds >= 0))
    parts = [(units, is_own.nonzero()[:, 0]) for units, is_own in parts if is_own.any()]
    return Mixed(parts) if parts[1:] else parts[0][0]


def parts_of(units: Units) -> Sequence[tuple[Units, Tensor | slice]]:
    """Each kind of unit in a layer, with the places of its inputs."""
    return units.parts if isinstance(units, Mixed) else [(units, slice(None))]


def is_discrete(units: Units) -> bool:
    return all(part is not GAUSSIAN for part, _ in parts_of(units))


def state_count(units: Units, inputs: int) -> float:
    """How many states a layer with so many inputs has: a whole number of any size, or infinity."""
    if isinstance(units, Mixed):
        counts = [state_count(part, len(places)) for part, places in units.parts]
        return math.inf if math.inf in counts else math.prod(counts)
    if isinstance(units, Categorical):
        return math.prod(units.sizes)
    return 1 << inputs if units is BINARY else math.inf


def numbered_states(units: Units, numbers: Tensor, inputs: int) -> Tensor:
    """(...,) -> (..., N) in float64: the states of a discrete layer, with each column as a digit."""
    if units is BINARY:
        return (numbers[..., None] >> torch.arange(inputs, device=numbers.device) & 1).double()
    states = numbers.new_zeros((len(numbers), inputs), dtype=torch.float64)
    if isinstance(units, Categorical):
        for first, size in zip(units.edges.tolist(), units.sizes, strict=False):
            states.scatter_(1, (first + numbers % size)[:, None], 1)
            numbers = numbers // size
        return states
    assert isinstance(units, Mixed)
    for part, places in units.parts:
        count = int(state_count(part, len(places)))
        states[:, places], numbers = numbered_states(part, numbers % count, len(places)), numbers // count
    return states


def kinds_of(units: Units, like: Tensor) -> Tensor:
    """(N,): the inverse of `units_of`. `like` is any (..., N) tensor on the device."""
    kinds = like.new_zeros(like.shape[-1], dtype=torch.long)
    for part, places in parts_of(units):
        if isinstance(part, Categorical):
            kinds[places] = kinds.new_tensor(np.repeat(np.arange(len(part.sizes)), part.sizes))
        else:
            kinds[places] = BIT if part is BINARY else REAL
    return kinds


def real_inputs(units: Units, like: Tensor) -> Tensor:
    """(N,) bool: which inputs are Gaussian."""
    return kinds_of(units, like) == REAL
