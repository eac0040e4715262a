import numpy as np

from attractor.records.result import Basis
from attractor.specs.memory_bounds import Separability
from attractor_models.bounds.separability import separability
from attractor_models.memories.hopfield.rules import span
from attractor_worker.experiments.bound.applies import spins
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.pictures import Row, pictures
from attractor_worker.experiments.tables import traced

BASIS = Basis(
    kind="theorem",
    statement="A neuron is separable unless a weighted mean of patterns in which it is on equals, at every "
    "other neuron, one of patterns in which it is off. Then no weights hold all the patterns.",
    assumptions=[
        "no neuron feeds itself",
        "weights need not be symmetric, so passing is necessary but not sufficient",
    ],
    source="Gordan's theorem of the alternative, by linear programming",
)


def run(spec: Separability, context: Context) -> Output:
    patterns, coder, selection = spins(spec.data, context)
    with context.timed("bound"):
        found, rank = separability(patterns, context.run, bias=spec.bias), len(span(patterns))
    count, neurons = patterns.shape
    output = Output(
        summary=f"{found.separable:,} of {neurons:,} neurons are separable on these {count:,} patterns, "
        f"whose rank is {rank:,}.",
        metrics={
            "separable_neurons": found.separable,
            "separable_fraction": found.separable / neurons,
            "rank": rank,
            "neurons": neurons,
            "patterns": count,
        },
        basis={"separable_neurons": BASIS},
        notes=list(selection.notes),
    )
    if not found.witnesses:
        return output
    output.notes.append(
        "A separable neuron has a field of the right sign in every pattern. A neuron whose field is zero "
        "keeps its value, so a recall job can still count these patterns as stable."
    )

    index = selection.train.index
    entries = [
        (neuron, pattern, int(patterns[pattern, neuron]), weight)
        for neuron, used, weights in found.witnesses
        for pattern, weight in zip(used, weights, strict=True)
    ]
    at_neurons, positions, values, shares = zip(*entries, strict=True)
    named = np.array(positions)
    columns = {"neuron": at_neurons, "row": index[named].tolist(), "value": values, "weight": shares}
    origins = selection.origins(selection.train).take(named)
    output.tables["witness"] = traced("Why no weights exist", columns, origins)
    neuron, used, _ = min(found.witnesses, key=lambda witness: len(witness.patterns))
    output.notes.append(
        "For each neuron in `witness`, the sum of weight * value * pattern over its rows is zero at "
        f"every other neuron. The shortest, for neuron {neuron}, has {len(used)} rows."
    )
    sides = {
        side: [row for row in used if patterns[row, neuron] == value][:10]
        for side, value in (("on", 1), ("off", -1))
    }
    strips = [
        Row(side, coder.unit(patterns[shown]), None, [f"row {index[row]}" for row in shown])
        for side, shown in sides.items()
        if shown
    ]
    output.figures["witness"] = pictures(f"Patterns that contradict at neuron {neuron}", strips, coder.record)
    return output
