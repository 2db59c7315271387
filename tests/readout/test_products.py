"""Derivatives and samples of product states, from their qubits alone."""

import numpy as np
import pytest
import torch
from paired_circuits import assert_same_with_gradients
from scipy import stats

import ketflow as kf
from ketflow.torch import Layer


def random_product(random, qubits):
    """Some angles share features and weights, and some do not."""
    circuit = kf.Circuit(qubits, features=qubits + 2, weights=qubits)
    for k in range(qubits):
        other, weight = random.integers(qubits + 2), random.integers(qubits)
        circuit.ry(circuit.features[k] * circuit.weights[k], k)
        if random.random() < 0.5:
            circuit.rz(np.sin(circuit.features[other]), k)
            circuit.rx(circuit.weights[weight], k)
    return circuit


def entangled_in_name(circuit):
    """The same states, by way of a whole state and a backward pass for each observable."""
    circuit.crx(0 * circuit.features[0], 0, 1)
    return circuit


@pytest.mark.parametrize(("dtype", "error"), [("complex128", 1e-12), ("complex64", 1e-5)])
@pytest.mark.parametrize("order", ["little", "big"])
@pytest.mark.parametrize("seed", range(4))
def test_observables_that_share_a_pass_get_their_own_derivatives(seed, order, dtype, error):
    random = np.random.default_rng(seed)
    circuit = random_product(random, 6)
    x = random.random((19, 8))
    observables = [*(f"Z{k}" for k in range(6)), "X0 Y3", "2 - X1 + Z4 Z5", "1.5", "Y2"]
    keywords = {"weights": random.random(6), "order": order, "dtype": dtype, "scale": 2}
    got = kf.jacobian(x, circuit, observables, **keywords)
    want = kf.jacobian(x, entangled_in_name(circuit), observables, **keywords)
    np.testing.assert_allclose(got.features, want.features, atol=error)
    np.testing.assert_allclose(got.weights, want.weights, atol=error)


def test_many_observables_on_one_weight():
    circuit = kf.Circuit(70, features=70, weights=1)
    for k in range(70):
        circuit.ry(circuit.features[k] * circuit.weights[0], k)
    x = np.random.default_rng(0).random((3, 70))
    by_features, by_weight = kf.jacobian(x, circuit, weights=[2])
    np.testing.assert_allclose(by_features, -2 * np.sin(2 * x)[:, None] * np.eye(70), atol=1e-14)
    np.testing.assert_allclose(by_weight[..., 0], -x * np.sin(2 * x))


def test_an_infinite_slope_spoils_no_other_qubit():
    circuit = kf.Circuit(2, features=2)
    circuit.ry(np.sqrt(circuit.features[0]), 0)
    circuit.ry(circuit.features[1], 1)
    np.testing.assert_allclose(kf.jacobian([0, 1], circuit).features[0, 1], [0, -np.sin(1)])


@pytest.mark.parametrize("order", ["little", "big"])
@pytest.mark.parametrize("on", [None, [4, 0, 2], []])
def test_samples_are_those_of_the_whole_state(on, order):
    random = np.random.default_rng(0)
    circuit = random_product(random, 6)
    x = 3 * random.random((1500, 8))
    keywords = {"weights": random.random(6), "order": order, "on": on, "shots": 3, "seed": 1}
    got = kf.sample(x, circuit, **keywords)
    assert np.array_equal(got, kf.sample(x, entangled_in_name(circuit), **keywords))


def test_each_of_many_qubits_is_drawn_apart():
    angles = np.linspace(0.6, 1, 54)
    angles[[3, 40]] = 0, np.pi / 2
    bits = kf.sample(angles, "angle", shots=20_000, seed=0).T >> np.arange(54) & 1
    assert not bits[:, 3].any()
    assert bits[:, 40].all()
    bits, chances = np.delete(bits, [3, 40], 1), np.delete(np.sin(angles) ** 2, [3, 40])
    tests = map(stats.binomtest, bits.sum(0), [20_000] * 52, chances)
    assert min(test.pvalue for test in tests) > 1e-4
    assert abs(np.corrcoef(bits.T) - np.eye(52)).max() < 0.035


@pytest.mark.parametrize("order", ["little", "big"])
@pytest.mark.parametrize("on", [[3], [4, 0, 2], [5, 4, 3, 2, 1]])
def test_some_probabilities_and_their_gradients_are_the_whole_states(on, order):
    random = np.random.default_rng(0)
    circuit = random_product(random, 6)
    x = torch.tensor(3 * random.random((20, 8)), requires_grad=True)
    ours, whole = (
        Layer(encoding, probabilities=on, order=order).double()
        for encoding in (circuit, entangled_in_name(circuit))
    )
    whole.weights = ours.weights
    assert_same_with_gradients(ours(x), whole(x), (x, ours.weights))


def test_a_few_qubits_of_a_wide_product_state():
    angles = np.random.default_rng(0).random((3, 500))
    angles[:, [7, 400]] = 0, np.pi / 2
    cos, sin = np.cos(angles[:, 499]) ** 2, np.sin(angles[:, 499]) ** 2
    want = np.stack([0 * cos, cos, 0 * cos, sin], axis=1)
    np.testing.assert_allclose(kf.probabilities(angles, "angle", on=[400, 499]), want, atol=1e-15)
    assert (kf.sample(angles, "angle", on=[7, 400], shots=5) == 2).all()
    assert (kf.sample(np.full(63, np.pi / 2), "angle", shots=2) == 2**63 - 1).all()
    with pytest.raises(ValueError, match="holds 63 qubits and not 500; name fewer with `on`"):
        kf.sample(angles, "angle", shots=1)
    with pytest.raises(ValueError, match="qubit 7 twice"):
        kf.probabilities(angles, "angle", on=[7, 7])
    angles[1, 20] = np.nan
    with pytest.raises(kf.RowError, match="row 1"):
        kf.probabilities(angles, "angle", on=[0])
