"""Whole training steps, forward and backward in float32, and the projected kernel."""

from functools import partial
from typing import Any

import headlines
import numpy as np
from circuits_race import MOST_LIGHTNING_ROWS, report
from timing import best_time, table

import ketflow as kf


def jax_step(means: Any, x: Any, weights: Any) -> Any:
    """The call that gives the gradient of the sum of ⟨Z0⟩ by the weights."""
    import jax

    gradient = jax.jit(jax.grad(lambda weights, x: means(x, weights).sum()))
    arguments = jax.numpy.asarray(weights), jax.numpy.asarray(x)
    return lambda: gradient(*arguments).block_until_ready()


def torch_step(means: Any, x: Any, weights: Any) -> Any:
    import torch

    rows = torch.as_tensor(x)
    return lambda: torch.autograd.grad(means(rows).sum(), weights)[0]


def race_steps() -> None:
    import layered_model as model
    import pennylane as qml
    import torch

    import ketflow.jax
    from ketflow.torch import Layer

    def z0() -> Any:
        return qml.expval(qml.Z(0))

    for rows, qubits in [(32, 4), (4096, 4), (128, 7), (256, 10), (16, 14)]:
        x, weights, circuit = model.sample(rows, qubits)
        layer = Layer(circuit, "Z0")
        layer.weights = torch.nn.Parameter(torch.from_numpy(weights))
        expect = partial(ketflow.jax.expect, encoding=circuit, observables="Z0")
        ours = {
            "torch": torch_step(layer, x, layer.weights),
            "JAX": jax_step(lambda x, weights, f=expect: f(x, weights=weights), x, weights),
        }
        jitted = jax_step(model.node("default.qubit", qubits, z0, interface="jax"), x, weights)
        adjoint = model.node("lightning.qubit", qubits, z0, diff_method="adjoint")
        some = x[:MOST_LIGHTNING_ROWS]
        lightning = torch_step(partial(adjoint, weights=layer.weights), some, layer.weights)
        pairs = [(step, jitted) for step in ours.values()]
        for step, peer in [*pairs, (torch_step(layer, some, layer.weights), lightning)]:
            np.testing.assert_allclose(step(), peer(), atol=1e-3 * rows**0.5)
        theirs, name = min(
            (best_time(jitted), "PennyLane, jax.jit"),
            (best_time(lightning) * rows / len(some), "Lightning's adjoint"),
        )
        for front, step in ours.items():
            seconds = best_time(step)
            headlines.note("A training step", "PennyLane under jax.jit", theirs / seconds)
            title = f"A step from {front}, {rows:,} x {qubits}"
            report(title, seconds, name, theirs, 4 if rows == 32 else 8)


def race_projected_kernel() -> None:
    import pennylane as qml
    from scipy.spatial.distance import cdist

    @qml.qnode(qml.device("default.qubit", wires=10), diff_method=None)
    def means(x: Any) -> Any:
        qml.IQPEmbedding(x, range(10), n_repeats=2)
        return [qml.expval(pauli(wire)) for wire in range(10) for pauli in (qml.X, qml.Y, qml.Z)]

    def theirs() -> Any:
        vectors = np.transpose(means(x))
        return np.exp(-cdist(vectors, vectors, "sqeuclidean") / 2)

    x = np.random.default_rng(0).random((1000, 10))
    ours = partial(kf.kernel, x, encoding=kf.IQPEmbedding(2), kind="projected")
    np.testing.assert_allclose(ours(), theirs(), atol=1e-10)
    title = "A projected kernel, 1,000 x 10, complex128"
    report(title, best_time(ours), "PennyLane, batched", best_time(theirs), 100)


def race_trainable_kernels() -> None:
    """The peers take ketflow's states where torch has no short formula for them."""
    import jax
    import torch

    import ketflow.jax
    import ketflow.torch

    def angle(x: Any, xp: Any) -> Any:
        """cos² d = (1 + cos 2d) / 2, and cos 2d is an inner product."""
        gram = 1
        for turns in xp.stack([xp.cos(2 * x.T), xp.sin(2 * x.T)], 2):
            gram = gram * (0.5 + 0.5 * turns @ turns.T)
        return gram

    def zz(x: Any, xp: Any) -> Any:
        states = encoder(x) if xp is torch else ketflow.jax.encode(x, "qiskit-zz")
        overlaps = states @ states.conj().T
        return overlaps.real**2 + overlaps.imag**2

    def in_torch(kernel: Any, x: Any, upstream: Any) -> Any:
        x, upstream = torch.from_numpy(x).requires_grad_(), torch.from_numpy(upstream)
        return lambda: torch.autograd.grad(kernel(x), x, upstream)[0]

    def in_jax(kernel: Any, x: Any, upstream: Any) -> Any:
        @jax.jit
        def step(x: Any, upstream: Any) -> Any:
            gram, pull_back = jax.vjp(kernel, x)
            return pull_back(upstream)[0], gram

        arguments = jax.numpy.asarray(x), jax.numpy.asarray(upstream)
        return lambda: jax.block_until_ready(step(*arguments))[0]

    encoder = ketflow.torch.Encoder("qiskit-zz", dtype="complex64")
    fronts = [("torch", ketflow.torch, torch, in_torch), ("JAX", ketflow.jax, jax.numpy, in_jax)]
    random = np.random.default_rng(0)
    for encoding, plain, qubits in [("angle", angle, 20), ("qiskit-zz", zz, 10)]:
        x, upstream = (random.random((1000, width), np.float32) for width in (qubits, 1000))
        for name, front, xp, step in fronts:
            ours = step(partial(front.kernel, encoding=encoding), x, upstream)
            theirs = step(partial(plain, xp=xp), x, upstream)
            np.testing.assert_allclose(ours(), theirs(), atol=1e-2)
            title = f"`kernel` from {name}, {encoding}, 1,000 x {qubits}"
            report(title, best_time(ours), f"plain {name}", best_time(theirs), 1)


def race_encoder() -> None:
    import torch

    from ketflow.torch import Encoder

    def amplitude(x: Any) -> Any:
        return (x / x.norm(dim=1, keepdim=True)).to(torch.complex64)

    def angle(x: Any) -> Any:
        states = torch.ones(len(x), 1)
        for cos, sin in zip(x.cos().T[..., None], x.sin().T[..., None], strict=True):
            states = torch.cat([states * cos, states * sin], dim=1)
        return states.to(torch.complex64)

    def gradient(layer: Any, x: Any, upstream: Any) -> Any:
        return torch.autograd.grad(layer(x), x, upstream)[0]

    torch.manual_seed(0)
    for plain in (amplitude, angle):
        for rows, qubits in [(32, 4), (100_000, 4), (4096, 10), (64, 16)]:
            x = torch.rand(rows, qubits if plain is angle else 2**qubits, requires_grad=True)
            upstream = torch.randn(rows, 2**qubits, dtype=torch.complex64)
            layers = Encoder(plain.__name__, dtype="complex64"), plain
            ours, theirs = (partial(gradient, layer, x, upstream) for layer in layers)
            torch.testing.assert_close(ours(), theirs(), atol=1e-3, rtol=1e-3)
            title = f"`Encoder`, {plain.__name__}, {rows:,} x {qubits}"
            report(title, best_time(ours), "plain torch", best_time(theirs), 1)


def against_peers() -> None:
    table("Training steps", "Job", "ketflow, ms", "Peer", "Peer, ms", "Ratio", "Target")
    race_steps()
    race_projected_kernel()
    race_trainable_kernels()
    race_encoder()
