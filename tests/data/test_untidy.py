"""Files as people really save them give the same table as a clean one, or a message that names the cause."""

import io
import tarfile
import zipfile

import numpy as np
import pytest
import xlsxwriter
import xlwt

from attractor import InvalidInput
from attractor_worker.data.readers import delimited
from tests.data.files import as_csv, as_picture, as_xlsx, read, write

DRAW = np.random.default_rng(0)
HEADER = ["class", "girth", "height"]
SIZES = DRAW.normal([12, 40], [2, 7], (30, 2)).round(2)
TREES = [[["ash", "elm", "oak"][at // 10], *row] for at, row in enumerate(SIZES.tolist())]
AMOUNTS = [-11542.5, 0, 8734.25, -9.2, 120316.75]


def column(cells, **options):
    return read(as_csv([["label", "value"], *(["a", cell] for cell in cells)], ";"), **options)


@pytest.mark.parametrize(
    "cells",
    [
        ["-$11,542.50", "$0.00", "$8,734.25", "-$9.20", "$120,316.75"],
        ["$-11,542.50", "0", "$8,734.25", "$-9.20", "$120,316.75"],
        [" $(11,542.50)", " $-   ", " $8,734.25 ", "($9.20)", " $120,316.75 "],
        ["(11542.5)", "0", "8734.25", "(9.2)", "120316.75"],
        ["11.542,50- €", "-   €", "8.734,25 €", "9,20- €", "120.316,75 €"],
        ["-₹11,542.50", "₹0", "₹8,734.25", "-₹9.20", "₹1,20,316.75"],
        ["CHF -11'542.50", "CHF 0.00", "CHF 8'734.25", "CHF \N{EN DASH}9.20", "CHF 120'316.75"],
        ["(11542.5%)", "0", "8734.25%", "(9.2%)", "120316.75%"],
        ["-1.15425D+04", "0.0D+00", "8.73425D+03", "-9.2D+00", "1.2031675D+05"],
        *([form.format(amount) for amount in AMOUNTS] for form in ('="{}"', "[{}]", "np.float64({})")),
    ],
    ids=range(12),
)
def test_numbers_as_people_write_them(cells):
    assert column(cells).arrays.x[:, 0].tolist() == AMOUNTS


@pytest.mark.parametrize(
    ("odd", "usual"), [("<0.5", "{}"), ("ND", "{}"), ("{} g", "{} kg"), ("{}±0.1", "{}±0.2"), ("€{}", "${}")]
)
def test_measurements_that_cannot_be_settled_are_refused_and_never_categories(odd, usual):
    cells = [(usual if at % 2 else odd).format(size) for at, size in enumerate(SIZES[:, 0])]
    with pytest.raises(InvalidInput, match=r"'value'.*line 2 has.*`categories`"):
        column(cells)


@pytest.mark.parametrize("levels", [["<5", "5-10", ">10"], ["1", "2", "3+"], ["$0-$10", "$10-$20"]])
def test_ranges_stay_categories(levels):
    found = column(levels * 6)
    assert (found.record.columns[0].categories, "unit" in found.notes) == (sorted(levels), False)


def lines(template, top="", foot="", rows=TREES):
    return (top + "".join(template.format(*row) + "\n" for row in rows) + foot).encode()


def with_foot(*rows):
    return as_csv([HEADER, *TREES, *rows])


ARFF = "@relation the trees\n@attribute girth {}\n@attribute height numeric\n@attribute class{}\n@data\n"
WEKA = ARFF.format("real", " {ash,elm,oak}")
MEAN, SD = SIZES.mean(0).round(2).tolist(), SIZES.std(0, ddof=1).round(2).tolist()
TABLES = {
    "single quotes": lines("'{1}','{2}','{0}'"),
    "spaces, then a tab": lines('{1}    {2}\t"{0}"'),
    "ragged tabs": lines("{1}\t{2}\t{0}").replace(b"\t", b"\t\t", 3),
    "tabs for some spaces": lines("{1} {2} {0}").replace(b" ", b"\t", 5),
    "a commented header": lines(
        "{1} {2} {0}", "# Measured in the wood\n# girth height class\n", "# The end\n"
    ),
    "comments": lines("{0},{1},{2}", "# A survey\nclass,girth,height\n", "# The end\n"),
    "mean and SD": with_foot(["Mean", *MEAN], ["SD", *SD]),
    "extremes first": with_foot([], ["Min", *SIZES.min(0).tolist()], ["Median", 1, 2], ["n", 30, 30]),
    "a mean in any language": with_foot(["Moyenne", *MEAN], ["Écart type", *SD], ["Source: the wood"]),
    "captions in the last column": lines(
        "{1},{2},{0}", "girth,height,class\n", rows=[*TREES, ["Moyenne", *MEAN], ["Écart type", *SD]]
    ),
    "subtotals": as_csv(
        [HEADER]
        + [
            row
            for at in (0, 10, 20)
            for row in (
                *TREES[at : at + 10],
                [f"{TREES[at][0]} Total", *SIZES[at : at + 10].sum(0).round(2).tolist()],
            )
        ]
        + [["Grand Total", *SIZES.sum(0).round(2).tolist()]]
    ),
    "joined files": as_csv([HEADER, *TREES[:9], HEADER, *TREES[9:]]),
    "orange": lines("{0}\t{1}\t{2}\tx", "kind\tgirth\theight\tnote\nd\tc\tcontinuous\ts\nclass\t\t\tmeta\n"),
    "arff comments": lines("{1},{2},{0} % seen, twice", ARFF.format("real % cm", " {ash,elm,oak} % kinds")),
    "arff ranges": lines("{1},{2},{0}", ARFF.format("REAL [0,99]", "{ash elm oak}")),
    "arff tabs": lines("{1}\t{2} '{0}'", WEKA),
    "arff trailing commas": lines("{1}, {2}, {0},", WEKA),
    "arff weights": lines("{1},{2},{0}, {{2}}", WEKA),
    "sparse arff weights": lines("{{0 {1},1 {2},2 {0}}},{{0.5}}", WEKA),
    "arff in UTF-16 with CR": lines("{1},{2},{0}", WEKA).decode().replace("\n", "\r").encode("utf-16"),
    "libsvm with words": lines("{0} 1:{1} 2:{2}"),
    "libsvm with CR": b"\xef\xbb\xbf" + lines("{0} 1:{1} 2:{2}").replace(b"\n", b"\r"),
}


@pytest.mark.parametrize("form", TABLES)
def test_an_untidy_file_gives_the_clean_table(form, monkeypatch):
    for small in delimited.SMALL_BYTES, 64:
        monkeypatch.setattr(delimited, "SMALL_BYTES", small)
        found = read(TABLES[form])
        assert (found.labels, found.arrays.x.tolist()) == ([row[0] for row in TREES], SIZES.tolist())
        assert not found.record.warnings and (found.arrays.weights is not None) == ("weights" in form)


@pytest.mark.parametrize("first", ["BMI", "P1", "P2 3"])
def test_a_header_that_starts_like_a_picture_is_a_header(first):
    assert read(as_csv([[first, "height"], *SIZES.tolist()])).arrays.x.tolist() == SIZES.tolist()


@pytest.mark.parametrize(
    "start", [b"%%MatrixMarket matrix", b"# STOCKHOLM 1.0", b"CLUSTAL W", b"@read\nACGT\n+\nIIII"]
)
def test_a_text_format_that_is_not_read_is_not_taken_for_a_table(start):
    with pytest.raises(InvalidInput, match=r"Matrix Market|as FASTA"):
        read(start + b"\n1 2 3\n4 5 6\n")


@pytest.mark.parametrize("text", ["1,0,1\n0,1,0\n0,1,1\n,,\n", "⬛⬜⬛\n⬜⬛⬜\n⬜⬛⬛\n\n"])
def test_grids_from_a_sheet_or_in_squares(text):
    assert read((2 * text).encode()).arrays.x.tolist() == 2 * [[1, 0, 1, 0, 1, 0, 0, 1, 1]]


@pytest.mark.parametrize("sizes", ["3 3", "2 3 3\n", "3x3"])
def test_a_line_of_sizes_above_grids_is_no_data(sizes):
    found = read(f"{sizes}\n{2 * '101\n010\n011\n\n'}".encode())
    assert found.arrays.x.tolist() == 2 * [[1, 0, 1, 0, 1, 0, 0, 1, 1]]


@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
def test_numpys_header_names_the_columns(delimiter):
    np.savetxt(content := io.BytesIO(), SIZES, delimiter=delimiter, header=delimiter.join(HEADER[1:]))
    found = read(content.getvalue())
    assert (found.names, found.arrays.x.tolist()) == (HEADER[1:], SIZES.tolist())


def test_libsvm_text_without_labels():
    found = read(lines("1:{1} 2:{2}"))
    assert (found.arrays.y, found.arrays.x.tolist()) == (None, SIZES.tolist())


def test_a_late_word_in_a_large_untidy_file_keeps_the_numbers_before_it(monkeypatch):
    monkeypatch.setattr(delimited, "SMALL_BYTES", 64)
    monkeypatch.setattr(delimited, "_BATCH", 200)
    rows = [HEADER, *TREES * 10, ["oak", "?", 1.5]]
    found = read(as_csv(rows, ";", ","))
    assert found.rows() == [*rows[1:-1], ["oak", None, 1.5]]


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        (with_foot(["yew", 12.5, 41.25]), 31),
        (with_foot(["SD", 11.5, 38.25]), 31),
        (as_csv([HEADER, *[["oak", 1.25, 2.25]] * 9, ["yew", 1.25, 2.25]]), 10),
        (b"#,class,girth\n#1,oak,1.5\n# 2,elm,2.5\n", 2),
        (b"girth\theight\tclass\n1.5\t\toak\n\t2.5\telm\n", 2),
        (b"Monday 9:30 17:45\nFriday 9:15 16:00\nMonday 9:30 16:00\n", 3),
        (b"1,2,3,oak\n5,1,2,elm\n2,2,4,elm\n3,1,1,ash\n4,5,1,ash\n1,1,2,elm\n", 6),
        (as_csv(np.arange(7, 55).reshape(6, 8).tolist()), 6),
        (b"100\n101\n110\n", 3),
    ],
    ids=range(9),
)
def test_data_that_resembles_something_else_is_kept(content, rows):
    record = read(content).record
    assert (record.rows, record.source) == (rows, "csv")


@pytest.mark.parametrize(
    "names",
    [["kind", 400, 410, 420], ["region", 2019, 2020], [1100.5, 1098.6, 1096.6], ["class", 0.1, 0.5, 0.3]],
)
def test_numbers_may_name_the_columns(names):
    rows = [["ab"[at % 2], *row] for at, row in enumerate(DRAW.random((8, 3)).round(3).tolist())]
    rows = [row[: len(names)] if isinstance(names[0], str) else row[1:] for row in rows]
    found = read(as_csv([names, *rows]), test=as_xlsx([names, rows[0]]))
    assert (found.record.rows, found.record.test_rows, found.names[-1]) == (8, 1, str(names[-1]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lines("{1},{2},{0}", WEKA, "1,2,yew\n"), r"yew.*line 36\.$"),
        (lines("{1},{2},{0}", WEKA, "1,2"), "breaks off in line 36.*failed download"),
        (lines("{1},{2},{0}", ARFF.format("relational", " {a}")), "relational attribute"),
        (b"1,2 1:5 2:6\n", "has the labels '1,2'"),
        (b"X.X\n.X.\nX.X\n\nXXX\n.X.\n", "line 5 .* has 2 rows"),
        (b"X.X\n.X.\nX.X\n\nXXX\n.X\n.X.\n", "Line 6 .* has 2 cells"),
    ],
    ids=range(6),
)
def test_a_refusal_names_the_cause(content, message):
    with pytest.raises(InvalidInput, match=message):
        read(content)


