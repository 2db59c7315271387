"""ketflow.jax: values, gradients, transformations and errors."""

import copy

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from qiskit.circuit.library import zz_feature_map

import ketflow as kf
import ketflow.jax as kfj

OBSERVABLES = ["Z0", "0.5 X0 Y2 - Z1"]
CALLS = {
    "encode": kfj.encode,
    "expect": lambda x, encoding, **keywords: kfj.expect(x, encoding, OBSERVABLES, **keywords),
    "probabilities": lambda *given, **keywords: kfj.probabilities(*given, on=[2, 0], **keywords),
    "kernel": lambda x, encoding, **keywords: kfj.kernel(x, x[:2] / 2, encoding, **keywords),
}


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64(True):
        yield


def uniform(*shape, seed=0):
    return np.random.default_rng(seed).uniform(0.1, 0.9, shape)


def close(actual, expected, tolerance=1e-11):
    assert np.shape(actual) == np.shape(expected)
    assert_allclose(actual, expected, rtol=0, atol=tolerance, equal_nan=False)


def layered(entangles=True):
    circuit = kf.Circuit(3, features=3, weights=(2, 3), order="big")
    for layer in circuit.weights:
        for k in range(3):
            circuit.rx(circuit.features[k], k)
            circuit.ry(layer[k], k)
        if entangles:
            circuit.cx(0, 1)
            circuit.cx(1, 2)
    return circuit


def layered_in_pennylane(x, weights):
    for layer in weights:
        qml.AngleEmbedding(x, range(3))
        qml.AngleEmbedding(layer, range(3), rotation="Y")
        qml.CNOT([0, 1])
        qml.CNOT([1, 2])


def random_circuit(seed):
    random = np.random.default_rng(seed)
    circuit = kf.Circuit(3, features=3, weights=(2, 3))
    for k in range(3):
        circuit.h(k)
    for gate in random.choice(["rx", "ry", "p", "crx", "cry", "rzz", "rxx", "rzx"], 14):
        x, w = random.choice(circuit.features), random.choice(circuit.weights.ravel())
        qubits = random.permutation(3)[: 1 if len(gate) < 3 else 2].tolist()
        getattr(circuit, gate)(w * np.sin(x) + w, *qubits)
    return circuit


X, W = uniform(5, 3), uniform(2, 3, seed=1)


def means(x, weights):
    return kfj.expect(x, layered(), OBSERVABLES, weights=weights)


def total(x, weights):
    return (means(x, weights) ** 2).sum()


def test_values_are_pennylanes():
    @qml.qnode(qml.device("default.qubit", wires=3))
    def theirs(x):
        layered_in_pennylane(x, W)
        mixed = 0.5 * qml.X(0) @ qml.Y(2) - qml.Z(1)
        return qml.state(), qml.expval(qml.Z(0)), qml.expval(mixed), qml.probs([2, 0])

    states, z, mixed, chances = theirs(X)
    close(kfj.encode(X, layered(), weights=W), states)
    close(means(X, W), np.stack([z, mixed], 1))
    close(kfj.expect(X, layered(), qml.Z(0), weights=W)[:, 0], z)
    close(kfj.expect(X, layered(), weights=W)[:, 0], z)
    close(kfj.probabilities(X, layered(), on=[2, 0], weights=W), chances)
    close(kfj.kernel(X, encoding=layered(), weights=W), abs(states.conj() @ states.T) ** 2)


@pytest.mark.parametrize("encoding", ["amplitude", "angle", "qiskit-zz", kf.IQPEmbedding(2)])
def test_named_encodings_give_what_kf_gives(encoding):
    y = uniform(2, 3, seed=2)
    assert_array_equal(kfj.encode(X, encoding), kf.encode(X, encoding).numpy())
    close(kfj.kernel(X, y, encoding), kf.kernel(X, y, encoding))


def test_a_qiskit_circuit_is_an_encoding():
    close(kfj.encode(X, zz_feature_map(3)), kf.encode(X, "qiskit-zz").numpy())


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("seed", range(2))
def test_gradients_of_random_circuits(call, seed):
    circuit = random_circuit(seed)
    check_grads(jax.jit(lambda x, w: CALLS[call](x, circuit, weights=w)), (X, W), 1, ["rev"])


