"""Splits a tape into its structure, which is plain data, and the values of its parameters.

Each value enters one gate as it is, with frequencies of 1/2 or 1, which the parameter-shift rule
relies on. Whatever else an operation computes from its parameters, their own framework computes.
"""

import itertools
import math
from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np
import pennylane as qml
from pennylane.exceptions import DeviceError

from ketflow._arrays import is_torch
from ketflow._from_pennylane import _BETTER_DECOMPOSED, _NAMES, _WITHOUT_EFFECT
from ketflow._rewrites import commute, evolution, matrix_evolution, walsh
from ketflow._steps import MAX_MATRIX_QUBITS, Gate
from ketflow.pennylane._structure import Node, Structure

NAME = "ketflow.qubit"

_ROTATIONS = {
    qml.Rot,
    qml.MultiRZ,
    qml.PauliRot,
    qml.GlobalPhase,
    qml.U2,
    qml.IsingXY,
    qml.PSWAP,
    qml.SingleExcitation,
    qml.DoubleExcitation,
}
# With the number of axes that each parameter has without a batch.
_TEMPLATES = {qml.AngleEmbedding: 1, qml.BasicEntanglerLayers: 2, qml.StronglyEntanglingLayers: 3}
_PLAIN_SETTINGS = {"rotation": (qml.RX, qml.RY, qml.RZ), "imprimitive": (qml.CNOT, qml.CZ, qml.CY)}
_MOST_QUBITS_OF_DENSE_DIAGONAL = 4
_MODULUS_TOLERANCE = 1e-6
_WITHOUT_BATCHES = (
    qml.QubitUnitary,
    qml.DiagonalQubitUnitary,
    qml.SpecialUnitary,
    qml.ops.Pow,
    qml.ops.Exp,
)


def refusal(name: str, cause: str) -> Exception:
    error: Exception = DeviceError(f"{name} is not supported on {NAME}: {cause}")
    return error


def refuse_noise(kind: type) -> None:
    if issubclass(kind, qml.operation.Channel | qml.QubitDensityMatrix):
        raise refusal(kind.__name__, 'it is noise, or a mixed state; use "default.mixed"')


def is_variable(value: Any) -> bool:
    """Whether making a NumPy array of it would cut off a gradient or a trace."""
    if isinstance(value, np.ndarray | float | int):
        return False
    if is_torch(value):
        from torch._C._functorch import is_functorch_wrapped_tensor
        from torch.autograd.forward_ad import unpack_dual

        is_traced = value.requires_grad or is_functorch_wrapped_tensor(value)
        return bool(is_traced or unpack_dual(value).tangent is not None)  # type: ignore[no-untyped-call]
    return type(value).__name__ == "ArrayBox" or bool(qml.math.is_abstract(value))


def is_complex(value: Any) -> bool:
    return "complex" in str(getattr(value, "dtype", type(value)))


def needs_single_rows(tape: Any) -> bool:
    """Whether a batch is in an operation that has no exact decomposition for one."""
    for operation in tape.operations:
        if type(operation) in _NAMES or type(operation) in _ROTATIONS:
            continue
        while isinstance(operation, qml.ops.Controlled | qml.ops.Adjoint):
            operation = operation.base
        if isinstance(operation, qml.ops.Evolution):
            continue
        is_sampled_state = tape.shots and isinstance(operation, qml.StatePrep)
        needs_rows = (
            isinstance(operation, _WITHOUT_BATCHES) and _time_of_pauli_evolution(operation) is None
        )
        if is_sampled_state:
            needs_rows = is_complex(operation.data[0])
        if needs_rows and operation.batch_size is not None:
            return True
    return False


def _labels(step: Any) -> Any:
    """A controlled gate's `wires` are joined anew each time, which is slow."""
    if type(step) in (qml.CNOT, qml.CZ):
        settings = step.hyperparameters
        return settings["control_wires"].labels + settings["base"].wires.labels
    return step.wires.labels


def used_wires(tape: Any) -> list[Any]:
    """`tape.wires`, but faster."""
    steps = tape.operations + tape.measurements
    return list(dict.fromkeys(itertools.chain.from_iterable(map(_labels, steps))))


def wire_order(tape: Any) -> list[Any]:
    """That of `default.qubit`: by number if they count from 0, and else by first use."""
    wires = used_wires(tape)
    numbers = list(range(len(wires)))
    if wires == numbers or set(wires) != set(numbers):
        return wires
    used = {wire for operation in tape.operations for wire in operation.wires}
    return numbers if used == set(range(len(used))) else wires


