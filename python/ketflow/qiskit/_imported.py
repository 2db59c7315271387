"""A Qiskit circuit without its idle qubits, of which a transpiled one has many."""

from collections.abc import Collection, Iterable
from typing import Any

from qiskit.circuit import Barrier, Delay, Measure, QuantumCircuit
from qiskit.primitives.containers import ObservablesArray
from qiskit.quantum_info import SparseObservable

from ketflow._circuit import Circuit
from ketflow._observables import qiskit_terms, text_of


class Imported:
    """`circuit` has only the qubits that gates act on, and `places` has their numbers in it."""

    def __init__(self, source: Any, features: Iterable[Any], weights: Iterable[Any] = ()) -> None:
        touched = {qubit for step in source.data if _is_gate(step) for qubit in step.qubits}
        active = [at for at, qubit in enumerate(source.qubits) if qubit in touched] or [0]
        self._width = source.num_qubits
        self.places = {qubit: place for place, qubit in enumerate(active)}
        if len(active) < self._width:
            source = _only_on([source.qubits[at] for at in active], source)
        self.circuit = Circuit.from_qiskit(source, features, weights)

    def observable(self, observable: Any) -> str:
        """The same on the active qubits. On an idle one, Z is 1, and X and Y are 0."""
        sparse = observable
        if not isinstance(sparse, SparseObservable):
            sparse = ObservablesArray.coerce_observable(observable)
        if sparse.num_qubits != self._width:
            raise ValueError(
                f"an observable has {sparse.num_qubits} qubits, and the circuit has {self._width}; "
                "for a transpiled circuit, use observable.apply_layout(circuit.layout)"
            )
        terms = []
        for size, letters in qiskit_terms(sparse):
            active = {self.places[at]: letters[at] for at in letters if at in self.places}
            if all(letters[at] == "Z" for at in letters.keys() - self.places.keys()):
                terms.append((size, active))
        return text_of(terms)

    def to_read(self, qubits: Collection[int | None]) -> list[int]:
        """The places of those that are active. The engine reads at least one qubit."""
        return [place for qubit, place in self.places.items() if qubit in qubits] or [0]

    def positions(self, qubits: list[int | None], read: list[int]) -> dict[int, int]:
        """For each of the qubits that can be 1, by its index, its bit in an outcome of `read`."""
        return {
            at: read.index(self.places[qubit])
            for at, qubit in enumerate(qubits)
            if qubit is not None and qubit in self.places
        }


def measured_qubits(source: Any) -> dict[Any, int]:
    """The qubit whose outcome each classical bit ends up with."""
    qubits = {}
    for step in source.data:
        if not step.clbits:
            continue
        if not isinstance(step.operation, Measure):
            raise ValueError(f"{step.name} has classical bits; decompose it first")
        qubits[step.clbits[0]] = source.find_bit(step.qubits[0]).index
    return qubits


def _is_gate(step: Any) -> bool:
    return step.is_standard_gate() or not isinstance(step.operation, Barrier | Delay | Measure)


def _only_on(qubits: list[Any], source: Any) -> Any:
    circuit = QuantumCircuit(qubits, source.clbits, *source.cregs, global_phase=source.global_phase)
    kept = set(qubits)
    for step in source.data:
        if kept.issuperset(step.qubits):
            circuit.append(step, copy=False)
    return circuit
