"""Rows in the user's own units to a model's coding, and back. Fitted on training rows alone."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from attractor.records.dataset import DatasetRecord
from attractor.specs.data import Data
from attractor_models.accel import tuning
from attractor_models.accel.loop_cache import loop
from attractor_models.accel.threads import parallel_map, shares, slices
from attractor_models.preprocessing.framing.learning import learn
from attractor_models.protocols import Coding
from attractor_models.run import Array, Cues, Run, State, take

_BINARIZE = (None, "threshold", "sample")
_BLOCK = 2**18  # Values converted at a time: they stay in the cache, and float64 copies stay small.
_SAMPLED = 2000
_FAR = 2**10  # Spreads from zero, past which float32 starts to blur a column's values.


@dataclass(frozen=True)
class Coder:
    """Fills gaps, gives each category its own input, binarises and scales.

    All vectors are float64, with one entry for each of the model's inputs.
    """

    record: DatasetRecord
    coding: Coding
    binarize: str | None
    source: Array  # The column that each input comes from.
    category: Array  # The category that it stands for, or -1 for a number.
    fill: Array  # What a gap becomes.
    low: Array  # Full scale runs from low to low + span.
    span: Array
    offset: Array  # Scaled = (value - offset) / factor.
    factor: Array

    @classmethod
    def fit(cls, record: DatasetRecord, x: Array, data: Data, coding: Coding) -> "Coder":
        if record.shape:
            record = record.model_copy(update={"framing": learn(record, x)})
        source, category = _inputs(record, x)
        standard = data.scale == "standard" or (data.scale == "auto" and not record.has_pixels)
        if standard or record.scale is None or x.dtype != np.uint8:
            mean, deviation, low, high = _moments(x, source, category)
        else:
            mean, (deviation, low, high) = _byte_sums(x) / max(len(x), 1), np.ones((3, len(source)))
        if record.scale:
            low[:], high[:] = record.scale
        span, is_far = _full_scales(low, high, category)
        if coding != "real" or (data.scale == "auto" and not standard):
            offset, factor = low, span
        elif standard:  # A category's input stays 0 or 1: standardising would blow up a rare one.
            offset, factor = np.where(category < 0, mean, 0), np.where(category < 0, deviation, 1)
        else:  # Units stay, and so do distances.
            offset, factor = _far_centres(x, source, is_far.nonzero()[0]), np.ones(len(source))
        binarize = data.binarize or ("threshold" if coding in ("spin", "bit") else None)
        return cls(record, coding, binarize, source, category, mean, low, span, offset, factor)

    @property
    def width(self) -> int:
        return len(self.source)

    def encode(self, x: Array, run: Run) -> Tensor:
        """(rows, features) as stored to (rows, width) float32 in the coding, on the run's device."""
        assert x.shape[1] == self.record.features  # The compiled loop trusts it.
        if run.device.type != "cpu" and x.dtype == np.uint8 and len(x) > 256 and self._codes_each_value_alone:
            return self._encode_bytes(x, run)
        coded = np.empty((len(x), self.width), np.float32)
        draws = np.random.default_rng(run.seed) if self.binarize == "sample" else None
        step = max(1, _BLOCK // self.width)

        def code(share: slice) -> None:
            rows, out = x[share], coded[share]
            for start in range(0, len(rows), step):
                values = _expand(rows[start : start + step], self.source, self.category)
                if self.binarize:
                    self._binarize(values, out[start : start + step], draws)
                else:
                    self._scale(values, out[start : start + step])

        if draws or len(x) <= step:  # Draws must come in order.
            code(slice(None))
        else:
            parallel_map(code, shares(len(x), 2 * step))
        return torch.from_numpy(coded).to(run.device)

    @property
    def _codes_each_value_alone(self) -> bool:
        return (
            self.binarize != "sample"
            and not _has_categories(self.category)
            and self.width == self.record.features
        )

    def _encode_bytes(self, x: Array, run: Run) -> Tensor:
        """Bytes are a quarter of the traffic. On the device, each is looked up in its column's codes."""
        codes = self.encode(np.arange(256, dtype=np.uint8).repeat(self.width).reshape(256, -1), run)
        rows, coded = torch.tensor(x, device=run.device), codes.new_empty(x.shape)
        for part in slices(len(x), max(1, tuning.DEVICE_VALUES // 4 // self.width)):
            torch.gather(codes, 0, rows[part].long(), out=coded[part])
        return coded

    def _scale(self, values: Array, out: Array) -> None:
        if values.dtype.kind == "f":
            _scale_floats(_as_floats(values), self.fill, self.offset, self.factor, out)
        else:
            np.subtract(values, _beside(values, self.offset), out=out, casting="same_kind")
            out /= self.factor.astype(np.float32)
        if self.coding == "unit":
            np.clip(out, 0, 1, out=out)

    def _binarize(self, values: Array, out: Array, draws: np.random.Generator | None) -> None:
        if values.dtype.kind == "f" and np.isnan(values).any():
            values = np.where(np.isnan(values), self.fill, values)
        low, span = _beside(values, self.low), _beside(values, self.span)
        if draws or (span < 0).any():
            is_on = (values - low) / span > (draws.random(values.shape, np.float32) if draws else 0.5)
        else:
            is_on = values > low + span / 2
        off, on = self._levels
        np.multiply(is_on, on - off, out=out)
        out += off

    @cached_property
    def _levels(self) -> tuple[Array, Array]:
        ends = np.stack([self.low, self.low + self.span])
        coded = ((ends - self.offset) / self.factor).astype(np.float32)
        off, on = 2 * coded - 1 if self.coding == "spin" else coded
        return off, on

    def levels(self, device: torch.device) -> tuple[Tensor, Tensor]:
        """Background and full ink in the coding, each (width,)."""
        off, on = self._levels
        return torch.tensor(off, device=device), torch.tensor(on, device=device)

    def unit(self, coded: Tensor) -> Tensor:
        """Coded values as shares of full scale."""
        off, on = self.levels(coded.device)
        return (coded - off) / (on - off)

    def scaled(self, coded: Tensor) -> Tensor:
        """Coded values in the units that errors are reported in."""
        return (coded + 1) / 2 if self.coding == "spin" else coded

    def decode(self, coded: Tensor) -> Array:
        """Coded rows as (rows, features) in the user's own units.

        Patterns that are all background or full ink come back in the user's own number type.
        """
        if self.record.scale and self.width == self.record.features:
            array, (off, on) = coded.cpu().numpy(), self._levels
            is_on = array == on
            if (is_on | (array == off)).all():
                low, high = np.array(self.record.scale).astype(self.record.dtype)
                if low.dtype.kind not in "iu":
                    return np.asarray(np.where(is_on, high, low))
                with np.errstate(over="ignore"):  # Wrapping arithmetic lands on the right value.
                    return np.asarray(is_on.view(np.uint8).astype(low.dtype) * (high - low) + low)
        is_narrow = self.record.has_pixels and (np.abs(self.offset) <= _FAR * np.abs(self.span)).all()
        dtype = np.float32 if is_narrow else np.float64
        values: Array = self.scaled(coded).cpu().numpy() * self.factor.astype(dtype)
        values += self.offset.astype(dtype)
        if not _has_categories(self.category):
            return values
        columns = np.full((len(values), self.record.features), np.nan)
        for column in np.unique(self.source):
            inputs = np.flatnonzero(self.source == column)
            is_number = self.category[inputs[0]] < 0
            shares = values[:, inputs]
            # A binary model may set no category, or several. It has then not named one.
            is_named = (shares > 0).sum(1) == 1 if self.coding in ("spin", "bit") else shares.any(1)
            best = np.where(is_named, self.category[inputs][shares.argmax(1)], np.nan)
            columns[:, column] = values[:, inputs[0]] if is_number else best
        return columns

    def in_own_units(self, coded: Tensor, known: Tensor | None = None) -> Array:
        """As `decode`, with background where not `known`, and whole grey levels in the user's type."""
        cues = Cues(coded, known)
        parts = (
            self.filled(take(cues, part))
            for part in slices(max(1, len(coded)), max(1, 2 * _BLOCK // self.width))
        )
        return np.concatenate([self._whole(self.decode(part)) for part in parts])

    def as_written(self, coded: Tensor) -> Array:
        """As `in_own_units`. A table's numbers lose the digits that are only float32's rounding."""
        x = self.in_own_units(coded)
        if x.dtype.kind != "f" or self.record.scale:
            return x
        first_inputs = np.unique(self.source, return_index=True)[1]
        sizes = np.maximum(self.span, np.abs(self.fill - self.offset))[first_inputs]
        steps = 10.0 ** (5 - np.floor(np.log10(sizes)))
        rounded: Array = (x * steps).round() / steps
        return rounded

    def filled(self, cues: Cues) -> Tensor:
        """The cues with background wherever a value is unknown."""
        if cues.known is None:
            return cues.values
        gaps = ~(cues.known[:1] if cues.known.stride(0) == 0 else cues.known)
        return cues.values + gaps * self.levels(gaps.device)[0]

    def _whole(self, values: Array) -> Array:
        dtype = np.dtype(self.record.dtype)
        if values.dtype.kind != "f" or dtype.kind not in "iu" or not self.record.scale:
            return values
        whole, limits = values.round(), np.iinfo(dtype)
        fits = limits.min <= whole.min() and whole.max() <= limits.max
        return whole.astype(dtype) if fits and np.abs(values - whole).max() < 1e-3 else values

    def uncentred(self) -> "Coder":
        return replace(self, offset=np.zeros_like(self.offset))

    def state(self) -> State:
        vectors = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        state = {name: torch.tensor(vector) for name, vector in vectors.items()}
        return state | {"binarize": torch.tensor(_BINARIZE.index(self.binarize))}

    @classmethod
    def restore(cls, record: DatasetRecord, coding: Coding, state: State) -> "Coder":
        vectors = {name: value.cpu().numpy() for name, value in state.items() if name != "binarize"}
        return cls(record, coding, _BINARIZE[int(state["binarize"])], **vectors)


def _beside(values: Array, vector: Array) -> Array:
    """float32 holds bytes exactly. Wider types are shifted in float64, or large values lose their detail."""
    return vector.astype(np.float32) if values.itemsize == 1 else vector


def _far_centres(x: Array, source: Array, large: Array) -> Array:
    """The median of each `large` input that lies too far from zero for float32, and 0 for the others.

    The spread is that of the middle 80% of the values, so that a few stray zeros change nothing.
    """
    centres = np.zeros(len(source))
    if len(large):
        values = np.sort(x[:: -(-len(x) // _SAMPLED), source[large]].astype(np.float64), 0)  # Gaps come last.
        last = np.maximum((~np.isnan(values)).sum(0) - 1, 0)
        low, middle, high = np.take_along_axis(values, np.outer([0.1, 0.5, 0.9], last).round().astype(int), 0)
        # A constant is exact in float32 unless it is huge.
        centres[large] = np.where(
            np.abs(middle) > np.where(high > low, _FAR * (high - low), 2**23), middle, 0
        )
    return centres


def _inputs(record: DatasetRecord, x: Array) -> tuple[Array, Array]:
    """One input for each number, and one for each category that the training rows have."""
    if not any(column.categories for column in record.columns or ()):
        return np.arange(record.features), np.full(record.features, -1)
    inputs = []
    for position, column in enumerate(record.columns or ()):
        if column.categories:
            seen = np.unique(x[:, position])
            inputs += [(position, int(code)) for code in seen[seen >= 0]] or [(position, 0)]
        else:
            inputs.append((position, -1))
    source, category = np.array(inputs).T
    return source.copy(), category.copy()


def _expand(x: Array, source: Array, category: Array) -> Array:
    """A category that training did not have sets none of its column's inputs."""
    if not _has_categories(category):
        return x
    values = x[:, source].astype(np.float64)
    return np.where((category < 0) | np.isnan(values), values, values == category)


def _moments(x: Array, source: Array, category: Array) -> tuple[Array, Array, Array, Array]:
    """Each input's mean, deviation, least and greatest value, skipping gaps."""
    sums, step = np.zeros((6, len(source))), max(1, _BLOCK // len(source))
    for start in range(0, len(x), step):
        _add_rows(_as_floats(_expand(x[start : start + step], source, category)), sums)
    return _from_sums(sums, max(len(x), 1))


def _as_floats(values: Array) -> Array:
    return np.ascontiguousarray(values, np.float32 if values.dtype == np.float32 else np.float64)


# On a few hundred rows, each call of NumPy costs as much as the work itself. These loops replace dozens.


@loop()
def _has_categories(category: Array) -> bool:
    return bool(category.max() >= 0)


@loop()
def _full_scales(low: Array, high: Array, category: Array) -> tuple[Array, Array]:
    """Each input's span, and whether it may be far from zero. A category's `low` becomes 0."""
    span, is_far = np.ones(len(low)), np.zeros(len(low), np.bool_)
    for j in range(len(low)):
        if category[j] >= 0:
            low[j] = 0
        else:
            if high[j] != low[j]:
                span[j] = high[j] - low[j]
            is_far[j] = max(abs(low[j]), abs(high[j])) > min(255.0, _FAR * abs(span[j]))
    return span, is_far


@loop(error_model="numpy")
def _scale_floats(values: Array, fill: Array, offset: Array, factor: Array, out: Array) -> None:
    for i in range(len(values)):
        for j in range(len(fill)):
            value, usual = np.float64(values[i, j]), fill[j]
            out[i, j] = np.float32((usual if np.isnan(value) else value) - offset[j]) / np.float32(factor[j])


@loop()
def _byte_sums(x: Array) -> Array:
    """Each column's sum. Narrow partial sums make it several times quicker than `_moments`."""
    totals = np.zeros(x.shape[1])
    for start in range(0, len(x), 256):
        sums = np.zeros(x.shape[1], np.uint16)
        for i in range(start, min(start + 256, len(x))):
            for j in range(len(sums)):
                sums[j] += x[i, j]
        totals += sums
    return totals


@loop()
def _add_rows(values: Array, sums: Array) -> None:
    """Adds to each column's count, and to its sum and sum of squares about a `centre`. Widens its range."""
    count, total, squares, centre, low, high = sums[0], sums[1], sums[2], sums[3], sums[4], sums[5]
    for j in range(len(count)):
        if not count[j]:
            low[j], high[j] = np.inf, -np.inf
    for i in range(len(values)):
        for j in range(len(low)):
            value, least, most = values[i, j], low[j], high[j]
            low[j], high[j] = value if value < least else least, value if value > most else most
    for j in range(len(count)):
        if not count[j]:
            centre[j] = low[j]  # Sums about a real value do not cancel.
    for i in range(len(values)):
        for j in range(len(centre)):
            step = values[i, j] - centre[j]
            known, step = (0.0, 0.0) if np.isnan(step) else (1.0, step)
            count[j] += known
            total[j] += step
            squares[j] += step * step


@loop()
def _from_sums(sums: Array, rows: int) -> tuple[Array, Array, Array, Array]:
    """A gap counts as a value at the mean. A column of gaps alone is a column of zeros."""
    found = np.zeros((4, sums.shape[1]))
    for j in range(sums.shape[1]):
        found[1, j] = 1
        count = sums[0, j]
        if count:
            shift = sums[1, j] / count
            found[0, j], found[2, j], found[3, j] = sums[3, j] + shift, sums[4, j], sums[5, j]
            variance = sums[2, j] / rows - shift**2 * count / rows
            if variance > 0:
                found[1, j] = np.sqrt(variance)
    return found[0], found[1], found[2], found[3]
