"""Random circuits, each as a `kf.Circuit` and as a PennyLane function that torch differentiates."""

import numpy as np
import pennylane as qml
import torch

import ketflow as kf

# A method of `kf.Circuit`, PennyLane's gate, and their numbers of angles and of qubits.
GATES = [
    ("h", qml.Hadamard, 0, 1),
    ("rx", qml.RX, 1, 1),
    ("ry", qml.RY, 1, 1),
    ("rz", qml.RZ, 1, 1),
    ("u", qml.U3, 3, 1),
    ("cx", qml.CNOT, 0, 2),
    ("cry", qml.CRY, 1, 2),
    ("cp", qml.ControlledPhaseShift, 1, 2),
    ("rxx", qml.IsingXX, 1, 2),
    ("rzz", qml.IsingZZ, 1, 2),
]
ANGLES = [lambda x, w: x, lambda x, w: w, lambda x, w: w * x + 0.3, lambda x, w: x**2 - w]
FEATURES, WEIGHTS = 3, (2, 2)


class Pair:
    def __init__(self, seed, qubits=3, product=False):
        rng = np.random.default_rng(seed)
        choices = [gate for gate in GATES if gate[3] <= (1 if product else qubits)]
        gates = [(GATES[4], [qubit]) for qubit in range(qubits)]
        for choice in rng.integers(len(choices), size=4 * qubits):
            gates.append((choices[choice], rng.permutation(qubits)[: choices[choice][3]].tolist()))
        sizes = [len(ANGLES), FEATURES, *WEIGHTS]
        self.steps = [(gate, on, rng.integers(sizes, size=(gate[2], 4))) for gate, on in gates]
        self.qubits = qubits
        self.circuit = kf.Circuit(qubits, features=FEATURES, weights=WEIGHTS, order="big")
        x, w = self.circuit.features, self.circuit.weights
        for gate, on, angles in self.steps:
            getattr(self.circuit, gate[0])(
                *(ANGLES[a](x[k], w[i, j]) for a, k, i, j in angles), *on
            )

    def pennylane(self, rows, weights, measure):
        @qml.qnode(qml.device("default.qubit", wires=self.qubits), interface="torch")
        def run(x, w):
            for gate, on, angles in self.steps:
                gate[1](*(ANGLES[a](x[k], w[i, j]) for a, k, i, j in angles), wires=on)
            return measure()

        results = [run(row, weights) for row in rows]
        return torch.stack([r if torch.is_tensor(r) else torch.stack(r) for r in results])


def rand(*shape, dtype=torch.float64):
    return torch.rand(*shape, dtype=dtype).requires_grad_()


def assert_same_with_gradients(got, want, inputs, tolerance=1e-11):
    torch.testing.assert_close(got, want, rtol=0, atol=tolerance)
    upstream = torch.randn_like(want)
    gradients = (torch.autograd.grad(results, inputs, upstream) for results in (got, want))
    torch.testing.assert_close(*gradients, rtol=0, atol=10 * tolerance)
