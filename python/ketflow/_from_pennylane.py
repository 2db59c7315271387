"""PennyLane's quantum functions, with the meaning that `default.qubit` gives them."""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pennylane as qml

from ketflow import _native
from ketflow._arrays import NDArray
from ketflow._assemble import assemble
from ketflow._encodings import Amplitude
from ketflow._rewrites import evolution, matrix_evolution, multiplexed_rotation
from ketflow._steps import (
    MAX_COMPUTED_STATE_QUBITS,
    MAX_MATRIX_QUBITS,
    Block,
    Definitions,
    Gate,
    Preparation,
    Step,
    bounded_recursion,
    check_matrix_size,
    pauli_rotation,
    refusal,
)
from ketflow._traced import (
    Traced,
    as_array,
    has_expressions,
    real,
    traced,
    traced_array,
    unchecked_states,
)

_NAMES = {
    qml.Hadamard: "h",
    qml.PauliX: "x",
    qml.PauliY: "y",
    qml.PauliZ: "z",
    qml.S: "s",
    qml.T: "t",
    qml.SX: "sx",
    qml.RX: "rx",
    qml.RY: "ry",
    qml.RZ: "rz",
    qml.PhaseShift: "p",
    qml.U1: "p",
    qml.U3: "u",
    qml.CNOT: "cx",
    qml.CY: "cy",
    qml.CZ: "cz",
    qml.CH: "ch",
    qml.ControlledPhaseShift: "cp",
    qml.CRX: "crx",
    qml.CRY: "cry",
    qml.CRZ: "crz",
    qml.SWAP: "swap",
    qml.IsingXX: "rxx",
    qml.IsingYY: "ryy",
    qml.IsingZZ: "rzz",
    qml.Toffoli: "ccx",
    qml.CSWAP: "cswap",
}
_WITHOUT_EFFECT = qml.Identity, qml.Barrier, qml.WireCut, qml.Snapshot
# Their decompositions are exact, and far shorter than their matrices.
_BETTER_DECOMPOSED = qml.QFT, qml.GroverOperator
_UNTRACEABLE = TypeError, AttributeError, np.exceptions.DTypePromotionError
_WAY_OUT = 'or run the function on qml.device("ketflow.qubit"), which is given numbers'


def from_pennylane(
    function: Callable[..., Any], features: list[int], weights: list[int] | None, wires: Any
) -> tuple[_native.Circuit, list[Any]]:
    """The circuit, and the label of each qubit's wire."""
    if not callable(function):
        raise TypeError(f"from_pennylane takes a function or QNode, not {type(function).__name__}")
    arguments = [traced_array(_native.Expression.features(math.prod(features)), features)]
    row = list(arguments[0].flat)
    if weights is not None:
        arguments.append(traced_array(_native.Expression.weights(math.prod(weights)), weights))
    with unchecked_states(), qml.QueuingManager.stop_recording(), bounded_recursion():
        tape = _tape(function, arguments)
        labels = _wires(function, wires, tape)
        circuit = _native.Circuit(len(labels), features, [0] if weights is None else weights, "big")
        assemble(circuit, _Importer(labels, row).steps(tape.operations))
    return circuit, labels


def _tape(function: Any, arguments: list[NDArray]) -> Any:
    try:
        if not isinstance(function, qml.QNode):
            return qml.tape.make_qscript(function)(*arguments)
        # The QNode's transforms are part of its meaning: they may add noise, for one.
        tapes, _ = qml.workflow.construct_batch(function, level="user")(*arguments)
    except _UNTRACEABLE as error:
        raise TypeError(
            f"the function cannot be traced on NumPy arrays of expressions ({error}); use "
            f"arithmetic and the functions of NumPy or qml.math, {_WAY_OUT}"
        ) from error
    if len(tapes) != 1:
        raise refusal("the QNode", f"its transforms make {len(tapes)} circuits of it")
    return tapes[0]


def _wires(function: Any, wires: Any, tape: Any) -> list[Any]:
    if wires is not None:
        wires = list(qml.wires.Wires(wires if isinstance(wires, Iterable) else range(wires)))
    if isinstance(function, qml.QNode) and function.device.wires is not None:
        if wires not in (None, list(function.device.wires)):
            raise ValueError(f"wires is {wires}, and the device has {list(function.device.wires)}")
        return list(function.device.wires)
    if wires is not None:
        return list(wires)
    if not tape.wires:
        raise ValueError("the function applies no operation to any wire")
    try:
        return sorted(tape.wires)
    except TypeError:
        raise ValueError(f"the wires {list(tape.wires)} have no order; give `wires`") from None


