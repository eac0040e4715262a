from attractor.errors import InvalidInput
from attractor.plan.lookup import Lookup, trained_sizes
from attractor.plan.work import Work
from attractor.specs.bound import Bound
from attractor.specs.parse import parse_model


def plan(spec: Bound, lookup: Lookup) -> Work:
    bound, sizes, model = spec.bound, None, None
    if data := getattr(bound, "data", None):
        sizes = lookup.sizes(data, field="bound.data")
    if name := getattr(bound, "model", None):
        record = lookup.model(name, "bound.model")
        if bound.model_types and record.type not in bound.model_types:
            wanted = " or ".join(bound.model_types)
            message = f"This bound is about a model of type {wanted}, and {name!r} is of type {record.type}."
            raise InvalidInput(message, field="bound.model")
        if sizes and sizes.features != record.data.width:
            message = f"Its rows have {sizes.features} values, and the model's have {record.data.width}."
            raise InvalidInput(message, field="bound.data")
        sizes, model = sizes or trained_sizes(record), parse_model(record.spec)
    try:
        bound.check(sizes, model)
    except InvalidInput as refusal:
        raise refusal.within("bound") from None
    footprint = 8.0 * sizes.rows * sizes.features if sizes else 0.0
    return Work(bound.cost(sizes, model), footprint, gpu=model is not None)
