"""`write`, `ketflow convert` and `label` refuse a value that they would round."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

import ketflow as kf

ODD = 2**53 + 1


@pytest.mark.parametrize(
    "data",
    [
        pd.DataFrame({"n": [1, ODD], "x": [0.5, 1]}),
        pa.table({"u": pa.array([2**64 - 1], pa.uint64()), "i": [-1]}),
        pa.table({"l": [[1, -ODD]], "x": [0.5]}),
        pa.table({"d": [Decimal("0.12345678901234567891")]}),
        [[ODD, 0.5]],
        [[2**64 + 1, 1]],
        np.array([[ODD, 0.5]], object),
        [Decimal("0.12345678901234567891")],
        pd.Series([ODD, 0.5], dtype=object),
        pd.Series([Decimal(ODD)]),
        pl.Series([Decimal(ODD)]),
        pa.array([Decimal("0.12345678901234567891")]),
    ],
)
def test_in_memory(tmp_path, data):
    with pytest.raises(ValueError, match="float64 would round"):
        kf.write(tmp_path / "a.npy", data)
    assert not list(tmp_path.iterdir())


def test_in_files(command, tmp_path):
    pd.DataFrame({"n": [ODD], "x": [0.5]}).to_parquet(tmp_path / "a.parquet")
    (tmp_path / "a.csv").write_text(f"n,x\n{ODD},0.5\n")
    (tmp_path / "b.csv").write_text(f"n,x\n{10**30 + 1},1\n")
    for number, value in enumerate([ODD, 0.5]):
        np.save(tmp_path / f"dense{number}.npy", [[value]])
        scipy.sparse.save_npz(tmp_path / f"sparse{number}.npz", scipy.sparse.csr_array([[value]]))
    for source in ("a.parquet", "a.csv", "b.csv", "dense*.npy", "sparse*.npz"):
        assert "float64 would round" in command("convert", source, "out.npz").stderr
    assert kf.read(tmp_path / "a.parquet").tolist() == [[2**53, 0.5]]


def test_large_values_that_stay_as_they_are(command, tmp_path):
    decimals = pa.array([Decimal("0.1")], pa.decimal128(38, 18))
    kf.write(tmp_path / "a.npy", pa.table({"n": [2**60], "x": [1e18], "d": decimals}))
    (tmp_path / "a.csv").write_text(f"n,x,d\n{2**60},1e18,0.1\n")
    command("convert", "a.csv", "b.npy", check=True)
    for name in ("a.npy", "b.npy"):
        assert np.load(tmp_path / name).tolist() == [[2**60, 1e18, 0.1]]


@pytest.mark.parametrize("column", [list, pd.Series, pl.Series, pa.array])
def test_decimals_that_float64_prints_again(tmp_path, column):
    kf.write(tmp_path / "a.npy", column([Decimal("0.10"), Decimal(2**60)]))
    assert np.load(tmp_path / "a.npy").tolist() == [0.1, 2**60]


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_table_of_labels(table):
    with pytest.raises(ValueError, match="float64 would round"):
        kf.encode([[3, 4]], label=table({"n": [ODD], "x": [0.5]}))
    labels = kf.encode([[3, 4]], label=table({"n": [2**60], "x": [0.5]})).labels
    assert labels.tolist() == [[2**60, 0.5]]
