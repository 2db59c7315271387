"""Qiskit Machine Learning's programs, with only the import changed."""

from functools import partial
from typing import Any

import numpy as np
from circuits_race import report
from timing import best_time, table

PEER = "Qiskit Machine Learning"
ROWS = 32
QUBITS = 4


def against_peers() -> None:
    from qiskit.circuit.library import real_amplitudes, zz_feature_map
    from qiskit_machine_learning import algorithms, neural_networks
    from qiskit_machine_learning.optimizers import COBYLA

    from ketflow.qiskit import VQC, EstimatorQNN

    feature_map, ansatz = zz_feature_map(QUBITS), real_amplitudes(QUBITS)
    random = np.random.default_rng(0)
    x = random.random((ROWS, QUBITS))
    labels = random.integers(2, size=ROWS)
    weights = random.random(ansatz.num_parameters)

    def backward(kind: Any) -> Any:
        network = kind(
            circuit=feature_map.compose(ansatz),
            input_params=feature_map.parameters,
            weight_params=ansatz.parameters,
        )
        return partial(network.backward, x, weights)

    def fit(kind: Any) -> Any:
        optimizer = COBYLA(maxiter=30)
        model = kind(QUBITS, feature_map, ansatz, optimizer=optimizer, initial_point=weights)
        return partial(model.fit, x, labels)

    table("Stand-ins for Qiskit", "Job", "ketflow, ms", "Peer", "Peer, ms", "Ratio", "Target")
    ours, theirs = backward(EstimatorQNN), backward(neural_networks.EstimatorQNN)
    np.testing.assert_allclose(ours()[1], theirs()[1], atol=1e-10)
    title = f"`EstimatorQNN.backward`, {ROWS} x {QUBITS}"
    report(title, best_time(ours), PEER, best_time(theirs), 1000)

    ours, theirs = fit(VQC), fit(algorithms.VQC)
    assert ours().fit_result.nfev == theirs().fit_result.nfev
    title = f"`VQC.fit`, 30 COBYLA steps, {ROWS} x {QUBITS}"
    report(title, best_time(ours), PEER, best_time(theirs), 20)
