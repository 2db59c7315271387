"""ketflow.qiskit's Estimator and Sampler, against Qiskit's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister, transpile
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import efficient_su2, zz_feature_map
from qiskit.primitives import StatevectorEstimator, StatevectorSampler
from qiskit.quantum_info import SparseObservable, SparsePauliOp, Statevector
from qiskit.transpiler import CouplingMap
from qiskit_machine_learning.gradients import ParamShiftEstimatorGradient
from qiskit_machine_learning.kernels import FidelityQuantumKernel
from qiskit_machine_learning.state_fidelities import ComputeUncompute

from ketflow.qiskit import Estimator, Kernel, Sampler

CIRCUIT = efficient_su2(3, reps=1)
THREE = ["ZIX", {"YYI": 0.5, "III": 2}, SparsePauliOp(["IXZ", "YIY"], [2, -1])]


def values(*shape):
    return np.random.default_rng(0).random((*shape, CIRCUIT.num_parameters)) * 3


def on_a_device(circuit):
    return transpile(
        circuit,
        coupling_map=CouplingMap.from_line(100),
        basis_gates=["rz", "sx", "cx"],
        initial_layout=[90, 88, 89],
        seed_transpiler=0,
    )


def with_idle_qubits():
    circuit = QuantumCircuit(3)
    circuit.rx(0.4, 1)
    circuit.barrier()
    return circuit


@pytest.mark.parametrize(
    "pub",
    [
        (CIRCUIT, "XYZ", values()),
        (CIRCUIT, "XYZ", values(), 0.1),
        (CIRCUIT, THREE, values()),
        (CIRCUIT, THREE, values(3)),
        (CIRCUIT, THREE, values(2, 1), 0.1),
        (CIRCUIT, [[observable] for observable in THREE], values(3, 2)),
        (CIRCUIT, "ZZI", {tuple(CIRCUIT.parameters)[::-1]: values(2)}),
        (with_idle_qubits(), ["ZYZ", "XYI", "IZY", "ZII"]),
        (QuantumCircuit(2), ["ZZ", "XI"]),
    ],
)
def test_estimator(pub):
    ours, theirs = (
        kind(seed=1).run([pub, pub]).result() for kind in (Estimator, StatevectorEstimator)
    )
    assert ours.metadata == theirs.metadata
    assert ours[1].metadata == theirs[1].metadata
    for name in ("evs", "stds"):
        assert_allclose(ours[1].data[name], theirs[1].data[name], atol=1e-10, strict=True)


def test_projectors():
    """Qiskit's own estimator takes none."""
    circuit = with_idle_qubits()
    observables = [SparseObservable(label) for label in ("0r+", "1ZI", "I10")]
    matrices = map(SparsePauliOp.from_sparse_observable, observables)
    expected = [Statevector(circuit).expectation_value(matrix) for matrix in matrices]
    (result,) = Estimator().run([(circuit, observables)]).result()
    assert_allclose(result.data.evs, expected, atol=1e-10)


def test_registers_and_bit_order():
    angles = ParameterVector("a", 4)
    wide, narrow = ClassicalRegister(11, "wide"), ClassicalRegister(2, "narrow")
    circuit = QuantumCircuit(QuantumRegister(2), QuantumRegister(3), wide, narrow)
    circuit.add_register(ClassicalRegister(1, "unused"))
    for qubit, angle in zip([0, 1, 3, 4], angles, strict=True):
        circuit.rx(angle, qubit)
    circuit.measure([4, 0, 2, 1], [wide[0], wide[9], wide[3], narrow[0]])
    circuit.measure([4, 3], [narrow[1], narrow[0]])
    flips = np.pi * (np.arange(16).reshape(2, 8, 1) >> np.arange(4) & 1)
    pubs = [(circuit, flips), (circuit, flips[1, 3], 5), circuit.assign_parameters(flips[1, 7])]
    ours, theirs = (kind().run(pubs, shots=3).result() for kind in (Sampler, StatevectorSampler))
    for found, expected in zip(ours, theirs, strict=True):
        assert dict(found.data.items()) == dict(expected.data.items())
        assert found.data.shape == expected.data.shape
        assert found.metadata == expected.metadata


def test_transpiled_circuits():
    observable = SparsePauliOp(["ZXI", "IYY"], [1, 0.5])
    state = Statevector(CIRCUIT.assign_parameters(values()))
    circuit = on_a_device(CIRCUIT)
    (result,) = (
        Estimator().run([(circuit, observable.apply_layout(circuit.layout), values())]).result()
    )
    assert_allclose(result.data.evs, state.expectation_value(observable), atol=1e-10)

    pub = on_a_device(CIRCUIT.measure_all(inplace=False)), values(), 40_000
    first, again, other = (Sampler(seed=k).run([pub]).result()[0].data.meas for k in (1, 1, 2))
    assert first == again
    assert first != other
    shares = np.bincount(first.array[:, 0], minlength=8) / 40_000
    assert_allclose(shares, state.probabilities(), atol=0.01)


def test_in_qiskit_machine_learning():
    job = [CIRCUIT], [SparsePauliOp("ZXY")], values(1)
    ours, theirs = (
        ParamShiftEstimatorGradient(kind()).run(*job).result().gradients
        for kind in (Estimator, StatevectorEstimator)
    )
    assert_allclose(ours, theirs, atol=1e-10)

    x = values(3)[:, :2]
    fidelity = ComputeUncompute(Sampler(default_shots=40_000, seed=0))
    gram = FidelityQuantumKernel(feature_map=zz_feature_map(2), fidelity=fidelity).evaluate(x)
    assert_allclose(gram, Kernel(feature_map=zz_feature_map(2)).evaluate(x), atol=0.02)


@pytest.mark.parametrize("qubits", [1, 3])
def test_what_is_not_unitary_is_refused(qubits):
    circuit = QuantumCircuit(qubits, 1)
    circuit.h(0)
    circuit.measure(0, 0)
    nested, early, branching = QuantumCircuit(qubits, 1), circuit.copy(), circuit.copy()
    nested.append(circuit.to_instruction(), nested.qubits, nested.clbits)
    early.h(0)
    with branching.if_test((branching.cregs[0], 1)):
        branching.x(qubits - 1)
    for refused, cause in [(nested, "decompose"), (early, "measure"), (branching, "control flow")]:
        with pytest.raises(ValueError, match=cause):
            Sampler().run([refused]).result()
