"""Circuits' states as Qiskit and PennyLane work them out."""

import numpy as np

import ketflow as kf

TOLERANCE = 1e-11


def random_values(shape, seed=0):
    return np.random.default_rng(seed).uniform(0.1, 0.9, shape)


def assert_close(got, want, tolerance=TOLERANCE):
    np.testing.assert_allclose(np.asarray(got), want, rtol=0, atol=tolerance)


def qiskit_states(qc, rows, parameters=None):
    from qiskit.quantum_info import Statevector

    parameters = qc.parameters if parameters is None else parameters
    bound = (
        qc.assign_parameters(dict(zip(parameters, row, strict=True)), strict=False) for row in rows
    )
    return np.array([Statevector(circuit).data for circuit in bound])


def check_qiskit(qc):
    """With one spare feature, so that a circuit without parameters has rows too."""
    from qiskit.circuit import Parameter

    features = [*qc.parameters, Parameter("spare")]
    rows = random_values((2, len(features)))
    circuit = kf.Circuit.from_qiskit(qc, features)
    assert_close(kf.encode(rows, circuit).numpy(), qiskit_states(qc, rows, features))


def pennylane_states(function, wires, rows, *weights):
    import pennylane as qml

    @qml.qnode(qml.device("default.qubit", wires=wires))
    def state(*arguments):
        for operation in qml.tape.make_qscript(function)(*arguments).operations:
            qml.apply(operation)
        return qml.state()

    return np.array([state(row, *weights) for row in rows])


def check_pennylane(function, wires, features, weights=None, rows=None):
    circuit = kf.Circuit.from_pennylane(function, features, weights, wires)
    rows = random_values((2, *circuit.features.shape)) if rows is None else rows
    given = [] if weights is None else [random_values(weights, seed=1)]
    got = kf.encode(rows, circuit, weights=given[0] if given else None)
    assert_close(got.numpy(), pennylane_states(function, wires, rows, *given))
    return circuit
