"""SciPy's sparse arrays, to and from the arrays that they hold."""

import importlib
from functools import cache
from typing import Any

from ketflow._arrays import NDArray


def compressed_arrays(matrix: Any) -> tuple[NDArray, NDArray, NDArray]:
    """The pointers, indices and values of a CSR or CSC matrix."""
    return matrix.indptr, matrix.indices, matrix.data


def coo_array(shape: tuple[int, ...], coords: NDArray, values: NDArray) -> Any:
    """It shares the arrays. `coords` is int64, within the shape, and has a row for each axis."""
    array = _unchecked("coo_array", shape)
    array.coords = tuple(coords)
    array.data = values
    array.has_canonical_format = False
    return array


def csr_array(shape: tuple[int, ...], pointers: NDArray, indices: NDArray, values: NDArray) -> Any:
    """It shares the arrays, whose indices are of one type that suits the shape."""
    array = _unchecked("csr_array", shape)
    array.indptr = pointers
    array.indices = indices
    array.data = values
    return array


def _unchecked(kind: str, shape: tuple[int, ...]) -> Any:
    """A copy of an empty array. The constructor's checks take longer than all else in a call."""
    empty = _empty(kind, len(shape))
    array = object.__new__(type(empty))
    array.__dict__ = dict(empty.__dict__, _shape=shape)
    return array


@cache
def _empty(kind: str, rank: int) -> Any:
    """SciPy refuses a rank that its version cannot hold."""
    return getattr(importlib.import_module("scipy.sparse"), kind)((1,) * rank)
