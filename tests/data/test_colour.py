"""Colour, pictures of over 8 bits, and stacks of pictures."""

import io

import imagecodecs
import numpy as np
import pytest
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter

from attractor.specs.damage import Downscale, Erase, Flip, Mask
from attractor.specs.data import Data
from attractor_models.preprocessing.coder import Coder
from attractor_models.preprocessing.damage import corrupter
from attractor_worker.data.arrays import unpack_names
from tests.data.files import as_picture, read, write

_SMOOTH = gaussian_filter(np.random.default_rng(0).normal(size=(4, 12, 10, 3)), (0, 2, 2, 0))
PHOTOS = (255 * (_SMOOTH - _SMOOTH.min()) / np.ptp(_SMOOTH)).round().astype(np.uint8)
PLANAR = PHOTOS.transpose(0, 3, 1, 2)
LEVELS = np.arange(120).reshape(12, 10)


def folder_of(path, contents, ending="png"):
    for at, content in enumerate(contents):
        write(path / f"{at}.{ending}", content)
    return path


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (PHOTOS, {}),
        (PLANAR, {}),
        (np.concatenate([PHOTOS, np.full((4, 12, 10, 1), 255, np.uint8)], 3), {}),
        (PHOTOS.reshape(4, -1), {"shape": "12x10x3"}),
        (PLANAR.reshape(4, -1), {"shape": "12x10"}),
        (None, {}),
    ],
    ids=range(6),
)
def test_every_layout_gives_the_same_colour_rows(source, options, tmp_path):
    source = folder_of(tmp_path, map(as_picture, PHOTOS)) if source is None else source
    found = read(source, **options)
    assert found.record.shape == (12, 10, 3)
    assert np.array_equal(found.arrays.x, PHOTOS.reshape(4, -1))
    grey = read(source, **options, colour=False)
    expected = [np.asarray(Image.fromarray(photo).convert("L")).ravel() for photo in PHOTOS]
    assert grey.record.shape == (12, 10) and np.abs(grey.arrays.x.astype(int) - expected).max() <= 1


def test_one_picture_in_colour_makes_the_set_so(tmp_path):
    grey = PHOTOS[1, ..., 0]
    assert read(as_picture(np.dstack([grey] * 3), "JPEG")).record.shape == (12, 10)
    assert read(as_picture(grey), colour=True).record.shape == (12, 10, 3)
    found = read(folder_of(tmp_path, [as_picture(PHOTOS[0]), as_picture(grey)]))
    assert np.array_equal(found.arrays.x.reshape(2, 12, 10, 3), [PHOTOS[0], np.dstack([grey] * 3)])


def colour_tiff(picture):
    return imagecodecs.tiff_encode(picture, photometric="rgb")


def planar_tiff(picture):
    return imagecodecs.tiff_encode(picture.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")


def ppm(picture):
    return b"P6 10 12 65535\n" + picture.astype(">u2").tobytes()


@pytest.mark.parametrize(
    ("pictures", "encode"),
    [
        (np.uint16([LEVELS, LEVELS // 2]), imagecodecs.png_encode),
        (np.uint16([LEVELS * 34, LEVELS]), imagecodecs.tiff_encode),
        (np.uint16([LEVELS % 2, LEVELS > 50]), imagecodecs.png_encode),
        (np.float32([LEVELS * 0.99 / 119, LEVELS * 1.01 / 119]), imagecodecs.tiff_encode),
        (PHOTOS * np.uint16(15), imagecodecs.png_encode),
        (PHOTOS * np.uint16(15), imagecodecs.tiff_encode),
        (PHOTOS * np.uint16(15), planar_tiff),
        (PHOTOS * np.uint16(15), ppm),
        (np.float64([LEVELS / 128, LEVELS / 256]), imagecodecs.tiff_encode),
        (PHOTOS / np.float32(256), colour_tiff),
    ],
    ids=range(10),
)
def test_pictures_of_over_eight_bits_keep_their_levels(pictures, encode, tmp_path):
    found = read(folder_of(tmp_path, map(encode, pictures), "tif" if "tiff" in encode.__name__ else "png"))
    assert np.array_equal(found.arrays.x.reshape(pictures.shape), pictures)
    assert sorted(found.record.scale) == [pictures.min(), pictures.max()]


def test_a_stack_of_doubles_has_a_picture_for_each_page():
    stack = PHOTOS[..., 0] / 256
    assert np.array_equal(read(imagecodecs.tiff_encode(stack)).arrays.x.reshape(stack.shape), stack)


def test_pictures_that_are_left_out_or_filed_oddly_get_a_warning(tmp_path):
    for path in "apprentissage/cat", "apprentissage/dog", "essai/cat", "essai/dog":
        write(tmp_path / path / "a.png", as_picture(PHOTOS[0]))
    write(tmp_path / "essai/dog/b.tga", as_picture(PHOTOS[0], "TGA"))
    warnings = " ".join(read(tmp_path).record.warnings)
    assert "each hold the folders 'cat', 'dog'" in warnings and "b.tga' is not an image of a kind" in warnings


def test_eight_bits_among_twelve_are_stretched(tmp_path):
    found = read(
        folder_of(tmp_path, [as_picture(np.uint16(LEVELS * 34)), as_picture(np.uint8(LEVELS > 60) * 255)])
    )
    assert np.array_equal(found.arrays.x.reshape(2, 12, 10), [LEVELS * 34, (LEVELS > 60) * 4095])


@pytest.mark.parametrize(("format", "count"), [("TIFF", 4), ("GIF", 1)])
def test_a_stack_has_a_picture_for_each_page_and_an_animation_one(format, count, tmp_path):
    first, *rest = map(Image.fromarray, PHOTOS[..., 0])
    first.save(content := io.BytesIO(), format, save_all=True, append_images=rest)
    found = read(write(tmp_path / "cells.tif", content.getvalue()))
    assert np.array_equal(found.arrays.x.reshape(-1, 12, 10), PHOTOS[:count, ..., 0])
    assert unpack_names(found.arrays.names)[-1] == ("cells page 4.tif" if count > 1 else "cells.tif")
    assert (count == 1) == ("only the first" in " ".join(found.record.notes))


def test_damage_treats_all_channels_of_a_pixel_alike(device):
    found = read(PHOTOS)
    coder = Coder.fit(found.record, found.arrays.x, Data(), "real")
    patterns = torch.tensor(found.arrays.x / np.float32(255), device=device)

    def damaged(damage):
        values, known = corrupter(damage, coder, device)(patterns, torch.Generator(device).manual_seed(0))
        return [
            each if each is None else each.cpu().numpy().reshape(PHOTOS.shape) for each in (values, known)
        ]

    assert np.array_equal(
        damaged(Mask(side="left"))[1], np.broadcast_to(np.arange(10)[:, None] >= 5, PHOTOS.shape)
    )
    for changed in (
        ~damaged(Erase(fraction=0.25))[1],
        np.abs(damaged(Flip(fraction=0.25))[0] * 255 - PHOTOS) > 0.5,
    ):
        assert (
            np.array_equal(changed.any(3), changed.all(3)) and changed.any(3).sum((1, 2)).tolist() == [30] * 4
        )
    means = PHOTOS.reshape(4, 6, 2, 5, 2, 3).mean((2, 4)).repeat(2, 1).repeat(2, 2)
    assert np.allclose(damaged(Downscale())[0] * 255, means, atol=1e-3)
