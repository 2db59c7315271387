"""pandas' index is no feature, whichever way a CSV file that holds it is loaded."""

import pandas as pd
import polars as pl
import pytest

import ketflow as kf


def test_an_index_that_was_saved_and_loaded_again(tmp_path):
    path, frame = tmp_path / "in.csv", pd.DataFrame({"a": [3, 6], "b": [4, 8], "y": [0, 1]})
    frame.to_csv(path)
    pd.read_csv(path).to_parquet(tmp_path / "in.parquet")
    for data in (path, pd.read_csv(path), tmp_path / "in.parquet"):
        assert kf.encode(data, label="y").norms.tolist() == [5, 10]
    with pytest.raises(kf.FormatError, match="first column has no name"):
        kf.encode(pl.read_csv(path), label="y")
    for loaded in (pd.read_csv(path), pl.read_csv(path)):
        assert kf.encode(loaded, columns=[1, 2]).norms.tolist() == [5, 10]
        assert kf.encode(loaded[list(loaded.columns[:3])], label=0).labels.tolist() == [0, 1]
    assert kf.encode(pl.Series([3, 4]).to_frame(), qubits=1).norms.tolist() == [3, 4]
