from attractor.errors import InvalidInput
from attractor.plan.lookup import Lookup
from attractor.plan.search import candidates, main_metric, search_grid
from attractor.plan.work import Work, data_footprint, model_work
from attractor.records.base import Label
from attractor.records.dataset import DatasetRecord
from attractor.records.model import ModelRecord
from attractor.specs.base import Sizes, suggest
from attractor.specs.classifiers import MANY_VALUES, MOST_PAIRED_CLASSES, SVM, Perceptron
from attractor.specs.classify import RANKING_METRICS, Classify
from attractor.specs.parse import parse_model

MOST_CLASSES = 2000


def plan(spec: Classify, lookup: Lookup) -> Work:
    return classify_work(spec, lookup.sizes(spec.data, split=True), lookup)


def classify_work(spec: Classify, sizes: Sizes, lookup: Lookup) -> Work:
    """Refuses what cannot run. The worker asks again once it has counted the selected rows of each class."""
    _check_classes(spec, sizes)
    if not spec.folds:
        return _one_fit(spec, sizes, lookup)
    fold = fold_sizes(sizes, spec.folds)
    total = Work()
    choices = candidates(spec, search_grid(spec, main_metric(spec, sizes), fold))
    for candidate in choices:
        try:
            work = _one_fit(candidate.spec, fold, lookup)
        except InvalidInput as error:
            raise candidate.refusal(error) from None
        # A fold is prepared while the last one's rows, and some of what it freed, are still held.
        footprint = 1.5 * work.footprint + 2 * data_footprint(sizes, sizes.rows)
        total += Work(work.cost * spec.folds, footprint, work.gpu)
    return total + _one_fit(choices[-1].spec, sizes, lookup)


def fold_sizes(sizes: Sizes, folds: int) -> Sizes:
    held = -(-sizes.rows // folds)
    return sizes.model_copy(update={"rows": sizes.rows - held, "test_rows": held, "counts": None})


def _check_classes(spec: Classify, sizes: Sizes) -> None:
    if not sizes.classes:
        message = (
            f"{spec.data.name!r} has no labels to learn. Add it with `label` or `labels`, or use `represent`."
        )
        raise InvalidInput(message, field="data.name")
    counts = sizes.counts or [sizes.rows] * len(sizes.classes)
    present = [(count, label) for count, label in zip(counts, sizes.classes, strict=True) if count]
    if len(present) < 2 or sizes.rows < 2:
        raise InvalidInput(
            f"A classifier needs at least 2 classes, and the {sizes.rows:,} training rows hold 1. "
            "Select more rows or classes.",
            field="data",
        )
    if _is_measurement([label for _, label in present], sizes, spec):
        raise InvalidInput(
            f"The label is a number that takes {len(present):,} different values, as a measurement does, and "
            "regression is not offered. Group the values into a few ranges, or name another label column.",
            field="data",
        )
    if len(present) > MOST_CLASSES:
        raise InvalidInput(
            f"It has {len(present):,} classes, and the limit is {MOST_CLASSES:,}. Check that the label "
            "column holds classes and not measurements, since regression is not offered.",
            field="data",
        )
    if sizes.counts and len(present) > 2:
        if spec.metric in RANKING_METRICS:
            message = f"`{spec.metric}` is for two classes, and the rows hold {len(present):,}."
            raise InvalidInput(f"{message} Use `balanced_accuracy` or `macro_f1`.", field="metric")
        if spec.threshold or spec.positive is not None:
            raise InvalidInput(
                f"This is for two classes, and the rows hold {len(present):,}. Choose two in `data.classes`.",
                field="threshold" if spec.threshold else "positive",
            )
    positive_class(spec, [label for _, label in present])
    count, label = min(present, key=lambda entry: entry[0])
    if spec.folds and count < spec.folds:
        whose = f"Class {label!r} has" if sizes.counts else "There are"
        raise InvalidInput(
            f"{whose} {count} training rows, fewer than the {spec.folds} folds. Use fewer folds or more "
            "rows, or leave small classes out with `data.classes`.",
            field="folds",
        )


def _is_measurement(labels: list[Label], sizes: Sizes, spec: Classify) -> bool:
    """Whether the labels are a quantity rather than classes. Integers are only if they are very many."""
    if len(labels) <= MANY_VALUES or not all(type(label) in (int, float) for label in labels):
        return False
    if any(isinstance(label, float) and not label.is_integer() for label in labels):
        return True
    most = MOST_PAIRED_CLASSES if isinstance(spec.model, SVM | Perceptron) else MOST_CLASSES
    return len(labels) > max(most, sizes.rows / 5) and not sizes.shape


def positive_class(spec: Classify, classes: list[Label]) -> int | None:
    """The position of the spec's `positive` class. It also matches as text, so `3` finds "3"."""
    if spec.positive is None:
        return None
    names, wanted = [str(label) for label in classes], str(spec.positive)
    if spec.positive in classes:
        return classes.index(spec.positive)
    if wanted not in names:
        message = f"The training rows have no class {wanted[:80]!r}. {suggest(wanted, names)}"
        raise InvalidInput(message, field="positive")
    return names.index(wanted)


def _one_fit(spec: Classify, sizes: Sizes, lookup: Lookup) -> Work:
    work, record, encoder = Work(), lookup.dataset(spec.data), None
    if isinstance(spec.features, str):
        saved = lookup.model(spec.features, "features")
        if "encode" not in saved.actions:
            message = (
                f"{spec.features!r} is of type {saved.type}, which does not encode. Name a saved encoder."
            )
            raise InvalidInput(message, field="features")
        check_layout(saved, record, "features")
        encoder = parse_model(saved.spec)
    elif spec.features:
        encoder = spec.features
        work = model_work(spec.features, sizes, answers=sizes.rows + sizes.test_rows, field="features")
    if parent := spec.model.borrows_from():
        saved = lookup.model(parent, "model.start_from")
        if spec.features or saved.features:
            message = "Layers cannot be borrowed across `features`. Use `start_from` or `features`, not both."
            raise InvalidInput(message, field="model.start_from")
        check_layout(saved, record, "model.start_from")
    fit = model_work(spec.model, sizes, answers=sizes.test_rows)
    if encoder:  # The classifier sees codes, which lie beside the rows.
        rows = sizes.rows + sizes.test_rows
        coded = sizes.model_copy(update={"features": encoder.code_size(sizes), "value_bytes": 2})
        beside = data_footprint(coded, rows) + spec.model.footprint(coded)
        fit = Work(fit.cost, data_footprint(sizes, rows) + beside, fit.gpu)
    return work + fit


def check_layout(saved: ModelRecord, record: DatasetRecord, field: str) -> None:
    """A saved model brings its own scaling, so new rows must be laid out as its training rows were."""
    for what, attribute in (
        ("number of features", "features"),
        ("columns", "columns"),
        ("full scale", "scale"),
    ):
        if getattr(saved.data, attribute) != getattr(record, attribute):
            raise InvalidInput(
                f"It was trained on {saved.data.name!r}, which differs from {record.name!r} in its {what}. "
                "Train one on data of this layout.",
                field=field,
            )
