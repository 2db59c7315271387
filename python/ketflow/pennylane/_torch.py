"""Tasks on torch's tensors."""

import sys
from typing import Any

import numpy as np
import torch
import torch as xp
from torch import Tensor, stack

from ketflow.pennylane._task import Task
from ketflow.torch._measure import _backward, measure

__all__ = ["alike", "array", "run", "stack", "xp"]


def alike(values: list[Any]) -> list[Tensor]:
    # Through NumPy, a Python float keeps its 64 bits.
    return [v if isinstance(v, Tensor) else torch.from_numpy(np.array(v)) for v in values]


def array(values: Any) -> Tensor:
    return alike([values])[0].double()


def run(task: Task, x: Tensor, weights: Tensor) -> Any:
    return _Run.apply(task, x, weights)


class _Run(torch.autograd.Function):
    """The operator `measure`, with a backward pass that has a derivative in turn."""

    generate_vmap_rule = True

    @staticmethod
    def forward(task: Task, x: Tensor, weights: Tensor) -> Any:
        return measure(x, weights, task.job.text, task.precision, True)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.task = inputs[0]
        ctx.save_for_backward(*inputs[1:])

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        features = ctx.needs_input_grad[1]
        gradient: Any = _Gradient.apply if torch.is_grad_enabled() else _Gradient.forward
        by_x, by_weights = gradient(ctx.task, features, *ctx.saved_tensors, upstream)
        return None, by_x if features else None, by_weights


class _Gradient(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(task: Task, features: bool, x: Tensor, weights: Tensor, upstream: Tensor) -> Any:
        return _backward(x, weights, upstream, task.job.text, task.precision, True, features, False)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.task, ctx.features = inputs[:2]
        ctx.save_for_backward(*inputs[2:])

    @staticmethod
    def backward(ctx: Any, of_x: Tensor, of_weights: Tensor) -> Any:
        def product(x: Tensor, weights: Tensor, upstream: Tensor) -> Any:
            front = sys.modules[__name__]
            by_x, by_weights = ctx.task.shift_gradient(front, x, weights, upstream.conj())
            return (by_weights * of_weights).sum() + ((by_x * of_x).sum() if ctx.features else 0)

        return None, None, *torch.func.grad(product, (0, 1, 2))(*ctx.saved_tensors)
