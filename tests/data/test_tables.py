import csv
import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from attractor import InvalidInput
from attractor_worker.data.readers import delimited
from tests.data.files import as_arff, as_csv, as_frame, as_parquet, as_xls, as_xlsx, birds, read

BIRDS = birds()
TITLE = [["Survey of 2024"], [], ["Exported by", "the field office"], []]


def zipped(content):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("export/table.csv", content)
        archive.writestr("export/README.txt", "About this table")
    return packed.getvalue()


FORMS = {
    "csv": as_csv,
    "tsv": lambda rows: as_csv(rows, "\t"),
    "european": lambda rows: as_csv(rows, ";", ",", "\r\n", "utf-8-sig"),
    "quoted decimal commas": lambda rows: as_csv(rows, ",", ","),
    "all quoted": lambda rows: as_csv(rows, quoting=csv.QUOTE_ALL),
    "old mac": lambda rows: as_csv(rows, newline="\r"),
    "unicode text": lambda rows: as_csv(rows, "\t", newline="\r\n", encoding="utf-16"),
    "gzip": lambda rows: gzip.compress(as_csv(rows)),
    "zip": lambda rows: zipped(as_csv(rows)),
    "xlsx": as_xlsx,
    "xls": as_xls,
    "parquet": as_parquet,
    "arff": as_arff,
    "polars": as_frame,
    "pandas": lambda rows: pd.DataFrame(rows[1:], columns=rows[0]),
    "dicts": lambda rows: [dict(zip(rows[0], row, strict=True)) for row in rows[1:]],
}
MESSES = {
    "cp1252": lambda rows: as_csv(rows, ";", ",", encoding="cp1252"),
    "title": lambda rows: as_csv(TITLE + rows, ";"),
    "padded title": lambda rows: as_csv([row + [""] * (4 - len(row)) for row in TITLE] + rows),
    "blank rows": lambda rows: as_csv([[], *rows[:9], [], [""] * 4, ["  "], *rows[9:], [""] * 4, []]),
    "blank columns": lambda rows: as_csv([["", *row[:2], "", *row[2:], ""] for row in rows]),
    "padding": lambda rows: as_csv(rows).replace(b",", b" ,  "),
    "padded quotes": lambda rows: as_csv(rows, quoting=csv.QUOTE_ALL).replace(b",", b", "),
    "sep line": lambda rows: b"sep=;\r\n" + as_csv(rows, ";"),
    "units row": lambda rows: as_csv([rows[0], ["", "", "mm", "g"], *rows[1:]]),
    "group row": lambda rows: as_csv([["Bird", "", "Size", ""], *rows]),
    "total row": lambda rows: as_csv([*rows, ["Total", "", 2460.0, 264000]]),
    "NA for gaps": lambda rows: as_csv([["NA" if cell is None else cell for cell in row] for row in rows]),
    "thousands": lambda rows: as_csv([rows[0], *([*row[:3], f"{row[3]:,}"] for row in rows[1:])]),
    "thousands points": lambda rows: as_csv(
        [rows[0], *([*row[:3], f"{row[3]:,}".replace(",", ".")] for row in rows[1:])], ";", ","
    ),
    "units in cells": lambda rows: as_csv([rows[0], *([*row[:3], f"{row[3]} g"] for row in rows[1:])]),
    "decomposed accents": lambda rows: as_csv(rows).replace("é".encode(), "e\u0301".encode(), 3),
    "no last newline": lambda rows: as_csv(rows).rstrip(),
    "xls with a title": lambda rows: as_xls(TITLE + rows),
    "xlsx with margins": lambda rows: as_xlsx(TITLE + rows, top=2, left=1, cover=[["See the next sheet"]]),
}


@pytest.fixture(params=["small", "large"])
def size(request, monkeypatch):
    """A large file is first tried as it is, where a small one is always tidied."""
    if request.param == "large":
        monkeypatch.setattr(delimited, "SMALL_BYTES", 64)


