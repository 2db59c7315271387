"""Each encoding against the framework that defines it, global phase included."""

import numpy as np
import pennylane as qml
import pytest
import torch
from qiskit.circuit.library import z_feature_map, zz_feature_map
from qiskit.quantum_info import Statevector
from twins import error, random_rows

import ketflow as kf

QUBITS = [1, 2, 3, 5, 8]


def pennylane(template, rows, n, **options):
    @qml.qnode(qml.device("default.qubit", wires=n))
    def state(row):
        template(row, wires=range(n), **options)
        return qml.state()

    return np.array([state(row) for row in rows])


def qiskit(circuit, rows):
    return np.array([Statevector(circuit.assign_parameters(row)).data for row in rows])


@pytest.mark.parametrize("name", ["amplitude", "basis", "angle", "iqp", "iqp-z"])
@pytest.mark.parametrize("n", QUBITS)
def test_mahout(name, n):
    torch_ref = pytest.importorskip("qumat_qdp.torch_ref", reason="Mahout's wheel is for Linux")
    rows = random_rows(name, 4, n)
    want = torch_ref.encode(torch.from_numpy(rows), n, name).numpy()
    assert error(kf.encode(rows, name, qubits=n), want) < 1e-12


@pytest.mark.parametrize("n", QUBITS)
def test_phase_is_one_layer_of_qiskits_z_map(n):
    rows = random_rows("phase", 3, n)
    assert error(kf.encode(rows, "phase"), qiskit(z_feature_map(n, 1, alpha=1), rows)) < 1e-12


@pytest.mark.parametrize("pad_with", [0, 0.3, 1 - 2j])
def test_pennylane_amplitude(pad_with):
    rows = random_rows("amplitude", 3, 4) + 0j
    want = pennylane(qml.AmplitudeEmbedding, rows, 4, pad_with=pad_with, normalize=True)
    assert error(kf.encode(rows, kf.Amplitude(pad_with)), want) < 1e-12


@pytest.mark.parametrize("rotation", "XYZ")
@pytest.mark.parametrize(("width", "n"), [(1, 1), (3, 3), (2, 5), (8, 8)])
def test_pennylane_angle(rotation, width, n):
    rows = random_rows("angle", 3, width)
    want = pennylane(qml.AngleEmbedding, rows, n, rotation=rotation)
    assert error(kf.encode(rows, kf.AngleEmbedding(rotation), qubits=n), want) < 1e-12


@pytest.mark.parametrize("n", QUBITS)
def test_pennylane_basis(n):
    rows = random_rows("pennylane-basis", 6, n)
    assert error(kf.encode(rows, kf.BasisEmbedding()), pennylane(qml.BasisEmbedding, rows, n)) == 0


@pytest.mark.parametrize("n_repeats", [1, 3])
@pytest.mark.parametrize(
    ("n", "pattern"), [*((n, None) for n in QUBITS), (3, []), (8, [[0, 7], [3, 1], [1, 3], [0, 7]])]
)
def test_pennylane_iqp(n, pattern, n_repeats):
    rows = random_rows("pennylane-iqp", 3, n)
    want = pennylane(qml.IQPEmbedding, rows, n, n_repeats=n_repeats, pattern=pattern)
    assert error(kf.encode(rows, kf.IQPEmbedding(n_repeats, pattern)), want) < 1e-12


def test_unscaled_features_agree_with_pennylane_too():
    rows = random_rows("pennylane-iqp", 5, 4) * np.array([[1e2], [1e4], [1e6], [1e8], [1e100]])
    want = pennylane(qml.IQPEmbedding, rows[:3], 4, n_repeats=2)
    # The products of the last two rows' features have no correct digit as phases.
    states = kf.encode(rows, kf.IQPEmbedding(2), invalid="skip")
    assert states.rows.tolist() == [0, 1, 2]
    assert error(states, want) < 1e-9


@pytest.mark.parametrize("options", [{}, {"reps": 1}, {"reps": 3, "alpha": 0.7}])
@pytest.mark.parametrize("n", QUBITS)
def test_qiskit_z(n, options):
    rows = random_rows("qiskit-z", 3, n)
    want = qiskit(z_feature_map(n, **options), rows)
    assert error(kf.encode(rows, kf.ZFeatureMap(**options)), want) < 1e-12


@pytest.mark.parametrize(
    "entanglement",
    ["full", "linear", "reverse_linear", "pairwise", "circular", "sca", [(1, 0), (0, 1)]],
    ids=str,
)
@pytest.mark.parametrize("n", [2, 3, 5, 8])
def test_qiskit_zz(n, entanglement):
    rows = random_rows("qiskit-zz", 2, n)
    theirs = entanglement
    if isinstance(entanglement, list):
        theirs = {1: [(k,) for k in range(n)], 2: entanglement}
    for options in ({}, {"reps": 3, "alpha": 0.7}):
        want = qiskit(zz_feature_map(n, entanglement=theirs, **options), rows)
        got = kf.encode(rows, kf.ZZFeatureMap(entanglement=entanglement, **options))
        assert error(got, want) < 1e-12


def test_the_frameworks_accept_the_default_states():
    for state in kf.encode(random_rows("amplitude", 20, 5)):
        assert Statevector(state).is_valid()
        assert error(pennylane(qml.StatePrep, [state], 5), state[None]) < 1e-14
