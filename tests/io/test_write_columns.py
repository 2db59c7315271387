"""A table's plain columns go to Parquet without becoming rows."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ketflow as kf


@pytest.mark.parametrize("make", [pa.table, pd.DataFrame])
@pytest.mark.parametrize(
    ("rows", "dtype"), [(0, "f8"), (5, "?"), (5, "f2"), (50_000, "f8"), (2**20 + 7, "u1")]
)
def test_columns_come_back(make, rows, dtype, tmp_path):
    values = np.random.default_rng(0).integers(0, 200, (3, rows)).astype(dtype)
    columns = dict(zip("abc", values, strict=True))
    kf.write(tmp_path / "t.parquet", make(columns))
    assert pq.read_table(tmp_path / "t.parquet").columns == pa.table(columns).columns


def test_a_slice_of_a_table_is_written_from_its_own_start(tmp_path):
    table = pa.table({"a": np.arange(9.0), "b": -np.arange(9.0)}).slice(3, 4)
    kf.write(tmp_path / "t.parquet", table)
    assert pq.read_table(tmp_path / "t.parquet").columns == table.columns


@pytest.mark.parametrize("make", [pa.table, pd.DataFrame])
def test_a_null_is_still_refused(make, tmp_path):
    with pytest.raises(kf.FormatError, match=r"row 1: column .b. has a null"):
        kf.write(tmp_path / "t.parquet", make({"a": [1.0, 2.0], "b": [1.0, None]}))


def test_a_file_keeps_no_more_of_the_disk_than_its_size(tmp_path):
    kf.write(tmp_path / "t.parquet", pa.table({"a": np.zeros(1 << 20)}))
    assert getattr((tmp_path / "t.parquet").stat(), "st_blocks", 0) * 512 < 2 << 20
