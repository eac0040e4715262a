"""The k best matches of each cue, with their scores and the user's ids."""

from dataclasses import replace

import numpy as np

from attractor.display.words import counted
from attractor.specs.apply import Apply
from attractor_models.restoration import cues_of
from attractor_models.restoration.ranking import best_of, of_empty_cues, own_search, rank
from attractor_models.run import Run
from attractor_models.search import Ranking
from attractor_models.trained import Trained
from attractor_worker.data.lazy_cells import LazyCells
from attractor_worker.data.origins import Columns
from attractor_worker.experiments.apply.matches import stored_labels
from attractor_worker.experiments.apply.new_rows import NewRows
from attractor_worker.experiments.output import Output

_SCORES = {
    "euclidean": "minus half the squared distance",
    "dot": "the dot product",
    "manhattan": "minus the sum of the absolute differences",
    "cosine": "the cosine",
}


def run(spec: Apply, trained: Trained, rows: NewRows, run: Run) -> Output:
    cues = cues_of(rows.block, trained.coder, rows.reader, run, spec.damage)
    ranking = rank(trained, cues, spec.best, run)
    count, k = ranking.indices.shape
    summary = (
        f"Found the {k:,} best of {counted(trained.rows, 'stored pattern')} for {counted(count, 'cue')}."
    )
    output = Output(summary=summary, metrics={"cues": count}, warnings=of_empty_cues(trained, cues))
    add_best(output, trained, ranking, rows)
    return output


def add_best(output: Output, trained: Trained, ranking: Ranking, rows: NewRows) -> None:
    best, (count, k) = best_of(trained, ranking), ranking.indices.shape
    output.arrays |= {f"best_{name}": array for name, array in best._asdict().items()}
    found = {"rank": np.tile(np.arange(1, k + 1), count), "score": best.scores, "match_row": best.rows}
    found |= {} if best.ids is best.rows else {"match_id": best.ids}
    columns: Columns = {name: LazyCells(array.ravel()) for name, array in found.items()}
    if "row_classes" in trained.extras:
        columns["label"] = stored_labels(trained, ranking.indices.flatten())
    each = np.arange(count).repeat(k)
    repeated = replace(rows, index=rows.index[each], origins=rows.origins.take(each))
    output.tables["best"] = repeated.table("The best matches of each cue", columns)
    output.notes.append(
        f"`score` is {_SCORES[own_search(trained).similarity]} of the cue and the pattern. It uses only the "
        "known values, after the memory's scaling."
    )
