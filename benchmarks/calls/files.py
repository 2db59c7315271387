"""Reading, writing and loading dense data."""

import gzip
import importlib
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy
import scipy.io
import torch
from calls.case import Case
from formats_race import load_arff, write_arff
from PIL import Image
from pyarrow import feather

import ketflow as kf

SMALL = (100, 16)
LARGE = (250_000, 16)


def cases(folder: Path) -> Iterator[Case]:
    readers = (arrays, hdf5, parquet, arrow, text, idx, tensorproto, arff, images, tns)
    for group in (*readers, skipping, writing, saved_states, loaders):
        yield from group(folder)


def random(shape: tuple[int, ...]) -> Any:
    return np.random.default_rng(0).random(shape)


def size(shape: tuple[int, ...]) -> str:
    return " x ".join(f"{count:,}" for count in shape)


def as_table(x: Any) -> pa.Table:
    return pa.table({f"x{at}": column for at, column in enumerate(x.T.copy())})


def normalised(x: Any) -> Any:
    """The amplitude states of rows whose width is a power of two."""
    return (x / np.linalg.norm(x, axis=1, keepdims=True)).astype(np.complex128)


def reading(title: str, path: Path, peer: str, read: Callable[[Path], Any]) -> Iterator[Case]:
    yield Case(f"read {title}", partial(kf.read, path), peer, partial(read, path))
    yield Case(
        f"encode {title}", lambda: kf.encode(path).numpy(), peer, lambda: normalised(read(path))
    )


def from_npz(path: Path, key: str = "x") -> Any:
    with np.load(path) as file:
        return file[key]


def arrays(folder: Path) -> Iterator[Case]:
    formats: list[tuple[str, Callable[[Path, Any], object], str, Callable[[Path], Any]]] = [
        ("npy", np.save, "NumPy", np.load),
        ("npz", lambda path, x: np.savez(path, x=x), "NumPy", from_npz),
        (
            "safetensors",
            lambda path, x: safetensors.numpy.save_file({"x": x}, path),
            "safetensors",
            lambda path: safetensors.numpy.load_file(path)["x"],
        ),
        (
            "pt",
            lambda path, x: torch.save(torch.from_numpy(x), path),
            "torch",
            lambda path: torch.load(path).numpy(),
        ),
        (
            "mat",
            lambda path, x: scipy.io.savemat(path, {"x": x}),
            "SciPy",
            lambda path: np.ascontiguousarray(scipy.io.loadmat(path)["x"]),
        ),
    ]
    for shape in (SMALL, LARGE):
        for ending, write, peer, read in formats:
            path = folder / f"array.{ending}"
            write(path, random(shape))
            yield from reading(f"{ending}, {size(shape)}", path, peer, read)
    path = folder / "packed.npz"
    np.savez_compressed(path, x=random((50_000, 16)).round(2))
    yield from reading("compressed npz, 50,000 x 16", path, "NumPy", from_npz)
    for shape in (LARGE, (2000, 4096), (128, 65_536)):
        path = folder / "fortran.npy"
        np.save(path, np.asfortranarray(random(shape)))
        title = f"npy in Fortran order, {size(shape)}"
        yield from reading(title, path, "NumPy", lambda path: np.ascontiguousarray(np.load(path)))


def from_hdf5(path: Path) -> Any:
    with h5py.File(path) as file:
        return file["x"][:]


def hdf5(folder: Path) -> Iterator[Case]:
    path = folder / "array.h5"
    layouts: list[tuple[str, tuple[int, int], dict[str, Any]]] = [
        ("contiguous", SMALL, {}),
        ("contiguous", LARGE, {}),
        ("chunked", LARGE, {"chunks": True}),
        ("gzip", (50_000, 16), {"compression": "gzip"}),
        ("a chunk for each row", (40_000, 16), {"chunks": (1, 16)}),
        ("a chunk for each column", (256, 8192), {"chunks": (256, 1)}),
    ]
    for title, shape, keywords in layouts:
        with h5py.File(path, "w") as file:
            file.create_dataset("x", data=random(shape), **keywords)
        yield from reading(f"HDF5, {title}, {size(shape)}", path, "h5py", from_hdf5)


def from_parquet(path: Path) -> Any:
    return pl.read_parquet(path).to_numpy()


