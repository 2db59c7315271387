"""Imported circuits against Qiskit's `Statevector`, global phase included."""

import numpy as np
import pytest
from frameworks import assert_close, check_qiskit, qiskit_states, random_values
from qiskit import QuantumCircuit, QuantumRegister, qasm2, transpile
from qiskit.circuit import (
    AnnotatedOperation,
    ControlModifier,
    Gate,
    InverseModifier,
    Parameter,
    ParameterVector,
    PowerModifier,
    library,
)
from qiskit.quantum_info import (
    Kraus,
    Pauli,
    SparseObservable,
    SparsePauliOp,
    random_clifford,
    random_statevector,
    random_unitary,
)
from qiskit_machine_learning.circuit.library import raw_feature_vector

import ketflow as kf

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:.*[Ss]parse|.*CSC")

X = ParameterVector("x", 4)
A, B = X[0], X[1]
STANDARD = {
    name: gate
    for name, gate in library.get_standard_gate_name_mapping().items()
    if isinstance(gate, Gate)
}


def standard(name, angles=X):
    return STANDARD[name].base_class(*angles[: len(STANDARD[name].params)])


def on_a_generic_state(operation):
    """On shuffled qubits, of which one is spare."""
    count = operation.num_qubits + 1
    qc = QuantumCircuit(count)
    qc.initialize(random_statevector(2**count, seed=1))
    qc.append(operation, np.random.default_rng(count).permutation(count)[1:].tolist())
    return qc


def composite():
    qc = QuantumCircuit(2, global_phase=A / 3)
    qc.h(0)
    qc.cry(A * B, 0, 1)
    qc.append(library.SXGate().control(ctrl_state=0), [1, 0])
    return qc.to_gate()


@pytest.mark.parametrize("name", STANDARD)
def test_standard_gates_alone_inverted_and_controlled(name):
    gate = standard(name)
    check_qiskit(on_a_generic_state(gate))
    for modifiers in (
        [InverseModifier()],
        [ControlModifier(1)],
        [PowerModifier(-2), ControlModifier(2, 1)],
        [ControlModifier(1, 0), InverseModifier(), ControlModifier(2, 2)],
    ):
        check_qiskit(on_a_generic_state(AnnotatedOperation(gate, modifiers)))
    if count := getattr(gate, "num_ctrl_qubits", 0):
        opened = gate.to_mutable()
        opened.ctrl_state = 2**count - 2
        check_qiskit(on_a_generic_state(opened))


@pytest.mark.parametrize("qubits", range(1, 18))
def test_random_circuits(simd_levels, qubits):
    rng = np.random.default_rng(qubits)
    names = [name for name, gate in STANDARD.items() if gate.num_qubits <= qubits]
    qc = QuantumCircuit(qubits, global_phase=A - 1)
    for qubit in range(qubits):
        qc.u(X[qubit % 4], *rng.normal(size=2), qubit)
    for name in rng.permutation(names):
        angles = [
            rng.normal() * X[at] if at < 4 else rng.normal() for at in rng.integers(6, size=4)
        ]
        gate = standard(name, angles)
        qc.append(gate, rng.permutation(qubits)[: gate.num_qubits].tolist())
    rows = random_values((19 if qubits < 4 else 2 if qubits < 14 else 1, 4))
    want = qiskit_states(qc, rows, X)
    circuit = kf.Circuit.from_qiskit(qc, X)
    for _ in simd_levels():
        assert_close(kf.encode(rows, circuit).numpy(), want)
        assert_close(kf.encode(rows, circuit, dtype="complex64").numpy(), want, 1e-5)