@pytest.mark.parametrize("encoding", ["amplitude", "angle", "qiskit-zz", "pennylane-iqp"])
def test_gradients_of_named_encodings(encoding):
    check_grads(lambda x: kfj.encode(x, encoding), (X,), 1, ["rev"])
    check_grads(lambda x: kfj.expect(x, encoding, "X0 Z1", order="big"), (X,), 1, ["rev"])


def test_gradients_by_complex_rows_follow_jaxs_convention():
    x = uniform(2, 4) + 1j * uniform(2, 4, seed=1)
    check_grads(kfj.encode, (x,), 1, ["rev"])
    check_grads(lambda x: kfj.expect(x, "amplitude", "Y0", order="big"), (x,), 1, ["rev"])


@pytest.mark.parametrize(
    ("width", "order", "pad_with", "turn"),
    [(5, "big", 0, 0), (130, None, 0, 0), (130, None, 0, 1j), (5, None, 0.5, 0)],
)
def test_amplitude_kernels_and_their_gradients(width, order, pad_with, turn):
    x = np.random.default_rng(0).normal(size=(4, width))
    encoding = kf.Amplitude(pad_with)

    def grams(x):
        own = kfj.kernel(x + turn, encoding=encoding, order=order)
        return own, kfj.kernel(x, x[:2] + turn, encoding, order=order)

    close(grams(x)[0], kf.kernel(x + turn, encoding=encoding))
    close(grams(x)[1], kf.kernel(x, x[:2] + turn, encoding))
    check_grads(grams, (x,), 1, ["rev"])


def test_kernels_of_product_states_are_in_closed_form():
    circuit, y = layered(entangles=False), uniform(2, 3, seed=2)
    left, right = (kf.encode(rows, circuit, weights=W).numpy() for rows in (X, y))
    close(kfj.kernel(X, y, circuit, weights=W), abs(left.conj() @ right.T) ** 2)
    check_grads(lambda x, y, w: kfj.kernel(x, y, circuit, weights=w), (X, y, W), 1, ["rev"])

    wide = uniform(3, 300) / 10
    gram = kfj.kernel(wide, encoding="angle")
    close(gram, np.prod(np.cos(wide[:, None] - wide) ** 2, -1))
    assert_array_equal(gram, gram.T)
    assert_array_equal(gram.diagonal(), 1)


@pytest.mark.parametrize("encoding", ["amplitude", "angle", "qiskit-zz"])
@pytest.mark.parametrize("y", [None, uniform(2, 3, seed=2)])
def test_the_kernel_of_a_gpu_is_the_engines(encoding, y):
    def gram_and_gradients(x):
        gram, pull_back = jax.vjp(lambda *sides: kfj.kernel(*sides, encoding), x, y)
        return gram, pull_back(uniform(*gram.shape))

    want = gram_and_gradients(X)
    mapped = jax.tree.map(lambda batch: batch[1], jax.vmap(gram_and_gradients)(np.stack([X, X])))
    jax.tree.map(close, mapped, want)
    traced = jax.jit(gram_and_gradients).trace(X)
    assert 'task = "fidelity_gradient"' in traced.lower().as_text()
    assert 'task = "fidelit' not in traced.lower(lowering_platforms=("cuda",)).as_text()


@pytest.mark.parametrize("encoding", ["amplitude", "angle", "qiskit-zz"])
def test_a_kernel_with_an_invalid_row_or_none(encoding):
    is_bad = np.arange(5) == 1
    gram = kfj.kernel(np.where(is_bad[:, None], np.inf, X), encoding=encoding)
    assert_array_equal(np.isnan(gram), is_bad | is_bad[:, None])
    assert kfj.kernel(X[:0], X, encoding).shape == (0, 5)
    assert not jax.grad(lambda x: kfj.kernel(x, X[:0], encoding).sum())(X).any()


@pytest.mark.parametrize("encoding", ["amplitude", "qiskit-zz"])
def test_projected_kernels(encoding):
    def projected(x, gamma):
        return kfj.kernel(x, encoding=encoding, kind="projected", gamma=gamma)

    states = kf.encode(X, encoding)
    distances = 0
    for qubit in range(states.qubits):
        halves = states.numpy().reshape(len(X), 2**qubit, 2, -1)
        reduced = np.einsum("raib,rajb->rij", halves, halves.conj())
        distances += (abs(reduced[:, None] - reduced) ** 2).sum((2, 3))
    close(projected(X, 0.7), np.exp(-0.7 * distances))
    check_grads(projected, (X, 0.7), 1, ["rev"], eps=1e-6)