def parquet(folder: Path) -> Iterator[Case]:
    path = folder / "table.parquet"
    layouts: list[tuple[str, tuple[int, int], dict[str, Any]]] = [
        ("one row group", SMALL, {}),
        ("one row group", LARGE, {}),
        ("one row group", (4000, 1024), {}),
        ("10 row groups", LARGE, {"row_group_size": 25_000}),
        ("5,000 row groups", (250_000, 8), {"row_group_size": 50}),
    ]
    for title, shape, keywords in layouts:
        pq.write_table(as_table(random(shape)), path, **keywords)
        yield from reading(f"Parquet, {title}, {size(shape)}", path, "polars", from_parquet)
    for shape, rows in [(LARGE, 250_000), ((100_000, 8), 100), ((200, 4096), 100)]:
        pl.DataFrame(random(shape)).write_parquet(path, row_group_size=rows)
        title = f"zstd Parquet in groups of {rows:,}, {size(shape)}"
        yield from reading(title, path, "polars", from_parquet)
    x = random((2000, 1024))
    pq.write_table(pa.table({"x": pa.FixedSizeListArray.from_arrays(x.ravel(), 1024)}), path)
    title = f"Parquet, a column of lists, {size(x.shape)}"
    yield from reading(title, path, "polars", lambda path: pl.read_parquet(path)["x"].to_numpy())
    files = folder / "parquet"
    files.mkdir(exist_ok=True)
    table = as_table(random(LARGE))
    for number in range(1000):
        pq.write_table(table.slice(250 * number, 250), files / f"{number:04}.parquet")
    yield from reading(f"Parquet in 1,000 files, {size(LARGE)}", files, "polars", from_parquet)


def arrow(folder: Path) -> Iterator[Case]:
    for shape, rows, compression in [
        (SMALL, 100, "uncompressed"),
        (LARGE, 250_000, "uncompressed"),
        (LARGE, 65_536, "lz4"),
        ((200_000, 8), 10, "uncompressed"),
        ((200_000, 8), 100, "lz4"),
    ]:
        # polars maps the file, so none is written twice.
        path = folder / f"{shape[0]}-{rows}.arrow"
        feather.write_feather(as_table(random(shape)), path, compression, chunksize=rows)
        title = f"Arrow, {compression}, in batches of {rows:,}, {size(shape)}"
        yield from reading(title, path, "polars", lambda path: pl.read_ipc(path).to_numpy())


def from_csv(path: Path, columns: list[str] | None = None) -> Any:
    return pl.read_csv(path, columns=columns).to_numpy()


def text(folder: Path) -> Iterator[Case]:
    path = folder / "table.csv"
    for shape in (SMALL, (50_000, 16), (100, 4096)):
        pl.DataFrame(random(shape)).write_csv(path)
        yield from reading(f"CSV, {size(shape)}", path, "polars", from_csv)
    names = [f"column_{at}" for at in range(4096)]
    yield Case(
        "read 4,096 columns of a CSV file by their names in another case",
        partial(kf.read, path, columns=[name.upper() for name in names]),
        "polars",
        partial(from_csv, path, names),
    )
    path = folder / "table.csv.gz"
    for shape in (SMALL, (25_000, 16), (125_000, 16)):
        path.write_bytes(gzip.compress(pl.DataFrame(random(shape)).write_csv().encode(), 1))
        yield from reading(f"csv.gz, {size(shape)}", path, "polars", from_csv)


def pixels(shape: tuple[int, ...]) -> Any:
    return np.random.default_rng(0).integers(1, 256, shape, np.uint8)


def from_idx(path: Path) -> Any:
    with path.open("rb") as file:
        shape = np.frombuffer(file.read(4 * file.read(4)[3]), ">u4")
        return np.fromfile(file, np.uint8).reshape(shape)


def idx(folder: Path) -> Iterator[Case]:
    path = folder / "pixels-idx2-ubyte"
    for shape in (SMALL, (10_000, 1024)):
        path.write_bytes(b"\0\0\x08\x02" + np.array(shape, ">u4").tobytes() + pixels(shape).data)
        yield from reading(f"IDX, {size(shape)}", path, "NumPy", from_idx)


def tensorproto(folder: Path) -> Iterator[Case]:
    tf = importlib.import_module("tensorflow")
    path = folder / "array.pb"
    for shape in (SMALL, LARGE):
        path.write_bytes(tf.io.serialize_tensor(random(shape)).numpy())
        yield from reading(
            f"TensorProto, {size(shape)}",
            path,
            "TensorFlow",
            lambda path: tf.io.parse_tensor(path.read_bytes(), tf.float64).numpy(),
        )


def arff(folder: Path) -> Iterator[Case]:
    path = folder / "table.arff"
    for shape in (SMALL, (5000, 16)):
        write_arff(path, random(shape))
        ours = partial(kf.read, path, label="y")
        yield Case(f"read ARFF, {size(shape)}", ours, "SciPy", partial(load_arff, path))


def from_image(path: Path) -> Any:
    with Image.open(path) as image:
        return np.asarray(image)[None]


def images(folder: Path) -> Iterator[Case]:
    """Decoders of JPEG may round differently, so its images are compared by their shapes."""
    for shape in ((28, 28), (1024, 1024, 3)):
        image = Image.fromarray(pixels((7, 7, *shape[2:]))).resize(shape[:2])
        image.save(png := folder / "image.png")
        image.save(jpeg := folder / "image.jpg")
        ours = partial(kf.read, png)
        yield Case(f"read PNG, {size(shape)}", ours, "Pillow", partial(from_image, png))
        yield Case(
            f"read JPEG, {size(shape)}",
            partial(lambda path: np.shape(kf.read(path)), jpeg),
            "Pillow",
            partial(lambda path: np.shape(from_image(path)), jpeg),
        )


