"""What a search found: its table, its map, and whether its range was wide enough."""

import json
from typing import Any

import numpy as np

from attractor.display.words import spoken
from attractor.records.figure import Bars, Figure, HeatMap
from attractor.records.table import Cell, Table
from attractor_worker.experiments.classify.search import Search
from attractor_worker.experiments.classify.threshold import Choice
from attractor_worker.experiments.output import Output

_MOST_BARS = 40


def add_search(output: Output, search: Search, choice: Choice | None) -> None:
    """The `cv_` metrics are those of the model as it is saved, and so with its threshold."""
    folds, name, best = len(search.held), f"cv_{search.metric}", float(search.means[search.best])
    output.metrics["cv_accuracy"] = float(_accuracies(search)[search.best])
    output.metrics[name] = best
    if choice:
        moved = [each for each in choice.metrics if each in ("accuracy", search.metric)]
        output.metrics |= {f"cv_{each}": choice.metrics[each] for each in moved}
    if not search.grid:
        return
    chosen = search.candidates[search.best].changes
    output.metrics |= {
        f"best_{field.rsplit('.')[-1]}": value for field, value in _plain_numbers(chosen).items()
    }
    output.metrics["candidates"] = len(search.candidates)
    when = ", before the threshold was moved," if choice and search.metric in choice.metrics else ""
    setting = ", ".join(f"{field} = {_text(value)}" for field, value in chosen.items())
    output.notes.append(
        f"{folds}-fold cross-validation on the training rows chose {setting} from {len(search.candidates)} "
        f"candidates. Its {name} of {best:.2%}{when} is optimistic, because it is the best of many. The "
        "test rows played no part in the choice."
    )
    output.notes += _edges(search)
    output.tables["search"] = _table(search)
    output.figures["search"] = _map(search)


def _accuracies(search: Search) -> np.ndarray:
    return np.asarray(np.average(search.accuracies, 1, search.held))


def _plain_numbers(chosen: dict[str, Any]) -> dict[str, Any]:
    """The numeric choices whose short name, such as `C` for `model.C`, is unique."""
    names = [field.rsplit(".")[-1] for field in chosen]
    return {
        field: value
        for (field, value), name in zip(chosen.items(), names, strict=True)
        if type(value) in (int, float) and names.count(name) == 1 and name.isidentifier()
    }


def _cube(search: Search) -> np.ndarray:
    return search.means.reshape([len(values) for values in search.grid.values()])


def _edges(search: Search) -> list[str]:
    """A note for each field whose single best value is at an end of its range."""
    cube, notes = _cube(search), []
    for axis, (field, listed) in enumerate(search.grid.items()):
        values = [value for value in listed if isinstance(value, int | float)]
        if len(values) < max(3, len(listed)):
            continue
        scores = np.moveaxis(cube, axis, 0).reshape(len(values), -1).max(1)
        best = values[int(scores.argmax())]
        at_floor = best == 0 or (best == 1 and isinstance(best, int) and not field.endswith((".C", ".gamma")))
        if (scores == scores.max()).sum() == 1 and best in (min(values), max(values)) and not at_floor:
            side = "larger" if best == max(values) else "smaller"
            notes.append(f"The best {field}, {best:g}, is at the end of its range. Try {side} values too.")
    return notes


def _table(search: Search) -> Table:
    """`fold_deviation` is of the metric that the search maximises."""
    scored = search.by_fold[:, ~np.isnan(search.by_fold[0])]
    measured = {"cv_accuracy": _accuracies(search), f"cv_{search.metric}": search.means}
    if scored.shape[1] > 1:
        measured["fold_deviation"] = scored.std(1, ddof=1)
    rows: list[list[Cell]] = [
        [
            *map(_cell, search.candidates[index].changes.values()),
            *(float(column[index]) for column in measured.values()),
            bool(index == search.best),
        ]
        for index in np.argsort(-search.means, kind="stable")
    ]
    return Table(title="Candidates, best first", columns=[*search.grid, *measured, "chosen"], rows=rows)


def _map(search: Search) -> Figure:
    """The scores over C and gamma, or else the two longest lists, maximised over all other fields."""
    fields, cube, metric = list(search.grid), _cube(search), spoken(search.metric)
    labels = [[_text(value)[:60] for value in values] for values in search.grid.values()]
    if len(fields) == 1:
        shown = np.sort(np.argsort(-cube, kind="stable")[:_MOST_BARS])
        return Bars(
            title=f"Cross-validated {metric} by {fields[0]}",
            value_label=metric,
            labels=[labels[0][index] for index in shown],
            values=cube[shown].tolist(),
        )
    ranked = sorted(
        range(len(fields)),
        key=lambda axis: (
            cube.shape[axis] == 1,
            fields[axis] not in ("model.C", "model.gamma"),
            -cube.shape[axis],
        ),
    )
    down, across = sorted(ranked[:2])
    return HeatMap(
        title=f"Cross-validated {metric}" + (", at the best of the other fields" if ranked[2:] else ""),
        x_label=fields[across],
        y_label=fields[down],
        value_label=metric,
        values=cube.max(tuple(ranked[2:])).tolist(),
        columns=labels[across],
        rows=labels[down],
    )


def _cell(value: Any) -> Cell:
    return json.dumps(value) if isinstance(value, dict | list) else value


def _text(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(_cell(value))