class Split:
    """A circuit's structure and values.

    Attributes:
        features: The batched parameters, each with the batch as its first axis.
        weights: The other parameters.
        amplitudes: The real values that the state starts from, as rows, if they are no constant.
        rows: The size of the batch, if there is one.
        selected: For each qubit after the wires' own, the value at which the state is to be read.
        is_postselected: Whether that state is then to be normalised.
    """

    def __init__(self, operations: list[Any], wires: list[Any]) -> None:
        self.places = {wire: at for at, wire in enumerate(wires)}
        self.features: list[Any] = []
        self.weights: list[Any] = []
        self.amplitudes: Any = None
        self.rows: int | None = None
        self.selected: list[int] = []
        self.is_postselected = False
        self._nodes: list[Node] = []
        self._first_order_only: str | None = None
        if operations and isinstance(operations[0], qml.StatePrep):
            self._start(operations[0])
            operations = operations[1:]
        for operation in operations:
            self._add(operation)
        qubits = max(1, len(wires) + len(self.selected))
        self.structure = Structure(qubits, tuple(self._nodes), self._first_order_only)

    def _qubits(self, wires: Any) -> tuple[int, ...]:
        try:
            return tuple([self.places[wire] for wire in wires])
        except KeyError as error:
            raise refusal(f"the work wire {error}", "apply qml.Identity to it first") from None

    def _ancilla(self, value: int) -> int:
        self.selected.append(value)
        return len(self.places) + len(self.selected) - 1

    def _count_rows(self, rows: int) -> None:
        if self.rows not in (None, rows):
            raise ValueError(f"the operations have batches of {self.rows} and of {rows}")
        self.rows = rows

    def _take(self, value: Any, axes: int = 0) -> bool:
        """Keeps a parameter, and says whether it is batched."""
        extra = getattr(value, "ndim", 0) - axes
        if extra == 0:
            self.weights.append(value)
            return False
        if extra != 1:
            raise ValueError(f"a parameter has the shape {value.shape}, not {axes} axes or a batch")
        self._count_rows(value.shape[0])
        self.features.append(value)
        return True

    def _start(self, operation: Any) -> None:
        state = operation.data[0]
        qubits = self._qubits(operation.wires)[::-1]
        if hasattr(state, "toarray"):
            state = state.toarray()[0] if operation.batch_size is None else state.toarray()
        if state.ndim == 2:
            self._count_rows(state.shape[0])
        elif is_complex(state) and not is_variable(state):
            self._nodes.append(("state", _bytes(state), qubits))
            return
        self.amplitudes = state.reshape((-1, state.shape[-1]))
        if not is_complex(state):
            self._nodes.append(("start", qubits))
            return
        # Rows are real. One more qubit tells the two parts apart, and then adds them up.
        parts = [qml.math.real(self.amplitudes), qml.math.imag(self.amplitudes)]
        self.amplitudes = qml.math.concatenate(parts, axis=1)
        ancilla = (self._ancilla(0),)
        self._nodes.append(("start", qubits + ancilla))
        self._nodes += [("gate", name, ancilla, ()) for name in "sh"]

    def _add(self, operation: Any) -> None:
        kind = type(operation)
        if name := _NAMES.get(kind):
            batched = tuple(map(self._take, operation.data))
            self._nodes.append(("gate", name, self._qubits(_labels(operation)), batched))
        elif kind in _ROTATIONS:
            batched = tuple(map(self._take, operation.data))
            word = operation.hyperparameters["pauli_word"] if kind is qml.PauliRot else None
            self._nodes.append(("rotation", kind, self._qubits(operation.wires), batched, word))
        elif kind in _TEMPLATES and _has_plain_settings(operation):
            value = operation.data[0]
            axes = _TEMPLATES[kind]
            parameter = self._take(value, axes), tuple(value.shape[-axes:])
            settings = tuple(operation.hyperparameters.items())
            self._nodes.append(
                ("template", kind, self._qubits(operation.wires), parameter, settings)
            )
        elif kind in _BETTER_DECOMPOSED:
            self._nodes.append(("parts", kind, self._qubits(operation.wires)))
        elif kind is qml.DiagonalQubitUnitary and (angles := _parity_angles(operation)) is not None:
            self._take(angles, 1)
            self._nodes.append(("diagonal", self._qubits(operation.wires)[::-1]))
        elif kind not in _WITHOUT_EFFECT:
            self._add_other(operation)

    def _add_other(self, operation: Any) -> None:
        refuse_noise(type(operation))
        if isinstance(operation, qml.ops.Controlled):
            values = map(bool, operation.control_values)
            controls = zip(self._qubits(operation.control_wires), values, strict=True)
            self._add_block(operation.base, tuple(controls), 1)
        elif isinstance(operation, qml.ops.Adjoint):
            self._add_block(operation.base, (), -1)
        elif operation.name == "TmpPauliRot":
            # A turn by zero, which carries only the first derivative of a `SpecialUnitary`.
            self._first_order_only = "SpecialUnitary"
            word = operation.hyperparameters["pauli_word"]
            batched = (self._take(operation.data[0]),)
            qubits = self._qubits(operation.wires)
            self._nodes.append(("rotation", qml.PauliRot, qubits, batched, word))
        elif isinstance(operation, qml.Projector):
            self._postselect(operation)
        elif (time := _time_of_pauli_evolution(operation)) is not None:
            self._evolve(operation, time)
        elif isinstance(operation, qml.ops.Exp) and _has_variables(operation.base):
            self._evolve_by_variables(operation)
        elif (matrix := _constant_matrix(operation)) is not None:
            qubits = self._qubits(operation.wires)[::-1]
            self._nodes.append(("matrix", operation.name, _bytes(matrix), qubits))
        elif isinstance(operation, qml.QubitUnitary) and is_variable(operation.data[0]):
            self._add_parts(_without_gradient(operation))
        elif isinstance(operation, qml.ops.Pow) and isinstance(operation.z, int):
            for _ in range(abs(operation.z)):
                self._add_block(operation.base, (), 1 if operation.z > 0 else -1)
        elif operation.has_decomposition:
            self._add_parts(operation)
        elif _has_constant_generator(operation):
            self._generate(operation)
        else:
            raise refusal(
                operation.name,
                "it has no decomposition into gates, and is no constant matrix on up to "
                f"{MAX_MATRIX_QUBITS} wires",
            )

    def _add_block(self, base: Any, controls: Iterable[tuple[int, bool]], power: int) -> None:
        first = len(self._nodes)
        ancillas = len(self.selected)
        self._add(base)
        if len(self.selected) > ancillas:
            raise refusal("a controlled or inverted Projector", "it is not unitary")
        self._nodes[first:] = [("block", tuple(self._nodes[first:]), controls, power)]

    def _postselect(self, projector: Any) -> None:
        """A copy of each bit keeps it to the end, whatever later gates do."""
        bits = projector.data[0]
        if len(bits) != len(projector.wires) or is_variable(bits):
            raise refusal("Projector", "as an operation, it takes only constant bits")
        self.is_postselected = True
        for qubit, bit in zip(self._qubits(projector.wires), bits, strict=True):
            self._nodes.append(("gate", "cx", (qubit, self._ancilla(int(bit))), ()))

    def _add_parts(self, operation: Any) -> None:
        with qml.QueuingManager.stop_recording():
            parts = operation.decomposition()
            # Its decomposition ends in a detached copy of itself, which may still be traced.
            if isinstance(operation, qml.SpecialUnitary):
                parts[-1] = qml.QubitUnitary(parts[-1].matrix(), operation.wires)
        for part in parts:
            self._add(part)

    def _terms(self, operation: Any) -> list[tuple[str, list[int], Any]]:
        """The letters, qubits and coefficient of each Pauli string in the exponent."""
        return [
            ("".join(word.values()), [self.places[wire] for wire in word], size)
            for word, size in (operation.base.pauli_rep or {}).items()
        ]

    def _evolve(self, operation: Any, time: Any) -> None:
        terms = [(word, on, complex(size).real) for word, on, size in self._terms(operation)]
        self._add_gates(operation, evolution(operation.name, terms, time))

    def _evolve_by_variables(self, operation: Any) -> None:
        """PennyLane's decomposition drops a term whose coefficient is 0, and so its gradient."""
        terms = self._terms(operation)
        if not terms or not commute(terms):
            raise refusal(
                operation.name,
                "its operator has trainable or traced parameters, and is no sum of commuting Pauli "
                "strings; for a product formula, use qml.TrotterProduct",
            )
        terms = [(word, on, _rate(operation.coeff * size)) for word, on, size in terms]
        self._add_gates(operation, evolution(operation.name, terms, 1.0))

    def _generate(self, operation: Any) -> None:
        """exp(i parameter generator), in the generator's eigenbasis."""
        with qml.QueuingManager.stop_recording():
            # An evolution's own `generator` fails for a batch.
            is_evolution = isinstance(operation, qml.ops.Evolution)
            generator = -operation.base if is_evolution else operation.generator()
            matrix = np.asarray(qml.matrix(generator, operation.wires), complex)
        qubits = self._qubits(operation.wires)[::-1]
        time = -operation.data[0]
        self._add_gates(operation, matrix_evolution(operation.name, matrix, time, qubits))

    def _add_gates(self, operation: Any, gates: list[Gate]) -> None:
        for name, arguments, qubits in gates:
            if name == "unitary":
                self._nodes.append(("matrix", operation.name, _bytes(arguments[0]), tuple(qubits)))
                continue
            batched = (self._take(arguments[0]),)
            if name == "pauli_rotation":
                self._nodes.append(("rotation", qml.PauliRot, tuple(qubits), batched, arguments[1]))
            else:
                self._nodes.append(("gate", name, tuple(qubits), batched))


