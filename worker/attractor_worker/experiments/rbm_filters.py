"""The filters of an RBM whose inputs are a table's columns, or the sites of sequences."""

import numpy as np

from attractor.records.figure import Figure, HeatMap, Logo, Logos
from attractor_models.encoders.rbm import RBM
from attractor_models.encoders.rbm.description import strongest_filters
from attractor_models.preprocessing.coder import Coder
from attractor_models.preprocessing.sequences import are_sequences
from attractor_worker.data.arrays import Array

_LOGOS, _SITES = 8, 40
_UNITS, _INPUTS = 20, 40


def filters_figure(rbm: RBM, coder: Coder) -> Figure:
    units, filters = (part.cpu().numpy() for part in strongest_filters(rbm.machine))
    columns = coder.record.columns
    if are_sequences(coder.record) and columns and columns[0].categories:
        logos = [
            _logo(int(unit), weights.reshape(len(columns), -1))
            for unit, weights in zip(units[:_LOGOS], filters, strict=False)
        ]
        return Logos(title="Strongest filters", letters=columns[0].categories, logos=logos)

    def name(at: int) -> str:
        column, code = columns[coder.source[at]] if columns else None, coder.category[at]
        own = column.name if column else str(coder.source[at])
        return (
            own if code < 0 else f"{own}: {column.categories[code] if column and column.categories else code}"
        )

    inputs = _strongest(filters[:_UNITS].T, _INPUTS)
    return HeatMap(
        title="Strongest filters",
        x_label="hidden unit",
        y_label="input",
        value_label="weight",
        values=filters[:_UNITS, inputs].T.tolist(),
        columns=[str(unit) for unit in units[:_UNITS]],
        rows=[name(at) for at in inputs],
        signed=True,
    )


def _logo(unit: int, weights: Array) -> Logo:
    sites = _strongest(weights, _SITES)
    return Logo(label=f"unit {unit}", sites=(sites + 1).tolist(), heights=weights[sites].tolist())


def _strongest(weights: Array, count: int) -> Array:
    """The positions of the rows with the largest weights, in their own order."""
    return np.sort(np.argsort(-np.square(weights).sum(1), kind="stable")[:count])
