import shutil

import numpy as np
import pytest
from PIL import Image

from attractor import InvalidInput
from attractor_worker.data.arrays import unpack_names
from tests.data.files import as_picture, black_on_white, read, symbols, write

SYMBOL = symbols(1)[0]
SEEN = black_on_white(SYMBOL)


def in_alpha(colour):
    return as_picture(np.dstack([np.full((16, 16, 3), colour, np.uint8), 255 - SEEN]))


def with_palette(colours, **options):
    image = Image.fromarray(SYMBOL.astype(np.uint8))
    image.putpalette(colours)
    return as_picture(image, **options)


@pytest.mark.parametrize(
    "content",
    [
        in_alpha(0),
        in_alpha(255),
        as_picture(np.dstack([np.zeros_like(SEEN), 255 - SEEN])),
        with_palette([255, 255, 255, 0, 0, 0]),
        with_palette([0, 0, 0, 0, 0, 0], transparency=0),
        as_picture(~SYMBOL),
        *(as_picture(SEEN, format) for format in ("BMP", "GIF", "TIFF", "PPM")),
        as_picture(SEEN, "WEBP", lossless=True),
        as_picture(SEEN, "AVIF", quality=100),
        as_picture(np.dstack([np.zeros((16, 16, 3), np.uint8), 255 - SEEN]), "AVIF", quality=100),
        Image.fromarray(SEEN),
    ],
    ids=range(14),
)
def test_a_picture_is_what_a_person_sees(content):
    found = read(content)
    assert np.array_equal(found.arrays.x.reshape(16, 16), SEEN)
    assert found.record.scale == (255, 0)


def test_a_shape_of_one_colour_keeps_it_or_becomes_black():
    yellow = in_alpha((255, 220, 0))
    assert np.array_equal(read(yellow, colour=False).arrays.x.reshape(16, 16), SEEN)
    assert np.array_equal(
        read(yellow).arrays.x.reshape(16, 16, 3), np.where(SYMBOL[..., None], [255, 220, 0], 255)
    )


@pytest.mark.parametrize("format", ["JPEG", "AVIF", "TIFF", "WEBP"])
def test_a_photo_is_turned_upright_and_scaled_down(format):
    upright, exif = np.kron(SEEN, np.ones((32, 64), np.uint8)), Image.Exif()
    exif[0x0112] = 6
    found = read(as_picture(np.dstack([np.rot90(upright)] * 3), format, exif=exif))
    height, width = found.record.shape
    assert height * width <= 128 * 128 and width / height == pytest.approx(2, abs=0.03)
    expected = np.asarray(Image.fromarray(upright).resize((width, height)))
    assert np.abs(found.arrays.x.reshape(height, width) - expected.astype(int)).mean() < 4


def test_mixed_sizes_are_fitted_without_stretching(tmp_path):
    for name, image in {
        "a": SEEN,
        "b": SEEN,
        "c": np.kron(SEEN, np.ones((3, 3), np.uint8)),
        "d": SEEN[:, :8],
    }.items():
        write(tmp_path / f"{name}.png", as_picture(image))
    x = read(tmp_path).arrays.x.reshape(4, 16, 16)
    assert np.array_equal(x[2] < 128, SYMBOL)
    assert np.array_equal(x[3, :, 4:12], SEEN[:, :8]) and (x[3, :, :4] == 255).all()
    assert read(tmp_path, shape="8x8").record.shape == (8, 8)


@pytest.fixture
def classes(tmp_path):
    for at, symbol in enumerate(symbols(4)):
        write(tmp_path / "set" / ["cat", "dog"][at // 2] / f"{at}.png", as_picture(black_on_white(symbol)))
    return tmp_path / "set"


@pytest.mark.parametrize("archive", [None, "zip", "gztar"])
def test_clutter_is_listed_and_makes_no_class(classes, archive):
    clutter = [
        ".DS_Store",
        "cat/Thumbs.db",
        "__MACOSX/cat/._0.png",
        "LICENSE.txt",
        "docs/notes.md",
        "preview.png",
    ]
    for name in clutter:
        write(classes / name, as_picture(SEEN) if name.endswith("png") else b"\0\1 clutter")
    found = read(shutil.make_archive(classes, archive, classes.parent, "set") if archive else classes)
    assert (found.record.classes, found.record.counts) == (["cat", "dog"], [2, 2])
    assert sorted(found.record.skipped) == sorted(f"set/{name}" for name in clutter)
    assert unpack_names(found.arrays.names) == ["cat/0.png", "cat/1.png", "dog/2.png", "dog/3.png"]


def test_a_broken_image_among_good_ones_is_reported(classes):
    write(classes / "cat" / "page.png", b"<!DOCTYPE html><html>Not found</html>")
    write(classes / "dog" / "half.png", as_picture(SEEN)[:60])
    found = read(classes)
    assert found.record.rows == 4
    assert "2 images that could not be read" in found.record.notes[0]
    assert "failed download" in found.record.notes[0]


@pytest.mark.parametrize("top", ["all", "test"])
def test_train_and_test_folders_are_a_split(classes, tmp_path, top):
    shutil.copytree(classes, tmp_path / top / "train")
    write(tmp_path / top / "test" / "dog" / "9.png", as_picture(SEEN))
    found = read(tmp_path / top)
    assert (found.record.classes, found.record.rows, found.arrays.test_y.tolist()) == (["cat", "dog"], 4, [1])


def test_labels_by_file_name(classes):
    assert read(classes / "cat").record.classes == []
    assert read(classes / "cat", labels=b"file,label\n1.png,b\n0.png,a\n").labels == ["a", "b"]


def test_a_folder_without_data_is_refused(tmp_path):
    write(tmp_path / "README.md", b"Nothing here")
    with pytest.raises(InvalidInput, match="no image and no data file"):
        read(tmp_path)
