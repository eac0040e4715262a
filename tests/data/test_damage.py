"""Damage, and the test of whether a cue is a damaged copy of anything stored."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from attractor.records.dataset import Column, DatasetRecord
from attractor.specs.damage import Downscale, Erase, Flip, Mask, NoDamage, Noise
from attractor.specs.data import Data
from attractor_models.preprocessing.coder import Coder
from attractor_models.preprocessing.damage import corrupter, random_places
from attractor_models.restoration.matcher import Matcher
from attractor_models.run import Cues, Run
from attractor_models.search import Patterns

CODINGS = ["spin", "bit", "unit", "real"]
IMAGES = np.random.default_rng(0).integers(256, size=(20, 35), dtype=np.uint8)


def coded(x, coding, shape=None, **record):
    scale = (0, 255) if shape else None
    described = DatasetRecord(
        id="",
        name="",
        rows=len(x),
        features=x.shape[1],
        shape=shape,
        scale=scale,
        dtype=str(x.dtype),
        **record,
    )
    coder = Coder.fit(described, x, Data(), coding)
    return coder.encode(x, Run()), coder


def damaged(damage, patterns, coder):
    before = patterns.clone()
    cues = corrupter(damage, coder, patterns.device)(patterns, Run().generator())
    assert torch.equal(patterns, before)
    return cues


@pytest.mark.parametrize(
    ("side", "hidden"),
    [("top", np.s_[:2]), ("bottom", np.s_[3:]), ("left", np.s_[:, :3]), ("right", np.s_[:, 4:])],
)
def test_a_mask_hides_one_side(side, hidden):
    patterns, coder = coded(IMAGES, "spin", (5, 7))
    cues, known = damaged(Mask(side=side, fraction=0.4), patterns, coder), torch.ones(5, 7, dtype=torch.bool)
    known[hidden] = False
    assert (cues.known == known.flatten()).all() and torch.equal(cues.values, patterns * known.flatten())


@given(st.sampled_from(CODINGS), st.integers(0, 35))
def test_erase_and_flip_touch_exactly_their_share(coding, count):
    patterns, coder = coded(IMAGES, coding, (5, 7))
    erased = damaged(Erase(fraction=count / 35), patterns, coder)
    assert ((~erased.known).sum(1) == count).all() and torch.equal(erased.values, patterns * erased.known)
    flipped = damaged(Flip(fraction=count / 35), patterns, coder)
    changed = flipped.values != patterns
    assert flipped.known is None and (changed.sum(1) == count).all()
    assert torch.allclose(coder.unit(flipped.values)[changed], 1 - coder.unit(patterns)[changed], atol=1e-6)


def test_every_set_of_places_is_as_likely(device):
    places = random_places(torch.full((30_000,), 2, device=device), 5, Run(device=device).generator())
    counts = places.unique(dim=0, return_counts=True)[1]
    assert len(counts) == 10 and (counts - 3000).abs().max() < 200


def test_noise_is_a_share_of_full_scale_and_binary_patterns_stay_binary():
    patterns, coder = coded(np.full((1000, 35), 128, np.uint8), "real", (5, 7))
    assert float(damaged(Noise(sigma=0.1), patterns, coder).values.std()) == pytest.approx(0.1, rel=0.02)
    patterns, coder = coded(np.zeros((1000, 35), np.uint8), "spin", (5, 7))
    values = damaged(Noise(sigma=0.5), patterns, coder).values
    assert (values.abs() == 1).all() and float((values > 0).float().mean()) == pytest.approx(0.1587, abs=0.01)


@pytest.mark.parametrize("factor", [1, 2, 3, 7])
def test_downscaling_averages_blocks_even_where_they_are_cut_short(factor):
    patterns, coder = coded(IMAGES, "unit", (5, 7))
    images, blurred = (
        patterns.view(-1, 5, 7),
        damaged(Downscale(factor=factor), patterns, coder).values.view(-1, 5, 7),
    )
    for top in range(0, 5, factor):
        for left in range(0, 7, factor):
            block = np.s_[:, top : top + factor, left : left + factor]
            assert torch.allclose(blurred[block], images[block].mean((1, 2), keepdim=True), atol=1e-6)


def test_a_column_of_categories_is_hidden_whole():
    columns = [Column(name="size"), Column(name="colour", categories=["red", "green", "blue"])]
    patterns, coder = coded(np.array([[1.5, 0], [2.5, 1], [4.0, 2]]), "real", columns=columns)
    assert damaged(Mask(), patterns, coder).known[0].tolist() == [True, False, False, False]


@pytest.mark.parametrize("coding", ["spin", "real"])
def test_damaged_digits_match_and_strangers_do_not(mnist, coding):
    patterns, coder = coded(mnist["x"][:10], coding, (28, 28))
    match = Matcher(Patterns(patterns), coder).match
    for damage in (NoDamage(), Mask(), Erase(), Flip(fraction=0.15), Noise(), Downscale()):
        found = match(damaged(damage, patterns, coder), Run())
        assert found.matched.all() and found.nearest.tolist() == list(range(10))

    noise = np.random.default_rng(0).integers(256, size=(50, 784), dtype=np.uint8)
    blank = np.repeat(np.uint8([[0], [255]]), 784, 1)
    strangers = coder.encode(np.vstack([noise, blank, 255 - mnist["x"][:10]]), Run())
    assert not match(Cues(strangers), Run()).matched.any()
    unseen = coder.encode(mnist["x"][np.isin(mnist["y"], [6, 7, 8])][:200], Run())
    assert match(Cues(unseen), Run()).matched.float().mean() < 0.25


@given(st.sampled_from(["spin", "real"]), st.sampled_from([None, (8, 8)]), st.integers(0, 10**6))
def test_a_match_is_judged_against_the_nearest_pattern_that_is_no_twin(coding, shape, seed):
    rng = np.random.default_rng(seed)
    kin = np.where(rng.random((6, 64)) < 0.15, rng.random((6, 64)), rng.random(64)) ** rng.uniform(1, 3, 64)
    patterns, coder = coded(255 * kin[[0, 0, 0, 1, 1, 2, 3, 4, 5]], coding, shape)
    blends = torch.tensor(rng.random((40, 64)) < rng.random((40, 1)))
    known = torch.tensor(rng.random((40, 64)) < 0.9)
    values = torch.where(blends, patterns[0], patterns[rng.integers(3, 9, 40)]) * known
    found = Matcher(Patterns(patterns), coder).match(Cues(values, known), Run())

    for cue, mask, nearest, matched, runner_up, verdict in zip(values, known, *found, strict=True):
        q, stored = (2 * coder.unit(rows).double()[..., mask] - 1 for rows in (cue, patterns))
        distances, apart = ((stored - row).square().sum(1) for row in (q, stored[nearest]))
        unlike = (apart > 1e-5 * len(q)).nonzero()[:, 0]
        rivals = unlike[distances[unlike] < distances[unlike].min() + 1e-6]
        sidings = (distances[rivals] - distances[nearest]) / apart[rivals]
        correlated = np.corrcoef(q, stored[nearest])[0, 1] > np.sqrt(2 * np.log(9 / 0.01) / len(q))
        if (q - stored[nearest]).abs().max() < 2 / 255 or (correlated and sidings.min() > 0.334):
            second = distances[torch.arange(9) != nearest].min()
            assert matched and runner_up != nearest and distances[runner_up] == pytest.approx(second)
        elif not correlated or sidings.max() < 0.333:
            assert not matched and (runner_up != nearest) == correlated == (verdict > 0)
