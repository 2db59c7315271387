"""The NumPy calls in torch's traces, the encoder's wires in PennyLane, and saved encoders."""

from pathlib import Path

import numpy as np
import pennylane as qml
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.jit._trace import trace

import ketflow as kf
from ketflow.torch import Encoder

pytestmark = pytest.mark.filterwarnings("ignore")
EXAMPLE = torch.tensor([[1.0, 0], [0, 1]])
OTHER = torch.tensor([[3.0, 4], [4, 3]])


class Calling(torch.nn.Module):
    def __init__(self, call):
        super().__init__()
        self.call = call

    def forward(self, x):
        return self.call(x + 1).real * x


CALLS = {
    "encode": lambda x: kf.encode(x.detach()).torch(),
    "encode of a list": lambda x: kf.encode(list(x.detach())).torch(),
    "out": lambda x: kf.encode([[1, 0], [0, 1]], out=x.detach().to(torch.complex128)).torch(),
    "kernel": lambda x: torch.from_numpy(kf.kernel(x.detach())),
}
TRACERS = {
    "make_fx": lambda model: make_fx(model)(EXAMPLE),
    "make_fx before dispatch": lambda model: make_fx(model, pre_dispatch=True)(EXAMPLE),
    "make_fx with fakes": lambda model: make_fx(model, tracing_mode="fake")(EXAMPLE),
    "jit": lambda model: trace(model, EXAMPLE),
    "export": lambda model: torch.export.export(model, (EXAMPLE,)).module(),
    "strict export": lambda model: torch.export.export(model, (EXAMPLE,), strict=True).module(),
    "one graph": lambda model: torch.compile(model, fullgraph=True, backend="eager"),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("tracer", TRACERS)
def test_a_trace_is_refused(tracer, call):
    torch.compiler.reset()
    with pytest.raises(RuntimeError, match="ketflow"):
        TRACERS[tracer](Calling(CALLS[call]))(OTHER)


@pytest.mark.parametrize("call", CALLS)
def test_compile_breaks_its_graph(call):
    torch.compiler.reset()
    model = Calling(CALLS[call])
    compiled = torch.compile(model, backend="aot_eager")
    for rows in (EXAMPLE, OTHER, OTHER.flip(0)):
        x = rows.clone().requires_grad_()
        got, want = compiled(x), model(x)
        torch.testing.assert_close(got, want)
        torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in (got, want)))


@pytest.mark.parametrize("encoding", ["angle", "phase", "iqp-z", "qiskit-z", "pennylane-angle"])
def test_big_order_puts_each_qubit_on_its_own_wire(encoding):
    def by_wire(states, count):
        @qml.qnode(qml.device("default.qubit", wires=count), interface="torch")
        def circuit():
            qml.StatePrep(states[0], range(count))
            return [qml.density_matrix(wire) for wire in range(count)]

        return torch.stack(circuit())

    x = torch.tensor([[0.3, 1.1, 2.0]])
    alone = torch.cat([by_wire(Encoder(encoding)(x[:, [at]]), 1) for at in range(3)])
    np.testing.assert_allclose(by_wire(Encoder(encoding, order="big")(x), 3), alone, atol=1e-12)
    reversed_wires = by_wire(Encoder(encoding, order="little")(x), 3)
    np.testing.assert_allclose(reversed_wires, alone.flip(0), atol=1e-12)


def test_a_model_that_an_earlier_release_saved():
    # Sequential(Encoder(...)) as below, with IQPEmbedding's default spelt "pattern=None".
    model = torch.load(Path(__file__).with_name("encoder_1.pt"), weights_only=False)
    keywords = {"dtype": torch.complex64, "order": "little", "layout": "FN->NF"}
    x = torch.rand(3, 2)
    assert torch.equal(model(x), kf.encode(x, "pennylane-iqp", **keywords).torch())
    assert repr(model[0]) == repr(Encoder(kf.IQPEmbedding(), **keywords))
    assert not model.state_dict()


@pytest.mark.parametrize("shape", [(), (4,), (0, 4), (3, 2, 2)])
@pytest.mark.parametrize("encoding", ["amplitude", "basis"])
def test_its_axes_are_those_of_encode(encoding, shape):
    x = torch.randint(1, 4, shape[:1] if encoding == "basis" else shape)
    assert torch.equal(Encoder(encoding, qubits=2)(x), kf.encode(x, encoding, qubits=2).torch())
