"""Whether a theory of random patterns applies to the user's own."""

from pydantic import ValidationError
from torch import Tensor

from attractor.specs.data import Data
from attractor.specs.memory_bounds import RandomPatternBound
from attractor_models.preprocessing.coder import Coder
from attractor_worker.data.selection import Selection
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.recall.correlation import SAMPLE, correlation


def spins(data: Data, context: Context, most: int | None = None) -> tuple[Tensor, Coder, Selection]:
    """The selected rows, or an even sample of `most` of them, as a Hopfield network would store them."""
    selection = context.select(data, field="bound.data")
    x = selection.train.x
    coder = Coder.fit(selection.record, x, data, "spin")
    # The stream is a recall job's, so that sampled pixels come out as they do there.
    run = context.run.part("attempt").part("train rows")
    return coder.encode(x[:: -(-len(x) // (most or len(x)))], run), coder, selection


def sized[Sized: RandomPatternBound](spec: Sized, context: Context) -> Sized:
    """With the sizes that were left out taken from `data`."""
    if spec.data is None:
        return spec
    sizes = context.lookup.sizes(spec.data, field="bound.data")
    own = {"neurons": sizes.features, "patterns": sizes.rows}
    missing = [name for name in spec.usual_sizes if getattr(spec, name) is None]
    try:
        return spec.model_validate(spec.model_dump() | {name: own[name] for name in missing})
    # The data's size is outside the formula's range. Use the usual sizes, of which `checked` warns.
    except ValidationError:
        return spec.model_copy(update={name: spec.usual_sizes[name] for name in missing})


def checked(output: Output, spec: RandomPatternBound, context: Context) -> Output:
    if spec.data is None:
        output.notes.append(
            "This is for independent random patterns. It does not apply to correlated ones, such as images; "
            "give `data` to check yours."
        )
        return output
    patterns, coder, selection = spins(spec.data, context, SAMPLE)
    alike, name = correlation(patterns, coder), selection.record.name
    output.metrics |= {"mean_overlap": alike.mean, "applies": int(not alike.found)}
    measured = f"its patterns overlap by {alike.mean:.2f} on average, and random ones by {alike.chance:.2f}"
    verdict = "does not apply" if alike.found else "can be applied"
    output.notes.append(f"This theory {verdict} to {name}: {measured}.")
    if alike.found:
        output.summary += f" That does not apply to {name}, whose patterns are correlated."
    if (neurons := getattr(spec, "neurons", None)) not in (None, selection.sizes.features):
        output.warnings.append(
            f"This figure is for {neurons:,} neurons, but the patterns of {name} have "
            f"{selection.sizes.features:,} values, so it is not about them."
        )
    return output
