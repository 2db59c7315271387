"""pandas and polars frames in the form that Rust takes. Unused columns may hold anything."""

import importlib
import json
import sys
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ketflow import _native
from ketflow._arrays import NDArray
from ketflow._errors import FormatError

_PYTHON_NUMBERS = {bool, int, float, complex}
_PLAIN_TYPES = frozenset("?bBhHiIlLqQefdFD")
# The types that polars exports in forms of its own, and those that can hold them.
_FOREIGN = frozenset({"Null", "Object", "Int128", "UInt128"})
_FOREIGN_OR_NESTED = _FOREIGN | {"Struct", "List", "Array"}


class Frame(NamedTuple):
    """Rust's `Frame`, which says what the fields mean."""

    rows: int
    names: list[str] | int
    index_names: list[str]
    blocks: Sequence[tuple[object, list[int] | int]] = ()
    labels: object = None


def is_pandas_frame(data: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.DataFrame)


def is_arrow_or_polars_table(data: object) -> bool:
    arrow = sys.modules.get("pyarrow")
    return (arrow is not None and type(data) is arrow.Table) or _is_polars_frame(data)


def _is_polars_frame(data: object) -> bool:
    polars = sys.modules.get("polars")
    return polars is not None and isinstance(data, polars.DataFrame)


def native_table(table: Any, options: Mapping[str, object]) -> object:
    """A `Frame` or an Arrow stream."""
    if _is_polars_frame(table):
        table = _exportable_polars(table, options)
    elif is_pandas_frame(table):
        return _from_pandas(table, options)
    return table.__arrow_c_stream__()


def refuse_other_feature_order(data: Any, columns: Any, scale: Any, offset: Any) -> None:
    """pandas would pair a Series of numbers with the features by name, and ketflow by position."""
    if not hasattr(scale, "iloc") and not hasattr(offset, "iloc"):
        return
    for keyword, numbers in (("scale", scale), ("offset", offset)):
        if not hasattr(numbers, "iloc") or numbers.ndim != 1:
            continue
        names = numbers.index.tolist()
        known = set(names)
        listed = columns if isinstance(columns, Collection) else getattr(data, "columns", [])
        features = [name for name in listed if isinstance(name, Hashable) and name in known]
        if len(features) == len(names) and features != names:
            raise ValueError(
                f"`{keyword}` names the features in another order than the data has them; pass "
                f"{keyword}[names] in the data's order, or {keyword}.to_numpy() to go by position"
            )


def _chosen_columns(frame: Frame, options: Mapping[str, object]) -> list[list[int]]:
    """The positions of the features, and those of the labels."""
    return _native.chosen_columns(frame, without_label_array(options))


def without_label_array(options: Mapping[str, object]) -> Mapping[str, object]:
    """For a first look at the data. An array of labels names nothing, and can be read only once."""
    if type(options.get("label")).__name__ not in ("PyCapsule", "Texts"):
        return options
    return {name: value for name, value in options.items() if name != "label"}


def _from_pandas(frame: Any, options: Mapping[str, object]) -> object:
    """It reads the blocks, since public calls copy all, or cost microseconds for each column."""
    index = frame.index
    index_names = []
    if index.nlevels > 1 or index.name is not None:
        index_names = [str(name) for name in index.names if name is not None]
    names = _names(frame.columns)
    if isinstance(names, list) and _has_stored_index(names):
        is_index = np.array([_has_stored_index([name]) and name.endswith("__") for name in names])
        if is_index.any():
            index_names.extend(map(str, frame.columns[is_index]))
            frame = frame.loc[:, ~is_index]
            names = _names(frame.columns)
    blocks = []
    others: dict[int, Any] = {}
    for block in frame._mgr.blocks:
        values = block.values
        if type(values) is np.ndarray and values.dtype.char in _PLAIN_TYPES:
            blocks.append((values, _positions(block.mgr_locs)))
        else:
            columns = [values] if values.ndim == 1 else values
            others.update(zip(block.mgr_locs.as_array.tolist(), columns, strict=True))
    labels = None
    if others:
        features, label_columns = _chosen_columns(Frame(len(index), names, index_names), options)
        unread = set(others) & {*features, *label_columns}
        for position in sorted(unread):
            if (numbers := _plain_numbers(others[position])) is not None:
                blocks.append((numbers[None], position))
                unread.remove(position)
        if unread.intersection(features):
            return _whole_arrow_table(frame, {*features, *label_columns}, index_names)
        if unread:
            columns = [_arrow_column(frame, position) for position in label_columns]
            titles = [str(frame.columns[position]) for position in label_columns]
            labels = _arrow().table(columns, titles).__arrow_c_stream__()
    return len(index), names, index_names, blocks, labels  # a `Frame`, which takes longer to make


