"""A scan lies a little off the stored picture, and a memory has no notion of position."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from attractor_models.accel.products import product
from attractor_models.preprocessing.examples import Log
from attractor_models.preprocessing.words import counted
from attractor_models.restoration.matcher import Matcher, Matches
from attractor_models.run import Cues, Run

_SIDE_A_PIXEL, _FURTHEST = 24, 4  # A picture may move one pixel for so many of its side, up to so many.
_MOST_TERMS = 1e9  # For one picture.


def align(cues: Cues, matches: Matches, matcher: Matcher, log: Log, run: Run) -> tuple[Cues, Matches]:
    """Moves each picture that then matches a pattern at under half the distance.

    Among so many moves one always fits somewhat better, so a small gain shows nothing.
    """
    coder, patterns, shape = matcher.coder, matcher.patterns, matcher.coder.record.shape
    assert shape
    reach = min(min(shape[:2]) // _SIDE_A_PIXEL, _FURTHEST)
    if not reach or (2 * reach + 1) ** 2 * patterns.numel() > _MOST_TERMS:
        return cues, matches
    memories, (off, on) = coder.unit(patterns), coder.levels(patterns.device)
    squares = memories.square()
    ink = coder.unit(coder.filled(cues))
    hidden = torch.zeros_like(ink) if cues.known is None else (~cues.known).float()
    moved = torch.zeros(len(ink), dtype=torch.bool, device=ink.device)
    whole = squares.sum(1)
    for row in range(len(ink)):
        run.progress(0.9 * row / len(ink), "Aligning")
        # |q - x|^2 on the known values, for every move and pattern. Ink that slides off still counts.
        inks = _moves(ink[row], shape, reach)
        distances = ink[row].square().sum() - 2 * product(inks, memories) + whole
        holes = _moves(hidden[row], shape, reach) if hidden[row].any() else None
        if holes is not None:
            distances -= product(holes, squares)
        least = distances.amin(1)
        best = int(least.argmin())
        if least[best].clamp(min=0) + 0.5 < least[len(least) // 2] / 2:  # Half a pixel is rounding.
            moved[row], ink[row] = True, inks[best]
            hidden[row] = 0 if holes is None else holes[best]
    if not moved.any():
        return cues, matches
    known = hidden[moved] == 0
    values = torch.addcmul(off, ink[moved], on - off) * known
    found = matcher.match(Cues(values, known), run.part("match", 0.9, 1))
    rows, matched = moved.nonzero()[:, 0], found.matched
    which = (rows[matched],)
    if count := int(matched.sum()):
        log.note(f"{counted(count, 'picture')} fitted far better once moved by a few pixels.")
    now_known = None if cues.known is None else cues.known.index_put(which, known[matched])
    aligned = Cues(cues.values.index_put(which, values[matched]), now_known)
    return aligned, matches.updated(rows, found)


def _moves(picture: Tensor, shape: tuple[int, ...], reach: int) -> Tensor:
    """(N,) to ((2 reach + 1)^2, N), with zeros coming in at the edges. The middle row is unmoved."""
    framed = pad(picture.view(*shape[:2], -1), (0, 0, *(reach,) * 4))
    return framed.unfold(0, shape[0], 1).unfold(1, shape[1], 1).movedim(2, 4).reshape(-1, len(picture))
