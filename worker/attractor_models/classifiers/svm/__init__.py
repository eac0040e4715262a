"""The soft-margin support vector machine. Read it from the top down:

machine     the model
pairs       one against one, into `solutions`; `batched_pairs` solves many small ones in one call
at_once     on a GPU, all pairs of several `training`s together, in torch
solver      one `dual` problem, a working set at a time; `smo` and `newton` solve a working set
cache       kernel rows that will be needed again
gram        the formulas of `kernels`, evaluated on `points`; `fused_kernel` and `loops` are for speed alone
voting      prediction
folds       held-out decisions, to which `calibration` fits probabilities
"""

from attractor_models.classifiers.svm.machine import SVM, scale_gamma

__all__ = ["SVM", "scale_gamma"]
