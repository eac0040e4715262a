import numpy as np
import pytest
import torch
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import scale

from attractor.records.dataset import Column, DatasetRecord
from attractor.specs.data import Data
from attractor_models.preprocessing import coder, column_statistics
from attractor_models.run import Run


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_columns_are_filled_and_standardised_across_blocks(dtype, monkeypatch):
    for module in coder, column_statistics:
        monkeypatch.setattr(module, "BLOCK", 50)
    x = (np.random.default_rng(0).normal(size=(95, 5)) * [9, 20, 0, 300, 5] + [0, 1e6, 7, -40, 0]).astype(
        dtype
    )
    if dtype != "int32":
        x[:25, 1] = x[3::7, 3] = x[:, 4] = np.nan  # the first blocks, here and there, and a whole column
    record = DatasetRecord(id="x", name="x", rows=95, features=5, dtype=dtype)
    fitted = coder.Coder.fit(record, x, Data(), "real")
    filled = SimpleImputer(keep_empty_features=True).fit_transform(x.astype(float))
    np.testing.assert_allclose(fitted.encode(x, Run()), scale(filled), atol=1e-6)
    np.testing.assert_array_equal(fitted.low, filled.min(0))
    np.testing.assert_array_equal(fitted.span, np.where(np.ptp(filled, 0) > 0, np.ptp(filled, 0), 1))


def test_a_binary_row_that_names_no_category_or_several_decodes_to_a_gap():
    columns = [Column(name="soil", categories=["clay", "peat", "sand"])]
    record = DatasetRecord(id="x", name="x", rows=3, features=1, columns=columns, dtype="float64")
    fitted = coder.Coder.fit(record, np.arange(3.0)[:, None], Data(), "spin")
    rows = torch.tensor([[-1.0, -1, 1], [-1, -1, -1], [1, 1, -1]])
    np.testing.assert_array_equal(fitted.decode(rows)[:, 0], [2, np.nan, np.nan])
