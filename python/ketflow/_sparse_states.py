"""States that store an amplitude only for each entry of their rows."""

import importlib
from typing import Any

import numpy as np

from ketflow import _native, _notebook
from ketflow._arrays import NDArray
from ketflow._states import RowFacts, States, as_numpy


class SparseStates(RowFacts):
    """One state for each row, as a matrix of `2**qubits` columns in compressed rows.

    It has the fields of `States`. Indexing it by rows gives `SparseStates`.

    Only a zero that sparse data stores stays stored. An amplitude can differ from the dense state's
    in the last bit, since the squares are summed in another order.

    Example:
        >>> states = kf.encode([5, 2**40], "basis", qubits=50, sparse=True)
        >>> states.nnz, states.scipy().indices.tolist()
        (2, [5, 1099511627776])
    """

    __module__ = "ketflow"

    @property
    def shape(self) -> tuple[int, ...]:
        """Always `(rows, 2**qubits)`."""
        return self._amplitudes[0].shape[0] - 1, 1 << self._facts.qubits

    @property
    def dtype(self) -> np.dtype[Any]:
        """complex64 or complex128."""
        return np.dtype(as_numpy(self._amplitudes[2]).dtype)

    @property
    def nnz(self) -> int:
        """The number of stored amplitudes."""
        return len(self._parts()[2])

    def _parts(self) -> tuple[NDArray, NDArray, NDArray]:
        """The pointers, indices and amplitudes."""
        pointers, indices, values = map(as_numpy, self._amplitudes)
        # SciPy's `eliminate_zeros` shortens the rows in place, and leaves the arrays' lengths.
        nnz = pointers[-1]
        return pointers, indices[:nnz], values[:nnz]

    def scipy(self) -> Any:
        """A SciPy `csr_array` of the same memory."""
        pointers, indices, values = self._parts()
        scipy = importlib.import_module("scipy.sparse")
        return scipy.csr_array((values, indices, pointers), self.shape)

    def torch(self) -> Any:
        """A torch sparse CSR tensor of the same memory."""
        torch = importlib.import_module("torch")
        parts = map(torch.from_numpy, self._parts())
        return torch.sparse_csr_tensor(*parts, self.shape, check_invariants=False)

    def to_dense(self) -> States:
        """The same states with every amplitude stored."""
        amplitudes = _native.SparseRows.to_dense(self.shape, self._parts())
        return States(amplitudes, *self._facts_of(...))

    def __getitem__(self, index: Any) -> "SparseStates":
        rows = np.atleast_1d(self._positions[index])
        if rows.ndim != 1:
            raise IndexError(
                "sparse states are indexed by a row, a slice, a list of rows or a mask"
            )
        return SparseStates(_native.SparseRows.take(self._amplitudes, rows), *self._facts_of(rows))

    def _entries(self, row: int) -> tuple[NDArray, NDArray]:
        return self[row]._parts()[1:]

    def _repr_html_(self) -> str:
        return _notebook.of_states(self, sparse=True)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        raise TypeError("SparseStates are not made dense unasked; call to_dense() or scipy()")

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseStates, (self._parts(), *self._facts_of(...))
