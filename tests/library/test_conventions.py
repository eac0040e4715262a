"""scikit-learn's own checks, on every estimator."""

import pytest
from sklearn.utils.estimator_checks import check_estimator

from tests.library.small import SMALL, small

EXCEPTIONS = {}


@pytest.mark.filterwarnings("ignore::attractor.DataWarning")
@pytest.mark.parametrize("name", SMALL)
def test_scikit_learn_s_checks_pass(name):
    results = check_estimator(small(name), on_fail=None, on_skip=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert len(results) > 35
    assert failed.keys() == EXCEPTIONS.get(name, {}).keys(), failed
