"""From a cached file to complex64 amplitude states: the time, and the command's memory."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import headlines
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from peak_memory import peak_bytes
from pyarrow import feather
from safetensors.numpy import save_file
from timing import best_time, ms, row, table, times, verdict

import ketflow as kf


def normalised(x: Any) -> Any:
    return (x / np.linalg.norm(x, axis=1, keepdims=True)).astype(np.complex64)


def as_lists(x: Any) -> pa.Table:
    return pa.table({"x": pa.FixedSizeListArray.from_arrays(x.ravel(), x.shape[1])})


def with_pyarrow(path: Path) -> Any:
    column = pq.read_table(path)["x"].combine_chunks()
    return column.values.to_numpy().reshape(len(column), -1)


def against_readers() -> None:
    rng = np.random.default_rng(0)
    wide, tall = rng.normal(size=(200, 65_536)), rng.normal(size=(50_000, 64))
    table("Files", "File", "ketflow, ms", "Fastest peer, with NumPy", "Peer, ms", "Ratio", "Target")
    with tempfile.TemporaryDirectory() as folder:
        npy, parquet, csv = (Path(folder, f"data.{end}") for end in ("npy", "parquet", "csv"))
        np.save(npy, wide)
        pq.write_table(as_lists(wide), parquet, row_group_size=25)
        pl.DataFrame(tall).write_csv(csv)
        mapped = partial(np.load, mmap_mode="r")
        race("npy, 200 x 65,536", npy, 3, {"np.load": np.load, "np.load, mapped": mapped})
        readers = {"polars": lambda path: pl.read_parquet(path)["x"].to_numpy()}
        race("Parquet, the same in 8 row groups", parquet, 1.5, readers | {"pyarrow": with_pyarrow})
        race("CSV, 50,000 x 64", csv, 1.2, {"polars": lambda path: pl.read_csv(path).to_numpy()})


def race(title: str, path: Path, target: float, readers: dict[str, Callable[[Path], Any]]) -> None:
    job = partial(kf.encode, path, dtype="complex64")
    results = []
    for name, reader in readers.items():
        np.testing.assert_allclose(job(), normalised(reader(path)), atol=1e-7)
        results.append((best_time(lambda read=reader: normalised(read(path)), 2), name))
    ours, (theirs, name) = best_time(job, 2), min(results)
    headlines.note("npy, Parquet or CSV to states", "NumPy or polars", theirs / ours)
    row([title, ms(ours), name, ms(theirs), times(theirs / ours), verdict(theirs / ours, target)])


def write_csv(path: Path, x: Any) -> None:
    text = pl.DataFrame(x[:2000]).write_csv(include_header=False).encode()
    with path.open("wb") as file:
        file.writelines([text] * (x.nbytes // len(text)))


def write_hdf5(path: Path, x: Any) -> None:
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=x, chunks=True)


def write_safetensors(path: Path, x: Any) -> None:
    save_file({"x": x}, path)


def write_wide_parquet(path: Path, x: Any) -> None:
    pq.write_table(pa.table({f"x{at}": column for at, column in enumerate(x.T)}), path)


def write_arrow(compression: str, path: Path, x: Any) -> None:
    feather.write_feather(as_lists(x), path, compression=compression, chunksize=len(x))


WRITERS: dict[str, tuple[str, Callable[[Path, Any], object]]] = {
    "npy": ("npy", np.save),
    "Parquet, one row group": ("parquet", lambda path, x: pq.write_table(as_lists(x), path)),
    "Parquet, 1,000 columns": ("parquet", write_wide_parquet),
    "Arrow, one record batch": ("arrow", partial(write_arrow, "uncompressed")),
    "Arrow, one LZ4 record batch": ("arrow", partial(write_arrow, "lz4")),
    "CSV": ("csv", write_csv),
    "HDF5, chunked": ("h5", write_hdf5),
    "safetensors": ("safetensors", write_safetensors),
}


def command_memory() -> None:
    table("Peak resident MB of `ketflow encode`", "Input", "400 MB", "4 GB", "Target")
    x = np.random.default_rng(0).random((500_000, 1000))
    for title, (ending, write) in WRITERS.items():
        peaks = []
        for rows in (x[:50_000], x):
            with tempfile.TemporaryDirectory() as folder:
                path, output = Path(folder, f"data.{ending}"), Path(folder, "states.npy")
                write(path, rows)
                command = ["-m", "ketflow", "encode", path, "-o", output, "--dtype=complex64"]
                peaks.append(peak_bytes(*command) / 1e6)
                first = np.load(output, mmap_mode="r")[:9, :1000]
                np.testing.assert_allclose(first, normalised(x[:9]), atol=1e-7)
        row([title, *(f"{peak:.0f}" for peak in peaks), "256" + " MISSED" * (max(peaks) >= 256)])
