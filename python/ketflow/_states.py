"""The result of encoding, and handing it to other libraries."""

import importlib
from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import Any, NamedTuple, Self, overload

import numpy as np

from ketflow import _native, _notebook
from ketflow._arrays import NDArray

# Below this, JAX copies what it is handed and TensorFlow aborts the process.
_ALIGNMENT = 64
_CPU = (1, 0)
_new = object.__new__
_dtype: Callable[[str], np.dtype[Any]] = cache(np.dtype)


class _Facts(NamedTuple):
    """The twin of Rust's, for states that are made here."""

    qubits: int
    order: str | None
    rows: NDArray | None
    labels: NDArray | None
    norms: NDArray | None


class RowFacts:
    """What dense and sparse states know of their rows."""

    _facts: _native.Facts | _Facts
    _encoding: _native.Encoding | str | None
    _amplitudes: Any

    def __init__(self, amplitudes: Any, *facts: Any) -> None:
        """The facts are `qubits`, `order`, `rows`, `labels`, `norms` and perhaps `encoding`."""
        self._amplitudes = amplitudes
        self._facts = _Facts(*facts[:5])
        self._encoding = facts[5] if len(facts) > 5 else None

    @classmethod
    def _of(
        cls, amplitudes: Any, facts: _native.Facts, encoding: _native.Encoding | str | None
    ) -> Self:
        states = _new(cls)
        states._amplitudes = amplitudes
        states._facts = facts
        states._encoding = encoding
        return states

    @property
    def qubits(self) -> int:
        """The number of qubits."""
        return self._facts.qubits

    @property
    def order(self) -> str | None:
        """Whether qubit 0 is the lowest ("little") or the highest ("big") bit of the index.

        None for "amplitude" and "basis", where the index is a position.
        """
        return self._facts.order

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    @property
    @abstractmethod
    def dtype(self) -> np.dtype[Any]: ...

    @property
    def device(self) -> str:
        """Where the states are."""
        return "cpu"

    @property
    def encoding(self) -> str | None:
        """What made the states, as text.

        For a circuit it is only a summary, and for a file of version 1 it is None.
        """
        return None if self._encoding is None else str(self._encoding)

    @cached_property
    def rows(self) -> NDArray:
        """The number of each state's row in the data."""
        rows = self._facts.rows
        return np.arange(len(self), dtype=np.int64) if rows is None else as_numpy(rows)

    @cached_property
    def labels(self) -> NDArray | None:
        """Each state's label, if there are labels.

        Text is a NumPy string array, or an object array if a few long texts would pad all others.
        """
        return None if (labels := self._facts.labels) is None else as_numpy(labels)

    @cached_property
    def norms(self) -> NDArray | None:
        """For "amplitude", the 2-norm that each padded row was divided by."""
        return None if (norms := self._facts.norms) is None else as_numpy(norms)

    @cached_property
    def _positions(self) -> NDArray:
        """Kept, so that taking a few rows does not cost as much as all of them."""
        return np.arange(len(self))

    def _facts_of(self, index: Any) -> tuple[Any, ...]:
        """The constructor's arguments for some of the rows."""
        fields = (self.rows, self.labels, self.norms)
        picked = (None if field is None else field[index] for field in fields)
        return self.qubits, self.order, *picked, self.encoding

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        size = f"{len(self)} x {self.qubits} qubits"
        facts = [size, str(self.dtype), f"on {self.device}"]
        facts += [f"{self.order}-endian"] if self.order else []
        facts += [] if self.labels is None else ["with labels"]
        return f"<{type(self).__name__}: {', '.join(facts)}>"

    def plot(self, row: int = 0, ax: Any = None) -> Any:
        """Draw one state's probabilities, coloured by phase, and give matplotlib's axes."""
        return importlib.import_module("ketflow.plot").state(self, row, ax)

    @abstractmethod
    def _entries(self, row: int) -> tuple[NDArray | None, NDArray]:
        """One state's stored amplitudes, after their indices unless all are stored."""


