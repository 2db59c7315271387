"""Tasks on NumPy's arrays, and on autograd's."""

import sys
from typing import Any

import autograd
import autograd.numpy as xp
import numpy as np
from autograd.extend import defvjp_argnums, primitive
from autograd.tracer import isbox
from numpy import zeros

from ketflow import _native
from ketflow._arrays import capsule_to_read
from ketflow.pennylane._task import Task

__all__ = ["alike", "array", "run", "stack", "xp", "zeros"]


def alike(values: list[Any]) -> list[Any]:
    return [value if isbox(value) else np.asarray(value) for value in values]


def stack(values: list[Any], axis: int) -> Any:
    """`xp.stack` would add a step to the graph for each value."""
    stacked = xp.array(values)
    return stacked.T if axis else stacked


def array(values: Any) -> Any:
    if not isbox(values):
        return np.asarray(values, float)
    return values if values.dtype == float else values.astype(float)


def _call(task: Task, x: Any, weights: Any) -> tuple[object, _native.Options, _native.Measurement]:
    options = task.job.options(task.precision, task.job.device)
    options = options.with_weights(capsule_to_read(weights))
    return capsule_to_read(x), options, task.job.measurement(x.shape[1], "float64")


def _run(task: Task, x: Any, weights: Any) -> Any:
    return _native.measure(*_call(task, x, weights), True).numpy()


def _adjoint(task: Task, x: Any, weights: Any, cotangent: Any, features: bool) -> Any:
    """The gradients by `x`, if `features`, and by the weights, in one vector."""
    upstream = np.conj(cotangent) if task.job.kind == "state" else np.real(cotangent)
    by_x, by_weights = _native.backward(
        *_call(task, x, weights), capsule_to_read(upstream), True, False, features
    )
    parts = [by_x, by_weights] if features else [by_weights]
    return np.concatenate([part.numpy().ravel() for part in parts], dtype=float)


def _run_vjp(numbers: tuple[int, ...], _: Any, arguments: Any, __: Any) -> Any:
    task, x, weights = arguments

    def vjp(cotangent: Any) -> list[Any]:
        whole = _gradient(task, x, weights, cotangent, 1 in numbers)
        count = len(weights)
        return [whole[-count:] if at == 2 else whole[:-count].reshape(x.shape) for at in numbers]

    return vjp


def _gradient_vjp(numbers: tuple[int, ...], _: Any, arguments: Any, __: Any) -> Any:
    def shifted(task: Task, x: Any, weights: Any, cotangent: Any, features: bool) -> Any:
        by_x, by_weights = task.shift_gradient(sys.modules[__name__], x, weights, cotangent)
        return xp.concatenate([xp.ravel(by_x), by_weights]) if features else by_weights

    return autograd.make_vjp(shifted, numbers)(*arguments)[0]


run = primitive(_run)
_gradient = primitive(_adjoint)
defvjp_argnums(run, _run_vjp)
defvjp_argnums(_gradient, _gradient_vjp)
