from attractor.specs.memory_bounds import Gardner
from attractor_models.bounds.gardner import critical_load
from attractor_models.bounds.theory import BASES
from attractor_worker.experiments.bound.applies import checked
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.output import Output


def run(spec: Gardner, context: Context) -> Output:
    load = critical_load(spec.margin)
    output = Output(
        summary=f"At margin {spec.margin:g}, the best weights hold {load:.4g} random patterns per neuron.",
        metrics={"critical_load": load},
        basis={"critical_load": BASES["gardner"]},
    )
    return checked(output, spec, context)
