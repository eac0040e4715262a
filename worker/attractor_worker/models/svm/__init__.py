"""The soft-margin support vector machine.

`machine` is the model and `pairs` its one-against-one training. `solver` climbs one dual problem by working
sets, which `smo` and `newton` solve. `kernels` holds the formulas, `gram` evaluates them, `cache` keeps them.
"""

from attractor_worker.models.svm.machine import SVM

__all__ = ["SVM"]
