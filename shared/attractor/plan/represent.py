from attractor.errors import InvalidInput
from attractor.plan.classify import check_layout
from attractor.plan.lookup import Lookup, trained_sizes
from attractor.plan.work import Work, model_work
from attractor.specs.base import ModelSpec
from attractor.specs.classifiers import PCA
from attractor.specs.parse import parse_model
from attractor.specs.rbm import RBM
from attractor.specs.represent import Represent

MOST_BASELINE_SIDE = 4096  # Past this many rows and features alike, the PCA baseline is left out.


def plan(spec: Represent, lookup: Lookup) -> Work:
    sizes, model = lookup.sizes(spec.data, split=True), planned_model(spec, lookup)
    work = model_work(model, sizes, answers=sizes.test_rows)
    work += Work(0, work.footprint + 8.0 * sizes.test_rows * model.code_size(sizes))
    if isinstance(model, RBM):
        work += Work(model.scoring_cost(sizes))
    if model.type == "pca" or min(sizes.rows, sizes.features) > MOST_BASELINE_SIDE:
        return work
    return work + model_work(PCA(), sizes, answers=sizes.test_rows)


def planned_model(spec: Represent, lookup: Lookup) -> ModelSpec:
    """The job's model, with the size of the saved RBM that it may go on from."""
    model: ModelSpec = spec.model
    if not (isinstance(model, RBM) and model.start_from):
        return model
    saved = lookup.model(model.start_from, "model.start_from")
    try:
        model = model.as_continued(parse_model(saved.spec), trained_sizes(saved))
    except InvalidInput as refusal:
        raise refusal.within("model") from None
    if saved.rows:
        check_layout(saved, lookup.dataset(spec.data), "model.start_from")
    # Imported weights have no column layout, so only the width is checked.
    elif (features := lookup.dataset(spec.data).width) != saved.data.features:
        message = f"It has {saved.data.features:,} visible units, and these rows have {features:,} values."
        raise InvalidInput(message, field="model.start_from")
    return model
