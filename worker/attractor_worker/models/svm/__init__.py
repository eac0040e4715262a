"""The soft-margin support vector machine.

`machine` is the model, `pairs` its one-against-one training and `voting` its prediction. `solver` climbs one
dual problem by working sets, which `smo` and `newton` solve. `kernels` holds the formulas, `gram` evaluates
them on `points`, and `cache` keeps them. `shortcuts` and `loops` are there for speed alone.
"""

from attractor_worker.models.svm.machine import SVM, scale_gamma

__all__ = ["SVM", "scale_gamma"]
