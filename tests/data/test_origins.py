"""Row numbers are left out, and every row can be found again in its file."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from attractor_worker.data.origins import Origins
from attractor_worker.data.readers import delimited
from tests.data.files import as_arff, as_csv, as_xlsx, read

DRAW = np.random.default_rng(0)
TREES = pd.DataFrame({"girth": DRAW.normal(size=200).round(2), "class": ["elm"] * 100 + ["oak"] * 100})
SAMPLE = TREES.sample(160, random_state=0)


def columns(found, test=False):
    origins = Origins.of(found.record, found.arrays, test=test)
    return {name: list(cells) for name, cells in origins.columns().items()}


@pytest.mark.parametrize(
    "table",
    [
        SAMPLE.to_csv(),
        TREES.sample(8, random_state=0).to_csv(),
        TREES.sample(300, replace=True, random_state=0).to_csv(),
        pd.concat([TREES, TREES]).to_csv(),
        SAMPLE.reset_index().to_csv(),
        SAMPLE.reset_index(names="Unnamed: 0").reset_index(names="Unnamed: 0.1").to_csv(index=False),
        SAMPLE.reset_index(names="Baum").to_csv(index=False),
        SAMPLE.assign(X=SAMPLE.index + 1).to_csv(index=False),
        SAMPLE.assign(tree_id=np.where(SAMPLE.index % 50, SAMPLE.index * 37, np.nan)).to_csv(index=False),
    ],
    ids=range(9),
)
def test_row_numbers_are_left_out_in_any_order(table):
    found = read(table.encode())
    assert found.names == ["girth"]
    assert bool(found.record.groups) == (found.record.rows > 200)  # A repeated number marks copies.


@pytest.mark.parametrize(
    "values",
    [
        DRAW.choice(10**5, 160, False),
        2 * np.arange(160),
        1_700_000_000 + SAMPLE.index,
        DRAW.integers(0, 200, 160),
    ],
    ids=["incomes", "doses", "a clock", "counts"],
)
def test_whole_measurements_are_kept(values):
    assert read(SAMPLE.assign(value=values).to_csv(index=False).encode()).names == ["girth", "value"]


@given(st.sets(st.integers(1, 10**6), min_size=1, max_size=30))
def test_any_lines_survive_packing(lines):
    found = read(np.ones((len(lines), 2)))
    found.record.places = Origins(lines=np.array(sorted(lines))).packed("file")
    assert columns(found) == {"line": sorted(lines)}


HEADER = ["tag id", "size", "remark", "class"]
ROWS = [[f"t{row}", row + 0.5, "dry", None if row % 7 == 3 else "ab"[row % 2]] for row in range(40)]
UNTIDY = [["Survey"], [], HEADER, *ROWS[:9], [], [], *ROWS[9:], [], ["Total", 800.0, None, None]]


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize(
    "content",
    [
        as_csv(UNTIDY),
        as_csv(UNTIDY, newline="\r"),
        as_csv([HEADER, [], *ROWS], encoding="utf-16"),
        as_csv([HEADER, *ROWS]).replace(b"5.5,dry", b'5.5,"wet\r\n\r\nand cold"'),
        as_arff([HEADER, *ROWS]).replace(b"\n't8'", b"\n\n% A remark\n't8'"),
    ],
    ids=["untidy", "old mac", "unicode", "line breaks in a cell", "arff"],
)
def test_each_row_s_line_holds_its_id(content, large, monkeypatch):
    if large:
        monkeypatch.setattr(delimited, "SMALL_BYTES", 64)
    found = read(content, test=content)
    lines = content.decode("utf-16" if content[:1] == b"\xff" else "utf-8").splitlines()
    for traced in columns(found), columns(found, test=True):
        assert traced["tag id"] == [row[0] for row in ROWS if row[3]]
        assert [lines[line - 1].split(",")[0].strip("'") for line in traced["line"]] == traced["tag id"]


def test_a_sheet_has_its_row_numbers_and_a_frame_its_positions():
    traced = columns(read(as_xlsx(UNTIDY, top=2)))
    assert [UNTIDY[line - 3][0] for line in traced["line"]] == traced["tag id"]
    frame = pd.DataFrame(ROWS, columns=HEADER)
    traced = columns(read(frame))
    assert frame["tag id"].iloc[traced["position"]].tolist() == traced["tag id"]


def test_libsvm_text_has_lines():
    assert columns(read(b"# A remark\n1 1:2 2:3\n\n-1 1:4 2:1\n1 1:5\n", format="libsvm")) == {
        "line": [2, 4, 5]
    }
