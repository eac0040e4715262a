"""Principal components: the best linear code, and a memory that fills gaps by least squares."""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.products import product
from attractor_models.accel.threads import slices, threads_for
from attractor_models.encoders.covariance import covariance, leading_eigenvectors
from attractor_models.protocols import Coding, Curve, Ending, Gallery, ModelError, Recall, Report
from attractor_models.run import Cues, Run, State, shared


@dataclass(kw_only=True)
class PCA:
    """g(x) = W (x - mean) and f(z) = mean + W'z, where the rows of W are the covariance's top eigenvectors.

    Each is signed so that its largest entry is positive: the first of them, if several are as large.
    """

    components: int | None = None

    coding: ClassVar[Coding] = "real"

    def learn(self, rows: Tensor, run: Run) -> None:
        count, width = rows.shape
        wanted = self.components or max(1, min(30, count - 1, -(-width // 2)))
        if wanted > min(count, width):
            raise ModelError(f"{count} rows of {width} features have no {wanted} components. Ask for fewer.")
        for precise in (False, True):
            found = covariance(
                rows, run.part("covariance", 0.45 * precise, 0.45 * (1 + precise)), precise=precise
            )
            if not (precise or math.isfinite(found.matrix.trace())):  # float32 has overflowed
                continue
            with threads_for(len(found.matrix) ** 3):
                values, vectors = leading_eigenvectors(found.matrix, wanted)
            # Otherwise float32 has blurred the weak components.
            if found.is_exact or values[-1] > 1e-4 * values[0]:
                break
        if count < width:  # those were eigenvectors of X X', and X' takes them to those of X'X
            parts = zip(rows.split(4096, 1), found.mean.split(4096), strict=True)
            vectors = torch.linalg.qr(torch.cat([(part - mean).T @ vectors for part, mean in parts])).Q
        sizes = vectors.abs()
        leaders = (sizes >= sizes.amax(0) * (1 - 1e-4)).byte().argmax(0, keepdim=True)
        self.axes = (vectors * vectors.gather(0, leaders).sign()).T.contiguous()
        self.mean, self.variances = found.mean, values.relu() / max(count - 1, 1)
        self.total = found.matrix.trace() / max(count - 1, 1)
        run.progress(1.0, "Found the components")

    def encode(self, rows: Tensor) -> Tensor:
        mean, axes = self.mean.float(), self.axes.float()
        parts = rows.split(max(256, tuning.CACHED_VALUES // len(mean)))
        with threads_for(len(rows) * axes.numel()):
            return torch.cat([product(part - mean, axes) for part in parts])

    def decode(self, codes: Tensor) -> Tensor:
        return product(codes, self.axes.T.float().contiguous(), self.mean.float())

    def store(self, patterns: Tensor, run: Run) -> None:
        self.learn(patterns, run)

    def recall(self, cues: Cues, run: Run, *, clamp: bool, watch: int = 0) -> Recall:
        states = torch.empty_like(cues.values)
        known = None if cues.known is None else shared(cues.known)
        each = len(self.mean) * (len(self.axes) if known is not None and len(known) > 1 else 1)
        for part in slices(len(states), max(1, 8 * tuning.CACHED_VALUES // each)):
            run.progress(part.start / len(states), "Recalling")
            mask = known if known is None or len(known) == 1 else known[part]
            states[part] = self.mean + self._likeliest_code(cues.values[part], mask) @ self.axes
        if clamp and known is not None:
            states = torch.where(known, cues.values, states)
        steps = states.new_ones(len(states), dtype=torch.long)
        path = torch.stack([cues.values[:watch], states[:watch]]) if watch else None
        return Recall(states, torch.full_like(steps, Ending.SETTLED), steps, path)

    def _likeliest_code(self, values: Tensor, known: Tensor | None) -> Tensor:
        """z = (W_k W_k' + noise / variances)^-1 W_k (x_k - mean_k), over the known columns k.

        The noise is the variance that the components leave, a column. Without it, a component that the
        known values barely see would be blown up.
        """
        centred = values - self.mean
        if known is None:
            return centred @ self.axes.T
        noise = (self.total - self.variances.sum()).relu() / max(len(self.mean) - len(self.axes), 1)
        ridge = (noise + 1e-12 * self.total + 1e-300) / (self.variances + 1e-18 * self.total + 1e-300)
        systems = (self.axes * known[:, None, :]) @ self.axes.T + ridge.diag()
        seen = (centred * known) @ self.axes.T
        codes: Tensor = torch.linalg.solve(systems, seen.T if len(known) == 1 else seen[:, :, None])
        return codes.mT.reshape(seen.shape)

    def state(self) -> State:
        return {"axes": self.axes, "mean": self.mean, "variances": self.variances, "total": self.total}

    def load(self, state: State) -> None:
        self.axes, self.mean = state["axes"], state["mean"]
        self.variances, self.total = state["variances"], state["total"]

    def report(self) -> Report:
        shares = self.variances / self.total if self.total > 0 else torch.zeros_like(self.variances)
        spectrum = Curve(
            title="The spectrum",
            x_label="component",
            y_label="share of the variance",
            x=list(range(1, len(shares) + 1)),
            series={"each": shares.tolist(), "up to it": shares.cumsum(0).tolist()},
        )
        return Report(
            metrics={"components": len(self.axes), "explained_variance": min(float(shares.sum()), 1.0)},
            curves={"spectrum": spectrum},
            galleries={"components": Gallery("Principal components", self.axes[:50].float(), signed=True)},
        )
