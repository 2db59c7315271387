import copy
import pickle

import numpy as np
import pandas as pd
import pennylane as qml
import pytest
import torch
from qiskit import QuantumCircuit
from qiskit.quantum_info import Pauli, Statevector
from scipy import sparse, stats

import ketflow as kf

RANDOM = np.random.default_rng(0)
X = RANDOM.random((21, 3)) * 3
W = RANDOM.random((2, 3)) * 6
PAULIS = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])


def add_gates(circuit, x, w):
    for layer in w:
        for k in range(3):
            circuit.ry(x[k] * layer[k], k)
            circuit.rz(x[k - 1] + layer[k], k)
        circuit.cx(0, 1)
        circuit.crx(layer[0], 2, 0)
    return circuit


def layers(order="little"):
    circuit = kf.Circuit(3, features=3, weights=(2, 3), order=order)
    return add_gates(circuit, circuit.features, circuit.weights)


def turns(qubits):
    circuit = kf.Circuit(qubits, features=qubits, weights=1)
    for k, x in enumerate(circuit.features):
        circuit.ry(x * circuit.weights[0], k)
    return circuit


def bloch_of(states, order):
    qubits = int(np.log2(states.shape[1]))
    by_qubit = np.asarray(states).reshape(len(states), *[2] * qubits)
    axes = range(1, qubits + 1) if order == "big" else range(qubits, 0, -1)
    halves = np.stack([np.moveaxis(by_qubit, k, 1).reshape(len(states), 2, -1) for k in axes], 1)
    return np.einsum("nqai,pab,nqbi->nqp", halves.conj(), PAULIS, halves).real


def close(a, b, tolerance=1e-11):
    return a.shape == np.shape(b) and np.allclose(a, b, 0, tolerance)


def test_values_are_qiskits():
    states = [Statevector(add_gates(QuantumCircuit(3), row, W)) for row in X]
    want = [[state.expectation_value(Pauli(p)) for p in ("YIX", "IZI")] for state in states]
    assert close(kf.expect(X, layers(), ["X0 Y2", "Z1"], weights=W), want)
    for on in (None, [2, 0], [1]):
        want = [state.probabilities(on) for state in states]
        assert close(kf.probabilities(X, layers(), on=on, weights=W), want)


@pytest.mark.parametrize("on", [[0, 1, 2], [2, 0], [1]])
def test_probabilities_are_pennylanes(on):
    @qml.qnode(qml.device("default.qubit"))
    def reference(x):
        qml.IQPEmbedding(x, range(3), n_repeats=2)
        return qml.probs(on)

    assert close(kf.probabilities(X, kf.IQPEmbedding(2), on=on), reference(X))


@pytest.mark.parametrize("order", ["little", "big"])
@pytest.mark.parametrize(
    ("encoding", "data", "keywords"),
    [
        *((name, X, {}) for name in ("amplitude", "angle", "phase", "iqp", "iqp-z", "qiskit-z")),
        *((name, X, {}) for name in ("qiskit-zz", "pennylane-angle", "pennylane-iqp")),
        ("amplitude", X + 1j * X[::-1], {"qubits": 3}),
        ("basis", [1, 6, 4], {"qubits": 3}),
        ("pennylane-basis", [[1, 0, 0], [0, 1, 1]], {}),
        ("angle", RANDOM.random((2, 13)), {}),
        (layers(), X, {"weights": W}),
        (layers("big"), X, {"weights": W}),
    ],
)
def test_every_read_out_follows_from_the_states(encoding, data, keywords, order):
    keywords = keywords | {"order": order}
    states = kf.encode(data, encoding, **keywords)
    vectors = bloch_of(states, order)
    assert close(kf.bloch(data, encoding, **keywords), vectors)
    assert close(kf.bloch(states, order=order), vectors)
    assert close(kf.expect(data, encoding, **keywords), vectors[..., 2])
    assert close(kf.probabilities(data, encoding, **keywords), abs(states.numpy()) ** 2)
    narrow = kf.bloch(data, encoding, dtype="complex64", **keywords)
    assert narrow.dtype == np.float32
    assert close(narrow, vectors, 1e-5)
    distances = ((vectors[:, None] - vectors) ** 2).sum((2, 3)) / 2
    gram = kf.kernel(data, encoding=encoding, kind="projected", gamma=0.7, **keywords)
    assert close(gram, np.exp(-0.7 * distances))


