"""Lazy states and Gram matrices of Dask arrays. Workers are sent rows, and encode them locally."""

import itertools
import math
from functools import partial
from typing import Any, Literal

import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.tokenize import tokenize
from dask.utils import parse_bytes

import ketflow
from ketflow import _native
from ketflow._arrays import NDArray, is_lazy, refuse_stored_form
from ketflow._columns import is_column
from ketflow._copies import copy_of_encoding, copy_of_weights
from ketflow._encodings import native_encoding
from ketflow._errors import FormatError, RowError
from ketflow._frames import refuse_other_feature_order
from ketflow._kernel import in_order_of, refuse_encoding_as_y
from ketflow._options import EncodeOptions

__all__ = ["encode", "kernel"]

# By default there are this many tiles to a side, unless they would be too small to be worth a task.
_TILES = 16
_LEAST_TILE_ROWS = 256
_TABLE_OPTIONS = {"columns", "exclude", "label", "nulls"}
_ARRAY_OPTIONS = ("weights", "scale", "offset")


def encode(array: Any, encoding: Any = "amplitude", **keywords: Any) -> Any:
    """A Dask array of the state of each row, in chunks of whole states.

    A graph keeps its own copy of a circuit and its weights, and its keys follow their content. A
    `RowError` numbers its row within the whole array; unknown chunk sizes are computed first.

    Args:
        array: A Dask array with any chunks, what `dask.array.asarray` takes, or a table: a Dask,
            pandas or polars data frame or an Arrow table.
        encoding: As for `ketflow.encode`.
        **keywords: `qubits`, `dtype`, `device`, `order`, `layout`, `weights`, `scale` and
            `offset`, as for `ketflow.encode`. A table takes `columns`, `exclude` and `nulls`, and
            a `label` column to leave out. Chunks are NumPy arrays on any device.

    Example:
        >>> import dask.array as da
        >>> import ketflow.dask
        >>> ketflow.dask.encode(da.ones((100, 3), chunks=50), "angle").chunks
        ((50, 50), (8,))
    """
    reading, layout = _take_reading_options(array, keywords)
    encoding = copy_of_encoding(encoding)
    keywords |= {name: copy_of_weights(keywords.get(name)) for name in _ARRAY_OPTIONS}
    rows = _rows(_as_array(array, reading), encoding, layout)
    checked: dict[str, Any] = keywords | {"device": None}
    empty = ketflow.encode(_no_rows(rows), encoding, **checked).numpy()
    most = _chunk_bytes() // max(empty.shape[1] * empty.itemsize, _row_bytes(rows))
    rows = _in_chunks(rows, tuple(_cut(rows.chunks[0], max(most, 1))))
    job = partial(_states, encoding=encoding, **keywords)
    name = f"ketflow-encode-{tokenize(rows, encoding, keywords)}"
    tasks = {(name, i, 0): (job, *block) for i, block in enumerate(_blocks(rows))}
    graph = HighLevelGraph.from_collections(name, tasks, [rows])
    return da.Array(graph, name, (rows.chunks[0], empty.shape[1:]), meta=empty)


def kernel(
    x: Any,
    y: Any = None,
    encoding: Any = "amplitude",
    *,
    kind: Literal["fidelity", "projected"] = "fidelity",
    gamma: float = 1.0,
    chunks: int | None = None,
    memory: int | None = None,
    **keywords: Any,
) -> Any:
    """A Dask array of K[i, j] = |<ψ(x_i)|ψ(y_j)>|². Without `y`, one triangle of tiles is computed.

    Args:
        x: What `encode` takes. So is `y`.
        kind: As for `ketflow.kernel`, and so is `gamma`.
        chunks: The rows and columns of a tile. By default there are about 16 tiles to a side, of
            at least 256 rows and at most Dask's `array.chunk-size`.
        memory: The working space of each task.
        **keywords: As for `encode`.

    Example:
        >>> import dask.array as da
        >>> import ketflow.dask
        >>> ketflow.dask.kernel(da.eye(2)).compute()
        array([[1., 0.],
               [0., 1.]])
    """
    refuse_encoding_as_y(y)
    y = in_order_of(y, x)
    if chunks is not None and not (isinstance(chunks, int | np.integer) and chunks > 0):
        raise ValueError(f"chunks is a count of rows from 1, not {chunks!r}")
    reading, layout = _take_reading_options(x, keywords)
    encoding = copy_of_encoding(encoding)
    keywords |= {name: copy_of_weights(keywords.get(name)) for name in _ARRAY_OPTIONS}
    keywords |= {"kind": kind, "gamma": gamma}
    x_names, y_names = _feature_names(x, reading), _feature_names(y, reading)
    if x_names and y_names and x_names != y_names:
        raise ValueError("x and y have different columns, or another order; pass y[x.columns]")
    sides = [
        _rows(_as_array(side, reading), encoding, layout) for side in ([x] if y is None else [x, y])
    ]
    checked: dict[str, Any] = keywords | {"device": None, "memory": memory}
    empty = ketflow.kernel(_no_rows(sides[0]), _no_rows(sides[-1]), encoding, **checked)
    sides = [_in_chunks(side, chunks or _tile_rows(side, empty.itemsize)) for side in sides]
    job = partial(_tile, encoding=encoding, memory=memory, named=y is not None, **keywords)
    name = f"ketflow-kernel-{tokenize(sides, encoding, keywords)}"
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