def _names(columns: Any) -> list[str] | int:
    if type(columns).__name__ == "RangeIndex" and columns.start == 0 and columns.step == 1:
        return len(columns)
    # pandas takes most of a microsecond for each name that it keeps in Arrow's form.
    if type(columns.dtype).__name__ == "StringDtype" and columns.dtype.storage == "pyarrow":
        texts = columns.array.__arrow_array__()
        if not texts.null_count:
            return list(texts.to_pylist())
    return list(map(str, columns.tolist()))


def _has_stored_index(names: list[str]) -> bool:
    """Whether a column may be an index that another library has handed on."""
    joined = "".join(names)
    return "__index_level_" in joined or "__null_dask_index__" in joined


def _positions(placement: Any) -> list[int] | int:
    """Those of a block's columns, or only the first if they are consecutive."""
    indexer = placement.indexer
    if isinstance(indexer, slice) and indexer.step == 1:
        return int(indexer.start)
    return list(placement.as_array.tolist())


def _plain_numbers(array: Any) -> NDArray | None:
    """A sparse, nullable or object column in NumPy's types, if those hold it as it is."""
    kind = type(array).__name__
    if kind == "SparseArray":
        numbers = np.asarray(array)
        return numbers if numbers.dtype.char in _PLAIN_TYPES else None
    if kind == "FloatingArray":
        return np.asarray(array.to_numpy(array.dtype.numpy_dtype, na_value=np.nan))
    if kind in ("IntegerArray", "BooleanArray") and not array.isna().any():
        return np.asarray(array.to_numpy(array.dtype.numpy_dtype))
    starts_with_number = kind == "ndarray" and len(array) and type(array[0]) in _PYTHON_NUMBERS
    if starts_with_number and set(map(type, array)) <= _PYTHON_NUMBERS:
        numbers = np.array(array.tolist())
        # Arrow's rules refuse an integer that a float would round.
        if numbers.dtype.kind in "biu" or (numbers.dtype != object and (numbers == array).all()):
            return numbers
    return None


def _arrow() -> Any:
    return importlib.import_module("pyarrow")


def _arrow_column(frame: Any, position: int) -> Any:
    column = frame.iloc[:, position]
    if hasattr(column.array, "sp_values"):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, np.dtype) and not column.dtype.isnative:
        column = column.astype(column.dtype.newbyteorder("="))
    try:
        return _arrow().array(column)
    except (_arrow().ArrowException, OverflowError) as error:
        raise FormatError(
            f"the table: column {str(frame.columns[position])!r} holds neither numbers of one type "
            f"nor text ({error}); convert it, or put it in `exclude`"
        ) from None


def _whole_arrow_table(frame: Any, used: set[int], index_names: list[str]) -> object:
    """Nulls stand in for the index and the unused columns, so that names and positions stay."""
    nulls = _arrow().nulls(len(frame))
    names = list(map(str, frame.columns))
    columns = [_arrow_column(frame, at) if at in used else nulls for at in range(len(names))]
    hidden = [name for name in index_names if name not in names]
    metadata = {"pandas": json.dumps({"index_columns": hidden})}
    table = _arrow().table(columns + [nulls] * len(hidden), names + hidden, metadata=metadata)
    return table.__arrow_c_stream__()


def _exportable_polars(frame: Any, options: Mapping[str, object]) -> Any:
    """The frame without the types that polars exports in forms of its own."""
    types = frame.dtypes
    # Hashing each column's type would run Python code.
    kinds = {type(dtype).__name__ for dtype in types}
    if kinds.isdisjoint(_FOREIGN_OR_NESTED) or not any(map(_is_foreign, set(types))):
        return frame
    polars = sys.modules["polars"]
    names = frame.columns
    features, labels = _chosen_columns(Frame(len(frame), names, []), options)
    used = {*features, *labels}
    columns = frame.get_columns()
    for position, dtype in enumerate(types):
        if not _is_foreign(dtype):
            continue
        name = names[position]
        if position not in used or dtype == polars.Null:
            columns[position] = polars.Series(name, dtype=polars.Boolean).extend_constant(
                None, len(frame)
            )
        elif dtype.is_integer():
            columns[position] = narrowed(columns[position])
        else:
            raise FormatError(
                f"the table: column {name!r} is not numeric but {dtype}; convert it, or put it in "
                "`exclude`"
            )
    return polars.DataFrame(columns)


def _is_foreign(dtype: Any) -> bool:
    kind = dtype.base_type().__name__
    if kind == "Struct":
        return any(_is_foreign(field.dtype) for field in dtype.fields)
    if kind in ("List", "Array"):
        return _is_foreign(dtype.inner)
    return kind in _FOREIGN


def narrowed(column: Any) -> Any:
    """128-bit integers as int64, or else as decimals, whose rules refuse to round a label."""
    polars = sys.modules["polars"]
    for dtype in (polars.Int64, polars.UInt64, polars.Decimal(38, 0)):
        narrow = column.cast(dtype, strict=False)
        if narrow.null_count() == column.null_count():
            return narrow
    raise FormatError(f"the table: column {column.name!r} has over 38 digits; cast it to Float64")
