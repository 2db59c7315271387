"""`Circuit` itself: gates, expressions, starts, copies, errors and limits."""

import copy
import inspect
import pickle

import numpy as np
import pytest
from frameworks import assert_close, random_values
from qiskit import QuantumCircuit
from qiskit.circuit.library import UnitaryGate
from qiskit.quantum_info import Pauli, Statevector, random_unitary

import ketflow as kf
from ketflow._gates import Gates

ANGLES = {"theta", "phi", "lam", "gamma"}
NAMED = sorted(
    name
    for name in vars(Gates).keys() - {"mcx", "unitary", "pauli_rotation", "global_phase"}
    if not name.startswith("_")
)
ROW = np.random.default_rng(0).normal(size=16)
STATE = Statevector(ROW / np.linalg.norm(ROW))


def started():
    return kf.Circuit(4, features=16, start="amplitude")


@pytest.mark.parametrize("name", NAMED)
def test_gates_have_qiskits_arguments_and_phases(name):
    arguments = list(inspect.signature(getattr(Gates, name)).parameters)[1:]
    count = len(ANGLES.intersection(arguments))
    qubits = [2, 0, 3][: len(arguments) - count]
    circuit, qc = started(), QuantumCircuit(4)
    for ours, theirs in [(circuit.features, ROW), ([0.3, -7, 2, 1],) * 2]:
        getattr(circuit, name)(*ours[:count], *qubits)
        getattr(qc, name)(*theirs[:count], *qubits)
        assert_close(kf.encode(ROW, circuit)[0], STATE.evolve(qc).data)


def test_the_other_gates():
    circuit, qc, matrix = started(), QuantumCircuit(4, global_phase=ROW[1]), random_unitary(4, 0)
    circuit.global_phase(circuit.features[1])
    circuit.mcx([3, 0, 1], 2)
    qc.mcx([3, 0, 1], 2)
    circuit.unitary(matrix.data, [3, 1], controls=[2])
    qc.append(UnitaryGate(matrix).control(annotated=True), [2, 3, 1])
    circuit.pauli_rotation(circuit.features[0], "X0 Y2 Z3")
    pauli = Pauli("ZYIX").to_matrix()
    qc.unitary(np.cos(ROW[0] / 2) * np.eye(16) - 1j * np.sin(ROW[0] / 2) * pauli, range(4))
    assert_close(kf.encode(ROW, circuit)[0], STATE.evolve(qc).data)


FUNCTIONS = "abs sqrt exp log sin cos tan arcsin arccos arctan tanh negative square"


def of_one_value_and_an_array(name):
    function = getattr(np, name)
    return lambda x, w: function(x[0]) + function(w)[1, 0]


@pytest.mark.parametrize(
    "angle",
    [
        *map(of_one_value_and_an_array, FUNCTIONS.split()),
        lambda x, w: (1 - x[0]) * (x[1] - 2) / (3 + w[0, 1]) + 2 / x[2],
        lambda x, w: x[0] ** 3 + 2 ** x[1] + x[2] ** w[0, 0] + x[0] ** -0.5,
        lambda x, w: (w @ x).sum() * np.float32(0.5) + np.prod(np.pi - x),
    ],
)
def test_expressions(angle):
    circuit = kf.Circuit(1, features=3, weights=(2, 3))
    circuit.ry(angle(circuit.features, circuit.weights), 0)
    rows, weights = random_values((5, 3)), random_values((2, 3), seed=1)
    halves = np.array([angle(row, weights) for row in rows]) / 2
    got = kf.encode(rows, circuit, weights=weights).numpy()
    assert_close(got, np.stack([np.cos(halves), np.sin(halves)], 1), 1e-13)


def test_a_row_that_gives_no_finite_angle_is_invalid():
    circuit = kf.Circuit(1, features=1)
    circuit.rx(np.log(circuit.features[0]), 0)
    rows = [[1.0], [0.0], [-1.0], [2.0]]
    with pytest.raises(kf.RowError, match="row 1"):
        kf.encode(rows, circuit)
    assert list(kf.encode(rows, circuit, invalid="skip").rows) == [0, 3]


@pytest.mark.parametrize(
    ("start", "row", "order"),
    [
        ("amplitude", ROW[:7], "little"),
        (kf.Amplitude(0.5j), ROW[:5], "big"),
        ("basis", [[6]], "little"),
        ("basis", [[6]], "big"),
        ("pennylane-basis", [1, 1, 0], "big"),
        ("qiskit-zz", ROW[:3], "little"),
        ("pennylane-iqp", ROW[:3], "big"),
    ],
)
def test_starts(start, row, order):
    circuit = kf.Circuit(3, features=len(row), start=start, order=order)
    circuit.x(0)
    alone = kf.encode(row, start, qubits=3)[0]
    assert_close(kf.encode(row, circuit)[0], alone[np.arange(8) ^ (4 if order == "big" else 1)])


