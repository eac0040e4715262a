"""An energy as a plug-in.

ATTRACTOR_PLUGINS=examples/plugins/epanechnikov.py attractor recall --model epanechnikov --model.beta 5
"""

from typing import Annotated

from pydantic import Field

from attractor_models import energy

Sharpness = Annotated[float, Field(gt=0, description="A pattern attracts within an overlap of 1 - 1 / beta.")]


@energy
def epanechnikov(overlaps, beta: Sharpness = 4.0):
    """The Epanechnikov kernel, whose reach is finite: a far pattern has no pull at all."""
    # For values of -1 and +1, 1 - overlap is the squared distance over 2N.
    return (1 - beta * (1 - overlaps)).relu()
