"""Learns a code, and measures on test rows what is lost on the way there and back."""

import numpy as np
import torch
from torch import Tensor

from attractor.errors import InvalidInput
from attractor.plan.represent import MOST_BASELINE_SIDE, planned_model
from attractor.plan.work import model_work
from attractor.records.figure import Lines, Series
from attractor.specs.represent import Represent
from attractor_models.building import coder_for
from attractor_models.encoders.pca import PCA
from attractor_models.encoders.rbm import RBM
from attractor_models.preprocessing.coder import Coder
from attractor_models.protocols import Encoder
from attractor_models.registry import build
from attractor_models.run import Run
from attractor_models.trained import Trained, with_gaps
from attractor_worker.data.seen import remember
from attractor_worker.data.selection import Selection
from attractor_worker.data.splits import learning
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.intervals import margin_of_error
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.pictures import Row, part_of, patterns
from attractor_worker.experiments.rbm_result import add_distribution, continued_coder
from attractor_worker.experiments.tables import add_test_rows

_SHORT_CODE = 128
_PICTURES = 10
_POINTS, _COLOURS = 2000, 12


def run(spec: Represent, context: Context) -> Output:
    selection = context.select(spec.data, split=True)
    train, test = selection.train, selection.test
    assert test is not None
    model_work(planned_model(spec, context.lookup), selection.sizes, answers=len(test))
    model = build(spec.model)
    name = model.start_from if isinstance(model, RBM) else None
    parent = context.model(str(name), "model.start_from") if name else None
    with context.timed("data"):
        coder = (
            continued_coder(model, parent, selection)
            if parent
            else coder_for(model, selection.record, train.x, spec.data)
        )
        x, test_x = (
            coder.encode(train.x, context.run.part("train")),
            coder.encode(test.x, context.run.part("test")),
        )
    with context.timed("fit"):
        model.learn(with_gaps(model, x, train.x, coder), learning(train, context.run.part("fit", 0, 0.85)))
    with context.timed("predict"):
        codes, errors = _round_trip(model, test_x, coder, context.run.part("test", 0.85, 0.89))

    error, size = float(errors.mean()), codes.shape[1]
    if not np.isfinite(error):
        raise InvalidInput("The squared error overflows. Scale the features.", field="data.scale")
    baselines = {"mean": float(_errors(test_x, x.mean(0), coder).mean())}
    half = margin_of_error(errors, test.groups)
    shown = test_x[:_PICTURES]
    strips = [
        Row("test rows", coder.unit(shown)),
        Row(spec.model.type, coder.unit(model.decode(codes[:_PICTURES]))),
    ]
    # A wide code of real numbers loses next to nothing, so PCA of that width would say nothing.
    is_short = size <= max(_SHORT_CODE, x.shape[1] / 4)
    if spec.model.type != "pca" and is_short and size <= min(x.shape) <= MOST_BASELINE_SIDE:
        with context.timed("baseline"):
            pca = PCA(components=size)
            pca.learn(x, context.run.part("baseline", 0.89, 0.92))
            baselines["pca"] = float(
                _round_trip(pca, test_x, coder, context.run.part("again", 0.92, 0.93))[1].mean()
            )
        strips.append(Row("pca", coder.unit(pca.decode(pca.encode(shown)))))

    title = "Test rows, rebuilt from their codes" + part_of(len(shown), len(test), "rows")
    rival = "PCA with as many components" if "pca" in baselines else "the mean training row"
    output = Output(
        summary=f"{spec.model.type} codes of {size:,} numbers rebuild a test row with a squared error of "
        f"{error:.4g}, where {rival} has {baselines.get('pca', baselines['mean']):.4g}.",
        metrics={"squared_error": error, "code_size": size, "tested": len(test)},
        intervals={"squared_error": (max(error - half, 0.0), error + half)} if half is not None else {},
        baselines={name: {"squared_error": value} for name, value in baselines.items()},
        notes=list(selection.notes),
        figures={"reconstructions": patterns(title, strips, coder, stacked=True)},
        arrays={"codes": codes.cpu().numpy(), "squared_errors": errors, "test_index": test.index},
        model=Trained(
            spec=spec.model,
            model=model,
            coder=coder,
            rows=len(train),
            classes=selection.classes,
            extras=remember(train),
        ),
    )
    if coder.binarize:
        output.notes.append(
            "The rows were made binary first, and errors are measured against those, from 0 to 1."
        )
    if size > 1 and len(test) > 2:
        output.figures["codes"] = _code_map(codes, selection, is_principal=spec.model.type == "pca")
    output.add_report(model.report(), coder)
    if isinstance(model, RBM):
        add_distribution(output, x, test_x, selection, parent, context, context.run.part("score", 0.93, 1))
    elif error >= baselines["mean"] > 0:
        output.warnings.append(
            f"The codes rebuild a test row no better than the mean training row does, with a squared error "
            f"of {error:.4g} against {baselines['mean']:.4g}. The model has learned nothing that these rows "
            "share."
        )
    scored = {"squared_error": errors, "log_likelihood": output.arrays.get("log_likelihoods")}
    add_test_rows(output, selection, **{name: each for name, each in scored.items() if each is not None})
    return output


def _round_trip(model: Encoder, rows: Tensor, coder: Coder, run: Run) -> tuple[Tensor, np.ndarray]:
    codes, errors = [], []
    parts = rows.split(max(256, 2**20 // rows.shape[1]))
    for turn, part in enumerate(parts):
        run.progress(turn / len(parts), "Encoding the test rows")
        codes.append(model.encode(part))
        errors.append(_errors(part, model.decode(codes[-1]), coder))
    return torch.cat(codes), np.concatenate(errors)


def _errors(rows: Tensor, rebuilt: Tensor, coder: Coder) -> np.ndarray:
    lengths: Tensor = torch.linalg.vector_norm(coder.scaled(rows) - coder.scaled(rebuilt), dim=1)
    return lengths.double().square().cpu().numpy()


def _code_map(codes: Tensor, selection: Selection, *, is_principal: bool) -> Lines:
    """The concept space, seen along the two directions in which the codes vary most."""
    assert selection.test is not None
    step = -(-len(codes) // _POINTS)
    points, labels = codes[::step], selection.test.y
    if not is_principal and codes.shape[1] > 2:
        view = PCA(components=2)
        view.learn(points, Run())
        points = view.encode(points)
    x, y = points[:, :2].T.double().cpu().numpy()
    groups = {"test rows": np.ones(len(x), np.bool_)}
    if labels is not None and len(selection.classes) <= _COLOURS:
        groups = {str(label): labels[::step] == number for number, label in enumerate(selection.classes)}
    series = [
        Series(label=label, x=x[mask].tolist(), y=y[mask].tolist(), style="points")
        for label, mask in groups.items()
        if mask.any()
    ]
    return Lines(
        title="Codes of test rows", x_label="first direction", y_label="second direction", series=series
    )
