import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from attractor.errors import InvalidInput
from attractor.plan.lookup import Lookup
from attractor.specs.data import Data
from attractor_worker.data.selection import copies, count_copies, split_off
from attractor_worker.experiments.context import Context
from attractor_worker.models.run import Run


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
        with pytest.raises(InvalidInput, match="No row"):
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


@pytest.mark.parametrize("dtype", ["i1", "i2", "f4", "f8"])
@pytest.mark.parametrize("width", [3, 4])
def test_copies_are_the_equal_rows_and_no_others(dtype, width):
    x = np.random.default_rng(0).choice([-1, 1, 2], (60, width)).astype(dtype)  # many differ only in signs
    rows = x.tolist()
    assert copies(x).tolist() == [rows.index(row) for row in rows]
    assert count_copies(x[:20], x[20:].astype("f4")) == sum(row in rows[:20] for row in rows[20:])


@given(seed=st.integers(0, 1000), rows=st.integers(5, 80))
def test_a_split_parts_no_copies_and_leaves_every_class_a_training_row(seed, rows):
    draw = np.random.default_rng(seed)
    x = draw.integers(0, 3, (rows, 3))
    labels = x.sum(1)
    is_test = split_off(copies(x), labels, rows // 3, seed)
    assert not {tuple(row) for row in x[is_test]} & {tuple(row) for row in x[~is_test]}
    assert set(labels[~is_test]) == set(labels)
