"""Circuits, read-out and gradients on the CUDA device, against the CPU device.

It runs wherever `on_device.py` does. The numbers of qubits are those at which the kernels change:
a state below what a thread holds, a warp or a tile, and one that takes several passes.
"""

import os
import subprocess
import sys

import numpy as np
import pytest

import ketflow as kf
from ketflow import _native
from ketflow._arrays import capsule_of
from ketflow._observables import observable_texts
from ketflow._options import native_options

ON_SHIM = "KETFLOW_TEST_SHIM" in os.environ
if ON_SHIM:
    from shim_library import Library
else:
    from torch_library import Library

TOLERANCE = {"complex64": 2e-5, "complex128": 1e-12}
both_precisions = pytest.mark.parametrize("dtype", TOLERANCE)

# A method of `kf.Circuit`, and its numbers of angles and of qubits.
ONE_QUBIT = [("h", 0, 1), ("t", 0, 1), ("rx", 1, 1), ("ry", 1, 1), ("rz", 1, 1), ("u", 3, 1)]
GATES = [
    *ONE_QUBIT,
    *[(name, 0, 2) for name in ("cx", "cx", "cz", "ch", "swap")],
    *[(name, 1, 2) for name in ("cp", "cry", "rxx", "rzz")],
    *[(name, 0, 3) for name in ("ccx", "cswap")],
]
ANGLES = [
    lambda x, w: x,
    lambda x, w: w,
    lambda x, w: w * x + 0.3,
    lambda x, w: np.sin(x) - w**2,
]
FEATURES, WEIGHTS = 3, 5


@pytest.fixture(scope="module")
def library():
    return Library()


def random_unitary(rng, qubits):
    return np.linalg.qr(rng.normal(size=(2**qubits, 2**qubits, 2)) @ [1, 1j])[0]


def random_circuit(rng, qubits, gates=GATES, count=None, features=FEATURES, **keywords):
    order = ("little", "big")[qubits % 2]
    circuit = kf.Circuit(qubits, features=features, weights=WEIGHTS, order=order, **keywords)
    choices = [gate for gate in gates if gate[2] <= qubits]
    steps = [(("u", 3, 1), [qubit]) for qubit in range(qubits)]
    for choice in rng.integers(len(choices), size=count or 2 * qubits + 4):
        steps.append((choices[choice], rng.permutation(qubits)[: choices[choice][2]].tolist()))
    for (name, angles, _), on in steps:
        picks = rng.integers([len(ANGLES), features, WEIGHTS], size=(angles, 3))
        x, w = circuit.features, circuit.weights
        getattr(circuit, name)(*(ANGLES[a](x[k], w[i]) for a, k, i in picks), *on)
    return circuit


def random_observables(rng, qubits):
    def string():
        on = rng.permutation(qubits)[: rng.integers(1, 5)]
        return " ".join(f"{rng.choice(list('XYZ'))}{qubit}" for qubit in on)

    return [f"Z{qubits - 1}", f"0.5 {string()} - {string()} + 2", string()]


def assert_close(got, want, dtype="complex128"):
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    size = max(1, np.nanmax(abs(want), initial=0))
    np.testing.assert_allclose(got, want, rtol=0, atol=TOLERANCE[dtype] * size)


def measure(rows, options, measurement, check=True):
    return np.from_dlpack(_native.measure(capsule_of(rows), options, measurement, check))


def backward(rows, options, measurement, upstream, check=True, by_row=False):
    arguments = capsule_of(rows), options, measurement, upstream.__dlpack__(), check, by_row
    return [np.from_dlpack(gradient) for gradient in _native.backward(*arguments)]


def compare(rows, encoding, measurements, on_gpu=None, check=True, dtype="complex128", **keywords):
    """The results, and their gradients for a random loss."""
    cpu, gpu = (
        native_options(encoding, dtype=dtype, device=d, **keywords) for d in ("cpu", "cuda")
    )
    on_gpu = rows if on_gpu is None else on_gpu
    rng = np.random.default_rng(0)
    for number, measurement in enumerate(measurements):
        want = measure(rows, cpu, measurement, check)
        assert_close(measure(on_gpu, gpu, measurement, check), want, dtype)
        upstream = rng.normal(size=(*want.shape, 2)) @ [1, 1j if want.dtype.kind == "c" else 0]
        rest = measurement, upstream, check, number % 2 == 1
        for got, want in zip(backward(on_gpu, gpu, *rest), backward(rows, cpu, *rest), strict=True):
            assert_close(got, want, dtype)


def means(observables=None):
    return _native.Measurement.means(observable_texts(observables, None))


