"""From the steps of an import to a circuit's start and gates."""

from collections.abc import Sequence

import numpy as np

from ketflow import _native
from ketflow._arrays import NDArray, capsule_to_read
from ketflow._encodings import native_encoding
from ketflow._rewrites import constant_state, controlled, inverse, real_state
from ketflow._steps import (
    MAX_COMPUTED_STATE_QUBITS,
    Block,
    Gate,
    Preparation,
    Step,
    check_matrix_size,
    refusal,
)


def assemble(circuit: _native.Circuit, steps: Sequence[Step]) -> None:
    """Add the steps to an empty circuit."""
    flat = _Flat()
    flat.extend(Block(steps), None, [], False)
    gates = _start(circuit, flat.preparations) + flat.gates
    measured: set[int] = set()
    for name, arguments, qubits in gates:
        if name == "measure":
            measured.update(qubits)
        elif measured and not measured.isdisjoint(qubits):
            raise refusal("measure", f"it is not at the end, since {name} follows it on its qubit")
        elif name == "unitary":
            _add_unitary(circuit, arguments[0], arguments[1], qubits)
        elif name == "pauli_rotation":
            factors = map("{}{}".format, arguments[1], qubits)
            circuit.add_pauli_rotation(arguments[0], " ".join(factors))
        else:
            circuit.add(name, arguments, qubits)


def _add_unitary(
    circuit: _native.Circuit, matrix: NDArray, name: str, qubits: Sequence[int]
) -> None:
    controls = len(qubits) - (len(matrix).bit_length() - 1)
    try:
        circuit.add_unitary(capsule_to_read(matrix), qubits[controls:], qubits[:controls])
    except ValueError as error:
        raise refusal(name, str(error).replace("unitary", "it", 1)) from None


class _Flat:
    """Gates without blocks, and apart from them the states of qubits that no earlier gate uses."""

    def __init__(self) -> None:
        self.gates: list[Gate] = []
        self.preparations: list[tuple[Preparation, Sequence[int]]] = []
        self._used: set[int] = set()
        self._counted = 0

    def extend(
        self, block: Block, places: Sequence[int] | None, controls: list[int], inverted: bool
    ) -> None:
        flips: list[Gate] = []
        for qubit, value in block.controls.items():
            control = qubit if places is None else places[qubit]
            controls = [*controls, control]
            if not value:
                flips.append(("x", [], [control]))
        if block.qubits is not None:
            places = _placed(block.qubits, places)
        inverted ^= block.power < 0
        self.gates += flips
        for _ in range(abs(block.power)):
            for step in reversed(block.steps) if inverted else block.steps:
                if isinstance(step, Block):
                    self.extend(step, places, controls, inverted)
                elif step[0] == "prepare":
                    self._prepare(step, places, controls, inverted)
                elif controls or inverted:
                    gate = step[0], step[1], _placed(step[2], places)
                    self._add_modified(gate, controls, inverted)
                elif places is None:
                    self.gates.append(step)
                else:
                    self.gates.append((step[0], step[1], _placed(step[2], places)))
        self.gates += flips

    def _add_modified(self, gate: Gate, controls: list[int], inverted: bool) -> None:
        if gate[0] == "measure":
            raise refusal("measure", "it is controlled or inverted")
        self.gates += controlled(inverse(gate) if inverted else gate, controls)

    def _prepare(
        self, step: Gate, places: Sequence[int] | None, controls: list[int], inverted: bool
    ) -> None:
        (preparation,) = step[1]
        qubits = _placed(step[2], places)
        for _, _, used in self.gates[self._counted :]:
            self._used.update(used)
        self._counted = len(self.gates)
        if not controls and not inverted and self._used.isdisjoint(qubits):
            self.preparations.append((preparation, qubits))
            self._used.update(qubits)
        elif preparation.as_gates is not None:
            self.extend(Block([preparation.as_gates()]), places, controls, inverted)
        else:
            raise refusal(
                preparation.name,
                "it has to come before every other gate on its qubits, with no control or inverse",
            )


def _placed(qubits: Sequence[int], places: Sequence[int] | None) -> Sequence[int]:
    return qubits if places is None else [places[qubit] for qubit in qubits]


def _start(
    circuit: _native.Circuit, preparations: list[tuple[Preparation, Sequence[int]]]
) -> list[Gate]:
    """Make the row's state, or else the widest constant one, the start. Gives the others' gates."""
    preparations.sort(key=lambda pair: (pair[0].start is None, -len(pair[1])))
    gates: list[Gate] = []
    has_start = False
    for preparation, qubits in preparations:
        name, amplitudes = preparation.name, preparation.amplitudes
        if preparation.start is not None and not has_start:
            encoding, width = preparation.start
            circuit.start_on(native_encoding(encoding), width, qubits)
            has_start = True
        elif amplitudes is None:
            raise refusal(
                name,
                "it has to take the row's first values as they are, and be the only one that "
                f"does, or else real amplitudes on up to {MAX_COMPUTED_STATE_QUBITS} qubits",
            )
        elif amplitudes.dtype == object:
            gates += real_state(amplitudes, qubits)
        elif not abs((norm := np.linalg.norm(amplitudes)) - 1) <= 1e-6:
            raise refusal(name, f"its norm is {norm}, not 1")
        # One qubit's state stays a gate, so that a product state is still seen to be one.
        elif len(qubits) > 1 and not has_start:
            circuit.start_from(capsule_to_read(amplitudes), qubits)
            has_start = True
        else:
            check_matrix_size(f"{name}, as a second start,", len(qubits))
            gates.append(constant_state(name, amplitudes, qubits))
    return gates
