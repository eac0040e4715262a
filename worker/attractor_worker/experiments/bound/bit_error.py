from attractor.records.result import Basis
from attractor.specs.memory_bounds import BitError
from attractor_models.bounds.bit_error import bit_error
from attractor_models.bounds.theory import FAIR, LARGE
from attractor_worker.experiments.bound.applies import checked, sized
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.output import Output

EXACT = Basis(
    kind="theorem",
    statement="N x_i h_i = (N - 1) + 2B - n, where B is binomial(n, 1/2) and n = (N - 1)(P - 1).",
    assumptions=[FAIR, "one step of the Hebb rule, from the stored pattern itself"],
    source="The crosstalk is a sum of n independent signs",
)
GAUSSIAN = Basis(
    kind="asymptotic",
    statement="erfc(1 / sqrt(2 load)) / 2.",
    assumptions=[*EXACT.assumptions, LARGE],
    source="The central limit theorem, applied to the crosstalk",
)


def run(spec: BitError, context: Context) -> Output:
    spec = sized(spec, context)
    assert spec.neurons and spec.patterns
    error = bit_error(spec.neurons, spec.patterns)
    output = Output(
        summary=f"With {spec.patterns:,} patterns in {spec.neurons:,} neurons, one step breaks a given bit "
        f"with probability {error.wrong:.3g}; the Gaussian approximation gives {error.gaussian:.3g}.",
        metrics=error._asdict(),
        basis={"wrong": EXACT, "tie": EXACT, "gaussian": GAUSSIAN},
        notes=[
            "A neuron whose field is zero keeps its bit. Later steps can turn a few wrong bits into many."
        ],
    )
    return checked(output, spec, context)
