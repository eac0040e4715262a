"""The manual's and the examples' plug-ins in a real service, beside broken ones."""

import json
import os
import re
from pathlib import Path

import numpy as np
import psutil
import pytest
from sklearn.datasets import load_iris
from sklearn.neighbors import NearestCentroid

from attractor import InvalidInput, JobFailed
from tests import manual
from tests.stacks import RECALL, Served, command

ROOT = Path(__file__).parents[2]
FAULTY = {
    "typo.py": "import torch\nfrom attractor_models import rule\n\nweights = tourch.zeros(1)\n",
    "fails_later.py": "from attractor_models import rule\n\n@rule\ndef later(patterns):\n    return 1 / 0\n",
}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins")
    everything = manual.PLUGINS | {
        "examples.py": "".join(p.read_text() for p in (ROOT / "examples/plugins").glob("*.py"))
    }
    for name, code in (everything | FAULTY).items():
        (folder / name).write_text(code)
    listed = ",".join(str(folder / name) for name in [*everything, *FAULTY, "absent.py"])
    with Served(folder / "home", plugins=listed) as service:
        yield service


def cli(served, *words):
    return command(*words, env=os.environ | {"ATTRACTOR_HOME": str(served.home)})


@pytest.mark.parametrize("page", manual.WITH_PLUGINS, ids=lambda page: page.name)
def test_a_page_s_examples_print_what_it_shows(served, page, tmp_path, monkeypatch, request):
    if manual.needs_mnist(page):
        request.getfixturevalue("reference_data")
    monkeypatch.setenv("ATTRACTOR_HOME", str(served.home))
    manual.check(page, served.lab, tmp_path)


def test_a_rule_works_in_flags_and_their_help(served):
    job = json.loads(cli(served, "recall", "--model", "centred", "--model.share", "0.5", "--json").stdout)
    assert job["status"] == "succeeded"
    assert job["spec"]["model"] | {"rule": "centred", "share": 0.5} == job["spec"]["model"]
    usage = cli(served, "recall", "--help").stdout
    assert "--model.share" in usage and "mean_shift: Moves a cue" in usage
    assert "--model.beta" in cli(served, "recall", "--model", "epanechnikov", "--help").stdout


def test_the_api_checks_fields_without_torch(served):
    with pytest.raises(InvalidInput, match=r"model\.temperature: .*greater than 0"):
        served.lab.submit(RECALL | {"model": {"type": "mean_shift", "temperature": 0}})
    mapped = {each.path for each in psutil.Process(served.process("api").pid).memory_maps()}
    assert not any("libtorch" in path for path in mapped)


def test_plug_ins_work_in_capacity_and_sweeps(served):
    models = ["mpf", "hebb", "epanechnikov", "mean_shift"]
    spec = {"kind": "capacity", "models": models, "neurons": 60, "loads": [0.3], "trials": 2}
    table = served.lab.run(spec | {"damage": {"fraction": 0.05}}).table("recall")
    success = dict(zip(table.column("model"), table.column("success"), strict=True))
    assert list(success) == models
    assert success["hebb"] < 0.5 < min(success["mpf"], success["epanechnikov"], success["mean_shift"])
    base = RECALL | {"model": "mean_shift"}
    sweep = served.lab.run({"kind": "sweep", "base": base, "grid": {"model.temperature": [0.01, 100]}})
    children = served.lab.jobs.list(parent=sweep.id)
    assert {c.spec["model"]["temperature"]: c.result.metrics["exact"] for c in children} == {0.01: 10, 100: 0}


def test_the_manual_s_classifier_equals_scikit_learn_s_and_can_be_searched(served):
    x, y = load_iris(return_X_y=True)
    served.lab.datasets.add(x[::2], "iris", labels=y[::2], test=x[1::2], test_labels=y[1::2])
    spec = {"kind": "classify", "data": {"name": "iris", "scale": "none"}, "model": "centroid"}
    job = served.lab.run(spec | {"search": {"model.power": [2]}})
    assert np.array_equal(
        served.lab.models.get(job).predict(x), NearestCentroid().fit(x[::2], y[::2]).predict(x)
    )


def test_a_saved_model_works_with_its_plug_in_and_names_it_elsewhere(served, lab, tmp_path):
    patterns = np.random.default_rng(0).choice([-1, 1], (5, 80))
    served.lab.datasets.add(patterns, "five")
    model = served.lab.models.get(served.lab.run({"kind": "recall", "data": "five", "model": "centred"}))
    assert model.plugins == {"centred": "my_rules.py"}
    assert np.array_equal(model.recall(patterns * (np.arange(80) < 60)), patterns)
    model.save(tmp_path / "five.safetensors")
    with pytest.raises((InvalidInput, JobFailed), match=r"needs 'centred', from the plug-in my_rules\.py"):
        lab.models.add(tmp_path / "five.safetensors")


def test_broken_plug_ins_are_named_and_the_rest_runs(served):
    listing = " ".join(cli(served, "plugins").stdout.split())
    assert "centred rule share my_rules.py" in listing
    assert "typo.py did not load: Line 4 of typo.py raised NameError" in listing
    assert "absent.py did not load" in listing and "typo.py did not load" in served.log.read_text()
    with pytest.raises(InvalidInput, match=r"not offered.*typo\.py did not load"):
        served.lab.submit(RECALL | {"model": "mine"})
    with pytest.raises(JobFailed, match=r"fails_later\.py failed\. Line 5 .* ZeroDivisionError"):
        served.lab.run(RECALL | {"model": "later"})
    assert served.lab.run(RECALL).result.metrics["exact"] == 10


def test_the_form_offers_plug_ins_and_their_fields(served, browser):
    from attractor.tickets import sign_in_link

    page = browser.new_context(base_url=served.lab.url).new_page()
    page.goto(sign_in_link(served.lab.url, served.lab.token))
    page.wait_for_url(f"{served.lab.url}/")
    page.goto("/new")
    assert "mean_shift" in page.locator('select[name="model"]').inner_text()
    page.locator('[name="model.rule"]').select_option("centred")
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    page.locator('[name="model.share"]').fill("0.75")
    page.get_by_role("button", name="Run", exact=True).click()
    page.wait_for_url(re.compile("/jobs/"))
    job = served.lab.jobs.get(page.url.rpartition("/")[2]).wait().check()
    assert (job.spec["model"]["rule"], job.spec["model"]["share"]) == ("centred", 0.75)
