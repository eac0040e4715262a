"""Exact search among stored patterns. Read it from the top down:

patterns    the k best patterns for each cue, or all that come near its best
shortlist   the pairs that a screen cannot rule out, in tiles, on any device
view        scores through a mask as float32 products, which are also the plainest screen
screens     cheaper screens from int8 codes, and `short_screen` for x86 processors without VNNI
formulas    scores as plain products, for what float32 cannot tell apart
direct      shortlists for small searches, from one compiled loop
two_valued  patterns of two values, which `hamming` compares bit by bit on the CPU
"""

from attractor_models.accel.selection import Similarity
from attractor_models.search.patterns import HasSearch, Patterns, Ranking, Scores, search_of
from attractor_models.search.rows import blocks

__all__ = ["HasSearch", "Patterns", "Ranking", "Scores", "Similarity", "blocks", "search_of"]
