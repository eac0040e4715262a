from pathlib import Path

import pytest

from attractor.cli.spec_input import read_spec
from attractor.errors import InvalidInput
from attractor.records.table import Table
from attractor.specs.dotted import flatten, with_changes
from attractor.specs.parse import parse

EXAMPLES = sorted(
    path for path in (Path(__file__).parents[2] / "examples").glob("*.*") if path.suffix != ".csv"
)


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_an_example_parses_and_its_echo_means_the_same(path):
    spec = parse(read_spec(path))
    assert parse(spec.model_dump(mode="json")).model_dump() == spec.model_dump()


def test_dotted_fields_reach_bare_names_lists_and_grids():
    spec = {"data": "mnist", "model": "svm", "models": [{"type": "hopfield"}]}
    changes = {"data.rows": 5, "model.C": 2, "models.0.rule": "hebb", "search.model.C": [1]}
    assert with_changes(spec, changes) == {
        "data": {"name": "mnist", "rows": 5},
        "model": {"type": "svm", "C": 2},
        "models": [{"type": "hopfield", "rule": "hebb"}],
        "search": {"model.C": [1]},
    }
    assert spec["data"] == "mnist"
    with pytest.raises(InvalidInput, match="index a list of 1"):
        with_changes(spec, {"models.1.rule": "hebb"})


def test_flattening_undoes_dotted_changes():
    spec = parse({"kind": "recall"}).model_dump(mode="json")
    assert with_changes({}, flatten(spec)) == spec


def test_formulas_stay_text_in_csv_and_numbers_stay_numbers():
    table = Table(columns=["=a", "b"], rows=[["=1+1", -1], ["@x", None], ["a,b", 0.5]])
    assert table.to_csv().splitlines() == ["'=a,b", "'=1+1,-1", "'@x,", '"a,b",0.5']
