"""The rows that an estimator is given. It guesses nothing about them, and refuses what it cannot take."""

import warnings
from typing import Any

import numpy as np
import torch
from scipy.sparse import issparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from attractor.arrays import as_array
from attractor.errors import DataWarning
from attractor.records.dataset import Column, DatasetRecord
from attractor.specs.base import ModelSpec
from attractor.specs.classifiers import SVM, Kernel
from attractor.specs.data import Data
from attractor.specs.memories import Linear, Nearest, Softmax
from attractor.specs.models import Exemplar
from attractor.specs.registry import BUILT_IN
from attractor_models.calls import Refused
from attractor_models.preprocessing import layout
from attractor_models.preprocessing.coder import Coder
from attractor_models.preprocessing.conform import own_scale
from attractor_models.preprocessing.examples import Examples, Log
from attractor_models.protocols import Coding
from attractor_models.run import Array
from attractor_models.trained import Trained

_UNSCALED, _THRESHOLDED = Data(scale="none"), Data(scale="none", binarize="threshold")
_OTHER_UNITS = 50  # Cues with a range so many times wider or narrower than the patterns' are suspect.


def dense(X: Any) -> Any:
    """A tensor, a sparse matrix or a masked array as a plain array. scikit-learn reads the rest."""
    return as_array(X) if isinstance(X, torch.Tensor | np.ma.MaskedArray) or issparse(X) else X


def checked_rows(estimator: Any, X: Any, *, reset: bool, gaps: bool = False) -> Examples:
    """(rows, features) finite numbers. Pictures may come as (rows, height, width), or with 3 channels last.

    `reset` is for `fit`.
    """
    X, shape = dense(X), None
    if isinstance(X, np.ndarray) and X.ndim > 2 and X.shape[3:] in ((), (3,)) and X.size:
        X, shape = X.reshape(len(X), -1), X.shape[1:]
    # scikit-learn's validation takes longer than a small model does, and an ordinary array needs none of it.
    is_ordinary = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf"
    is_ordinary = is_ordinary and "feature_names_in_" not in vars(estimator)
    if is_ordinary and (reset or X.shape[1] == estimator.n_features_in_):
        estimator.n_features_in_ = X.shape[1]
    else:
        try:
            X = validate_data(estimator, X, reset=reset, ensure_all_finite=False)
        except ValueError as error:
            if "could not convert string" not in str(error):
                raise
            raise Refused(
                f"X holds text, and {type(estimator).__name__} takes numbers ({error}). Leave such columns "
                "out, or put a OneHotEncoder in front."
            ) from None
    if X.dtype.kind == "O":
        X = X.astype(np.float64)
    if X.dtype.kind == "f":
        if not -layout.LARGEST <= float(X.min()) <= float(X.max()) <= layout.LARGEST:
            check_array(X, ensure_all_finite="allow-nan" if gaps else True, input_name="X")
            if (largest := max(map(abs, layout.value_range(X)))) > layout.LARGEST:
                raise Refused(
                    f"X holds {largest:g}, and values must be within ±{layout.LARGEST:g}. Scale it."
                )
        X = X.astype(np.float32 if X.itemsize <= 4 else np.float64, copy=False)
    return Examples(name="X", x=X, shape=shape)


