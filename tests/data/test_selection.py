import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from attractor.errors import InvalidInput
from attractor.plan.lookup import Lookup
from attractor.specs.data import Data
from attractor_models.run import Run
from attractor_worker.experiments.context import Context
from tests.data.files import read


def select(split=False, seed=0, **data):
    return Context(run=Run(seed=seed)).select(Data(**data), split=split)


@given(
    classes=st.none() | st.lists(st.integers(0, 9), min_size=1, max_size=4),
    per_class=st.none() | st.integers(20, 200),
    rows=st.none() | st.integers(1, 20) | st.lists(st.integers(0, 1796), min_size=60, max_size=90),
)
def test_selection_agrees_with_a_plain_loop_and_with_the_plan(classes, per_class, rows):
    labels = select().train.y.tolist()
    expected = []
    for row in rows if isinstance(rows, list) else range(1797):
        earlier = sum(labels[other] == labels[row] for other in expected) if per_class else 0
        if (not classes or labels[row] in classes) and earlier < (per_class or 1):
            expected.append(row)
    expected = expected[:rows] if isinstance(rows, int) else expected
    data = {"classes": classes, "per_class": per_class, "rows": rows}
    if not expected:
        with pytest.raises(InvalidInput, match="leaves no rows"):
            select(**data)
        return
    chosen = select(**data)
    assert chosen.train.index.tolist() == expected
    assert [chosen.classes[label] for label in chosen.train.y] == [labels[row] for row in expected]
    planned = Lookup().sizes(Data(**data))
    assert planned.rows == len(expected) or (isinstance(rows, list) and planned.rows > len(expected))
    assert planned.counts in (None, chosen.sizes.counts)


def test_a_split_is_seeded_and_stratified():
    first, again, other = select(split=True), select(split=True), select(split=True, seed=1)
    assert first.test.index.tolist() == again.test.index.tolist() != other.test.index.tolist()
    assert sorted([*first.train.index, *first.test.index]) == list(range(1797))
    assert len(first.test) == Lookup().sizes(Data(), split=True).test_rows == 359
    assert np.abs(np.bincount(first.test.y) - np.array(first.record.counts) / 5).max() < 1


def test_a_sample_is_drawn_by_the_seed_and_grows_with_the_count():
    def rows(seed, **data):
        return select(seed=seed, sample=True, **data).train.index.tolist()

    assert rows(0, rows=20) == rows(0, rows=20) == rows(0, rows=40)[:20] != rows(1, rows=20)
    assert len(set(rows(0, rows=1797))) == 1797
    assert 800 < np.mean([rows(seed, rows=50) for seed in range(20)]) < 1000
    each = [select(seed=seed, sample=True, per_class=2, classes=[3, 8]) for seed in (0, 1)]
    assert [sorted(chosen.train.y.tolist()) for chosen in each] == [[0, 0, 1, 1]] * 2
    assert set(each[0].train.index) != set(each[1].train.index)
    assert rows(0, rows=[5, 3]) == [5, 3]


@pytest.mark.parametrize(
    ("order", "data", "is_warned"),
    [
        ("sorted", {"rows": 100}, True),
        ("sorted", {"rows": 850}, True),
        ("sorted", {"rows": 100, "sample": True}, False),
        ("sorted", {"rows": 50, "classes": [4]}, False),
        ("sorted", {"per_class": 5}, False),
        ("sorted", {"rows": 990}, False),
        ("shuffled", {"rows": 3}, False),
    ],
)
def test_the_first_rows_of_a_sorted_set_are_no_fair_sample(order, data, is_warned):
    draw, labels = np.random.default_rng(0), np.arange(1000) // 100
    found = read(
        draw.normal(size=(1000, 3)), labels=labels if order == "sorted" else draw.permutation(labels)
    )
    warnings = found.select(split=False, **data).warnings
    assert ["`data.sample`" in warning for warning in warnings] == [True] * is_warned
