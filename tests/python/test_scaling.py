"""`scale`, `offset` and `fit`, against NumPy and scikit-learn."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.preprocessing import MinMaxScaler

import ketflow as kf

RNG = np.random.default_rng(0)
X = RNG.normal(size=(9, 3)) * [1, 100, 0.01] + [0, 500, 3]
SCALING = {"scale": np.array([0.5, -0.01, 30]), "offset": np.array([1, 5.5, -90])}


def by_hand(x, scale=1.0, offset=0.0):
    return np.asarray(x).astype(np.result_type(x.dtype, np.float64)) * scale + offset


@pytest.mark.parametrize("stored", ["?", "u1", "i8", "f2", "f4", "f8", ">f8", "c8"])
@pytest.mark.parametrize("shape", [(5, 3), (20_001, 5), (2, 70_001)])
def test_states_are_those_of_the_scaled_rows_bit_for_bit(stored, shape):
    x = np.asfortranarray(RNG.integers(0, 99, shape).astype(stored))
    x = x * 1j + 2 if stored == "c8" else x
    scale = RNG.normal(size=shape[1])
    for rows, keywords in [(x, {"scale": scale}), (x.copy("C"), {"scale": 0.1})]:
        got = kf.encode(rows, offset=0.3, **keywords)
        assert np.array_equal(got, kf.encode(by_hand(x, offset=0.3, **keywords)))


@pytest.mark.parametrize(
    "call",
    [
        lambda x, **given: kf.encode(x, "qiskit-zz", **given).numpy(),
        lambda x, **given: kf.encode(x, "angle", out=np.empty((9, 8), complex), **given).numpy(),
        lambda x, **given: kf.kernel(x, encoding="angle", **given),
        lambda x, **given: kf.kernel(x, x, "qiskit-zz", **given),
        lambda x, **given: kf.kernel(x, encoding="qiskit-zz", kind="projected", **given),
        lambda x, **given: kf.expect(x, "qiskit-zz", "X0 Y1", **given),
        lambda x, **given: kf.bloch(x, "angle", **given),
        lambda x, **given: kf.probabilities(x, "angle", **given),
        lambda x, **given: kf.sample(x, "angle", shots=20, seed=1, **given),
        lambda x, **given: np.vstack(
            list(kf.Loader(x, "angle", batch_size=4, shuffle=True, seed=1, **given))
        ),
    ],
)
def test_every_call_scales_every_kind_of_data(call, tmp_path):
    pd.DataFrame(X, columns=list("abc")).to_csv(tmp_path / "x.csv", index=False)
    wanted = call(by_hand(X, **SCALING))
    for data in (X, tmp_path / "x.csv", pd.DataFrame(X), pl.DataFrame(X), sparse.csr_array(X)):
        np.testing.assert_allclose(call(data, **SCALING), wanted, atol=1e-12)
    np.testing.assert_allclose(call(X.T, layout="FN->NF", **SCALING), wanted, atol=1e-12)


def test_features_are_counted_after_the_layout():
    x, scale = RNG.normal(size=(4, 2, 3)), RNG.normal(size=(3, 2))
    wanted = kf.encode(x.transpose(0, 2, 1) * scale)
    assert np.array_equal(kf.encode(x, layout="NAB->NBA", scale=scale), wanted)
    assert np.array_equal(kf.encode(x, layout="NAB->NBA", scale=scale.ravel()), wanted)
    with pytest.raises(ValueError, match="one for each of 6 features"):
        kf.encode(x, layout="NAB->NBA", scale=scale.T)


def test_derivatives_are_by_the_unscaled_features():
    got = kf.jacobian(X, "qiskit-zz", ["X0", "Y2"], **SCALING).features
    inner = kf.jacobian(by_hand(X, **SCALING), "qiskit-zz", ["X0", "Y2"]).features
    np.testing.assert_allclose(got, inner * SCALING["scale"], atol=1e-12)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"scale": [1, 2]}, "scale is a number, or one for each of 3"),
        ({"offset": [1.0]}, "offset is a number, or one for each of 3"),
        ({"scale": np.nan}, "finite"),
        ({"offset": [0, np.inf, 0]}, "finite"),
        ({"scale": 1j}, "real"),
        ({"scale": "2"}, "scale is a number"),
        ({"offset": 1, "sparse": True}, "`offset` leaves no zeros"),
    ],
)
def test_unsuited_numbers_are_refused(keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        kf.encode(X, **keywords)


@pytest.mark.parametrize("call", [kf.encode, kf.kernel, kf.bloch, kf.Loader])
def test_a_series_in_another_order_is_refused(call):
    frame = pd.DataFrame(X, columns=list("abc"))
    assert len(call(frame, encoding="angle", scale=1 / frame.max())) > 0
    with pytest.raises(ValueError, match="another order"):
        call(frame, encoding="angle", scale=1 / frame.max()[::-1])
    with pytest.raises(ValueError, match="another order"):
        call(frame, encoding="angle", offset=-frame.min(), columns=list("cab"))


def test_neutral_numbers_keep_the_digits_of_an_index():
    index = 2**60 + 1
    states = kf.encode([index], "basis", qubits=62, sparse=True, scale=1, offset=0.0)
    assert states.scipy().indices.tolist() == [index]


def test_errors_and_skips_keep_their_rows():
    x, labels = np.ones((40_000, 2)), np.arange(40_000).astype(str)
    x[39_000] = 2
    with pytest.raises(kf.RowError, match="row 39000 is all zero"):
        kf.encode(x, offset=-2)
    states = kf.encode(x, offset=-2, invalid="skip", label=labels)
    assert np.array_equal(states.labels, np.delete(labels, 39_000))


def test_a_scale_keeps_sparse_rows_sparse():
    rows = sparse.csr_array(([3.0, 2.0], [1, 2**40], [0, 2]), shape=(1, 2**41))
    states = kf.encode(rows, scale=-2, sparse=True)
    assert np.allclose(states.scipy().data, np.array([-3, -2]) / 13**0.5)
    x = sparse.csr_array([[3.0, 0, 2], [0, 1, 0]])
    states = kf.encode(x, scale=[1, 5, 2], sparse=True)
    assert np.allclose(states.scipy().data, [0.6, 0.8, 1])


def test_a_kernel_expands_sparse_rows_in_several_blocks():
    x = sparse.random_array((3, 2**21), density=1e-6, format="csr", rng=0)
    dense = x.toarray() + 0.001
    dense /= np.linalg.norm(dense, axis=1, keepdims=True)
    wanted = (dense @ dense.T) ** 2
    np.testing.assert_allclose(kf.kernel(x, offset=0.001), wanted, atol=1e-9)
    np.testing.assert_allclose(kf.kernel(x[:1], x, offset=0.001), wanted[:1], atol=1e-9)


def test_a_loader_keeps_its_own_numbers_through_a_checkpoint():
    scale = SCALING["scale"].copy()
    loader = kf.Loader(X, "angle", batch_size=4, shuffle=True, scale=scale, offset=2)
    next(iter(loader))
    checkpoint = loader.state_dict()
    scale[:] = 0
    resumed = pickle.loads(pickle.dumps(loader))
    resumed.load_state_dict(checkpoint)
    batch = next(iter(resumed))
    assert np.array_equal(batch, kf.encode(X[batch.rows] * SCALING["scale"] + 2, "angle"))


def test_dask():
    import dask.array as da

    import ketflow.dask

    lazy, scaled = da.from_array(X, (4, 2)), by_hand(X, **SCALING)
    assert np.allclose(
        ketflow.dask.encode(lazy, "angle", **SCALING).compute(), kf.encode(scaled, "angle")
    )
    assert np.allclose(ketflow.dask.kernel(lazy, chunks=4, **SCALING), kf.kernel(scaled))
    assert ketflow.dask.encode(lazy, scale=2).name != ketflow.dask.encode(lazy, scale=3).name
    frame = pd.DataFrame(X, columns=list("abc")).assign(y="cat")
    fitted = kf.fit(frame, (1, 2), label="y")
    assert np.allclose(ketflow.dask.encode(frame, **fitted).compute(), kf.encode(frame, **fitted))


def assert_as_sklearn(fitted, x, bounds):
    scaler = MinMaxScaler(bounds).fit(x)
    np.testing.assert_allclose(fitted["scale"], scaler.scale_, rtol=1e-14)
    np.testing.assert_allclose(fitted["offset"], scaler.min_, rtol=1e-14)
    assert json.loads(json.dumps(fitted, allow_nan=False)) == fitted


def test_fit_agrees_with_min_max_scaler(tmp_path):
    x = RNG.normal(size=(30_000, 5)).round(3)
    x[:, 1] = 7
    x[:, 2] = abs(x[:, 2]) + 1
    x[x[:, 3] < 0, 3] = 0
    x[5, 4] = np.nan
    frame = pd.DataFrame(x, columns=list("abcde"))
    frame.to_csv(tmp_path / "x.csv", index=False)
    frame.to_parquet(tmp_path / "x.parquet", row_group_size=7000)
    for data in (x, frame, sparse.csr_array(x), tmp_path / "x.csv", tmp_path / "x.parquet"):
        assert_as_sklearn(kf.fit(data, (-1, np.pi)), x, (-1, np.pi))
    assert_as_sklearn(kf.fit(x.T, (0, 1), layout="FN->NF"), x, (0, 1))


def test_skipped_rows_count_for_no_feature():
    x = np.array([[1, 2], [100, np.inf], [3, 6], [np.nan, -100]])
    for data in (x, sparse.csr_array(x)):
        assert_as_sklearn(kf.fit(data, (0, 1), invalid="skip"), x[[0, 2]], (0, 1))


@pytest.mark.parametrize(
    ("data", "bounds", "message"),
    [
        (X, (1, 1), "greater one"),
        (X, (0, np.inf), "finite"),
        (X, 3, "two numbers"),
        (X[0], (0, 1), "one axis"),
        (X[:0], (0, 1), "no values"),
        (X * 1j, (0, 1), "complex"),
        ([[1, np.inf], [2, 3]], (0, 1), "feature 1 .*inf"),
        (pd.DataFrame({"a": [1.0], "b": [np.nan]}), (0, 1), 'column "b" of the table has no value'),
    ],
)
def test_what_cannot_be_fitted(data, bounds, message):
    with pytest.raises((ValueError, TypeError), match=message):
        kf.fit(data, bounds)


def test_fitted_keywords_read_other_tables_the_same_way(tmp_path):
    (tmp_path / "train.csv").write_text("id,a,b,y\n1,0,10,u\n2,2,30,v\n")
    (tmp_path / "test.csv").write_text("y,b,note,a\nv,20,odd,2\n")
    fitted = kf.fit(tmp_path / "train.csv", (0, 1), label=-1, exclude=["id"])
    assert fitted == {
        "label": "y",
        "columns": ["a", "b"],
        "scale": [0.5, 0.05],
        "offset": [0, -0.5],
    }
    states = kf.encode(tmp_path / "test.csv", "angle", **fitted)
    assert np.allclose(states, kf.encode([[1, 0.5]], "angle"))
    assert states.labels == ["v"]


def test_only_a_label_that_names_columns_or_keys_is_kept(tmp_path):
    np.save(tmp_path / "y.npy", np.arange(9))
    np.savez(tmp_path / "both.npz", x=X, y=np.arange(9))
    assert kf.fit(X, label=np.arange(9)) == kf.fit(X, label=str(tmp_path / "y.npy")) == {}
    assert kf.fit(X, label=list(range(9))) == {}
    assert kf.fit(X, label=[1, 2]) == {"label": [1, 2]}
    assert kf.fit(X, label=-1, exclude=np.array([0])) == {"label": -1, "exclude": [0]}
    assert kf.fit(tmp_path / "both.npz", label="y") == {"label": "y"}


def test_svmlight_keeps_its_width_and_base(tmp_path):
    train, test = str(tmp_path / "train.svm"), str(tmp_path / "test.svm")
    dump_svmlight_file([[1, 0, 0, 4], [2, 8, 1, 0]], [0, 1], train)
    dump_svmlight_file([[0, 4, 0, 0]], [1], test)
    assert kf.fit(train, columns=[1, 2]) == {"columns": [1, 2], "features": 4, "index_base": 0}
    states = kf.encode(test, "angle", **kf.fit(train, (0, 1)))
    assert np.allclose(states, kf.encode([[-1, 0.5, 0, 0]], "angle"))


@pytest.mark.parametrize("reading", [{}, {"label": "2"}, {"columns": ["0", "1"]}])
@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_fit_refuses_names_that_are_other_columns_positions(kind, reading):
    table = kind({"2": [1.0, 2.0], "0": [10.0, 30.0], "1": [100.0, 500.0]})
    with pytest.raises(ValueError, match="is not at position"):
        kf.fit(table, range=(0, 1), **reading)


@pytest.mark.parametrize(
    ("names", "reading"),
    [("201", {"columns": ["0", "1"]}), ("021", {"label": "2"}), ("x01", {"exclude": ["x"]})],
)
def test_fit_counts_the_columns_of_a_file_that_are_no_features(tmp_path, names, reading):
    pd.DataFrame(np.eye(3), columns=list(names)).to_parquet(tmp_path / "x.parquet")
    with pytest.raises(ValueError, match="is not at position"):
        kf.fit(tmp_path / "x.parquet", range=(0, 1), **reading)


def test_fit_takes_numbers_as_names_where_no_array_can_be_mixed_up(tmp_path):
    x = np.array([[1.0, 10, 100], [2, 30, 500]])
    pd.DataFrame(x, columns=["2", "0", "1"]).to_parquet(tmp_path / "x.parquet")
    for mixed in (pd.DataFrame(x, columns=[2, 0, 1]), tmp_path / "x.parquet"):
        with pytest.raises(ValueError, match="is not at position"):
            kf.fit(mixed)
    fitted = kf.fit(pd.DataFrame(x), columns=[2, 0])
    assert kf.read(x, **fitted).tolist() == [[100, 1], [500, 2]]
    assert kf.fit(pd.DataFrame(x, columns=[1, 2, 3])) == {"columns": ["1", "2", "3"]}
