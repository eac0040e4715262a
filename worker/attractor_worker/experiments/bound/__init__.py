"""One module a bound, named after its type, whose `run` takes that bound's spec."""

from importlib import import_module

from attractor.specs.bound import Bound
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.output import Output


def run(spec: Bound, context: Context) -> Output:
    output: Output = import_module(f"{__name__}.{spec.bound.type}").run(spec.bound, context)
    return output
