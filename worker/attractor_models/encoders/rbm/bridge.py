"""The distributions that lead from one which can be sampled exactly to a given machine."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from attractor_models.accel.products import product
from attractor_models.encoders.rbm.machine import Machine


@dataclass(frozen=True)
class Chains:
    """Visible states (C, V), with the products that serve both weighing and moving them."""

    visible: Tensor
    fields: Tensor  # (C, H) of the hidden units
    affinities: Tensor  # (C, K): ln q_k(v) - a.v, for each component of the bridge's base

    def take(self, which: Tensor) -> "Chains":
        return Chains(*(part.index_select(0, which) for part in (self.visible, self.fields, self.affinities)))


@dataclass(frozen=True)
class Bridge:
    """From a mixture of K sets of independent units q_k (beta 0) to a machine (beta 1).

    At beta, the unnormalised p(v, h) is exp(beta (a.v + b.h + v'Wh)) times the sum over k of
    share_k q_k(v)^(1 - beta). With one component this is the usual ladder of temperatures. With one at each
    mode, no chain has to cross between modes, and the chains' weights tell how much each mode holds.

    Each chain may have its own beta, as a (C, 1) column.
    """

    machine: Machine
    base: Tensor  # (K, V) visible fields of the components, or (V,) for one
    shares: Tensor | None = None  # (K,) in float64, or (C, K) if the chains have different ones

    def sharing(self, shares: Tensor, chains: int) -> "Bridge":
        """With about these shares, rounded so that each component starts a whole number of the chains."""
        ends = (shares.double().cumsum(0) / shares.sum() * (chains - len(shares))).round()
        return replace(self, shares=(1 + ends.diff(prepend=ends.new_zeros(1))) / chains)

    def origins(self, count: int) -> Tensor:
        """The component that each chain starts from. Drawing them would only add noise."""
        points = (torch.arange(count, device=self.base.device) + 0.5).double() / count
        return points.long() if self.shares is None else torch.searchsorted(self.shares.cumsum(0), points)

    def start(self, count: int, generator: torch.Generator) -> Chains:
        """Exact samples at beta 0."""
        return self.at(self.machine.visible.sample(self.bases[self.origins(count)], generator))

    def at(self, visible: Tensor) -> Chains:
        return Chains(visible, self.machine.hidden_fields(visible), product(visible, *self.affinity))

    def log_z_at_start(self) -> float:
        return float(self.machine.hidden.log_partition(self.machine.hidden_bias[None].double() * 0))

    def move(self, chains: Chains, beta: Tensor | float, generator: torch.Generator) -> Chains:
        """One Gibbs step that leaves the distribution at beta unchanged."""
        base = self.bases
        if self.shares is not None:
            waits = torch.empty_like(chains.affinities).exponential_(generator=generator)
            base = base.index_select(0, (self._odds(chains, beta) - waits.log_()).argmax(1))
        hidden = self.machine.hidden.sample(beta * chains.fields, generator)
        fields = torch.lerp(base, self.machine.visible_fields(hidden), beta)
        return self.at(self.machine.visible.sample(fields, generator))

    def gain(self, chains: Chains, old: Tensor, new: Tensor) -> Tensor:
        """(C,) in float64: how much the logarithm of unnormalised p(v) grows from beta `old` to `new`."""
        log_partition = self.machine.hidden.log_partition
        hidden = log_partition(new * chains.fields) - log_partition(old * chains.fields)
        if self.shares is None:
            return hidden + ((old - new) * chains.affinities)[:, 0]
        # The sum over k grows by the mean, under p(k | v), of each term's own growth.
        return hidden + (self._odds(chains, old).log_softmax(1) + (old - new) * chains.affinities).logsumexp(
            1
        )

    def _odds(self, chains: Chains, beta: Tensor | float) -> Tensor:
        """(C, K): ln p(k | v), but for a constant."""
        return self.log_shares + (1 - beta) * chains.affinities

    @cached_property
    def log_shares(self) -> Tensor:
        return self.base.new_zeros(1, dtype=torch.float64) if self.shares is None else self.shares.log()

    @cached_property
    def bases(self) -> Tensor:
        return self.base.reshape(-1, self.base.shape[-1])

    @cached_property
    def affinity(self) -> tuple[Tensor, Tensor]:
        """The (K, V) weights and (K,) offsets that give a state's affinities."""
        normalisers = self.machine.visible.log_partition(self.bases)
        return self.bases - self.machine.visible_bias, -normalisers.to(self.base.dtype)
