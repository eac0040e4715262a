"""The metrics, notes and warnings in a fitted SVM's report."""

import math

from attractor_models.classifiers.svm.kernels import Kernel
from attractor_models.classifiers.svm.loops import Floats
from attractor_models.classifiers.svm.solutions import Solutions


def metrics(found: Solutions, kernel: Kernel) -> dict[str, float]:
    """The objective and iterations are summed over all pairs. The gap and margin are those of the worst."""
    values = {
        "objective": -float(found.objective.sum()),
        "kkt_gap": float(found.gap.max()),
        "converged": int(not found.failed.any()),
        "iterations": int(found.steps.sum()),
    }
    if kernel.is_inner_product and found.square_norm.max() > 0:
        values["margin"] = float(found.square_norm.max() ** -0.5)
    if len(gammas := _gammas(kernel)) == 1:
        values["gamma"] = gammas.pop()
    return values


def kernel_notes(kernel: Kernel) -> list[str]:
    notes = []
    if len(_gammas(kernel)) > 1:
        used = (f"{leaf.type} {leaf.gamma:.4g}" for leaf in kernel.leaves() if leaf.type != "linear")
        notes.append(f"The gamma of each kernel in the mix: {', '.join(used)}.")
    if not kernel.is_inner_product:
        notes.append(
            "This kernel need not be positive definite, so the solution may be a local optimum and "
            "no margin is given."
        )
    return notes


def solver_warnings(found: Solutions, tol: float) -> list[str]:
    if not found.failed.any():
        return []
    gap, pairs = found.gap.max(), math.comb(found.alpha.shape[2], 2)
    cause = (
        f"it stopped at its limit of steps with a KKT gap of {gap:.3g}, where tol is {tol:g}"
        if gap >= tol
        else f"the kernel's values are so large that their rounding exceeds tol ({tol:g})"
    )
    return [
        f"The solver did not converge on {int(found.failed.sum())} of {pairs} class pairs: {cause}. "
        "Scale the features (data.scale), lower C, gamma or degree, or raise max_iter or tol."
    ]


def calibration_warnings(sigmoids: Floats, uncalibrated: int) -> list[str]:
    """The arguments are what `calibration.fit_sigmoids` returns."""
    warnings = []
    if uncalibrated:
        warnings.append(
            f"The probabilities are not calibrated for {uncalibrated} of {len(sigmoids)} "
            "class pairs, since no fold both learned a class and held rows of it out. Add rows of the "
            "rarest classes."
        )
    if not sigmoids[:, 0].any():
        warnings.append(
            "Every row gets the same probabilities, since the scores did not tell the classes apart on "
            "the rows that the folds held out. Add rows of the rarest classes, or try other settings."
        )
    return warnings


def _gammas(kernel: Kernel) -> set[float]:
    return {leaf.gamma for leaf in kernel.leaves() if leaf.type != "linear"}
