"""Imported functions against PennyLane's `default.qubit`, global phase included."""

import numpy as np
import pennylane as qml
import pytest
import scipy.sparse
from frameworks import assert_close, check_pennylane, pennylane_states, random_values
from pennylane import numpy as pnp
from scipy.stats import unitary_group

import ketflow as kf

GATES = [
    kind
    for kind in dict.fromkeys(getattr(qml.ops, name) for name in sorted(qml.ops.__all__))
    if isinstance(kind, type)
    and issubclass(kind, qml.operation.Operation)
    and not issubclass(kind, qml.operation.Channel | qml.operation.CV)
    and isinstance(kind.num_wires, int)
    and isinstance(kind.num_params, int)
    and kind.__module__.startswith(("pennylane.ops.qubit", "pennylane.ops.op_math"))
]


def generic_state(wires):
    qml.StatePrep(unitary_group.rvs(2**wires, random_state=0)[0], range(wires))


@pytest.mark.parametrize("kind", GATES, ids=lambda kind: kind.__name__)
def test_gates_alone_inverted_and_controlled(kind):
    def function(x):
        def gate(angles=x):
            return kind(*angles[: kind.num_params], wires=[2, 0, 3, 1][: kind.num_wires])

        generic_state(6)
        gate()
        gate([0.3, -7, 2])
        qml.adjoint(gate(x * 9))
        qml.ctrl(gate(), 4)
        qml.ctrl(qml.pow(gate(x + 1), -2), [5, 4], control_values=[0, 1])

    check_pennylane(function, 6, 3)


@pytest.mark.parametrize("qubits", range(1, 18))
def test_random_circuits(simd_levels, qubits):
    def function(x):
        rng = np.random.default_rng(qubits)
        for wire in range(qubits):
            qml.U3(x[wire % 4], *rng.normal(size=2), wire)
        for kind in rng.permutation([kind for kind in GATES if kind.num_wires <= qubits]):
            angles = rng.choice([*x, 1.0], kind.num_params) * rng.normal(size=kind.num_params)
            kind(*angles, wires=rng.permutation(qubits)[: kind.num_wires].tolist())
        qml.GlobalPhase(x[0])

    rows = random_values((19 if qubits < 3 else 2 if qubits < 14 else 1, 4))
    want = pennylane_states(function, qubits, rows)
    circuit = kf.Circuit.from_pennylane(function, features=4)
    for _ in simd_levels():
        assert_close(kf.encode(rows, circuit).numpy(), want)


W = [2, 0, 3, 1]
U = unitary_group.rvs(4, random_state=1)
ISING = qml.Hamiltonian([1.0, 0.5, -0.3], [qml.Z(0) @ qml.Z(2), qml.X(0), qml.Y(2)])
HEISENBERG = qml.X(0) @ qml.X(1) + 2 * qml.Y(0) @ qml.Y(1) - qml.Z(0) @ qml.Z(1) + qml.I(0)


def block(weights, wires):
    qml.CNOT(wires)
    qml.RY(weights[0], wires[0])
    qml.RX(weights[1], wires[1])