def _take_reading_options(data: Any, keywords: dict[str, Any]) -> tuple[dict[str, Any], str | None]:
    """Remove the options for tables and `layout`, which leaves those that each task takes."""
    refuse_other_feature_order(data, *map(keywords.get, ("columns", "scale", "offset")))
    reading = {name: keywords.pop(name) for name in _TABLE_OPTIONS & keywords.keys()}
    layout = keywords.pop("layout", None)
    if keywords.get("invalid", "error") != "error":
        raise ValueError("a Dask array cannot say which rows were skipped; filter them out first")
    if unknown := keywords.keys() - EncodeOptions.__annotations__.keys():
        raise TypeError(f"there is no keyword argument {min(unknown)!r} for Dask arrays")
    return reading, layout


def _feature_names(table: Any, reading: dict[str, Any]) -> list[Any]:
    """Empty unless it is a table whose features could differ from another's."""
    columns, excluded = reading.get("columns"), reading.get("exclude")
    if columns is not None and all(
        isinstance(column, str) for column in np.array(columns, object, ndmin=1)
    ):
        return []
    names = getattr(table, "column_names", None) or getattr(table, "columns", [])
    excluded = [excluded] if isinstance(excluded, str | int | None) else list(excluded)
    if isinstance(label := reading.get("label"), str):
        excluded.append(label)
    return [name for name in names if name not in excluded]


def _as_array(data: Any, reading: dict[str, Any]) -> Any:
    """A table is read as `ketflow.read` reads it, and a masked array keeps its mask."""
    if is_lazy(data) and hasattr(data, "map_partitions"):
        return _read_partitions(data, reading)
    if is_column(data) or hasattr(data, "__arrow_c_stream__"):
        return da.asarray(ketflow.read(data, **reading))
    if reading:
        name = min(reading)
        raise TypeError(f"there is no keyword argument {name!r} for Dask arrays, only for tables")
    if isinstance(data, ketflow.States):
        data = data.numpy()
    refuse_stored_form(data)
    array = da.asanyarray(data) if hasattr(data, "shape") else da.asarray(ketflow.read(data))
    return array.copy().compute_chunk_sizes() if math.isnan(array.size) else array


def _read_partitions(frame: Any, reading: dict[str, Any]) -> Any:
    lengths = frame.map_partitions(len).compute().tolist()
    # Only values tell the length of a column's lists.
    first = next((at for at, length in enumerate(lengths) if length), 0)
    like = np.asarray(ketflow.read(frame.partitions[first].compute(), **reading))[:0]
    read = dask.delayed(partial(_read_partition, like=like, reading=reading), pure=True)
    blocks = [
        da.from_delayed(read(part, number), (length, *like.shape[1:]), like.dtype)
        for number, (part, length) in enumerate(zip(frame.to_delayed(), lengths, strict=True))
        if length
    ]
    return da.concatenate(blocks) if blocks else da.asarray(like)


def _read_partition(part: Any, number: int, like: NDArray, reading: dict[str, Any]) -> NDArray:
    try:
        rows = np.asarray(ketflow.read(part, **reading))
    except FormatError as error:
        raise FormatError(f"partition {number}: {error}") from None
    if rows.shape[1:] != like.shape[1:] or not np.can_cast(rows.dtype, like.dtype):
        raise FormatError(
            f"partition {number} has rows of {rows.dtype} {rows.shape[1:]}, and the first has "
            f"{like.dtype} {like.shape[1:]}; give the columns one type and length"
        )
    return rows.astype(like.dtype, copy=False)


def _rows(array: Any, encoding: Any, layout: str | None) -> Any:
    """The array with its rows along axis 0."""
    if layout is not None:
        array = array.transpose(_native.layout_axes(layout, array.shape))
    is_basis = native_encoding(encoding).name == "basis"
    is_one_row = array.ndim == 0 or (array.ndim == 1 and not is_basis)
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
        raise _renumbered(error, first, None) from None


def _tile(
    x: Any, x_first: int, y: Any = None, y_first: int = 0, *, named: bool, **keywords: Any
) -> NDArray:
    try:
        return ketflow.kernel(x, y, progress=False, **keywords)
    except RowError as error:
        first = y_first if error.place == "y" else x_first
        raise _renumbered(error, first, error.place if named else None) from None


def _renumbered(error: RowError, first: int, place: str | None) -> RowError:
    row = first + error.row
    message = f"row {row} {error.cause}; correct it or remove it"
    return RowError(f"{place}: {message}" if place else message, row, error.cause, place)
