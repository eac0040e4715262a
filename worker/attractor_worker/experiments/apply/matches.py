"""Which stored pattern each cue is a damaged copy of, and how sure that is."""

from torch import Tensor

from attractor.display.words import counted
from attractor.records.table import Cell
from attractor_models.accel.selection import unit_rows
from attractor_models.identities import row_numbers
from attractor_models.restoration.matcher import COPY, NONE, SIMILAR, VERDICTS, Matches
from attractor_models.restoration.ranking import own_search
from attractor_models.run import Cues
from attractor_models.trained import Trained
from attractor_worker.data.arrays import unpack_names
from attractor_worker.data.origins import Columns, Origins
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
    columns["distance"] = _distances(cues, patterns[nearest], trained)
    columns["runner_up"] = columns["runner_up_distance"] = [None] * len(hits)
    if len(patterns) > 1:
        columns["runner_up"] = list(stored_names(trained, runner_up))
        columns["runner_up_distance"] = _distances(cues, patterns[runner_up], trained)
    return columns | {"reached": reached.tolist()}


def match_origins(trained: Trained, matches: Matches) -> Columns:
    """The line and id of each match in the file that the memory learned."""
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
    alike = (
        (f" For {counts[SIMILAR]:,} of the matches, the verdict is only `similar`.")
        if counts[SIMILAR]
        else ""
    )
    output.summary = (
        f"{found:,} of {counted(len(verdicts), 'cue')} matched a stored pattern, "
        f"and recall reached it exactly for {exact:,}.{alike}"
    )
    output.notes.append(
        "`distance` compares a cue's known values with the nearest stored pattern. It is the sum of squared "
        "differences on a scale from 0 to 1, which for binary patterns counts the pixels that differ. For a "
        "memory that compares cosines, it is 1 minus the cosine."
    )
    if found:
        output.notes.append(
            "A match is the nearest stored pattern. The `verdict` is `copy` if the cue differs from it only "
            "by noise or missing parts, and `similar` if it may be another thing of the same kind. Both get "
            "the memory's answer."
        )
    if exact < found:
        output.notes.append(
            "Where `reached` is false, recall did not end on the matching pattern. A single weight matrix "
            "blends similar patterns, especially with the `hebb` rule. A `dense` memory keeps them apart."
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


def _compares_cosines(trained: Trained) -> bool:
    return own_search(trained).similarity == "cosine"


def _distances(cues: Cues, patterns: Tensor, trained: Trained) -> list[Cell]:
    """From each cue to its row of `patterns`, on the known values, by the measure that chose the match."""
    known = 1 if cues.known is None else cues.known
    if _compares_cosines(trained):
        cosines = (unit_rows(cues.values * known) * unit_rows(patterns * known)).sum(1)
        return list((1 - cosines.double()).clamp(min=0).round(decimals=6).tolist())
    squares = (trained.coder.unit(cues.values) - trained.coder.unit(patterns)).square_().mul_(known)
    return list(squares.sum(1).double().round(decimals=3).tolist())
