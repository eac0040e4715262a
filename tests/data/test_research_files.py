"""FASTA, MATLAB, sparse matrices, and named splits."""

import base64
import gzip
import io
import zlib

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from attractor import InvalidInput, TooLarge
from tests.data.files import as_csv, as_mat, as_npz, as_picture, read, write

IMAGES = np.random.default_rng(0).integers(0, 256, (12, 8, 8), dtype=np.uint8)
ROWS, LABELS = IMAGES.reshape(12, -1)[:, :7], np.arange(12) % 3
# HDF5 as MATLAB 7.3 lays it out: `X` is `arange(12).reshape(4, 3) / 4`, compressed, and `y` is 1, 2, 1, 2.
VERSION_73 = zlib.decompress(
    base64.b64decode(
        "eNrzdQzxcXRSMNczVvB1DNFNy8xJVaAXYGDy9GUYBQMKOj1c3Hi5pLjAHA4OBhYGAYgEE4T6DwUHpFD5MP0JUJoRSndA6RVM"
        "MHFGsJwEVFwQaj66upAgV1eQ6v9oAGaPAQuEFhiNshEJPFwdA0B0BJQPS08nmFDVweQr0dKlA5n2MjKwQ8xghPE1IDQTRIAZ"
        "qg6aPLHwJcBaBRXsGTigLjHhZjD5D1XIChQFyTMxQwzkZlAA8xnh9nGAc1BKalpOYkkq3FwOaAgwMzFXsCKsZgFLAQEPgwFU"
        "Py9QgIPBF1zOxyfnJBYXg8SFgeazIYVPSn5pUk4qcshiB8F+/i6MwMKBA8pXYMYffrD8ukF8NA0jA1B5x4ilvNMhoG8DPyof"
        "Pb1xjAbtKBgFo2AUjIJRMApGwbACFXHJCQ5s+m8Uv/BrnH3CsFDf4af8gi/yGmcfMSyUd/gZv8CEOWTOWUaGTQacZhAdH+xR"
        "u0Do/FEwCkbBKBgFo2AUDHbAyMCGdzwSNp7HAlePyid6PJIJYiB8nJHxDnTkSQHFPeSPM1Kn+QEApi9+7A=="
    )
)


def sequences(found, x):
    return ["".join(found.record.columns[0].categories[code] for code in row) for row in x]


@pytest.mark.parametrize(
    "content",
    [
        b">one\nAC-DE\n>two words\nACWD-\n",
        gzip.compress(b">one\nAC-DE\n>two words\nACWD-"),
        b"; A remark\r\n>one\r\nac.\r\nde\r\n\r\n>two words\r\nACW\r\nD-\r\n",
        b"\xef\xbb\xbf>one\rAC-DE\r>two words\rACWD-\r",
        b">one\nAC-DE\n>two words\nACWkkD-\n",
    ],
    ids=["plain", "gzip", "wrapped", "old mac", "a3m"],
)
def test_fasta_gives_one_category_column_for_each_site(content):
    found = read(content)
    assert sequences(found, found.arrays.x) == ["AC-DE", "ACWD-"]
    assert [column.categories for column in found.record.columns] == [list("-ACDEW")] * 5
    assert [bytes(row).rstrip(b"\0") for row in found.arrays.ids] == [b"one", b"two words"]


def test_test_sequences_extend_the_alphabet_of_every_site():
    found = read(b">a\nCG\n>b\nGG\n", test=b">c\nAG\n", labels=["x", "y"])
    assert (sequences(found, found.arrays.x), sequences(found, found.arrays.test_x)) == (["CG", "GG"], ["AG"])
    assert found.record.columns[0].categories == found.record.columns[1].categories


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b">a\nACGT\n>b\nACG\n", {}, "not aligned: the first has 4 letters.*line 3 has 3"),
        (b">a\nACGT\n>b\nAC4T\n", {}, "Line 4 .* has '4'"),
        (b">a\nACGT\n", {"test": b">b\nACG\n"}, "3 sites"),
        (as_npz(x=ROWS), {"test_split": "validation", "test": as_npz(a=ROWS, b=ROWS)}, "'a', 'b'"),
        (as_npz(train=ROWS, test=ROWS), {"test_split": "validation"}, "no validation split"),
        (as_mat(a=ROWS, b=ROWS), {}, "'a', 'b'"),
        (as_mat(x=IMAGES)[:-40], {}, "cut short"),
    ],
    ids=range(7),
)
def test_a_refusal_names_the_cause(content, options, message):
    with pytest.raises(InvalidInput, match=message):
        read(content, **options)


@pytest.mark.parametrize("save", [as_npz, as_mat])
@pytest.mark.parametrize(
    "names",
    [
        "train_data valid_data test_data train_labels valid_labels test_labels",
        "X_train X_val X_test y_train y_val y_test",
        "trainX devX testX trainY devY testY",
        "Xtr Xva Xte Ytr Yva Yte",
        "training validation testing traininglabels validationlabels testinglabels",
        "train_spikes val_spikes test_spikes train_y val_y test_y",
    ],
)
def test_named_splits_stay_apart(save, names):
    parts = [*np.split(ROWS, [5, 8]), *np.split(LABELS, [5, 8])]
    content = save(**dict(zip(names.split(), parts, strict=True)))
    for options, tested in ({}, 2), ({"test_split": "validation"}, 1):
        found = read(content, **options)
        assert np.array_equal(found.arrays.x, parts[0]) and np.array_equal(found.arrays.y, parts[3])
        assert np.array_equal(found.arrays.test_x, parts[tested])
        assert np.array_equal(found.arrays.test_y, parts[3 + tested])
        assert "is not used" in found.notes


