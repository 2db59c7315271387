"""Columns that a table keeps in the names of its `key=value` folders."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

import ketflow as kf

FRAME = pd.DataFrame({"a": [1.0, 2, 3], "y": [0, 1, 1], "b": [4.0, 5, 6], "year": [7, 7, 8]})


@pytest.fixture(autouse=True)
def _in_a_folder_that_is_no_partition(tmp_path, monkeypatch):
    (tmp_path / "rate=3").mkdir()
    monkeypatch.chdir(tmp_path / "rate=3")


def write(frame, keys, kind="parquet"):
    ds.write_dataset(
        pa.table(frame), "t", format=kind, partitioning=keys, partitioning_flavor="hive"
    )


@pytest.mark.parametrize("keys", [["y"], ["y", "year"]], ids=str)
@pytest.mark.parametrize("kind", ["parquet", "arrow"])
@pytest.mark.parametrize("options", [{}, {"label": "y"}, {"label": -1}, {"columns": "y"}], ids=str)
def test_they_follow_the_files_columns_as_in_pyarrow(tmp_path, keys, kind, options):
    write(FRAME, keys, kind)
    want = kf.encode(
        ds.dataset("t", format=kind, partitioning="hive").to_table(), "angle", **options
    )
    for source in ("t", tmp_path / "rate=3/t", "t/y=*"):
        got = kf.encode(source, "angle", **options)
        assert np.array_equal(got, want)
        assert np.array_equal(got.labels, want.labels)


def test_a_column_that_the_files_hold_too_is_there_once():
    pl.from_pandas(FRAME).write_parquet("t", partition_by=["y"])
    assert kf.read("t").tolist() == FRAME.to_numpy().tolist()


def test_the_folders_that_are_given_are_no_columns():
    FRAME.to_parquet("t", partition_cols=["y", "year"])
    assert kf.read("t/y=1").tolist() == pd.read_parquet("t/y=1").to_numpy(float).tolist()


@pytest.mark.parametrize("labels", [["a b", "c/d=é", "e%20"], ["007", "7", "8"], [-1, 2, 2**40]])
def test_values_come_back_as_they_were(labels):
    FRAME.assign(y=labels).to_parquet("t", partition_cols=["y"])
    states = kf.encode("t", columns=["a", "b"], label="y")
    assert [label for _, label in sorted(zip(states.norms, states.labels, strict=True))] == labels


def test_a_column_with_one_value():
    FRAME.assign(year=7).to_parquet("t", partition_cols=["year", "y"])
    for source in ("t", "t/year=7", "t/year=7/y=1"):
        assert kf.read(source).tolist() == pd.read_parquet(source).to_numpy(float).tolist()
    assert kf.encode("t", label=["year", "y"]).labels.tolist() == [[7, 0], [7, 1], [7, 1]]


def test_a_null():
    write({"a": [1, 2], "y": [5, None]}, ["y"])
    assert kf.read("t", nulls="zero").tolist() == [[1, 5], [2, 0]]
    with pytest.raises(kf.FormatError, match="needs a label"):
        kf.read("t", label="y")


def test_beside_csv_files_they_must_be_left_out():
    write(FRAME, ["y"], "csv")
    for options in ({}, {"label": -1}, {"label": "y"}):
        with pytest.raises(kf.FormatError, match=r'partition column "y".*`exclude`'):
            kf.read("t", **options)
    for options in ({"exclude": ["y", "year"]}, {"columns": ["a", "b"]}):
        assert kf.read("t", **options).tolist() == [[1, 4], [2, 5], [3, 6]]
