"""Tables of plain numbers in memory, which are read from their own buffers."""

import os

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.preprocessing import MinMaxScaler

import ketflow as kf
from ketflow.sklearn import QuantumFeatures, QuantumKernel

TYPES = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
FRAMES = [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch]


def random_columns(rng, rows, width):
    types = rng.choice(TYPES, rng.integers(1, 4))
    return {f"c{at}": rng.integers(1, 99, rows).astype(rng.choice(types)) for at in range(width)}


def in_two_batches(table):
    """The same table, as the general reader of Arrow takes it."""
    return pa.Table.from_batches([*table[:1].to_batches(), *table[1:].to_batches()])


@pytest.mark.parametrize("seed", range(24))
def test_every_route_gives_the_columns_side_by_side(seed):
    rng = np.random.default_rng(seed)
    rows, width = [(3, 5), (70, 9), (9000, 20), (150, 700)][seed % 4]
    columns = random_columns(rng, rows + 2, width)
    frame, table = pd.DataFrame(columns, copy=False), pa.table(columns)
    forms = [frame[2:], frame.copy()[2:], table[2:], in_two_batches(table[2:])]
    forms += [pl.DataFrame(columns)[2:], frame[::-1].copy()[::-1][2:]]
    for names in (list(columns)[:-1], list(rng.permutation(list(columns)[:-1])[1:])):
        wanted = np.stack([columns[name][2:] for name in names], axis=1)
        wanted = wanted.astype(np.result_type(*(columns[name] for name in names)))
        for data in forms:
            values, labels = kf.read(data, columns=names, label=-1, return_labels=True)
            np.testing.assert_array_equal(values, wanted, strict=True)
            np.testing.assert_array_equal(labels, columns[f"c{width - 1}"][2:], strict=True)
            assert np.array_equal(kf.encode(data, columns=names), kf.encode(wanted))


@pytest.mark.parametrize("kind", FRAMES[1:])
def test_nan_is_no_null_in_arrow(kind):
    table = kind({"a": [1.0, np.nan], "b": [2.0, 3.0]})
    assert np.isnan(kf.read(table, nulls="zero")[1, 0])
    with pytest.raises(kf.RowError, match="row 1"):
        kf.encode(table, nulls="zero")
    with pytest.raises((kf.RowError, kf.FormatError), match="row 1"):
        kf.encode(table, "angle", label="a")
    with pytest.raises(kf.FormatError, match='row 1: column "a" has a null'):
        kf.read(kind({"a": [1.0, None], "b": [2.0, 3.0]}))


@pytest.mark.parametrize("kind", FRAMES)
def test_the_rules_for_tables_hold(kind, tmp_path):
    values = {"a": [1.5, 2.5], "b": [3.5, 4.5]}
    stored = kind({"__index_level_0__": [7, 9], **values})
    assert kf.read(stored).tolist() == [[1.5, 3.5], [2.5, 4.5]]
    assert kf.read(stored, label=0, exclude="__index_level_0__").tolist() == [[3.5], [4.5]]
    with pytest.raises(kf.FormatError, match="identifier"):
        kf.read(kind({**values, "row_id": [0, 1]}))
    with pytest.raises(kf.FormatError, match=r'row 1: column "n" holds 9007199254740993'):
        kf.write(tmp_path / "x.npy", kind({**values, "n": [1, 2**53 + 1]}))


def arrow_backed(columns):
    return pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow").rename_axis("key")


@pytest.mark.parametrize("kind", [*FRAMES, arrow_backed])
@pytest.mark.parametrize("index", [[7, 9], ["p", "q"]], ids=str)
def test_fit_counts_a_stored_index_as_an_array_of_the_table_would(kind, index):
    stored = {"__index_level_0__": index}
    from_zero = {"0": [1.5, 2.5], "1": [3.5, 4.5]}
    from_one = {"1": [1.5, 2.5], "2": [3.5, 4.5]}
    for columns in (stored | from_zero, from_one | stored):
        with pytest.raises(ValueError, match="is not at position"):
            kf.fit(kind(columns))
    for columns in (from_zero | stored, stored | from_one, from_one):
        assert kf.fit(kind(columns))["columns"] == [name for name in columns if name not in stored]


