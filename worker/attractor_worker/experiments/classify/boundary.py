"""The decision boundary of a classifier that sees a plane: two columns, or two codes of an encoder."""

import numpy as np
import torch
from torch import Tensor

from attractor.records.figure import Boundary
from attractor_models.classifiers.svm import SVM
from attractor_models.run import Run
from attractor_models.trained import Trained
from attractor_worker.data.selection import Selection

_MOST_CLASSES, _MOST_POINTS = 10, 1000
# Cells along a side. Two classes are drawn from their smooth score, and more from labels alone.
_SMOOTH_SIDE, _SIDE = 48, 120


def boundary(trained: Trained, x: Tensor, selection: Selection, run: Run) -> Boundary | None:
    """`x` holds the training rows as the classifier saw them. Columns are drawn in the user's own units."""
    train, record, count = selection.train, selection.record, len(trained.classes)
    assert train.y is not None
    if x.shape[1] != 2 or count > _MOST_CLASSES or trained.model.coding != "real":
        return None
    if trained.encoder_spec:
        word = "principal component" if trained.encoder_spec.type == "pca" else "code"
        points, names = x.cpu().numpy(), [f"{word} {number}" for number in (1, 2)]
    elif record.features == record.width == 2 and not trained.coder.binarize:
        points = train.x
        names = [column.name for column in record.columns] if record.columns else ["column 0", "column 1"]
    else:
        return None
    shown = np.flatnonzero(~np.isnan(points).any(1))
    if not len(shown):
        return None
    shown = np.sort(np.random.default_rng(0).permutation(shown)[:_MOST_POINTS])
    points = points[shown].astype(np.float64)
    room = np.where(np.ptp(points, 0) > 0, np.ptp(points, 0) / 12, 1)
    side = _SMOOTH_SIDE if count == 2 else _SIDE
    across, up = np.linspace(points.min(0) - room, points.max(0) + room, side).T
    grid = np.stack(np.meshgrid(across, up), 2).reshape(-1, 2)
    cells = (
        torch.tensor(grid, dtype=x.dtype, device=x.device) if trained.encoder else trained.inputs(grid, run)
    )
    labels, scores, _ = trained.decide(cells, run, scored=count == 2)
    is_svm = isinstance(trained.model, SVM)
    return Boundary(
        title="The decision boundary, with "
        + ("the training rows" if len(shown) == len(train) else f"{len(shown):,} of the training rows"),
        x_label=names[0],
        y_label=names[1],
        classes=[str(label) for label in trained.classes],
        grid_x=across.tolist(),
        grid_y=up.tolist(),
        regions=labels.reshape(side, side).tolist(),
        scores=None if scores is None else scores.reshape(side, side).tolist(),
        threshold=trained.threshold or 0.0,
        margins=[-1, 1] if is_svm and count == 2 else [],
        x=points[:, 0].tolist(),
        y=points[:, 1].tolist(),
        labels=train.y[shown].tolist(),
        support=np.flatnonzero(np.isin(shown, trained.model.support)).tolist() if is_svm else [],
    )
