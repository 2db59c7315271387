"""One column of a table: a pandas or polars Series, or an Arrow array."""

import itertools
import sys
from collections.abc import Sized
from typing import Any

import numpy as np

from ketflow import _native
from ketflow._arrays import NDArray, capsule_to_read
from ketflow._errors import RowError
from ketflow._frames import frame_class, native_table

_POLARS_NUMBERS = frozenset(
    {"Float32", "Float64"} | {f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)}
)


def is_column(data: Any) -> bool:
    """Whether it is a pandas or polars Series, or an Arrow array."""
    arrow = sys.modules.get("pyarrow")
    if arrow is not None and isinstance(data, (arrow.Array, arrow.ChunkedArray)):
        return True
    return hasattr(type(data), "to_frame")


def stored_numbers(column: Any) -> NDArray | None:
    """The array that a Series holds, if that is plain numbers. pandas' nulls may be NaN in it."""
    known = frame_class(column.__class__)
    if known == "pandas.Series":
        values = column._values  # `values` takes ten times as long
        return values if type(values) is np.ndarray and values.dtype.kind in "biufc" else None
    if known == "polars.Series" and type(column.dtype).__name__ in _POLARS_NUMBERS:
        return None if column.null_count() else np.asarray(column.to_numpy())
    return None


def native_column(column: Any, nulls: str) -> object:
    """A column of lists is a table. One of single values has one axis, as an array has."""
    if nulls != "zero" and (numbers := stored_numbers(column)) is not None:
        return numbers
    missing = is_null(column)
    first: Any = next(itertools.compress(column, ~missing), None)
    first = first.as_py() if hasattr(first, "as_py") else first
    if isinstance(first, Sized) and not isinstance(first, str | bytes):
        return native_table(as_table(column), {})
    # pandas needs no pyarrow for these, and NaN in them makes its row invalid.
    if hasattr(column, "iloc") and not hasattr(column.dtype, "pyarrow_dtype"):
        if nulls == "zero" and missing.any():
            return capsule_to_read(column.astype(object).mask(missing, 0))
        if nulls == "nan" and column.dtype == object:
            return capsule_to_read(column.mask(missing, np.nan))
        if isinstance(column.dtype, np.dtype) or not missing.any():
            return capsule_to_read(column)
    if nulls == "error" and missing.any():
        row = int(missing.argmax())
        raise RowError(
            f'value {row} is a null; set `nulls` to "zero" to read nulls as 0, or `invalid` to '
            '"skip" to leave such rows out',
            row,
        )
    return capsule_to_read(read_column(column, nulls))


def is_null(column: Any) -> NDArray:
    return np.asarray(column.isna() if hasattr(column, "isna") else column.is_null(), bool)


def as_table(column: Any) -> Any:
    if hasattr(column, "to_frame"):
        return column.to_frame()
    return sys.modules["pyarrow"].table({"values": column})


def read_column(column: Any, nulls: str) -> NDArray:
    """Its values under the rules for tables."""
    options = {"nulls": nulls, "columns": 0}
    stored: Any = _native.read(native_table(as_table(column), options), options)[0]
    values: NDArray = stored.numpy()
    return values.ravel() if values.shape[1:] == (1,) else values
