from functools import cache

from attractor.records.figure import Lines, Series
from attractor.records.result import Basis
from attractor.records.table import Table
from attractor.specs.memory_bounds import MeanField
from attractor_models.bounds.mean_field import critical, overlap
from attractor_models.bounds.theory import AGS, REPLICA
from attractor_worker.experiments.bound.applies import checked
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.output import Output

BASIS = Basis(
    kind="replica estimate",
    statement="The overlap of the retrieval state under the Hebb rule, or 0 where there is no such state.",
    assumptions=[*REPLICA, "asynchronous Glauber dynamics"],
    source=AGS,
)


def run(spec: MeanField, context: Context) -> Output:
    m, edge = overlap(spec.load, spec.temperature), critical(spec.temperature)[0]
    where = f"At load {spec.load:g} and temperature {spec.temperature:g}"
    finding = f"recall ends with an overlap of {m:.4f}" if m else "there is no retrieval state"
    loads, temperatures = _boundary()
    figure = Lines(
        title="Hebb recall is possible below the boundary",
        x_label="load",
        y_label="temperature",
        series=[
            Series(label="retrieval boundary (replica estimate)", x=loads, y=temperatures, style="dashed"),
            Series(label="this load and temperature", x=[spec.load], y=[spec.temperature], style="points"),
        ],
    )
    rows = [[temperature, load] for temperature, load in zip(temperatures, loads, strict=True)]
    output = Output(
        summary=f"{where}, {finding}; the critical load there is {edge:.4f}.",
        metrics={"overlap": m, "critical_load": edge},
        basis={"overlap": BASIS},
        figures={"boundary": figure},
        tables={
            "boundary": Table(title="Retrieval boundary", columns=["temperature", "critical_load"], rows=rows)
        },
    )
    return checked(output, spec, context)


@cache
def _boundary() -> tuple[list[float], list[float]]:
    temperatures = [0.0, 0.02, *(step / 20 for step in range(1, 21))]
    return [critical(temperature)[0] for temperature in temperatures], temperatures
