"""Whether a theory of random patterns applies to the user's own."""

from torch import Tensor

from attractor.specs.data import Data
from attractor.specs.memory_bounds import RandomPatternBound
from attractor_worker.data.coder import Coder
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


def checked(output: Output, spec: RandomPatternBound, context: Context) -> Output:
    if spec.data is None:
        output.notes.append(
            "This is for independent random patterns. It does not apply to correlated ones, such as images; "
            "give `data` to check yours."
        )
        return output
    patterns, coder, selection = spins(spec.data, context, SAMPLE)
    alike = correlation(patterns, coder)
    output.metrics |= {"mean_overlap": alike.mean, "applies": int(not alike.found)}
    measured = f"its patterns overlap by {alike.mean:.2f} on average, and random ones by {alike.chance:.2f}"
    verdict = "does not apply" if alike.found else "can be applied"
    output.notes.append(f"This theory {verdict} to {selection.record.name}: {measured}.")
    if alike.found:
        output.summary += f" That does not apply to {selection.record.name}, whose patterns are correlated."
    if getattr(spec, "neurons", coder.width) != coder.width:
        output.notes.append(
            f"Its patterns have {coder.width:,} values. Set `neurons` to that for a figure of their size."
        )
    return output
