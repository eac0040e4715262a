"""Colour and deep pictures through jobs, figures, saved models and restored files."""

import imagecodecs
import numpy as np
from PIL import Image

import attractor_models
from tests.data.files import as_picture, write
from tests.data.test_colour import PHOTOS, PLANAR, folder_of

BOTTOM = np.arange(12)[:, None].repeat(10, 1) >= 6


def memory_of(lab, source, **options):
    data = lab.datasets.add(source, name="photos", **options)
    job = lab.run({"kind": "recall", "data": data.id, "model": "nearest"})
    return job, lab.models.get(job)


def test_a_memory_restores_colour_in_the_form_that_it_came_in(lab, tmp_path):
    job, memory = memory_of(lab, folder_of(tmp_path / "set", map(as_picture, PHOTOS)))
    (tmp_path / "recall.png").write_bytes(job.figure("recall"))
    drawn = {
        tuple(pixel)
        for pixel in np.asarray(Image.open(tmp_path / "recall.png").convert("RGB")).reshape(-1, 3)
    }
    assert {tuple(pixel) for pixel in PHOTOS[0].reshape(-1, 3)} <= drawn

    loaded, cues = (
        attractor_models.load(memory.save(tmp_path)),
        np.where(BOTTOM[..., None], np.uint8(9), PHOTOS),
    )
    for model in memory, loaded:
        assert np.array_equal(model.recall(cues, unknown=BOTTOM), PHOTOS)
        assert np.array_equal(model.recall(cues.transpose(0, 3, 1, 2), unknown=BOTTOM), PLANAR)
        assert np.array_equal(model.recall(cues[2], unknown=BOTTOM), PHOTOS[2])
    marked = folder_of(
        tmp_path / "cues", map(as_picture, np.where(BOTTOM[..., None], np.uint8([255, 0, 255]), PHOTOS))
    )
    memory.recall(marked, unknown="#ff00ff").save(tmp_path / "out")
    assert np.array_equal(Image.open(tmp_path / "out" / "3.png"), PHOTOS[3])
    mask = write(tmp_path / "mask.png", as_picture(np.uint8(BOTTOM)))
    assert np.array_equal(memory.recall(marked, unknown=mask), PHOTOS.reshape(4, -1))


def test_a_grey_memory_takes_colour_files(lab, tmp_path):
    files = folder_of(tmp_path, map(as_picture, PHOTOS))
    job, memory = memory_of(lab, files, colour=False)
    assert np.array_equal(memory.recall(files), job.array("stored"))


def test_deep_pictures_come_back_with_their_levels(lab, tmp_path):
    deep = PHOTOS * np.uint16(16) + 3
    files = folder_of(tmp_path / "set", map(imagecodecs.png_encode, deep))
    _, memory = memory_of(lab, files)
    memory.recall(files, unknown=BOTTOM).save(tmp_path / "out")
    assert np.array_equal(imagecodecs.png_decode((tmp_path / "out" / "1.png").read_bytes()), deep[1])
    assert (
        np.abs(memory.recall(Image.fromarray(PHOTOS[2])).reshape(12, 10, 3) - PHOTOS[2].astype(int)).max() < 1
    )


def test_a_classifier_tells_colours_of_one_brightness_apart(lab):
    draw, y = np.random.default_rng(0), np.arange(40) % 2
    x = np.uint8(
        np.array([(200, 60, 60), (40, 141, 60)])[y][:, None, None] + draw.integers(0, 50, (40, 8, 8, 1))
    )
    job = lab.run({"kind": "classify", "data": lab.datasets.add(x, labels=y, name="hues").id, "model": "knn"})
    assert job.result.metrics["accuracy"] == 1
    assert lab.models.get(job).predict(Image.fromarray(x[1]).resize((30, 30))).tolist() == [1]