def test_leading_axes_are_kept():
    x = uniform(2, 4, 3)
    close(means(x, W), means(x.reshape(8, 3), W).reshape(2, 4, 2))
    close(means(x[0, 0].tolist(), W.tolist()), means(x, W)[0, 0])
    assert kfj.kernel(x, X, "angle").shape == (2, 4, 5)
    assert kfj.kernel(X[0], X[1], "qiskit-zz").shape == ()
    assert means(x[:0], W).shape == (0, 4, 2)
    assert_array_equal(jax.grad(total, 1)(X[:0], W), np.zeros_like(W))

    patch = kf.Circuit(1, features=(4, 3))
    patch.ry(patch.features[1, 2], 0)
    close(kfj.expect(x, patch), np.cos(x[:, 1, 2:]))
    close(kfj.expect(x.reshape(2, 12), patch), np.cos(x[:, 1, 2:]))


def test_precision_follows_the_data():
    for given, states in [
        ("bfloat16", "complex64"),
        ("float32", "complex64"),
        ("complex64", "complex64"),
        ("float64", "complex128"),
        ("uint8", "complex128"),
        ("bool", "complex128"),
    ]:
        result = kfj.encode(jnp.ones(4, given))
        assert result.dtype == states
        close(result, np.full(4, 0.5))
    narrow = X.astype(np.float32)
    assert kfj.expect(narrow, "angle", dtype=np.complex128).dtype == "float64"
    assert kfj.expect(X, "angle", dtype="complex64").dtype == "float32"
    by_x, by_weights = jax.grad(total, (0, 1))(narrow, W)
    assert (by_x.dtype, by_weights.dtype) == ("float32", "float64")

    with jax.enable_x64(False):
        close(jax.grad(total, 1)(X, W), np.asarray(by_weights), 1e-5)
        assert kfj.encode(np.arange(4)).dtype == "complex64"
        with pytest.raises(ValueError, match="jax_enable_x64"):
            kfj.encode(X, dtype="complex128")
        with pytest.raises(ValueError, match="jax_enable_x64"):
            kfj.encode(np.array([2**32 + 1]), "basis", qubits=2)


def test_vmap_over_rows_is_one_call():
    def mapped_total(weights):
        return jax.vmap(total, (1, None))(X.T, weights).sum()

    close(jax.vmap(jax.vmap(means, (0, None)), (0, None))(X[None], W)[0], means(X, W))
    close(jax.grad(mapped_total)(W), jax.grad(total, 1)(X, W))
    text = jax.jit(jax.value_and_grad(mapped_total)).lower(W).as_text()
    assert text.count("custom_call @ketflow_readout") == 2
    assert 'task = "weight_gradient"' in text
    assert "while" not in text
    assert "callback" not in text


def test_vmap_over_weights():
    stack = uniform(4, 2, 3)
    close(jax.vmap(means, (None, 0))(X, stack), np.stack([means(X, w) for w in stack]))
    expected = np.stack([jax.grad(total, 1)(x, w) for x, w in zip(X[:4], stack, strict=True)])
    close(jax.vmap(jax.grad(total, 1))(X[:4], stack), expected)
    close(jax.grad(lambda stack: jax.vmap(total)(X[:4], stack).sum())(stack), expected)


@pytest.mark.parametrize("rows", [2, 70])
def test_vmap_of_gradients(rows):
    x = uniform(2, 3, rows, 3)
    gradient = jax.jit(jax.grad(total, (0, 1)))
    by_x, by_weights = jax.vmap(jax.vmap(gradient, (0, None)), (0, None))(x, W)
    for at in np.ndindex(2, 3):
        close(by_x[at], gradient(x[at], W)[0])
        close(by_weights[at], gradient(x[at], W)[1])


def test_jacrev_is_the_shift_rule():
    shifts = np.eye(6).reshape(6, 2, 3) * np.pi / 2
    columns = [(means(X, W + shift) - means(X, W - shift)) / 2 for shift in shifts]
    close(jax.jacrev(means, 1)(X, W), np.stack(columns, -1).reshape(5, 2, 2, 3))


