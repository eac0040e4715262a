"""Figures can be read on a phone, and say what they leave out."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

from attractor.compare import compare
from attractor.records.figure import Bars, HeatMap, Images, Lines, Series, Strip
from attractor_api.figures import draw

pytestmark = pytest.mark.filterwarnings("ignore::attractor.DataWarning")

NAMES = [f"Adelie Penguin of the northern colony, island {at}" for at in ("one", "two", "three")]


def drawn(figure, narrow=True):
    svg = ElementTree.fromstring(draw(figure, "svg", narrow=narrow))
    return svg.get("width"), [node.text for node in svg.findall(".//{*}text")]


def test_a_narrow_figure_keeps_counterparts_together():
    strips = [Strip(label=label, pixels=bytes(28 * 28 * 10)) for label in ("cue", "recalled")]
    width, texts = drawn(Images(title="t", height=28, width=28, strips=strips, stacked=True))
    assert width == "270pt" and texts[:4] == ["cue", "recalled"] * 2


def test_long_names_stay_apart():
    axes = {"x_label": "x", "y_label": "y", "value_label": "v"}
    for figure in (
        HeatMap(title="t", values=[[1], [2], [3]], rows=NAMES, **axes),
        Bars(title="t", value_label="v", labels=[name * 2 for name in NAMES], values=[1, 2, 3]),
    ):
        texts = " ".join(drawn(figure)[1])
        assert all(word in texts for word in ("one", "two", "three"))


def test_steps_have_whole_ticks():
    lone = Lines(title="t", x_label="step", y_label="y", series=[Series(label="", x=[0], y=[5])])
    assert not any("." in text for text in drawn(lone)[1])


def test_a_title_says_what_is_left_out():
    many = Images(title="t", height=1, width=1, strips=[Strip(pixels=bytes(1))] * 70)
    assert "t (the first 60 of 70 pictures)" in drawn(many, narrow=False)[1]


def test_the_failed_cue_is_shown(lab):
    patterns = np.random.default_rng(0).integers(0, 2, (40, 8, 8), np.uint8)
    patterns[39, :4] = patterns[38, :4]  # One of these two cannot be told from its top half.
    job = lab.run({"kind": "recall", "data": lab.datasets.add(patterns, "twins").id, "model": "nearest"})
    figure = json.loads(job.figure("recall", "json"))
    assert figure["strips"][1]["captions"][-1] in ("#38", "#39")
    assert figure["title"].endswith("10 of 40 cues, every failure among them (1)")
    cues = np.concatenate([patterns[:38], np.random.default_rng(1).integers(0, 2, (1, 8, 8), np.uint8)])
    shown = json.loads(lab.models.get(job).recall(cues).job.figure("recall", "json"))
    assert shown["strips"][1]["captions"][-1] == "no match" and "30 of 39 cues" in shown["title"]


def test_a_table_s_rows_are_drawn_under_their_column_names(lab):
    rows = dict(zip(("bill", "wing", "mass"), np.random.default_rng(0).normal(size=(3, 5)), strict=True))
    job = lab.run({"kind": "recall", "data": lab.datasets.add(rows, "sizes").id, "model": "nearest"})
    figure = json.loads(job.figure("recall", "json"))
    assert (figure["type"], figure["columns"]) == ("heat_map", ["bill", "wing", "mass"])
    assert None in figure["values"][1] and figure["values"][2] == pytest.approx(
        figure["values"][0], abs=0.002
    )


def test_capacity_jobs_differ_in_the_fields_of_their_models(hebb):
    def job(rule):
        spec = {"kind": "capacity", "models": [{"type": "hopfield", "rule": rule}]}
        return hebb.model_copy(update={"spec": spec})

    differing = [row[1:] for row in compare([job("hebb"), job("storkey")]).rows if row[0] == "spec"]
    assert differing == [["models.0.rule", "hebb", "storkey"]]
