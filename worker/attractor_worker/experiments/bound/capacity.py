import math

from attractor.records.result import Metrics
from attractor.specs.memory_bounds import CapacityBound
from attractor_models.bounds import capacity, mean_field
from attractor_models.bounds.theory import BASES
from attractor_worker.experiments.bound.applies import checked, sized
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.output import Output

# With fewer neurons, the capacity for exact recall, N / (2 ln N), would exceed that for approximate recall,
# 0.138 N.
_FEWEST_NEURONS = 38


def run(spec: CapacityBound, context: Context) -> Output:
    spec = sized(spec, context)
    assert spec.neurons
    n, metrics = spec.neurons, Metrics()
    match spec.rule:
        case "hebb" | "clipped":
            load, overlap = mean_field.critical(0.0, mean_field.CLIPPING if spec.rule == "clipped" else 0.0)
            metrics = {"critical_load": load, "critical_overlap": overlap}
            log_patterns = math.log(load * n)
        case "storkey":
            log_patterns = math.log(capacity.storkey(n))
        case "projection":
            log_patterns = math.log(n - 1)
        case "polynomial":
            log_patterns = capacity.log_polynomial(n, spec.degree)
        case "exponential":
            metrics = {"rate": capacity.exponential_rate(spec.flipped)}
            log_patterns = n * metrics["rate"]
        case "softmax":
            metrics["base"], _, log_patterns = capacity.softmax(n, spec.beta, spec.radius, spec.failure)

    if log_patterns < 700:  # Past this, only the logarithm is a number.
        metrics["patterns"] = n - 1 if spec.rule == "projection" else math.exp(log_patterns)
    metrics |= {"log_patterns": log_patterns, "neurons": n}
    count = f"{metrics['patterns']:,.5g}" if log_patterns < 11 else f"10^{log_patterns / math.log(10):,.1f}"
    about = "at least" if spec.rule == "softmax" else "about"
    summary = f"With the {spec.rule} rule, {n:,} neurons hold {about} {count} random patterns"
    basis = {"critical_load" if "critical_load" in metrics else "patterns": BASES[spec.rule]}
    if spec.rule == "hebb":
        metrics |= {"most_exact": capacity.hebb_most_exact(n), "all_exact": capacity.hebb_all_exact(n)}
        basis |= {name: BASES[name] for name in ("most_exact", "all_exact")}
        summary += " with a few wrong bits"
        if metrics["most_exact"] < metrics["patterns"]:
            summary += f", or {metrics['most_exact']:,.4g} if most of them must have no wrong bit"
    output = Output(summary=f"{summary}.", metrics=metrics, basis=basis)
    if spec.rule == "projection":
        output.notes.append(
            "This holds for correlated patterns too. The `separability` bound gives their rank."
        )
        return output
    if n < 100 and spec.rule != "softmax":
        (output.warnings if n < _FEWEST_NEURONS else output.notes).append(
            f"The formula is for many neurons, and is rough at {n}. A `capacity` job measures it."
        )
    return checked(output, spec, context)
