"""`write` and `ketflow convert`, read back by other libraries."""

import os

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import ketflow as kf


@pytest.mark.parametrize("kind", "?bLefD")
@pytest.mark.parametrize("shape", [(), (5,), (0, 3), (3, 0), (300_000, 2, 2)], ids=str)
def test_numpy_opens_what_is_written(tmp_path, kind, shape):
    array = (np.arange(np.prod(shape)) % 100).reshape(shape[::-1]).astype(kind).T
    kf.write(tmp_path / "a.npy", array)
    kf.write(tmp_path / "a.npz", array)
    for got in (np.load(tmp_path / "a.npy"), np.load(tmp_path / "a.npz")["values"]):
        assert got.dtype == kind
        assert np.array_equal(got, array)


@pytest.mark.parametrize("kind", "?bLefd")
def test_pyarrow_opens_what_is_written(tmp_path, kind):
    path, images = tmp_path / "a.parquet", np.arange(24).reshape(2, 3, 4).astype(kind)
    for array in (images, images[0], images[:0]):
        kf.write(path, array)
        column = pq.read_table(path)["values"].combine_chunks()
        stored = column.storage if array.ndim == 3 else column
        assert stored.flatten().to_pylist() == array.ravel().tolist()
        assert array.ndim == 2 or column.type.shape == [3, 4]
        assert kf.read(path).dtype == kind
        assert np.array_equal(kf.read(path), array)


def test_tensors_tables_and_states(tmp_path):
    kf.write(tmp_path / "a.npy", torch.eye(2, dtype=torch.bfloat16))
    assert np.load(tmp_path / "a.npy").tolist() == [[1, 0], [0, 1]]
    kf.write(tmp_path / "a.npy", kf.encode([3, 4]))
    assert np.load(tmp_path / "a.npy").tolist() == [[0.6, 0.8]]
    kf.write(tmp_path / "a.parquet", pd.DataFrame({"a": [1], "b": [2]}))
    assert pl.read_parquet(tmp_path / "a.parquet").to_dicts() == [{"a": 1, "b": 2}]


def test_a_refused_write_leaves_the_old_file(tmp_path):
    (tmp_path / "a.parquet").write_text("old")
    with pytest.raises(ValueError, match="real numbers, not complex128"):
        kf.write(tmp_path / "a.parquet", [[1j]])
    with pytest.raises(ValueError, match=r"must end in \.npy"):
        kf.write(tmp_path / "a.csv", [[1]])
    assert os.listdir(tmp_path) == ["a.parquet"]
    assert (tmp_path / "a.parquet").read_text() == "old"


@pytest.mark.parametrize(
    ("layout", "axes"), [("NCHW->NHWC", (0, 2, 3, 1)), ("HWCN->NCHW", (3, 2, 0, 1))]
)
@pytest.mark.parametrize("output", ["b.npy", "b.npz", "b.parquet"])
def test_convert_with_a_layout(command, tmp_path, layout, axes, output):
    images = np.random.default_rng(0).integers(256, size=(700, 3, 20, 30), dtype="u1")
    np.save(tmp_path / "a.npy", images)
    command("convert", "a.npy", output, "--layout", layout, check=True)
    assert np.array_equal(kf.read(tmp_path / output), images.transpose(axes))


def test_convert_keeps_names_and_labels(command, tmp_path):
    (tmp_path / "a.csv").write_text("a;kind;b\n1,5;cat;2\n")
    for output in ("b.parquet", "b.npz"):
        command("convert", "a.csv", output, "--label", "kind", check=True)
    assert pq.read_table(tmp_path / "b.parquet").to_pylist() == [{"a": 1.5, "b": 2, "kind": "cat"}]
    assert np.load(tmp_path / "b.npz")["labels"].tolist() == ["cat"]
    assert "also an input" in command("convert", "*.parquet", "b.parquet", "--label=kind").stderr


@pytest.mark.parametrize("shape", [(1_100_000, 3), (9000, 501)])
def test_parquet_in_several_row_groups_keeps_rows_and_labels_together(command, tmp_path, shape):
    random = np.random.default_rng(0)
    columns = random.integers(0, 100, shape[::-1])
    table = pa.table({f"x{at}": column for at, column in enumerate(columns)})
    table = table.append_column("y", pa.array(np.array(["no", "yes"])[columns[0] % 2]))
    pq.write_table(table, tmp_path / "in.parquet", row_group_size=len(table) // 7)
    command("convert", "in.parquet", "out.parquet", "--label", "y", check=True)
    written = pq.ParquetFile(tmp_path / "out.parquet")
    assert written.num_row_groups == 2
    assert written.read().cast(table.schema).equals(table)


@pytest.mark.parametrize("label", ["ab" * 400, [0.0] * 100], ids=["text", "numbers"])
def test_long_labels_end_a_parquet_row_group(command, tmp_path, label):
    """A row group waits in memory until it is written."""
    table = pa.table({"x": np.arange(50_000), "y": pa.repeat(label, 50_000)})
    pq.write_table(table, tmp_path / "in.parquet", row_group_size=2000)
    command("convert", "in.parquet", "out.parquet", "--label", "y", check=True)
    written = pq.ParquetFile(tmp_path / "out.parquet")
    assert written.num_row_groups == 2
    assert written.read().cast(table.schema).equals(table)
