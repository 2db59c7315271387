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


def test_an_index_of_two_levels_that_was_loaded_again(tmp_path):
    path, index = tmp_path / "in.csv", pd.MultiIndex.from_tuples([(0, 7), (1, 9)])
    pd.DataFrame({"a": [3, 6], "b": [4, 8]}, index).to_csv(path)
    for data in (path, pd.read_csv(path)):
        assert kf.read(data).tolist() == [[3, 4], [6, 8]]
    assert kf.read(pl.read_csv(path), exclude=0).tolist() == [[3, 4], [6, 8]]


def test_a_stored_index_whose_metadata_was_lost(tmp_path):
    pd.DataFrame({"a": [3, 6, 5], "y": [0, 1, 1]}, [9, 4, 7]).to_parquet(tmp_path / "a.parquet")
    frame = pl.read_parquet(tmp_path / "a.parquet")
    frame.write_parquet(tmp_path / "b.parquet")
    frame.write_csv(tmp_path / "c.csv")
    for data in (frame, frame.to_pandas(), *tmp_path.iterdir()):
        assert kf.read(data, label=-1).tolist() == [[3], [6], [5]]
        assert kf.read(data, exclude=["__index_level_0__", "y"]).tolist() == [[3], [6], [5]]
