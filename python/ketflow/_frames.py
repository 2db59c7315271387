"""pandas and polars frames in the form that Rust takes. Unused columns may hold anything."""

import functools
import importlib
import json
import sys
from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np

from ketflow import _native
from ketflow._arrays import NDArray
from ketflow._errors import FormatError
from ketflow._forks import may_be_forked

_PYTHON_NUMBERS = {bool, int, float, complex}
_PLAIN_TYPES = frozenset("?bBhHiIlLqQefdFD")
# The types that polars exports in forms of its own, and those that can hold them.
_FOREIGN = frozenset({"Null", "Object", "Int128", "UInt128"})
_FOREIGN_OR_NESTED = _FOREIGN | {"Struct", "List", "Array"}
# Sparse columns would be made dense, and others converted in vain.
_FEW_VALUES = 2**20
_CLASSES = (
    "pandas.DataFrame",
    "pandas.Series",
    "polars.DataFrame",
    "polars.Series",
    "pyarrow.Table",
    "pyarrow.RecordBatch",
)

# The latest names that pandas kept in an Arrow array, which cannot change, and those as Rust's.
_latest_names: tuple[object, Any] = (None, None)


@functools.lru_cache(64)
def frame_class(kind: type) -> str | None:
    """Which of the usual classes of tables and columns it is, or derives from."""
    for name in _CLASSES:
        library, _, attribute = name.partition(".")
        if issubclass(kind, getattr(sys.modules.get(library), attribute, ())):
            return name
    return None


def native_table(table: Any, options: Mapping[str, object]) -> object:
    """A `Frame` or an Arrow stream."""
    known = frame_class(table.__class__)
    if known == "pandas.DataFrame":
        return from_pandas(table, options)
    if known == "polars.DataFrame":
        return _from_polars(table, options)
    return table.__arrow_c_stream__()


def small_frame_rows(data: Any, names: list[str]) -> NDArray | None:
    """A small pandas or polars frame of real numbers as an array, if it has just these columns."""
    known = frame_class(data.__class__)
    if known not in ("pandas.DataFrame", "polars.DataFrame"):
        return None
    own_names = _name_list(data.columns) if known == "pandas.DataFrame" else data.columns
    if own_names != names or not 0 < len(data) * len(names) <= _FEW_VALUES:
        return None
    rows: NDArray = data.to_numpy()
    return rows if rows.dtype.kind in "fiu" else None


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


def without_label_array(options: Mapping[str, object]) -> Mapping[str, object]:
    """For a first look at the data. An array of labels names nothing, and can be read only once."""
    if type(options.get("label")).__name__ not in ("PyCapsule", "Texts"):
        return options
    return {name: value for name, value in options.items() if name != "label"}


def from_pandas(frame: Any, options: Mapping[str, object]) -> object:
    """It reads the blocks, since public calls copy all, or cost microseconds for each column."""
    native = _native.Frame(len(frame.index), _names(frame.columns))
    if options:  # only those can name the index
        native.name_index(_index_names(frame))
    other_blocks = native.add_blocks(frame._mgr.blocks)
    if not other_blocks:
        return native
    others: dict[int, Any] = {}
    for block in other_blocks:
        columns = [block.values] if block.values.ndim == 1 else block.values
        others.update(zip(block.mgr_locs, columns, strict=True))
    features, labels = native.chosen_columns(without_label_array(options))
    used = {*features, *labels}
    for position in used.intersection(others):
        if (numbers := _plain_numbers(others[position])) is not None:
            native.add_column(position, numbers[None])
            del others[position]
    if not others.keys().isdisjoint(features):
        return _whole_arrow_table(frame, used, others, native.stored_index())
    if not others.keys().isdisjoint(labels):
        columns = [_arrow_column(frame, at, others.get(at)) for at in labels]
        titles = [str(frame.columns[position]) for position in labels]
        native.add_labels(_arrow().Table.from_arrays(columns, titles).__arrow_c_stream__())
    return native


def _names(columns: Any) -> Any:
    """`Texts`, or the number of columns if they are named by their positions."""
    global _latest_names
    if type(columns).__name__ == "RangeIndex" and columns.start == 0 and columns.step == 1:
        return len(columns)
    if (stored := _arrow_names(columns)) is None:
        return _native.Texts.from_list(_name_list(columns))
    latest = _latest_names
    if latest[0] is not stored:
        latest = _latest_names = stored, _native.Texts.from_list(_name_list(columns))
    return latest[1]


