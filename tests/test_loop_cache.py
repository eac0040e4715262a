import shutil
import subprocess
import sys

import pytest

from attractor_models.accel import loop_cache

LOOP = "from attractor_models.accel.loop_cache import loop\n{}\n@loop()\n"


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "attractor_models"
    (folder / "accel").mkdir(parents=True)
    (folder / "__init__.py").touch()
    shutil.copy(loop_cache.__file__, folder / "accel")
    return folder


def answer_and_hits(package, imports):
    program = f"{imports}; print(outer(), len(outer.stats.cache_hits))"
    return subprocess.check_output(
        [sys.executable, "-B", "-c", program], cwd=package.parent, text=True
    ).split()


def test_a_loop_is_compiled_again_when_a_constant_of_one_that_it_calls_has_changed(package):
    inner = "from attractor_models.inner import inner"
    (package / "outer.py").write_text(LOOP.format(inner) + "def outer(): return inner()")
    constants = "from attractor_models import (\n    constants,\n)"
    (package / "inner.py").write_text(LOOP.format(constants) + "def inner(): return constants.NUMBER")
    answers = []
    for number in 1, 1, 2:
        (package / "constants.py").write_text(f"NUMBER = {number}")
        answers.append(answer_and_hits(package, "from attractor_models.outer import outer"))
    assert answers == [["1", "0"], ["1", "1"], ["2", "0"]]


def test_a_user_s_own_loop_is_compiled_again_when_it_has_changed(package):
    answers = []
    for number in 1, 22:
        own = f"import numba\n@numba.njit(cache=True)\ndef outer(): return NUMBER\nNUMBER = {number}"
        (package.parent / "own.py").write_text(own)
        answers.append(
            answer_and_hits(package, "import attractor_models.accel.loop_cache; from own import outer")
        )
    assert answers == [["1", "0"], ["22", "0"]]
