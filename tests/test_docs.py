"""The manual's examples run, its links lead somewhere, and its reference is today's."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

import attractor
from tests import reference
from tests.stacks import ATTRACTOR

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, languages):
    return re.findall(rf"^```({languages})\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python|json")], ids=lambda page: page.name)
def test_a_page_s_examples_run_in_order(lab, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"attractor": attractor}
    for language, code in blocks(page, "python|json"):
        if language == "python":
            names["lab"] = lab
            exec(compile(code, str(page), "exec"), names)
        elif "kind" in (spec := json.loads(code)):
            assert lab.run(spec).result.summary


def test_the_readme_s_curl_example_runs(lab):
    (script,) = [code for _, code in blocks(ROOT / "README.md", "sh") if "curl" in code]
    environment = os.environ | {"PATH": f"{Path(ATTRACTOR).parent}{os.pathsep}{os.environ['PATH']}"}
    script = script.replace("http://127.0.0.1:8750", lab.url)
    answer = subprocess.run(["sh", "-ec", script], env=environment, capture_output=True, check=True)
    assert json.loads(answer.stdout)["result"]["metrics"]["exact"] == 10


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_is_generated_from_today_s_specs():
    assert reference.PAGE.read_text() == reference.page(), "Run: python -m tests.reference"


def test_the_sdk_page_names_the_whole_public_surface():
    page = (ROOT / "docs" / "sdk.md").read_text()
    assert [name for name in attractor.__all__ if not re.search(rf"`(attractor\.)?{name}\b", page)] == []
