"""The soft-margin support vector machine. Its modules are listed here from the top down.

machine     The model. `diagnostics` writes its report, and `voting` predicts with it.
folds       Cross-validated decision values, to which `calibration` fits probabilities.
dispatch    Sends a `training` to the solver for its device, and gets `solutions` back.
at_once     The GPU's solver, which takes all pairs of classes of several trainings together.
pairs       The CPU's one-against-one loop. `batched_pairs` solves many small pairs in one call.
solver      Solves one `dual` problem by decomposition. `smo` and `newton` solve each working set.
cache       Keeps the kernel rows that will be needed again.
gram        The kernel matrix of some `points`, in float32 or float64.
tiles       Evaluates the formulas of `kernels`. `fused_kernel` and `loops` are its compiled fast paths.
"""

from attractor_models.classifiers.svm.machine import SVM, scale_gamma

__all__ = ["SVM", "scale_gamma"]