@pytest.mark.parametrize("form", [*FORMS, *MESSES])
def test_every_form_gives_the_clean_table(form, size):
    found = read((FORMS | MESSES)[form](BIRDS), label="SPECIES")
    assert found.rows() == BIRDS[1:]
    assert found.record.id == read(as_csv(BIRDS), label="species").record.id


WORDS = st.sampled_from(["red", "a, b", "x;y", "Größe", "two words", "=1+1", "<script>", "None", "涝结"])
NUMBERS = st.integers(-(10**9), 10**9).map(lambda n: n / 100) | st.floats(-1e9, 1e9, width=32).map(
    lambda n: float(f"{n:.5e}")
)


@st.composite
def tables(draw):
    count = draw(st.integers(3, 9))
    columns = [["kind", *draw(st.lists(WORDS | st.just("NA"), min_size=count, max_size=count))]]
    for at, cells in enumerate(draw(st.lists(st.sampled_from([WORDS, NUMBERS]), max_size=3))):
        columns.append(
            [
                f"column {at}",
                draw(cells),
                *draw(st.lists(cells | st.none(), min_size=count - 1, max_size=count - 1)),
            ]
        )
    columns.append(["weight", 0.25, *draw(st.lists(NUMBERS, min_size=count - 1, max_size=count - 1))])
    return [list(row) for row in zip(*columns, strict=True)]


@settings(max_examples=20)
@given(tables())
def test_a_table_reads_back_the_same_from_any_form(rows):
    for name, form in FORMS.items():
        assert read(form(rows), label="kind").rows() == rows[1:], name


@pytest.mark.parametrize("header", [None, "pixel{}", "{}"])
@pytest.mark.parametrize("label_last", [False, True])
def test_a_label_and_784_pixels_are_images(header, label_last, size):
    x, y = np.random.default_rng(0).integers(0, 256, (12, 784)), [7, 2, 1] * 4
    rows = [[label, *row] for label, row in zip(y, x.tolist(), strict=True)]
    rows = ([["label", *map(header.format, range(784))]] if header else []) + rows
    found = read(as_csv([[*row[1:], row[0]] for row in rows] if label_last else rows))
    assert (found.record.shape, found.record.scale, found.labels) == ((28, 28), (0, 255), y)
    assert found.arrays.x.dtype == np.uint8
    assert np.array_equal(found.arrays.x, x)


def test_a_late_row_unlike_the_first_ones_is_read_exactly():
    x = np.random.default_rng(0).integers(0, 256, (600, 70)).astype(float)
    x[-1, :2] = 300.5, -1
    rows = [[int(v) if v % 1 == 0 else v for v in row] for row in x.tolist()]
    rows[-2][5], x[-2, 5] = "n/a", np.nan
    assert np.array_equal(read(as_csv(rows)).arrays.x, x, equal_nan=True)


@pytest.mark.parametrize("form", ["csv", "xlsx", "parquet", "pandas"])
def test_labels_that_look_like_gaps_are_text(form, size):
    rows = [["defect", "depth"], *([label, at / 4] for at, label in enumerate(["None", "NA", "Crack"] * 3))]
    found = read(FORMS[form](rows), label="defect")
    assert (found.record.classes, found.record.counts) == (["Crack", "NA", "None"], [3, 3, 3])


@pytest.mark.parametrize(
    ("written", "classes"),
    [
        (["+1", "-1", "1.0"], [-1, 1]),
        (["007", "7", "7"], ["007", "7"]),
        (["TRUE", "false", "True"], [False, True]),
    ],
)
def test_labels_keep_their_meaning(written, classes, size):
    rows = [["label", "x"], *([label, at / 4] for at, label in enumerate(written * 4))]
    assert read(as_csv(rows)).record.classes == classes