def test_scan_and_checkpoint():
    def step(x, weights):
        return kfj.expect(x, layered(), weights=weights), None

    def deep(x, stack):
        return jax.lax.scan(jax.checkpoint(step), x, stack)[0]

    close(deep(X, np.stack([W, -W])), step(step(X, W)[0], -W)[0])
    check_grads(jax.jit(deep), (X, np.stack([W, -W])), 1, ["rev"])


def test_eager_calls_compile_once(caplog):
    expected = means(X, W)
    with jax.log_compiles():
        close(means(X, W), expected)
    assert not caplog.records
    with jax.disable_jit():
        close(means(X, W), expected)


def test_a_program_keeps_its_own_circuit():
    circuit = layered()
    before = jax.jit(lambda x: kfj.expect(x, circuit, weights=W)).lower(X).compile()
    expected = kfj.expect(X, copy.copy(circuit), weights=W)
    circuit.x(0)
    jax.clear_caches()
    close(kfj.expect(X, circuit, weights=W)[:, 0], -expected[:, 0])
    close(before(X), expected)


@pytest.mark.parametrize("call", ["encode", "expect", "probabilities"])
def test_an_invalid_row_is_nan(call):
    x = X.copy()
    x[1, 2] = np.inf
    results = np.asarray(CALLS[call](x, layered(), weights=W))
    assert np.isnan(results[1]).all()
    assert_array_equal(results[2:], CALLS[call](X, layered(), weights=W)[2:])
    assert np.isnan(CALLS[call](X, layered(), weights=W * np.nan)).all()


def test_an_invalid_row_spoils_only_what_depends_on_it():
    x = X.copy()
    x[1] = np.nan
    is_bad = np.arange(5) == 1
    by_x, by_weights = jax.grad(total, (0, 1))(x, W)
    assert_array_equal(np.isnan(by_x).all(1), is_bad)
    assert np.isnan(by_weights).all()
    for encoding in ["amplitude", "angle"]:
        assert_array_equal(np.isnan(kfj.kernel(x, encoding=encoding)), is_bad | is_bad[:, None])


def test_subnormal_numbers_are_not_flushed():
    close(kfj.encode(np.array([3e-42, 3e-42], np.float32)), np.full(2, 0.5**0.5), 1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: means(x, None), r"needs `weights`.*\(2, 3\)"),
        (lambda x: means(x, W.T), r"\(2, 3\), not \(3, 2\)"),
        (lambda x: means(x, W * 1j), "weights are real"),
        (lambda x: means(x[:, :2], W), r"\b3\b.*\b2\b"),
        (lambda x: means(x * 1j, W), "real values"),
        (lambda x: means(x[0, 0], W), "no axes"),
        (lambda x: kfj.encode(x, "angle", weights=W), "takes no weights"),
        (lambda x: kfj.encode(x, dtype="float32"), "complex64"),
        (lambda x: kfj.expect(x, "angle", "Z3"), "qubit 3"),
        (lambda x: kfj.expect(x, "angle", "ZZ"), "ZZ"),
        (lambda x: kfj.expect(x, "amplitude"), "order"),
        (lambda x: kfj.probabilities(x, "angle", on=[1, 1]), "twice"),
        (lambda x: kfj.kernel(x, x[:, :2]), "3 values, and those of y 2"),
        (lambda x: kfj.kernel(x, kind="linear"), "kind"),
        (lambda x: kfj.kernel(x, gamma=2), "projected"),
        (lambda x: kfj.kernel(x, kind="projected", gamma=-1), "gamma"),
    ],
)
def test_mistakes_are_refused_while_tracing(call, message):
    with pytest.raises(ValueError, match=message):
        jax.eval_shape(call, X)


@pytest.mark.parametrize(
    "derive",
    [
        jax.jacfwd,
        jax.hessian,
        lambda f: jax.jit(lambda w: jax.jvp(f, (w,), (w,))),
        lambda f: jax.grad(lambda w: jax.grad(f)(w).sum()),
    ],
)
def test_other_derivatives_are_refused(derive):
    with pytest.raises(NotImplementedError, match=r"ketflow\.jax"):
        derive(lambda w: total(X, w))(W)
    with pytest.raises(NotImplementedError, match=r"ketflow\.jax"):
        derive(lambda w: kfj.kernel(X, encoding=layered(), weights=w).sum())(W)


