"""The bounds for unbiased random patterns, with their arguments checked. N is `neurons`."""

import inspect
import math
from collections.abc import Callable
from functools import wraps
from typing import Annotated

from pydantic import Field, ValidationError, validate_call

from attractor.specs.parse import refusal
from attractor_models.bounds import bit_error, capacity, cover, gardner, mean_field

Count = Annotated[int, Field(ge=1)]
Neurons = Annotated[int, Field(ge=2)]
Size = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


def _checked[**Arguments, Answer](formula: Callable[Arguments, Answer]) -> Callable[Arguments, Answer]:
    """Validate a formula's arguments, and name a wrong one even if it was given by position."""
    validated, signature = validate_call(formula), inspect.signature(formula)

    @wraps(formula)
    def answer(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Answer:
        given = signature.bind(*arguments, **keywords).arguments
        try:
            return validated(**given)  # type: ignore[call-arg]
        except ValidationError as error:
            raise ValueError(str(refusal(error.errors(), given))) from None

    return answer


@_checked
def hebb_capacity(neurons: Neurons, every: bool = False) -> float:
    """How many patterns the Hebb rule holds as fixed points: N / (2 ln N) for most, half that for `every`."""
    return capacity.hebb_all_exact(neurons) if every else capacity.hebb_most_exact(neurons)


@_checked
def storkey_capacity(neurons: Neurons) -> float:
    """How many patterns Storkey's rule holds as fixed points: N / sqrt(2 ln N)."""
    return capacity.storkey(neurons)


@_checked
def polynomial_capacity(neurons: Neurons, degree: Annotated[int, Field(ge=2)] = 3) -> float:
    """How many patterns a dense memory of degree n holds: N^(n - 1) / (2 (2n - 3)!! ln N).

    The result is infinity if it is too large for a float.
    """
    logarithm = capacity.log_polynomial(neurons, degree)
    return math.exp(logarithm) if logarithm < 709 else math.inf


@_checked
def exponential_log_capacity(neurons: Neurons, flipped: Annotated[float, Field(ge=0, lt=0.5)] = 0.0) -> float:
    """ln of the most patterns at which one step of an exponential memory repairs this share of flips."""
    return neurons * capacity.exponential_rate(flipped)


@_checked
def softmax_log_capacity(
    dimensions: Neurons,
    beta: Positive = 1.0,
    radius: Positive = 1.0,
    failure: Annotated[float, Field(gt=0, le=1)] = 0.001,
) -> float | None:
    """ln of a lower bound on the capacity for patterns on a sphere of radius `radius` sqrt(d - 1).

    The result is None where the theorem's condition does not hold.
    """
    found = capacity.softmax(dimensions, beta, radius, failure)
    return found.log_patterns if found.base >= found.least_base else None


@_checked
def hebb_bit_error(neurons: Neurons, patterns: Count) -> bit_error.BitError:
    """The exact chances that one step breaks a stored bit (`wrong`) or ties, and the `gaussian` estimate."""
    return bit_error.bit_error(neurons, patterns)


@_checked
def retrieval_overlap(load: Size, temperature: Size = 0.0) -> float:
    """The mean-field overlap of the Hebb rule's retrieval state at a load of P / N, or 0 if it has none."""
    return mean_field.overlap(load, temperature)


@_checked
def critical_load(temperature: Size = 0.0) -> float:
    """The largest load P / N at which the Hebb rule retrieves: 0.138 at zero temperature."""
    return mean_field.critical(temperature)[0]


@_checked
def gardner_load(margin: Size = 0.0) -> float:
    """The largest load P / N that any weights can hold with this margin: 2 at a margin of zero."""
    return gardner.critical_load(margin)


@_checked
def separable_fraction(points: Count, dimensions: Count) -> float:
    """The share of the labellings of points in general position that a plane through the origin gives."""
    return cover.separable_fraction(points, dimensions)