class States(RowFacts):
    """One state vector for each row. Every way of handing them on shares their memory.

    `states[3]` and `states[3, :4]` index the amplitudes as NumPy does. A slice, a list of rows
    or a mask gives `States`, with their row numbers, labels and norms.

    They can be handed on any number of times, and pickled. JAX and TensorFlow need memory that is
    aligned to 64 bytes. A slice of one- or two-qubit states may not be, and is then copied on its
    way through DLPack; `numpy` and `torch` still share it.

    Example:
        >>> states = kf.encode([[3, 4], [5, 12]], label=["cat", "dog"])
        >>> states[0]
        array([0.6+0.j, 0.8+0.j])
        >>> states[states.labels == "dog"].norms
        array([13.])
    """

    __module__ = "ketflow"
    # The torch tensor that was given as `out`. Its views tell autograd when it is refilled.
    _out: Any = None

    _amplitudes: _native.Array

    def __init__(self, amplitudes: _native.Array | NDArray, *facts: Any) -> None:
        if isinstance(amplitudes, np.ndarray):
            amplitudes = _native.Array.copy_of(amplitudes.__dlpack__(max_version=(1, 0)))
        super().__init__(amplitudes, *facts)

    @property
    def shape(self) -> tuple[int, ...]:
        """Always `(rows, 2**qubits)`."""
        return self._amplitudes.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """complex64 or complex128."""
        return _dtype(self._amplitudes.dtype)

    def numpy(self) -> NDArray:
        """The amplitudes as a NumPy array. From a GPU, that is a copy."""
        return self._amplitudes.numpy()

    @property
    def device(self) -> str:
        """Where the states are: "cpu" or "cuda:N"."""
        kind, ordinal = self.__dlpack_device__()
        return "cpu" if kind == _CPU[0] else f"cuda:{ordinal}"

    def torch(self) -> Any:
        """The amplitudes as a torch tensor."""
        if self._out is not None:
            return self._out[: len(self)]
        import torch.utils.dlpack

        # No stream has to wait for the states, so torch need not ask where they are.
        return torch.utils.dlpack.from_dlpack(self._amplitudes.__dlpack__())

    def jax(self) -> Any:
        """The amplitudes as a JAX array.

        JAX would round complex128 unless `jax_enable_x64` is on, so that is refused.
        """
        import jax

        dtype = self.dtype
        if jax.dtypes.canonicalize_dtype(dtype) != dtype:
            raise ValueError(
                'JAX would round these states; encode with dtype="complex64", or first call '
                'jax.config.update("jax_enable_x64", True)'
            )
        return jax.dlpack.from_dlpack(self)

    def tensorflow(self) -> Any:
        """The amplitudes as a TensorFlow tensor."""
        tensorflow = importlib.import_module("tensorflow")
        return tensorflow.experimental.dlpack.from_dlpack(self.__dlpack__())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        if copy is False and self.device != "cpu":
            raise ValueError(f"the states are on {self.device}, so NumPy needs a copy")
        return np.asarray(self.numpy(), dtype=dtype, copy=copy)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if tuple(dl_device) == _CPU and copy is not False:
                return self._amplitudes.to_host().__dlpack__(max_version=max_version)
            raise BufferError(f"the states are on {self.device}, not on DLPack device {dl_device}")
        # The states are complete, so no stream has to wait for them.
        if stream == 0 or (stream not in (None, -1) and self.device == "cpu"):
            raise ValueError(f"DLPack has no stream {stream} on {self.device}")
        if self._amplitudes.address % _ALIGNMENT:
            if copy is False:
                raise BufferError(f"these rows are not aligned to {_ALIGNMENT} bytes; allow a copy")
            copy = True
        return self._amplitudes.__dlpack__(max_version=max_version, copy=copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._amplitudes.__dlpack_device__()

    def _entries(self, row: int) -> tuple[None, NDArray]:
        return None, self[row]

    def _repr_html_(self) -> str:
        return _notebook.of_states(self, sparse=False)

    def __iter__(self) -> Iterator[NDArray]:
        return iter(self.numpy())

    @overload
    def __getitem__(self, index: int | tuple[Any, ...]) -> NDArray: ...
    @overload
    def __getitem__(self, index: slice | list[int] | NDArray) -> "States": ...
    def __getitem__(self, index: Any) -> "NDArray | States":
        array = self._amplitudes
        if isinstance(index, slice) and (run := range(len(self))[index]).step == 1:
            some = States(array.rows(run.start, run.start + len(run)), *self._facts_of(index))
            some._out = None if self._out is None else self._out[run.start :]
            return some
        if isinstance(index, int | np.integer):
            row = range(array.shape[0])[index]
            return np.asarray(array.rows(row, row + 1).numpy()[0])
        if isinstance(index, tuple) and len(index) == 2 and type(index[0]) is int:
            # From a GPU, only this row is copied.
            return self[index[0]][index[1]]
        if not isinstance(index, slice) and (isinstance(index, tuple) or np.ndim(index) != 1):
            return self.numpy()[index]  # type: ignore[no-any-return]
        rows = self._positions[index if isinstance(index, slice | list) else np.asarray(index)]
        if rows.ndim != 1:
            raise IndexError("states are indexed by a row, a slice, a list of rows or a mask")
        return States(array.take(rows), *self._facts_of(rows))

    def __reduce__(self) -> tuple[Any, ...]:
        return States, (self.numpy(), *self._facts_of(...))


def as_numpy(values: _native.Array | _native.Texts | NDArray) -> NDArray:
    """Texts become NumPy's strings, or objects if a few long ones would pad all the others."""
    if isinstance(values, _native.Texts):
        if (letters := values.letters()) is None:
            return np.array(values.tolist(), dtype=object)
        return letters.numpy().view(f"U{letters.shape[1]}")[:, 0]
    return values if isinstance(values, np.ndarray) else values.numpy()