@pytest.mark.parametrize("kind", [pd.DataFrame, arrow_backed])
def test_names_of_several_levels_and_a_named_index(kind):
    frame = kind({("a", "min"): [3, 6], ("a", "max"): [4, 8]}).rename_axis("key")
    assert kf.read(frame, exclude="key").tolist() == [[3, 4], [6, 8]]
    fitted = QuantumFeatures().fit(frame.set_axis(["min", "max"], axis=1))
    with pytest.warns(UserWarning, match="feature names"):
        assert np.array_equal(fitted.transform(frame), fitted.transform(frame.to_numpy(float)))


def test_an_index_that_pandas_has_stored_is_no_feature():
    frame = pd.DataFrame({"a": [3, 6], "b": [4, 8]}, pd.Index([9, 7], name="key"))
    assert kf.read(pa.table(frame)).tolist() == [[3, 4], [6, 8]]
    renamed = frame.assign(__index_level_0__=[1, 2]).add_prefix("x")
    for data in (renamed, renamed.astype("int64[pyarrow]")):
        assert kf.read(data).tolist() == [[3, 4], [6, 8]]


def test_codes_and_extension_types_are_not_taken_for_numbers():
    codes = pa.DictionaryArray.from_arrays([1, 0], [10, 20])
    assert kf.read(pa.table({"a": codes})).tolist() == [[20], [10]]
    periods = pd.DataFrame({"a": pd.period_range("2020", periods=2, freq="D")})
    with pytest.raises(kf.FormatError, match="not numeric"):
        kf.read(pa.table(periods))


@pytest.mark.parametrize("lookups", [1, 20])
def test_a_name_that_two_columns_have_is_refused(lookups):
    names = [f"c{at}" for at in range(30)] + ["c29"]
    table = pa.table([[1.0]] * 31, names)
    with pytest.raises(kf.FormatError, match="several columns"):
        kf.read(table, columns=names[30 - lookups : 30])


def test_columns_that_are_named_by_their_positions():
    frame = pd.DataFrame([[3.0, 4.0, np.nan]])
    assert kf.read(frame, columns=["1", 0]).tolist() == [[4, 3]]
    assert kf.fit(frame, exclude=-1) == {"columns": ["0", "1"]}
    with pytest.raises(kf.FormatError, match='column "2" has a null'):
        kf.read(frame)
    with pytest.raises(kf.FormatError, match='there are "0", "1", "2"'):
        kf.read(frame, label="y")


def test_new_names_are_seen():
    frame = pd.DataFrame({"a": [3.0], "b": [4.0]})
    assert kf.read(frame, columns="a").tolist() == [[3]]
    frame.columns = ["b", "a"]
    assert kf.read(frame, columns="a").tolist() == [[4]]


@pytest.mark.parametrize("kind", FRAMES)
@pytest.mark.parametrize(("rows", "dtype"), [(1, "f8"), (50, "i2"), (140_000, "f4"), (31, "f8")])
def test_a_range_is_fitted_column_by_column(kind, rows, dtype):
    x = (np.random.default_rng(0).normal(size=(3, rows)) * 99).astype(dtype)
    if rows == 31:
        x[0, :30] = x[1, 5] = np.nan
    wanted = MinMaxScaler().fit(x.T.astype(float))
    fitted = kf.fit(kind(dict(zip("abc", x, strict=True))), (0, 1))
    np.testing.assert_allclose([fitted["scale"], fitted["offset"]], [wanted.scale_, wanted.min_])


