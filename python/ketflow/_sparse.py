"""Sparse tensors."""

import math
import operator
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ketflow import _native, _notebook, _scipy
from ketflow._arrays import NDArray, capsule_to_read, refuse_gradients


class SparseTensor:
    """A tensor of which only some entries are stored. Entries at the same place add up.

    It never changes: it copies what it is made from, and `coords` and `values` are read-only.

    Args:
        coords: Integers of shape `(nnz, rank)`, counted from 0.
        values: One for each entry, of any numeric type.
        shape: Sizes below 2**63. Their product may be any size.

    Example:
        >>> tensor = kf.SparseTensor([[1, 2], [0, 0]], [7, 8], shape=(2, 3))
        >>> tensor.to_dense().tolist()
        [[8, 0, 0], [0, 0, 7]]
        >>> tensor.transpose().reorder().coords.tolist()
        [[0, 0], [2, 1]]
    """

    __module__ = "ketflow"

    def __init__(self, coords: Any, values: Any, shape: Iterable[int]) -> None:
        sizes = _counts("shape", shape)
        if isinstance(coords, list | tuple) and not any(map(np.size, coords)):
            coords = np.empty((len(coords), 0 if coords else len(sizes)), np.int64)
        self._native = _native.Sparse(capsule_to_read(coords), capsule_to_read(values), sizes)

    @classmethod
    def _wrap(cls, native: _native.Sparse) -> "SparseTensor":
        tensor = cls.__new__(cls)
        tensor._native = native
        return tensor

    @classmethod
    def from_dense(cls, dense: Any) -> "SparseTensor":
        """The elements of an array or tensor that are not zero."""
        return cls._wrap(_native.Sparse.from_dense(capsule_to_read(dense)))

    @classmethod
    def from_scipy(cls, matrix: Any) -> "SparseTensor":
        """The entries of a SciPy sparse array or matrix, in any format."""
        if matrix.format in ("csr", "csc") and matrix.ndim == 2:
            arrays = _scipy.compressed_arrays(matrix)
            by_rows = matrix.format == "csr"
            return cls._wrap(_native.Sparse.from_compressed(matrix.shape, arrays, by_rows))
        coo = matrix.tocoo()
        return cls._wrap(_native.Sparse.from_axes(tuple(coo.coords), coo.data, coo.shape))

    @classmethod
    def from_torch(cls, tensor: Any) -> "SparseTensor":
        """The entries of a torch sparse tensor, in any layout."""
        refuse_gradients(tensor)
        coo = tensor if tensor.is_sparse else tensor.to_sparse_coo()
        values = capsule_to_read(coo._values())
        indices = sys.modules["torch"].to_dlpack(coo._indices().cpu())
        return cls._wrap(_native.Sparse.from_coo(indices, values, coo.shape))

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return tuple(self._native.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the values."""
        return np.dtype(self._native.values.dtype)

    @property
    def nnz(self) -> int:
        """The number of stored entries, zeros and duplicates included."""
        return self._native.values.shape[0]

    @property
    def coords(self) -> NDArray:
        """int64, of shape `(nnz, rank)`."""
        return self._native.coords.numpy()

    @property
    def values(self) -> NDArray:
        """One for each entry."""
        return self._native.values.numpy()

    @property
    def order(self) -> tuple[int, ...] | None:
        """The axes that the entries are known to be sorted by, the slowest first, or None."""
        order = self._native.order
        return None if order is None else tuple(order)

    def reorder(self, axes: Iterable[int] | None = None) -> "SparseTensor":
        """The entries sorted by `axes`, by default all in turn. Those that tie keep their order."""
        axes = range(len(self.shape)) if axes is None else axes
        return self._wrap(self._native.reorder(self._axes(axes)))

    def coalesce(self) -> "SparseTensor":
        """The entries in row-major order, with those at one place summed.

        A sum that overflows an integer type is an error.
        """
        return self._wrap(self._native.coalesce())

    def group(self, axes: Iterable[int]) -> Iterator[tuple[tuple[int, ...], NDArray, NDArray]]:
        """`(key, coords, values)` for each key, the coordinates on `axes`, in rising order."""
        axes = self._axes(axes)
        native, ends = self._native.group(axes)
        coords = native.coords.numpy()
        values = native.values.numpy()
        starts = [0, *ends][:-1]
        keys = coords.take(np.array(starts, np.intp), axis=0)[:, axes].tolist()
        return (
            (tuple(key), coords[start:end], values[start:end])
            for key, start, end in zip(keys, starts, ends, strict=True)
        )

    def slice(self, start: Iterable[int], size: Iterable[int]) -> "SparseTensor":
        """The box of `size` from `start`, cut off at the edges, as `tf.sparse.slice` gives it.

        A negative start is an error.
        """
        return self._wrap(self._native.slice(_counts("start", start), _counts("size", size)))

    def split(self, axis: int, pieces: int) -> list["SparseTensor"]:
        """`pieces` tensors along `axis`, of which the first `size % pieces` are one longer.

        This agrees with `tf.sparse.split`.
        """
        parts = self._native.split(*self._axes([axis]), *_counts("pieces", [pieces]))
        return [self._wrap(part) for part in parts]

    def transpose(self, axes: Iterable[int] | None = None) -> "SparseTensor":
        """The tensor whose axis i is this one's `axes[i]`. By default the axes are reversed."""
        axes = reversed(range(len(self.shape))) if axes is None else axes
        return self._wrap(self._native.transpose(self._axes(axes)))

    def reshape(self, shape: Iterable[int] | int) -> "SparseTensor":
        """The same elements, in row-major order, in another shape. One size may be -1.

        The axes that it mixes may hold up to 2**128 elements.
        """
        sizes = list(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
        if sizes.count(-1) == 1 and 0 not in sizes:
            sizes[sizes.index(-1)] = math.prod(self.shape) // -math.prod(sizes)
        return self._wrap(self._native.reshape(_counts("shape", sizes)))

    def to_dense(self, fill: complex = 0) -> NDArray:
        """Every element, with `fill` where there is no entry. The type widens if `fill` needs."""
        if type(fill) is int and fill == 0:
            return self._native.to_dense(None).numpy()
        dtype = self.dtype if fill == 0 else _type_to_hold(fill, self.dtype)
        return self._native.to_dense(np.array(fill, dtype)).numpy()

    def scipy(self) -> Any:
        """A copy as a SciPy `coo_array`."""
        coords, values = self._native.copies(False)
        return _scipy.coo_array(self.shape, coords.numpy(), values.numpy())

    def torch(self) -> Any:
        """A copy as a torch sparse COO tensor."""
        import torch

        coords, values = self._native.copies(True)
        return torch.sparse_coo_tensor(
            torch.from_numpy(coords.numpy()),
            torch.from_numpy(values.numpy()),
            self.shape,
            check_invariants=False,
        )

    def to_levels(self, spec: str) -> "Levels":
        """The tensor stored level by level, as MLIR's `sparse_tensor` dialect would.

        Args:
            spec: "coo", "csr", "csc", "dcsr", "dcsc", "csf", or a map such as
                "(i, j) -> (j : dense, i : compressed)".
        """
        return Levels(self._native.to_levels(spec))

    def _axes(self, axes: Iterable[int]) -> list[int]:
        rank = len(self.shape)
        return [np.lib.array_utils.normalize_axis_index(axis, rank) for axis in axes]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        raise TypeError("a SparseTensor is not made dense unasked; call to_dense()")

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseTensor, (self.coords, self.values, self.shape)

    def __repr__(self) -> str:
        share = f" ({100 * self.nnz / math.prod(self.shape):.3g}%)" if self.nnz else ""
        order = f", sorted by axes {self.order}" if self.order else ""
        return f"<SparseTensor: {self.shape}, {self.dtype}, {self.nnz} entries{share}{order}>"

    def _repr_html_(self) -> str:
        first = slice(_notebook.MOST_ROWS)
        columns = {f"axis {axis}": along for axis, along in enumerate(self.coords[first].T)}
        return _notebook.table(repr(self)[1:-1], columns | {"value": self.values[first]}, self.nnz)


class Levels:
    """A sparse tensor stored level by level.

    Attributes:
        positions: For each level, where each parent's coordinates start and end, or None.
        coordinates: For each level, those that it stores, or None.
        values: One for each position of the last level.

    Example:
        >>> csr = kf.SparseTensor([[0, 2], [1, 0]], [7, 8], (2, 3)).to_levels("csr")
        >>> csr.positions[1].tolist(), csr.coordinates[1].tolist()
        ([0, 1, 2], [2, 0])
    """

    __module__ = "ketflow"

    def __init__(self, native: _native.SparseLevels) -> None:
        self._native = native
        self.positions = [array and array.numpy() for array in native.positions()]
        self.coordinates = [array and array.numpy() for array in native.coordinates()]
        self.values = native.values().numpy()

    def to_tensor(self) -> SparseTensor:
        """The entries. Zeros in a dense or structured last level are padding, and give none."""
        return SparseTensor._wrap(self._native.to_tensor())


def concat(tensors: Sequence[SparseTensor], axis: int = 0) -> SparseTensor:
    """The tensors one after another along `axis`, sorted, as `tf.sparse.concat` gives them.

    The values take NumPy's common type, and duplicates stay. A lone tensor is not sorted.

    Args:
        tensors: They have the same sizes on the other axes.
        axis: The axis to join.

    Example:
        >>> one = kf.SparseTensor([[0, 1]], [7], (1, 2))
        >>> kf.concat([one, one], 0).to_dense().tolist()
        [[0, 7], [0, 7]]
    """
    if not tensors or not all(isinstance(tensor, SparseTensor) for tensor in tensors):
        raise ValueError("concat takes a list of one SparseTensor or more")
    natives = [tensor._native for tensor in tensors]
    return SparseTensor._wrap(_native.Sparse.concat(natives, *tensors[0]._axes([axis])))


def _type_to_hold(value: complex, dtype: np.dtype[Any]) -> np.dtype[Any]:
    dtype = np.result_type(dtype, value)
    with np.errstate(over="ignore"):
        held = np.asarray(value).astype(dtype).item()
    fits = held == value if dtype.kind in "biu" else np.isinf(held) == np.isinf(value)
    return dtype if fits else np.result_type(dtype, np.asarray(value))


def _counts(name: str, values: Iterable[int]) -> list[int]:
    counts = list(map(operator.index, values))
    if not all(0 <= count < 2**63 for count in counts):
        raise ValueError(f"{name} takes whole numbers from 0 to 2**63 - 1, not {counts}")
    return counts
