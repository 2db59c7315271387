"""Labels in memory, in the form that Rust takes."""

from collections.abc import Sized
from contextlib import suppress
from typing import Any

import numpy as np

from ketflow import _native
from ketflow._arrays import NDArray, as_array, capsule_to_read, on_host, refuse_rounding
from ketflow._columns import as_table, is_column, is_null, read_column, stored_numbers
from ketflow._errors import FormatError, RowError
from ketflow._frames import frame_class, narrowed, native_table


def native_labels(labels: Any) -> object:
    """A list that may name columns, `Texts`, or a capsule of numbers."""
    if (numbers := stored_numbers(labels)) is not None:
        labels = numbers
    if type(labels) is np.ndarray and labels.ndim and labels.dtype.char in "?bBhHiIlLqQefd":
        _refuse_nan(labels)
        return capsule_to_read(labels)
    kinds = set(map(type, labels)) if isinstance(labels, list | tuple) else set()
    if kinds == {int} or (kinds and all(issubclass(kind, str) for kind in kinds)):
        if "" in labels:
            _refuse_missing_labels(np.array([label == "" for label in labels]))
        return list(labels)
    if (texts := _stored_texts(labels)) is not None:
        if (row := texts.first_empty()) is not None:
            raise _no_label(row)
        return texts
    if is_column(labels):
        _refuse_missing_labels(is_null(labels))
    if is_column(labels) and hasattr(getattr(labels, "type", None), "storage_type"):
        labels = read_column(labels, "error")
    elif is_column(labels) and str(getattr(labels, "dtype", "")).endswith("Int128"):
        labels = narrowed(labels)
    labels = on_host(labels)
    # NumPy would turn a NaN among strings into the text "nan".
    values = as_array(labels, object if isinstance(labels, list | tuple) else None)
    if values.ndim == 0:
        kind = type(labels).__name__
        raise TypeError(f"label is a column, a key, a file or one value for each row, not {kind}")
    if values.dtype.kind in "OS" and values.size and isinstance(values.flat[0], bytes):
        values = _decoded(values)
    if values.dtype.kind in "fc":
        _refuse_nan(values)
        if hasattr(labels, "columns") and (np.abs(values) >= 2.0**53).any():
            refuse_rounding(_cells(labels))
    elif values.dtype.kind == "U":
        _refuse_missing_labels(values == "")
    elif values.dtype.kind in "OT":
        _refuse_missing_labels(np.vectorize(_is_missing, "?")(values.astype(object)))
    if values.size == len(values) and values.dtype.kind in "OUT":
        texts = _native.Texts.from_list(values.ravel().tolist())
        if texts is not None and (values.size or values.dtype.kind != "O"):
            return texts
    refuse_rounding(values)
    return capsule_to_read(labels)


def _decoded(labels: NDArray) -> NDArray:
    """Binary labels as text, which they are in a file too."""
    texts = labels.astype(object)
    for place, label in np.ndenumerate(labels):
        if isinstance(label, bytes):
            try:
                texts[place] = label.decode()
            except UnicodeDecodeError:
                row = place[0]
                raise RowError(f"row {row} has a label that is not UTF-8 text", row) from None
    return texts


def _stored_texts(labels: Any) -> _native.Texts | None:
    """An array or a column of text, read in its own form. None for anything else."""
    if frame_class(labels.__class__) == "pandas.Series":
        labels = labels._values
        if type(labels).__name__ in ("ArrowExtensionArray", "ArrowStringArray"):
            labels = labels.__arrow_array__()
    dtype = getattr(labels, "dtype", None)
    if getattr(labels, "ndim", 1) != 1 or not isinstance(labels, Sized) or not len(labels):
        return None
    if type(dtype).__name__ == "CategoricalDtype":
        categorical: Any = getattr(labels, "array", labels)
        classes = _native.Texts.from_list(categorical.categories.tolist())
        if classes is None or categorical.codes.min() < 0:
            return None
        return classes.pick(capsule_to_read(categorical.codes))
    if is_column(labels) and _holds_arrow_text(labels):
        # The usual way then says which label is null or empty.
        with suppress(FormatError):
            return _native.Texts.from_arrow(native_table(as_table(labels), {}))
    elif isinstance(dtype, np.dtype) and not hasattr(labels, "filled"):
        if dtype.kind == "U" and dtype.isnative and dtype.itemsize:
            letters = np.ascontiguousarray(labels).view(np.uint32).reshape(len(labels), -1)
            return _native.Texts.from_letters(capsule_to_read(np.require(letters, None, "A")))
        if dtype.kind in "OT":
            return _native.Texts.from_list(np.asarray(labels).tolist())
    return None


def _holds_arrow_text(column: Any) -> bool:
    if hasattr(column, "iloc"):
        return False
    name = str(column.dtype if hasattr(column, "dtype") else column.type).lower()
    name = name.removeprefix("dictionary<values=").removeprefix("large_")
    return name.startswith(("str", "binary", "categorical", "enum")) and not name.startswith(
        "struct"
    )


def _cells(table: Any) -> list[Any]:
    """A table's values as Python's numbers, each in the type of its own column."""
    if hasattr(table, "iloc"):
        return [column.tolist() for _, column in table.items()]
    columns = table.get_columns() if hasattr(table, "get_columns") else table.columns
    return [np.asarray(column).tolist() for column in columns]


def _is_missing(label: Any) -> bool:
    if isinstance(label, str):
        return not label
    return label is None or type(label).__name__ == "NAType" or label != label


def _refuse_nan(labels: NDArray) -> None:
    # The least is NaN if any is, and finding it takes no memory.
    if labels.dtype.kind in "fc" and labels.size and np.isnan(labels.min()):
        _refuse_missing_labels(np.isnan(labels))


def _refuse_missing_labels(is_missing: NDArray) -> None:
    if is_missing.any():
        raise _no_label(int(np.argwhere(is_missing)[0, 0]))


def _no_label(row: int) -> RowError:
    return RowError(f"row {row} has no label; fill it in or remove the row", row)
