"""Whole PennyLane programs, with only the device's name changed."""

from functools import partial
from typing import Any

import headlines
import numpy as np
from circuits_race import report
from steps_race import jax_step
from timing import best_time, table

OURS = "ketflow.qubit"
LAYERS = 5
# Lightning runs a batch row by row, so a few rows give its time.
MOST_LIGHTNING_ROWS = 16


def templates(inputs: Any, weights: Any) -> None:
    import pennylane as qml

    wires = range(inputs.shape[-1])
    qml.AngleEmbedding(inputs, wires)
    qml.StronglyEntanglingLayers(weights, wires)


def gates(inputs: Any, weights: Any) -> None:
    import pennylane as qml

    qubits = inputs.shape[-1]
    for wire in range(qubits):
        qml.RX(inputs[:, wire], wire)
    for layer in range(LAYERS):
        for wire in range(qubits):
            qml.Rot(*weights[layer, wire], wire)
        for wire in range(qubits):
            qml.CNOT([wire, (wire + layer % (qubits - 1) + 1) % qubits])


def layer_step(device: str, body: Any, x: Any) -> Any:
    import pennylane as qml
    import torch

    qubits = x.shape[1]

    @qml.qnode(qml.device(device, wires=qubits))
    def circuit(inputs: Any, weights: Any) -> Any:
        body(inputs, weights)
        return [qml.expval(qml.Z(wire)) for wire in range(qubits)]

    torch.manual_seed(0)
    layer = qml.qnn.TorchLayer(circuit, {"weights": (LAYERS, qubits, 3)})
    rows = torch.from_numpy(x)
    return lambda: torch.autograd.grad(layer(rows).sum(), layer.weights)[0]


def race_layers() -> None:
    for body, style, target in [(templates, "templates", 20), (gates, "gate by gate", 8)]:
        for rows, qubits in [(32, 4), (256, 10)]:
            x = np.random.default_rng(0).random((rows, qubits), np.float32)
            some = x[:MOST_LIGHTNING_ROWS]
            ours, default = (layer_step(name, body, x) for name in (OURS, "default.qubit"))
            np.testing.assert_allclose(ours(), default(), atol=1e-3)
            lightning = layer_step("lightning.qubit", body, some)
            theirs, name = min(
                (best_time(default), "default.qubit"),
                (best_time(lightning) * rows / len(some), "lightning.qubit"),
            )
            title = f"A `TorchLayer` step, {style}, {rows} x {qubits}"
            seconds = best_time(ours)
            headlines.note(
                "A TorchLayer step on ketflow.qubit", "default.qubit or Lightning", theirs / seconds
            )
            report(title, seconds, name, theirs, target)


def race_jitted_steps() -> None:
    import layered_model as model
    import pennylane as qml

    def z0() -> Any:
        return qml.expval(qml.Z(0))

    for rows, qubits in [(32, 4), (4096, 4), (256, 10), (16, 14)]:
        x, weights, _ = model.sample(rows, qubits)
        ours, theirs = (
            jax_step(model.node(name, qubits, z0, interface="jax"), x, weights)
            for name in (OURS, "default.qubit")
        )
        np.testing.assert_allclose(ours(), theirs(), atol=1e-3 * rows**0.5)
        title = f"A step under `jax.jit`, {rows:,} x {qubits}"
        report(title, best_time(ours), "default.qubit", best_time(theirs), 4 if rows == 32 else 8)


def race_one_circuit() -> None:
    import pennylane as qml

    def circuit(x: Any, weights: Any) -> Any:
        templates(x, weights)
        return qml.expval(qml.Z(0))

    random = np.random.default_rng(0)
    for qubits in (4, 10, 14, 20):
        x = random.random(qubits)
        weights = qml.numpy.array(random.random((LAYERS, qubits, 3)))
        ours, theirs = (
            partial(qml.grad(qml.QNode(circuit, qml.device(name, wires=qubits))), x, weights)
            for name in (OURS, "lightning.qubit")
        )
        np.testing.assert_allclose(ours(), theirs(), atol=1e-10)
        title = f"One circuit and its gradient, {qubits} wires"
        target = 2 if qubits >= 14 else 1
        report(title, best_time(ours), "lightning.qubit", best_time(theirs), target)


def race_shots() -> None:
    import pennylane as qml

    qubits = 10
    random = np.random.default_rng(0)
    x, weights = random.random((32, qubits)), random.random((LAYERS, qubits, 3))
    words = ("".join(letters) for letters in random.choice(list("IXYZ"), (200, qubits)))
    total = qml.dot(random.random(200) / 50, list(map(qml.pauli.string_to_pauli_word, words)))

    def run(name: str, measure: Any, x: Any) -> Any:
        def circuit() -> Any:
            templates(x, weights)
            return measure()

        return qml.QNode(circuit, qml.device(name, wires=qubits, seed=0), shots=1000)

    jobs: list[tuple[str, Any, Any]] = [
        ("Z on each wire, 32 x 10", lambda: [qml.expval(qml.Z(k)) for k in range(qubits)], x),
        ("200 Pauli strings on 10 wires", partial(qml.expval, total), x[0]),
    ]
    for title, measure, rows in jobs:
        ours = run(OURS, measure, rows)
        peers = {name: run(name, measure, rows) for name in ("default.qubit", "lightning.qubit")}
        for peer in peers.values():
            np.testing.assert_allclose(ours(), peer(), atol=0.25)
        theirs, name = min((best_time(peer), name) for name, peer in peers.items())
        report(f"1,000 shots of {title}", best_time(ours), name, theirs, 1)


def against_peers() -> None:
    table("The PennyLane device", "Job", "ketflow, ms", "Peer", "Peer, ms", "Ratio", "Target")
    race_layers()
    race_jitted_steps()
    race_one_circuit()
    race_shots()