@pytest.mark.parametrize("kind", FRAMES[:2])
@pytest.mark.parametrize("estimator", [QuantumFeatures, QuantumKernel])
def test_the_estimators_check_a_frame(kind, estimator):
    frame = kind({"id": [1, 2], "b": [0.5, 0.25]})
    fitted = estimator().fit(frame)
    assert np.array_equal(fitted.transform(frame), estimator().fit_transform(frame.to_numpy()))
    with pytest.raises(ValueError, match="same order"):
        fitted.transform(frame[["b", "id"]])
    with pytest.raises(ValueError, match="NaN"):
        fitted.transform(kind({"id": [1, None], "b": [0.5, 0.25]}))


@pytest.mark.parametrize("dtype", ["f4", "?", "u8", "c16", ">f8"])
def test_lists_of_numpy_rows(dtype):
    x = np.arange(24).reshape(4, 2, 3).astype(dtype)
    for rows in (list(x), tuple(x[:, 0]), list(x[:, :, 0]), [x[0], x[1] + 0.5], list(x[:, 0, 0])):
        wanted = np.array(rows)
        wanted = wanted.astype(wanted.dtype.newbyteorder("="))
        np.testing.assert_array_equal(kf.read(rows), wanted, strict=True)
    with pytest.raises(kf.RowError, match="row 1 has shape"):
        kf.read([x[0], x[1].reshape(3, 2)])
    with pytest.raises(ValueError, match="masked"):
        kf.read([x[0], np.ma.masked_all_like(x[1])])


def test_lists_of_numpy_floats():
    assert kf.read([[1, np.float64(0.5)], [np.float64(2), 3.0]]).tolist() == [[1, 0.5], [2, 3]]


@pytest.mark.parametrize("dtype", ["bool", "int32", "float32", "complex64"])
def test_lists_of_torch_rows_in_any_layout(dtype):
    import torch

    x = torch.arange(24).reshape(4, 2, 3).to(getattr(torch, dtype))
    mixed = [x[0], x[1].T.contiguous().T]
    for rows in (
        list(x),
        tuple(x[1:, 1]),
        list(x[:, :, 0]),
        list(x[:, 0, 0]),
        list(x[:, :0]),
        mixed,
    ):
        np.testing.assert_array_equal(kf.read(rows), torch.stack(rows).numpy(), strict=True)
    with pytest.raises(kf.RowError, match="row 1 has shape"):
        kf.read([x[0], x[1].reshape(3, 2)])


def test_torch_rows_whose_memory_is_not_their_values():
    import torch

    z = torch.tensor([1 + 2j])
    assert kf.read([z.imag, z.conj().imag]).tolist() == [[2], [-2]]
    assert kf.read([z, z.conj()]).tolist() == [[1 + 2j], [1 - 2j]]
    assert kf.read([z.real, torch.tensor([2**24 + 1]).int()]).tolist() == [[1], [2**24 + 1]]
    assert kf.read([z.real.bfloat16()] * 2).tolist() == [[1], [1]]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_polars_is_read_in_a_forked_process(python):
    """Its threads are gone there, as in a worker of torch's DataLoader."""
    script = """
        import os, signal, polars as pl
        x = np.random.default_rng(0).random((100, 300))
        frame = pl.DataFrame(x)
        frame.to_numpy()
        chunked = pl.concat([frame[:30], frame[30:]], rechunk=False)
        y = pl.concat([pl.Series("y", range(60)), pl.Series("y", range(60, 100))], rechunk=False)
        uneven = pl.DataFrame([*chunked.get_columns(), y])
        texts = frame.with_columns(y=pl.lit("a"))
        objects = frame.with_columns(pl.Series("y", [object()] * 100, pl.Object))
        cases = [(frame, {"label": y}), (chunked, {"label": y.cast(str)})]
        cases += [(uneven, {"label": "y"}), (texts, {"label": "y"}), (objects, {"exclude": "y"})]
        if os.fork() == 0:
            signal.alarm(20)
            for data, options in cases:
                print(np.array_equal(kf.encode(data, **options), kf.encode(x)), flush=True)
            os._exit(0)
        os.wait()
    """
    assert python(script).split() == ["True"] * 5
