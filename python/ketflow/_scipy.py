"""SciPy's sparse arrays, to and from the arrays that they hold."""

import copy
import importlib
from functools import lru_cache
from typing import Any

from ketflow._arrays import NDArray


def compressed_arrays(matrix: Any) -> tuple[NDArray, NDArray, NDArray]:
    """The pointers, indices and values of a CSR or CSC matrix, without any room to spare."""
    nnz = matrix.indptr[-1]
    return matrix.indptr, matrix.indices[:nnz], matrix.data[:nnz]


def coo_array(shape: tuple[int, ...], coords: NDArray, values: NDArray) -> Any:
    """It shares the arrays. `coords` is int64, within the shape, and has a row for each axis."""
    # The constructor would check the indices for longer than copying them took.
    array = copy.copy(_empty_coo_array(shape))
    array.coords = tuple(coords)
    array.data = values
    array.has_canonical_format = False
    return array


@lru_cache(maxsize=64)
def _empty_coo_array(shape: tuple[int, ...]) -> Any:
    return importlib.import_module("scipy.sparse").coo_array(shape)