def merged(rows, ranges, form):
    """`ranges` are of top, left, bottom and right."""
    covered = {
        (r, c)
        for top, left, bottom, right in ranges
        for r in range(top, bottom + 1)
        for c in range(left, right + 1)
    }
    content = io.BytesIO()
    book = xlwt.Workbook() if form == "xls" else xlsxwriter.Workbook(content, {"in_memory": True})
    sheet = book.add_sheet("table") if form == "xls" else book.add_worksheet()
    for top, left, bottom, right in ranges:
        if form == "xls":
            sheet.write_merge(top, bottom, left, right, rows[top][left])
        else:
            sheet.merge_range(top, left, bottom, right, rows[top][left])
    for line, row in enumerate(rows):
        for at, cell in enumerate(row):
            if (line, at) not in covered:
                sheet.write(line, at, cell)
    book.save(content) if form == "xls" else book.close()
    return content.getvalue()


@pytest.mark.parametrize("form", ["xlsx", "xls"])
def test_a_merged_value_fills_its_range(form):
    rows = [[kind, 5.5 + at // 15, *sizes, *sizes] for at, (kind, *sizes) in enumerate(TREES)]
    top = [["A survey"], ["class", "dose", "Trunk", "", "Crown", ""], ["", "", *["width", "height"] * 2]]
    ranges = [
        (0, 0, 0, 5),
        (1, 0, 2, 0),
        (1, 1, 2, 1),
        (1, 2, 1, 3),
        (1, 4, 1, 5),
        (3, 1, 17, 1),
        (18, 1, 32, 1),
    ]
    found = read(merged(top + rows, ranges + [(at, 0, at + 9, 0) for at in (3, 13, 23)], form))
    assert found.names == ["dose", "Trunk width", "Trunk height", "Crown width", "Crown height"]
    assert found.rows() == rows


def test_distinct_names_under_a_merged_heading_stay_as_they_are():
    found = read(merged([["Tree", "Size", ""], HEADER, *TREES], [(0, 1, 0, 2)], "xlsx"))
    assert (found.names, found.rows()) == (HEADER[1:], TREES)


@pytest.mark.parametrize(
    ("train", "test", "label"),
    [
        (as_csv([HEADER, *TREES]), as_csv([HEADER[1:], *(SIZES + 1).tolist()]), "class"),
        (as_csv([HEADER, *TREES]), as_csv([HEADER[1:], *(SIZES + 1).tolist()]), 0),
        (lines("{1},{2},{0}"), as_csv((SIZES + 1).tolist()), -1),
        (np.column_stack([SIZES, np.arange(30) % 3]), SIZES + 1, -1),
    ],
    ids=range(4),
)
def test_test_rows_may_lack_their_labels(train, test, label):
    found = read(train, test=test, label=label)
    assert (len(found.record.classes), found.arrays.test_y) == (3, None)
    assert np.array_equal(found.arrays.test_x, SIZES + 1)


@pytest.mark.parametrize("spelling", ["{}.".format, str.upper, "'{}'".format])
def test_test_labels_take_the_training_spelling(spelling):
    test = as_csv([HEADER, *([spelling(kind), *sizes] for kind, *sizes in TREES)])
    found = read(as_csv([HEADER, *TREES]), test=test)
    assert found.record.classes == ["ash", "elm", "oak"]
    assert np.array_equal(found.arrays.test_y, found.arrays.y)


def test_test_labels_in_another_coding_are_refused():
    with pytest.raises(InvalidInput, match=r"'0', '1', match none of the training labels, 'no', 'yes'"):
        read(SIZES[:4], labels=["no", "yes"] * 2, test=SIZES[4:6], test_labels=[0, 1])


@pytest.mark.parametrize("size", [256, 1024])
def test_embeddings_are_a_table_and_normalised_pictures_are_not(size):
    def unit(x):
        return x / np.linalg.norm(x, axis=1, keepdims=True)

    side, vectors = int(size**0.5), DRAW.normal(size=(20, size))
    for x in unit(vectors), unit(vectors.clip(0)), np.tanh(vectors):
        assert (read(x).record.shape, read(x).record.scale) == (None, None)
    smooth = vectors.reshape(20, side, side).cumsum(1).cumsum(2).reshape(20, -1)
    assert read(unit(smooth)).record.shape == (side, side)


PATTERNS = ["10001 01010 00100 01010", "11111 00100 00100 00100", "10000 10000 10000 11111"]
BITS = [[int(bit) for bit in pattern.replace(" ", "")] for pattern in PATTERNS]


def drawn(ink, background, between="", titles=("",) * 3):
    def row(bits):
        return between.join(ink if bit == "1" else background for bit in bits).rstrip()

    grids = ("\n".join(map(row, pattern.split())) for pattern in PATTERNS)
    return "\n\n".join(map(str.__add__, titles, grids)).encode()


@pytest.mark.parametrize(
    "symbols", [("1", "0"), ("X", "."), ("#", " "), ("█", "·"), ("X", "O"), ("*", ".", " "), ("1", "0", ",")]
)
def test_patterns_drawn_as_text(symbols):
    found = read(drawn(*symbols))
    assert (found.record.shape, found.arrays.x.tolist()) == ((4, 5), BITS)


def test_other_ways_to_draw_patterns():
    assert read(drawn("1", "-1", " ")).arrays.x.tolist() == (2 * np.array(BITS) - 1).tolist()
    assert read(drawn("X", ".", titles=["X\n", "T:\n", "# L\n"])).labels == ["X", "T", "L"]
    assert read("\n".join(PATTERNS).replace(" ", "").encode()).arrays.x.tolist() == BITS
    cue = read(drawn("1", "0"), test=b"1000?\n01010\n00100\n01010\n").arrays.test_x
    assert np.array_equal(cue, [[1, 0, 0, 0, np.nan, *BITS[0][5:]]], equal_nan=True)


PICTURES = [as_picture(image) for image in DRAW.integers(0, 256, (2, 8, 8), dtype=np.uint8)]


def test_links_in_a_tar_stand_for_their_files():
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for name, picture in zip(["./cat/0.png", "./dog/0.png"], PICTURES, strict=True):
            (entry := tarfile.TarInfo(name)).size = len(picture)
            archive.addfile(entry, io.BytesIO(picture))
        for name, kind, target in (
            ("./cat/1.png", tarfile.LNKTYPE, "./cat/0.png"),
            ("./dog/1.png", tarfile.SYMTYPE, "0.png"),
            ("./dog/2.png", tarfile.SYMTYPE, "../../elsewhere.png"),
        ):
            (entry := tarfile.TarInfo(name)).type, entry.linkname = kind, target
            archive.addfile(entry)
    found = read(content.getvalue())
    assert (found.labels, found.record.skipped) == (["cat", "cat", "dog", "dog"], ["dog/2.png"])
    assert np.array_equal(found.arrays.x[::2], found.arrays.x[1::2])


@pytest.mark.parametrize(("name", "separator"), [("Löwe".encode(), "/"), ("Löwe".encode("cp437"), "\\")])
def test_a_zips_names_without_the_flag_for_utf8(name, separator):
    content, stand_in = io.BytesIO(), "Q" * len(name)
    with zipfile.ZipFile(content, "w") as archive:
        for folder, picture in zip([stand_in, "Wolf"], PICTURES, strict=True):
            archive.writestr(f"{folder}{separator}0.png", picture)
    assert read(content.getvalue().replace(stand_in.encode(), name)).labels == ["Löwe", "Wolf"]


def test_a_backslash_in_a_folder_is_part_of_a_name(tmp_path):
    for name, picture in zip(["a\\b", "a\\c"], PICTURES, strict=True):
        write(tmp_path / name / "0.png", picture)
    assert read(tmp_path).labels == ["a\\b", "a\\c"]
