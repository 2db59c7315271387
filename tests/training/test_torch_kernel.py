"""The differentiable Gram matrix."""

import math

import numpy as np
import pennylane as qml
import pytest
import torch
from paired_circuits import Pair, assert_same_with_gradients, rand

import ketflow as kf
from ketflow.torch import _cuda_gram, _gram, kernel

BOTH_FORMS = pytest.mark.parametrize("encoding", ["angle", "qiskit-zz"])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=[0, 1, 9, 20, 2**24])
def block(request, monkeypatch):
    """0 is the engine. The others are the operators for a GPU, in blocks of that size."""
    if request.param:
        monkeypatch.setattr(_gram, "_is_on_gpu", lambda rows: True)
        monkeypatch.setattr(_cuda_gram, "_BLOCK", request.param)
    return request.param


@pytest.mark.parametrize("product", [False, True])
def test_against_pennylane_and_finite_differences(product, block):
    pair = Pair(block, product=product)
    x, y, w = rand(3, 3), rand(2, 3), rand(2, 2)

    def want(x, y):
        return (pair.pennylane(x, w, qml.state) @ pair.pennylane(y, w, qml.state).mH).abs() ** 2

    def got(x, y, w):
        return kernel(x, y, pair.circuit, weights=w)

    assert_same_with_gradients(got(x, y, w), want(x, y), (x, y, w))
    assert_same_with_gradients(got(x, None, w), want(x, x), (x, w))
    assert torch.autograd.gradcheck(got, (x, y, w))


@pytest.mark.parametrize(
    "encoding", ["amplitude", "angle", "phase", "iqp", "qiskit-z", kf.ZZFeatureMap(reps=1)]
)
def test_it_equals_the_numpy_call(encoding, block):
    x = torch.rand(40, 6, dtype=torch.float64)
    gram = kernel(x, encoding=encoding)
    np.testing.assert_allclose(gram, kf.kernel(x, encoding=encoding), atol=1e-13)
    assert torch.equal(gram, gram.T)
    assert (gram.diagonal() == 1).all()
    assert kernel(x, x, encoding).max() <= 1


@pytest.mark.parametrize("order", ["little", "big"])
@pytest.mark.parametrize("pad_with", [0, 0.5, 1j])
@pytest.mark.parametrize("turn", [1, 1j])
def test_amplitudes_against_plain_torch(block, order, pad_with, turn):
    x, y = rand(8, 5), rand(7, 5)

    def states(rows):
        padding = torch.full((len(rows), 11), pad_with, dtype=torch.complex128)
        return torch.nn.functional.normalize(torch.cat([rows, padding], 1))

    for left, right, inputs in [(x, None, x), (x + turn, None, x), (x, y + turn, (x, y))]:
        got = kernel(left, right, kf.Amplitude(pad_with), qubits=4, order=order)
        want = (states(left) @ states(left if right is None else right).mH).abs() ** 2
        assert_same_with_gradients(got, want, inputs)
        assert right is not None or torch.equal(got, got.T)


def plain_gram(x, y, encoding):
    if encoding == "angle":
        return (x[:, None] - y).cos().square().prod(2)
    overlaps = torch.nn.functional.normalize(x) @ torch.nn.functional.normalize(y).mH
    return (overlaps * overlaps.conj()).real


@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize(
    ("encoding", "kind"),
    [("angle", torch.float64), ("amplitude", torch.float64), ("amplitude", torch.complex128)],
)
@pytest.mark.parametrize(
    ("rows", "columns", "width"),
    [(1, 1, 2), (1, 300, 5), (131, 7, 17), (33, 1030, 3), (1161, None, 3), (130, None, 600)],
)
def test_across_tiles_and_blocks(rows, columns, width, encoding, kind, single):
    spread = width**-0.5
    sides = [spread * torch.randn(count, width, dtype=kind) for count in (rows, columns) if count]
    sides = [side.requires_grad_() for side in sides]
    upstream = torch.randn(columns or rows, rows, dtype=torch.float64).T
    want = plain_gram(sides[0], sides[-1], encoding)
    got = kernel(*sides, encoding=encoding, dtype="complex64" if single else "complex128")
    tolerance = 1e-5 if single else 1e-12
    torch.testing.assert_close(got.double(), want, rtol=0, atol=tolerance)
    gradients = (torch.autograd.grad(gram, sides, upstream) for gram in (got.double(), want))
    for ours, theirs in zip(*gradients, strict=True):
        size = max(1, theirs.abs().max().item())
        torch.testing.assert_close(ours, theirs, rtol=0, atol=10 * tolerance * size)


@pytest.mark.parametrize("kind", [torch.float64, torch.complex128])
def test_long_states_and_zeros_in_the_data(kind):
    x, y = (torch.randn(count, 40_000, dtype=kind) for count in (3, 2))
    x[:, 20_000:] = 0
    y[0, 30_000:] = 0
    x.requires_grad_(), y.requires_grad_()
    assert_same_with_gradients(kernel(x, y), plain_gram(x, y, "amplitude"), (x, y))
    assert_same_with_gradients(kernel(x), plain_gram(x, x, "amplitude"), x)