def every_measurement(rng, qubits):
    some = rng.permutation(qubits)[: (qubits + 1) // 3].tolist()
    return [
        means(random_observables(rng, qubits)),
        _native.Measurement.state(),
        _native.Measurement.probabilities(some if qubits % 4 else None),
    ]


@both_precisions
@pytest.mark.parametrize("qubits", range(1, 15 if ON_SHIM else 22))
def test_random_circuits(qubits, dtype):
    rng = np.random.default_rng(qubits)
    rows = rng.normal(size=(max(2, 5000 >> max(qubits, 4) | 1) if qubits < 14 else 1, FEATURES))
    circuit, weights = random_circuit(rng, qubits), rng.normal(size=WEIGHTS)
    compare(rows, circuit, every_measurement(rng, qubits), dtype=dtype, weights=weights)


@both_precisions
@pytest.mark.parametrize("qubits", [4, 10, 13])
def test_layers_of_rotations_and_rings(library, qubits, dtype):
    rng = np.random.default_rng(0)
    circuit = kf.Circuit(qubits, features=qubits, weights=(3, qubits))
    for layer in circuit.weights:
        for qubit in range(qubits):
            circuit.rx(circuit.features[qubit], qubit)
            circuit.ry(layer[qubit], qubit)
        for qubit in range(qubits):
            circuit.cx(qubit, (qubit + 1) % qubits)
    wider, view = rng.normal(size=(4, 2 * qubits)).astype("f4"), np.s_[1:, ::2]
    keywords = {"dtype": dtype, "weights": rng.normal(size=(3, qubits))}
    compare(wider[view], circuit, [means()], library.lend(wider, view), **keywords)


@both_precisions
@pytest.mark.parametrize(
    ("qubits", "start", "features"),
    [(1, "amplitude", 2), (5, "amplitude:pad_with=0.5j", 7), (13, "amplitude", 9), (6, "basis", 1)],
)
def test_starts_that_are_no_products(qubits, start, features, dtype):
    rng = np.random.default_rng(qubits)
    circuit = random_circuit(rng, qubits, count=8, features=features, start=start)
    rows = rng.integers(1, 4, size=(3, features)) if start == "basis" else rng.random((3, features))
    keywords = {"dtype": dtype, "weights": rng.normal(size=WEIGHTS)}
    compare(rows, circuit, every_measurement(rng, qubits), **keywords)
    got, want = (kf.encode(rows, circuit, device=name, **keywords) for name in ("cuda", "cpu"))
    assert_close(got.numpy(), want.numpy(), dtype)
    assert got.norms is want.norms is None or np.allclose(got.norms, want.norms, 1e-13, 0)


def test_a_constant_start_and_one_on_some_qubits():
    rng = np.random.default_rng(0)
    constant, partial = (_native.Circuit(5, [4], [0], "big") for _ in range(2))
    constant.start_from(random_unitary(rng, 2)[0].copy().__dlpack__(), [3, 1])
    partial.start_on(_native.Encoding("amplitude"), 3, [4, 2])
    for circuit in map(kf.Circuit._wrap, (constant, partial)):
        circuit.cry(circuit.features[3], 1, 2)
        circuit.global_phase(circuit.features[3])
        compare(rng.normal(size=(3, 4)), circuit, every_measurement(rng, 5))
    complex_rows = rng.normal(size=(3, 4, 2)) @ [1, 1j]
    complex_rows[:, 3] = 0.4
    compare(complex_rows, kf.Circuit._wrap(partial), every_measurement(rng, 5))


@pytest.mark.parametrize(
    ("encoding", "rows"),
    [
        ("amplitude", np.exp(1j * np.arange(15)).reshape(3, 5)),
        ("basis", np.array([[5], [2]])),
        ("pennylane-basis", np.array([[1, 0, 0], [0, 1, 1]])),
        ("phase", np.arange(6).reshape(2, 3)),
        ("iqp", np.arange(12).reshape(2, 6) / 7),
        ("qiskit-pauli:paulis=[Y,XZ]", np.arange(6).reshape(2, 3) / 7),
        ("qiskit-zz", np.arange(24).reshape(2, 12) / 2),
    ],
)
def test_named_encodings(encoding, rows):
    qubits = 12 if encoding == "qiskit-zz" else 3
    measurements = every_measurement(np.random.default_rng(0), qubits)
    compare(rows, encoding, measurements, qubits=qubits, order="big")


@pytest.mark.parametrize(("targets", "dtype"), [(3, "complex64"), (10, "complex128")])
def test_constant_matrices_on_a_state_of_several_tiles(targets, dtype):
    rng = np.random.default_rng(0)
    circuit = random_circuit(rng, 12, ONE_QUBIT, count=1)
    circuit.cx(11, 0)
    # Flipping all its qubits or none, so that the host has few entries to go through.
    sparse = 0.6 * np.eye(2**targets) + 0.8j * np.eye(2**targets)[::-1]
    circuit.unitary(
        random_unitary(rng, 3) if targets == 3 else sparse, range(11, 11 - targets, -1), [1]
    )
    keywords = {"dtype": dtype, "weights": rng.normal(size=WEIGHTS)}
    compare(rng.normal(size=(1, FEATURES)), circuit, [means(["X11 Y9 + Z10"])], **keywords)


def test_a_deep_circuit_is_worked_out_in_double_precision():
    circuit = kf.Circuit(2, features=1)
    for step in range(1100):
        circuit.rx(circuit.features[0] * (1 + step % 3), step % 2)
        circuit.cx(step % 2, 1 - step % 2)
    got, want = (kf.encode([[0.3]], circuit, dtype="complex64", device=d) for d in ("cuda", "cpu"))
    assert abs(got.numpy() - want.numpy()).max() < 1e-7


@pytest.mark.parametrize("entangles", [False, True])
def test_every_function_of_an_angle(entangles):
    circuit = kf.Circuit(3, features=2, weights=1)
    (x, y), w = circuit.features, circuit.weights[0]
    functions = [np.negative, np.abs, np.sqrt, np.exp, np.log, np.sin, np.cos, np.tan]
    functions += [np.arcsin, np.arccos, np.arctan, np.tanh]
    angles = [function(x * w) for function in functions] + [x + y, y - w, x / y, x**y, abs(-y)]
    for number, angle in enumerate(angles):
        (circuit.rx, circuit.ry)[number % 2](angle, number % 3)
    if entangles:
        circuit.rzz(1e6 * w, 0, 1)
    rows = np.random.default_rng(0).uniform(0.1, 0.9, (600, 2))
    compare(rows, circuit, [means(["X0 + Y1", "Z2 X1"])], weights=[0.75])


@both_precisions
def test_circuits_that_are_products_or_phase_layers(dtype):
    rng = np.random.default_rng(0)
    layers = kf.Circuit(5, features=FEATURES, weights=WEIGHTS)
    for _ in range(2):
        for qubit in range(5):
            layers.h(qubit)
        for qubit in range(4):
            layers.rzz(np.cos(layers.features[qubit % 2]) * layers.weights[qubit], qubit, qubit + 1)
    rows, keywords = rng.normal(size=(70, FEATURES)), {"weights": rng.normal(size=WEIGHTS)}
    for circuit in (random_circuit(rng, 5, ONE_QUBIT), layers):
        got, want = (
            kf.encode(rows, circuit, dtype=dtype, device=d, **keywords) for d in ("cuda", "cpu")
        )
        assert_close(got.numpy(), want.numpy(), dtype)
        compare(rows[:3], circuit, every_measurement(rng, 5), dtype=dtype, **keywords)


def test_product_states_of_any_width():
    rng = np.random.default_rng(0)
    long = " ".join(f"Z{qubit}" for qubit in range(300))
    wide = " + ".join(f"X{qubit}" for qubit in range(300))
    measurements = [means([long, wide, "Y7 X299 - 3"]), means()]
    compare(rng.integers(2, size=(3, 300)), "pennylane-basis", measurements)
    measurements.append(_native.Measurement.probabilities([299, 7, 64]))
    compare(rng.normal(size=(3, 300)) / 20, "angle", measurements)
    circuit = random_circuit(rng, 300, ONE_QUBIT)
    compare(rng.normal(size=(3, FEATURES)), circuit, measurements, weights=rng.normal(size=WEIGHTS))


def test_sums_over_many_rows_and_a_rows_results_in_any_batch():
    rng = np.random.default_rng(0)
    circuit, weights = random_circuit(rng, 2, count=3), rng.normal(size=WEIGHTS)
    rows = rng.normal(size=(4200, FEATURES))
    compare(rows, circuit, [means()], weights=weights)
    options = native_options(circuit, dtype="complex64", device="cuda", weights=weights)
    upstream = np.ones((300, 2))
    first, second = (backward(rows[:300], options, means(), upstream) for _ in range(2))
    assert first[1].tobytes() == second[1].tobytes()
    assert (
        backward(rows[299:300], options, means(), upstream[:1])[0].tobytes()
        == first[0][-1].tobytes()
    )
    compare(rows[:0], circuit, every_measurement(rng, 2), weights=weights)


def test_a_backward_pass_in_two_turns_over_many_tiles():
    rng = np.random.default_rng(0)
    circuit = kf.Circuit(18, features=2**18, weights=2, start="amplitude")
    circuit.ry(circuit.weights[1], 17)
    rows = rng.normal(size=(11, 2**18)).astype("f4")
    compare(rows, circuit, [_native.Measurement.state()], dtype="complex64", weights=[0.3, 0.4])


@pytest.mark.parametrize("gates", [ONE_QUBIT, GATES])
@pytest.mark.parametrize("start", [None, "amplitude", "pennylane-basis"])
def test_invalid_rows(library, start, gates):
    rng = np.random.default_rng(0)
    circuit = random_circuit(rng, 3, gates, start=start)
    rows, weights = np.ones((5, FEATURES)), rng.normal(size=WEIGHTS)
    rows[3] = {None: [0, np.inf, 0], "amplitude": 0, "pennylane-basis": [0, 2, 1]}[start]
    compare(rows, circuit, every_measurement(rng, 3), check=False, weights=weights)
    for call in (kf.encode, kf.expect, kf.jacobian):
        with pytest.raises(kf.RowError) as on_cpu:
            call(rows, circuit, weights=weights)
        with pytest.raises(kf.RowError) as on_gpu:
            call(library.lend(rows), circuit, weights=weights)
        assert (str(on_gpu.value), on_gpu.value.row) == (str(on_cpu.value), 3)
    with pytest.raises(kf.RowError, match=r"row 0 .* a weight is not finite"):
        kf.expect(rows[:3], circuit, weights=weights * np.nan, device="cuda")


def test_a_feature_that_no_gate_takes_is_checked_too():
    circuit = kf.Circuit(1, features=2)
    circuit.rx(circuit.features[0], 0)
    states = kf.encode([[1, np.nan], [1, 2]], circuit, invalid="skip", device="cuda")
    assert states.rows.tolist() == [1]


def test_every_call_takes_a_cuda_tensor_or_a_device(library):
    rng = np.random.default_rng(0)
    circuit, weights = random_circuit(rng, 4), rng.normal(size=WEIGHTS)
    rows = rng.normal(size=(7, FEATURES))
    calls = [
        lambda x, **more: kf.encode(x, circuit, **more).numpy(),
        lambda x, **more: kf.expect(x, circuit, ["X0 Y3", "Z1"], **more),
        lambda x, **more: kf.expect(x, circuit, shots=50, seed=1, **more),
        lambda x, **more: kf.jacobian(x, circuit, ["X0 Y3", "Z1"], **more).features,
        lambda x, **more: kf.jacobian(x, circuit, "Y2", **more).weights,
        lambda x, **more: kf.bloch(x, circuit, out=np.empty((7, 4, 3)), **more),
        lambda x, **more: kf.probabilities(x, circuit, on=[2, 0], **more),
        lambda x, **more: kf.sample(x, circuit, shots=20, seed=1, **more),
        lambda x, **more: kf.kernel(x, None, circuit, **more),
        lambda x, **more: kf.kernel(x, None, circuit, kind="projected", **more),
    ]
    for call in calls:
        want = call(rows, weights=weights)
        assert_close(call(rows, weights=weights, device="cuda"), want)
        assert_close(call(library.lend(rows), weights=library.lend(weights)), want)
    states = kf.encode(rows, circuit, weights=weights, device="cuda")
    assert_close(kf.bloch(states), kf.bloch(rows, circuit, weights=weights))
    sparse = kf.SparseTensor([[0, 1], [1, 2]], [0.5, 2], (2, 3))
    assert_close(*(kf.jacobian(sparse, "qiskit-zz", device=d).features for d in ("cuda", "cpu")))


def test_the_command(tmp_path):
    rows = np.random.default_rng(0).normal(size=(9, 3))
    np.save(tmp_path / "in.npy", rows)
    flags = ["--encoding=qiskit-zz", "--observable=X0 Y2", "--device=cuda", "-o", "out.npy"]
    command = [sys.executable, "-m", "ketflow", "expect", "in.npy", *flags]
    subprocess.run(command, check=True, cwd=tmp_path)
    assert_close(np.load(tmp_path / "out.npy"), kf.expect(rows, "qiskit-zz", "X0 Y2"))


def test_more_long_amplitude_rows_than_wait_for_their_norms():
    rows = np.random.default_rng(0).normal(size=(70, 9000)).astype("f4")
    got, want = (kf.encode(rows, dtype="complex64", device=name) for name in ("cuda", "cpu"))
    assert abs(got.numpy() - want.numpy()).max() < 1e-8
