"""The bounds that depend on the user's own patterns, or on a fitted estimator."""

from typing import Any

import numpy as np
import torch

from attractor.arrays import as_array
from attractor.specs import memories
from attractor_models.bounds import generalization
from attractor_models.bounds.basin import certified_radii
from attractor_models.bounds.separability import Separability, separability
from attractor_models.calls import Refused, guarded
from attractor_models.estimator import estimator_class
from attractor_models.estimator.inputs import dense
from attractor_models.run import Array, Run


def separable_neurons(patterns: Any, *, bias: bool = True) -> Separability:
    """Count the neurons for which some weights make all these binary patterns stable.

    Each of the other neurons comes with a witness, which proves that no such weights exist.
    """
    if (count := len(np.unique(as_array(patterns)))) > 2:
        raise Refused(
            f"They should hold two values, such as 0 and 1, and these hold {count:,}. "
            "Threshold them, as in `X > 0.5`.",
            field="patterns",
        )
    spins = estimator_class(memories.Dense)(device="cpu").fit(patterns).model_.patterns
    with guarded():
        return separability(spins.float(), Run(), bias=bias)


def basin_radii(memory: Any) -> Array:
    """For each pattern of a fitted `Hopfield` or `Dense`, how many flips one step is certain to repair.

    It is -1 for a pattern that is not a strict fixed point. The temperature is taken to be zero.
    """
    model = _model(memory, "hopfield", "dense")
    with guarded():
        return certified_radii(model, model.patterns, Run(device=model.patterns.device)).cpu().numpy()


def leave_one_out(svm: Any, X: Any = None, y: Any = None) -> generalization.LeaveOneOut:
    """Bounds on a fitted `SVM`'s leave-one-out mistakes. Some need its training rows X and labels y."""
    model, training = _model(svm, "svm"), None
    with svm._answering({}) as (trained, log):
        if X is not None or y is not None:
            rows, y = trained.inputs(svm._rows(X, log)[0].x, svm._run), np.asarray(dense(y))
            is_whole = len(rows) == trained.rows and y.shape == (len(rows),)
            if not (
                is_whole
                and np.isin(y, svm.classes_).all()
                and torch.allclose(rows[model.support], model.vectors)
            ):
                raise Refused(
                    "X and y must be the rows and labels that the SVM was fitted to, in that order."
                )
            positions = {label: at for at, label in enumerate(svm.classes_[model.classes.numpy()].tolist())}
            training = rows, np.array([positions[label] for label in y.tolist()])
        return generalization.leave_one_out(model, training, svm._run)


def _model(estimator: Any, *types: str) -> Any:
    if not hasattr(estimator, "spec_class") or estimator.spec_.type not in types:
        raise Refused(
            f"This bound is for a fitted estimator of type {' or '.join(types)}, not {estimator!r}."
        )
    if estimator._fitted().association != "auto":
        raise Refused("The bounds are about patterns that recall themselves, and this memory holds pairs.")
    return estimator.model_
