"""The top-k search against brute force in float64, by every route that it can take."""

import numpy as np
import pytest
import torch

from attractor_models.accel import products, short_sums, tuning
from attractor_models.run import Cues, Run
from attractor_models.search import Patterns
from attractor_models.search.screens import Rounded, Sketch
from attractor_models.search.short_screen import ShortScreen
from tests.models.spins import erased
from tests.models.test_softmax import DAMAGE, SIMILARITIES, similarities, smooth

ROWS = {
    "low rank": lambda r, n: r.normal(size=(n, 12)) @ np.sin(np.arange(1800).reshape(12, 150) ** 2.0),
    "round": lambda r, n: r.normal(size=(n, 64)),
    "far away": lambda r, n: 1e4 + r.normal(size=(n, 70)) * np.logspace(-2, 3, 70),
    "heavy tails": lambda r, n: r.standard_cauchy((n, 130)),
    "one wild row": lambda r, n: r.normal(size=(n, 130)) * np.where(np.arange(n) == 1, 1e30, 1)[:, None],
    "bits": lambda r, n: r.integers(0, 2, (n, 70)),
    "few columns": lambda r, n: r.normal(size=(n, 3)),
    "few columns with ties": lambda r, n: r.integers(0, 40, (n, 2)),
    "all alike": lambda r, n: np.ones((n, 9)),
    "huge": lambda r, n: r.normal(size=(n, 5)) * 1e25,
    "tiny": lambda r, n: r.normal(size=(n, 5)) * 1e-25,
}


@pytest.fixture(params=["int8", "no int8", "tiles and tree", "torch alone", "direct"])
def route(request, monkeypatch):
    monkeypatch.setattr(tuning, "DIRECT_TERMS", 2**30 * (request.param == "direct"))
    monkeypatch.setattr(tuning, "SCREEN_FROM_TERMS", 0)
    monkeypatch.setattr(tuning, "SCREEN_FROM_PATTERNS", 0)
    monkeypatch.setattr(products, "_INT8", request.param == "int8")
    if request.param in ("tiles and tree", "torch alone"):
        for name, value in {"SEARCH_TILE": 400, "SEARCH_SCORES": 10_000, "TREE_FROM_PAIRS": 0}.items():
            monkeypatch.setattr(tuning, name, value)
    if request.param == "torch alone":  # as on a GPU, where no compiled loop takes over
        monkeypatch.setattr(torch.Tensor, "is_cpu", False)


@pytest.mark.parametrize("kind", ROWS)
def test_no_shortcut_loses_a_neighbour(kind, route, device):
    random = np.random.default_rng(1)
    rows, queries = (torch.tensor(ROWS[kind](random, count).astype(np.float32)) for count in (803, 140))
    queries[:5] *= 30
    truth = torch.cdist(queries.double(), rows.double(), compute_mode="donot_use_mm_for_euclid_dist")
    expected = truth.sort(stable=True)
    scores, found = Patterns(rows.to(device)).top(queries.to(device), 7, Run())
    torch.testing.assert_close((-2 * scores).sqrt().cpu(), expected.values[:, :7], rtol=1e-12, atol=0)
    told_apart = torch.arange(140) != 1 if kind == "one wild row" else slice(None)  # in float64
    assert torch.equal(found.cpu()[told_apart], expected.indices[told_apart, :7])
    assert torch.equal(Patterns(rows.to(device)).top(queries[3:6].to(device), 7, Run())[1], found[3:6])


@pytest.mark.parametrize("similarity", ["dot", "cosine"])
@pytest.mark.parametrize("kind", ["low rank", "round", "far away", "heavy tails", "unit"])
def test_no_shortcut_loses_a_direction(kind, similarity, route):
    random = np.random.default_rng(2)
    rows, queries = (torch.tensor(ROWS.get(kind, ROWS["round"])(random, n)).float() for n in (803, 20))
    rows = torch.nn.functional.normalize(rows) if kind == "unit" else rows
    rows[5] = queries[0] = 0
    expected = similarities(Cues(queries), rows, similarity).sort(stable=True, descending=True)
    scores, found = Patterns(rows, similarity).top(queries, 7, Run())
    torch.testing.assert_close(scores, expected.values[:, :7], rtol=1e-11, atol=0)
    assert torch.equal(found, expected.indices[:, :7])