def _parity_angles(diagonal: Any) -> Any:
    """Those of `_Builder._parity_phase`. None unless it is wide, constant and unitary."""
    qubits = len(diagonal.wires)
    entries = diagonal.data[0]
    if qubits <= _MOST_QUBITS_OF_DENSE_DIAGONAL or is_variable(entries) or np.ndim(entries) != 1:
        return None
    entries = np.asarray(qml.math.to_numpy(entries), complex)
    if not np.allclose(abs(entries), 1, rtol=0, atol=_MODULUS_TOLERANCE):
        return None
    phases = walsh(np.angle(entries))
    return np.concatenate([phases[:1], -2 * phases[1:]])


def _has_plain_settings(template: Any) -> bool:
    settings = template.hyperparameters
    return all(settings[name] in _PLAIN_SETTINGS[name] for name in settings.keys() - {"ranges"})


def _time_of_pauli_evolution(operation: Any) -> Any:
    """The t if it is exp(-i t H), for a constant sum H of Pauli strings, and else None."""
    if not isinstance(operation, qml.ops.Exp) or operation.base.pauli_rep is None:
        return None
    if not all(map(is_real_constant, operation.base.pauli_rep.values())):
        return None
    if isinstance(operation, qml.ops.Evolution):
        return operation.param
    factor = operation.coeff
    if qml.math.is_abstract(factor) or not qml.math.all(qml.math.real(factor) == 0):
        return None
    return -qml.math.imag(factor)


