"""ketflow.qiskit's networks and models, against Qiskit Machine Learning's."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.circuit.library import real_amplitudes, z_feature_map, zz_feature_map
from qiskit.primitives import StatevectorEstimator, StatevectorSampler
from qiskit.quantum_info import Operator, SparsePauliOp, Statevector
from qiskit.transpiler import CouplingMap, generate_preset_pass_manager
from qiskit_aer.primitives import EstimatorV2, SamplerV2
from qiskit_machine_learning import QiskitMachineLearningError, algorithms, gradients
from qiskit_machine_learning import neural_networks as theirs
from qiskit_machine_learning.circuit.library import raw_feature_vector
from qiskit_machine_learning.connectors import TorchConnector
from qiskit_machine_learning.optimizers import COBYLA, L_BFGS_B

from ketflow.qiskit import VQC, VQR, EstimatorQNN, SamplerQNN

OBSERVABLES = [SparsePauliOp(["ZI", "XY", "II"], [0.5, -2, 0.25]), SparsePauliOp("IX")]


def model(qubits=2):
    feature_map, ansatz = zz_feature_map(qubits, reps=1), real_amplitudes(qubits, reps=1)
    return {
        "circuit": feature_map.compose(ansatz),
        "input_params": list(feature_map.parameters)[::-1],
        "weight_params": list(ansatz.parameters),
        "input_gradients": True,
    }


def random(*shape):
    return np.random.default_rng(shape).random(shape)


def results(network, x, weights):
    return network.forward(x, weights), *network.backward(x, weights)


def assert_same(network, reference, x, weights):
    found, expected = results(network, x, weights), results(reference, x, weights)
    for ours, value in zip(found, expected, strict=True):
        if value is None:
            assert ours is None
        else:
            assert_allclose(ours, value, rtol=0, atol=1e-10, strict=True)


def projectors(outputs, count):
    """Qiskit's sampler has shot noise, so exact values come from its estimator."""
    diagonals = [np.equal(outputs, output) * 1.0 for output in range(count)]
    return [SparsePauliOp.from_operator(Operator(np.diag(diagonal))) for diagonal in diagonals]


def pass_manager():
    return generate_preset_pass_manager(
        1,
        coupling_map=CouplingMap.from_line(80),
        basis_gates=["rz", "sx", "cx"],
        initial_layout=[71, 69, 70],
        seed_transpiler=0,
    )


@pytest.mark.parametrize(
    ("shape", "keywords"),
    [
        ((2,), {}),
        ((2, 2), {"observables": OBSERVABLES}),
        ((2, 1, 2), {"observables": OBSERVABLES[0], "input_gradients": False}),
    ],
)
def test_estimator_network(shape, keywords):
    keywords = model() | keywords
    reference = theirs.EstimatorQNN(**keywords, default_precision=0)
    network = pickle.loads(pickle.dumps(EstimatorQNN(**keywords)))
    assert_same(network, reference, random(*shape), random(4))


@pytest.mark.parametrize("input_gradients", [False, True])
@pytest.mark.parametrize("kind", ["input_params", "weight_params"])
def test_only_inputs_or_only_weights(kind, input_gradients):
    circuit = real_amplitudes(1, reps=1)
    keywords = {"circuit": circuit, kind: circuit.parameters, "input_gradients": input_gradients}
    given = (random(2), None) if kind == "input_params" else (None, random(2))
    observables = projectors([0, 1], 2)
    reference = theirs.EstimatorQNN(**keywords, observables=observables, default_precision=0)
    for network in (EstimatorQNN(**keywords, observables=observables), SamplerQNN(**keywords)):
        assert_same(network, reference, *given)
        with pytest.raises(QiskitMachineLearningError, match="needs its 2"):
            network.forward(None, None)


def test_sampler_network():
    keywords = model()
    x, weights = random(1, 2), random(4)
    observables = projectors(range(4), 4)
    reference = theirs.EstimatorQNN(**keywords, observables=observables, default_precision=0)
    network = pickle.loads(pickle.dumps(SamplerQNN(**keywords)))
    assert_same(network, reference, x, weights)

    plain = results(network, x, weights)
    network.set_interpret(lambda number: (number % 2, 0), (2, 3))
    for found, values in zip(results(network, x, weights), plain, strict=True):
        assert_allclose(found[:, :, 0], values[:, :2] + values[:, 2:], atol=1e-12)
        assert not found[:, :, 1:].any()
    network.set_interpret(lambda number: number, 3)
    with pytest.raises(QiskitMachineLearningError, match="number 3 is interpreted as"):
        network.forward(x, weights)


def test_partial_and_permuted_measurements():
    keywords = model(3)
    x, weights = random(2, 3), random(6)
    observables = projectors([(k >> 2) + 2 * (k & 1) for k in range(8)], 4)
    reference = EstimatorQNN(**keywords, observables=observables)
    keywords["circuit"].add_register(ClassicalRegister(3, "meas"))
    keywords["circuit"].measure([2, 0], [0, 2])
    network = SamplerQNN(**keywords)
    pairs = zip(results(network, x, weights), results(reference, x, weights), strict=True)
    for found, expected in pairs:
        assert_allclose(found[:, [0, 1, 4, 5]], expected, atol=1e-10)
        assert not found[:, [2, 3, 6, 7]].any()
    sampled = theirs.SamplerQNN(**keywords, sampler=StatevectorSampler(default_shots=4000, seed=1))
    assert_allclose(network.forward(x, weights), sampled.forward(x, weights), atol=0.04)


