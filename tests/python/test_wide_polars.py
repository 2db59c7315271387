"""A short, wide polars frame is copied to blocks, and must read just as its Arrow table does."""

import multiprocessing
import sys

import numpy as np
import polars as pl
import pytest

import ketflow as kf
from ketflow._frames import Frame, native_table

VALUES = np.random.default_rng(0).random((20, 100))
FLOATS = pl.DataFrame(VALUES)
INTEGERS = pl.DataFrame((VALUES * 100).astype(np.int64))
COUNTS = pl.Series(range(20))


def with_item(frame, value):
    return frame.with_columns(frame["column_7"].clone().scatter(3, value))


COPIED = {
    "float64": FLOATS,
    "float32": FLOATS.cast(pl.Float32),
    "uint8": INTEGERS.cast(pl.UInt8),
    "a slice": FLOATS[3:9],
    "infinity": with_item(FLOATS, np.inf),
    "an integer column": FLOATS.with_columns(column_2=COUNTS),
    "several types": INTEGERS.cast(pl.Int8).with_columns(
        column_0=COUNTS.cast(pl.UInt8), column_2=COUNTS.cast(pl.Float32)
    ),
    "an identifier": FLOATS.with_columns(user_id=COUNTS),
    "a reread index": FLOATS.rename({"column_0": "Unnamed: 0"}),
}
EXPORTED = {
    "NaN": with_item(FLOATS, np.nan),
    "a null": with_item(FLOATS, None),
    "a null integer": with_item(INTEGERS, None),
    "a null label": FLOATS.with_columns(column_2=COUNTS.clone().scatter(3, None)),
    "long integers": with_item(INTEGERS, 2**53 + 1).with_columns(column_0=0.5),
    "text": FLOATS.with_columns(column_2=pl.lit("a")),
    "dates": INTEGERS.with_columns(column_2=COUNTS.cast(pl.Date)),
    "a stored index": FLOATS.with_columns(__index_level_0__=COUNTS),
    "chunks": pl.concat([FLOATS, FLOATS], rechunk=False),
}
OPTIONS = [
    {},
    {"nulls": "zero"},
    {"nulls": "nan"},
    {"label": "column_2"},
    {"label": ["column_2", "column_1"]},
    {"exclude": ["column_2", -1]},
    {"columns": [5, 2, 1]},
    {"columns": ["colum_5"]},
]


def outcome(call):
    try:
        return [(array.dtype, array.shape, array.tobytes()) for array in call()]
    except (kf.FormatError, kf.RowError) as error:
        return type(error), str(error)


@pytest.mark.parametrize("name", [*COPIED, *EXPORTED])
def test_the_route_changes_nothing(name, tmp_path):
    frame = (COPIED | EXPORTED)[name]
    assert isinstance(native_table(frame, {}), Frame) == (name in COPIED)

    def encoded(data, options):
        states = kf.encode(data, **options)
        return [states.numpy()] + ([states.labels] if "label" in options else [])

    def written(data):
        kf.write(tmp_path / "t.npy", data)
        return [np.load(tmp_path / "t.npy")]

    table = frame.to_arrow(compat_level=pl.CompatLevel.newest())
    assert outcome(lambda: written(frame)) == outcome(lambda: written(table))
    for options in OPTIONS:
        assert outcome(lambda: encoded(frame, options)) == outcome(lambda: encoded(table, options))  # noqa: B023


def test_a_loader_shuffles_the_same_blocks():
    frame = pl.DataFrame(np.random.default_rng(0).random((4000, 64)))

    def order(data):
        loader = kf.Loader(data, shuffle=True, seed=0, memory=1 << 20, batch_size=1000)
        return np.concatenate([batch.rows for batch in loader])

    np.testing.assert_array_equal(order(frame), order(frame.to_arrow()))


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_does_not_wait_for_polars_threads():
    kf.encode(FLOATS)
    child = multiprocessing.get_context("fork").Process(target=kf.encode, args=(FLOATS,))
    child.start()
    child.join(30)
    child.kill()
    assert child.exitcode == 0
