from attractor.plan.lookup import Lookup
from attractor.plan.work import Work, model_work
from attractor.specs.classifiers import PCA
from attractor.specs.rbm import RBM
from attractor.specs.represent import Represent

MOST_BASELINE_SIDE = 4096  # Past this many rows and features alike, the PCA baseline is left out.


def plan(spec: Represent, lookup: Lookup) -> Work:
    sizes = lookup.sizes(spec.data, split=True)
    work = model_work(spec.model, sizes, answers=sizes.test_rows)
    work += Work(0, work.footprint + 8.0 * sizes.test_rows * spec.model.code_size(sizes))
    if isinstance(spec.model, RBM):
        work += Work(spec.model.scoring_cost(sizes))
    if spec.model.type == "pca" or min(sizes.rows, sizes.features) > MOST_BASELINE_SIDE:
        return work
    return work + model_work(PCA(), sizes, answers=sizes.test_rows)
