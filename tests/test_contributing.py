"""The guide's new model, added to a copy of the source as the guide says, passes the registry's tests."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = ["shared", "api", "worker"]


def follow_the_guide(copy):
    guide = (ROOT / "docs" / "contributing.md").read_text()
    spec_path, module_path, registry_path = re.findall(r"^\*\*\d\..*?`(\S+\.py)`", guide, re.MULTILINE)
    spec, module = re.findall(r"^```py\n(.*?)^```", guide, re.MULTILINE | re.DOTALL)
    (line,) = re.findall(r'`("\w+": "[\w:]+")`', guide)
    with (copy / spec_path).open("a") as specs:
        specs.write(f"\n\n{spec}")
    (copy / module_path).write_text(module)
    registry = copy / registry_path
    registry.write_text(registry.read_text().replace("MODELS = {", f"MODELS = {{{line},"))


def test_the_example_model_passes_the_registry_s_tests(tmp_path):
    for package in PACKAGES:
        shutil.copytree(ROOT / package, tmp_path / package)
    follow_the_guide(tmp_path)
    tests = [ROOT / "tests" / "experiments" / "test_registry.py", "-k", "centroid or every_spec"]
    command = [sys.executable, "-m", "pytest", "-v", "-p", "no:cacheprovider", *tests]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(str(tmp_path / each) for each in PACKAGES)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "test_the_defaults_beat_the_baseline[classify-centroid] PASSED" in done.stdout
