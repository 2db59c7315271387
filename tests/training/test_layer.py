"""`Layer`, and `Encoder` of a circuit: values, gradients, axes, types and errors."""

import copy
import math
import pickle

import pennylane as qml
import pytest
import torch
from paired_circuits import Pair, assert_same_with_gradients, rand
from torch.func import functional_call

import ketflow as kf
from ketflow.torch import Encoder, Layer

CIRCUIT = Pair(0).circuit
READ_OUTS = {
    "default": (Layer, lambda: [qml.expval(qml.Z(wire)) for wire in range(3)]),
    "observables": (
        lambda circuit: Layer(circuit, ["0.5 X0 Y2 - Z1", qml.Y(1)]),
        lambda: [qml.expval(0.5 * qml.X(0) @ qml.Y(2) - qml.Z(1)), qml.expval(qml.Y(1))],
    ),
    "probabilities": (
        lambda circuit: Layer(circuit, probabilities=[2, 0]),
        lambda: qml.probs([2, 0]),
    ),
    "all probabilities": (lambda circuit: Layer(circuit, probabilities=True), qml.probs),
    "state": (Encoder, qml.state),
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(("seed", "product"), [(1, False), (2, False), (3, True)])
@pytest.mark.parametrize("read_out", READ_OUTS)
def test_against_pennylane_and_finite_differences(read_out, seed, product):
    make, measure = READ_OUTS[read_out]
    pair = Pair(seed, product=product)
    layer, x = make(pair.circuit).double(), rand(2, 3)
    want = pair.pennylane(x, layer.weights, measure)
    assert_same_with_gradients(layer(x), want, (x, layer.weights))
    assert torch.autograd.gradcheck(
        lambda x, w: functional_call(layer, {"weights": w}, x),
        (x, layer.weights),
        check_batched_grad=True,
    )


@pytest.mark.parametrize("encoding", ["amplitude", "angle", "qiskit-zz", "pennylane-iqp"])
def test_named_encodings_have_no_weights(encoding):
    layer = Layer(encoding, probabilities=True, order="little")
    x = rand(3, 4)
    assert layer.weights is None
    assert not layer.state_dict()
    assert_same_with_gradients(layer(x), Encoder(encoding, order="little")(x).abs() ** 2, x)


def test_a_qiskit_circuit_as_the_encoding():
    from qiskit.circuit.library import zz_feature_map

    x = rand(2, 3)
    assert_same_with_gradients(Layer(zz_feature_map(3))(x), Layer("qiskit-zz")(x), x)


def test_complex_rows_as_a_start():
    circuit = kf.Circuit(2, features=4, weights=1, start="amplitude")
    circuit.rxx(circuit.weights[0], 0, 1)
    layer = Layer(circuit, ["Y0 X1", "Z0"])
    assert torch.autograd.gradcheck(lambda x: layer(x.conj()), rand(2, 4, dtype=torch.complex128))


def test_the_weights_train_on_rows_that_have_no_gradient():
    circuit = kf.Circuit(1, features=1, weights=1, start=kf.BasisEmbedding())
    circuit.ry(circuit.weights[0], 0)
    layer = Layer(circuit)
    layer(torch.tensor([[1], [1], [0]])).sum().backward()
    torch.testing.assert_close(layer.weights.grad, layer.weights.sin())


def test_a_product_state_of_many_qubits():
    x = rand(2, 300)
    assert_same_with_gradients(Layer("pennylane-angle")(x), x.cos(), x)


def test_the_first_weights_are_uniform_and_follow_torchs_seed():
    circuit = kf.Circuit(1, features=1, weights=(100, 10))
    weights = Layer(circuit).weights
    assert weights.shape == (100, 10)
    assert 0 <= weights.min() < 0.1 < 6.2 < weights.max() <= 2 * math.pi
    torch.manual_seed(0)
    assert torch.equal(Encoder(circuit).weights, weights)


@pytest.mark.parametrize("axes", [(), (0,), (1,), (2, 5), (2, 0, 3), (2, 1, 2)])
def test_leading_axes_are_kept(axes):
    layer, x = Layer(CIRCUIT, ["X0", "Z1"]).double(), rand(*axes, 3)
    want = layer(x.reshape(-1, 3)).reshape(*axes, 2)
    assert_same_with_gradients(layer(x), want, (x, layer.weights))


def test_a_row_may_have_the_circuits_shape():
    circuit = kf.Circuit(1, features=(2, 3))
    circuit.rx(circuit.features[1, 0], 0)
    x = rand(4, 5, 2, 3)
    for rows in (x, x.flatten(2)):
        assert_same_with_gradients(Layer(circuit)(rows), x[..., 1, :1].cos(), x)
    assert torch.equal(Encoder(circuit)(x[0]), Encoder(circuit, layout="NWH->NHW")(x[0].mT))
    with pytest.raises(ValueError, match=r"shape \[2, 3\], not \[3, 2\]"):
        Encoder(circuit)(x[0].mT)
    with pytest.raises(ValueError, match="names 3 axes"):
        Encoder(circuit, layout="NWH->NHW")(x)


def test_strides_and_changing_the_result_in_place():
    layer, x = Layer(CIRCUIT).double(), rand(3, 8)
    rows = x.T[::2]
    assert_same_with_gradients(layer(rows).mul_(2), 2 * layer(rows.contiguous()), x)
    assert torch.equal(layer(rows.detach().to_sparse()), layer(rows))


def test_changing_the_weights_before_the_backward_pass_raises():
    layer = Layer(CIRCUIT)
    loss = layer(rand(2, 3)).sum()
    layer.reset_parameters()
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


@pytest.mark.parametrize("kind", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_precision_follows_the_input(kind):
    layer, x = Layer(CIRCUIT).to(kind), rand(4, 3, dtype=kind)
    results = layer(x)
    results.sum().backward()
    assert results.dtype == x.grad.dtype == layer.weights.grad.dtype == kind
    torch.testing.assert_close(results, layer(x.double()).to(kind))
    assert Layer(CIRCUIT, dtype=torch.complex64)(x).dtype == torch.float32
    assert Layer(CIRCUIT, dtype="complex128")(x).dtype == torch.float64


def test_integers_take_torchs_default_type():
    assert Layer("angle")(torch.ones(1, 2, dtype=torch.int64)).dtype == torch.float32


def test_autocast_keeps_float32():
    linear, layer = torch.nn.Linear(5, 3), Layer(CIRCUIT)
    with torch.autocast("cpu", torch.bfloat16):
        rows = linear(torch.rand(4, 5))
        results = layer(rows)
    assert torch.equal(results, layer(rows.float()))
    results.sum().backward()
    assert linear.weight.grad.any()


@pytest.mark.parametrize("make", [Layer, Encoder])
def test_an_invalid_row(make):
    x = torch.rand(3, 3)
    x[1] = math.nan
    x.requires_grad_()
    with pytest.raises(kf.RowError, match="row 1"):
        make(CIRCUIT)(x)
    layer = make(CIRCUIT, check=False)
    results = layer(x)
    results.real.sum().backward()
    for values in (results, x.grad):
        assert values[1].isnan().all()
        assert torch.isfinite(values[::2]).all()
    assert layer.weights.grad.isnan().all()


@pytest.mark.parametrize("make", [Layer, Encoder])
def test_copies_and_saved_models(make):
    circuit, x = Pair(4).circuit, torch.rand(2, 3)
    circuit.unitary([[0, 1j], [1, 0]], [0], controls=[1])
    layer, fresh = make(circuit), make(circuit)
    want = layer(x)
    assert layer.encoding == circuit
    circuit.x(0)
    layer.encoding.x(0)
    fresh.load_state_dict(layer.state_dict())
    assert list(layer.state_dict()) == ["weights"]
    for other in (layer, fresh, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert torch.equal(other(x), want)


def test_a_model_on_the_meta_device_gives_shapes():
    with torch.device("meta"):
        assert Layer(CIRCUIT, probabilities=[0, 1])(torch.empty(7, 5, 3)).shape == (7, 5, 4)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Layer(CIRCUIT, ["Z3"]), ValueError, "qubit 3"),
        (lambda: Layer("angle", ["ZZ"]), ValueError, "ZZ"),
        (lambda: Layer(CIRCUIT, [1j * qml.Z(0)]), ValueError, "Hermitian"),
        (lambda: Layer(CIRCUIT, ["Z0"], probabilities=[0]), ValueError, "not both"),
        (lambda: Layer(CIRCUIT, probabilities=2), ValueError, "list of qubits"),
        (lambda: Layer(CIRCUIT, probabilities=[-1]), ValueError, "list of qubits"),
        (lambda: Layer(CIRCUIT, probabilities=[5]), ValueError, "qubit 5"),
        (lambda: Layer("angle", dtype=torch.float32), ValueError, "complex64"),
        (lambda: Layer("amplitude")(torch.ones(1, 4)), ValueError, "order"),
        (lambda: Layer(CIRCUIT)(torch.ones(2, 5)), ValueError, "3.*5|5.*3"),
        (lambda: Layer(CIRCUIT)(torch.tensor(1.0)), ValueError, "no axis"),
        (lambda: Layer(CIRCUIT)([[1, 2, 3]]), TypeError, "tensor, not list"),
        (
            lambda: functional_call(Layer(CIRCUIT), {"weights": torch.ones(5)}, torch.ones(3)),
            ValueError,
            r"\[2, 2\].*\[5\]",
        ),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()
