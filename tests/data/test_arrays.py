"""IDX, NumPy files, tensors and LIBSVM text."""

import bz2
import gzip
import io
import lzma

import numpy as np
import pytest
import torch
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from attractor import InvalidInput
from tests.data.files import as_idx, as_mat, as_npy, as_npz, read, write

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 5, 9), dtype=np.uint8)
LABELS = np.array([3, 1, 4, 1, 5, 9], np.uint8)


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("train-images-idx3-ubyte", gzip.compress),
        ("train-images-idx3-ubyte.gz", bytes),
        ("train-images.idx3-ubyte", bytes),
        ("images.csv", bz2.compress),
        ("images.gz", lambda content: gzip.compress(lzma.compress(content))),
    ],
)
def test_idx_goes_by_content(tmp_path, name, pack):
    found = read(write(tmp_path / name, pack(as_idx(IMAGES))), labels=gzip.compress(as_idx(LABELS)))
    assert (found.record.shape, found.labels) == ((5, 9), LABELS.tolist())
    assert np.array_equal(found.arrays.x, IMAGES.reshape(6, -1))


@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_idx_of_wider_numbers(dtype):
    assert np.array_equal(read(as_idx(-IMAGES.astype(dtype))).arrays.x, -IMAGES.astype(dtype).reshape(6, -1))


def test_a_folder_of_idx_files_is_sorted_out_by_name(tmp_path):
    for side, count in ("train", 4), ("t10k", 2):
        rows = slice(count) if side == "train" else slice(4, None)
        write(tmp_path / f"{side}-images-idx3-ubyte.gz", gzip.compress(as_idx(IMAGES[rows])))
        write(tmp_path / f"{side}-labels.idx1-ubyte", as_idx(LABELS[rows]))
    arrays = {"x": IMAGES[:4], "y": LABELS[:4], "test_x": IMAGES[4:], "test_y": LABELS[4:]}
    assert read(tmp_path).record.id == read(as_npz(**arrays)).record.id
    assert read(tmp_path).record.test_rows == 2


def test_transpose_is_applied_to_both_sides_and_saved():
    stored = IMAGES.swapaxes(1, 2)
    assert "`transpose`" in read(as_idx(stored)).notes
    found = read(as_idx(stored[:4]), test=as_idx(stored[4:]), transpose=True)
    assert (found.record.shape, found.record.transposed) == ((5, 9), True)
    assert np.array_equal(np.vstack([found.arrays.x, found.arrays.test_x]), IMAGES.reshape(6, -1))


@pytest.mark.parametrize(
    "source",
    [
        as_npy(np.asfortranarray(IMAGES)),
        as_npz(anything=IMAGES),
        IMAGES[:, None],
        IMAGES[..., None].repeat(3, 3),
        torch.tensor(IMAGES),
        IMAGES.astype(">u2"),
        torch.tensor(IMAGES, dtype=torch.bfloat16, requires_grad=True),
        IMAGES.tolist(),
    ],
    ids=range(8),
)
def test_arrays_in_any_layout(source):
    found = read(source)
    assert found.record.shape == (5, 9)
    assert np.array_equal(found.arrays.x, IMAGES.reshape(6, -1))


@pytest.mark.parametrize(
    "labels",
    [
        LABELS[:, None],
        LABELS.astype(float),
        np.eye(10)[LABELS],
        LABELS.tolist(),
        b"3\n1\n4\n1\n5\n9\n",
        b"digit\n3\n1\n4\n1\n5\n9\n",
    ],
    ids=range(6),
)
def test_labels_in_any_form(labels):
    assert read(IMAGES, labels=labels).labels == LABELS.tolist()


@pytest.mark.parametrize("form", [list, np.array, lambda words: "\n".join(words).encode()])
def test_text_labels(form):
    words = ["big cat", "NA", "dog", "dog", "red hen", "None"]
    assert read(IMAGES, labels=form(words)).labels == words


@pytest.mark.parametrize(
    ("low", "high", "dtype"), [(0, 1, int), (-1, 1, float), (0, 255, np.uint8), (0, 1, bool)]
)
def test_two_values_are_background_and_ink(low, high, dtype):
    x = np.where(IMAGES.reshape(6, -1) > 127, high, low).astype(dtype)
    record = read(x).record
    assert (record.scale, record.dtype) == ((low, high), np.dtype(dtype).name)


