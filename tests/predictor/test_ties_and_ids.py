"""Tied rows keep their order from every source, and no id is saved."""

import zipfile

import numpy as np
import pytest
from logs import drifting, predictor

from tdkit.predictor.data import sources

LINEAR = {"outcome": "y", "features": ["a"], "model": "linear", "lam": 0, "penalty": 1}


@pytest.mark.parametrize("carrier", ["streamed", "dask"])
def test_rows_at_the_same_time_keep_their_order(carrier, tmp_path, monkeypatch):
    table = drifting(30, longest=200).sort_values(["t", "id"], ignore_index=True)
    tied = table.assign(t=table.t // 20)
    if carrier == "dask":
        source = pytest.importorskip("dask.dataframe").from_pandas(tied, npartitions=5)
    else:
        monkeypatch.setattr(sources, "IN_MEMORY", 0)
        tied.to_parquet(source := tmp_path / "log.parquet")
    expected = predictor(**LINEAR).fit(table).predict(table)
    np.testing.assert_allclose(predictor(**LINEAR).fit(source).predict(table), expected, atol=1e-9)


def test_the_ids_of_open_sequences_are_not_saved(tmp_path):
    table = drifting(30)
    predictor(**LINEAR).fit(table.assign(id=table.id.astype(str) + "@example.com")).save(tmp_path / "a.td")
    with zipfile.ZipFile(tmp_path / "a.td") as archive:
        assert b"example.com" not in b"".join(map(archive.read, archive.namelist()))
