from typing import Any, NamedTuple

MOST_BEST = 10**7  # The limit on the number of cues times k.


class Best(NamedTuple):
    """The stored patterns that are most like each cue. Each is an array of (cues, k), with the best first.

    scores: by the memory's similarity. rows: their row numbers. ids: your ids, or else the names of their
    files, or else their row numbers.
    """

    scores: Any
    rows: Any
    ids: Any