@pytest.mark.skipif(not short_sums.AVAILABLE, reason="needs AVX2")
@pytest.mark.parametrize(("width", "spread"), [(384, 18), (130, 500), (64, 2)])
def test_sums_of_16_bits_are_exact_even_for_parallel_rows(width, spread):
    levels = torch.randn(44, width, generator=torch.Generator().manual_seed(0)) * spread
    levels[7:9], levels[1, 8:] = torch.stack([levels[0], -levels[0]]), 0
    cues, codes = short_sums.encode(levels, torch.zeros(width), 1.0)[0].split([7, 37])
    starts = torch.arange(37, dtype=torch.int32)
    found = short_sums.products(cues, short_sums.packed(codes)[0], starts)
    assert torch.equal(found, cues.int() @ codes.int().T + starts)


@pytest.mark.parametrize("similarity", [*SIMILARITIES, "cosine"])
@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("shift", [-0.5, 20])
def test_patterns_too_many_to_copy_are_ranked_the_same(similarity, damage, shift, monkeypatch):
    monkeypatch.setattr(tuning, "COPIED_BYTES", 0)
    patterns, cues = smooth(300, 40) + shift, damage(smooth(12, 40, 1) + shift)
    expected = similarities(cues, patterns, similarity).topk(3).values
    scores, found = Patterns(patterns, similarity).ranking(cues, 3, Run())
    torch.testing.assert_close(scores, expected, rtol=2e-7, atol=0)
    torch.testing.assert_close(scores, similarities(cues, patterns, similarity).gather(1, found))


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("k", [1, 40, 900])
def test_of_equal_scores_the_lower_label_comes_first(similarity, k, route):
    draws = torch.Generator().manual_seed(0)
    rows, queries = torch.randint(3, (920, 4), generator=draws).float().split(900)
    labels = torch.randperm(900, generator=draws)
    expected = similarities(Cues(queries), rows[labels.argsort()], similarity).sort(
        stable=True, descending=True
    )
    scores, found = Patterns(rows, similarity).top(queries, k, Run(), labels)
    assert torch.equal(scores, expected.values[:, :k]) and torch.equal(found, expected.indices[:, :k])


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_window_holds_every_pattern_within_it_in_order(similarity, damage, route):
    patterns, cues = smooth(1500, 260), damage(smooth(9, 260, 1))
    truth = similarities(cues, patterns, similarity)

    def listed(_, scores):
        indices = scores.indices.where(scores.values > -torch.inf, 1500)
        assert (indices.diff(dim=1) >= 0).all()
        return torch.zeros(len(indices), 1501, dtype=torch.bool).scatter_(1, indices, True)[:, :-1]

    assert (
        Patterns(patterns, similarity).by_scores(cues, 0.5, listed)[truth >= truth.amax(1, True) - 0.5].all()
    )


@pytest.mark.parametrize("similarity", ["euclidean", "cosine"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_groups_too_far_apart_for_float32_are_ranked_exactly(similarity, damage):
    patterns = torch.randn(4000, 37, generator=torch.Generator().manual_seed(0))
    patterns[::2] += 1e4
    cues = damage(patterns[:45])
    assert torch.equal(Patterns(patterns, similarity).nearest(cues, Run()), torch.arange(45))


def test_with_no_known_value_the_first_pattern_is_nearest():
    cues = Cues(torch.zeros(20, 30), torch.zeros(20, 30, dtype=torch.bool))
    assert not Patterns(smooth(5000, 30)).nearest(cues, Run()).any()


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-6, 0), (3, 1000)])
@pytest.mark.parametrize(
    ("screen", "damage", "int8", "few"),
    [
        (Sketch, Cues, True, 10),
        (Sketch, Cues, False, 10),
        (Rounded, Cues, True, 5),
        *[(lambda *given: ShortScreen(Rounded(*given)), Cues, False, 5)] * short_sums.AVAILABLE,
        *[(lambda *given: ShortScreen(Sketch(*given)), Cues, False, 10)] * short_sums.AVAILABLE,
        (Rounded, lambda x: erased(x, 0.4), True, 5),
        (Rounded, lambda x: erased(x, 0.4), False, 5),
    ],
)
def test_a_screen_rules_out_most_patterns_and_none_within_reach(
    screen, damage, int8, few, scale, shift, monkeypatch
):
    monkeypatch.setattr(products, "_INT8", int8)
    rows = smooth(400, 200)
    rows[slice(0, None, 50) if few == 10 else slice(300, None, 10)] *= 30  # these are clipped
    patterns, cues = rows[:300] * scale + shift, damage(rows[290:] * scale + shift)
    scores = similarities(cues, patterns, "euclidean")
    nearness_of, least_nearness = screen(patterns, slice(None)).compare(cues)
    nearness = nearness_of(slice(0, 300))
    assert all((nearness[:, p] >= least_nearness(scores[:, p])).all() for p in range(300))
    assert (nearness >= least_nearness(scores.amax(1))[:, None]).sum(1).median() < few
