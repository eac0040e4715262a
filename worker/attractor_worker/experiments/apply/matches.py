"""Which stored pattern each cue is a damaged copy of, and how sure that is."""

from torch import Tensor

from attractor.records.table import Cell
from attractor_models.preprocessing.coder import Coder
from attractor_models.restoration.matcher import Matches
from attractor_models.run import Cues
from attractor_models.trained import Trained
from attractor_worker.data.arrays import unpack_names
from attractor_worker.data.origins import Columns, Origins
from attractor_worker.data.readers.base import counted
from attractor_worker.experiments.intervals import share_interval
from attractor_worker.experiments.output import Output


def match_columns(
    trained: Trained, patterns: Tensor, cues: Cues, matches: Matches, reached: Tensor
) -> dict[str, list[Cell]]:
    nearest, matched, runner_up = matches
    hits, names = matched.tolist(), stored_names(trained, nearest)
    columns: dict[str, list[Cell]] = {}
    columns["match"] = [name if hit else "no match" for name, hit in zip(names, hits, strict=True)]
    if "row_classes" in trained.extras:
        classes, positions = trained.coder.record.classes, trained.extras["row_classes"][nearest].tolist()
        columns["label"] = [classes[at] if hit else None for at, hit in zip(positions, hits, strict=True)]
    columns["distance"] = _distances(cues, patterns[nearest], trained.coder)
    columns["runner_up"] = columns["runner_up_distance"] = [None] * len(hits)
    if len(patterns) > 1:
        columns["runner_up"] = list(stored_names(trained, runner_up))
        columns["runner_up_distance"] = _distances(cues, patterns[runner_up], trained.coder)
    return columns | {"reached": reached.tolist()}


def match_origins(trained: Trained, matches: Matches) -> Columns:
    """Where each match stands in the file that the memory learned. `match` itself has a picture's name."""
    origins = Origins.restore(trained.extras)._replace(files=None).take(matches.nearest.cpu().numpy())
    hits = matches.matched.tolist()
    return {
        name: [cell if hit else None for cell, hit in zip(cells, hits, strict=True)]
        for name, cells in origins.columns(prefix="match_").items()
    }


def summarise(output: Output, matched: Tensor, reached: Tensor) -> None:
    found, exact = int(matched.sum()), int(reached.sum())
    output.metrics |= {"matched": found, "no_match": len(matched) - found, "exact": exact}
    output.metrics["exact_rate"] = exact / len(matched)
    output.intervals["exact_rate"] = share_interval(exact, len(matched))
    output.summary = (
        f"{found:,} of {counted(len(matched), 'cue')} matched a stored pattern, "
        f"and recall reached it exactly for {exact:,}."
    )
    output.notes.append(
        "`distance` is from the cue to the nearest stored pattern, on the known values: the sum of squared "
        "differences in full scales, which for binary patterns counts the pixels that differ."
    )
    if found:
        output.notes.append(
            "A match is the nearest stored pattern. A lookalike that was never stored can pass for a damaged "
            "copy of it, so check the matches with a large `distance`."
        )
    if exact < found:
        output.notes.append(
            "Where `reached` is false, recall ended elsewhere than on the match. One weight matrix blends "
            "similar patterns, most of all under `hebb`; a `dense` memory keeps them apart."
        )


def stored_names(trained: Trained, which: Tensor) -> list[str]:
    if "row_names" in trained.extras:
        return unpack_names(trained.extras["row_names"][which].cpu().numpy())
    return [f"row {row}" for row in stored_rows(trained, which).tolist()]


def stored_rows(trained: Trained, which: Tensor) -> Tensor:
    return trained.extras["index"][which] if "index" in trained.extras else which


def _distances(cues: Cues, patterns: Tensor, coder: Coder) -> list[Cell]:
    """Row by row, on the known values."""
    squares = (coder.unit(cues.values) - coder.unit(patterns)).square_()
    known = squares if cues.known is None else squares * cues.known
    return list(known.sum(1).double().round(decimals=3).tolist())
