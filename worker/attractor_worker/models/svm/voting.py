"""From multipliers to labels: one product against the support vectors of all pairs, then a vote."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from attractor_worker.models.duels import votes
from attractor_worker.models.svm.gram import Gram
from attractor_worker.models.svm.loops import Floats, Indices
from attractor_worker.models.svm.points import Points
from attractor_worker.models.threads import slices, spread


@dataclass(frozen=True)
class Voters:
    """M machines over S shared support vectors and K classes."""

    ids: Indices  # (S,) rows of a Gram
    labels: Indices  # (S,)
    alpha: Floats  # (M, S, K)
    bias: Floats  # (M, K, K), above the diagonal

    def decisions(self, gram: Gram, queries: Indices) -> Tensor:
        """(Q, M, K, K): f(x) of the pair (a, b), positive for a."""
        machines, _, classes = self.alpha.shape
        device, linear = gram.rows.device, gram.kernel.type == "linear"
        pulls = torch.zeros(len(queries), machines, classes, classes, dtype=torch.float64, device=device)
        groups: list[tuple[int, Points | None, Tensor]] = []
        for label in range(classes):
            own = np.flatnonzero(self.labels == label)
            for part in slices(len(own), 512):
                weights = self.alpha[:, own[part]].transpose(0, 2, 1).reshape(machines * classes, -1)
                ids = self.ids[own[part]]
                weights_there = torch.from_numpy(weights).to(device)
                if linear:  # the support vectors sum to one normal a pair
                    groups.append((label, None, gram.kernel.weight * weights_there @ _plain(gram, ids)))
                else:
                    groups.append((label, gram.points.take(ids), weights_there))

        def weigh(part: slice) -> None:
            rows = _plain(gram, queries[part]) if linear else None
            points = gram.points.take(queries[part])
            for label, support, weights in groups:
                values = gram.block(points, support).double() if rows is None else rows
                pulls[part, :, label] += (values @ weights.T).view(-1, machines, classes)

        spread(weigh, slices(len(queries), 256 if device.type == "cpu" else 16_384))
        pulls += torch.from_numpy(self.bias).to(device)
        return pulls - pulls.mT

    def winners(self, gram: Gram, queries: Indices) -> Tensor:
        """(Q, M): the class with most votes, the lowest on a tie.

        A vote that rounding could overturn is counted again in float64, so that a row's label does not depend
        on the rows that came with it.
        """
        decisions = self.decisions(gram, queries)
        winners = votes(decisions).argmax(-1)
        if gram.is_precise or gram.kernel.type == "linear":
            return winners
        noise = 8 * max(gram.noise(alpha.max(1)) for alpha in self.alpha)
        noise += gram.roughness[1] * float(self.alpha.sum(1).max())  # copies of a row all err alike
        least = votes(decisions, noise).gather(-1, winners[..., None])
        rivals = (votes(decisions, -noise) >= least).sum(-1) > 1
        close = rivals.any(1).nonzero()[:, 0]
        if len(close):
            precise = gram.take(np.concatenate([self.ids, queries[close.cpu().numpy()]])).precise()
            again = Voters(np.arange(len(self.ids)), self.labels, self.alpha, self.bias)
            winners[close] = again.winners(precise, np.arange(len(self.ids), len(precise)))
        return winners


def _plain(gram: Gram, ids: Indices) -> Tensor:
    rows = gram.rows.index_select(0, torch.from_numpy(gram.ids[ids]).to(gram.rows.device)).double()
    return rows if gram.origin is None else rows.sub_(gram.origin)