def test_states_bring_their_order_and_precision():
    states = kf.encode(X, "pennylane-angle", dtype="complex64")
    means = kf.expect(states)
    assert means.dtype == np.float32
    assert close(means, np.cos(X), 1e-6)
    with pytest.raises(ValueError, match="order='big'"):
        kf.expect(states, order="little")
    with pytest.raises(TypeError, match="write observables="):
        kf.expect(states, "Z0")
    few = kf.encode([5, 2], "basis", qubits=3, sparse=True)
    assert kf.expect(few, order="little").tolist() == [[-1, 1, -1], [1, -1, 1]]
    with pytest.raises(ValueError, match="needs `order`"):
        kf.expect(few)


def test_product_states_take_any_number_of_qubits():
    x = RANDOM.random((5, 1000))
    circuit = turns(1000)
    assert close(kf.expect(x, circuit, weights=[2]), np.cos(2 * x))
    assert close(kf.bloch(x, "angle")[..., 0], np.sin(2 * x))
    assert close(kf.expect(x, "angle", shots=10**12, seed=0), np.cos(2 * x), 1e-5)
    by_weight = kf.jacobian(x, circuit, "Z999", weights=[2]).weights
    assert close(by_weight[:, 0], -x[:, -1:] * np.sin(2 * x[:, -1:]))
    x /= 20
    want = (np.cos(x[:, None] - x) ** 2).prod(2)
    assert close(kf.kernel(x, encoding=circuit, weights=[2]), want)
    want = np.exp(-(1 - np.cos(2 * (x[:, None] - x))).sum(2))
    assert close(kf.kernel(x, encoding=circuit, weights=[2], kind="projected"), want)


