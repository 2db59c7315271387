"""Telling files, tables and arrays apart, and putting each in the form that Rust takes."""

import itertools
import numbers
import os
import sys
from collections.abc import Mapping, Sized
from contextlib import suppress
from typing import Any

import numpy as np

from ketflow import _native
from ketflow._arrays import (
    NDArray,
    as_array,
    capsule_to_read,
    is_jax_on_cpu,
    is_lazy,
    is_torch,
    on_host,
    refuse_gradients,
    refuse_rounding,
    refuse_stored_form,
)
from ketflow._errors import FormatError, RowError
from ketflow._frames import is_arrow_or_polars_table, is_pandas_frame, narrowed, native_table
from ketflow._pillow import holds_images, image_rows
from ketflow._scipy import compressed_arrays
from ketflow._sparse import SparseTensor
from ketflow._states import States


class _Options(dict[str, Any]):
    """Reading options that remember the index of pandas labels, for the data's to be compared."""

    label_index: Any = None


def native_data(data: Any, options: Mapping[str, Any], nulls: str = "error") -> object:
    """A list of paths, a sparse tensor, a frame, an Arrow stream, an array or a DLPack capsule.

    A sparse tensor from a GPU is paired with the number of that GPU. `nulls` holds unless the
    `options` have their own.
    """
    if type(data) is np.ndarray:
        return data
    if type(data) is States:
        return data._amplitudes
    if type(data).__module__.startswith("scipy.sparse._csr"):
        return _as_sparse(data)
    if is_pandas_frame(data):
        if isinstance(options, _Options):
            _refuse_other_order(data.index, options.label_index)
        return native_table(data, options)
    if is_arrow_or_polars_table(data):
        return native_table(data, options)
    if is_torch(data) and data.layout == sys.modules["torch"].strided:
        return capsule_to_read(data)
    if holds_images(data):
        return capsule_to_read(image_rows(data, options))
    if isinstance(data, (list, tuple)):
        return list(data) if data and all(map(_is_path, data)) else capsule_to_read(data)
    if is_jax_on_cpu(data):
        return np.asarray(data)  # its `__dlpack__` takes several times as long
    if _is_path(data):
        return [data]
    if is_lazy(data):
        refuse_stored_form(data)
        return native_data(data.compute(), options, nulls)
    if type(data).__module__.startswith("cupyx.scipy.sparse"):
        return _as_sparse(data.get()), data.data.device.id
    if (sparse := _as_sparse(data)) is not None:
        return (sparse, data.device.index) if is_torch(data) and data.is_cuda else sparse
    _refuse_other_order(_pandas_index(data), getattr(options, "label_index", None))
    nulls = options.get("nulls", nulls)
    if is_column(data):
        return _native_column(data, nulls)
    if hasattr(data, "__arrow_c_stream__"):
        return native_table(data, options)
    if nulls == "zero" and hasattr(data, "filled"):
        data = data.filled(0)
    elif nulls == "nan" and hasattr(data, "filled") and np.ma.is_masked(data):
        data = data.astype(np.result_type(data.dtype, np.float16)).filled(np.nan)
    return capsule_to_read(data)


def native_reading(label: Any, options: Mapping[str, object]) -> Mapping[str, object]:
    """The reading options, with `label` among them."""
    if label is None:
        return options
    if _is_path(label) or isinstance(label, numbers.Integral):
        return {**options, "label": label}
    if is_lazy(label):
        refuse_stored_form(label)
        label = label.compute()
    labelled = _Options(options, label=_label_values(label))
    labelled.label_index = _pandas_index(label)
    return labelled


def is_column(data: Any) -> bool:
    """Whether it is a pandas or polars Series, or an Arrow array."""
    arrow = sys.modules.get("pyarrow")
    if arrow is not None and isinstance(data, (arrow.Array, arrow.ChunkedArray)):
        return True
    return hasattr(type(data), "to_frame")


def _is_path(value: object) -> bool:
    return isinstance(value, (str, os.PathLike))


def _as_sparse(data: Any) -> object:
    """The data as Rust's sparse tensor, or None. Compressed rows are borrowed, not copied."""
    scipy = sys.modules.get("scipy.sparse")
    if scipy is not None and scipy.issparse(data):
        if data.format == "csr" and data.ndim == 2:
            return _native.SparseRows(data.shape, compressed_arrays(data))
        data = SparseTensor.from_scipy(data)
    elif is_torch(data) and str(data.layout) != "torch.strided":
        refuse_gradients(data)
        if str(data.layout) == "torch.sparse_csr" and data.ndim == 2:
            arrays = data.crow_indices(), data.col_indices(), data.values()
            return _native.SparseRows(data.shape, list(map(capsule_to_read, arrays)))
        data = SparseTensor.from_torch(data)
    return data._native if isinstance(data, SparseTensor) else None


def _pandas_index(data: Any) -> Any:
    return data.index if hasattr(data, "iloc") else None


