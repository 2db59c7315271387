"""One call of the engine, in the framework that a tape's parameters come from."""

import functools
import importlib
import math
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml

from ketflow._job import Job, Kind
from ketflow.pennylane._structure import Structure, circuit_of
from ketflow.pennylane._tape import Split, is_complex, refusal

Reading = tuple[Kind, tuple[Any, ...] | None]
"""What is read out, and of which observables or qubits."""

# The parameter-shift rule for the frequencies 1/2 and 1.
_SHIFTS = np.array([1, -1, 3, -3]) * math.pi / 2
_NEAR, _FAR = (math.sqrt(2) + 1) / math.sqrt(32), (math.sqrt(2) - 1) / math.sqrt(32)
_FACTORS = np.array([_NEAR, -_NEAR, -_FAR, _FAR])


class Settings(NamedTuple):
    """The device's keywords. A `gpu` runs the parameters that are in main memory."""

    precision: str
    gpu: str | None


def front_of(values: list[Any], interface: str) -> Any:
    """The functions for the values' framework, or else for the interface.

    They are `xp`, with NumPy's functions; `alike`, which lets values be joined; `stack`; `array`
    and `zeros`, which make the widest floats; and `run(task, x, weights)`, which is differentiable.
    """
    examples = {type(value): value for value in values}.values()
    names = {*map(qml.math.get_interface, examples)} - {"numpy"} or {interface}
    if unknown := names - {"torch", "jax", "autograd", "numpy"}:
        raise TypeError(f"parameters are of NumPy, autograd, torch or JAX, not {unknown.pop()}")
    if names >= {"torch", "jax"}:
        raise TypeError("a circuit's parameters are of torch or of JAX, not of both")
    name = min(names & {"torch", "jax"}, default="autograd")
    module = importlib.import_module(f"ketflow.pennylane._{name}")
    return module.front_of(values) if name == "torch" else module


def arguments(front: Any, split: Split) -> tuple[Any, Any]:
    """Rows x features, and the weights. Where there are none, a zero stands in."""
    rows = 1 if split.rows is None else split.rows
    columns = []
    if split.amplitudes is not None:
        amplitudes = front.array(split.amplitudes)
        columns.append(amplitudes + front.zeros((rows, 1)))
    if split.features:
        columns.append(_joined(front, split.features, (rows,)))
    if len(columns) == 2:
        columns = [front.xp.concatenate(columns, axis=1)]
    x = columns[0] if columns else front.zeros((1, 1))
    return x, _joined(front, split.weights or [0.0], ())


def _joined(front: Any, values: list[Any], batch: tuple[int, ...]) -> Any:
    values = front.alike(values)
    axis = len(batch)
    if all(getattr(value, "ndim", 0) == axis for value in values):
        joined = front.stack(values, axis)
    else:
        sizes = [math.prod(np.shape(value)[axis:]) for value in values]
        flat = [front.xp.reshape(v, (*batch, n)) for v, n in zip(values, sizes, strict=True)]
        joined = flat[0] if len(flat) == 1 else front.xp.concatenate(flat, axis=axis)
    if is_complex(joined):
        if not qml.math.is_abstract(joined) and not qml.math.allclose(qml.math.imag(joined), 0):
            raise ValueError("a gate's angle is complex, so the gate is not unitary")
        joined = front.xp.real(joined)
    return front.array(joined)


def widened(front: Any, x: Any, weights: Any) -> Any:
    """The rows of a wide task."""
    return front.xp.concatenate([x, weights + front.zeros((len(x), 1))], axis=1)


class Task:
    """A structure and a reading, for some number of features and weights.

    A wide task takes each row's own weights after its features, and one unused weight.
    """

    def __init__(
        self,
        structure: Structure,
        reading: Reading,
        settings: Settings,
        counts: tuple[int, int],
        is_wide: bool,
    ) -> None:
        circuit = circuit_of(structure, *counts, is_wide)
        self.job = Job(circuit, *reading, device=settings.gpu)
        self.precision = settings.precision
        self._description = structure, reading, settings, counts
        self._is_wide = is_wide
        first = structure.nodes[0] if structure.nodes else ("",)
        self._amplitudes = 2 ** len(first[1]) if first[0] == "start" else 0

    def jacobian(self, front: Any, x: Any, weights: Any) -> tuple[Any, Any]:
        """Rows x features x results and rows x weights x results, by the parameter-shift rule.

        They are made of differentiable calls, which the adjoint pass is not.
        """
        if name := self._description[0].first_order_only:
            raise refusal(f"a second or forward derivative with {name}", "write it as gates")
        z = x if self._is_wide else widened(front, x, weights)
        rows, width = z.shape
        shifted = z[:, None, None, :] + front.array(_SHIFTS[:, None, None] * np.eye(width))
        wide = task_of(*self._description, True)
        unused = front.zeros((1,))
        results = front.run(wide, front.xp.reshape(shifted, (-1, width)), unused)
        results = front.xp.reshape(results, (rows, len(_SHIFTS), width, -1))
        factors = np.repeat(_FACTORS[:, None], width, axis=1)
        radial = 0
        if count := self._amplitudes:
            # Without the engine's normalisation, results are linear or quadratic in amplitudes.
            power = 0.5 if self.job.kind == "state" else 1
            factors[:, :count] = 1 / (len(_SHIFTS) * _SHIFTS[:, None])
            square = (z[:, :count] ** 2).sum(1)[:, None, None]
            results = results * ((shifted[..., :count] ** 2).sum(3) / square)[..., None] ** power
            amplitudes = z * front.array(np.arange(width) < count)
            radial = (
                2 * power * amplitudes[..., None] / square * front.run(wide, z, unused)[:, None]
            )
        whole = (results * front.array(factors[..., None])).sum(1) - radial
        if self._is_wide:
            return whole, 0 * whole[:, :1]
        return whole[:, : x.shape[1]], whole[:, x.shape[1] :]

    def shift_gradient(self, front: Any, x: Any, weights: Any, cotangent: Any) -> tuple[Any, Any]:
        """By `x` and the weights. The cotangent is JAX's: the conjugate of torch's."""
        by_x, by_weights = (
            front.xp.real((part * cotangent[:, None]).sum(2))
            for part in self.jacobian(front, x, weights)
        )
        return by_x, by_weights.sum(0)


task_of = functools.lru_cache(128)(Task)
