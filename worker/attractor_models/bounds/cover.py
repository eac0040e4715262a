"""How many labellings of points in general position a plane through the origin can give (Cover 1965)."""

from scipy.special import betainc


def separable_fraction(points: int, dimensions: int) -> float:
    """2^(1 - P) times the sum of binom(P - 1, k) over k < N: the chance of under N heads in P - 1 tosses."""
    return 1.0 if points <= dimensions else float(betainc(points - dimensions, dimensions, 0.5))
