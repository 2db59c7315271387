"""Data in memory as libraries really hold it."""

import datetime
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ketflow as kf


@pytest.mark.parametrize("seed", range(20))
def test_pandas_blocks_read_as_their_arrow_table_does(seed):
    rng = np.random.default_rng(seed)
    rows, width = rng.choice([0, 1, 70, 9000]), rng.integers(2, 12 if seed < 12 else 40)
    types = rng.choice(["?", "u1", "i4", "i8", "f4", "f8", "Int16"], rng.integers(1, 4))
    names = [f"c{at}" for at in range(width)]
    frame = pd.DataFrame(rng.integers(0, 99, (rows, width)), columns=names)
    frame = frame.astype({name: rng.choice(types) for name in names})
    frame = frame.copy() if seed % 2 else frame.iloc[::-1]
    table = pa.Table.from_pandas(frame, preserve_index=False)
    for options in ({}, {"columns": list(rng.permutation(names)[1:])}, {"exclude": [0]}):
        got, wanted = (
            kf.read(data, label=-1, return_labels=True, **options) for data in (frame, table)
        )
        for ours, theirs in zip(got, wanted, strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)


def test_a_frame_is_shuffled_in_the_blocks_of_its_arrow_table():
    frame = pd.DataFrame(np.random.default_rng(0).random((3000, 100)))
    ours, theirs = (
        kf.Loader(data, shuffle=True, seed=1, memory=1 << 19, batch_size=500)
        for data in (frame, pa.table(frame))
    )
    assert ours.state_dict() == theirs.state_dict()
    assert np.array_equal(next(iter(ours)).rows, next(iter(theirs)).rows)


@pytest.mark.parametrize(
    "index",
    [
        [1, "total"],
        [1.5, None],
        [object(), object()],
        pd.MultiIndex.from_tuples([(1, 2), ("a", 3)]),
    ],
)
@pytest.mark.parametrize("values", [[3, 6], [[3], [6]], pd.array([3, 6], "int8[pyarrow]")])
def test_the_index_may_hold_anything(index, values):
    frame = pd.DataFrame({"a": values, "b": [4, 8], "y": ["u", "v"]}).set_axis(index)
    features, labels = kf.read(frame, label="y", return_labels=True)
    assert (features.tolist(), labels.tolist()) == ([[3, 4], [6, 8]], ["u", "v"])
    assert kf.read(frame["a"]).ravel().tolist() == [3, 6]


@pytest.mark.parametrize("odd", [[1, "a"], [object(), None], [2**70, 1], [1j, datetime.date.min]])
@pytest.mark.parametrize("options", [{"columns": [0, 2]}, {"columns": ["A", "b"]}, {"exclude": 1}])
def test_unused_columns_may_hold_anything(odd, options):
    plain = pd.DataFrame({"a": [3, 6], "odd": odd, "b": [4, 8]})
    in_polars = pl.DataFrame({"a": [3, 6], "odd": pl.Series(odd, dtype=pl.Object), "b": [4, 8]})
    for frame in (plain, plain.astype({"a": "category"}), in_polars):
        assert kf.read(frame, **options).tolist() == [[3, 4], [6, 8]]
        with pytest.raises(kf.FormatError, match="odd"):
            kf.read(frame)


def test_complex_big_endian_and_sparse_pandas_columns():
    frame = pd.DataFrame({"a": [3j, 6], "b": np.array([4, 8], ">i4"), "y": ["u", "v"]})
    assert kf.read(frame, label="y").tolist() == [[3j, 4], [6, 8]]
    assert kf.read(frame.assign(a=[[3], [6]]), label="y").tolist() == [[3, 4], [6, 8]]
    assert kf.read(pd.DataFrame(np.eye(2, dtype=">f8"))).tolist() == [[1, 0], [0, 1]]
    frame = pd.DataFrame({"a": pd.arrays.SparseArray([7, 1], fill_value=7)})
    frame["b"] = pd.arrays.SparseArray([np.nan, 2])
    assert kf.read(frame, nulls="zero").tolist() == [[7, 0], [1, 2]]
    with pytest.raises(kf.FormatError, match='row 0: column "b" has a null'):
        kf.read(frame)


def test_polars_types_that_arrow_lacks():
    frame = pl.DataFrame({"v": [None, None], "wide": pl.Series([2, -3], dtype=pl.Int128)})
    assert kf.read(frame, nulls="zero").tolist() == [[0, 2], [0, -3]]
    assert kf.read(frame["wide"]).tolist() == [2, -3]
    nested = frame.with_columns(pl.struct("wide").alias("s"), pl.concat_list("v").alias("l"))
    assert kf.read(nested, columns="wide").tolist() == [[2], [-3]]
    huge = frame.with_columns(pl.col("wide") * 2**70)
    assert kf.read(huge, exclude="v").tolist() == [[2.0**71], [-3 * 2.0**70]]
    with pytest.raises(kf.FormatError, match="too long"):
        kf.read(huge, label="wide", nulls="zero")


