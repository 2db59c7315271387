import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from distributed import Client, LocalCluster, as_completed, futures_of
from twins import random_rows

import ketflow as kf
import ketflow.dask

X, Y = random_rows("angle", 50, 4, 1), random_rows("angle", 23, 4, 2)


@pytest.mark.parametrize("chunks", [-1, (7, 3), ((1, 0, 49), (1, 3))])
def test_any_chunks(chunks):
    x = da.from_array(X, chunks)
    states = kf.dask.encode(x, "qiskit-zz", dtype="complex64", order="big")
    assert (states.shape, states.dtype) == ((50, 16), np.complex64)
    assert np.array_equal(
        states.compute(), kf.encode(X, "qiskit-zz", dtype="complex64", order="big")
    )
    for y in (None, Y):
        got = kf.dask.kernel(x, y, kf.ZZFeatureMap(), chunks=16).compute()
        np.testing.assert_allclose(got, kf.kernel(X, y, "qiskit-zz"), atol=1e-14)
        assert y is not None or np.array_equal(got, got.T)


def test_layouts_single_rows_indices_and_unknown_sizes():
    images = da.from_array(X.reshape(2, 25, 4), 3)
    for job in (kf.dask.encode, kf.dask.kernel):
        eager = getattr(kf, job.__name__)
        for data, keywords in [
            (images, {"layout": "CNW->NWC"}),
            (da.from_array(X[0], 3), {}),
            (da.arange(8, chunks=3), {"encoding": "basis", "qubits": 3}),
            (images[0][images[0, :, 0] > 0], {}),
            (images[:0], {}),
        ]:
            want = np.asarray(eager(data.compute(), **keywords))
            np.testing.assert_allclose(job(data, **keywords).compute(), want, atol=1e-14)


def test_chunks_of_states_stay_small():
    with dask.config.set({"array.chunk-size": "4KiB"}):
        assert kf.dask.encode(X, "angle").chunks == ((16, 16, 16, 2), (16,))
        assert kf.dask.kernel(X, Y, "angle").chunks == ((22, 22, 6), (22, 1))


def test_it_is_lazy_and_computes_one_triangle(monkeypatch):
    calls, kernel = [], kf.kernel
    monkeypatch.setattr(kf, "kernel", lambda x, *a, **k: calls.append(len(x)) or kernel(x, *a, **k))
    matrix = kf.dask.kernel(X, encoding="angle", chunks=10)
    assert not any(calls)
    matrix.compute()
    assert calls.count(10) == 15


def test_bad_arguments_fail_at_once():
    for job in (kf.dask.encode, kf.dask.kernel):
        for keywords, message in [
            ({"invalid": "skip"}, "skipped"),
            ({"encoding": "iqp"}, "the rows have 4"),
            ({"label": 0}, "no keyword argument 'label'"),
        ]:
            with pytest.raises((ValueError, TypeError), match=message):
                job(X, **keywords)


def test_data_frames():
    frame = pd.DataFrame(X, columns=list("abcd"))
    lazy = dd.from_pandas(frame, npartitions=3)
    np.testing.assert_allclose(kf.dask.kernel(lazy, frame).compute(), kf.kernel(X), atol=1e-14)
    with pytest.raises(ValueError, match="different columns"):
        kf.dask.kernel(lazy, lazy[list("dcba")])


def partitioned(frame):
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_pandas(frame, npartitions=3)


@pytest.mark.parametrize("route", [pd.DataFrame, partitioned, pl.from_pandas, pa.table])
def test_tables_follow_the_rules_for_tables(route):
    frame = pd.DataFrame(
        {"Unnamed: 0": range(50), "a": X[:, 0], "flag": X[:, 1] > 0, "v": list(X[:, 2:])}
    )
    assert np.array_equal(kf.dask.encode(route(frame)).compute(), kf.encode(frame))
    frame["name"], frame.loc[40, "a"] = "text", None
    with pytest.raises(kf.FormatError, match='"name" is not numeric'):
        kf.dask.encode(route(frame))
    with pytest.raises(kf.FormatError, match="has a null"):
        kf.dask.encode(route(frame), columns=["a", "v"]).compute()
    options = {"exclude": "name", "nulls": "zero"}
    got = kf.dask.kernel(route(frame), route(frame), **options).compute()
    np.testing.assert_allclose(got, kf.kernel(frame, **options), atol=1e-14)


def test_a_dask_frame_given_to_encode():
    frame = pd.DataFrame({"Unnamed: 0": range(50), "a": X[:, 0], "b": X[:, 1], "y": range(50)})
    lazy = partitioned(frame)
    states = kf.encode(lazy.drop(columns="y"), label=lazy.y)
    assert np.array_equal(states, kf.encode(X[:, :2]))
    assert states.labels.tolist() == list(range(50))


def test_masked_values_are_not_read():
    masked = np.ma.masked_equal(X, X[37, 2])
    for data in (masked, list(masked), da.ma.masked_equal(da.from_array(X, (7, 3)), X[37, 2])):
        for job in (kf.dask.encode, kf.dask.kernel):
            with pytest.raises(ValueError, match="masked"):
                job(data).compute()


@pytest.fixture(scope="module")
def client():
    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_a_bad_row_has_its_number_in_the_whole_array(client):
    bad = X.copy()
    bad[37] = np.nan
    for lazy, side in [
        (kf.dask.encode(da.from_array(bad, 8)), ""),
        (kf.dask.kernel(bad, chunks=8)[:8], ""),
        (kf.dask.kernel(bad, Y, chunks=8), "x: "),
        (kf.dask.kernel(Y, bad, chunks=8), "y: "),
    ]:
        with pytest.raises(kf.RowError, match=f"^{side}row 37 is not finite") as raised:
            lazy.compute()
        assert raised.value.row == 37


def test_a_worker_that_is_killed_midway(client):
    x = random_rows("angle", 1200, 13)
    assert set(client.run(kf.get_num_threads).values()) == {1}
    victim = next(iter(client.run(os.getpid).values()))
    matrix = kf.dask.kernel(da.from_array(x, (500, 5)), encoding="qiskit-zz", chunks=100).persist()
    tiles = futures_of(matrix)
    for _ in zip(range(8), as_completed(tiles), strict=False):
        pass
    os.kill(victim, signal.SIGKILL)
    assert not all(tile.done() for tile in tiles)
    np.testing.assert_allclose(matrix.compute(), kf.kernel(x, encoding="qiskit-zz"), atol=1e-13)
    assert victim not in client.run(os.getpid).values()


def test_states_in_either_order():
    little, big = (kf.encode(X, "qiskit-zz", order=order) for order in ("little", "big"))
    assert np.allclose(kf.dask.kernel(little, big).compute(), kf.kernel(X, encoding="qiskit-zz"))
    assert np.allclose(kf.dask.encode(big).compute(), big.numpy())
