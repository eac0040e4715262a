import io
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.colors import to_rgb
from PIL import Image

from attractor.records.figure import Bars, HeatMap, Images, Lines, Mark, Series, Strip
from attractor_api.figures import draw, lines
from attractor_api.figures.colours import UNKNOWN
from attractor_api.figures.style import FAR, WIDTH
from attractor_api.figures.text import numbers

AWKWARD = r"$\x$ <b>&"


def figures(text):
    series = [Series(label=text, x=[1, 2], y=[3, 4], low=[2, 3], high=[4, 5])]
    marks = [Mark(axis="y", value=1, label="mark")]
    return [
        Images(title=text, height=1, width=2, strips=[Strip(label=text, pixels=b"\0\xff")]),
        Lines(title=text, x_label="across", y_label="up", series=series, marks=marks),
        HeatMap(title=text, x_label="across", y_label="up", value_label="v", values=[[1, None]], rows=[text]),
        Bars(title=text, value_label="across", labels=[text], values=[-1]),
    ]


def texts(figure):
    return [node.text for node in ElementTree.fromstring(draw(figure, "svg")).findall(".//{*}text")]


def pixels(figure):
    return np.array(Image.open(io.BytesIO(draw(figure, "png"))).convert("RGB"))


@pytest.mark.parametrize("figure", figures(AWKWARD), ids=lambda figure: figure.type)
def test_text_is_drawn_as_it_is_and_axes_are_labelled(figure):
    drawn = texts(figure)
    assert drawn.count(AWKWARD) == 2
    assert figure.type == "images" or "across" in drawn
    assert pixels(figure).std() > 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("text", ["", "\x00\x1b[31m\n", "猫", "long " * 500, "x" * 500])
def test_any_text_gives_a_well_formed_picture_of_the_usual_width(text):
    for figure in figures(text):
        assert ElementTree.fromstring(draw(figure, "svg")).get("width") == "440pt"


def test_pixels_are_equal_squares_and_unknown_is_neither_ink_nor_background():
    board = (np.indices((7, 7)).sum(0) % 2).astype(np.uint8)
    strip = Strip(pixels=bytes(49), unknown=board.tobytes())
    drawn = pixels(Images(title="", height=7, width=7, strips=[strip]))
    rows, columns = np.nonzero((drawn == 0).all(2))
    tile = drawn[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    zoom = len(tile) // 7
    expected = np.kron(board, np.ones((zoom, zoom)))[..., None] * np.round(255 * np.array(to_rgb(UNKNOWN)))
    assert zoom > 4
    np.testing.assert_array_equal(tile, expected)


@pytest.mark.parametrize(
    "figure",
    [
        Images(title="t", height=2, width=2, strips=[]),
        Lines(title="t", x_label="x", y_label="y", series=[Series(label="", x=[], y=[])]),
        HeatMap(title="t", x_label="x", y_label="y", value_label="v", values=[[None]]),
        HeatMap(title="t", x_label="x", y_label="y", value_label="v", values=[]),
        Bars(title="t", value_label="v", labels=[], values=[]),
    ],
)
def test_an_empty_figure_says_so(figure):
    assert texts(figure) == ["t", "There is nothing to draw."]


VALUES = st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=4)


@given(VALUES, st.booleans())
def test_an_axis_holds_its_values_under_distinct_labels(values, log):
    series = [Series(label="", x=values, y=[1] * len(values))]
    axes = lines.draw(Lines(title="", x_label="", y_label="", series=series, log_x=log), WIDTH).axes[0]
    (low, high), log = axes.get_xlim(), axes.get_xscale() == "log"
    assert low < high
    assert all(low <= value <= high for value in values if 1 / FAR < (value if log else abs(value)) < FAR)
    labels = [label.get_text() for label in axes.get_xticklabels() if low <= label.get_position()[0] <= high]
    assert len(set(labels)) == len(labels) > 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (900, 1), (3, 40)])
def test_a_heat_map_of_any_shape_has_room_for_long_names(shape):
    """matplotlib warns when its layout leaves the axes no room."""
    names = {"rows": ["long " * 50] * shape[0], "columns": ["long " * 50] * shape[1]}
    values = np.random.default_rng(0).normal(size=shape).tolist()
    figure = HeatMap(title="t", x_label="across", y_label="up", value_label="v", values=values, **names)
    assert {"across", "up", "v"} <= set(texts(figure))


@given(VALUES, st.booleans())
@settings(max_examples=12)
def test_any_finite_numbers_can_be_drawn(values, log):
    series = [Series(label="s", x=values, y=values[::-1])]
    for figure in (
        Lines(title="t", x_label="x", y_label="y", series=series, log_x=log, log_y=log),
        HeatMap(title="t", x_label="x", y_label="y", value_label="v", values=[values], signed=log),
        Bars(title="t", value_label="v", labels=["a"] * len(values), values=values),
    ):
        assert "t" in texts(figure)


@pytest.mark.parametrize("log", [False, True])
def test_a_point_is_drawn_level_with_the_numbers_that_it_has(log):
    series = [Series(label="", x=[0, 3, 5], y=[1, 100, 1000] if log else [10, 100, 120], style="points")]
    svg = ElementTree.fromstring(
        draw(Lines(title="", x_label="", y_label="", series=series, log_y=log), "svg")
    )
    labels = {node.text: node for node in svg.findall(".//{*}text")}
    point = svg.findall(".//{*}g[@clip-path]/{*}use")[1]
    assert float(point.get("x")) == pytest.approx(float(labels["3"].get("x")))
    assert float(point.get("y")) == pytest.approx(
        float(labels["100"].get("y")), abs=3
    )  # Text has a baseline.


def test_numbers_are_as_short_as_tells_them_apart():
    assert numbers([0.5, 20000, 1e-9]) == ["0.5", "20,000", "1e\N{MINUS SIGN}9"]
    assert numbers([451.21, 451.28]) == ["451.2", "451.3"]


def test_threads_draw_what_one_would():
    def drawn(number):
        """Trailing spaces escape the cache, and do not show."""
        return pixels(figures("t")[number % 4].model_copy(update={"title": "t" + " " * (number // 4)}))

    with ThreadPoolExecutor(8) as threads:
        together = list(threads.map(drawn, range(4, 12)))
    for number, picture in enumerate(together):
        np.testing.assert_array_equal(picture, drawn(number % 4))
