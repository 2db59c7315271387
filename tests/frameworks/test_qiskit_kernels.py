"""ketflow.qiskit's kernels, against Qiskit Machine Learning's."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import zz_feature_map
from qiskit.quantum_info import DensityMatrix
from qiskit_machine_learning import QiskitMachineLearningError, kernels
from qiskit_machine_learning.algorithms import QSVC, QSVR, PegasosQSVC
from qiskit_machine_learning.kernels.algorithms import QuantumKernelTrainer
from qiskit_machine_learning.optimizers import COBYLA
from qiskit_machine_learning.utils import algorithm_globals

from ketflow.qiskit import Kernel, TrainableKernel

X = np.random.default_rng(0).random((6, 2))
Y = np.array([0, 1, 0, 1, 1, 0])
KINDS = [Kernel, kernels.FidelityStatevectorKernel]


def trainable():
    weights = ParameterVector("w", 2)
    circuit = QuantumCircuit(2)
    circuit.ry(weights[0], 0)
    circuit.rx(weights[1], 1)
    return {"feature_map": circuit.compose(zz_feature_map(2)), "training_parameters": weights[::-1]}


@pytest.mark.parametrize(
    "data", [(X,), (X, X), (X[0], X), (X.tolist(), [1, 2]), (X.astype(object),)]
)
def test_values(data):
    ours, theirs = (kind(feature_map=zz_feature_map(2)) for kind in KINDS)
    assert_allclose(ours.evaluate(*data), theirs.evaluate(*data), atol=1e-10, strict=True)


@pytest.mark.parametrize("machine", [QSVC, QSVR, PegasosQSVC])
def test_machines(machine):
    scores = []
    for kind in KINDS:
        algorithm_globals.random_seed = 1
        keywords = {"num_steps": 10} if machine is PegasosQSVC else {}
        fitted = machine(quantum_kernel=kind(feature_map=zz_feature_map(2)), **keywords).fit(X, Y)
        fitted = pickle.loads(pickle.dumps(fitted))
        scores.append((fitted.predict if machine is QSVR else fitted.decision_function)(X / 2))
    assert_allclose(*scores, atol=1e-6)


def test_shots_follow_qiskits_seed_and_stay_positive():
    kernel = Kernel(feature_map=zz_feature_map(2), shots=20)
    x = np.random.default_rng(1).random((30, 2))
    grams = []
    for seed in (1, 1, 2):
        algorithm_globals.random_seed = seed
        grams.append(kernel.evaluate(x))
    assert_array_equal(grams[0], grams[1])
    assert not np.allclose(grams[0], grams[2])
    assert np.linalg.eigvalsh(grams[0]).min() > -1e-10
    assert np.abs(grams[0] - Kernel(feature_map=zz_feature_map(2)).evaluate(x)).mean() < 0.15


def test_trainer():
    grams = []
    for kind in (TrainableKernel, kernels.TrainableFidelityStatevectorKernel):
        trainer = QuantumKernelTrainer(
            kind(**trainable()), optimizer=COBYLA(maxiter=4), initial_point=[0.3, 1.1]
        )
        kernel = pickle.loads(pickle.dumps(trainer.fit(X, Y).quantum_kernel))
        grams.append(kernel.evaluate(X, X / 2))
    assert_allclose(*grams, atol=1e-10)


def test_refusals():
    with pytest.raises(QiskitMachineLearningError, match="not been bound"):
        TrainableKernel(**trainable()).evaluate(X)
    with pytest.raises(ValueError, match="statevector_type"):
        Kernel(feature_map=zz_feature_map(2), statevector_type=DensityMatrix)
    with pytest.raises(ValueError, match="incompatible dimensions"):
        Kernel(feature_map=zz_feature_map(3)).evaluate(X)


@pytest.mark.parametrize("change", ["gate", "qubit"])
def test_a_feature_map_that_changes_in_place(change):
    circuit = zz_feature_map(2)
    ours, theirs = (kind(feature_map=circuit) for kind in KINDS)
    before = ours.evaluate(X)
    first = circuit.data[0]
    if change == "gate":
        circuit.data[0] = first.replace(operation=first.operation.power(0.5))
    else:
        circuit.data[0] = first.replace(qubits=circuit.qubits[1:])
    assert not np.allclose(theirs.evaluate(X), before)
    assert_allclose(ours.evaluate(X), theirs.evaluate(X), atol=1e-10)