def _name_list(columns: Any) -> list[str]:
    """The names in a pandas index, as text."""
    # pandas takes most of a microsecond for each name that it keeps in Arrow's form.
    if (texts := _arrow_names(columns)) is not None and not texts.null_count:
        return list(texts.to_pylist())
    return list(map(str, columns.tolist()))


def _arrow_names(columns: Any) -> Any:
    """The Arrow array that a pandas index keeps its names in, or else None."""
    values = columns._values  # a MultiIndex has no `array`
    return values.__arrow_array__() if type(values).__name__ == "ArrowStringArray" else None


def _index_names(frame: Any) -> list[str]:
    return [str(name) for name in frame.index.names if name is not None]


def _plain_numbers(array: Any) -> NDArray | None:
    """A column that is in no plain block in NumPy's types, if those hold it as it is."""
    kind = type(array).__name__
    if kind in ("FloatingArray", "IntegerArray", "BooleanArray"):
        # `to_numpy` would copy them.
        if not np.count_nonzero(array._mask):
            return np.asarray(array._data)
        if kind == "FloatingArray":
            return np.asarray(array.to_numpy(array.dtype.numpy_dtype, na_value=np.nan))
    if kind in ("SparseArray", "ndarray"):
        numbers = np.asarray(array)
        if numbers.dtype.char in _PLAIN_TYPES:
            return numbers
    starts_with_number = kind == "ndarray" and len(array) and type(array[0]) in _PYTHON_NUMBERS
    if starts_with_number and set(map(type, array)) <= _PYTHON_NUMBERS:
        numbers = np.array(array.tolist())
        # Arrow's rules refuse an integer that a float would round.
        if numbers.dtype.kind in "biu" or (numbers.dtype != object and (numbers == array).all()):
            return numbers
    return None


def _arrow() -> Any:
    return importlib.import_module("pyarrow")


def _arrow_column(frame: Any, position: int, values: Any) -> Any:
    """`values` is the column's array if that is at hand, since making a Series takes long."""
    if type(values).__name__ in ("ArrowExtensionArray", "ArrowStringArray"):
        return values.__arrow_array__()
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


def _whole_arrow_table(
    frame: Any, used: set[int], arrays: dict[int, Any], stored_index: list[str]
) -> object:
    """Nulls stand in for the unused columns, so that names and positions stay."""
    names = _name_list(frame.columns)
    index = [name for name in _index_names(frame) if name not in names]
    nulls = _arrow().nulls(len(frame)) if len(used) < len(names) else None
    columns = [
        _arrow_column(frame, at, arrays.get(at)) if at in used else nulls
        for at in range(len(names))
    ]
    hidden = index + stored_index
    metadata = {"pandas": json.dumps({"index_columns": hidden})} if hidden else None
    return _arrow().Table.from_arrays(columns, names, metadata=metadata).__arrow_c_stream__()


def _from_polars(frame: Any, options: Mapping[str, object]) -> object:
    """Its `to_numpy` is quicker for very many columns, but hangs in a forked process."""
    if may_be_forked():
        # The export would join the chunks on polars' threads, which are gone.
        columns = [column.rechunk() for column in frame.get_columns()]
        frame = sys.modules["polars"].DataFrame(columns) if columns else frame
    stream = _native.ArrowStream(frame.__arrow_c_stream__())
    if stream.holds_only_numbers:
        return stream
    exportable = _exportable_polars(frame, options)
    return stream if exportable is frame else exportable.__arrow_c_stream__()


def _exportable_polars(frame: Any, options: Mapping[str, object]) -> Any:
    """The frame without the types that polars exports in forms of its own."""
    types = frame.dtypes
    # Hashing each column's type would run Python code.
    kinds = {type(dtype).__name__ for dtype in types}
    if kinds.isdisjoint(_FOREIGN_OR_NESTED) or not any(map(_is_foreign, set(types))):
        return frame
    polars = sys.modules["polars"]
    names = frame.columns
    outline = _native.Frame(len(frame), _native.Texts.from_list(names) or 0)
    features, labels = outline.chosen_columns(without_label_array(options))
    used = {*features, *labels}
    columns = frame.get_columns()
    for position, dtype in enumerate(types):
        if not _is_foreign(dtype):
            continue
        name = names[position]
        if position not in used or dtype == polars.Null:
            columns[position] = polars.Series(name, [None], polars.Boolean).new_from_index(
                0, len(frame)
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
