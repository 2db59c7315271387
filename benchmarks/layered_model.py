"""Five layers of `AngleEmbedding` and `StronglyEntanglingLayers`, in each simulator.

A peer takes the rows and the weights, does its set-up, and gives the call to time.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
import qulacs
from qiskit import QuantumCircuit
from qiskit_aer import AerSimulator

import ketflow as kf

Job = Callable[[], Any]
LAYERS = 5


def template(x: Any, weights: Any) -> None:
    wires = range(x.shape[-1])
    for layer in range(LAYERS):
        qml.AngleEmbedding(x, wires)
        qml.StronglyEntanglingLayers(weights[layer], wires)


def sample(rows: int, qubits: int) -> tuple[Any, Any, kf.Circuit]:
    random = np.random.default_rng(0)
    x = random.uniform(-np.pi, np.pi, (rows, qubits)).astype(np.float32)
    weights = random.uniform(0, 2 * np.pi, (LAYERS, 1, qubits, 3)).astype(np.float32)
    return x, weights, kf.Circuit.from_pennylane(template, features=qubits, weights=weights.shape)


def node(device: str, qubits: int, measure: Callable[[], object], **keywords: Any) -> Any:
    def circuit(x: Any, weights: Any) -> object:
        template(x, weights)
        return measure()

    narrow = {"c_dtype": np.complex64} if device == "lightning.qubit" else {}
    return qml.QNode(circuit, qml.device(device, wires=qubits, **narrow), **keywords)


def jitted_states(x: Any, weights: Any) -> Job:
    states = jax.jit(node("default.qubit", x.shape[1], qml.state, interface="jax"))
    arguments = jnp.asarray(x), jnp.asarray(weights)
    return lambda: states(*arguments).block_until_ready()


def lightning_states(x: Any, weights: Any) -> Job:
    states = node("lightning.qubit", x.shape[1], qml.state, diff_method=None)
    return lambda: states(x, weights)


def _rot(angles: Any) -> Any:
    return qml.Rot.compute_matrix(*angles.astype(float))


def _ring(qubits: int) -> list[tuple[int, int]]:
    """The CNOTs of a layer, with wire 0 as the highest bit."""
    return [(qubits - 1 - wire, qubits - 1 - (wire + 1) % qubits) for wire in range(qubits)]


def qulacs_states(x: Any, weights: Any) -> Job:
    """One circuit whose angles are set for each row. Qulacs has only complex128."""
    qubits = x.shape[1]
    circuit, state = qulacs.ParametricQuantumCircuit(qubits), qulacs.QuantumState(qubits)
    for layer in weights:
        for wire, angles in enumerate(layer[0]):
            circuit.add_parametric_RX_gate(qubits - 1 - wire, 0)
            circuit.add_dense_matrix_gate(qubits - 1 - wire, _rot(angles))
        for pair in _ring(qubits):
            circuit.add_CNOT_gate(*pair)

    def run() -> Any:
        states = np.empty((len(x), 2**qubits), np.complex64)
        for out, angles in zip(states, np.tile(-x, LAYERS).tolist(), strict=True):
            for position, angle in enumerate(angles):
                circuit.set_parameter(position, angle)
            state.set_zero_state()
            circuit.update_quantum_state(state)
            out[:] = state.get_vector()
        return states

    return run


def _folded(row: Any, layer: Any) -> list[tuple[int, Any]]:
    """Each qubit's gates of one layer, as one matrix."""
    return [
        (len(row) - 1 - wire, _rot(angles) @ qml.RX.compute_matrix(float(row[wire])))
        for wire, angles in enumerate(layer[0])
    ]


def fused_qulacs_states(x: Any, weights: Any) -> Job:
    """For one row, whose gates are fused before the clock starts."""
    qubits = x.shape[1]
    circuit, state = qulacs.QuantumCircuit(qubits), qulacs.QuantumState(qubits)
    for layer in weights:
        for qubit, matrix in _folded(x[0], layer):
            circuit.add_dense_matrix_gate(qubit, matrix)
        for pair in _ring(qubits):
            circuit.add_CNOT_gate(*pair)
    qulacs.circuit.QuantumCircuitOptimizer().optimize(circuit, 2)

    def run() -> Any:
        state.set_zero_state()
        circuit.update_quantum_state(state)
        return state.get_vector()

    return run


def aer_states(x: Any, weights: Any) -> Job:
    """For one row. Aer fuses its gates further."""
    circuit = QuantumCircuit(x.shape[1])
    for layer in weights:
        for qubit, matrix in _folded(x[0], layer):
            circuit.unitary(matrix, qubit)
        for pair in _ring(x.shape[1]):
            circuit.cx(*pair)
    circuit.save_statevector()
    simulator = AerSimulator(method="statevector", precision="single")
    return lambda: np.asarray(simulator.run(circuit, shots=1).result().get_statevector())