class _Importer:
    def __init__(self, labels: list[Any], row: list[Any]) -> None:
        self._places = {label: at for at, label in enumerate(labels)}
        self._row = row
        self._definitions = Definitions()

    def steps(self, operations: Iterable[Any]) -> list[Step]:
        steps = []
        for operation in operations:
            try:
                steps.append(self._step(operation))
            except _UNTRACEABLE as error:
                raise refusal(operation.name, f"{error}; change that, {_WAY_OUT}") from error
        return steps

    def _qubits(self, name: str, wires: Iterable[Any]) -> list[int]:
        try:
            return [self._places[wire] for wire in wires]
        except KeyError as error:
            raise ValueError(
                f"{name} acts on the wire {error}, which is not among "
                f"{list(self._places)}; list it in the device's wires or in `wires`"
            ) from None

    def _step(self, operation: Any) -> Step:
        kind = type(operation)
        if isinstance(operation, qml.ops.Conditional):
            raise refusal("qml.cond", "it is control flow")
        qubits = self._qubits(operation.name, operation.wires)
        if kind in _NAMES:
            return _NAMES[kind], [real(value) for value in operation.data], qubits
        if kind is qml.Rot:
            names = "rz", "ry", "rz"
            turns = zip(names, operation.data, strict=True)
            return Block([(name, [real(angle)], qubits) for name, angle in turns])
        if kind in (qml.MultiRZ, qml.PauliRot):
            letters = operation.hyperparameters.get("pauli_word", "Z" * len(qubits))
            return pauli_rotation(real(operation.data[0]), letters, qubits)
        if kind is qml.GlobalPhase:
            return "global_phase", [-real(operation.data[0])], []
        if kind in _WITHOUT_EFFECT:
            return Block([])
        if isinstance(operation, qml.ops.MidMeasure):
            if operation.reset or operation.postselect is not None:
                raise refusal("qml.measure", "a reset or postselection is not unitary")
            return "measure", [], qubits
        if isinstance(operation, qml.operation.Channel):
            raise refusal(operation.name, "it is noise")
        is_mottonen = kind is qml.MottonenStatePreparation and has_expressions(operation.data)
        if isinstance(operation, qml.StatePrep) or is_mottonen:
            return "prepare", [self._amplitudes(operation)], qubits[::-1]
        if isinstance(operation, qml.BasisState) and has_expressions(operation.data):
            return self._basis_state(operation.name, operation.data[0], qubits)
        if kind is qml.SelectPauliRot:
            angles = np.array([real(angle) for angle in operation.data[0]], object)
            axis = operation.hyperparameters["rot_axis"]
            return Block(multiplexed_rotation(axis, angles, qubits[-2::-1], qubits[-1]))
        if isinstance(operation, qml.ops.Controlled):
            controls = self._qubits(operation.name, operation.control_wires)
            values = dict(zip(controls, operation.control_values, strict=True))
            return Block(self.steps([operation.base]), controls=values)
        if isinstance(operation, qml.ops.Adjoint):
            return Block(self.steps([operation.base]), power=-1)
        if isinstance(operation, qml.ops.Pow):
            return self._power(operation, qubits)
        if isinstance(operation, qml.ops.Exp):
            return self._exponential(operation.name, operation.base, traced(operation.coeff))
        if isinstance(operation, qml.ops.Prod):
            return self._definitions.unfold(operation, lambda op: self.steps(op.operands[::-1]))
        # `default.qubit` prefers a matrix to a decomposition, which may be off by a phase.
        has_matrix = operation.has_matrix or operation.has_sparse_matrix
        if has_matrix and kind not in _BETTER_DECOMPOSED:
            is_constant = not has_expressions(operation.data)
            if is_constant and len(qubits) <= MAX_MATRIX_QUBITS:
                return _unitary(operation, qubits)
            if not operation.has_decomposition and is_constant:
                check_matrix_size(operation.name, len(qubits))
            if not kind.__module__.startswith("pennylane."):
                _check_decomposition(operation)
            elif not operation.has_decomposition and operation.has_generator:
                factor = traced(operation.data[0]) * 1j
                return self._exponential(operation.name, operation.generator(), factor)
        return self._decomposed(operation)

    def _decomposed(self, operation: Any) -> Block:
        return self._definitions.unfold(operation, lambda op: self.steps(_decomposition(op)))

    def _power(self, operation: Any, qubits: list[int]) -> Step:
        power = real(operation.z)
        if isinstance(power, float) and power.is_integer():
            return Block(self.steps([operation.base]), power=int(power))
        if has_expressions([operation.z, *operation.data]):
            raise refusal(
                operation.name,
                "with expressions, only a whole power is exact; scale the angle instead",
            )
        # `default.qubit` then scales the angle, which is another root if that is a large one.
        if any(map(qml.math.requires_grad, operation.data)):
            return self._decomposed(operation)
        return _unitary(operation, qubits)

    def _exponential(self, name: str, base: Any, factor: Traced) -> Block:
        """exp(factor base)."""
        time = factor * 1j
        if base.pauli_rep is None:
            if has_expressions(base.data):
                raise refusal(name, "its operator holds expressions, and is no sum of Paulis")
            qubits = self._qubits(name, base.wires)
            matrix = _matrix(base, len(qubits))
            return Block(matrix_evolution(name, matrix, _rate(name, time), qubits[::-1]))
        sizes = [traced(size) for size in base.pauli_rep.values()]
        # A constant time goes into the coefficients, in case it is they that are imaginary.
        if isinstance(time.re, float) and isinstance(time.im, float):
            sizes = [size * time for size in sizes]
            time = traced(1.0)
        terms = [
            ("".join(word.values()), self._qubits(name, word), _rate(name, size))
            for word, size in zip(base.pauli_rep, sizes, strict=True)
        ]
        return Block(evolution(name, terms, _rate(name, time)))

    def _is_row(self, values: NDArray) -> bool:
        return len(values) <= len(self._row) and all(map(operator.is_, values, self._row))

    def _amplitudes(self, operation: Any) -> Preparation:
        name, state = operation.name, operation.data[0]
        values = state.toarray().ravel() if hasattr(state, "toarray") else as_array(state)
        size = 2 ** len(operation.wires)
        pad = operation.hyperparameters.get("pad_with")
        if values.ndim != 1 or len(values) > size or (len(values) < size and pad is None):
            raise refusal(
                name,
                f"it takes {size} values for one row, or fewer with `pad_with`, not the shape "
                f"{values.shape}",
            )
        if not has_expressions(values):
            amplitudes = values.astype(complex)
            return Preparation(name, amplitudes, None, lambda: self._decomposed(operation))
        pad = 0 if pad is None else pad
        is_row = self._is_row(values) and not has_expressions(pad)
        start = (Amplitude(pad), len(values)) if is_row else None
        if len(operation.wires) > MAX_COMPUTED_STATE_QUBITS or (is_row and complex(pad).imag):
            return Preparation(name, None, start)
        padded = [*map(real, values), *[real(pad)] * (size - len(values))]
        return Preparation(name, np.array(padded, object), start)

    def _basis_state(self, name: str, values: NDArray, qubits: list[int]) -> Gate:
        """From a bit for each wire, or from one index."""
        if values.shape == ():
            start, qubits = ("basis", 1), qubits[::-1]
        elif values.shape == (len(qubits),):
            start = "pennylane-basis", len(qubits)
        else:
            raise refusal(name, f"it takes {len(qubits)} bits, not the shape {values.shape}")
        is_row = self._is_row(values.ravel())
        return "prepare", [Preparation(name, None, start if is_row else None)], qubits


