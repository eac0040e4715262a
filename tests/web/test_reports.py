"""The pages and the report as HTTP answers, without a browser."""

import csv
import html
import io
import json
import re
import subprocess
import sys

import httpx2
import pytest

from attractor.compare import compare, overlays
from attractor.display import words
from attractor.display.markup import prose
from attractor.records.figure import Lines, Series
from attractor.records.table import Table

PAGES = ["/", "/new", "/data", "/data/digits", "/models", "/workers", "/playground"]


@pytest.mark.parametrize("path", PAGES)
def test_a_page_needs_the_token_and_allows_only_its_own_scripts(lab, http, path):
    policy = http.get(path).raise_for_status().headers["content-security-policy"]
    assert "default-src 'none'; script-src 'self';" in policy
    assert "unsafe" not in policy
    stranger = httpx2.get(lab.url + path, headers={"Accept": "text/html"}, trust_env=False)
    assert stranger.status_code == 303
    assert stranger.headers["location"].startswith("/sign-in")


@pytest.mark.parametrize(
    ("path", "status", "advice"),
    [
        ("/jobs/<b>gone", 404, "no job"),
        ("/data/gone", 404, "no dataset"),
        ("/playground?model=gone", 404, "no model"),
        ("/nowhere", 404, "no page"),
        ("/compare?job=one", 422, "from 2 to 12"),
        ("/compare", 422, "from 2 to 12"),
        ("/?status=sleeping", 422, "status"),
        ("/new?kind=import", 422, "cannot make"),
    ],
)
def test_a_bad_address_gets_a_page_that_explains(http, path, status, advice):
    answer = http.get(path)
    assert (answer.status_code, answer.headers["content-type"]) == (status, "text/html; charset=utf-8")
    assert advice in answer.text
    assert "<b>" not in answer.text


def test_the_report_holds_the_whole_result_and_refers_to_nothing(hebb):
    report, result = hebb.report(), hebb.result
    assert all(address.startswith("data:") for address in re.findall(r'(?:src|href)="([^"]*)"', report))
    assert "<script" not in report
    assert report.count("<img") == len(result.figures)
    said = [result.summary, result.diagnosis.summary, *(cause.evidence for cause in result.diagnosis.causes)]
    assert all(prose(sentence) in report for sentence in said)
    assert json.loads(html.unescape(re.search(r"<pre[^>]*>(.*?)</pre>", report, re.DOTALL)[1])) == hebb.spec


def test_a_notebook_gets_a_fragment_and_data_frames(projection):
    fragment = projection._repr_html_()
    assert fragment.startswith('<div class="attractor')
    assert "<html" not in fragment
    assert projection.result.summary in fragment
    assert list(projection.table("outcomes").to_frame()["row"]) == list(range(10))


def test_a_notebook_shows_a_figure_as_a_picture(hebb):
    png, svg = hebb.figure("recall"), hebb.figure("recall", "svg")
    assert png._repr_png_() == png and png._repr_svg_() is None
    assert "<svg" in svg._repr_svg_() and svg._repr_png_() is None


def test_a_notebook_shows_a_result_and_a_table(hebb):
    shown = hebb.result._repr_html_()
    assert all(told in shown for told in (hebb.result.summary, "nearest", "the projection rule"))
    assert hebb.result.diagnosis.summary in hebb.result.diagnosis._repr_html_()
    shown = Table(columns=["<b>"], rows=[[2000 + row] for row in range(150)])._repr_html_()
    assert "unused" not in Table(columns=["used", "unused"], rows=[[0, None]])._repr_html_()
    assert all(told in shown for told in ("&lt;b&gt;", ">2099<", "The first 100 of 150 rows"))


def test_a_job_without_a_result_reports_its_state(lab):
    job = lab.submit({"kind": "recall", "device": "cpu", "model": {"type": "rbm", "epochs": 10_000}})
    assert "<progress" in job.report()
    assert "cancelled" in job.cancel().report()


def test_the_page_and_the_command_give_the_same_table(http, hebb, projection):
    table = compare([hebb, projection])
    assert [row for row in table.rows if row[0] == "spec"] == [["spec", "model.rule", "hebb", "projection"]]
    assert ["metric", "exact", 0, 10] in table.rows
    assert ["baseline", "nearest.exact", 10, 10] in table.rows

    def command(*flags):
        line = [sys.executable, "-m", "attractor", "compare", hebb.id, projection.id, *flags]
        return subprocess.run(line, capture_output=True, text=True, check=True).stdout

    served = http.get("/compare.csv", params={"job": [hebb.id, projection.id]}).text
    assert list(csv.reader(io.StringIO(command("--csv")))) == list(csv.reader(io.StringIO(served)))
    assert re.search(r"spec +model\.rule +hebb +projection", command())


def test_only_curves_on_the_same_axes_are_overlaid():
    def curve(y_label, y):
        return Lines(title="t", x_label="epoch", y_label=y_label, series=[Series(label="s", x=[0], y=[y])])

    (drawn,) = overlays(
        {"A": {"f": curve("loss", 1)}, "B": {"f": curve("error", 2)}, "C": {"f": curve("loss", 3)}}
    )
    assert [(series.label, series.y) for series in drawn.series] == [("A: s", [1]), ("C: s", [3])]
    assert drawn.series[0].group != drawn.series[1].group


def test_wording():
    values = [0.982412, -451.284, 60000, 3.0, 1e-7, 1e300, None, True]
    assert list(map(words.number, values)) == [
        "0.9824",
        "-451.28",
        "60,000",
        "3",
        "1e-07",
        "1e+300",
        "",
        "true",
    ]
    assert prose("Raise `C` <b>`<i>`") == "Raise <code>C</code> &lt;b&gt;<code>&lt;i&gt;</code>"
    sweep = {
        "kind": "sweep",
        "base": {"kind": "recall", "data": "mnist", "model": "dense"},
        "grid": {"seed": [0]},
    }
    assert words.title(sweep) == "dense on mnist by seed"