def tns(folder: Path) -> Iterator[Case]:
    path = folder / "entries.tns"
    for count in (1000, 100_000):
        places = np.indices((count // 100, 10, 10)).reshape(3, -1).T + 1
        table = pl.DataFrame(places).with_columns(value=random((count,)))
        table.write_csv(path, include_header=False, separator=" ")
        yield Case(
            f"read tns, {count:,} entries",
            partial(lambda path: kf.read(path).values, path),
            "polars",
            lambda: pl.read_csv(path, has_header=False, separator=" ").to_series(3).to_numpy(),
        )


def valid_states(x: Any) -> Any:
    norms = np.sqrt(np.einsum("ij,ij->i", x, x))
    valid = np.isfinite(norms) & (norms > 0)
    return (x[valid] / norms[valid, None]).astype(np.complex128)


def skipping(folder: Path) -> Iterator[Case]:
    def states(source: Any) -> Any:
        return kf.encode(source, invalid="skip").numpy()

    path = folder / "gaps.npy"
    for shape in (LARGE, (4000, 1024)):
        for fault in (np.nan, 0):
            x = random(shape)
            x[random(shape[:1]) < 0.5] = fault
            title = f"with half the rows {fault} and skipped, {size(shape)}"
            yield Case(f"encode {title}", partial(states, x), "NumPy", partial(valid_states, x))
        np.save(path, x)
        yield Case(
            f"encode npy {title}",
            partial(states, path),
            "NumPy",
            lambda: valid_states(np.load(path)),
        )


def written(path: Path, write: Callable[[Path], object], *, sync: bool = False) -> Any:
    """Write a file, and give 1 if it has bytes. Reading it back would be timed too."""
    write(path)
    if sync:
        with path.open("r+b") as file:
            os.fsync(file.fileno())
    return np.array(path.stat().st_size > 0, int)


def writing(folder: Path) -> Iterator[Case]:
    """`kf.write` returns once the file is on the disk, so the peers wait for that too."""
    for shape in (SMALL, LARGE):
        x = random(shape)
        frame = pl.DataFrame(x)
        peers: list[tuple[str, Any, str, Callable[[Path], object]]] = [
            ("npy", x, "NumPy", partial(np.save, arr=x)),
            ("npz", x, "NumPy", partial(np.savez, values=x)),
            ("parquet", frame, "polars", partial(frame.write_parquet, compression="snappy")),
        ]
        for ending, data, peer, write in peers:
            yield Case(
                f"write {ending}, {size(shape)}",
                partial(written, folder / f"ours.{ending}", partial(kf.write, tensor=data)),
                f"{peer} and fsync",
                partial(written, folder / f"theirs.{ending}", write, sync=True),
            )


def saved_states(folder: Path) -> Iterator[Case]:
    path = folder / "states.npz"
    for shape in (SMALL, (2000, 1024)):
        states = kf.encode(random(shape))
        members = {"states": states.numpy(), "rows": states.rows, "norms": states.norms}
        yield Case(
            f"write states, {size(shape)}",
            partial(written, path, partial(kf.write, tensor=states)),
            "NumPy and fsync",
            partial(written, folder / "theirs.npz", partial(np.savez, **members), sync=True),
        )
        kf.write(path, states)
        yield Case(
            f"load states, {size(shape)}",
            lambda: kf.load(path).numpy(),
            "NumPy",
            partial(from_npz, path, "states"),
        )


def our_epoch(source: Any, shuffle: bool) -> Any:
    """The sum of the first amplitudes, which no order changes."""
    return sum(batch.numpy()[:, 0].sum() for batch in kf.Loader(source, shuffle=shuffle))


def their_epoch(read: Callable[[], Any], shuffle: bool) -> Any:
    x = read()
    starts = range(0, len(x), 64)
    if shuffle:
        order = np.random.default_rng().permutation(len(x))
        batches = (x.take(order[start : start + 64], axis=0) for start in starts)
    else:
        batches = (x[start : start + 64] for start in starts)
    return sum(normalised(batch)[:, 0].sum() for batch in batches)


def loaders(folder: Path) -> Iterator[Case]:
    npy = folder / "rows.npy"
    table = folder / "rows.parquet"
    for shape in ((1000, 16), LARGE, (550_000, 16), (10_000, 1024)):
        x = random(shape)
        np.save(npy, x)
        sources: list[tuple[str, Any, str, Callable[[], Any]]] = [
            ("an array", x, "NumPy", partial(np.asarray, x)),
            ("npy", npy, "NumPy, mapped", lambda: np.asarray(np.load(npy, mmap_mode="r"))),
        ]
        if shape == LARGE:
            pq.write_table(as_table(x), table, row_group_size=25_000)
            sources.append(("Parquet", table, "polars", lambda: from_parquet(table).copy("C")))
        for title, source, peer, read in sources:
            for shuffle in (False, True):
                yield Case(
                    f"a {'shuffled ' * shuffle}loader over {title}, {size(shape)}",
                    partial(our_epoch, source, shuffle),
                    peer,
                    partial(their_epoch, read, shuffle),
                )
