from attractor.errors import InvalidInput
from attractor.plan.lookup import Lookup, trained_sizes
from attractor.plan.work import Work
from attractor.records.model import ModelRecord
from attractor.specs.bound import Bound
from attractor.specs.parse import parse_model, parse_stored
from attractor.specs.rbm import Likelihood
from attractor.specs.recall import Recall
from attractor.specs.represent import Represent


def plan(spec: Bound, lookup: Lookup) -> Work:
    bound, sizes, model, saved = spec.bound, None, None, 0.0
    if data := getattr(bound, "data", None):
        sizes = lookup.sizes(data, field="bound.data")
    if name := getattr(bound, "model", None):
        record = lookup.model(name, "bound.model")
        if record.association != "auto":
            message = f"The bounds are about patterns that recall themselves, and {name!r} holds pairs."
            raise InvalidInput(message, field="bound.model")
        if bound.model_types and record.type not in bound.model_types:
            wanted = " or ".join(bound.model_types)
            message = f"This bound is about a model of type {wanted}, and {name!r} is of type {record.type}."
            raise InvalidInput(message, field="bound.model")
        if isinstance(bound, Likelihood) and not bound.data:
            sizes = lookup.sizes(training_job(record).data, field="bound.data")
        if sizes and sizes.features != record.data.width:
            message = f"Its rows have {sizes.features} values, and the model's have {record.data.width}."
            raise InvalidInput(message, field="bound.data")
        sizes, model = sizes or trained_sizes(record), parse_model(record.spec)
        saved = model.saved_footprint(trained_sizes(record))
    try:
        bound.check(sizes, model)
    except InvalidInput as refusal:
        raise refusal.within("bound") from None
    stored = sizes.value_bytes * sizes.rows * sizes.features if sizes else 0
    footprint = saved + stored + bound.footprint(sizes, model)
    return Work(bound.cost(sizes, model), footprint, gpu=isinstance(bound, Likelihood))


def training_job(rbm: ModelRecord) -> Represent | Recall:
    """The job that trained the model. Its data is named by id, since the name may now mean another set."""
    job = parse_stored(rbm.trained_by) if rbm.trained_by else None
    if not isinstance(job, Represent | Recall):
        raise InvalidInput("This model was trained elsewhere. Name the set to score.", field="bound.data")
    return job.model_copy(update={"data": job.data.model_copy(update={"name": rbm.data.id})})