HEISENBERG = SparsePauliOp(["XXI", "YYI", "ZZI", "III"], [0.5, -1, 2, 0.3])
ISING = SparsePauliOp(["IZIZ", "IXII", "IIIY"], [1, 0.5, -0.7])
OPERATIONS = {
    "composite": composite,
    "composite inverse": lambda: composite().inverse(),
    "composite control": lambda: composite().control(2, ctrl_state=1, annotated=False),
    "composite annotated": lambda: composite().control(2, ctrl_state=1, annotated=True),
    "composite power": lambda: composite().power(3, annotated=True),
    "composite repeat": lambda: composite().repeat(2),
    "power 0": lambda: AnnotatedOperation(composite(), PowerModifier(0)),
    "root": lambda: library.SwapGate().power(0.3, annotated=True).control(1),
    "root of an inverse": lambda: library.RXGate(7.0).inverse(annotated=True).power(0.5),
    "unitary": lambda: library.UnitaryGate(random_unitary(8, seed=0)),
    "unitary control": lambda: library.UnitaryGate(random_unitary(2, seed=0)).control(2),
    "unitary annotated": lambda: AnnotatedOperation(
        library.UnitaryGate(random_unitary(4, seed=0)), [ControlModifier(2, 1), InverseModifier()]
    ),
    "mcx": lambda: library.MCXGate(6, ctrl_state=11),
    "c3x": library.C3XGate,
    "c4x": lambda: library.C4XGate(ctrl_state=3),
    "mcx with ancillas": lambda: library.MCXVChain(4),
    "mcphase": lambda: library.MCPhaseGate(A, 4, ctrl_state=6),
    "mcphase constant": lambda: library.MCPhaseGate(0.4, 3),
    "mcry": lambda: library.RYGate(A).control(3, annotated=False),
    "mcmt": lambda: library.MCMTGate(library.RYGate(0.3), 2, 2, ctrl_state=1),
    "commuting evolution": lambda: library.PauliEvolutionGate(HEISENBERG, A * B),
    "other evolution": lambda: library.PauliEvolutionGate(ISING, A),
    "constant evolution": lambda: library.PauliEvolutionGate([ISING, ISING[1]], 0.7),
    "controlled evolution": lambda: library.PauliEvolutionGate(ISING, A).control(2, ctrl_state=1),
    "projectors": lambda: library.PauliEvolutionGate(SparseObservable("+Y1"), A),
    "pauli rotation": lambda: library.PauliProductRotationGate(Pauli("-XIYZ"), A),
    "pauli": lambda: library.PauliGate("XIYZ"),
    "permutation": lambda: library.PermutationGate([2, 4, 3, 0, 1, 5]),
    "linear function": lambda: library.LinearFunction([[1, 1, 0], [0, 1, 0], [1, 0, 1]]),
    "clifford": lambda: random_clifford(3, seed=0),
    "qft": lambda: library.QFTGate(4),
    "diagonal": lambda: library.DiagonalGate(list(np.exp(1j * np.arange(8) ** 2))),
    "ucry": lambda: library.UCRYGate([0.1, 0.5, 0.7, 1.3]),
    "uc": lambda: library.UCGate([random_unitary(2, seed=seed).data for seed in range(4)]),
    "hamiltonian": lambda: library.HamiltonianGate(ISING.to_matrix(), 0.4),
    "rv": lambda: library.RVGate(0.1, 0.5, -2),
    "late state preparation": lambda: library.StatePreparation(random_statevector(8, seed=0)),
    "unpreparation": lambda: library.StatePreparation([0.6, 0, 0, 0.8j]).inverse(),
    "delay": lambda: library.get_standard_gate_name_mapping()["delay"].base_class(5),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_other_operations(name):
    check_qiskit(on_a_generic_state(OPERATIONS[name]()))


MAPS = {
    "z": lambda: library.z_feature_map(3),
    "zz": lambda: library.zz_feature_map(4, reps=3, entanglement="sca", insert_barriers=True),
    "pauli": lambda: library.pauli_feature_map(4, paulis=["Y", "XZ", "ZYX"], alpha=0.7),
    "data map": lambda: library.zz_feature_map(3, data_map_func=lambda x: np.sin(np.prod(x))),
    "ZZ class": lambda: library.ZZFeatureMap(3),
    "Pauli class": lambda: library.PauliFeatureMap(3, paulis=["X", "YY"]),
    "real amplitudes": lambda: library.real_amplitudes(4),
    "efficient su2": lambda: library.efficient_su2(4, entanglement="circular"),
    "EfficientSU2 class": lambda: library.EfficientSU2(3),
    "excitation preserving": lambda: library.excitation_preserving(3, mode="fsim"),
    "pauli two design": lambda: library.pauli_two_design(4, seed=0),
    "n local": lambda: library.n_local(3, ["rx", "p"], ["crz", "iswap"]),
    "qaoa": lambda: library.qaoa_ansatz(SparsePauliOp(["ZZI", "ZIZ"], [1, 0.5]), reps=2),
    "QAOA class": lambda: library.QAOAAnsatz(SparsePauliOp(["ZZI", "ZIZ"], [1, 0.5])),
    "evolved": lambda: library.evolved_operator_ansatz([ISING, ISING[0]], flatten=False),
    "variational": lambda: library.hamiltonian_variational_ansatz(ISING),
    "iqp": lambda: library.iqp([[6, 5, 3], [5, 4, 5], [3, 5, 1]]),
    "volume": lambda: library.quantum_volume(4, seed=0),
    "transpiled": lambda: transpile(
        library.pauli_feature_map(3, paulis=["Y", "XZ"]), basis_gates=["rz", "sx", "ecr"]
    ),
}


@pytest.mark.parametrize("name", MAPS)
def test_library_maps_and_ansatzes(name):
    check_qiskit(MAPS[name]())


def test_a_zz_map_arrives_as_the_named_encodings_gates():
    circuit = kf.Circuit.from_qiskit(library.ZZFeatureMap(5))
    assert {gate for gate, *_ in circuit.__getstate__()["operations"]} == {"h", "p", "cx"}
    rows = random_values((3, 5))
    assert_close(kf.encode(rows, circuit).numpy(), kf.encode(rows, "qiskit-zz").numpy())


def test_expressions():
    rng = np.random.default_rng(0)
    angles = [2 - A, 2 / A, 2**A, A**B, A**-1.5, -A, abs(A - B), (A * 1).conjugate(), A - A + B]
    angles += [getattr(A / 2, name)() for name in ("sin", "cos", "tan", "exp", "log")]
    angles += [A.arcsin(), B.arccos(), (A / B).arctan(), (A + B).bind({B: 0.5}), sum(X) / 3]
    angles += [(A + 1).subs({A: B * X[2]}), A - B.sin(), A / (B + 1), A ** (B + 1), (A + B) ** A]
    for _ in range(40):
        first, second = (angles[at] for at in rng.integers(len(angles), size=2))
        angles.append([first - second, first * second, first / (2 + second.sin())][rng.integers(3)])
    for angle in angles:
        qc = QuantumCircuit(1)
        qc.ry(angle, 0)
        check_qiskit(qc)


def test_features_and_weights_in_any_order():
    ansatz = library.real_amplitudes(3, reps=1)
    qc = library.zz_feature_map(3).compose(ansatz)
    x, w = qc.parameters[:3], list(ansatz.parameters)[::-1]
    rows, weights = random_values((2, 3)), random_values(6)
    both = np.hstack([rows, [weights, weights]])
    for features, order in [(None, x), (x[::-1], x[::-1])]:
        got = kf.encode(rows, kf.Circuit.from_qiskit(qc, features, w), weights=weights)
        assert_close(got.numpy(), qiskit_states(qc, both, order + w))
    for keywords, message in [
        ({"features": x}, r"θ\[0\] is in neither"),
        ({"features": x, "weights": w + x[:1]}, r"x\[0\] is twice"),
        ({"weights": ParameterVector("θ", 6)}, "not the circuit's of that name"),
    ]:
        with pytest.raises(ValueError, match=message):
            kf.Circuit.from_qiskit(qc, **keywords)
    with pytest.raises(TypeError, match="sequence of Qiskit's Parameters, and has 'x'"):
        kf.Circuit.from_qiskit(qc, "x")
    with pytest.raises(TypeError, match="takes a QuantumCircuit, not str"):
        kf.Circuit.from_qiskit("qiskit-zz")


def test_a_bare_circuit_is_an_encoding_as_it_is_at_each_call():
    qc, rows = library.z_feature_map(2), random_values((3, 2))
    for _ in range(2):
        want = qiskit_states(qc, rows)
        assert_close(kf.encode(rows, qc).numpy(), want)
        assert_close(kf.kernel(rows, encoding=qc), abs(want.conj() @ want.T) ** 2)
        qc.cry(qc.parameters[0], 0, 1)


def test_a_torch_module_keeps_a_bare_circuit_as_it_was():
    import torch

    from ketflow.torch import Encoder

    qc, rows = library.zz_feature_map(2), random_values((3, 2))
    encoder, want = Encoder(qc), qiskit_states(qc, rows)
    qc.x(0)
    assert_close(encoder(torch.from_numpy(rows)), want)


def test_leading_states():
    qc = QuantumCircuit(QuantumRegister(5), QuantumRegister(7))
    qc.h(0)
    qc.initialize([0.6, 0.8j], [1])
    qc.prepare_state(random_statevector(4, seed=0), [4, 2])
    qc.initialize(random_statevector(8, seed=1), [3, 7, 5])
    qc.initialize("-r", [6, 8])
    qc.initialize(1, [9, 10])
    qc.prepare_state("l", [11])
    qc.cry(A, 0, 4)
    check_qiskit(qc)


@pytest.mark.parametrize("name", ["a", "z"])
def test_raw_feature_vector(name):
    """With "a", the amplitudes are not the row's first values."""
    qc = QuantumCircuit(4)
    qc.append(raw_feature_vector(8), [2, 0, 3])
    qc.cry(Parameter(name), 0, 1)
    check_qiskit(qc)
    assert (kf.Circuit.from_qiskit(qc).__getstate__()["start"] is None) == (name == "a")
    check_qiskit(raw_feature_vector(4).assign_parameters([1, -2, 3, 4]))


def test_final_measurements_are_dropped():
    qc = library.zz_feature_map(3)
    assert kf.Circuit.from_qiskit(qc.measure_all(inplace=False)) == kf.Circuit.from_qiskit(qc)


class OffByAPhase(Gate):
    def __init__(self, angle):
        super().__init__("off", 1, [angle])

    def _define(self):
        self.definition = QuantumCircuit(1)
        self.definition.rz(self.params[0], 0)

    def __array__(self, dtype=None, copy=None):
        return np.diag([1, np.exp(1j * float(self.params[0]))])


def test_a_gates_matrix_comes_before_its_definition():
    check_qiskit(on_a_generic_state(OffByAPhase(0.5)))


def branch(qc):
    with qc.if_test((0, 1)):
        qc.x(1)


WIDE = SparsePauliOp(["X" * 11, "I" * 10 + "Z"])


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda qc: qc.reset(0), "reset .* not unitary"),
        (lambda qc: (qc.measure(0, 0), qc.cx(0, 1)), "measure .* cx follows"),
        (branch, "if_else .* control flow"),
        (lambda qc: qc.append(Kraus([np.eye(2) * 0.6, np.eye(2) * 0.8]), [0]), "kraus"),
        (lambda qc: qc.append(Gate("opaque", 1, []), [0]), "opaque .* no definition"),
        (lambda qc: qc.initialize([0, 1], 0), "initialize .* before every other gate"),
        (lambda qc: qc.append(raw_feature_vector(2), [0]), "raw_feature_vector .* before"),
        (lambda qc: qc.rx(A.sign(), 0), "uses sign"),
        (lambda qc: qc.rx(A * 1j, 0), "an angle is real"),
        (lambda qc: qc.append(library.RVGate(A, 0, 1), [0]), "rv .* definition"),
        (lambda qc: qc.append(OffByAPhase(A), [0]), "off .* differs from its matrix"),
        (
            lambda qc: qc.append(AnnotatedOperation(library.RXGate(A), PowerModifier(0.5)), [0]),
            "rx to the power 0.5",
        ),
        (
            lambda qc: qc.append(library.UnitaryGate(np.ones((2, 2)), check_input=False), [0]),
            "unitary .* not unitary",
        ),
        (
            lambda qc: qc.append(library.PauliEvolutionGate(WIDE, A), range(11)),
            "PauliEvolution .* do not commute",
        ),
    ],
)
def test_refusals_name_the_operation(add, message):
    qc = QuantumCircuit(11, 1)
    qc.h(0)
    add(qc)
    with pytest.raises(ValueError, match=message):
        kf.Circuit.from_qiskit(qc)


