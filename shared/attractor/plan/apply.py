from attractor.errors import InvalidInput
from attractor.plan.lookup import Lookup, trained_sizes
from attractor.plan.recall import check_damage
from attractor.plan.work import QUICK_COST, Work
from attractor.records.dataset import DatasetRecord
from attractor.records.model import Action, ModelRecord
from attractor.specs.apply import Apply
from attractor.specs.base import ModelSpec
from attractor.specs.data import Data
from attractor.specs.parse import parse_model

_SAMPLING_STEPS = 30  # A sample costs about as much as so many recalls.


def plan(spec: Apply, lookup: Lookup) -> Work:
    model = lookup.model(spec.model)
    action, sizes = chosen_action(spec, model), trained_sizes(model)
    if spec.damage and action != "recall":
        raise InvalidInput("Only `recall` takes this. Leave it out.", field="damage")
    if spec.damage:
        check_damage(spec.damage, sizes)
    rows = spec.count if action == "sample" else _rows(spec, model, lookup)
    parts: list[ModelSpec] = [parse_model(part) for part in (model.spec, model.features) if part]
    each = sum(part.answer_cost(sizes) for part in parts) + 100 * sizes.features
    each += 6 * sizes.rows * sizes.features if action == "recall" else 0
    cost = rows * each * (_SAMPLING_STEPS if action == "sample" else 1)
    footprint = 0 if spec.uploads else 16.0 * rows * sizes.features
    return Work(min(cost, QUICK_COST) if rows == 1 else cost, footprint)


def chosen_action(spec: Apply, model: ModelRecord) -> Action:
    if spec.action and spec.action not in model.actions:
        message = f"A saved {model.type} cannot {spec.action}. It offers: {', '.join(model.actions)}."
        raise InvalidInput(message, field="action")
    return spec.action or model.actions[0]


def takes_test_rows(record: DatasetRecord, data: Data) -> bool:
    return bool(record.test_rows and (data.test_rows or not (data.rows or data.per_class)))


def _rows(spec: Apply, model: ModelRecord, lookup: Lookup) -> int:
    """For an upload, a guess from its size."""
    if spec.rows:
        return len(spec.rows)
    if not spec.data:
        upload = spec.uploads.get("file")
        if not upload:
            raise InvalidInput("Send the new rows in this field of the form.", field="file")
        return upload.files if upload.folder else max(1, upload.size // (2 * model.data.features))
    record, sizes, learned = lookup.dataset(spec.data), lookup.sizes(spec.data), model.data
    if spec.data.scale != "auto" or spec.data.binarize:
        field = "data.binarize" if spec.data.binarize else "data.scale"
        raise InvalidInput("The model brings its own scaling. Leave this out.", field=field)
    if spec.data.test_rows and not record.test_rows:
        raise InvalidInput(f"{record.name!r} has no test rows. Use `rows`.", field="data.test_rows")
    adaptable = (record.shape and learned.shape) or (record.columns and learned.columns)
    if spec.action != "decode" and record.features != learned.features and not adaptable:
        raise InvalidInput(
            f"{record.name!r} has {record.features:,} features, and the model learned {learned.features:,}. "
            f"Use rows like those of {learned.name!r}.",
            field="data.name",
        )
    return sizes.test_rows if takes_test_rows(record, spec.data) else sizes.rows
