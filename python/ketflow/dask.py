"""Lazy states and Gram matrices of Dask arrays. Workers are sent rows, and encode them locally."""

import itertools
import math
import re
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.tokenize import tokenize
from dask.utils import parse_bytes

import ketflow
from ketflow import _native
from ketflow._arrays import NDArray
from ketflow._encodings import Encoding
from ketflow._errors import RowError
from ketflow._kernel import refuse_encoding_as_y

__all__ = ["encode", "kernel"]

# By default there are this many tiles to a side, unless they would be too small to be worth a task.
_TILES = 16
_LEAST_TILE_ROWS = 256


def encode(array: Any, encoding: str | Encoding = "amplitude", **keywords: Any) -> Any:
    """A Dask array of the state of each row, in chunks of whole states.

    Args:
        array: A Dask array with any chunks, or what `dask.array.asarray` takes.
        **keywords: `qubits`, `dtype`, `device`, `order` and `layout`, as for `ketflow.encode`.
            Chunks are NumPy arrays, whatever the device.
    """
    rows = _rows(array, encoding, keywords.pop("layout", None))
    _refuse_others(keywords)
    checked: dict[str, Any] = keywords | {"device": None}
    empty = ketflow.encode(_no_rows(rows), encoding, **checked).numpy()
    most = _chunk_bytes() // max(empty.shape[1] * empty.itemsize, _row_bytes(rows))
    rows = _in_chunks(rows, tuple(_cut(rows.chunks[0], max(most, 1))))
    job = partial(_states, encoding=encoding, **keywords)
    name = f"ketflow-encode-{tokenize(rows, str(encoding), keywords)}"
    tasks = {(name, i, 0): (job, *block) for i, block in enumerate(_blocks(rows))}
    graph = HighLevelGraph.from_collections(name, tasks, [rows])
    return da.Array(graph, name, (rows.chunks[0], empty.shape[1:]), meta=empty)


def kernel(
    x: Any,
    y: Any = None,
    encoding: str | Encoding = "amplitude",
    *,
    chunks: int | None = None,
    memory: int | None = None,
    **keywords: Any,
) -> Any:
    """A Dask array of K[i, j] = |<ψ(x_i)|ψ(y_j)>|². Without `y`, one triangle of tiles is computed.

    Args:
        x: A Dask array with any chunks, or what `dask.array.asarray` takes. So is `y`.
        chunks: The rows and columns of a tile. By default there are about 16 tiles to a side, of
            at most Dask's `array.chunk-size`.
        memory: The working space of each task.
        **keywords: As for `encode`.
    """
    refuse_encoding_as_y(y)
    if chunks is not None and not (isinstance(chunks, int | np.integer) and chunks > 0):
        raise ValueError(f"chunks is a count of rows from 1, not {chunks!r}")
    if hasattr(x, "columns") and hasattr(y, "columns") and list(x.columns) != list(y.columns):
        raise ValueError("x and y have different columns, or another order; pass y[x.columns]")
    layout = keywords.pop("layout", None)
    _refuse_others(keywords)
    sides = [_rows(side, encoding, layout) for side in ([x] if y is None else [x, y])]
    checked: dict[str, Any] = keywords | {"device": None, "memory": memory}
    empty = ketflow.kernel(_no_rows(sides[0]), _no_rows(sides[-1]), encoding, **checked)
    sides = [_in_chunks(side, chunks or _tile_rows(side, empty.itemsize)) for side in sides]
    job = partial(_tile, encoding=encoding, memory=memory, named=y is not None, **keywords)
    name = f"ketflow-kernel-{tokenize(sides, str(encoding), keywords)}"
    tasks: dict[Any, Any] = {}
    for (i, rows), (j, columns) in itertools.product(
        enumerate(_blocks(sides[0])), enumerate(_blocks(sides[-1]))
    ):
        if y is not None or i < j:
            tasks[name, i, j] = (job, *rows, *columns)
        else:
            tasks[name, i, j] = (job, *rows) if i == j else (np.transpose, (name, j, i))
    graph = HighLevelGraph.from_collections(name, tasks, sides)
    return da.Array(graph, name, (sides[0].chunks[0], sides[-1].chunks[0]), meta=empty)


def _refuse_others(keywords: dict[str, Any]) -> None:
    if keywords.get("invalid", "error") != "error":
        raise ValueError("a Dask array cannot say which rows were skipped; filter them out first")
    for name in keywords.keys() - {"qubits", "dtype", "device", "order", "invalid"}:
        raise TypeError(f"there is no keyword argument {name!r} for Dask arrays")


def _rows(data: Any, encoding: str | Encoding, layout: str | None) -> Any:
    """The data with its rows along axis 0."""
    array = da.asarray(data.values if hasattr(data, "columns") else data)
    if math.isnan(array.size):
        array = array.copy().compute_chunk_sizes()
    if layout is not None:
        array = array.transpose(_native.layout_axes(layout, array.shape))
    is_one_row = array.ndim <= (_native.check_encoding(str(encoding)) != "basis")
    return array[None] if is_one_row else array


def _no_rows(rows: Any) -> NDArray:
    """Enough to check the arguments at once, and on a machine without the workers' devices."""
    return np.empty((0, *rows.shape[1:]), rows.dtype)


def _row_bytes(rows: Any) -> int:
    return int(math.prod(rows.shape[1:]) * rows.itemsize)


def _chunk_bytes() -> int:
    return int(parse_bytes(dask.config.get("array.chunk-size")))


def _tile_rows(rows: Any, itemsize: int) -> int:
    most = min(math.isqrt(_chunk_bytes() // itemsize), _chunk_bytes() // _row_bytes(rows))
    return max(1, min(most, max(math.ceil(len(rows) / _TILES), _LEAST_TILE_ROWS)))


def _cut(sizes: tuple[int, ...], most: int) -> list[int]:
    return [min(most, size - start) for size in sizes for start in range(0, size, most)] or [0]


def _in_chunks(rows: Any, sizes: int | tuple[int, ...]) -> Any:
    return rows.rechunk((sizes, *[-1] * (rows.ndim - 1)))


def _blocks(rows: Any) -> list[tuple[Any, int]]:
    """Each chunk's key, and the number of its first row."""
    firsts = itertools.accumulate(rows.chunks[0][:-1], initial=0)
    return [((rows.name, i, *[0] * (rows.ndim - 1)), first) for i, first in enumerate(firsts)]


def _states(rows: Any, first: int, **keywords: Any) -> NDArray:
    try:
        return np.asarray(ketflow.encode(rows, **keywords).numpy())
    except RowError as error:
        raise _renumbered(error, first, named=False) from None


def _tile(
    x: Any, x_first: int, y: Any = None, y_first: int = 0, *, named: bool, **keywords: Any
) -> NDArray:
    try:
        return ketflow.kernel(x, y, progress=False, **keywords)
    except RowError as error:
        raise _renumbered(error, y_first if str(error)[0] == "y" else x_first, named) from None


def _renumbered(error: RowError, first: int, named: bool) -> RowError:
    row, side = first + error.row, r"\1" * named
    message = re.sub(r"^([xy]: )?row \d+", f"{side}row {row}", str(error))
    return RowError(re.sub(r"set `invalid` to .*", "correct it or remove it", message), row)
