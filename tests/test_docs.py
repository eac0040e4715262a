"""The manual's examples print what it shows, its links lead somewhere, and its reference is today's."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

import attractor
from tests import manual, reference
from tests.manual import PAGES, ROOT
from tests.stacks import ATTRACTOR

# tests/web/test_plugins.py runs the other pages, since its service has their plug-ins.
RUN_HERE = [page for page in PAGES if manual.examples(page) and page not in manual.WITH_PLUGINS]


@pytest.mark.parametrize("page", RUN_HERE, ids=lambda page: page.name)
def test_a_page_s_examples_print_what_it_shows(lab, page, tmp_path, request):
    if manual.needs_mnist(page):
        request.getfixturevalue("reference_data")
    manual.check(page, lab, tmp_path)


def test_a_wrong_number_or_an_unshown_warning_is_noticed(lab, tmp_path):
    warn = "import warnings; warnings.warn('Doubtful.', attractor.DataWarning); print(3)"
    for name, code in {"number": "print(4)", "warning": warn}.items():
        (folder := tmp_path / name).mkdir()
        (page := folder / "page.md").write_text(f"```python\n{code}\n```\n\n```output\n3\n```\n")
        with pytest.raises(AssertionError):
            manual.check(page, lab, folder)


def test_the_readme_s_curl_example_runs(lab):
    (script,) = re.findall(r"^```sh\n(curl .*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
    environment = os.environ | {"PATH": f"{Path(ATTRACTOR).parent}{os.pathsep}{os.environ['PATH']}"}
    script = script.replace("http://127.0.0.1:8750", lab.url)
    answer = subprocess.run(["sh", "-ec", script], env=environment, capture_output=True, check=True)
    assert json.loads(answer.stdout)["result"]["metrics"]["exact"] == 10


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_the_reference_is_generated_from_today_s_specs():
    assert reference.PAGE.read_text() == reference.page(), "Run: python -m tests.reference"


def test_the_sdk_page_names_the_whole_public_surface():
    page = (ROOT / "docs" / "sdk.md").read_text()
    assert [name for name in attractor.__all__ if not re.search(rf"`(attractor\.)?{name}\b", page)] == []
