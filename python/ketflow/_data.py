"""Telling files, tables and arrays apart, and putting each in the form that Rust takes."""

import numbers
import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from ketflow import _native
from ketflow._arrays import (
    capsule_to_read,
    is_jax_on_cpu,
    is_lazy,
    is_torch,
    refuse_gradients,
    refuse_stored_form,
    stacked_tensors,
)
from ketflow._columns import is_column, native_column
from ketflow._frames import frame_class, from_pandas, native_table
from ketflow._labels import native_labels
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
    if type(data).__module__ == "scipy.sparse._csr" and len(shape := data.shape) == 2:
        return _native.SparseRows(shape, compressed_arrays(data))
    if type(options) is _Options:
        _refuse_other_order(_pandas_index(data), options.label_index)
    if (known := frame_class(data.__class__)) == "pandas.DataFrame":
        return from_pandas(data, options)
    if known is not None and known.endswith("Series"):
        return native_column(data, options.get("nulls", nulls))
    if known is not None:
        return native_table(data, options)
    if isinstance(data, (list, tuple)):
        return _native_list(data, options)
    if is_torch(data) and data.layout == sys.modules["torch"].strided:
        return capsule_to_read(data)
    if holds_images(data):
        return capsule_to_read(image_rows(data, options))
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
    nulls = options.get("nulls", nulls)
    if is_column(data):
        return native_column(data, nulls)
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
    # Asking a Series for what it lacks takes longer than a small call.
    if frame_class(label.__class__) is None:
        if _is_path(label) or isinstance(label, numbers.Integral):
            return {**options, "label": label}
        if is_lazy(label):
            refuse_stored_form(label)
            label = label.compute()
    labelled = _Options(options, label=native_labels(label))
    labelled.label_index = _pandas_index(label)
    return labelled


def _native_list(items: Any, options: Mapping[str, Any]) -> object:
    if (plain := _native.nested_numbers(items)) is not None:
        return plain
    if (stacked := stacked_tensors(items)) is not None:
        return stacked
    if holds_images(items):
        return capsule_to_read(image_rows(items, options))
    return list(items) if items and all(map(_is_path, items)) else capsule_to_read(items)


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
            return _native.SparseRows(data.shape, tuple(map(capsule_to_read, arrays)))
        data = SparseTensor.from_torch(data)
    return data._native if isinstance(data, SparseTensor) else None


def _pandas_index(data: Any) -> Any:
    # That of a Dask frame is looked at once it is computed.
    is_pandas = frame_class(data.__class__) in ("pandas.DataFrame", "pandas.Series")
    return data.index if is_pandas or (hasattr(data, "iloc") and not is_lazy(data)) else None


def _refuse_other_order(rows: Any, labels: Any) -> None:
    """pandas would pair such labels by index, and scikit-learn by position."""
    if rows is None or labels is None or rows.equals(labels) or len(rows) != len(labels):
        return
    if rows.nlevels == labels.nlevels and rows.isin(labels).all() and labels.isin(rows).all():
        raise ValueError(
            "`label` has the data's index in another order; pass label.loc[data.index] to pair "
            "them by index, or label.to_numpy() to pair them by position"
        )
