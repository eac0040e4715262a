"""Exact search among stored patterns."""

from attractor_models.search.patterns import Patterns, Scores, search_of
from attractor_models.search.rows import blocks
from attractor_models.search.view import Similarity

__all__ = ["Patterns", "Scores", "Similarity", "blocks", "search_of"]
