"""A feature map of one's own."""

import math
import operator
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from ketflow import _native
from ketflow._arrays import NDArray, capsule_to_read
from ketflow._encodings import native_encoding
from ketflow._export import node_values, to_pennylane, to_qiskit
from ketflow._gates import Gates

Shape = int | Iterable[int]
_PICKLE_VERSION = 1


class _Synthesis(NamedTuple):
    row: int
    fidelity: float
    gates: int


class Circuit(Gates):
    """Gates whose angles are expressions in a row's features, in weights and in constants.

    It is an encoding, and works wherever one does. A call keeps its own copy, so later gates
    change nothing there. It can be pickled and copied. It prints as a summary, but `==` goes by its
    whole content.

    Angles are worked out in float64, and a row that makes one NaN or infinite is invalid. Without
    entangling gates it is a product state, whose kernel and means work at any width. That holds
    with the start "pennylane-basis" too, but not with "amplitude", "basis" or a constant state.

    Args:
        qubits: The number of qubits.
        features: The number of values in a row, or a row's shape.
        weights: The same for the weights, which calls then take as `weights=`.
        start: An encoding of the same row, such as "amplitude", whose state the gates act on.
        order: Whether qubit 0 is the lowest ("little") or the highest ("big") bit of the index.

    Example:
        >>> circuit = kf.Circuit(2, features=1, weights=1)
        >>> circuit.ry(circuit.weights[0] * circuit.features[0], 0)
        >>> circuit.cx(0, 1)
        >>> kf.probabilities([np.pi], circuit, weights=[0.5])
        array([[0.5, 0. , 0. , 0.5]])
    """

    __module__ = "ketflow"
    # The qubits' labels in PennyLane, unless they are their numbers.
    _wires: tuple[Any, ...] | None = None
    _synthesis: _Synthesis | None = None

    def __init__(
        self,
        qubits: int,
        *,
        features: Shape = 0,
        weights: Shape = 0,
        start: Any = None,
        order: Literal["little", "big"] = "little",
    ) -> None:
        (count,) = _shape("qubits", operator.index(qubits))
        self._native = _native.Circuit(
            count, _shape("features", features), _shape("weights", weights), order
        )
        if start is not None:
            self._native.start_with(native_encoding(start))

    @classmethod
    def of(
        cls,
        encoding: Any,
        *,
        qubits: int | None = None,
        features: int | None = None,
        order: Literal["little", "big"] | None = None,
    ) -> Self:
        """An encoding in one-qubit gates and `cx`, without those that cancel.

        Its features and weights stay symbolic. "amplitude" and the basis encodings are its start.

        Args:
            encoding: As for `encode`, so a circuit too.
            qubits: The number of qubits. A named encoding needs this or `features`.
            features: The number of values in a row. By default, as many as the qubits take.
            order: By default the encoding's own, or else "little".

        Example:
            >>> kf.Circuit.of("qiskit-zz:entanglement=linear", qubits=5).cx_count
            16
        """
        native = native_encoding(encoding)
        if native.circuit is None and qubits is None and features is None:
            raise TypeError(f"{native.name} needs `qubits` or `features`")
        wires = encoding._wires if isinstance(encoding, Circuit) else None
        return cls._wrap(_native.Circuit.of(native, qubits, features, order), wires)

    @classmethod
    def from_qiskit(
        cls, qc: Any, features: Iterable[Any] | None = None, weights: Iterable[Any] = ()
    ) -> Self:
        """The circuit whose states are `Statevector(qc)`, global phase included. Little-endian.

        Args:
            qc: A `QuantumCircuit`. Its barriers and final measurements are dropped.
            features: The parameters that take a row's values, in their order. By default, those
                of `qc.parameters` that are no weights.
            weights: The parameters that take the values of `weights=`, in their order.

        Raises:
            ValueError: An operation is not unitary, or has no exact import.

        Example:
            >>> from qiskit.circuit.library import zz_feature_map
            >>> kf.Circuit.from_qiskit(zz_feature_map(3)).features.shape
            (3,)
        """
        from ketflow._from_qiskit import from_qiskit

        return cls._wrap(from_qiskit(qc, features, weights))

    @classmethod
    def from_pennylane(
        cls,
        f: Callable[..., Any],
        features: Shape,
        weights: Shape | None = None,
        wires: Iterable[Any] | int | None = None,
    ) -> Self:
        """The circuit whose states are `default.qubit`'s, global phase included. Big-endian.

        Args:
            f: A QNode or a quantum function. It is called once, as `f(x)` or `f(x, w)`, on NumPy
                arrays of expressions. Its final measurements are dropped.
            features: The shape of `x`, which is one row.
            weights: The shape of `w`, if `f` takes that.
            wires: The wires' labels, from qubit 0 on, unless a QNode's device has them. By
                default, those that `f` uses, sorted.

        Raises:
            TypeError: `f` needs its arguments' values, as a branch or torch's functions do.
            ValueError: An operation is not unitary, or has no exact import.

        Example:
            >>> import pennylane as qml
            >>> kf.Circuit.from_pennylane(lambda x: qml.IQPEmbedding(x, [0, 1]), features=2).qubits
            2
        """
        from ketflow._from_pennylane import from_pennylane

        weight_shape = None if weights is None else _shape("weights", weights)
        native, labels = from_pennylane(f, _shape("features", features), weight_shape, wires)
        return cls._wrap(native, None if labels == list(range(len(labels))) else tuple(labels))

    @classmethod
    def _wrap(cls, native: _native.Circuit, wires: tuple[Any, ...] | None = None) -> Self:
        circuit = cls.__new__(cls)
        circuit._native = native
        circuit._wires = wires
        return circuit

    @classmethod
    def _of_row(cls, made: _native.RowCircuit, wires: tuple[Any, ...] | None) -> Self:
        circuit = cls._wrap(made.circuit, wires)
        circuit._synthesis = _Synthesis(made.row, made.fidelity, made.circuit.operation_count)
        return circuit

    @classmethod
    def from_qasm(cls, text: str, weights: Iterable[Any] = ()) -> Self:
        """The circuit that Qiskit loads from OpenQASM 2 or 3, without its final measurements.

        Args:
            text: The program itself.
            weights: The `input` variables that are weights, in their order. The others are the
                features, in theirs. Qiskit's parameters name those that it wrote for them, and a
                vector's name stands for all of its elements.

        Example:
            >>> kf.Circuit.from_qasm("OPENQASM 3; input float x; qubit q; U(x, 0, 0) q;").qubits
            1
        """
        if not isinstance(text, str):
            raise TypeError(f"text is the program as a str, not {type(text).__name__}")
        names = [weights] if isinstance(weights, str) else list(map(str, weights))
        return cls._wrap(_native.Circuit.from_qasm(text, names))

    @property
    def qubits(self) -> int:
        """The number of qubits."""
        return self._native.qubits

    @property
    def order(self) -> str:
        """Whether qubit 0 is the lowest ("little") or the highest ("big") bit, by default."""
        return self._native.order

    @cached_property
    def features(self) -> NDArray:
        """An expression for each value of a row, in its shape."""
        shape = self._native.features
        return _array(_native.Expression.features(math.prod(shape)), shape)

    @cached_property
    def weights(self) -> NDArray:
        """An expression for each weight, in their shape."""
        shape = self._native.weights
        return _array(_native.Expression.weights(math.prod(shape)), shape)

    @property
    def cx_count(self) -> int:
        """The CNOTs that its gates stand for, with all qubits connected: 2 for `rzz`, 6 for `ccx`.

        Like `depth` and the exports, it is a `ValueError` for a start from amplitudes or an index.
        """
        return self._native.copy().cx_count()

    @property
    def depth(self) -> int:
        """The gates on its longest path, which is `self.qiskit().depth()`."""
        return self._native.copy().depth()

    @property
    def fidelity(self) -> float | None:
        """|<wanted|made>|² for a circuit as `synthesize` gave it, and else None.

        That is without noise. Adding a gate makes it None.
        """
        made = self._synthesis
        return made.fidelity if made and made.gates == self._native.operation_count else None

    @property
    def row(self) -> int | None:
        """The number of the row that `synthesize` made it of, or None."""
        return self._synthesis.row if self._synthesis else None

    def qasm(self, version: int = 3) -> str:
        """Its OpenQASM text, in that version's standard gates, global phase included.

        Qubit k is `q[k]`. The inputs are the features `_x_0_`, `_x_1_` and so on, and then the
        weights `_θ_0_`, so `Circuit.from_qasm(text, weights="θ")` reads it back.

        Args:
            version: 3, or 2 for a circuit whose angles are all numbers.

        Example:
            >>> kf.Circuit.of("angle", qubits=1).qasm().splitlines()[-1]
            'ry(_x_0_*2.0) q[0];'
        """
        return self._native.copy().qasm(str(version).removesuffix(".0"))

    def qiskit(self) -> Any:
        """It as a `QuantumCircuit`, whose `Statevector` is its state in little-endian order.

        Qubit k is Qiskit's qubit k. The parameters are the flattened features `x`, and then the
        flattened weights `θ`.

        Example:
            >>> kf.Circuit.of("qiskit-zz", qubits=3).qiskit().num_parameters
            3
        """
        return to_qiskit(self._native.copy())

    def pennylane(self) -> Callable[..., None]:
        """It as a quantum function `f(x, weights, wires=)`, whose state is its big-endian one.

        Qubit k is wire k, unless `wires` or the function that it was imported from has labels.
        `x` is a row or a batch of rows, and either argument is left out if there is none. Any of
        PennyLane's interfaces can differentiate it.

        Example:
            >>> import pennylane as qml
            >>> f = kf.Circuit.of("pennylane-angle", qubits=2).pennylane()
            >>> len(qml.tape.make_qscript(f)([0.1, 0.2]).operations)
            2
        """
        return to_pennylane(self._native.copy(), self._wires)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Circuit):
            return NotImplemented
        return self._native == other._native and self._wires == other._wires

    def __repr__(self) -> str:
        return f"<Circuit: {str(self._native).removeprefix('a circuit of ')}>"

    def __copy__(self) -> Self:
        circuit = self._wrap(self._native.copy(), self._wires)
        circuit._synthesis = self._synthesis
        return circuit

    def __deepcopy__(self, memo: object) -> Self:
        return self.__copy__()

    def __getstate__(self) -> dict[str, Any]:
        """Its whole content, as plain data."""
        native = self._native
        start = native.start()
        state = {
            name: getattr(native, name) for name in ("qubits", "features", "weights", "order")
        } | {
            "version": _PICKLE_VERSION,
            "wires": self._wires,
            "start": start and _plain(start),
            "nodes": native.nodes(),
            "operations": list(map(_plain, native.operations())),
        }
        if self._synthesis:
            state["synthesis"] = tuple(self._synthesis)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] != _PICKLE_VERSION:
            raise ValueError("the circuit was pickled by a later ketflow; update this one")
        self._native = _native.Circuit(
            *(state[name] for name in ("qubits", "features", "weights", "order"))
        )
        self._wires = state["wires"]
        if "synthesis" in state:
            self._synthesis = _Synthesis(*state["synthesis"])
        match state["start"]:
            case (encoding, width, qubits):
                self._native.start_on(native_encoding(encoding), width, qubits)
            case (amplitudes, qubits):
                self._native.start_from(capsule_to_read(amplitudes), qubits)
        angles = node_values(
            state["nodes"],
            lambda position: self.features.flat[position],
            lambda position: self.weights.flat[position],
            _native.Expression.apply,
        )
        for operation in state["operations"]:
            match operation:
                case ("pauli_rotation", node, paulis):
                    self.pauli_rotation(angles[node], paulis)
                case ("unitary", matrix, targets, controls):
                    self._native.add_unitary(capsule_to_read(matrix), targets, controls)
                case (gate, nodes, qubits):
                    self._add(gate, [angles[node] for node in nodes], qubits)

    def __dask_tokenize__(self) -> object:
        return "ketflow.Circuit", self.__getstate__()


def _shape(name: str, shape: Shape) -> list[int]:
    sizes = list(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
    if not all(0 <= size < 2**62 for size in sizes):
        raise ValueError(f"{name} is a count or a shape, not {shape!r}")
    return sizes


def _array(expressions: list[_native.Expression], shape: list[int]) -> NDArray:
    array = np.fromiter(expressions, object, len(expressions)).reshape(shape)
    array.flags.writeable = False
    return array


def _plain(parts: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(part.numpy() if isinstance(part, _native.Array) else part for part in parts)