def numbered_labels(estimator: Any, y: Any, count: int) -> tuple[Array, Array]:
    """The classes in order, and each row's position among them."""
    if y is None:
        raise Refused(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    y = dense(y)
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuU"):
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        if y.dtype.kind == "f" and (y % 1).any():
            raise Refused(
                "Unknown label type: continuous. y holds real numbers, and regression is not offered. Group "
                "them into a few ranges."
            )
        check_classification_targets(y)
    if len(y) != count:
        raise Refused(f"X and y have inconsistent numbers of samples: {count:,} rows and {len(y):,} labels.")
    classes = np.unique(y)
    if len(classes) < 2:
        raise Refused("A classifier needs at least 2 classes, and y holds 1 class.")
    return classes, np.searchsorted(classes, y)


def fitted_coder(estimator: Any, rows: Examples, spec: ModelSpec, coding: Coding, stores: bool) -> Coder:
    """It scales nothing. It turns two values into a binary model's own, and removes harmless offsets."""
    x, binarize, scale = rows.x, getattr(estimator, "binarize", False), None
    if binarize not in (True, False):
        raise Refused(
            "It should be True or False. For a threshold of your own, pass `X > t`.", field="binarize"
        )
    if binarize or coding != "real":
        scale = _levels(type(estimator).__name__, x, coding, binarize)
    elif rows.shape or stores:
        scale = layout.usual_scale(x, images=bool(rows.shape))
    names = getattr(estimator, "feature_names_in_", None)
    record = DatasetRecord(
        id="unknown",
        name="training rows",
        rows=len(x),
        features=x.shape[1],
        shape=rows.shape,
        columns=None if names is None else [Column(name=name) for name in names],
        header=names is not None,
        scale=scale,
        dtype=x.dtype.type.__name__,
        classes=[],
        counts=[],
        left_out={},
        skipped=[],
        warnings=[],
        notes=[],  # Quicker than pydantic's copies.
        border=0.5,  # Neither light on dark nor the reverse.
    )
    coder = Coder.fit(record, x, _THRESHOLDED if binarize else _UNSCALED, coding)
    if coding == "real" and np.count_nonzero(coder.offset) and not _ignores_origin(spec):
        return coder.uncentred()
    return coder


def _levels(model: str, x: Array, coding: Coding, binarize: bool) -> tuple[float, float]:
    """The values that stand for off and on."""
    low, high = layout.value_range(x)
    if low == high:
        return (0, 1) if 0 <= low <= 1 else (-abs(low), abs(low)) if low < 0 else (0, high)
    are_probabilities = coding != "spin" and low >= 0 and high <= 1
    if binarize or (layout.is_two_valued(x, low, high) and not (are_probabilities and coding == "unit")):
        return low, high
    if not are_probabilities:
        wanted = "two values, such as 0 and 1" + ("" if coding == "spin" else ", or values from 0 to 1")
        raise Refused(
            f"{model} takes rows of {wanted}, and X has other values between {low:g} and {high:g}. "
            "Set `binarize=True`, or choose a model for real values."
        )
    if coding == "bit":
        message = f"{model} is binary, so X was thresholded at 0.5. `grey=True` keeps an RBM's grey levels."
        warnings.warn(message, DataWarning, stacklevel=6)
    return 0, 1


def _ignores_origin(spec: ModelSpec) -> bool:
    """Whether the model is known to be the same after all rows are shifted alike. Dot products are not."""
    match spec:
        case SVM():
            return _is_stationary(spec.kernel, "linear")
        case Softmax() | Nearest():
            return spec.similarity in ("euclidean", "manhattan")
        case Linear():
            return False
        case Exemplar():
            return _ignores_origin(spec.memory)
    return spec.type in BUILT_IN.offers


def _is_stationary(kernel: str | Kernel, *also: str) -> bool:
    """The bias of an SVM absorbs the shift of a linear kernel, unless another kernel multiplies it."""
    if isinstance(kernel, str) or not kernel.terms:
        return (kernel if isinstance(kernel, str) else kernel.type) in ("rbf", *also)
    return all(_is_stationary(term, *(also if kernel.type == "sum" else ())) for term in kernel.terms)


def with_numeric_gamma(fields: Any, gamma: float) -> Any:
    """A spec's fields, with this in place of every `scale`, which would otherwise see the shifted rows."""
    if isinstance(fields, list):
        return [with_numeric_gamma(each, gamma) for each in fields]
    if not isinstance(fields, dict):
        return fields
    return {
        name: gamma if (name, value) == ("gamma", "scale") else with_numeric_gamma(value, gamma)
        for name, value in fields.items()
    }


def check_coding(rows: Examples, coder: Coder, *, zero_is_gap: bool = False) -> None:
    """New rows for a binary model must hold the two values of its training rows, or be probabilities."""
    x, scale = rows.x, coder.record.scale
    assert scale
    strange = (x != scale[0]) & (x != scale[1]) & (x == x)
    if coder.coding != "spin" and scale == (0, 1):
        strange = (x < 0) | (x > 1)
    elif zero_is_gap and scale == (-1, 1) and (x == -1).any():
        strange &= x != 0
    if strange.any():
        raise Refused(
            f"The model learned rows of {scale[0]:g} and {scale[1]:g}, and X holds {float(x[strange][0]):g}. "
            "Give it the same coding, with NaN for an unknown value of a cue, or fit it with `binarize=True`."
        )


def check_units(cues: Examples, trained: Trained, log: Log) -> None:
    """A memory of real values takes any cue, but one in another coding would recall nonsense."""
    coder, (low, high) = trained.coder, layout.value_range(cues.x)

    def fits(least: float, most: float) -> bool:
        return (most - least) / _OTHER_UNITS < high - low < (most - least) * _OTHER_UNITS

    least, most = coder.low.min(), (coder.low + coder.span).max()
    fault = f"The cues run from {low:g} to {high:g}, and the patterns from {least:g} to {most:g}."
    if own_scale(cues, coder.record, log):
        raise Refused(f"{fault} Give the cues in the patterns' own coding.")
    if not low < high or fits(least, most):
        return
    # Small values, such as probabilities, fill only a little of their full scale.
    if trained.patterns is None or not fits(*map(float, trained.patterns.aminmax())):
        log.warn(f"{fault} Are they in the same units?")
