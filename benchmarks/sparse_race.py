"""Reading, sorting and encoding sparse data."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp
from peak_memory import peak_bytes
from sklearn.preprocessing import normalize
from timing import best_time, ms, row, table, times, verdict

import ketflow as kf

Job = Callable[[], Any]


def write_mtx(path: Path, nnz: int) -> None:
    rng = np.random.default_rng(0)
    coords = tuple(rng.integers(100_000, size=(2, nnz)))
    scipy.io.mmwrite(path, sp.coo_array((rng.normal(size=nnz), coords), (100_000, 100_000)))


def reading(folder: str, nnz: int) -> tuple[Job, dict[str, Job]]:
    path = Path(folder, f"{nnz}.mtx")
    write_mtx(path, nnz)
    ours, theirs = kf.read(path), scipy.io.mmread(path)
    np.testing.assert_array_equal(ours.coords.T, theirs.coords)
    np.testing.assert_array_equal(ours.values, theirs.data)
    return partial(kf.read, path), {"scipy.io.mmread": partial(scipy.io.mmread, path)}


def reordering(nnz: int) -> tuple[Job, dict[str, Job]]:
    import tensorflow as tf

    rng, shape = np.random.default_rng(0), (10_000, 1000, 1000)
    coords, values = rng.integers(shape, size=(nnz, 3)), rng.normal(size=nnz)
    tensor = kf.SparseTensor(coords, values, shape)

    def with_numpy() -> tuple[Any, Any]:
        order = np.argsort(np.ravel_multi_index(coords.T, shape))
        return coords.take(order, axis=0), values.take(order)

    np.testing.assert_array_equal(tensor.reorder().coords, with_numpy()[0])
    with_tf = partial(tf.sparse.reorder, tf.SparseTensor(coords, values, shape))
    return tensor.reorder, {"NumPy argsort": with_numpy, "tf.sparse.reorder": with_tf}


def encoding(nnz: int) -> tuple[Job, dict[str, Job]]:
    rng, rows, step = np.random.default_rng(0), nnz // 100, 2**20 // 100
    columns = (rng.integers(step, size=(rows, 100)) + step * np.arange(100)).astype(np.int32)
    pointers = np.arange(0, nnz + 1, 100, dtype=np.int32)
    x = sp.csr_array((rng.normal(size=nnz), columns.ravel(), pointers), (rows, 2**20))

    def with_sklearn() -> Any:
        return normalize(x).astype(np.complex128)

    def ours() -> Any:
        return kf.encode(x, sparse=True).scipy()

    np.testing.assert_allclose(ours().data, with_sklearn().data, rtol=1e-14)
    np.testing.assert_array_equal(ours().indices, x.indices)
    return ours, {"scikit-learn normalize": with_sklearn}


def against_peers() -> None:
    columns = ["ketflow, ms", "Fastest peer", "Peer, ms", "Ratio", "Target"]
    table("Sparse data", "Job", *columns, "Time for 10x the entries")
    with tempfile.TemporaryDirectory() as folder:
        for title, prepare, nnz, target in [
            ("Read a real .mtx, 3 million entries", partial(reading, folder), 3_000_000, 1.5),
            ("Reorder 2 million entries of rank 3", reordering, 2_000_000, 2),
            ("Amplitude states, 100,000 x 2^20, 100 a row", encoding, 10_000_000, 2),
        ]:
            job, peers = prepare(nnz)
            theirs, name = min((best_time(peer, 2), name) for name, peer in peers.items())
            ours = best_time(job, 2)
            growth = best_time(prepare(10 * nnz)[0], 4) / ours
            cells = [
                ms(ours),
                name,
                ms(theirs),
                times(theirs / ours),
                verdict(theirs / ours, target),
            ]
            row([title, *cells, f"{growth:.1f}x"])
        script = "import ketflow, sys; sys.argv[1:] and ketflow.read(sys.argv[1])"
        peak = peak_bytes("-c", script, Path(folder, "3000000.mtx")) - peak_bytes("-c", script)
        print(f"\nReading that .mtx peaks at {times(peak / (3_000_000 * 24))} its result.")
