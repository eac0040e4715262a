"""New pictures are brought to the framing of a model's training pictures, and only where they lack it."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from sklearn.datasets import load_sample_image

import attractor
import attractor_models as models
from tests.data.drawings import STYLES, in_a_frame, on_a_table, on_squared_paper, shaded

LETTERS = "BEFPR8"


def loaded(estimator, folder):
    return models.load(estimator.save(folder / "model.safetensors"))


@pytest.fixture(scope="module")
def reader(mnist, tmp_path_factory):
    fitted = models.SVM(C=10).fit(mnist["x"][:2000].reshape(-1, 28, 28), mnist["y"][:2000])
    return loaded(fitted, tmp_path_factory.mktemp("reader"))


@pytest.fixture(scope="module")
def digits(mnist):
    return mnist["test_x"].reshape(-1, 28, 28)


@pytest.mark.parametrize("style", STYLES.values(), ids=STYLES)
def test_a_drawing_is_read_as_well_as_a_clean_digit(reader, digits, mnist, style):
    draw, truth = np.random.default_rng(0), mnist["test_y"][100:140]
    drawings = [style(digit, draw) for digit in digits[100:140]]
    assert (reader.predict(drawings) == truth).sum() >= (reader.predict(digits[100:140]) == truth).sum() - 1


@pytest.mark.parametrize("style", [on_a_table, on_squared_paper])
def test_an_empty_page_is_blank(reader, style):
    draw = np.random.default_rng(0)
    with pytest.warns(attractor.DataWarning, match="Nothing is drawn in 4 pictures"):
        reader.predict([style(np.zeros((28, 28), np.uint8), draw) for _ in range(4)])


def test_a_picture_of_several_drawings_gets_a_warning(reader, digits):
    apart = np.hstack(np.pad(digits[:3], ((0, 0), (20, 20), (20, 20))))
    with pytest.warns(attractor.DataWarning, match="No single drawing"):
        reader.predict([Image.fromarray(255 - apart)])


@pytest.mark.parametrize("noise", [0, 60])
def test_pictures_that_have_the_framing_are_left_alone(reader, digits, noise):
    given = (digits[:1000] + np.random.default_rng(0).normal(0, noise, (1000, 28, 28))).clip(0, 255)
    kept = given.copy()
    assert np.array_equal(reader.decision_function(given), reader.decision_function(given, frame=False))
    assert np.array_equal(given, kept)


@pytest.mark.parametrize("content", ["place", "size"])
def test_a_place_or_a_size_that_tells_the_classes_apart_is_kept(content, tmp_path):
    def disc(label, zoom=1):
        x, radius = ((8, 24)[label], 5) if content == "place" else (16, (4, 12)[label])
        picture = Image.new("L", (32 * zoom, 32 * zoom), 0 if zoom == 1 else 255)
        ImageDraw.Draw(picture).circle((x * zoom, 16 * zoom), radius * zoom, 255 if zoom == 1 else 0)
        return picture

    y = np.arange(20) % 2
    model = loaded(models.KNN(k=1).fit(np.array([disc(label) for label in y]), y), tmp_path)
    assert model.predict([disc(0, 5), disc(1, 5)]).tolist() == [0, 1]


def test_a_drawing_that_touches_the_edge_is_not_taken_for_noise(tmp_path):
    bars = np.zeros((2, 12, 12), np.uint8)
    bars[0, 5:7, 2:10] = bars[1, 2:10, 5:7] = 255
    model, moved = loaded(models.PCA(components=1).fit(bars), tmp_path), np.roll(bars, (2, 2), (1, 2))
    assert np.allclose(model.transform(moved), model.transform(bars))


def test_photographs_share_no_framing(tmp_path):
    x = np.random.default_rng(0).integers(0, 256, (20, 16, 16, 3), np.uint8)
    assert loaded(models.Nearest().fit(x), tmp_path).record_.data.framing.drawings is None


def test_a_landscape_is_not_taken_for_a_digit(reader):
    with pytest.warns(attractor.DataWarning, match="No single drawing"):
        reader.predict(Image.fromarray(load_sample_image("china.jpg")))


def test_any_picture_gets_an_answer(reader):
    draw, pictures = np.random.default_rng(0), []
    for _ in range(150):
        size, low = draw.choice([1, 2, 5, 28, 29, 90], 2), draw.choice([0, 128, 250])
        picture = np.where(draw.random(size) < draw.choice([0, 0.01, 0.2, 0.9]), draw.integers(0, 256), low)
        pictures.append(Image.fromarray(np.uint8(picture)))
    with pytest.warns(attractor.DataWarning):
        assert len(reader.predict(pictures)) == len(reader.predict(pictures, unknown="#808080")) == 150


def test_a_job_says_what_it_did_shows_what_it_saw_and_reports_a_blank(lab, reader, digits, tmp_path):
    model, draw = lab.models.add(reader.save(tmp_path / "reader.safetensors")), np.random.default_rng(0)
    (photos := tmp_path / "photos").mkdir()
    Image.fromarray(digits[0]).save(photos / "a.png")
    in_a_frame(digits[1], draw).save(photos / "b.png")
    shaded(0 * digits[1], draw).save(photos / "c.png")
    Image.new("L", (28, 28)).save(photos / "d.png")
    with pytest.warns(attractor.DataWarning, match="Nothing is drawn in 2 pictures"):
        said = model.predict(photos)
    assert len(said.warnings) == 1 and said.dtype.kind == "i"
    assert said.table.column("prediction") == [7, 2, None, None]
    assert [score is None for score in said.table.column("score")] == [False, False, True, True]
    assert said.job.table("framing").records() == [{"row": 1, "mended": "centre, polarity, size"}]
    assert np.abs(said.job.array("seen")[1] - digits[1].ravel().astype(int)).mean() < 8
    assert said.job.figure("framing").startswith(b"\x89PNG")


def letter(text, at=(48, 48), size=(96, 96), points=80, colour="black"):
    picture = Image.new("RGB", size, "white")
    ImageDraw.Draw(picture).text(at, text, colour, ImageFont.load_default(points), anchor="mm")
    return picture


@pytest.fixture(scope="module")
def letters(lab, tmp_path_factory):
    clean = tmp_path_factory.mktemp("letters")
    for text in LETTERS:
        letter(text).save(clean / f"{text}.png")
    job = lab.run({"kind": "recall", "data": lab.datasets.add(clean, name="letters").id})
    return lab.models.get(job), job.array("stored")


@pytest.mark.parametrize("unknown", [None, "red"])
def test_a_shifted_scan_is_restored_and_a_stranger_is_not(letters, tmp_path, unknown):
    for text in LETTERS + "X":
        scan = letter(text, (52, 45))
        if unknown:
            scan.paste("red", (20, 20, 40, 30))
        scan.save(tmp_path / f"{text}.png")
    with pytest.warns(attractor.DataWarning, match="No stored pattern matches 1 cue"):
        restored = letters[0].recall(tmp_path, unknown=unknown)
    assert restored.table.column("match") == [f"{text}.png" for text in sorted(LETTERS)] + ["no match"]
    assert np.array_equal(restored[:-1], letters[1])
    assert "had to be reframed" in " ".join(restored.notes)


@pytest.mark.parametrize("hidden", [None, (0, 115, 400, 300)])
def test_a_letter_anywhere_in_a_photo_is_restored(letters, tmp_path, hidden):
    for text in LETTERS:
        photo = letter(text, (290, 90), (400, 300), 150)
        if hidden:
            photo.paste("red", hidden)
        photo.save(tmp_path / f"{text}.png")
    restored = letters[0].recall(tmp_path, unknown=hidden and "red")
    told_apart = [0, 1, 4, 5] if hidden else slice(None)  # The tops of E and F are alike.
    assert np.array_equal(restored[told_apart], letters[1][told_apart]), restored.table.records()


@pytest.mark.parametrize("model", ["nearest", {"type": "autoencoder", "epochs": 1}], ids=str)
@pytest.mark.parametrize("gap", [0, np.nan])
def test_half_a_digit_is_not_stretched(lab, digits, model, gap):
    data = lab.datasets.add(digits[:30], name="thirty")
    memory = lab.models.get(lab.run({"kind": "recall", "data": data.id, "model": model, "explain": False}))
    halves = np.where(np.arange(28)[:, None] < 14, digits[:30], gap)
    assert "framing" not in memory.submit("recall", halves).wait().result.tables


def test_half_a_digit_that_was_moved_is_restored(digits, tmp_path):
    memory = loaded(models.Nearest().fit(digits[:5]), tmp_path)
    halves = [Image.fromarray(digit).convert("RGB") for digit in np.roll(digits[:5], 3, 2)]
    for half in halves:
        half.paste("red", (0, 14, 28, 28))
    assert np.array_equal(memory.recall(halves, unknown="red").reshape(5, 28, 28), digits[:5])


def test_a_photo_with_no_black_of_its_own_is_restored_from_under_a_black_half(tmp_path):
    photos = np.random.default_rng(0).integers(100, 220, (4, 12, 12, 3), np.uint8)
    halves = photos * (np.arange(12)[:, None, None] < 6)
    assert np.array_equal(loaded(models.Nearest().fit(photos), tmp_path).recall(halves), photos)


def test_colour_drawings_keep_their_colours(tmp_path):
    colours = ["red", "green", "blue"]
    stored = np.array([letter("B", (16, 16), (32, 32), 30, colour) for colour in colours])
    memory = loaded(models.Nearest().fit(stored), tmp_path)
    photos = [letter("B", (70, 200), (300, 300), 120, colour) for colour in colours]
    assert np.array_equal(memory.recall(photos).reshape(stored.shape), stored)
