"""A memory has no notion of position or size, so each cue gets the framing that best fits a pattern."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from attractor_models.accel.products import product
from attractor_models.preprocessing.comparison import TOLERANCE
from attractor_models.preprocessing.examples import Examples, Log
from attractor_models.preprocessing.framing.candidates import Candidate
from attractor_models.preprocessing.layout import dark_to_light
from attractor_models.preprocessing.pictures import Picture
from attractor_models.restoration.matcher import Matcher
from attractor_models.restoration.occlusion import mark_occlusions
from attractor_models.run import Array, Cues, Run

MOST_VALUES = 2**25  # Of the stored patterns. Each candidate is compared with them all.
_SIDE_A_PIXEL, _FURTHEST = 24, 4  # A picture may move one pixel for so many of its side, up to so many.
_SIDE_A_PIXEL_MASKED = 8  # A masked picture cannot be centred by its ink, so it may move further.
_MOST_TERMS = 1e9  # For one candidate.
# Among so many moves one always fits somewhat better, so a small gain shows nothing. A picture that has just
# been centred by its ink is less surely in its place than one that the user placed.
_MOVED, _MOVED_AGAIN = 2, 1.2
_ROUNDING = 0.005


class Aligner:
    def __init__(self, matcher: Matcher, rows: Examples, run: Run) -> None:
        self.matcher, self.coder, self.rows, self.run = matcher, matcher.coder, rows, run
        assert self.coder.record.shape
        self.size = self.coder.record.shape[:2]

    def settled(self, rows: Array) -> Array:
        """Those that equal a stored pattern, but for what is unknown or under one flat rectangle."""
        x, coder, run = self.rows.known_values[rows], self.coder, self.run.part("as given", 0, 0)
        known = torch.tensor(x == x, device=run.device)
        cues = Cues(coder.encode(x, run) * known, None if known.all() else known)
        matches = self.matcher.match(cues, run)
        errors = (coder.unit(cues.values) - coder.unit(self.matcher.patterns[matches.nearest])) * known
        settled = errors.abs().amax(1) <= TOLERANCE
        if cues.known is None:
            marked = mark_occlusions(cues, matches, self.matcher, Log(), run)[0].known
            settled = settled if marked is None else settled | ~marked.all(1)
        return settled.cpu().numpy()

    def best(self, given: Picture, others: list[Candidate]) -> Candidate:
        offered = others if any(not each.mends for each in others) else [Candidate(given), *others]
        reaches = [self._reach(candidate) for candidate in offered]
        costs = [self._costs(*each) for each in zip(offered, reaches, strict=True)]
        which = int(torch.stack([each.min() for each in costs]).argmin())
        move, reach = int(costs[which].argmin()), reaches[which]
        if move == len(costs[which]) // 2:
            return offered[which]
        (pixels, unknown, _), mends, *_ = offered[which]
        paper = np.median(pixels[[0, -1]], (0, 1))
        pixels = self._moves(torch.tensor(pixels - paper), reach)[move].view(pixels.shape).numpy() + paper
        if unknown is not None:
            unknown = self._moves(torch.tensor(unknown), reach)[move].view(self.size).numpy()
        return Candidate(Picture(pixels, unknown), mends if "centre" in mends else mends | {"move"})

    def _reach(self, candidate: Candidate) -> int:
        """The longest move to try, in pixels."""
        is_masked = candidate.picture.unknown is not None and "centre" not in candidate.mends
        sides = (_SIDE_A_PIXEL_MASKED, _SIDE_A_PIXEL) if is_masked else (_SIDE_A_PIXEL,)
        reaches = (min(min(self.size) // side, _FURTHEST) for side in sides)
        terms = self.matcher.patterns.numel()
        return next((reach for reach in reaches if (2 * reach + 1) ** 2 * terms <= _MOST_TERMS), 0)

    def _costs(self, candidate: Candidate, reach: int) -> Tensor:
        """For each move, the least |q - x|^2 / (|q|^2 + |x|^2) over the patterns x, on the known values."""
        (pixels, unknown, _), coder, (patterns, squares, norms) = (
            candidate.picture,
            self.coder,
            self._patterns,
        )
        dark, light = dark_to_light(coder.record)
        ink = coder.unit(coder.encode(dark + (light - dark) * pixels.reshape(1, -1), self.run))[0]
        hidden = (
            unknown if candidate.trusted is None else ~candidate.trusted | (unknown is not None and unknown)
        )
        if hidden is not None:
            holes = torch.tensor(hidden.repeat(coder.record.channels), dtype=ink.dtype, device=ink.device)
            ink, norms = ink * (1 - holes), norms - product(self._moves(holes, reach), squares)
        # Ink that a move slides out of the frame still counts.
        lengths = ink.square().sum() + norms
        distances = 1 - 2 * product(self._moves(ink, reach), patterns) / lengths.clamp(min=1e-6)
        costs = (distances.amin(1).clamp(min=0).cpu() + _ROUNDING) * candidate.doubt
        doubts = torch.full_like(costs, _MOVED_AGAIN if "centre" in candidate.mends else _MOVED)
        doubts[len(doubts) // 2] = 1
        return costs * doubts

    @cached_property
    def _patterns(self) -> tuple[Tensor, Tensor, Tensor]:
        patterns = self.coder.unit(self.matcher.patterns)
        squares = patterns.square()
        return patterns, squares, squares.sum(1)

    def _moves(self, picture: Tensor, reach: int) -> Tensor:
        """((2 reach + 1)^2, values), with zeros coming in at the edges. The middle row is unmoved."""
        framed = pad(picture.reshape(*self.size, -1), (0, 0, *(reach,) * 4))
        return (
            framed.unfold(0, self.size[0], 1)
            .unfold(1, self.size[1], 1)
            .movedim(2, 4)
            .reshape(-1, picture.numel())
        )
