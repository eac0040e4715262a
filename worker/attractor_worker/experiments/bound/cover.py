from attractor.records.result import Basis
from attractor.specs.memory_bounds import Cover
from attractor_models.bounds.cover import separable_fraction
from attractor_worker.experiments.bound.applies import checked
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.output import Output

BASIS = Basis(
    kind="theorem",
    statement="Of the 2^P labellings of P points in N dimensions, 2 sum_{k<N} binom(P - 1, k) are separable.",
    assumptions=["every N of the points are linearly independent", "a plane through the origin"],
    source="Cover (1965)",
)


def run(spec: Cover, context: Context) -> Output:
    fraction = separable_fraction(spec.points, spec.dimensions)
    output = Output(
        summary=f"A plane can separate {100 * fraction:.4g}% of the labellings of {spec.points:,} points in "
        f"{spec.dimensions:,} dimensions.",
        metrics={"separable_fraction": fraction},
        basis={"separable_fraction": BASIS},
        notes=[
            "If the points are not in general position, this is an upper bound. The `separability` bound "
            "tests real patterns."
        ],
    )
    return checked(output, spec, context)