def test_in_another_process(python, tmp_path):
    """An exported program runs only its own job, and `shard_map` sums the weights' gradient."""
    allowed = [jax.export.DisabledSafetyCheck.custom_call("ketflow_readout")]
    function = jax.jit(lambda x: kfj.expect(x, "angle", "X0"))
    exported = jax.export.export(function, disabled_checks=allowed)(np.ones((4, 2), np.float32))
    (tmp_path / "program").write_bytes(exported.serialize())
    printed = python(
        f"""
        import jax, pathlib, ketflow.jax as kfj
        from jax.sharding import PartitionSpec as P
        program = jax.export.deserialize(pathlib.Path({str(tmp_path / "program")!r}).read_bytes())
        x = np.arange(8, dtype=np.float32).reshape(4, 2)
        kfj.expect(x, "angle", "Z0")
        try:
            program.call(x).block_until_ready()
        except Exception as error:
            print(error)
        jax.eval_shape(lambda x: kfj.expect(x, "angle", "X0"), x)
        np.testing.assert_allclose(program.call(x), np.sin(2 * x[:, :1]), atol=1e-6)

        circuit = kf.Circuit(1, features=2, weights=1)
        circuit.ry(circuit.weights[0] * circuit.features[1], 0)
        whole = lambda x, w: kfj.expect(x, circuit, weights=w)
        mesh = jax.sharding.Mesh(jax.devices(), "rows")
        split = jax.shard_map(whole, mesh=mesh, in_specs=(P("rows"), P()), out_specs=P("rows"))
        gradient = jax.jit(jax.grad(lambda w: split(x, w).sum()))(np.ones(1, np.float32))
        np.testing.assert_allclose(gradient, -x[:, 1] @ np.sin(x[:, 1]), atol=1e-5)

        gram = lambda x, y: kfj.kernel(x, y, "angle")
        by_both = lambda f, *sides: jax.jit(jax.grad(lambda *s: f(*s).sum(), (0, 1)))(*sides)
        want = by_both(gram, x, x / 2)
        split = jax.shard_map(gram, mesh=mesh, in_specs=(P("rows"), P()), out_specs=P("rows"))
        np.testing.assert_allclose(by_both(split, x, x / 2), want, atol=1e-5)
        with jax.set_mesh(jax.make_mesh((2,), ("rows",), (jax.sharding.AxisType.Explicit,))):
            sharded = jax.device_put(x, P("rows"))
            closed = np.cos(x[:, None] - x / 2).prod(2) ** 2
            np.testing.assert_allclose(gram(sharded, x / 2), closed, atol=1e-5)
            np.testing.assert_allclose(by_both(gram, sharded, x / 2), want, atol=1e-5)
        """,
        JAX_NUM_CPU_DEVICES="2",
    )
    assert "traced in another process" in printed


@pytest.mark.parametrize("kind", ["fidelity", "projected"])
def test_kernel_of_states_in_either_order(kind):
    x = np.random.default_rng(0).random((4, 3))
    little, big = (kf.encode(x, "qiskit-zz", order=order) for order in ("little", "big"))
    expected = kf.kernel(x, encoding="qiskit-zz", kind=kind)
    assert_allclose(kfj.kernel(little, big, kind=kind), expected, atol=1e-12)


@pytest.mark.parametrize("mode", ["L", "RGB", "P"])
def test_a_pillow_image_is_one_row(mode):
    pixels = np.random.default_rng(0).integers(1, 256, (2, 2, 4, 3), np.uint8)
    images = [Image.fromarray(array).convert(mode) for array in pixels]
    assert_allclose(kfj.encode(images), kf.encode(images))
    assert_allclose(kfj.encode(images[0], offset=1), kf.encode(images[0], offset=1)[0])
    assert_allclose(kfj.kernel(images, images[1]), kf.kernel(images)[:, 1])


def test_an_image_with_swapped_axes_is_refused():
    circuit = kf.Circuit(1, features=(2, 3))
    circuit.ry(circuit.features[1, 0], 0)
    assert kfj.expect(Image.new("L", (3, 2)), circuit).tolist() == [1]
    with pytest.raises(ValueError, match=r"shape \[2, 3\], not \[3, 2\]"):
        kfj.expect(Image.new("L", (2, 3)), circuit)


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "int4"])
def test_a_type_that_numpy_lacks_is_refused_with_the_way_out(dtype):
    with pytest.raises(TypeError, match="convert it to float32"):
        kf.encode(jnp.ones((2, 2), dtype))
