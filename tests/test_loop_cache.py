import shutil
import subprocess
import sys
from pathlib import Path

import attractor_worker

HEAD = "import numba\n{}\n@numba.njit(cache=True)\n"
ASK = "from attractor_worker.outer import outer; print(outer(), len(outer.stats.cache_hits))"


def test_a_loop_is_compiled_again_when_one_that_it_calls_has_changed(tmp_path):
    package = tmp_path / "attractor_worker"
    package.mkdir()
    for name in "__init__.py", "loop_cache.py":
        shutil.copy(Path(attractor_worker.__file__).with_name(name), package)
    (package / "outer.py").write_text(HEAD.format("from .inner import inner") + "def outer(): return inner()")

    def answer_and_hits(number):
        (package / "inner.py").write_text(HEAD.format("") + f"def inner(): return {number}")
        return subprocess.check_output([sys.executable, "-B", "-c", ASK], cwd=tmp_path, text=True).split()

    assert [answer_and_hits(number) for number in (1, 1, 2)] == [["1", "0"], ["1", "1"], ["2", "0"]]
