"""Fitting a range and scaling rows, beside scikit-learn."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.preprocessing import MinMaxScaler
from timing import best_time, ms, row, table, times, verdict

import ketflow as kf

Job = Callable[[], Any]
RANGE = (0, np.pi)


def race(title: str, ours: Job, theirs: Job, target: float) -> None:
    got, wanted = ours(), theirs()
    np.testing.assert_allclose(got, wanted, atol=1e-6)
    np.testing.assert_array_equal(got.labels, wanted.labels)
    own, other = best_time(ours), best_time(theirs)
    row([title, ms(own), ms(other), times(other / own), verdict(other / own, target)])


def scaled_file(path: Path, rows: int, width: int, encoding: str) -> None:
    pl.DataFrame(np.random.default_rng(0).normal(size=(rows, width))).write_csv(path)

    def with_fit() -> kf.States:
        return kf.encode(path, encoding, dtype="complex64", **kf.fit(path, RANGE))

    def with_scaler() -> kf.States:
        x = MinMaxScaler(RANGE).fit_transform(pl.read_csv(path).to_numpy())
        return kf.encode(x, encoding, dtype="complex64")

    race(f"CSV, {rows:,} x {width}, {encoding}", with_fit, with_scaler, 1.5)


def scaled_array(rows: int, width: int, dtype: str) -> None:
    x = np.random.default_rng(0).integers(0, 256, (rows, width)).astype(dtype)
    race(
        f"{dtype} array, {rows:,} x {width}",
        lambda: kf.encode(x, **kf.fit(x, (1, 2))),
        lambda: kf.encode(MinMaxScaler((1, 2)).fit_transform(x)),
        1.5,
    )


def against_scalers() -> None:
    columns = "Data", "ketflow, ms", "polars, MinMaxScaler and ketflow, ms", "Ratio", "Target"
    table("`fit` and scaled encoding", *columns)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        scaled_file(path, 200, 13, "amplitude")
        scaled_file(path, 50_000, 64, "amplitude")
        scaled_file(path, 500_000, 4, "qiskit-zz")
        scaled_file(path, 100_000, 8, "angle")
        scaled_file(path, 5_000, 784, "amplitude")
    scaled_array(1_000_000, 4, "float64")
    scaled_array(10_000, 784, "uint8")