def test_measurements_are_not_taken_for_images():
    assert read(np.random.default_rng(0).normal(size=(9, 64))).record.shape is None
    pixels = np.random.default_rng(0).integers(0, 17, (9, 64))
    assert (read(pixels).record.shape, read(pixels).record.scale) == ((8, 8), (0, 16))
    assert read(pixels, shape="none").record.shape is None
    assert read(pixels, shape=(4, 16)).record.shape == (4, 16)


def test_copies_between_training_and_test_rows_are_reported():
    assert "2 of the 3 test rows are copies" in read(IMAGES[:5], test=IMAGES[3:]).notes
    assert "copies" not in read(IMAGES[:3], test=IMAGES[3:]).notes


def test_libsvm_base_and_width_are_those_of_the_training_file():
    found = read(b"1 0:5 1:6 3:8\n-1 2:7 # a remark\n", test=b"+1 1:1 2:2\n")
    assert found.arrays.x.tolist() == [[5, 6, 0, 8], [0, 0, 7, 0]]
    assert found.arrays.test_x.tolist() == [[0, 1, 2, 0]]
    assert found.labels == [1, -1]

    found = read(b"1 1:5 2:6\r\n2 2:7\r\n", test=b"1 2:1 9:2\n2\n")
    assert found.arrays.test_x.tolist() == [[0, 1], [0, 0]]
    assert "indices 9, outside the 1 to 2" in found.notes
    assert read(b"1 1:5\n", index_base=0, features=3).arrays.x.tolist() == [[0, 5, 0]]


def test_libsvm_text_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    x = (
        random.normal(size=(40, 30))
        * 10.0 ** random.integers(-9, 9, (40, 30))
        * (random.random((40, 30)) < 0.2)
    )
    x[[0, 7, 8, -1]] = 0
    dump_svmlight_file(x, np.arange(40) % 2, file := io.BytesIO(), query_id=np.arange(40) // 9)
    text = file.getvalue() + b"1 +3:+.5\t4:2. 29:-1E3\n"
    expected = load_svmlight_file(io.BytesIO(text))[0].toarray()
    np.testing.assert_array_equal(read(text, format="libsvm").arrays.x, expected)


@pytest.mark.parametrize(
    "pairs",
    ["3:7 1:2", "2:1 2:1", "2:", ":2", "2", "1:2:3", "1:2:3 4", "-1:2", "1.5:2", "1:2x", "9876543210:1"],
)
def test_a_faulty_line_of_libsvm_text_is_named(pairs):
    with pytest.raises(InvalidInput, match=r"Line 4 .* not valid LIBSVM"):
        read(f"1 1:5 2:6\n\n1\n2 {pairs}\n1 1:1\n".encode(), format="libsvm")


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (IMAGES, {"labels": LABELS[:3]}, "3 labels.*6 rows"),
        (IMAGES, {"test": np.zeros((2, 7))}, "7 values.*45"),
        (IMAGES, {"shape": "4x4"}, "shape: .*45 values"),
        (as_npz(a=IMAGES, b=IMAGES), {}, "'a', 'b'.*`array`.*`x`, `y`"),
        (np.zeros((0, 3)), {}, "no rows"),
        (np.ones((2, 2), complex), {}, "complex"),
        (b"1 1:5 2:6\n2 3:7 1:2\n", {}, "LIBSVM"),
    ],
    ids=range(7),
)
def test_a_refusal_names_the_cause(source, options, message):
    with pytest.raises(InvalidInput, match=message):
        read(source, **options)


@pytest.mark.parametrize("pack", [as_npz, as_mat])
def test_arrays_of_any_name_are_told_by_their_shapes_or_by_an_option(pack):
    x, kinds = np.random.default_rng(0).random((6, 5)), np.array([7, 8, 7, 8, 8, 7])
    arrays = {"meas": x, "species": kinds, "seconds": np.arange(6) / 2, "wavelengths": np.arange(5)}
    found = read(pack(**arrays))
    assert np.allclose(found.arrays.x, x) and found.arrays.y.tolist() == (kinds - 7).tolist()
    assert "The labels are 'species'" in " ".join(found.record.notes)
    assert not read(pack(**arrays), label="none").record.classes

    several = pack(**arrays, doubled=2 * x, site=kinds[::-1] + 2)
    with pytest.raises(InvalidInput, match="Name it in `array`"):
        read(several)
    assert not read(several, array="doubled").record.classes
    chosen = read(several, array="doubled", label="site")
    assert np.allclose(chosen.arrays.x, 2 * x) and chosen.record.classes == [9, 10]
