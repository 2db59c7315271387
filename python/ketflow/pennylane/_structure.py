"""The `Circuit` of a tape's structure. It is made from that alone, so that is a sound cache key."""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml

from ketflow import _native
from ketflow._assemble import assemble
from ketflow._circuit import Circuit
from ketflow._encodings import Amplitude
from ketflow._from_pennylane import _Importer
from ketflow._steps import Block, Preparation, Step
from ketflow._traced import Traced, traced_array

Node = tuple[Any, ...]
"""An operation without the values of its parameters. `_Builder.step` has the kinds."""


class Structure(NamedTuple):
    qubits: int
    nodes: tuple[Node, ...]
    # The name of an operation whose decomposition has only its first derivative right.
    first_order_only: str | None


@functools.lru_cache(16)
def circuit_of(structure: Structure, features: int, weights: int, is_wide: bool) -> Circuit:
    """If it is wide, each row has its own weights, after its features, and one weight is unused."""
    width = features + weights if is_wide else features
    row = _native.Expression.features(width)
    builder = _Builder(
        structure.qubits,
        iter(row[:features]),
        iter(row[features:] if is_wide else _native.Expression.weights(weights)),
    )
    circuit = _native.Circuit(structure.qubits, [width], [1 if is_wide else weights], "big")
    with qml.QueuingManager.stop_recording():
        assemble(circuit, list(map(builder.step, structure.nodes)))
    return Circuit._wrap(circuit)


class _Builder:
    def __init__(self, qubits: int, features: Iterator[Any], weights: Iterator[Any]) -> None:
        self._importer = _Importer(list(range(qubits)), [])
        self._features = features
        self._weights = weights

    def _take(self, is_batched: bool) -> Any:
        return next(self._features if is_batched else self._weights)

    def _parity_phase(self, mask: int, qubits: tuple[int, ...]) -> Step:
        """exp(-i t P / 2), where P is Z on the masked qubits. Without any, it is exp(i t)."""
        on = [qubit for bit, qubit in enumerate(qubits) if mask >> bit & 1]
        if not on:
            return "global_phase", [self._take(False)], []
        return "pauli_rotation", [self._take(False), "Z" * len(on)], on

    def step(self, node: Node) -> Step:
        match node:
            case ("gate", name, qubits, batched):
                return name, list(map(self._take, batched)), qubits
            case ("rotation", kind, qubits, batched, word):
                angles = [Traced(self._take(is_batched)) for is_batched in batched]
                operation = kind(*angles, *([word] if word else []), wires=qubits)
                return Block(self._importer.steps([operation]))
            case ("template", kind, qubits, (is_batched, shape), settings):
                values = [self._take(is_batched) for _ in range(math.prod(shape))]
                parts = kind.compute_decomposition(
                    traced_array(values, shape), qml.wires.Wires(qubits), **dict(settings)
                )
                return Block(self._importer.steps(parts))
            case ("matrix", name, content, qubits):
                matrix = np.frombuffer(content, complex).reshape(2 ** len(qubits), -1)
                return "unitary", [matrix.copy(), name], qubits
            case ("parts", kind, qubits):
                return Block(self._importer.steps(kind(qubits).decomposition()))
            case ("diagonal", qubits):
                return Block([self._parity_phase(mask, qubits) for mask in range(2 ** len(qubits))])
            case ("block", nodes, controls, power):
                return Block(list(map(self.step, nodes)), controls=dict(controls), power=power)
            case ("state", content, qubits):
                amplitudes = np.frombuffer(content, complex).copy()
                return "prepare", [Preparation("StatePrep", amplitudes)], qubits
            case ("start", qubits):
                width = 2 ** len(qubits)
                for _ in range(width):
                    self._take(True)
                return "prepare", [Preparation("StatePrep", None, (Amplitude(), width))], qubits
        raise AssertionError(node)