def test_test_rows_never_become_training_rows():
    split = as_npz(x=ROWS, x_train=ROWS[:8], x_test=ROWS[8:])
    assert np.array_equal(read(split).arrays.x, ROWS[:8])
    assert np.array_equal(read(ROWS[:8], test=split).arrays.test_x, ROWS[8:])
    assert "'test_idx'" in read(as_npz(x=ROWS, test_idx=np.arange(3))).record.warnings[0]


@pytest.mark.parametrize(
    "variables",
    [
        {"X": IMAGES.transpose(1, 2, 0)},
        {"X": IMAGES.transpose(1, 2, 0)[:, :, None]},
        {"X": IMAGES},
        {"X": IMAGES.swapaxes(1, 2).reshape(12, -1)},
        {"data": IMAGES.swapaxes(1, 2).reshape(12, -1).T, "rate": 0.5},
        {"fea": scipy.sparse.csc_array(IMAGES.swapaxes(1, 2).reshape(12, -1).astype(float))},
    ],
    ids=["stacked", "with a channel", "from numpy", "in rows", "in columns", "sparse"],
)
def test_matlab_pictures_come_upright(variables):
    found = read(as_mat(**variables, y=LABELS))
    assert (found.record.shape, found.labels) == ((8, 8), LABELS.tolist())
    assert np.array_equal(found.arrays.x, IMAGES.reshape(12, -1))


def test_matlab_rows_can_be_left_as_they_are():
    assert np.array_equal(read(as_mat(X=IMAGES.reshape(12, -1)), transpose=False).arrays.x[0], IMAGES[0].flat)


def test_matlab_structures_and_cells_of_labels():
    words = np.array(["oak", "silver birch", "elm"], object)[LABELS]
    parts = {"train": slice(8), "test": slice(8, None)}
    found = read(as_mat(trees={side: {"x": ROWS[at], "labels": words[at]} for side, at in parts.items()}))
    assert found.labels == words[:8].tolist()
    assert np.array_equal(found.arrays.test_x, ROWS[8:])


def test_a_matlab_file_that_would_crash_scipy_is_refused():
    scipy.io.savemat(saved := io.BytesIO(), {"x": np.ones((2, 2))})
    content = bytearray(saved.getvalue())
    content[-40] = 0  # The type of the values.
    with pytest.raises(InvalidInput, match="damaged, as a MATLAB file"):
        read(bytes(content))


def test_matlab_version_73():
    found = read(VERSION_73)
    assert (found.arrays.x.tolist(), found.labels) == (
        (np.arange(12).reshape(4, 3) / 4).tolist(),
        [1, 2, 1, 2],
    )


def as_sparse(matrix):
    content = io.BytesIO()
    scipy.sparse.save_npz(content, matrix)
    return content.getvalue()


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dia"])
@pytest.mark.parametrize("unit", [1, -0.25])
def test_a_sparse_matrix_gives_its_rows(form, unit):
    x = np.where(ROWS > 150, ROWS, 0) * float(unit)
    assert np.array_equal(read(as_sparse(scipy.sparse.coo_array(x).asformat(form))).arrays.x, x)


@pytest.mark.parametrize("save", [as_sparse, lambda matrix: as_mat(x=matrix)])
def test_a_sparse_matrix_that_is_too_large_when_dense_is_refused(save):
    with pytest.raises(TooLarge, match="limit"):
        read(save(scipy.sparse.coo_array(([1.0], ([0], [0])), (10**7, 10**4))))


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("training_set", "test_set"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("Training", "Testing"),
        ("trainset", "valset"),
        ("TrainImages", "TestImages"),
        ("train_images", "test1"),
    ],
)
def test_split_folders_under_any_usual_name(tmp_path, train, test):
    for at, image in enumerate(IMAGES):
        write(
            tmp_path / (train if at < 8 else test) / ["car", "train"][at % 2] / f"{at}.png", as_picture(image)
        )
    record = read(tmp_path).record
    assert (record.classes, record.rows, record.test_rows) == (["car", "train"], 8, 4)


def test_classes_that_only_resemble_splits_stay_classes(tmp_path):
    for at, image in enumerate(IMAGES):
        write(tmp_path / ["car", "test tube", "train"][at % 3] / f"{at}.png", as_picture(image))
    assert read(tmp_path).record.classes == ["car", "test tube", "train"]


@pytest.mark.parametrize("path", ["{}.csv", "{}/rows.csv"])
def test_tables_in_three_splits(tmp_path, path):
    for side, rows in zip(["train", "valid", "test"], np.split(ROWS, [5, 8]), strict=True):
        write(tmp_path / path.format(side), as_csv(rows.tolist()))
    write(tmp_path / "sample_submission.csv", b"id,answer\n1,0\n")
    write(tmp_path / "copy.mat", as_mat(x=ROWS))
    found = read(tmp_path)
    assert np.array_equal(found.arrays.x, ROWS[:5]) and np.array_equal(found.arrays.test_x, ROWS[8:])


def test_a_classifier_of_sequences_predicts_test_rows_and_new_files(lab, tmp_path):
    def fasta(name, sequences):
        return write(
            tmp_path / name, "".join(f">{name}{at}\n{each}\n" for at, each in enumerate(sequences)).encode()
        )

    train = fasta("known", ["AAAC", "AAAG", "AACA", "TTTC", "TTTG", "TTCT"])
    new = fasta("new", ["ttta", "GAAA"])
    data = lab.datasets.add(train, labels=list("aaattt"), test=new, name="sequences")
    job = lab.run({"kind": "classify", "data": data.id, "model": {"type": "knn", "k": 1}})
    said = lab.models.get(job.result.model).predict(new)
    assert job.array("predictions").tolist() == said.table.column("prediction") == ["t", "a"]
    assert said.table.column("id") == ["new0", "new1"]
