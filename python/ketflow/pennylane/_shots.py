"""Measurements with shots."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.measurements import CountsMP, ExpectationMP, SampleMeasurement

from ketflow._arrays import NDArray
from ketflow.pennylane._bases import Basis, basis_for, draw, turns_of
from ketflow.pennylane._tape import is_real_constant, refusal, wire_order
from ketflow.pennylane._task import Settings

Estimate = Callable[[slice], Any]
"""Gives a result from some of the shots, once they are drawn."""


def sampled_results(tape: Any, settings: Settings, rng: np.random.Generator) -> Any:
    with qml.QueuingManager.stop_recording():
        if not _has_numpy_parameters(tape):
            (tape,), _ = qml.transforms.convert_to_numpy_parameters(tape)
        wires = wire_order(tape)
        bases: list[Basis] = []
        estimates = [_estimate(measurement, wires, bases) for measurement in tape.measurements]
    draw(tape.operations, wires, bases, tape.shots.total_shots, settings, rng)
    copies = []
    for start, stop in tape.shots.bins():
        results = tuple(estimate(slice(start, stop)) for estimate in estimates)
        copies.append(results[0] if len(results) == 1 else results)
    return tuple(copies) if tape.shots.has_partitioned_shots else copies[0]


def _has_numpy_parameters(tape: Any) -> bool:
    """Converting takes as long as the rest does, even if nothing changes."""
    observables = [step.obs for step in tape.measurements if step.obs is not None]
    values = (value for step in tape.operations + observables for value in step.data)
    return all(type(value) is np.ndarray or np.isscalar(value) for value in values)


def _estimate(measurement: Any, wires: list[Any], bases: list[Basis]) -> Estimate:
    """A sum's mean is measured term by term."""
    if not isinstance(measurement, SampleMeasurement):
        raise refusal(type(measurement).__name__, "it cannot be computed from samples")
    observable = measurement.obs
    if not isinstance(measurement, ExpectationMP) or observable is None:
        return _of_samples(measurement, wires, bases)
    paulis = observable.pauli_rep or {}
    is_sum = isinstance(observable, qml.ops.Sum)
    if (len(paulis) == 1 or (is_sum and paulis)) and all(map(is_real_constant, paulis.values())):
        sizes = [complex(size).real for size in paulis.values()]
        means: list[Estimate] = [
            partial(_pauli_mean, basis_for(dict(word), [], bases), list(word)) for word in paulis
        ]
        return partial(_weighted_sum, sizes, means)
    if isinstance(observable, qml.ops.SymbolicOp):
        observable = observable.simplify()
    if isinstance(observable, qml.ops.Sum):
        sizes, terms = observable.terms()
        if terms:
            means = [_estimate(ExpectationMP(term), wires, bases) for term in terms]
            return partial(_weighted_sum, sizes, means)
    return _of_samples(measurement, wires, bases)


def _weighted_sum(sizes: list[Any], means: list[Estimate], shots: slice) -> Any:
    return sum(size * mean(shots) for size, mean in zip(sizes, means, strict=True))


def _pauli_mean(basis: Basis, wires: list[Any], shots: slice) -> Any:
    outcomes = basis.outcomes[..., shots]
    mask = sum(1 << basis.bits[wire] for wire in wires)
    odd = (np.bitwise_count(outcomes & mask) & 1).sum(-1, dtype=np.int64)
    # PennyLane's own means from samples drop a batch of one.
    return np.squeeze(1 - 2 * odd / outcomes.shape[-1])[()]


def _of_samples(measurement: Any, wires: list[Any], bases: list[Basis]) -> Estimate:
    basis = basis_for(*turns_of(measurement, wires), bases)
    measured = qml.wires.Wires(measurement.wires or wires)

    def estimate(shots: slice) -> Any:
        outcomes = basis.outcomes[..., shots]
        if isinstance(measurement, ExpectationMP) and not measurement.wires and measurement.obs:
            return np.full(outcomes.shape[:-1], measurement.eigvals()[0]).squeeze()[()]
        bits = np.array([basis.bits[wire] for wire in measured], np.int64)
        if not _counts_bit_strings(measurement):
            return measurement.process_samples(outcomes[..., None] >> bits & 1, measured)
        if outcomes.ndim == 1:
            return _counts(outcomes, bits)
        return [_counts(row, bits) for row in outcomes]

    return estimate


def _counts_bit_strings(measurement: Any) -> bool:
    """PennyLane would write out every shot as text."""
    return (
        type(measurement) is CountsMP
        and not measurement.all_outcomes
        and measurement.obs is None
        and measurement.mv is None
        and measurement.eigvals() is None
    )


def _counts(outcomes: NDArray, bits: NDArray) -> dict[str, Any]:
    mask = (1 << bits).sum()
    seen, counts = np.unique(outcomes & mask, return_counts=True)
    digits = (seen[:, None] >> bits & 1).astype(np.uint32) + ord("0")
    return dict(sorted(zip(digits.view(f"U{len(bits)}")[:, 0].tolist(), counts, strict=True)))
