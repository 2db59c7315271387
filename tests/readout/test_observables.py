import copy
import pickle

import numpy as np
import pennylane as qml
import pytest
import torch
from qiskit.circuit import Parameter
from qiskit.circuit.library import zz_feature_map
from qiskit.quantum_info import (
    Pauli,
    SparseObservable,
    SparsePauliOp,
    Statevector,
    random_hermitian,
)

import ketflow as kf

X = np.random.default_rng(0).random((3, 4)) * 3


def means(observables):
    return kf.expect(X, "pennylane-iqp:n_repeats=2", observables)


@pytest.mark.parametrize(
    ("text", "coefficients"),
    [
        ("0.5 X0 Y3 - Z1", [0.5, -1, 0]),
        ("-X0Y3+2.5e-1*Z1 + 3", [-1, 0.25, 3]),
        (" x0 y3 + -1E+1 z1 I2 - .5 I0", [1, -10, -0.5]),
        ("Z1 - -Z1", [0, 2, 0]),
        ("0", [0, 0, 0]),
    ],
)
def test_text(text, coefficients):
    want = np.c_[means(["X0 Y3", "Z1"]), np.ones(3)] @ coefficients
    assert np.allclose(means(text)[:, 0], want, 0, 1e-14)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "ZZ",
        "IZ0",
        "I",
        "Z0 +",
        "2 *",
        "1j Z0",
        "nan Z0",
        "1e999 Z0",
        "1.2.3",
        "Z0 2",
        "Z-1",
        "é0",
    ],
)
def test_bad_text(text):
    with pytest.raises(ValueError, match="is no observable"):
        means(text)


def test_qiskit():
    observables = [
        SparsePauliOp(["XIZY", "IIIZ", "IIII"], [1 / 3, -2, 0.1]),
        SparsePauliOp(["IXYI", "IXYI"], [1 + 1j, 1 - 1j]),
        Pauli("-ZIXI"),
        SparsePauliOp.from_operator(random_hermitian(16, seed=1)),
    ]
    states = [Statevector(zz_feature_map(4).assign_parameters(row)) for row in X]
    want = np.real([[state.expectation_value(o) for o in observables] for state in states])
    assert np.allclose(kf.expect(X, "qiskit-zz", observables), want, 0, 1e-11)
    assert np.allclose(kf.expect(X, "qiskit-zz", observables[0]), want[:, :1], 0, 1e-11)


def test_pennylane():
    hermitian = qml.Hermitian(random_hermitian(8, seed=2).data, [3, 0, 2])
    observables = [
        qml.X(0) @ qml.Y(3) / 3 - qml.Z(1) + 2 * qml.I(0),
        qml.Hamiltonian([0.2, -0.7], [qml.Y(2), qml.Z(0) @ qml.X(1)]),
        hermitian,
        0.5 * hermitian @ qml.Y(1) + qml.Hadamard(2),
        qml.Projector([1, 0, 0], [2, 0, 1]),
        qml.Projector(np.array([0.5, 0.5j, 0.1, 0.7]), [3, 1]),
    ]

    @qml.qnode(qml.device("default.qubit"))
    def reference(x):
        qml.IQPEmbedding(x, range(4), n_repeats=2)
        return [qml.expval(observable) for observable in observables]

    want = np.array([reference(row) for row in X])
    assert np.allclose(means(observables), want, 0, 1e-11)
    assert np.allclose(means(observables[0]), want[:, :1], 0, 1e-11)
    assert np.allclose(means(observables[0].pauli_rep), want[:, :1], 0, 1e-11)


@pytest.mark.parametrize(
    ("observable", "cause"),
    [
        (SparsePauliOp("IIXY", 1j), "not Hermitian"),
        (Pauli("iIIIX"), "not Hermitian"),
        (qml.X(0) @ qml.Y(0), "not Hermitian"),
        (qml.S(0), "not Hermitian"),
        (qml.Hermitian([[0, 1], [0, 0]], 0), "Hermitian"),
        (np.nan * qml.Z(0), "not finite"),
        (qml.Z("a"), "wire 'a'"),
        (qml.s_prod(torch.tensor(2.0, requires_grad=True), qml.Z(0)), "requires gradients"),
        (qml.Projector([0] * 30, range(30)), "limit"),
        ("Z4", "qubit 4"),
        ("Z1 X1", "qubit 1 twice"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_observables_are_named(observable, cause):
    with pytest.raises(ValueError, match=f"observable 1 .*{cause}"):
        means(["Z0", observable])


def test_what_is_no_observable():
    unbound = SparsePauliOp(["Z"], np.array([Parameter("a")]))
    for observables in (3, [np.eye(2)], {"Z0", "Z1"}, unbound):
        with pytest.raises(TypeError, match="observable"):
            means(observables)


@pytest.mark.parametrize("wires", [[1, 2, 3], [2, 0, 1], ["b", 0, "a"]])
def test_an_imported_circuit_keeps_its_wires(wires):
    observables = [qml.Z(wires[0]), qml.Y(wires[1]) @ qml.Z(wires[2])]

    @qml.qnode(qml.device("default.qubit", wires=wires))
    def node(x):
        qml.AngleEmbedding(x, wires)
        return [qml.expval(observable) for observable in observables]

    x = np.array([0.3, 0.9, 1.7])
    circuit = pickle.loads(pickle.dumps(copy.copy(kf.Circuit.from_pennylane(node, 3))))
    np.testing.assert_allclose(kf.expect([x], circuit, observables)[0], node(x), atol=1e-12)
    with pytest.raises(ValueError, match=r"observable 0.*the wire 7"):
        kf.expect([x], circuit, qml.Z(7))


def test_a_wide_projector_of_qiskit_is_refused_before_it_is_expanded():
    with pytest.raises(ValueError, match="more than the limit"):
        kf.expect(np.zeros((1, 60)), "angle", SparseObservable("0" * 60))