@pytest.mark.parametrize(("dtype", "error"), [("complex128", 1e-13), ("complex64", 1e-5)])
@pytest.mark.parametrize("order", ["little", "big"])
@pytest.mark.parametrize("qubits", range(1, 8))
def test_sums_of_z_strings(qubits, order, dtype, error, simd_levels):
    random = np.random.default_rng(qubits)
    x = random.normal(size=(2**15 // 2**qubits + 13, 2**qubits, 2)) @ [1, 1j]
    chances = abs(x) ** 2 / (abs(x) ** 2).sum(1, keepdims=True)
    bits = np.arange(2**qubits)[:, None] >> np.arange(qubits) & 1
    signs = 1 - 2 * (bits if order == "little" else bits[:, ::-1])
    for count in (1, 3, 8, 9, 16, 17):
        strings = [np.flatnonzero(random.random(qubits) < 0.5) for _ in range(count)]
        texts = ["0.5 Z0 - 2 " + " ".join(f"Z{k}" for k in string) for string in strings]
        diagonals = [0.5 * signs[:, 0] - 2 * signs[:, string].prod(1) for string in strings]
        for _ in simd_levels():
            got = kf.expect(x, "amplitude", texts, order=order, dtype=dtype)
            assert close(got, chances @ np.transpose(diagonals), error)


def differences(function, at, step=1e-6):
    moves = np.eye(at.size).reshape(-1, *at.shape) * step
    slopes = [(function(at + move) - function(at - move)) / (2 * step) for move in moves]
    return np.stack(slopes, -1).reshape(*slopes[0].shape, *at.shape)


def test_jacobian_of_a_circuit():
    def means(x, w):
        return kf.expect(x, layers(), ["0.5 X0 Y2 - Z1", "Z0"], weights=w)

    by_features, by_weights = kf.jacobian(X, layers(), ["0.5 X0 Y2 - Z1", "Z0"], weights=W)
    assert close(by_features, differences(lambda move: means(X + move, W), np.zeros(3)), 1e-7)
    assert close(by_weights, differences(lambda w: means(X, w), W), 1e-7)


@pytest.mark.parametrize("encoding", ["amplitude", "angle", "iqp", "qiskit-zz", "pennylane-iqp"])
def test_jacobian_keeps_the_shape_of_a_row(encoding):
    x = RANDOM.random((5, 2, 3))
    got = kf.jacobian(x, encoding, order="big")
    want = differences(lambda move: kf.expect(x + move, encoding, order="big"), np.zeros((2, 3)))
    assert close(got.features, want, 1e-6)
    assert got.weights.shape == (*want.shape[:2], 0)


def test_jacobian_is_pennylanes():
    @qml.qnode(qml.device("default.qubit"))
    def reference(x):
        qml.IQPEmbedding(x, range(3), n_repeats=2)
        return qml.expval(qml.X(0) @ qml.Y(2))

    want = [[qml.grad(reference)(qml.numpy.array(row))] for row in X[:2]]
    assert close(kf.jacobian(X[:2], kf.IQPEmbedding(2), "X0 Y2").features, want)


CALLS = {
    "expect": kf.expect,
    "estimate": lambda *a, **k: kf.expect(*a, shots=50, seed=1, **k),
    "bloch": kf.bloch,
    "probabilities": kf.probabilities,
    "sample": lambda *a, **k: kf.sample(*a, shots=50, seed=1, **k),
    "jacobian": lambda *a, **k: np.dstack(
        [d.reshape(*d.shape[:2], np.prod(d.shape[2:])) for d in kf.jacobian(*a, **k)]
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_results_do_not_depend_on_the_source_the_batches_or_the_threads(
    name, tmp_path, set_threads
):
    def call(data, **keywords):
        return CALLS[name](data, layers(), weights=W, **keywords)

    x = np.random.default_rng(1).random((700, 3))
    want = call(x)
    table = pd.DataFrame(x, columns=list("abc")).assign(y=1)
    table[:301].to_csv(tmp_path / "1.csv", index=False)
    table[301:].to_csv(tmp_path / "2.csv", index=False)
    for data in (table, tmp_path / "*.csv"):
        assert np.array_equal(call(data, label="y"), want)
    for data in (sparse.csr_array(x), torch.tensor(x), x[:5], x[0], x[:0]):
        got = call(data)
        assert np.array_equal(got, want[: len(got)])
    assert np.array_equal(call(x.T, layout="FN->NF"), want)
    for count in (1, 3):
        set_threads(count)
        assert np.array_equal(call(x), want)
    if name != "jacobian":
        out = np.zeros_like(want)
        assert call(x, out=out) is out
        assert np.array_equal(out, want)
        with pytest.raises(ValueError, match="out is"):
            call(x, out=out[1:])


@pytest.mark.parametrize("name", [*CALLS, "kernel", "projected"])
def test_bad_input(name):
    kinds = {"kernel": "fidelity", "projected": "projected"}
    call = CALLS.get(name) or (lambda x, e, **k: kf.kernel(x, None, e, kind=kinds[name], **k))
    x = np.ones((600, 3))
    x[[411, 590], 1] = np.nan
    with pytest.raises(kf.RowError, match="row 411 is not finite") as raised:
        call(x, layers(), weights=W)
    assert raised.value.row == 411
    for keywords, cause in [
        ({}, "needs `weights`"),
        ({"weights": W.T}, r"shape \[2, 3\]"),
        ({"weights": W * np.inf}, "weight"),
        ({"weights": W, "invalid": "skip"}, "skips no rows"),
        ({"weights": torch.tensor(W, requires_grad=True)}, "requires gradients"),
        ({"weights": list(torch.tensor(W, requires_grad=True))}, "requires gradients"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call(X, layers(), **keywords)
    with pytest.raises(ValueError, match="requires gradients"):
        call(torch.tensor(X, requires_grad=True), "angle")
    with pytest.raises(TypeError, match="no keyword argument"):
        call(X, "angle", weight=1)
    if name in CALLS:
        with pytest.raises(ValueError, match="needs `order`"):
            call(X, "amplitude")


def test_bad_options():
    for keywords in ({"shots": 0}, {"shots": 1.5}, {"shots": True}, {"shots": 5, "seed": -1}):
        with pytest.raises(ValueError, match=r"(shots|seed) is"):
            kf.sample(X, "angle", **keywords)
    for on in ([3], [0, 0], [-1], [0.0]):
        with pytest.raises(ValueError, match="qubit"):
            kf.probabilities(X, "angle", on=on)
    with pytest.raises(MemoryError):
        kf.sample(X, "angle", shots=2**50)
    with pytest.raises(MemoryError):
        kf.sample(np.ones(50), "qiskit-zz", shots=1)
    for keywords in (
        {"kind": "rbf"},
        {"gamma": 2},
        {"kind": "projected", "gamma": -1},
        {"kind": "projected", "gamma": np.nan},
        {"kind": "projected", "shots": 5},
    ):
        with pytest.raises(ValueError, match=r"kind|gamma|shots"):
            kf.kernel(X, **keywords)
    with pytest.raises(TypeError, match="second argument is y"):
        kf.kernel(X, layers())


@pytest.mark.parametrize("encoding", ["angle", "qiskit-zz"])
def test_nothing_to_measure(encoding):
    assert kf.expect(X, encoding, []).shape == kf.expect(X, encoding, [], shots=1).shape == (21, 0)
    assert kf.jacobian(X, encoding, []).features.shape == (21, 0, 3)
    assert close(kf.probabilities(X, encoding, on=[]), np.ones((21, 1)))


@pytest.mark.parametrize("on", [None, [2, 0]])
def test_samples_follow_the_probabilities(on):
    keywords = {"weights": W, "on": on, "order": "big"}
    samples = kf.sample(X[:4], layers(), shots=20_000, seed=3, **keywords)
    assert samples.dtype == np.int64
    for row, chances in zip(samples, kf.probabilities(X[:4], layers(), **keywords), strict=True):
        counts = np.bincount(row, minlength=len(chances))
        assert stats.chisquare(counts, chances * 20_000).pvalue > 1e-3


@pytest.mark.parametrize("shots", [130, 256, 5000])
def test_more_shots_begin_with_the_same_draws(shots):
    """Few are found by bisection, and many by a guide table."""
    random = np.random.default_rng(0)
    x = random.random((30, 256)) ** 8 * (random.random((30, 256)) < 0.6)
    x[0] = np.arange(256) == 255
    x[1] = np.arange(256) == 0
    many, few = (kf.sample(x, order="big", shots=count, seed=1) for count in (shots, 120))
    assert np.array_equal(many[:, :120], few)
    assert np.take_along_axis(x, many, 1).all()


def test_draws_are_possible_and_differ_by_row_and_seed():
    def draw(seed):
        return kf.sample([[0, 1, 0, 0, 1, 0]] * 2, order="little", shots=200, seed=seed)

    assert set(draw(0).flat) == {1, 4}
    rows = np.vstack([draw(seed) for seed in (0, 1, None, None)])
    assert len(np.unique(rows, axis=0)) == 8


def is_binomial(frequencies, shots, chance):
    hits = frequencies * shots
    assert close(hits, hits.round(), 1e-9)
    edges = np.unique(stats.binom.ppf(np.linspace(0.1, 0.9, 9), shots, chance))
    counts = np.bincount(np.searchsorted(edges, hits.round().ravel()), minlength=len(edges) + 1)
    chances = np.diff([0, *stats.binom.cdf(edges, shots, chance), 1])
    return stats.chisquare(counts, chances * hits.size).pvalue > 1e-3


@pytest.mark.parametrize("shots", [10, 1000])
def test_estimates_are_binomial(shots):
    x = np.full((4000, 2), 0.9)
    means = kf.expect(x, "angle", ["Z0", "3 - 2 X1"], shots=shots, seed=5)
    assert is_binomial((1 + means[:, 0]) / 2, shots, np.cos(0.9) ** 2)
    assert close(means[:, 1].mean(), 3 - 2 * np.sin(1.8), 0.1 / shots**0.5)
    assert abs(np.corrcoef(means.T)[0, 1]) < 0.06
    gram = kf.kernel(x[:150], 0 * x[:140], "angle", shots=shots, seed=5)
    assert is_binomial(gram, shots, np.cos(0.9) ** 4)
    assert abs(np.corrcoef(gram[1:].ravel(), gram[:-1].ravel())[0, 1]) < 0.03


@pytest.mark.parametrize("dtype", ["complex128", "complex64"])
@pytest.mark.parametrize("keywords", [{"shots": 100, "seed": 2}, {"kind": "projected"}])
def test_kernels_are_symmetric_and_do_not_depend_on_blocks(keywords, dtype):
    x = np.random.default_rng(2).random((270, 3))
    keywords = keywords | {"encoding": "qiskit-zz", "dtype": dtype}
    gram = kf.kernel(x, **keywords)
    assert gram.dtype == np.dtype(dtype).type(0).real.dtype
    assert (gram == gram.T).all()
    assert (gram.diagonal() == 1).all()
    assert np.array_equal(kf.kernel(x, memory=6000, **keywords), gram)
    assert np.array_equal(np.triu(kf.kernel(x[:150], x, **keywords), 1), np.triu(gram[:150], 1))


@pytest.mark.parametrize("gamma", [0, 1e-9, 30, 400, 1e300])
def test_projected_kernels_keep_their_digits(gamma):
    vectors = kf.bloch(X, "amplitude", order="big")
    want = np.exp(-gamma / 2 * ((vectors[:5, None] - vectors) ** 2).sum((2, 3)))
    assert np.allclose(kf.kernel(X[:5], X, kind="projected", gamma=gamma), want, 1e-12, 1e-300)


def test_a_circuits_kernel():
    states = kf.encode(X, layers(), weights=W).numpy()
    want = abs(states.conj() @ states.T) ** 2
    assert close(kf.kernel(X, encoding=layers(), weights=W), want)
    assert close(kf.kernel(X[:4], X, layers(), weights=W), want[:4])


def test_a_circuits_states_are_saved_and_drawn(tmp_path):
    states = kf.encode(X, layers("big"), weights=W)
    kf.write(tmp_path / "states.npz", states)
    for same in (states, kf.load(tmp_path / "states.npz"), pickle.loads(pickle.dumps(states))):
        assert same.order == "big"
        assert same.encoding == "a circuit of 3 qubits, 3 features, 6 weights and 16 gates"
        assert np.array_equal(same, states)
    assert close(np.sum([bar.get_height() for bar in states.plot(1).patches]), 1)


def test_a_loader_keeps_its_own_circuit_and_weights():
    circuit, weights = layers(), W.copy()
    loader = kf.Loader(X, circuit, weights=weights, batch_size=8)
    circuit.x(0)
    weights[:] = 0
    for same in (loader, pickle.loads(pickle.dumps(loader))):
        assert np.array_equal(np.vstack(list(same)), kf.encode(X, layers(), weights=W))
        assert next(iter(same)).encoding.endswith("16 gates")
    with pytest.raises(ValueError, match="requires gradients"):
        kf.Loader(X, circuit, weights=torch.tensor(W, requires_grad=True))


def test_dask_keys_follow_the_whole_content():
    import ketflow.dask

    circuit, weights = layers(), W.copy()
    states = ketflow.dask.encode(X, circuit, weights=weights)
    gram = ketflow.dask.kernel(X, encoding=circuit, weights=weights, chunks=8, kind="projected")
    assert ketflow.dask.encode(X, layers(), weights=W).name == states.name
    twin = copy.copy(circuit)
    circuit.rx(0.1, 0)
    twin.rx(np.nextafter(0.1, 1), 0)
    weights[0, 0] += 1e-15
    cases = [(layers(), W), (layers(), weights), (circuit, W), (twin, W)]
    for call in (ketflow.dask.encode, ketflow.dask.kernel):
        assert len({call(X, encoding=c, weights=w).name for c, w in cases}) == 4
    weights[:] = 0
    assert np.array_equal(states.compute(), kf.encode(X, layers(), weights=W))
    assert close(gram.compute(), kf.kernel(X, encoding=layers(), weights=W, kind="projected"))


def test_an_infinite_slope_gives_nan_for_its_own_feature_only():
    circuit = kf.Circuit(1, features=1, weights=1)
    (x,), (w,) = circuit.features, circuit.weights
    circuit.ry(np.arccos(x) + w * np.log(x), 0)
    features, weights = kf.jacobian([[1.0], [0.5]], circuit, "Z0", weights=[0.0])
    np.testing.assert_allclose(features.ravel(), [np.nan, 1], equal_nan=True)
    np.testing.assert_allclose(weights.ravel(), [0, -np.sqrt(0.75) * np.log(0.5)])
