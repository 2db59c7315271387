"""Measurements without shots."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.devices.default_qubit import accepted_analytic_measurement
from pennylane.measurements import (
    ExpectationMP,
    MutualInfoMP,
    ProbabilityMP,
    PurityMP,
    VarianceMP,
    VnEntropyMP,
)

from ketflow._observables import _HERMITIAN_TOLERANCE, text_of
from ketflow.pennylane._tape import (
    Split,
    is_complex,
    is_real_constant,
    is_variable,
    refusal,
    wire_order,
)
from ketflow.pennylane._task import Reading, Settings, arguments, front_of, task_of, widened

_STATE: Reading = "state", None
_LETTERS = {qml.PauliX: "X", qml.PauliY: "Y", qml.PauliZ: "Z"}
# A variance needs the observable's square, so with more terms the state is the faster way.
_MOST_TERMS_TO_SQUARE = 16
_OF_REDUCED_STATES = MutualInfoMP, PurityMP, VnEntropyMP


def exact_results(tapes: Sequence[Any], settings: Settings, interface: str) -> list[Any]:
    """Tapes with one structure and the same readings share their calls of the engine."""
    runs = [_Run(tape, interface) for tape in tapes]
    groups: dict[Any, list[_Run]] = {}
    for run in runs:
        key = (run.front, run.split.structure, run.readings) if len(runs) > 1 else None
        groups.setdefault(key, []).append(run)
    for group in groups.values():
        _read(group, settings)
    return [run.results() for run in runs]


def _read(runs: list["_Run"], settings: Settings) -> None:
    first = runs[0]
    front = first.front
    pairs = [arguments(front, run.split) for run in runs]
    x, weights = pairs[0]
    counts = x.shape[1], len(weights)
    is_wide = len(runs) > 1
    if is_wide:
        x = front.xp.concatenate([widened(front, *pair) for pair in pairs], axis=0)
        weights = front.zeros((1,))
    bounds = list(itertools.accumulate((len(rows) for rows, _ in pairs), initial=0))
    for reading in first.readings:
        task = task_of(first.split.structure, reading, settings, counts, is_wide)
        values = front.run(task, x, weights)
        for run, (start, stop) in zip(runs, itertools.pairwise(bounds), strict=True):
            run.keep(reading, values[start:stop] if is_wide else values)


def _is_hermitian(coefficients: list[Any]) -> bool:
    """Whether those of a Pauli sum are surely real, but for rounding."""
    if any(is_variable(size) and is_complex(size) for size in coefficients):
        return False
    constants = np.array([complex(size) for size in coefficients if not is_variable(size)])
    largest = abs(constants).max(initial=0)
    return not (abs(constants.imag) > _HERMITIAN_TOLERANCE * largest).any()


def _of_reduced_state(measurement: Any, state: Any, places: dict[Any, int]) -> Any:
    """PennyLane would first make the density matrix of all wires."""
    qubits = [places[wire] for wire in measurement.wires]
    reduced = qml.math.reduce_statevector(state, qubits, c_dtype=state.dtype)
    measurement = measurement.map_wires({wire: at for at, wire in enumerate(measurement.wires)})
    return measurement.process_density_matrix(reduced, qml.wires.Wires(range(len(qubits))))


class _Run:
    """What a tape needs of the engine, and how its results follow from that."""

    def __init__(self, tape: Any, interface: str) -> None:
        self.split = split = Split(tape.operations, wire_order(tape))
        amplitudes = [] if split.amplitudes is None else [split.amplitudes]
        self.front = front_of(amplitudes + split.features + split.weights, interface)
        self._interface = interface
        self._texts: dict[str, int] = {}
        self._values: dict[Reading, Any] = {}
        self._means: Any = None
        self._steps = list(map(self._plan, tape.measurements))
        means = [("means", tuple(self._texts))] if self._texts else []
        self.readings: tuple[Any, ...] = (*means, *self._values)

    def _plan(self, measurement: Any) -> Callable[[], Any]:
        kind, observable = type(measurement), measurement.obs
        is_direct = measurement.mv is None and not self.split.selected
        if is_direct and kind is ProbabilityMP and observable is None:
            qubits = tuple(self.split.places[wire] for wire in measurement.wires)
            return self._need(("probabilities", qubits or None))
        if is_direct and kind is ExpectationMP and type(observable) in _LETTERS:
            qubit = self.split.places[observable.wires[0]]
            return self._mean(f"{_LETTERS[type(observable)]}{qubit}")
        paulis = observable.pauli_rep if is_direct and observable is not None else None
        if paulis and observable.batch_size is None:
            is_constant = all(map(is_real_constant, paulis.values()))
            if not is_constant and not _is_hermitian(list(paulis.values())):
                # PennyLane works out its mean from the state, and that may be complex.
                if not accepted_analytic_measurement(measurement):
                    raise refusal(f"{observable.name} as an observable", "it is not Hermitian")
            elif kind is ExpectationMP:
                return self._mean(self._text(paulis)) if is_constant else self._weighted(paulis)
            if kind is VarianceMP and is_constant and len(paulis) <= _MOST_TERMS_TO_SQUARE:
                mean, square = (self._mean(self._text(of)) for of in (paulis, paulis @ paulis))
                return lambda: square() - mean() ** 2
        state = self._need(_STATE)
        return lambda: self._of_state(measurement, state())

    def _need(self, reading: Reading) -> Callable[[], Any]:
        self._values[reading] = None
        return functools.partial(self._values.get, reading)

    def _mean(self, text: str) -> Callable[[], Any]:
        at = self._texts.setdefault(text, len(self._texts))
        return lambda: self._means[at]

    def _text(self, paulis: Any) -> str:
        places = self.split.places
        return text_of(
            (complex(size), {places[wire]: letter for wire, letter in word.items()})
            for word, size in paulis.items()
        )

    def _weighted(self, paulis: Any) -> Callable[[], Any]:
        """The coefficients stay in their framework, with their gradients."""
        means = [self._mean(self._text({word: 1})) for word in paulis]

        def total() -> Any:
            values = qml.math.stack([mean() for mean in means], axis=-1)
            sizes = qml.math.real(qml.math.stack(list(paulis.values())))
            return qml.math.dot(values, qml.math.cast_like(sizes, values))

        return total

    def _of_state(self, measurement: Any, state: Any) -> Any:
        places = self.split.places
        if type(measurement) in _OF_REDUCED_STATES:
            return _of_reduced_state(measurement, state, places)
        is_batched = self.split.rows is not None
        state = self.front.xp.reshape(state, (*state.shape[:-1], *[2] * max(1, len(places))))
        return qml.devices.qubit.measure(measurement.map_wires(places), state, is_batched)

    def keep(self, reading: Reading, values: Any) -> None:
        """Takes the engine's rows x results."""
        split, front = self.split, self.front
        if split.selected:
            index = int("".join(map(str, split.selected)), 2)
            values = values[:, index :: 2 ** len(split.selected)]
        if split.is_postselected:
            values = values / front.xp.real(values * front.xp.conj(values)).sum(1)[:, None] ** 0.5
        elif split.amplitudes is not None:
            # The engine normalises, which `default.qubit` and so its gradients do not.
            square = (front.array(split.amplitudes) ** 2).sum(1)[:, None]
            factor = square**0.5 * math.sqrt(2) ** len(split.selected)
            factor = factor if reading == _STATE else square
            values = values * qml.math.cast_like(factor, front.xp.real(values[:0]))
        if self._interface == "autograd" and type(values) is np.ndarray:
            values = qml.numpy.tensor(values)
        if split.rows is None:
            values = values[0]
        if reading[0] != "means":
            self._values[reading] = values
        elif hasattr(values, "unbind"):
            self._means = values.unbind(-1)  # one step in torch's graph, not one for each
        else:
            self._means = values.T

    def results(self) -> Any:
        results = tuple(step() for step in self._steps)
        # The steps refer to this object, and would keep its states until a garbage collection.
        self._steps.clear()
        return results[0] if len(results) == 1 else results
