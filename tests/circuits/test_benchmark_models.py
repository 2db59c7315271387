"""The circuit of each quantum model in Xanadu's qml-benchmarks imports, and matches PennyLane.

The models are those of github.com/XanaduAI/qml-benchmarks. Their two Boltzmann machines have no
circuit: they work out a Gibbs state, which is mixed, as a matrix.
"""

import numpy as np
import pennylane as qml
import pytest
from frameworks import check_pennylane, random_values

WIRES = range(4)


def ring():
    for wire in WIRES:
        qml.CNOT([wire, (wire + 1) % 4])


def circuit_centric(x, w):
    unit = x / np.linalg.norm(x)
    qml.AmplitudeEmbedding(np.kron(unit, unit), WIRES)
    qml.StronglyEntanglingLayers(w, WIRES)


def data_reuploading(x, w):
    """Three features a qubit. Each layer has their scales and a rotation of its own."""
    triples = x.reshape(4, 3)
    for layer, (scales, turns) in enumerate(w[:-1]):
        for wire in WIRES:
            qml.Rot(*(triples[wire] * scales[wire]), wire)
            qml.Rot(*turns[wire], wire)
        for wire in range(layer % 2, 3, 2):
            qml.CZ([wire, wire + 1])
    for wire, angles in enumerate(triples * w[-1, 0] + w[-1, 1]):
        qml.Rot(*angles, wire)


def dressed(x, w, entangle=ring):
    """The first four rows of the weights are the classical layer before the circuit."""
    for wire, angle in enumerate(np.tanh(w[:4] @ x) * np.pi / 2):
        qml.Hadamard(wire)
        qml.RY(angle, wire)
    for angles in w[4:]:
        qml.AngleEmbedding(angles, WIRES, rotation="Y")
        entangle()


def dressed_separable(x, w):
    dressed(x, w, entangle=lambda: None)


def iqp_kernel(pair):
    qml.IQPEmbedding(pair[0], WIRES, n_repeats=2)
    qml.adjoint(qml.IQPEmbedding(pair[1], WIRES, n_repeats=2))


def iqp_variational(x, w):
    qml.IQPEmbedding(x, WIRES)
    qml.StronglyEntanglingLayers(w, WIRES, imprimitive=qml.CZ)


def projected_kernel(x):
    for wire, angles in enumerate(random_values((4, 3)) * 6):
        qml.Rot(*angles, wire)
    for _ in range(5):
        for wire, value in enumerate(x):
            for coupling in (qml.IsingXX, qml.IsingYY, qml.IsingZZ):
                coupling(value / 5, [wire, wire + 1])


def kitchen_sinks(x):
    qml.AngleEmbedding(random_values((4, 6)) @ x + random_values(4), WIRES)
    for pair in [(0, 1), (2, 3), (0, 2), (1, 3)]:
        qml.CNOT(pair)


def metric_learner(pair, w):
    qml.QAOAEmbedding(pair[0], w, WIRES)
    qml.adjoint(qml.QAOAEmbedding(pair[1], w, WIRES))


def quanvolution(patch):
    qml.AngleEmbedding(np.pi * patch.ravel(), WIRES, rotation="Y")
    qml.RandomLayers(random_values((3, 8)) * 6, WIRES)


def separable_variational(x, w):
    for wire in WIRES:
        for angles in w[wire, :-1]:
            qml.Rot(*angles, wire)
            qml.RY(x[wire], wire)
        qml.Rot(*w[wire, -1], wire)


def separable_kernel(x):
    for _ in range(3):
        qml.AngleEmbedding(x, WIRES, rotation="Y")
        qml.AngleEmbedding([np.pi / 4] * 4, WIRES)


def tree_tensor(x, w):
    qml.AmplitudeEmbedding(x, WIRES, pad_with=1 / 16)
    angles = iter(w)
    for stride in (1, 2):
        for wire in WIRES[::stride]:
            qml.RY(next(angles), wire)
        for wire in WIRES[:: 2 * stride]:
            qml.CNOT([wire + stride, wire])
    qml.RY(next(angles), 0)


def vanilla(x, w):
    for _ in range(2):
        qml.AngleEmbedding(x, WIRES)
        ring()
    qml.StronglyEntanglingLayers(w, WIRES, imprimitive=qml.CZ)


def weinet(image):
    qml.AmplitudeEmbedding(image.reshape(-1), WIRES, normalize=True, pad_with=0.0)
    qml.QubitUnitary(np.kron(np.roll(np.eye(4), 1, 1), np.roll(np.eye(4), -1, 1)), WIRES)


MODELS = [
    (circuit_centric, 4, (2, 4, 3)),
    (data_reuploading, 12, (3, 2, 4, 3)),
    (dressed, 4, (7, 4)),
    (dressed_separable, 4, (7, 4)),
    (iqp_kernel, (2, 4), None),
    (iqp_variational, 4, (3, 4, 3)),
    (projected_kernel, 3, None),
    (kitchen_sinks, 6, None),
    (metric_learner, (2, 3), (3, 8)),
    (quanvolution, (2, 2), None),
    (separable_variational, 4, (4, 3, 3)),
    (separable_kernel, 4, None),
    (tree_tensor, 11, 7),
    (vanilla, 4, (3, 4, 3)),
    (weinet, (4, 4), None),
]


@pytest.mark.parametrize(
    ("model", "features", "weights"), MODELS, ids=[model.__name__ for model, *_ in MODELS]
)
def test_model(model, features, weights):
    check_pennylane(model, 4, features, weights)
