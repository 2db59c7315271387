"""SciPy's sparse arrays, to and from the arrays that they hold."""

import importlib
from functools import lru_cache
from typing import Any

from ketflow._arrays import NDArray


def compressed_arrays(matrix: Any) -> tuple[NDArray, NDArray, NDArray]:
    """The pointers, indices and values of a CSR or CSC matrix, without any room to spare."""
    nnz = matrix.indptr[-1]
    return matrix.indptr, matrix.indices[:nnz], matrix.data[:nnz]


def csr_array(shape: tuple[int, ...], pointers: NDArray, indices: NDArray, values: NDArray) -> Any:
    """It shares the arrays, whose indices have one type that suits the shape."""
    array = _blank("csr_array", shape)
    array.indptr = pointers
    array.indices = indices
    array.data = values
    return array


def coo_array(shape: tuple[int, ...], coords: NDArray, values: NDArray) -> Any:
    """It shares the arrays. `coords` is int64, and has a row for each axis."""
    array = _blank("coo_array", shape)
    array.coords = tuple(coords)
    array.data = values
    array.has_canonical_format = False
    return array


def _blank(name: str, shape: tuple[int, ...]) -> Any:
    """An array to be given its contents. SciPy's checks would take longer than making those did."""
    kind, attributes = _empty(name, shape)
    array = kind.__new__(kind)
    vars(array).update(attributes)
    return array


@lru_cache(maxsize=64)
def _empty(name: str, shape: tuple[int, ...]) -> tuple[Any, dict[str, Any]]:
    empty = getattr(importlib.import_module("scipy.sparse"), name)(shape)
    attributes = vars(empty)
    attributes.pop("indptr", None)  # it is as long as the rows are many
    return type(empty), attributes