@pytest.mark.parametrize("measured", ["never", "before", "after"])
def test_transpiled_circuits_give_their_own_qubits(measured):
    keywords = model(3)
    reference = SamplerQNN(**keywords)
    circuit = keywords["circuit"].copy()
    if measured == "before":
        circuit.measure_all()
    circuit = pass_manager().run(circuit)
    if measured == "after":
        circuit.measure_all()
    assert_same(SamplerQNN(**keywords | {"circuit": circuit}), reference, random(2, 3), random(6))


def test_observables_of_a_transpiled_circuit():
    keywords = model(3)
    observable = SparsePauliOp(["ZXI", "IYY"], [1, 0.5])
    reference = EstimatorQNN(**keywords, observables=observable)
    keywords["circuit"] = pass_manager().run(keywords["circuit"])
    moved = observable.apply_layout(keywords["circuit"].layout)
    assert_same(EstimatorQNN(**keywords, observables=moved), reference, random(2, 3), random(6))
    with pytest.raises(ValueError, match="apply_layout"):
        EstimatorQNN(**keywords, observables=observable)


@pytest.mark.parametrize("kind", [EstimatorQNN, SamplerQNN])
def test_torch_connector(kind):
    network = kind(**model())
    layer = TorchConnector(network, random(4))
    x = torch.tensor(random(3, 2), dtype=torch.float32, requires_grad=True)
    layer(x)[:, 0].sum().backward()
    by_inputs, by_weights = network.backward(random(3, 2), random(4))
    assert_allclose(x.grad, by_inputs[:, 0], atol=1e-5)
    assert_allclose(layer.weight.grad, by_weights[:, 0].sum(0), atol=1e-5)


@pytest.mark.parametrize(
    "kind", [algorithms.NeuralNetworkRegressor, algorithms.NeuralNetworkClassifier]
)
def test_training_takes_qiskits_steps(kind):
    keywords = model() | {"input_gradients": False, "default_precision": 0}
    weights = [
        kind(network(**keywords), optimizer=COBYLA(maxiter=8), initial_point=random(4))
        .fit(random(4, 2), np.array([1, -1, -1, 1]))
        .weights
        for network in (EstimatorQNN, theirs.EstimatorQNN)
    ]
    assert_allclose(*weights, atol=1e-8)


@pytest.mark.parametrize("transpiled", [False, True])
def test_vqc(transpiled):
    x = np.repeat([[0.1] * 3, [1.5] * 3], 4, axis=0) + random(8, 3) / 10
    y = np.repeat(["cat", "dog"], 4)
    classifier = VQC(
        feature_map=z_feature_map(3, reps=1),
        optimizer=L_BFGS_B(maxiter=20),
        initial_point=random(12),
        sampler=StatevectorSampler(),
        pass_manager=pass_manager() if transpiled else None,
    ).fit(x, y)
    assert isinstance(classifier.neural_network, SamplerQNN)
    assert_array_equal(pickle.loads(pickle.dumps(classifier)).predict(x), y)
    circuit = classifier.feature_map.assign_parameters(x[0])
    circuit.compose(classifier.ansatz.assign_parameters(classifier.weights), inplace=True)
    expected = Statevector(circuit).probabilities([0])
    assert_allclose(classifier.predict_proba(x)[0], expected, atol=1e-10)


def test_vqc_of_amplitudes():
    x, y = np.eye(4) + 0.1, np.array([0, 1, 1, 0])
    classifier = VQC(feature_map=raw_feature_vector(4), initial_point=random(8))
    assert classifier.fit(x, y).score(x, y) == 1


def test_vqr(tmp_path):
    x = np.linspace(-1, 1, 9)[:, None]
    regressor = VQR(1, optimizer=L_BFGS_B(), initial_point=random(4)).fit(x, np.cos(2 * x[:, 0]))
    assert isinstance(regressor.neural_network, EstimatorQNN)
    circuit = regressor.feature_map.assign_parameters(x[0])
    circuit.compose(regressor.ansatz.assign_parameters(regressor.weights), inplace=True)
    expected = Statevector(circuit).expectation_value(SparsePauliOp("Z"))
    regressor.to_dill(tmp_path / "model")
    for copy in (pickle.loads(pickle.dumps(regressor)), VQR.from_dill(tmp_path / "model")):
        assert_allclose(copy.predict(x)[0], expected, atol=1e-10)


def test_keywords_that_ask_for_exact_values_are_taken():
    estimator, sampler = StatevectorEstimator(), StatevectorSampler(seed=1)
    for kind, keywords in [
        (EstimatorQNN, {"estimator": estimator}),
        (EstimatorQNN, {"gradient": gradients.ParamShiftEstimatorGradient(estimator)}),
        (SamplerQNN, {"sampler": sampler}),
        (SamplerQNN, {"gradient": gradients.LinCombSamplerGradient(sampler)}),
    ]:
        assert_same(kind(**model(), **keywords), kind(**model()), random(2), random(4))


@pytest.mark.parametrize(
    ("kind", "keyword", "value"),
    [
        (EstimatorQNN, "default_precision", 0.1),
        (EstimatorQNN, "estimator", EstimatorV2()),
        (EstimatorQNN, "estimator", StatevectorEstimator(default_precision=0.1)),
        (EstimatorQNN, "gradient", gradients.SPSAEstimatorGradient(StatevectorEstimator(), 0.1)),
        (SamplerQNN, "sampler", SamplerV2()),
        (SamplerQNN, "sampler", StatevectorSampler(default_shots=10)),
        (VQC, "sampler", SamplerV2()),
        (VQR, "estimator", EstimatorV2()),
    ],
)
def test_other_keywords_are_refused(kind, keyword, value):
    keywords = {"num_qubits": 2} if kind in (VQC, VQR) else {"circuit": QuantumCircuit(1)}
    with pytest.raises(ValueError, match=f"{keyword}.*leave it out"):
        kind(**keywords, **{keyword: value})