def _rate(exponent: Any) -> Any:
    """The t of an exponent -i t."""
    is_imaginary = is_complex(exponent) and (
        qml.math.is_abstract(exponent) or qml.math.allclose(qml.math.real(exponent), 0)
    )
    if not is_imaginary:
        raise refusal("Exp", "its exponent is not imaginary, so it is not unitary")
    return -qml.math.imag(exponent)


def _has_variables(operation: Any) -> bool:
    """`data` would miss some, such as the coefficients in `qml.evolve`'s operator."""
    return any(map(is_variable, [*operation.data, *qml.pytrees.flatten(operation)[0]]))


def _has_constant_generator(operation: Any) -> bool:
    if len(operation.wires) > MAX_MATRIX_QUBITS:
        return False
    if isinstance(operation, qml.ops.SymbolicOp):
        return isinstance(operation, qml.ops.Evolution) and not _has_variables(operation.base)
    return operation.has_generator and not _has_variables(operation.generator())


def _without_gradient(unitary: Any) -> Any:
    """The angles of a matrix's decomposition are singular at points such as the identity."""

    def refuse(*_: Any) -> NoReturn:
        raise refusal(f"a gradient or torch.vmap by {unitary.name}'s matrix", "write it as gates")

    if qml.math.get_interface(unitary.data[0]) != "jax":
        refuse()
    import jax

    held = jax.custom_jvp(lambda matrix: matrix)
    held.defjvp(refuse)
    with qml.QueuingManager.stop_recording():
        return qml.QubitUnitary(held(unitary.data[0]), unitary.wires)


def is_real_constant(value: Any) -> bool:
    if type(value) is float:
        return True
    if is_variable(value) or math.prod(getattr(value, "shape", ())) != 1:
        return False
    return not complex(value).imag


def _constant_matrix(operation: Any) -> Any:
    """`default.qubit` prefers a matrix to a decomposition, which may be off by a phase."""
    is_constant = (
        (operation.has_matrix or operation.has_sparse_matrix)
        and len(operation.wires) <= MAX_MATRIX_QUBITS
        and not isinstance(operation, (qml.ops.Prod, *_BETTER_DECOMPOSED))
        and not _has_variables(operation)
        and operation.batch_size is None
    )
    if not is_constant:
        return None
    matrix = operation.matrix() if operation.has_matrix else operation.sparse_matrix()
    # A user's own operation may keep a variable among its hyperparameters.
    return None if is_variable(matrix) else matrix


def _bytes(values: Any) -> bytes:
    dense = values.toarray() if hasattr(values, "toarray") else qml.math.to_numpy(values)
    return np.asarray(dense, complex).tobytes()