def _refuse_other_order(rows: Any, labels: Any) -> None:
    """pandas would pair such labels by index, and scikit-learn by position."""
    if rows is None or labels is None or len(rows) != len(labels) or rows.equals(labels):
        return
    if rows.nlevels == labels.nlevels and rows.isin(labels).all() and labels.isin(rows).all():
        raise ValueError(
            "`label` has the data's index in another order; pass label.loc[data.index] to pair "
            "them by index, or label.to_numpy() to pair them by position"
        )


def _native_column(column: Any, nulls: str) -> object:
    """A column of lists is a table. One of single values has one axis, as an array has."""
    is_null = _is_null(column)
    first: Any = next(itertools.compress(column, ~is_null), None)
    first = first.as_py() if hasattr(first, "as_py") else first
    if isinstance(first, Sized) and not isinstance(first, str | bytes):
        return native_table(_as_table(column), {})
    # pandas needs no pyarrow for these, and NaN in them makes its row invalid.
    if hasattr(column, "iloc") and not hasattr(column.dtype, "pyarrow_dtype"):
        if nulls == "zero" and is_null.any():
            return capsule_to_read(column.astype(object).mask(is_null, 0))
        if nulls == "nan" and column.dtype == object:
            return capsule_to_read(column.mask(is_null, np.nan))
        if isinstance(column.dtype, np.dtype) or not is_null.any():
            return capsule_to_read(column)
    if nulls == "error" and is_null.any():
        row = int(is_null.argmax())
        raise RowError(
            f'value {row} is a null; set `nulls` to "zero" to read nulls as 0, or `invalid` to '
            '"skip" to leave such rows out',
            row,
        )
    return capsule_to_read(_read_column(column, nulls))


def _is_null(column: Any) -> NDArray:
    return np.asarray(column.isna() if hasattr(column, "isna") else column.is_null(), bool)


def _as_table(column: Any) -> Any:
    if hasattr(column, "to_frame"):
        return column.to_frame()
    return sys.modules["pyarrow"].table({"values": column})


def _read_column(column: Any, nulls: str) -> NDArray:
    """Its values under the rules for tables."""
    options = {"nulls": nulls, "columns": 0}
    stored: Any = _native.read(native_table(_as_table(column), options), options)[0]
    values: NDArray = stored.numpy()
    return values.ravel() if values.shape[1:] == (1,) else values


def _label_values(labels: Any) -> object:
    """A list that may name columns, `Texts`, or a capsule of numbers."""
    kinds = set(map(type, labels)) if isinstance(labels, list | tuple) else set()
    if kinds == {int} or (kinds and all(issubclass(kind, str) for kind in kinds)):
        if "" in labels:
            _refuse_missing_labels(np.array([label == "" for label in labels]))
        return list(labels)
    if is_column(labels):
        _refuse_missing_labels(_is_null(labels))
    if (texts := _stored_texts(labels)) is not None:
        if (row := texts.first_empty()) is not None:
            raise _no_label(row)
        return texts
    if is_column(labels) and hasattr(getattr(labels, "type", None), "storage_type"):
        labels = _read_column(labels, "error")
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
        # The least is NaN if any is, and finding it takes no memory.
        if values.size and np.isnan(values.min()):
            _refuse_missing_labels(np.isnan(values))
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
        # The usual way then says which label is empty.
        with suppress(FormatError):
            return _native.Texts.from_arrow(_arrow_stream(labels))
    elif isinstance(dtype, np.dtype) and not hasattr(labels, "filled"):
        if dtype.kind == "U" and dtype.isnative and dtype.itemsize:
            letters = np.ascontiguousarray(labels).view(np.uint32).reshape(len(labels), -1)
            return _native.Texts.from_letters(capsule_to_read(np.require(letters, None, "A")))
        if dtype.kind in "OT":
            return _native.Texts.from_list(np.asarray(labels).tolist())
    return None


def _holds_arrow_text(column: Any) -> bool:
    if hasattr(column, "iloc") and not hasattr(column.array, "__arrow_array__"):
        return False
    if getattr(getattr(column, "dtype", None), "storage", "pyarrow") != "pyarrow":
        return False
    name = str(column.dtype if hasattr(column, "dtype") else column.type).lower()
    name = name.removeprefix("dictionary<values=").removeprefix("large_")
    return name.startswith(("str", "binary", "categorical", "enum")) and not name.startswith(
        "struct"
    )


def _arrow_stream(column: Any) -> object:
    if hasattr(column, "iloc"):
        column = sys.modules["pyarrow"].array(column)
    return _as_table(column).__arrow_c_stream__()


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


def _refuse_missing_labels(is_missing: NDArray) -> None:
    if is_missing.any():
        raise _no_label(int(np.argwhere(is_missing)[0, 0]))


def _no_label(row: int) -> RowError:
    return RowError(f"row {row} has no label; fill it in or remove the row", row)