@BOTH_FORMS
def test_threads_change_no_gradient(encoding):
    x, upstream = rand(400, 4, dtype=torch.float32), torch.randn(400, 400)
    before = kf.get_num_threads()
    gradients = []
    try:
        for threads in (1, 5):
            kf.set_num_threads(threads)
            gradients += torch.autograd.grad(kernel(x, encoding=encoding), x, upstream)
    finally:
        kf.set_num_threads(before)
    assert torch.equal(*gradients)


def test_real_amplitudes_under_compile_and_vmap():
    x = rand(2, 4, 5)
    want = torch.stack([kernel(rows) for rows in x])
    assert_same_with_gradients(torch.vmap(kernel)(x), want, x)
    compiled = torch.compile(kernel, fullgraph=True, backend="aot_eager")
    for rows in (rand(4, 5), rand(3, 6)):
        assert_same_with_gradients(compiled(rows), kernel(rows), rows)


def test_basis_states_are_products_and_need_no_order():
    bits = torch.tensor([[0, 1], [1, 1], [0, 1]]).repeat(1, 50)
    want = torch.tensor([[1.0, 0, 1], [0, 1, 0], [1, 0, 1]])
    torch.testing.assert_close(kernel(bits, encoding="pennylane-basis"), want)
    indices = torch.tensor([[2**40], [3], [2**40]])
    torch.testing.assert_close(kernel(indices, encoding="basis", qubits=50), want)


def test_a_product_circuit_of_hundreds_of_qubits(block):
    circuit = kf.Circuit(400, features=400, weights=400)
    for qubit in range(400):
        circuit.ry(circuit.weights[qubit] * circuit.features[qubit], qubit)
    x, y, w = rand(5, 400), rand(4, 400), (0.3 * torch.rand(400).double()).requires_grad_()
    want = ((x[:, None] - y) * w / 2).cos().square().prod(2)
    assert want.min() > 0.1
    assert_same_with_gradients(kernel(x, y, circuit, weights=w), want, (x, y, w))


@pytest.mark.parametrize(("kind", "tolerance"), [(torch.float32, 1e-6), (torch.float64, 1e-14)])
def test_the_gradient_at_orthogonal_and_equal_states(kind, tolerance, block):
    x = torch.tensor([[0, 0.3], [math.pi, 0.5], [0, 0.3], [math.pi, math.pi + 0.3]], dtype=kind)
    x.requires_grad_()
    want = ((x[:, None] - x) / 2).cos().square().prod(2)
    assert_same_with_gradients(kernel(x, encoding="pennylane-angle"), want, x, tolerance)


@BOTH_FORMS
def test_leading_axes_are_kept(encoding, block):
    x, y = rand(2, 4, 3), rand(5, 3)
    whole = kernel(x.flatten(0, 1), y, encoding)
    assert torch.equal(kernel(x, y, encoding), whole.reshape(2, 4, 5))
    torch.testing.assert_close(kernel(x[0, 1], y[2], encoding), whole[1, 2])
    assert kernel(x, encoding=encoding).shape == (2, 4, 2, 4)
    empty = kernel(x, y[:0], encoding)
    assert empty.shape == (2, 4, 0)
    assert not torch.autograd.grad(empty.sum(), x)[0].any()


@BOTH_FORMS
def test_types_and_autocast(encoding, block):
    x = rand(4, 3, dtype=torch.float32)
    assert kernel(x, x.double(), encoding).dtype == torch.float64
    assert kernel(x, encoding=encoding, dtype=torch.complex128).dtype == torch.float64
    assert kernel(x.bfloat16(), encoding=encoding).dtype == torch.bfloat16
    want = kernel(x, encoding=encoding)
    (by_x,) = torch.autograd.grad(want.sum(), x)
    with torch.autocast("cpu", torch.bfloat16):
        got = kernel(x, encoding=encoding)
        assert torch.equal(got, want)
        assert torch.equal(torch.autograd.grad(got.sum(), x)[0], by_x)


@BOTH_FORMS
def test_an_invalid_row(encoding, block):
    x = torch.rand(3, 2)
    x[1, 0] = math.inf
    with pytest.raises(kf.RowError, match="y: row 1") as caught:
        kernel(x[:1], x, encoding)
    assert (caught.value.row, caught.value.place) == (1, "y")
    is_bad = torch.arange(3) == 1
    assert torch.equal(kernel(x, encoding=encoding, check=False).isnan(), is_bad | is_bad[:, None])


def test_errors():
    x, circuit = torch.rand(2, 3), Pair(0).circuit
    with pytest.raises(TypeError, match="write encoding='angle'"):
        kernel(x, "angle")
    with pytest.raises(ValueError, match="x has 3 features, and y has 4"):
        kernel(x, torch.rand(2, 4))
    with pytest.raises(ValueError, match="weights"):
        kernel(x, encoding=circuit)
    with pytest.raises(ValueError, match="weights"):
        kernel(x, encoding="angle", weights=x)
    with pytest.raises(TypeError, match="weights is a torch tensor, not list"):
        kernel(x, encoding=circuit, weights=[[1, 2], [3, 4]])
