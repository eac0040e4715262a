"""The summary, figures and notes of a capacity job."""

from collections.abc import Iterator

from attractor.records.figure import Lines, Series
from attractor.records.table import Cell, Table
from attractor.specs.capacity import Capacity
from attractor_worker.experiments.capacity import theory
from attractor_worker.experiments.capacity.curves import Axis, Curve, shown
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.recall.success import criterion


def describe(spec: Capacity, curves: list[Curve]) -> Output:
    axis, wanted = Axis.of(spec), criterion(spec.success)
    least, most = min(curve.x[0] for curve in curves), max(curve.x[-1] for curve in curves)
    findings = "; ".join(curve.finding() for curve in curves[:6])
    more = f"; and {len(curves) - 6} more" if len(curves) > 6 else ""
    output = Output(summary=f"Half the cues succeed at a {axis.noun} of {findings}{more}.")

    def figure(title: str, y_label: str, series: list[Series], log_y: bool = False) -> Lines:
        is_wide = least > 0 and most > (20 if axis.name == "count" else 100) * least
        return Lines(
            title=title, x_label=axis.label, y_label=y_label, series=series, log_x=is_wide, log_y=log_y
        )

    bands = [curve.band() for curve in curves] + ([] if theory.applies(spec) else _ceilings(curves))
    output.figures["capacity"] = figure(f"Cues with {wanted}", "share of cues", bands)
    output.figures["overlap"] = figure(
        "Overlap after recall", "mean overlap", [c.line(c.overlap) for c in curves]
    )
    if not spec.levels:
        output.figures["size"] = figure(
            "Size of the memory", "bytes", [c.line(c.bytes) for c in curves], True
        )
    stored = bool(spec.levels)
    rows: list[list[Cell]] = [[c.name, c.neurons, *[c.count] * stored, c.crossing()] for c in curves]
    columns = ["model", "neurons", *["patterns"] * stored, f"measured_{axis.name}"]
    output.tables["capacity"] = Table(title="Where half the cues succeed", columns=columns, rows=rows)

    for sentence, is_serious in _gaps(curves, axis):
        (output.warnings if is_serious else output.notes).append(sentence)
    output.warnings += _too_easy(spec, curves)
    shown_fields = spec.damage.model_dump(
        exclude_none=True, exclude={spec.strength or ""} if stored else None
    )
    settings = ", ".join(f"{field} {value}" for field, value in shown_fields.items())
    networks = "random subsets of the data" if spec.data else "independent networks"
    output.notes += [
        f"The cues were damaged with these settings: {settings}.",
        f"A cue succeeds with {wanted}. The 95% intervals are taken over {spec.trials} {networks}. Where "
        "all cues succeeded or none did, only the table `recall` shows the interval.",
    ]
    if theory.applies(spec):
        theory.add_theory(output, spec, curves)
    return output


def _ceilings(curves: list[Curve]) -> list[Series]:
    """The nearest stored pattern's score, which is the same for all memories with one coding."""
    lines = {}
    for curve in curves:
        is_binary = curve.coding in ("spin", "bit") and not curve.is_random
        label = "nearest pattern" + " (binarised)" * is_binary + curve.sizes
        lines[label] = Series(label=label, x=curve.x, y=curve.nearest, style="dashed")
    return list(lines.values())


def _gaps(curves: list[Curve], axis: Axis) -> Iterator[tuple[str, bool]]:
    """A message for each curve that falls in one step, and whether its crossing is only a guess."""
    for curve in curves:
        if gap := curve.gap({"load": 1.5 / curve.neurons, "count": 1.5}.get(axis.name, 0)):
            yield (
                f"For {curve.label}, success falls in one step, from a {axis.noun} of {shown(gap[0])} to "
                f"{shown(gap[1])}. Add `{axis.field}` between them to locate the fall more exactly.",
                axis.name == "load" and gap[1] > 2 * gap[0],
            )


def _too_easy(spec: Capacity, curves: list[Curve]) -> Iterator[str]:
    is_undamaged = not spec.strength or not (spec.levels or getattr(spec.damage, spec.strength))
    if not is_undamaged and (easy := [curve for curve in curves if min(curve.unaided) > 0.5]):
        harm = "`levels`" if spec.levels else f"`damage.{spec.strength}`"
        yield (
            f"With {easy[0].neurons:,} neurons, the damage is so slight that a cue succeeds without any "
            f"recall. Raise {harm}, or make `success` stricter."
        )
