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
from attractor_models.preprocessing.column_statistics import (
    BLOCK,
    FAR,
    as_floats,
    byte_sums,
    expand,
    far_centres,
    full_scales,
    has_categories,
    inputs_of,
    moments,
)
from attractor_models.preprocessing.framing.learning import learn
from attractor_models.protocols import Coding
from attractor_models.run import Array, Cues, Run, State, take

_BINARIZE = (None, "threshold", "sample")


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
        source, category = inputs_of(record, x)
        standard = data.scale == "standard" or (data.scale == "auto" and not record.has_pixels)
        if standard or record.scale is None or x.dtype != np.uint8:
            mean, deviation, low, high = moments(x, source, category)
        else:
            mean, (deviation, low, high) = byte_sums(x) / max(len(x), 1), np.ones((3, len(source)))
        if record.scale:
            low[:], high[:] = record.scale
        span, is_far = full_scales(low, high, category)
        if coding != "real" or (data.scale == "auto" and not standard):
            offset, factor = low, span
        elif standard:  # A category's input stays 0 or 1: standardising would blow up a rare one.
            offset, factor = np.where(category < 0, mean, 0), np.where(category < 0, deviation, 1)
        else:  # Units stay, and so do distances.
            offset, factor = far_centres(x, source, is_far.nonzero()[0]), np.ones(len(source))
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
        step = max(1, BLOCK // self.width)

        def code(share: slice) -> None:
            rows, out = x[share], coded[share]
            for start in range(0, len(rows), step):
                values = expand(rows[start : start + step], self.source, self.category)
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
            and not has_categories(self.category)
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
            _scale_floats(as_floats(values), self.fill, self.offset, self.factor, out)
        else:
            np.subtract(values, _beside(values, self.offset), out=out, casting="same_kind")
            out /= self.factor.astype(np.float32)
        if self.coding == "unit":
            np.clip(out, 0, 1, out=out)

    def _binarize(self, values: Array, out: Array, draws: np.random.Generator | None) -> None:
        if values.dtype.kind == "f" and np.isnan(values).any():
            values = np.where(np.isnan(values), self.fill, values)
        low, span = _beside(values, self.low), _beside(values, self.span)
        off, on = self._levels
        if draws or (span < 0).any():
            is_on = (values - low) / span > (draws.random(values.shape, np.float32) if draws else 0.5)
            np.multiply(is_on, on - off, out=out)
            out += off
        else:
            _threshold(
                values if values.dtype == np.uint8 else as_floats(values), low + span / 2, off, on, out
            )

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
        is_narrow = self.record.has_pixels and (np.abs(self.offset) <= FAR * np.abs(self.span)).all()
        dtype = np.float32 if is_narrow else np.float64
        values: Array = self.scaled(coded).cpu().numpy() * self.factor.astype(dtype)
        values += self.offset.astype(dtype)
        if not has_categories(self.category):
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
            for part in slices(max(1, len(coded)), max(1, 2 * BLOCK // self.width))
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


@loop(error_model="numpy")
def _scale_floats(values: Array, fill: Array, offset: Array, factor: Array, out: Array) -> None:
    for i in range(len(values)):
        for j in range(len(fill)):
            value, usual = np.float64(values[i, j]), fill[j]
            out[i, j] = np.float32((usual if np.isnan(value) else value) - offset[j]) / np.float32(factor[j])


@loop()
def _threshold(values: Array, middle: Array, off: Array, on: Array, out: Array) -> None:
    for i in range(len(values)):
        for j in range(len(middle)):
            low, high = off[j], on[j]
            out[i, j] = high if values[i, j] > middle[j] else low