def test_gaps_and_categories_are_noted():
    found = read(as_csv(BIRDS), label="species")
    assert "Category columns: 'island'" in found.notes
    assert "training rows alone" in found.notes
    assert np.isnan(found.arrays.x).sum() == sum(row.count(None) for row in BIRDS)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("row_id", range(1, 61)),
        ("", range(60)),
        ("Nummer", range(101, 161)),
        ("specimenID", range(5000, 5600, 10)),
        ("k", np.random.default_rng(0).permutation(60).tolist()),
        ("ring", [f"R{at}" for at in range(60)]),
        ("seen", [f"2026-10-{1 + at // 3:02}" for at in range(60)]),
        ("seen", [f"{1 + at // 3}.10.2026 08:15" for at in range(60)]),
    ],
)
def test_a_row_number_is_left_out_unless_kept(name, values):
    content = as_csv([[value, *row] for value, row in zip([name, *values], BIRDS, strict=True)])
    found = read(content, label="species")
    assert found.rows() == BIRDS[1:]
    assert f"{name or '0'!r} was left out" in found.notes and "`keep`" in found.notes
    assert read(content, label="species", keep=name or "0").record.features == 4


def test_the_test_file_follows_the_training_columns():
    test = [["MASS", "Bill", "island", "species", "note"], [4000, 40.5, "Nova", "Emperor", "x"]]
    found = read(as_csv(BIRDS), test=as_csv(test), label="species")
    assert found.record.columns[0].categories[int(found.arrays.test_x[0, 0])] == "Nova"
    assert found.arrays.test_x[0, 1:].tolist() == [40.5, 4000]
    assert found.record.classes[found.arrays.test_y[0]] == "Emperor"
    assert found.rows() == BIRDS[1:]


def test_a_table_without_a_header_loses_no_row():
    found = read(as_csv([[*row[2:], row[0]] for row in BIRDS[1:]]))
    assert found.labels == [row[0] for row in BIRDS[1:]]


def test_a_column_name_is_never_a_pattern(size):
    found = read(as_csv([["label", "^a$", "*"], *[["x", "red", 1.5]] * 9]), categories="*")
    assert found.rows() == [["x", "red", "1.5"]] * 9


def test_long_remarks_do_not_hide_the_separator():
    rows = [["remark", "label", "x"], *(["worn, " * 150 + str(at), "a", at / 4] for at in range(12))]
    assert read(as_csv(rows, ";")).rows() == [row[1:] for row in rows[1:]]


def test_a_wide_table_may_have_a_title():
    x = np.random.default_rng(0).normal(size=(4, 400))
    assert np.array_equal(read(as_csv(TITLE + x.tolist(), "\t"), skip_rows=4).arrays.x, x)


def test_columns_parted_by_spaces():
    assert read(b"  1.5   2.25  0\n 10.5  -3.00  1\n", label=-1).arrays.x.tolist() == [
        [1.5, 2.25],
        [10.5, -3],
    ]


