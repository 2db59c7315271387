"""Programs whose only change is the device's name, against `default.qubit`."""

import itertools

import jax
import numpy as np
import pennylane as qml
import pytest
import torch
from pennylane.exceptions import DeviceError

from ketflow import _native

NAMES = "ketflow.qubit", "default.qubit"
RANDOM = np.random.default_rng(0)
X, W = RANDOM.uniform(0.1, 1, (3, 4)), RANDOM.uniform(0.1, 3, (2, 3, 3))
HERMITIAN = np.array([[1, 2 - 1j], [2 + 1j, -3]])


@pytest.fixture(autouse=True)
def _x64():
    with jax.enable_x64():
        yield


def close(ours, theirs, atol=1e-10):
    ours, theirs = jax.tree.leaves(ours), jax.tree.leaves(theirs)
    for mine, other in zip(ours, theirs, strict=True):
        assert np.shape(mine) == np.shape(other)
        np.testing.assert_allclose(qml.math.to_numpy(mine), qml.math.to_numpy(other), atol=atol)


def templates(x, w):
    qml.AngleEmbedding(x[..., :3], range(3), rotation="Y")
    qml.StronglyEntanglingLayers(w, range(3))
    qml.BasicEntanglerLayers(w[0], range(3))
    qml.IQPEmbedding(x[..., 1:], range(3))
    return [qml.expval(qml.Z(wire)) for wire in range(3)]


def gates(x, w):
    qml.H("b")
    qml.RX(qml.math.arctan(x[..., 0]), "a")
    qml.Rot(w[0, 0, 0], x[..., 1], 0.3, "c")
    qml.CRot(*w[0, 1], ["b", "a"])
    qml.ctrl(qml.adjoint(qml.IsingXY), "a", control_values=0)(w[1, 0, 0], ["b", "c"])
    qml.SingleExcitation(w[1, 0, 1], ["a", "c"])
    qml.PauliRot(w[1, 0, 1], "XIY", ["c", "b", "a"])
    qml.QubitUnitary(qml.matrix(qml.CRX(0.4, [0, 1]) @ qml.H(0)), ["c", "a"])
    qml.GlobalPhase(w[1, 1, 1])
    return qml.state(), qml.probs(["c", "b"]), qml.var(qml.X("a") + 0.5 * qml.Y("a") @ qml.Z("c"))


def amplitudes(x, w):
    qml.AmplitudeEmbedding(x, [2, 0], normalize=True)
    qml.RY(x[..., 0], 1)
    qml.StronglyEntanglingLayers(w, range(3))
    return qml.probs(), qml.expval(qml.Hermitian(HERMITIAN, 1))


def complex_amplitudes(x, w):
    # With `normalize`, autograd's gradient of a complex norm is wrong on any device.
    qml.StatePrep((x + 1j * x**2) / (x**2 + x**4).sum(-1)[..., None] ** 0.5, [1, 0])
    qml.CRY(w[0, 0, 0], [0, 1])
    return qml.density_matrix([1]), qml.expval(qml.Y(0)), qml.state()


def pooling(x, w):
    qml.AngleEmbedding(x[..., :3], range(3))
    qml.StronglyEntanglingLayers(w, range(3))
    qml.cond(qml.measure(0, reset=True), qml.RY)(w[0, 0, 0], 1)
    outcome = qml.measure(1)
    qml.cond(outcome, qml.RX, qml.RY)(w[0, 0, 1], 2)
    return qml.expval(qml.Z(2)), qml.probs([0, 2]), qml.expval(outcome)


def hamiltonian(x, w):
    qml.RY(x[..., 0], 0)
    qml.exp(qml.Y(0) @ qml.X(1), 0.3j)
    qml.DoubleExcitationPlus(w[0, 1, 1], [1, 2, 3, 0])
    qml.evolve(qml.X(0) @ qml.X(1) + 0.3 * qml.Z(0), w[0, 0, 0])
    return [qml.expval(qml.Hamiltonian(w[1, 0], [qml.X(0), qml.Z(0) @ qml.Y(1), qml.I(0)]))]


