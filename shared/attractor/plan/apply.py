from attractor.errors import InvalidInput
from attractor.plan.lookup import Lookup, trained_sizes
from attractor.plan.recall import check_damage
from attractor.plan.sizes import value_bytes
from attractor.plan.work import QUICK_COST, Work
from attractor.records.dataset import DatasetRecord
from attractor.records.model import ModelRecord
from attractor.specs.apply import Apply
from attractor.specs.base import MemorySpec, ModelSpec
from attractor.specs.data import Data
from attractor.specs.parse import parse_model
from attractor.specs.registry import suits_gpu

PREDICTED_VALUES, PREDICTED_ROWS = 2**26, 2**18  # The most that are coded at a time.
FOR_EACH_CLASS = "scores", "probabilities"  # These read their rows as `predict` does.
CLASS_BYTES = 24  # For a row's score of one class, as it is gathered and stored.
_SAMPLING_STEPS = 30  # A sample costs about as much as this many recalls.


def plan(spec: Apply, lookup: Lookup) -> Work:
    model = lookup.model(spec.model)
    if spec.action == "weights":
        return _weights_work(model)
    action, sizes = chosen_action(spec, model), trained_sizes(model)
    if spec.damage and action not in ("recall", "search", "replay"):
        raise InvalidInput("Only `recall` takes this. Leave it out.", field="damage")
    if spec.k and action not in ("recall", "search"):
        raise InvalidInput("Only `search` and `recall` take this. Leave it out.", field="k")
    if "targets" in spec.uploads and action != "add":
        raise InvalidInput("Only `add` takes this. Leave it out.", field="targets")
    if spec.damage:
        check_damage(spec.damage, sizes)
    rows = spec.count if action == "sample" else _rows(spec, model, lookup) if spec.has_rows else 1
    parts: list[ModelSpec] = [parse_model(part) for part in (model.spec, model.features) if part]
    each = sum(part.answer_cost(sizes) for part in parts) + 100 * sizes.features
    each += 6 * sizes.rows * sizes.features if action == "recall" else 0
    repeats = {"sample": _SAMPLING_STEPS, "replay": spec.length or sizes.rows}.get(action, 1)
    cost = rows * each * repeats
    needed = 0 if spec.rows else _planned_footprint(spec, model, action, rows, lookup)
    if spec.action in FOR_EACH_CLASS and not spec.uploads:
        needed += CLASS_BYTES * rows * len(model.classes)
    if action in ("add", "forget"):
        memory = parts[0]
        assert isinstance(memory, MemorySpec)
        after = sizes.model_copy(update={"rows": sizes.rows + rows})
        retrains = memory.must_retrain(forgets=action == "forget")
        cost = 100.0 * after.rows * after.features + retrains * memory.training_cost(after)
        return Work(cost, needed + retrains * memory.footprint(after), retrains and suits_gpu(memory))
    return Work(
        min(cost, QUICK_COST) if rows == 1 and action != "replay" else cost,
        needed,
        all(map(suits_gpu, parts)),
    )


def _weights_work(model: ModelRecord) -> Work:
    """A Hopfield network may hold only the factors of its matrix, and must multiply them out."""
    matrix = float(model.data.width) ** 2 * (model.type in ("hopfield", "linear"))
    needed = 3 * footprint(model, "predict", 0, 0) + 16 * matrix
    return Work(2 * model.rows * matrix + 10 * needed, needed, gpu=False)


def footprint(model: ModelRecord, action: str, rows: int, stored: float) -> float:
    """The bytes that an action needs, on so many rows that take `stored` bytes as they were read."""
    sizes, spec = trained_sizes(model), parse_model(model.spec)
    sizes.value_bytes = value_bytes(model.data)
    loaded, encoder = 0.0, parse_model(model.features) if model.features else None
    if encoder:
        loaded = encoder.saved_footprint(sizes)
    inputs = sizes.model_copy(update={"features": encoder.code_size(sizes)}) if encoder else sizes
    loaded += spec.saved_footprint(inputs)
    patterns = (12.0 if model.data.has_pixels else 28.0) * sizes.features  # Coded, and in the user's units.
    if action == "predict":
        answers = 6.0 * min(rows, max(1, PREDICTED_VALUES // sizes.features), PREDICTED_ROWS) * sizes.features
        answers += 32.0 * rows + min(CLASS_BYTES * rows * len(model.classes), 2 * PREDICTED_VALUES)
    elif action == "score_samples":
        answers = rows * (10.0 * sizes.features + 100)
    elif action in ("add", "forget"):
        answers = 4.0 * (2 * sizes.rows + 2 * rows) * sizes.features
    elif action in ("recall", "search", "replay"):
        answers = rows * (spec.cue_footprint(sizes) + 2 * patterns + 500)
    else:
        codes = 4.0 * spec.code_size(sizes)
        answers = rows * {"encode": codes, "decode": patterns + 2 * codes, "sample": patterns}[action]
    return loaded + 1.5 * stored + 48 * rows + answers


def _planned_footprint(spec: Apply, model: ModelRecord, action: str, rows: int, lookup: Lookup) -> float:
    """The footprint, with a low guess at an upload's rows so that a guess never refuses a job.

    The worker checks again once it has read them.
    """
    if upload := spec.uploads.get("file"):
        fewest = upload.files if upload.folder else upload.size // (16 * model.data.features)
        return footprint(model, action, fewest, upload.size)
    record = lookup.dataset(spec.data) if spec.data else None
    return footprint(model, action, rows, rows * value_bytes(record) * record.width if record else 0)


def chosen_action(spec: Apply, model: ModelRecord) -> str:
    assert spec.action != "weights", "Every model has those."
    offered = [*model.actions, *("search", "add", "forget") * ("recall" in model.actions)]
    offered += ["score_samples"] * (model.type == "rbm")
    offered += ["replay"] * (model.association == "sequence")
    offered += FOR_EACH_CLASS * ("predict" in model.actions)
    if spec.action and spec.action not in offered:
        what = f"{model.type} that holds no sequence" if spec.action == "replay" else model.type
        message = f"A saved {what} cannot {spec.action}. It offers: {', '.join(offered)}."
        raise InvalidInput(message, field="action")
    return "predict" if spec.action in FOR_EACH_CLASS else spec.action or model.actions[0]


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
        raise InvalidInput("The model applies its own scaling. Leave this out.", field=field)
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
