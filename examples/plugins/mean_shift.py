"""A whole model as a plug-in: one spec and one class.

ATTRACTOR_PLUGINS=examples/plugins/mean_shift.py attractor recall --model mean_shift --model.temperature 0.1
"""

from typing import Literal

import torch
from pydantic import Field

from attractor_models import MemorySpec, model, settle


class MeanShiftSpec(MemorySpec):
    """Moves a cue to the mean of the patterns around it, again and again."""

    type: Literal["mean_shift"] = "mean_shift"
    temperature: float = Field(0.05, gt=0, description="The width of the neighbourhood, squared.")
    steps: int | None = Field(None, ge=1, description="The most steps. By default 50.")


@model(MeanShiftSpec)
class MeanShift:
    coding = "real"

    def store(self, patterns, run):
        self.patterns = patterns

    def recall(self, cues, run, *, clamp, watch=0):
        def update(current, free):
            states, x = current.values, self.patterns
            known = torch.ones_like(states) if current.known is None else current.known.float()
            closeness = 2 * states @ x.T - known @ x.square().T  # -|s - x|^2, up to a constant
            return (closeness / self.temperature).softmax(1) @ x

        return settle(update, cues, run, clamp=clamp, limit=self.steps or 50, watch=watch, tolerance=1e-5)

    def state(self):
        return {"patterns": self.patterns}

    def load(self, state):
        self.patterns = state["patterns"]