PROGRAMS = [templates, gates, amplitudes, complex_amplitudes, pooling, hamiltonian]


def loss_of(name, program, **keywords):
    node = qml.QNode(program, qml.device(name), **keywords)

    def loss(x, w):
        total = 0
        for result in node(x, w):
            flat = qml.math.reshape(result, (-1,))
            for at, value in enumerate([flat[0], flat[-1], qml.math.sum(flat**2)]):
                total = total + qml.math.real(value * (1 + at + 1j))
        return total

    return loss


def tensors(*arrays):
    return tuple(torch.tensor(array, requires_grad=True) for array in arrays)


@pytest.mark.parametrize("x", [X, X[0]], ids=["batch", "row"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_values_and_gradients(program, x):
    close(*(qml.QNode(program, qml.device(name))(x, W) for name in NAMES))
    inputs = tensors(x, W)
    expected = torch.autograd.grad(loss_of("default.qubit", program)(*inputs), inputs)
    loss = loss_of("ketflow.qubit", program)
    close(torch.autograd.grad(loss(*inputs), inputs), expected)
    close(qml.grad(loss)(qml.numpy.array(x), qml.numpy.array(W)), expected)
    if x.ndim == 2:
        close(jax.jit(jax.grad(loss, (0, 1)))(x, W), expected)


@pytest.mark.parametrize("program", [gates, amplitudes])
def test_second_derivatives(program):
    def along(name):
        loss = loss_of(name, program)
        return lambda t: loss(
            qml.math.convert_like(X, t) ** t[0], qml.math.convert_like(W, t) * t[1]
        )

    at = np.array([0.7, 1.2])
    expected = torch.autograd.functional.hessian(along("default.qubit"), torch.tensor(at))
    ours = along("ketflow.qubit")
    close(torch.autograd.functional.hessian(ours, torch.tensor(at)), expected, 1e-9)
    close(qml.jacobian(qml.grad(ours))(qml.numpy.array(at)), expected, 1e-9)
    close(jax.jit(jax.hessian(ours))(at), expected, 1e-9)


def test_vmap_and_forward_mode():
    ours, theirs = (qml.QNode(templates, qml.device(name)) for name in NAMES)
    close(jax.jit(jax.vmap(ours, (0, None)))(X, W), theirs(X, W))
    close(torch.vmap(ours, (0, None))(*tensors(X, W)), theirs(X, W))
    close(*(jax.jit(mode(ours, 1))(X, W) for mode in (jax.jacfwd, jax.jacrev)))


def test_torch_layer_with_a_dict_of_weights():
    def circuit(inputs, turns, layers):
        for wire in range(3):
            qml.RY(torch.arctan(inputs[:, wire]) * turns[wire], wire)
        qml.BasicEntanglerLayers(layers, range(3))
        return [qml.expval(qml.Z(wire)) for wire in range(3)]

    def step(name):
        torch.manual_seed(0)
        node = qml.QNode(circuit, qml.device(name, wires=3))
        layer = qml.qnn.TorchLayer(node, {"turns": 3, "layers": (2, 3)}).double()
        results = layer(torch.tensor(X))
        return results, torch.autograd.grad((results**2).sum(), list(layer.parameters()))

    close(*map(step, NAMES))


def test_tapes_of_one_structure_are_one_call(monkeypatch):
    calls = []
    measure = _native.measure
    monkeypatch.setattr(_native, "measure", lambda *given: calls.append(1) or measure(*given))
    tapes = [qml.tape.make_qscript(templates)(x, W * x[0]) for x in X]
    close(*(qml.execute(tapes, qml.device(name)) for name in NAMES))
    assert len(calls) == 1


def test_circuits_that_differ_only_in_a_setting_or_a_constant():
    def program(operation):
        qml.AngleEmbedding(X[0, :3], range(3))
        qml.apply(operation)
        return qml.state()

    wires = [0, 1, 2]
    for operation in [
        *(qml.StronglyEntanglingLayers(W, wires, ranges) for ranges in ([1, 1], [1, 2])),
        qml.StronglyEntanglingLayers(W, wires, [1, 1], imprimitive=qml.CZ),
        *(qml.AngleEmbedding(X[0, :3], wires, axis) for axis in "XZ"),
        *(qml.PauliRot(0.3, word, wires) for word in ("XYZ", "XYI")),
        *(qml.QubitUnitary(qml.RX.compute_matrix(turn), 0) for turn in (1, 1 + 1e-8)),
        *(qml.MultiControlledX(wires, values) for values in ([0, 1], [1, 0])),
        *(qml.pow(qml.CRX(5.0, [0, 1]), power) for power in (2, 0.5)),
        qml.QubitUnitary(qml.RX.compute_matrix(X[:, 0]), 0),
        qml.QFT(wires),
    ]:
        close(*(qml.QNode(program, qml.device(name))(operation) for name in NAMES))


@pytest.mark.parametrize("wires", [None, [3, "idle", 1, 0]])
def test_order_of_wires(wires):
    def program():
        qml.BasisState([1, 0], [1, 3])
        qml.RY(0.4, 0)
        return qml.state(), qml.probs()

    close(*(qml.QNode(program, qml.device(name, wires=wires))() for name in NAMES))


def test_postselection():
    def program(x, w):
        qml.StronglyEntanglingLayers(w, range(3))
        qml.measure(0, postselect=1)
        qml.CRX(x[0], [2, 0])
        return qml.expval(qml.Z(0)), qml.probs([1, 2])

    inputs = tensors(X[0], W)
    losses = [loss_of(name, program)(*inputs) for name in NAMES]
    close(*((loss, torch.autograd.grad(loss, inputs)) for loss in losses))


@pytest.mark.parametrize("x", [X[:1, 0], X[:, 0]])
def test_postselection_in_a_batch(x):
    def program():
        qml.RY(x, 0)
        qml.CRX(1.0, [0, 1])
        qml.H(0)
        qml.measure(0, postselect=1)
        return qml.probs(1)

    ours, theirs = (qml.QNode(program, qml.device(name))() for name in NAMES)
    assert ours.shape == (len(x), 2)
    close(ours, theirs)


def test_shots():
    def estimates(x):
        qml.RY(x, "a")
        qml.CNOT(["a", "b"])
        qml.RX(0.5, "c")
        total = qml.X("a") @ qml.X("b") - 0.5 * qml.Z("a") + qml.Y("c") + 0.2 * qml.I()
        return qml.expval(total), qml.var(qml.Hermitian(HERMITIAN / 4, "c")), qml.probs(["c", "a"])

    exact = qml.QNode(estimates, qml.device("default.qubit"))(X[0])
    node = qml.QNode(estimates, qml.device("ketflow.qubit", seed=1), shots=[40_000, 50_000])
    close(node(X[0]), (exact, exact), atol=0.03)

    def draws():
        qml.H(0)
        qml.cond(qml.measure(0), qml.X)(1)
        return qml.sample(wires=[0, 1]), qml.counts(wires=[1, 2])

    first, again = (
        qml.QNode(draws, qml.device("ketflow.qubit", wires=3, seed=2), shots=50)() for _ in "12"
    )
    np.testing.assert_array_equal(first[0], again[0])
    np.testing.assert_array_equal(first[0][:, 0], first[0][:, 1])
    assert first[1] == {"10": first[0][:, 1].sum(), "00": 50 - first[0][:, 1].sum()}


@pytest.mark.parametrize("x", [X[0], X])
@pytest.mark.parametrize("body", [templates, amplitudes])
def test_many_bases_with_shots(body, x):
    words = itertools.product([qml.I, qml.X, qml.Y, qml.Z], repeat=3)
    terms = [a(0) @ b(1) @ c(2) for a, b, c in words]
    total = qml.dot(np.linspace(-0.1, 0.1, 64), terms)

    def program():
        with qml.QueuingManager.stop_recording():
            operations = qml.tape.make_qscript(body)(x, W).operations
        for operation in operations:
            qml.apply(operation)
        mixed = qml.Hermitian(HERMITIAN / 4, 2) @ qml.Y(0) + qml.H(1) / 2
        others = qml.var(qml.Y(2) @ qml.X(0)), qml.var(-0.5 * qml.X(1)), qml.probs(op=qml.Y(1))
        return *others, *map(qml.expval, [total, mixed, *terms[1::7]])

    ours = qml.QNode(program, qml.device("ketflow.qubit", seed=0), shots=40_000)()
    close(ours, qml.QNode(program, qml.device("default.qubit"))(), atol=0.025)


def test_measurements_in_one_basis_share_their_shots():
    @qml.qnode(qml.device("ketflow.qubit", seed=0), shots=200)
    def program(x):
        qml.AngleEmbedding(x, range(4))
        pair = qml.Y(0) @ qml.X(1)
        paulis = qml.expval(3 * pair), qml.sample(qml.Y(0)), qml.sample(qml.X(1))
        return *paulis, qml.counts(wires=[3, 2]), qml.sample(wires=[3, 2])

    mean, y, x, counts, bits = program(torch.tensor(2 * X))
    close(mean, 3 * (y * x).mean(-1))
    wanted = qml.counts(wires=[3, 2]).process_samples(bits.numpy(), qml.wires.Wires([3, 2]))
    assert [list(row.items()) for row in counts] == [list(row.items()) for row in wanted]


@pytest.mark.parametrize("pauli", [qml.X, qml.Y, qml.Z])
def test_a_pauli_matrix_shares_its_shots_however_it_is_written(pauli):
    @qml.qnode(qml.device("ketflow.qubit", seed=0), shots=200)
    def program():
        qml.Rot(0.3, 1, 0.8, 0)
        qml.RY(np.pi / 4, 2)  # an eigenstate of H
        forms = pauli(0), -2 * pauli(0), pauli(0) @ qml.I(1), qml.H(2) @ pauli(0)
        return qml.expval(pauli(0)), *map(qml.sample, forms)

    mean, alone, scaled, *products = program()
    assert abs(mean) < 1
    close((mean, scaled, *products), (alone.mean(), -2 * alone, alone, alone))


def test_an_observable_that_is_no_sum_is_measured_whole():
    @qml.qnode(qml.device("ketflow.qubit"), shots=10)
    def program():
        qml.RY(np.pi / 4, 0)
        return qml.expval(qml.H(0)), qml.expval(2 * qml.H(0))

    close(program(), (1, 2))


def test_shots_of_a_few_wires_of_a_wide_product_state():
    @qml.qnode(qml.device("ketflow.qubit"), shots=10)
    def program():
        qml.AngleEmbedding(np.full(100, np.pi / 2), range(100))
        return qml.expval(qml.Y(99)), qml.expval(qml.Y(0) @ qml.Y(70))

    assert program() == (-1, 1)


@pytest.mark.parametrize("x", [X[0], X])
def test_entropies_and_their_gradients(x):
    def program(x, w):
        with qml.QueuingManager.stop_recording():
            operations = qml.tape.make_qscript(gates)(x, w).operations
        for operation in operations:
            qml.apply(operation)
        return qml.purity(["c", "b"]), qml.vn_entropy("a", 2), qml.mutual_info(["c"], ["b"])

    inputs = tensors(x, W)
    results = [torch.stack(qml.QNode(program, qml.device(name))(*inputs)) for name in NAMES]
    close(*((each, torch.autograd.grad(each.sum(), inputs)) for each in results), atol=1e-8)


@pytest.mark.parametrize("seed", range(2))
def test_wide_diagonals_and_fourier_transforms(seed):
    entries = np.exp(7j * np.random.default_rng(seed).random(32))
    wires = [4, 0, 5, 2, 1]

    def program(x):
        qml.AngleEmbedding(x, range(4), "Y")
        qml.QFT([5, 1, 4])
        qml.DiagonalQubitUnitary(entries, wires)
        qml.ctrl(qml.adjoint(qml.DiagonalQubitUnitary(list(entries[::-1]), wires)), 3)
        qml.ctrl(qml.GroverOperator([2, 0, 4], work_wires=[5]), 1)
        qml.DiagonalQubitUnitary(np.sign(entries.real), wires[::-1])
        qml.adjoint(qml.QFT(wires))
        return qml.state()

    (x,) = tensors(X)
    states = [qml.QNode(program, qml.device(name, wires=6))(x) for name in NAMES]
    close(*((state, torch.autograd.grad(state.imag.sum(), x)) for state in states))


def test_single_precision():
    state = qml.QNode(gates, qml.device("ketflow.qubit", c_dtype=np.complex64))(X, W)[0]
    assert state.dtype == np.complex64
    close(state, qml.QNode(gates, qml.device("default.qubit"))(X, W)[0], atol=1e-5)


@pytest.mark.parametrize(
    ("operation", "shots", "cause"),
    [
        (lambda: qml.DepolarizingChannel(0.1, 0), None, "DepolarizingChannel .* noise"),
        (lambda: qml.measure(0, postselect=0), 10, "postselection with shots"),
        (lambda: qml.Displacement(0.1, 0, 0), None, "Displacement"),
    ],
)
def test_refusals(operation, shots, cause):
    def program():
        operation()
        return qml.expval(qml.Z(0))

    with pytest.raises(DeviceError, match=cause):
        qml.QNode(program, qml.device("ketflow.qubit"), shots=shots)()


def test_derivatives_that_a_decomposition_gets_wrong_are_refused():
    def node(operation, name="ketflow.qubit"):
        return qml.QNode(lambda t: (operation(t), qml.expval(qml.Y(0)))[1], qml.device(name))

    def unitary(t):
        return qml.QubitUnitary(qml.RX.compute_matrix(t), 0)

    close(jax.jit(node(unitary))(0.4), -np.sin(0.4))
    for gradient in (jax.grad(jax.jit(node(unitary))), qml.grad(node(unitary), 0)):
        with pytest.raises(DeviceError, match="QubitUnitary's matrix"):
            gradient(0.0)
    special, theirs = (node(lambda t: qml.SpecialUnitary(t, 0), name) for name in NAMES)
    close(jax.jit(jax.grad(special))(W[0, 0]), jax.grad(theirs)(W[0, 0]))
    with pytest.raises(DeviceError, match="SpecialUnitary"):
        torch.autograd.functional.hessian(special, torch.tensor(W[0, 0]))


EVOLUTIONS = {
    "evolve": lambda c: qml.evolve(qml.dot(c[:2], [qml.X(0), qml.Z(1)]), c[2]),
    "exp": lambda c: qml.exp(qml.s_prod(1j * c[1], qml.X(0) @ qml.Y(1))),
    "identity": lambda c: qml.ctrl(qml.evolve(qml.dot(c[:2], [qml.X(0), qml.I(0)]), 0.7), 1),
    "power": lambda c: qml.pow(qml.evolve(qml.s_prod(c[0], qml.X(0)), 0.7), 2),
    "trotter": lambda c: qml.TrotterProduct(qml.dot(c[:2], [qml.X(0), qml.Z(0)]), c[2], 2, 2),
}


def evolved(gate):
    @qml.qnode(qml.device("ketflow.qubit"))
    def node(coefficients):
        qml.Rot(0.3, 0.4, 0.5, 0)
        qml.Rot(0.6, 0.7, 0.8, 1)
        gate(coefficients)
        return qml.expval(qml.Y(0) + qml.Z(0) + qml.X(1))

    return node


@pytest.mark.parametrize("name", EVOLUTIONS)
def test_an_evolution_has_gradients_by_its_coefficients_even_at_zero(name):
    node, c = evolved(EVOLUTIONS[name]), np.array([0.3, 0, -1.1])
    expected = np.array([node(c + step) - node(c - step) for step in 1e-5 * np.eye(3)]) / 2e-5
    close(torch.autograd.functional.jacobian(node, torch.tensor(c)), expected, 1e-8)
    close(qml.grad(node)(qml.numpy.array(c)), expected, 1e-8)
    close(jax.jit(jax.grad(node))(c), expected, 1e-8)


@pytest.mark.parametrize("coefficients", [[0.3, 0.4], [0.3, 0.0]])
def test_trainable_terms_that_do_not_commute_are_refused(coefficients):
    node = evolved(lambda c: qml.evolve(c[0] * qml.X(0) + c[1] * qml.Z(0), 0.7))
    with pytest.raises(DeviceError, match="no sum of commuting Pauli strings"):
        node(*tensors(coefficients))


def test_a_real_exponent_is_refused_also_when_it_is_traced():
    node = evolved(lambda c: qml.exp(qml.s_prod(c, qml.X(0))))
    with pytest.raises(DeviceError, match="not unitary"):
        node(*tensors(0.3))
    with pytest.raises(DeviceError, match="not unitary"):
        jax.jit(node)(0.3)


def test_a_variable_among_hyperparameters_keeps_its_gradient():
    class Turn(qml.operation.Operation):
        def __init__(self, angle, wires):
            super().__init__(wires=wires)
            self.hyperparameters["angle"] = angle

        compute_matrix = staticmethod(lambda angle: qml.RX.compute_matrix(angle))
        compute_decomposition = staticmethod(lambda wires, angle: [qml.RX(angle, wires)])

    nodes = (evolved(lambda angle, kind=kind: kind(angle, 0)) for kind in (Turn, qml.RX))
    close(*(torch.autograd.functional.jacobian(node, tensors(0.3)) for node in nodes), 1e-6)


@pytest.mark.parametrize("base", [qml.X(0), qml.H(0)], ids=["pauli", "matrix"])
def test_an_evolution_for_a_batch_of_times(base):
    def program(times, size):
        qml.evolve(qml.s_prod(size, base) if base.pauli_rep else base, times)
        return qml.expval(qml.Z(0))

    nodes = (qml.QNode(program, qml.device(name)) for name in NAMES)
    close(*(torch.autograd.functional.jacobian(node, tensors(X[0], W[0, 0, 0])) for node in nodes))


def test_a_batch_of_one_with_shots_has_the_shape_of_default_qubit():
    def program():
        qml.RX(np.zeros(1), 0)
        return qml.expval(qml.Z(0)), qml.expval(qml.Z(0) + 3 * qml.I(1))

    close(*(qml.QNode(program, qml.device(name), shots=10)() for name in NAMES))


@pytest.mark.parametrize("measure", [qml.expval, qml.var])
@pytest.mark.parametrize(
    "observable",
    [
        lambda size: qml.X(0) @ qml.Y(0),
        lambda size: qml.X(0) @ qml.Y(0) + qml.Z(1),
        lambda size: qml.X(0) @ qml.Y(0) @ qml.X(0),
        lambda size: qml.s_prod(size, qml.X(0) @ qml.Y(0)),
        lambda size: (1 + 2j) * qml.Z(0),
        lambda size: qml.Hamiltonian([1 + 2j, 0.5], [qml.Z(0), qml.X(1)]),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_an_observable_that_is_not_hermitian_keeps_its_imaginary_part(measure, observable):
    def program(x, size):
        qml.RY(x, 0)
        qml.RY(0.9, 1)
        qml.CNOT([0, 1])
        return measure(observable(size))

    for arguments in [(X[0], 0.7), (X[0, 0], 0.7), tensors(X[0], W[0, 0, 0])]:
        close(*(qml.QNode(program, qml.device(name))(*arguments) for name in NAMES))


def test_a_gate_that_is_not_hermitian_is_no_observable():
    for name in NAMES:
        with pytest.raises(DeviceError, match="S"):
            qml.QNode(lambda: qml.expval(qml.S(0)), qml.device(name))()