def nested(levels, copies):
    gate = library.TGate()
    for level in range(levels):
        definition = QuantumCircuit(1)
        for _ in range(copies):
            definition.append(gate, [0], copy=False)
        gate = Gate(f"level{level}", 1, [])
        gate.definition = definition
    qc = QuantumCircuit(1)
    qc.append(gate, [0], copy=False)
    return qc


def test_limits_of_nesting():
    assert kf.Circuit.from_qiskit(nested(64, 1)) == kf.Circuit.from_qiskit(nested(0, 1))
    with pytest.raises(ValueError, match="limit of 64 levels"):
        kf.Circuit.from_qiskit(nested(65, 1))
    with pytest.raises(ValueError, match="limit of 10000000 gates"):
        kf.Circuit.from_qiskit(nested(60, 2))
    with pytest.raises(ValueError, match="limit of 10000000 gates"):
        kf.Circuit.from_qiskit(on_a_generic_state(composite().power(10**12, annotated=True)))
    lines = [f"gate g{at + 1} q {{ g{at} q; g{at} q; }}" for at in range(50)]
    text = f"OPENQASM 2.0; qreg q[1]; gate g0 q {{ U(1, 2, 3) q; }} {' '.join(lines)} g50 q;"
    with pytest.raises(ValueError, match="limit of 20000 definitions"):
        kf.Circuit.from_qiskit(qasm2.loads(text))


def test_a_million_gates():
    assert "1000000 gates" in repr(kf.Circuit.from_qiskit(nested(3, 100)))
