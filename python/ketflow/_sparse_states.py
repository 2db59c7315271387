"""States that store an amplitude only for each entry of their rows."""

import importlib
from typing import Any

import numpy as np

from ketflow import _native, _notebook, _scipy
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
        return _scipy.csr_array(self.shape, *self._parts())

    def torch(self) -> Any:
        """A torch sparse CSR tensor of the same memory."""
        torch = importlib.import_module("torch")
        parts = map(torch.from_numpy, self._parts())
        return torch.sparse_csr_tensor(*parts, self.shape, check_invariants=False)

    def to_dense(self) -> States:
        """The same states with every amplitude stored."""
        amplitudes = _native.SparseRows.to_dense(self._facts.qubits, self._amplitudes)
        dense = object.__new__(States)
        dense.__dict__ = self.__dict__.copy()
        dense._amplitudes = amplitudes
        return dense

    def __getitem__(self, index: Any) -> "SparseStates":
        rows = np.atleast_1d(self._positions[index])
        if rows.ndim != 1:
            raise IndexError(
                "sparse states are indexed by a row, a slice, a list of rows or a mask"
            )
        facts = self._facts_of(index if isinstance(index, slice) else rows)
        return SparseStates(_native.SparseRows.take(self._amplitudes, rows), *facts)

    def _entries(self, row: int) -> tuple[NDArray, NDArray]:
        return self[row]._parts()[1:]

    def _repr_html_(self) -> str:
        return _notebook.of_states(self, sparse=True)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        raise TypeError("SparseStates are not made dense unasked; call to_dense() or scipy()")

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseStates, (self._parts(), *self._facts_of(...))