def _rate(name: str, value: Any) -> Any:
    """A factor of an exponent that is -i times a Hermitian operator."""
    try:
        return real(value)
    except TypeError:
        raise refusal(name, "its exponent is not imaginary, so it is not unitary") from None


def _matrix(operation: Any, qubits: int) -> NDArray:
    check_matrix_size(operation.name, qubits)
    dense = operation.matrix() if operation.has_matrix else operation.sparse_matrix().toarray()
    matrix = as_array(dense).astype(complex)
    if matrix.shape != (2**qubits, 2**qubits):
        raise refusal(operation.name, f"its matrix has the shape {matrix.shape}")
    return matrix


def _unitary(operation: Any, qubits: list[int]) -> Gate:
    return "unitary", [_matrix(operation, len(qubits)), operation.name], qubits[::-1]


def _decomposition(operation: Any) -> Any:
    try:
        return operation.decomposition()
    except qml.operation.DecompositionUndefinedError:
        raise refusal(operation.name, "it has no decomposition into gates") from None
    except (ValueError, NotImplementedError) as error:
        raise refusal(operation.name, f"PennyLane cannot decompose it ({error})") from error


def _check_decomposition(operation: Any) -> None:
    """With expressions only the decomposition can be imported, so it has to be the matrix."""
    rng = np.random.default_rng(0)
    values = [
        rng.uniform(0.1, 0.9, np.shape(value)) if has_expressions(value) else value
        for value in operation.data
    ]
    bound = qml.ops.functions.bind_new_parameters(operation, values)
    whole = _matrix(bound, len(bound.wires))
    parts = qml.tape.QuantumScript([qml.Identity(bound.wires), *_decomposition(bound)])
    if not np.allclose(whole, qml.matrix(parts, wire_order=bound.wires), rtol=0, atol=1e-10):
        raise refusal(
            operation.name, "its decomposition differs from its matrix, if only by a phase"
        )
