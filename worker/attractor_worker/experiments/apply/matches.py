"""Which stored pattern each cue is a damaged copy of, and how sure that is."""

from torch import Tensor

from attractor.records.table import Cell
from attractor_models.identities import row_numbers
from attractor_models.preprocessing.coder import Coder
from attractor_models.restoration.matcher import COPY, NONE, SIMILAR, VERDICTS, Matches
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
    nearest, _, runner_up, verdict = matches
    hits, names = (verdict != NONE).tolist(), stored_names(trained, nearest)
    columns: dict[str, list[Cell]] = {}
    columns["match"] = [name if hit else "no match" for name, hit in zip(names, hits, strict=True)]
    columns["verdict"] = [VERDICTS[each] for each in verdict.tolist()]
    if "row_classes" in trained.extras:
        labels = stored_labels(trained, nearest)
        columns["label"] = [label if hit else None for label, hit in zip(labels, hits, strict=True)]
    columns["distance"] = _distances(cues, patterns[nearest], trained.coder)
    columns["runner_up"] = columns["runner_up_distance"] = [None] * len(hits)
    if len(patterns) > 1:
        columns["runner_up"] = list(stored_names(trained, runner_up))
        columns["runner_up_distance"] = _distances(cues, patterns[runner_up], trained.coder)
    return columns | {"reached": reached.tolist()}


def match_origins(trained: Trained, matches: Matches) -> Columns:
    """Where each match stands in the file that the memory learned. `match` itself has a picture's name."""
    origins = Origins.restore(trained.extras)._replace(files=None).take(matches.nearest.cpu().numpy())
    hits = (matches.verdict != NONE).tolist()
    return {
        name: [cell if hit and cell not in (-1, "") else None for cell, hit in zip(cells, hits, strict=True)]
        for name, cells in origins.columns(prefix="match_").items()
    }


def summarise(output: Output, verdicts: Tensor, reached: Tensor) -> None:
    counts, exact = verdicts.bincount(minlength=len(VERDICTS)).tolist(), int(reached.sum())
    found = counts[COPY] + counts[SIMILAR]
    output.metrics |= {"matched": found, "copies": counts[COPY], "similar": counts[SIMILAR]}
    output.metrics |= {"no_match": counts[NONE], "exact": exact, "exact_rate": exact / len(verdicts)}
    output.intervals["exact_rate"] = share_interval(exact, len(verdicts))
    alike = f" The verdict is only `similar` for {counts[SIMILAR]:,}." if counts[SIMILAR] else ""
    output.summary = (
        f"{found:,} of {counted(len(verdicts), 'cue')} matched a stored pattern, "
        f"and recall reached it exactly for {exact:,}.{alike}"
    )
    output.notes.append(
        "`distance` is from the cue to the nearest stored pattern, on the known values: the sum of squared "
        "differences in full scales, which for binary patterns counts the pixels that differ."
    )
    if found:
        output.notes.append(
            "A match is the nearest stored pattern. The `verdict` is `copy` if the cue differs from it only "
            "by noise or missing parts, and `similar` if it may be another thing of the same kind. Both get "
            "the memory's answer."
        )
    if exact < found:
        output.notes.append(
            "Where `reached` is false, recall ended elsewhere than on the match. One weight matrix blends "
            "similar patterns, most of all under `hebb`; a `dense` memory keeps them apart."
        )


def stored_names(trained: Trained, which: Tensor) -> list[str]:
    numbered = [f"row {row}" for row in row_numbers(trained.extras, which).tolist()]
    if "row_names" not in trained.extras:
        return numbered
    names = unpack_names(trained.extras["row_names"][which].cpu().numpy())
    return [name or number for name, number in zip(names, numbered, strict=True)]


def stored_labels(trained: Trained, which: Tensor) -> list[Cell]:
    classes = trained.coder.record.classes
    return [None if at < 0 else classes[at] for at in trained.extras["row_classes"][which].tolist()]


def _distances(cues: Cues, patterns: Tensor, coder: Coder) -> list[Cell]:
    """Row by row, on the known values."""
    squares = (coder.unit(cues.values) - coder.unit(patterns)).square_()
    known = squares if cues.known is None else squares * cues.known
    return list(known.sum(1).double().round(decimals=3).tolist())