OPERATIONS = {
    "angle": lambda x: [qml.AngleEmbedding(x[:3], W, rotation=axis) for axis in "XYZ"],
    "iqp": lambda x: qml.IQPEmbedding(x[:4], W, n_repeats=2, pattern=[[0, 3], [2, 1]]),
    "qaoa": lambda x: qml.QAOAEmbedding(x[:3], x[:16].reshape(2, 8), W, local_field="X"),
    "basic": lambda x: qml.BasicEntanglerLayers(x[:8].reshape(2, 4), W, rotation=qml.RZ),
    "strong": lambda x: qml.StronglyEntanglingLayers(x.reshape(2, 4, 3), W, imprimitive=qml.CY),
    "random": lambda x: qml.RandomLayers(x.reshape(2, 12), W, seed=3),
    "two design": lambda x: qml.SimplifiedTwoDesign(x[:4], x[:12].reshape(2, 3, 2), W),
    "conserving 1": lambda x: qml.ParticleConservingU1(x[:12].reshape(2, 3, 2), W, [1, 1, 0, 0]),
    "conserving 2": lambda x: qml.ParticleConservingU2(x[:14].reshape(2, 7), W, [1, 0, 1, 0]),
    "fabric": lambda x: qml.GateFabric(x[:4].reshape(2, 1, 2), W, [1, 1, 0, 0], include_pi=True),
    "arbitrary unitary": lambda x: qml.ArbitraryUnitary(x[:15], [3, 1]),
    "arbitrary state": lambda x: qml.ArbitraryStatePreparation(x[:6], [3, 1]),
    "mps": lambda x: qml.MPS(W, 2, block, 2, x[:6].reshape(3, 2)),
    "ttn": lambda x: qml.TTN(W, 2, block, 2, x[:6].reshape(3, 2)),
    "layer": lambda x: qml.layer(block, 2, x[:4].reshape(2, 2), wires=[1, 3]),
    "pauli rot": lambda x: [qml.PauliRot(x[0], word, W) for word in ("XIYZ", "IIII", "IZIX")],
    "multi rz": lambda x: [qml.MultiRZ(x[count], W[:count]) for count in (1, 2, 4)],
    "pc phase": lambda x: qml.PCPhase(x[0], 3, W[:3]),
    "mcx": lambda x: qml.MultiControlledX(W, control_values=[1, 0, 1]),
    "unitary": lambda x: qml.QubitUnitary(U, [3, 1]),
    "sparse unitary": lambda x: qml.QubitUnitary(scipy.sparse.csr_matrix(U), [3, 1]),
    "controlled unitary": lambda x: qml.ControlledQubitUnitary(U, W, control_values=[0, 1]),
    "diagonal": lambda x: qml.DiagonalQubitUnitary(np.exp(1j * np.arange(4) ** 2), [3, 1]),
    "qft": lambda x: qml.QFT(W),
    "grover": lambda x: qml.GroverOperator(W),
    "permute": lambda x: qml.Permute([3, 2, 0, 1], W),
    "select": lambda x: qml.Select([qml.RX(x[0], 0), qml.H(1), qml.RZ(x[1], 0)], [3, 2]),
    "multiplexed": lambda x: [qml.SelectPauliRot(x[:4], [3, 0], 1, axis) for axis in "XYZ"],
    "adjoint": lambda x: qml.adjoint(qml.IQPEmbedding)(x[:4], W),
    "ctrl": lambda x: qml.ctrl(block, [3, 0], control_values=[0, 1])(x, [1, 2]),
    "ctrl phase": lambda x: qml.ctrl(qml.GlobalPhase(x[0]), W[:3]),
    "ctrl pauli rot": lambda x: qml.ctrl(qml.PauliRot(x[0], "XY", [0, 1]), [2, 3]),
    "root": lambda x: [qml.pow(qml.SWAP([0, 1]), 0.3), qml.pow(qml.RX(7.0, 0), 0.5)],
    "trainable root": lambda x: qml.pow(qml.RX(pnp.array(7.0), 0), 0.5),
    "prod": lambda x: qml.prod(qml.RX(x[0], 0), qml.CNOT([0, 1]), qml.RY(x[1], 0) @ qml.S(1)),
    "scaled": lambda x: qml.s_prod(1j, qml.X(0)),
    "basis change": lambda x: qml.change_op_basis(qml.SX(0), qml.CRZ(x[0], [1, 0])),
    "exp": lambda x: qml.exp(qml.X(0) @ qml.Y(2), -0.5j * x[0]),
    "exp of a multiple": lambda x: qml.exp(qml.s_prod(1j * x[0], qml.Y(1))),
    "exp of a matrix": lambda x: qml.exp(qml.Hermitian(U + U.conj().T, [2, 1]), 1j * x[0]),
    "evolve": lambda x: [qml.evolve(terms, x[0]) for terms in (HEISENBERG, ISING)],
    "evolve constant": lambda x: qml.evolve(ISING, 0.4),
    "evolve coefficients": lambda x: qml.evolve(x[0] * qml.Z(0) + qml.X(1) * x[1], x[2]),
    "approximate": lambda x: qml.ApproxTimeEvolution(ISING, x[0], 2),
    "commuting": lambda x: qml.CommutingEvolution(HEISENBERG, x[0]),
    "trotter": lambda x: qml.TrotterProduct(ISING, x[0], n=2, order=2),
    "late state": lambda x: qml.StatePrep(U[0], [1, 3]),
    "late bits": lambda x: qml.BasisState(np.array([1, 0, 1]), W[:3]),
    "nothing": lambda x: [qml.Barrier(W), qml.Identity(0), qml.WireCut(1), qml.Snapshot()],
    "numpy": lambda x: qml.AngleEmbedding(np.arccos(x[:4]) * np.linalg.norm(x) - np.mean(x), W),
    "matrix product": lambda x: qml.AngleEmbedding(np.tanh(U.real @ x[:4]), W),
    "complex parts": lambda x: qml.AngleEmbedding(np.imag(1j * x[:4]) + ((2 + 1j) * x[:4]).real, W),
    "scalars": lambda x: qml.U3(2 ** x[0] / x[1] ** 3, abs(1 - x[..., 2]), np.deg2rad(x[3]), 0),
    "qml.math": lambda x: qml.Rot(qml.math.sin(x[0]), qml.math.sum(x), qml.math.sqrt(x)[1], 0),
    "qml.math arrays": lambda x: qml.AngleEmbedding(
        qml.math.stack([qml.math.dot(x, x), qml.math.arctan(x[0]), qml.math.exp(-x[1])]), W
    ),
    "pennylane.numpy": lambda x: qml.Rot(pnp.cos(x[0]), pnp.array(2.0) * x[1], pnp.log(x)[2], 0),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_templates_and_operator_arithmetic(name):
    check_pennylane(lambda x: [generic_state(4), OPERATIONS[name](x)], 4, 24)


STARTS = {
    "row": lambda x: qml.AmplitudeEmbedding(x, [3, 0, 1], normalize=True),
    "padded": lambda x: qml.AmplitudeEmbedding(x[:5], [3, 0, 1], pad_with=0.3),
    "list": lambda x: qml.StatePrep(list(x[:4]), [2, 1], normalize=True),
    "second": lambda x: [qml.H(2), qml.AmplitudeEmbedding(x, [3, 0, 1], normalize=True)],
    "computed": lambda x: qml.StatePrep(x[::-1] / np.linalg.norm(x), [3, 0, 1]),
    "computed and padded": lambda x: qml.AmplitudeEmbedding(x[2:] * 3, W, pad_with=0),
    "computed by Mottonen": lambda x: qml.MottonenStatePreparation(x / np.sqrt(x @ x), W[:3]),
    "two": lambda x: [qml.StatePrep(x[at : at + 4], W[at // 2 :][:2], 0) for at in (0, 4)],
    "constants": lambda x: [qml.StatePrep(U[0], [3, 1]), qml.StatePrep(U[1], [0, 2])],
    "sparse": lambda x: qml.StatePrep(scipy.sparse.csr_matrix(U[:1]), [3, 1]),
}


@pytest.mark.parametrize("name", STARTS)
def test_leading_states(name):
    rows = np.array([[3, -1, 4, 1, -5, -9, 2, -6], [-1, 0, 0, 0, 0, -2, 0, 1]], float)
    circuit = check_pennylane(lambda x: [STARTS[name](x), qml.CRY(x[7], [0, 2])], 4, 8, rows=rows)
    assert (circuit.__getstate__()["start"] is None) == name.startswith("computed")


def test_computed_amplitudes_that_are_all_zero_are_an_invalid_row():
    circuit = kf.Circuit.from_pennylane(lambda x: qml.StatePrep(-x, [0, 1]), 4)
    with pytest.raises(kf.RowError, match="row 1"):
        kf.encode([[1, 0, 0, 0], [0, 0, 0, 0]], circuit)


def test_leading_bits():
    def function(x):
        qml.BasisEmbedding(x[:3], [3, 0, 1])
        qml.CRY(x[3], [3, 2])

    circuit = check_pennylane(function, 4, 4, rows=np.array([[1, 0, 0, 2], [1, 1, 0, 3]]))
    with pytest.raises(kf.RowError):
        kf.encode([0.5, 0, 0, 0], circuit)


def test_a_leading_index():
    check_pennylane(lambda x: qml.BasisEmbedding(x[0], [3, 0, 1]), 4, 1, rows=np.array([[1], [6]]))


def test_pennylane_checks_numbers_during_and_after_an_import():
    def wrong(x=None):
        qml.AmplitudeEmbedding([1.0, 1.0], 0)

    for call in (lambda: kf.Circuit.from_pennylane(wrong, 1), wrong):
        with pytest.raises(ValueError, match="must be a vector of norm 1"):
            call()


def test_an_iqp_embedding_arrives_as_the_named_encodings_gates():
    circuit = kf.Circuit.from_pennylane(lambda x: qml.IQPEmbedding(x, range(5), n_repeats=2), 5)
    assert {gate for gate, *_ in circuit.__getstate__()["operations"]} == {"h", "rz", "rzz"}
    rows = random_values((3, 5))
    assert_close(kf.encode(rows, circuit).numpy(), kf.encode(rows, kf.IQPEmbedding(2)).numpy())


def test_the_order_of_wires():
    def function(x, w):
        qml.RX(x[0, 1], "b")
        qml.CRY(w[1] * x[1, 0], ["b", "a"])
        return qml.expval(qml.Z("c"))

    def imported(f, **keywords):
        return kf.Circuit.from_pennylane(f, features=(2, 2), weights=2, **keywords)

    labels = ["c", 7, "b", "a"]
    listed = check_pennylane(function, labels, (2, 2), 2)
    qnode = qml.QNode(function, qml.device("default.qubit", wires=labels))
    assert imported(qnode) == listed
    assert imported(function) == imported(function, wires=["a", "b", "c"])
    assert imported(qml.QNode(function, qml.device("default.qubit"))) == imported(function)
    with pytest.raises(ValueError, match="CRY acts on the wire 'a'"):
        imported(function, wires=["b", "c"])
    with pytest.raises(ValueError, match="the device has"):
        imported(qnode, wires=labels[::-1])
    with pytest.raises(ValueError, match="have no order"):
        imported(lambda x, w: qml.CNOT([0, "a"]))


def test_a_qnodes_transforms_count():
    @qml.qnode(qml.device("default.mixed", wires=1))
    def qnode(x):
        qml.RX(x[0], 0)
        return qml.probs()

    with pytest.raises(ValueError, match=r"BitFlip .* noise"):
        kf.Circuit.from_pennylane(qml.noise.insert(qnode, qml.BitFlip, 0.1), 1)


def test_an_import_leaves_nothing_in_a_tape_around_it():
    with qml.queuing.AnnotatedQueue() as queue:
        kf.Circuit.from_pennylane(lambda x: [qml.IQPEmbedding(x, [0, 1]), qml.measure(0)], 2)
    assert not queue


class OffByAPhase(qml.operation.Operation):
    compute_matrix = staticmethod(qml.PhaseShift.compute_matrix)

    @staticmethod
    def compute_decomposition(angle, wires):
        return [qml.RZ(angle, wires)]


class Doubling(qml.operation.Operation):
    @staticmethod
    def compute_decomposition(level, wires):
        return [Doubling(level - 1, wires=wires) for _ in range(2)] if level else [qml.T(wires)]


def test_an_operations_matrix_comes_before_its_decomposition():
    check_pennylane(lambda x: [qml.H(0), OffByAPhase(0.5, wires=0), Doubling(1, wires=0)], 1, 1)


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda x: qml.measure(0, reset=True), "measure .* reset"),
        (lambda x: qml.measure(0, postselect=1), "measure .* postselection"),
        (lambda x: [qml.measure(0), qml.H(0)], "measure .* h follows"),
        (lambda x: qml.cond(qml.measure(0), qml.X)(1), "cond .* control flow"),
        (lambda x: qml.AmplitudeDamping(0.1, 0), "AmplitudeDamping .* noise"),
        (lambda x: qml.Projector([0], 0), "Projector .* not unitary"),
        (lambda x: qml.QubitUnitary(np.ones((2, 2)), 0), "QubitUnitary .* not unitary"),
        (lambda x: qml.QubitUnitary(x.reshape(2, 2), 0), "QubitUnitary"),
        (lambda x: qml.exp(qml.X(0), x[0]), "Exp .* not unitary"),
        (lambda x: qml.evolve(x[0] * qml.X(0) + qml.Z(0)), "Evolution .* do not commute"),
        (lambda x: qml.pow(qml.RX(x[0], 0), 0.5), r"RX\*\*0.5 .* whole power"),
        (lambda x: qml.RX(x, 0), "RX .* one row"),
        (lambda x: qml.RX(1j * x[0], 0), "RX .* complex"),
        (lambda x: qml.StatePrep(x, [0, 1]), "StatePrep .* before every other gate"),
        (lambda x: qml.StatePrep(x[:3], [1, 2]), "StatePrep .* takes 4 values"),
        (lambda x: qml.StatePrep([1.0, 1.0], 1), "StatePrep .* norm"),
        (lambda x: qml.BasisEmbedding(x[1:3], [1, 2]), "BasisEmbedding .* first values"),
        (lambda x: qml.Displacement(x[0], 0, 0), "Displacement .* no decomposition"),
        (lambda x: OffByAPhase(x[0], wires=0), "OffByAPhase .* differs from its matrix"),
        (lambda x: Doubling(70, wires=0), "Doubling .* limit of 64 levels"),
        (lambda x: Doubling(50, wires=0), "Doubling .* limit of 20000 definitions"),
        (lambda x: qml.pow(qml.RX(x[0], 0), 10**12), "limit of 10000000 gates"),
    ],
)
def test_refusals_name_the_operation(add, message):
    with pytest.raises(ValueError, match=message):
        kf.Circuit.from_pennylane(lambda x: [qml.H(0), add(x)], 4)


def with_torch(x):
    import torch

    return torch.arctan(x)[0]


@pytest.mark.parametrize(
    "angle",
    [with_torch, lambda x: 1 if x[0] > 0 else 2, lambda x: float(x[0]), lambda x: np.floor(x)[0]],
)
def test_code_that_needs_values_is_pointed_to_a_device(angle):
    with pytest.raises(TypeError, match=r"cannot be traced .*ketflow\.qubit"):
        kf.Circuit.from_pennylane(lambda x: qml.RX(angle(x), 0), 2)


def test_a_tensor_that_requires_gradients_is_not_made_a_constant():
    import torch

    w = torch.ones(1, 2, requires_grad=True)
    with pytest.raises(ValueError, match="requires gradients"):
        kf.Circuit.from_pennylane(lambda x: qml.BasicEntanglerLayers(w, [0, 1]), 1)
    check_pennylane(lambda x: qml.BasicEntanglerLayers(w.detach().double(), [0, 1]), 2, 1)
