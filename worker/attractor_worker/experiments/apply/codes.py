"""Encoding, decoding and sampling, and the weights themselves."""

from torch import Tensor

from attractor.display.words import counted, some
from attractor.specs.apply import Apply
from attractor_models.protocols import Gallery
from attractor_models.run import Run
from attractor_models.trained import Trained
from attractor_models.weights import weights_of
from attractor_worker.experiments.apply.files import add_patterns
from attractor_worker.experiments.apply.new_rows import NewRows
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.pictures import gallery


def encode(spec: Apply, trained: Trained, rows: NewRows, run: Run) -> Output:
    codes = trained.encode(rows.known_values, run)
    return Output(
        summary=f"Encoded {counted(len(codes), 'row')} as {counted(codes.shape[1], 'number')} each.",
        metrics={"rows": len(codes), "code_size": codes.shape[1]},
        tables={"rows": rows.table("The row of each code", {})} if rows.origins.is_known else {},
        arrays={"codes": codes},
    )


def decode(spec: Apply, trained: Trained, rows: NewRows, run: Run) -> Output:
    patterns = trained.decode(rows.block.x, run)
    return _patterns(f"Decoded {counted(len(patterns), 'row')}.", "decoded", patterns, trained)


def weights(trained: Trained) -> Output:
    arrays = weights_of(trained)
    return Output(summary=f"The model's arrays are {some(arrays, 12)}.", arrays=arrays)


def sample(trained: Trained, count: int, run: Run) -> Output:
    return _patterns(
        f"Drew {counted(count, 'sample')}.", "samples", trained.model.sample(count, run), trained
    )


def _patterns(summary: str, name: str, coded: Tensor, trained: Trained) -> Output:
    output = Output(
        summary=summary, metrics={"rows": len(coded)}, arrays={name: trained.coder.as_written(coded)}
    )
    output.figures[name] = gallery(Gallery(name.capitalize(), coded), trained.coder)
    add_patterns(output, name, output.arrays[name], trained.coder.record)
    return output
