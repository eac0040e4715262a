"""Small steps that are repeated many times. A GPU runs their kernels faster than Python launches them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor

Step = Callable[[Tensor], None]


@contextmanager
def replayed(step: Step, generator: torch.Generator) -> Iterator[Step]:
    """The same step, which on a GPU is recorded as a CUDA graph for each shape of its input.

    A replay repeats the kernels and none of the Python. So the step must change its tensors in place, draw
    only from this generator, and neither read a value from the device nor send one to it.
    """
    if generator.device.type != "cuda":
        yield step
        return
    graphs: dict[torch.Size, tuple[torch.cuda.CUDAGraph, Tensor]] = {}

    def replay(given: Tensor) -> None:
        if given.shape in graphs:
            graph, recorded = graphs[given.shape]
            recorded.copy_(given)
            graph.replay()
        else:
            recorded = given.clone()
            graphs[given.shape] = _take_and_record(step, recorded, generator), recorded

    try:
        yield replay
    finally:
        graphs.clear()  # left to the garbage collector, one could be freed during a recording, and spoil it


def _take_and_record(step: Step, given: Tensor, generator: torch.Generator) -> torch.cuda.CUDAGraph:
    """Recording runs nothing, so the step is first taken for real, which also sets up its libraries."""
    graph, stream = torch.cuda.CUDAGraph(), _recording_stream(given.device)
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step(given)
    graph.register_generator_state(generator)
    with torch.cuda.graph(graph, stream=stream):
        step(given)
    return graph


@cache
def _recording_stream(device: torch.device) -> torch.cuda.Stream:
    """Always the same, since cuBLAS keeps a workspace for every stream that it meets."""
    return torch.cuda.Stream(device)