def test_a_dask_frame_of_mixed_types():
    import dask.dataframe as dd

    import ketflow.dask

    frame = pd.DataFrame({"a": [0.75, 1], "b": [True, False], "c": pd.array([0, 1], "Int8")})
    lazy = dd.from_pandas(frame, 2)
    assert np.array_equal(
        ketflow.dask.encode(lazy).compute(), kf.encode(frame.astype(float).to_numpy())
    )
    assert np.array_equal(kf.encode(lazy), kf.encode(frame))


def test_a_sharded_jax_array(python):
    script = """
        import jax
        mesh = jax.sharding.Mesh(np.array(jax.devices()), ("rows",))
        x = np.float32([[3, 4], [8, 6]])
        for axes in (["rows"], [None, "rows"], []):
            sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec(*axes))
            sharded = jax.device_put(x, sharding)
            states = kf.encode(sharded, label=sharded)
            print(np.array_equal(states, kf.encode(x)) and np.array_equal(states.labels, x))
    """
    printed = python(script, XLA_FLAGS="--xla_force_host_platform_device_count=2")
    assert printed.split() == ["True"] * 3


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([[1, 2**62 + 1], [3, 4]], "i8"),
        ([[1, 0.5], [3, 4]], "f8"),
        ([[True, 0.5], [np.True_, np.float32(2)]], "f8"),
        ([[Fraction(1, 2), 2**70], [3, 4]], "f8"),
        ([[1j, 2], [3, 4]], "c16"),
    ],
)
@pytest.mark.parametrize("order", "CF")
def test_object_arrays(values, dtype, order):
    objects = np.array(values, object, order=order)
    np.testing.assert_array_equal(kf.read(objects), objects.astype(dtype), strict=True)


def test_lists_of_torch_rows():
    import torch

    x = torch.arange(6.0).reshape(3, 2)
    assert np.array_equal(kf.read(list(x)), x)
    assert np.array_equal(kf.read([x[0].double(), x[1].int(), [4, 5]]), x)
    with pytest.raises(kf.RowError, match="row 1 has shape"):
        kf.read([x[0], x[1, :1]])
    with pytest.raises(ValueError, match="requires gradients"):
        kf.read([x[0], x[1].requires_grad_()])


@pytest.mark.parametrize("order", [None, "big", "little"])
def test_an_integer_for_pennylanes_basis_embedding(order):
    numbers = np.arange(16)[:, None]
    bits = numbers >> np.arange(3, -1, -1) & 1
    keywords = {"encoding": "pennylane-basis", "qubits": 4, "order": order}
    assert np.array_equal(kf.encode(numbers, **keywords), kf.encode(bits, **keywords))
    assert np.array_equal(kf.expect(numbers, **keywords), 1 - 2 * bits)
    assert np.array_equal(kf.kernel(numbers, **keywords), np.eye(16))
    with pytest.raises(kf.RowError, match="from 0 to 15"):
        kf.encode([[16]], **keywords)


def test_object_columns_of_mixed_numbers():
    frame = pd.DataFrame({"a": [True, 2.5], "b": [1j, 2], "c": [1, 2]}, dtype=object)
    assert kf.read(frame).tolist() == [[1, 1j, 1], [2.5, 2, 2]]
    with pytest.raises(kf.FormatError, match="column 'y'"):
        kf.read(frame.assign(y=pd.Series([2**53 + 1, 0.5], dtype=object)), label="y")


def test_a_null_image_is_skipped():
    import io

    from PIL import Image

    png = io.BytesIO()
    Image.fromarray(np.uint8([[3, 4]])).save(png, "png")
    frame = pd.DataFrame({"image": [None, {"bytes": png.getvalue(), "path": "0.png"}]})
    assert kf.encode(frame, "angle", invalid="skip").rows.tolist() == [1]


@pytest.mark.parametrize("kind", [object, "str", "string[python]", "string[pyarrow]"])
@pytest.mark.parametrize("last", ["ü", None])
def test_names_in_any_storage(kind, last):
    frame = pd.DataFrame([[3.0, 4.0, 5.0]], columns=pd.Index(["a", "b", last], dtype=kind))
    assert kf.fit(frame)["columns"] == list(map(str, frame.columns))
    assert kf.read(frame, columns=["b", "a"]).tolist() == [[4, 3]]
