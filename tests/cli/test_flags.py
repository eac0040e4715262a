"""Flags as newcomers type them, and what they are told."""

import json

import pytest

from attractor.cli import kinds
from attractor.cli.compare import compare
from attractor.cli.jobs import show
from attractor.cli.show import print_job
from attractor.errors import InvalidInput

pytestmark = pytest.mark.usefixtures("lab")


@pytest.fixture
def typed(capsys):
    def run(line):
        kind, *words = line.split()
        getattr(kinds, kind)(*words)
        return capsys.readouterr().out

    return run


def test_several_values_make_a_list(typed):
    line = "capacity --models hebb storkey --models.1.steps 5 --neurons 20 30 --loads [0.1, 0.2] --trials 1"
    spec = json.loads(typed(f"{line} --json"))["spec"]
    assert [(model["rule"], model["steps"]) for model in spec["models"]] == [("hebb", 100), ("storkey", 5)]
    assert (spec["neurons"], spec["loads"]) == ([20, 30], [0.1, 0.2])


def test_numbered_models_need_no_list_first(typed):
    line = "capacity --models.0.rule hebb --models.1.type dense --loads 0.1 --trials 1 --json"
    assert [model["type"] for model in json.loads(typed(line))["spec"]["models"]] == ["hopfield", "dense"]


def test_a_bound_s_name_can_come_first(typed):
    job = json.loads(typed("bound cover --points 4 --bound.dimensions 3 --seed 2 --json"))
    assert (job["result"]["metrics"]["separable_fraction"], job["spec"]["seed"]) == (0.875, 2)


@pytest.mark.parametrize(
    "line, remedy",
    [
        ("recall --rule hebb", "--model.rule"),
        ("recall --model.beta 3", "--model dense or softmax"),
        ("recall --data.classes 3", "--data.classes '[3]'"),
        ("recall --model hebbian", "Did you mean 'hebb'?"),
        ("recall --data /", "attractor data add"),
        ("recall --out", "one value"),
        ("recall --name my job", "quotes"),
        ("capacity --loads 0.1,0.2", "--loads 0.1 0.2"),
        ("bound", "likelihood"),
    ],
)
def test_a_refusal_gives_the_flag_to_type(typed, line, remedy):
    with pytest.raises(InvalidInput) as refusal:
        typed(line)
    assert remedy in str(refusal.value)


def test_help_spells_out_only_the_chosen_type(typed):
    plain, chosen = typed("recall --help"), typed("recall --model rbm -h")
    assert "--model.rule " in plain and "--model.hidden " not in plain and "  rbm: " in plain
    assert "--model.hidden " in chosen and "--model.rule " not in chosen
    assert "--bound.chains " in typed("bound likelihood --help")


def test_a_curve_is_printed_whole_and_the_figures_are_mentioned(typed):
    text = typed("capacity --neurons 50 --trials 2")
    assert text.count("\nprojection ") == 1 + 14 and "Each network: 84 rows" in text
    assert "For the figures (capacity, overlap, size)" in text


def test_a_sweep_shows_no_empty_columns(typed):
    text = typed("sweep --base.kind recall --base.model hebb --grid.data.rows 2 3")
    assert "cues_low" not in text and "exact" in text


def test_a_job_is_shown_by_name_with_its_warnings_marked(lab, capsys):
    job = lab.run({"kind": "bound", "bound": "gardner", "name": "shown by name"})
    show("shown by name")
    assert job.id in capsys.readouterr().out
    with pytest.raises(InvalidInput, match="There is no job"):
        show("no such name")
    compare(["shown by name", lab.run({"kind": "bound", "bound": "cover"}).id], csv=True)
    assert "gardner" in capsys.readouterr().out
    job.result.warnings, job.result.notes = ["Wrong units."], ["Wrong units.", "A header."]
    print_job(job)
    assert "- A header.\nWarning: Wrong units.\n" in capsys.readouterr().out