def of_every_kind(order="little", start="amplitude", scale=2, qubit=1, phase=1j, weights=(1, 2)):
    circuit = kf.Circuit(3, features=(2, 4), weights=weights, start=start, order=order)
    circuit.cry(scale * np.sin(circuit.features[1, 2]) ** circuit.weights.flat[1], 0, qubit)
    circuit.pauli_rotation(-circuit.features[0, 0], "X0 Z2")
    circuit.unitary(np.diag([1, phase]), 1, [2])
    return circuit


def test_equality_goes_by_the_whole_content():
    assert of_every_kind() == of_every_kind()
    changes = {"order": "big", "start": None, "scale": 3, "qubit": 2, "phase": -1, "weights": 2}
    for name, value in changes.items():
        other = of_every_kind(**{name: value})
        assert other != of_every_kind(), name
        assert repr(other) == "<Circuit: 3 qubits, 8 features, 2 weights and 3 gates>"


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda c: pickle.loads(pickle.dumps(c))]
)
def test_copies_are_equal_and_apart(clone):
    prepared = QuantumCircuit(2)
    prepared.initialize([0.6, 0, 0, 0.8j])
    for circuit in (of_every_kind(), of_every_kind("big"), kf.Circuit.from_qiskit(prepared)):
        other = clone(circuit)
        assert other == circuit
        other.h(0)
        assert other != circuit


def test_a_call_sees_the_gates_added_since_the_last():
    circuit = started()
    before = kf.encode(ROW, circuit)[0]
    circuit.x(0)
    assert_close(kf.encode(ROW, circuit)[0], before[np.arange(16) ^ 1])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda c: c.h(3), ValueError, "h acts on qubit 3, and the circuit has the qubits 0 to 2"),
        (lambda c: c.h(-1), ValueError, "numbers from 0"),
        (lambda c: c.cx(1, 1), ValueError, "qubit 1 twice"),
        (lambda c: c.rx(np.nan, 0), ValueError, "angle NaN"),
        (lambda c: c.rx(1j, 0), TypeError, "real number or an expression, not complex"),
        (lambda c: c.rx(c.features, 0), TypeError, "not ndarray"),
        (lambda c: c.rx(started().features[9], 0), ValueError, "uses feature 9"),
        (lambda c: c.pauli_rotation(1, "XY"), ValueError, "no Pauli string"),
        (lambda c: c.unitary(np.ones((2, 2)), 0), ValueError, "not unitary"),
        (lambda c: c.unitary(np.eye(4), 0), ValueError, "2 x 2"),
        (lambda c: c.unitary(np.ones(4), 0), ValueError, "square matrix"),
        (lambda c: c.features[0, 0] > 0, TypeError, "branch"),
        (lambda c: float(c.weights[0, 0]), TypeError, "needs its value"),
        (lambda c: kf.encode(ROW[:8], c), ValueError, "needs `weights`"),
        (lambda c: kf.encode(ROW[:8], c, weights=[1, 2, 3]), ValueError, "2 weights .* not 3"),
        (lambda c: kf.encode(ROW[:5], c, weights=[[1, 2]]), ValueError, "8 features, .* have 5"),
        (lambda c: kf.Circuit(0), ValueError, "from 1 to 1048576 qubits"),
        (lambda c: kf.Circuit(2**20 + 1), ValueError, "from 1 to 1048576 qubits"),
        (lambda c: kf.Circuit(2, features=-1), ValueError, "count or a shape"),
        (lambda c: kf.Circuit(2, order="middle"), ValueError, "little"),
        (lambda c: kf.Circuit(2, features=8, start="amplitude"), ValueError, "at least 3 qubits"),
    ],
)
def test_errors_leave_the_circuit_as_it_was(call, error, message):
    circuit = of_every_kind()
    with pytest.raises(error, match=message):
        call(circuit)
    assert circuit == of_every_kind()


def test_the_deepest_angle():
    circuit = kf.Circuit(1, features=1)
    angle = x = circuit.features[0]
    for _ in range(100_000):
        angle = angle + x
    circuit.ry(angle, 0)
    half = 100_001 / 2**17
    assert_close(kf.encode([2.0**-16], circuit)[0], [np.cos(half), np.sin(half)])
    with pytest.raises(ValueError, match="limit of 100000 operations deep"):
        circuit.ry(angle + x, 0)


def test_a_circuit_without_entangling_gates_has_a_kernel_at_any_width():
    circuit = kf.Circuit(1000, features=1000)
    for qubit, x in enumerate(circuit.features):
        circuit.h(qubit)
        circuit.rz(x / 10, qubit)
    rows = random_values((3, 1000))
    want = np.prod(np.cos((rows[:, None] - rows) / 20) ** 2, axis=2)
    assert_close(kf.kernel(rows, encoding=circuit), want)