def test_a_space_in_a_list_of_labels_parts_nothing():
    assert read(np.eye(3), labels=b"red wine\nwhite wine\nred wine\n").record.classes == [
        "red wine",
        "white wine",
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(encoding):
    rows = [["label", "x"], *[["Gentoo", 1.5]] * 30_000, *[["Adélie", 2.5]] * 9]
    assert read(as_csv(rows, encoding=encoding)).record.classes == ["Adélie", "Gentoo"]


@pytest.mark.parametrize("form", ["xlsx", "xls"])
def test_a_workbooks_truth_values_stay_so(form):
    assert repr(read(FORMS[form]([["label", "x"], [True, 1.5], [False, 2]])).labels) == "[True, False]"


def test_a_row_without_a_label_is_left_out_aloud():
    found = read(b"label,x\na,1.5\n,2.5\nb,3.5\n")
    assert found.rows() == [["a", 1.5], ["b", 3.5]]
    assert "without a label" in found.record.notes[0]


AMBIGUOUS = b'label,mass\na,"3,750"\nb,"4,100"\n'
DIRTY = b"label,x\n" + b"a,1.5\n" * 8 + b"b,about 3\n"


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (AMBIGUOUS, {}, "decimal: .*'3,750' may be"),
        (DIRTY, {}, "'x'.*line 10 has 'about 3'.*`missing`"),
        (b"label,x\na,1\nb,2,3\n", {}, "Line 3 .* has 3 cells"),
        (b"label,x,y\na,1,2\nb,3,4\na,5", {}, "breaks off in line 4.*failed download"),
        (b"label,x\na,1\nb,inf\n", {}, "Line 3 .* inf in the column 'x'"),
        (b"label,x\n", {}, "no rows"),
        (as_csv(BIRDS), {"label": "speceis"}, "label: .*Did you mean 'Species'"),
        (as_xlsx(BIRDS), {"sheet": "tabel"}, "sheet: .*Did you mean 'table'"),
    ],
    ids=range(8),
)
def test_a_refusal_names_the_cause(content, options, message):
    with pytest.raises(InvalidInput, match=message):
        read(content, **options)


def test_options_settle_what_the_file_leaves_open():
    assert read(AMBIGUOUS, decimal=",").arrays.x[:, 0].tolist() == [3.75, 4.1]
    assert read(AMBIGUOUS, decimal=".").arrays.x[:, 0].tolist() == [3750, 4100]
    assert read(DIRTY, missing="about 3").rows()[-1] == ["b", None]
    assert read(DIRTY, categories="x").record.columns[0].categories == ["1.5", "about 3"]
    assert read(b"label,x\na,-999\nb,2\n", missing="-999").rows() == [["a", None], ["b", 2]]
    assert read(b"label,land\na,NA\nb,DE\n", missing=[]).rows() == [["a", "NA"], ["b", "DE"]]
    assert read(b"2019,2020\n1,2\n3,4\n", header=True).names == ["2019", "2020"]
    assert read(as_csv(BIRDS), label=0, drop=["island", "Bill"]).names == ["mass"]
    assert read(b"1,2\n3,4\n5,6\n", skip_rows=1).arrays.x.tolist() == [[3, 4], [5, 6]]
    assert read("label,x\nЩи,1\n".encode("koi8-r"), encoding="koi8-r").labels == ["Щи"]


@pytest.mark.parametrize(
    ("labels", "size", "options", "classes", "warning"),
    [
        (["f", "m", "NA"], "NA", {}, ["f", "m"], "without a label"),
        ([0, 1, "?"], 1.5, {}, [0, 1], "without a label"),
        (["f", "m", "unknown"], 1.5, {"missing": "unknown"}, ["f", "m"], "without a label"),
        ([0, 1, -99], 1.5, {"missing": "-99"}, [0, 1], "without a label"),
        (["EU", "AS", "NA"], "", {}, ["AS", "EU", "NA"], "'NA' was taken for a class"),
        (["EU", "AS", "NA"], 1.5, {"missing": ""}, ["AS", "EU", "NA"], None),
        (["Some", "All", "None"], "NA", {}, ["All", "None", "Some"], None),
    ],
)
@pytest.mark.parametrize("form", ["small", "large"])
def test_a_label_that_marks_a_gap_is_no_class(labels, size, options, classes, warning, form, monkeypatch):
    monkeypatch.setattr(delimited, "SMALL_BYTES", 64 if form == "large" else 2**16)
    rows = [["size", "label"], *([size if row == 4 else row + 0.25, labels[row % 3]] for row in range(30))]
    record = read(
        as_csv(rows), test=as_csv([rows[0], *([9.75, label] for label in labels)]), **options
    ).record
    assert (record.classes, record.rows, record.test_rows) == (classes, 10 * len(classes), len(classes))
    assert warning in record.warnings[0] if warning else not record.warnings
