"""The operator that runs a job on rows, and its backward pass.

Its arguments hold the job's whole text, so a saved program needs nothing else to run.
"""

from typing import Any

import torch
from torch import Tensor

from ketflow._errors import DeviceError
from ketflow._job import Job
from ketflow.torch import _cuda, _host
from ketflow.torch._operators import define, vmap_in_turn

# Under vmap, batches up to this size share one call, which gives the weights' gradient row by row.
_MOST_ROWS_TO_JOIN = 64


def measure(x: Tensor, weights: Tensor | None, text: str, precision: str, check: bool) -> Any:
    """Rows x results. Compiled code on a GPU does not wait to check the rows."""
    if check and x.is_cuda and torch.compiler.is_compiling():
        check = False
    return _measure(x, weights, text, precision, check)


def _is_on_gpu(x: Tensor, weights: Tensor | None) -> bool:
    if x.is_cpu and (weights is None or weights.is_cpu):
        return False
    if weights is not None and weights.device != x.device:
        raise DeviceError(
            f"the rows are on {x.device} and the weights on {weights.device}; move one with .to()"
        )
    if not x.is_cuda:
        raise DeviceError(
            f"ketflow runs on the CPU and on NVIDIA GPUs, and the rows are on {x.device}; "
            "move them with .cpu(), which keeps their gradient"
        )
    return True


def _run(x: Tensor, weights: Tensor | None, text: str, precision: str, check: bool) -> Tensor:
    run = _cuda.measure if _is_on_gpu(x, weights) else _host.measure
    return run(Job.parse(text), x, weights, precision, check)


def _fake(x: Tensor, weights: Tensor | None, text: str, precision: str, check: bool) -> Tensor:
    job = Job.parse(text)
    prepared = job.prepared(int(x.shape[1]), _host.type_name(x.dtype), precision, job.weight_shape)
    return x.new_empty((x.shape[0], prepared.columns), dtype=getattr(torch, prepared.dtype))


def _vmap(info: Any, axes: Any, x: Tensor, weights: Tensor | None, *settings: Any) -> Any:
    if axes[1] is not None:
        return vmap_in_turn(_measure, info.batch_size, axes, x, weights, *settings)
    x = x.movedim(axes[0], 0)
    return _measure(x.flatten(0, 1), weights, *settings).unflatten(0, x.shape[:2]), 0


def _gradient(
    needs: tuple[bool, bool], upstream: Tensor, x: Tensor, weights: Tensor | None, *settings: Any
) -> tuple[Tensor | None, Tensor | None]:
    by_x, by_weights = _backward(x, weights, upstream, *settings, needs[0], False)
    return by_x if needs[0] else None, by_weights if needs[1] else None


def _run_backward(
    x: Tensor,
    weights: Tensor | None,
    upstream: Tensor,
    text: str,
    precision: str,
    check: bool,
    features: bool,
    by_row: bool,
) -> tuple[Tensor, Tensor]:
    """The gradients by `x` and the weights. One that is not wanted is empty."""
    job = Job.parse(text)
    if features and job.is_basis:
        raise ValueError("a basis state has no gradient")
    run = _cuda.backward if _is_on_gpu(x, weights) else _host.backward
    by_x, by_weights = run(job, x, weights, upstream, precision, check, features, by_row)
    return (
        x.new_empty(0) if by_x is None else _like(x, by_x),
        x.new_empty(0) if weights is None or by_weights is None else _like(weights, by_weights),
    )


def _like(tensor: Tensor, gradient: Tensor) -> Tensor:
    return gradient if gradient.dtype is tensor.dtype else gradient.type(tensor.dtype)


def _fake_backward(
    x: Tensor, weights: Tensor | None, upstream: Tensor, *settings: Any
) -> tuple[Tensor, Tensor]:
    *_, features, by_row = settings
    by_x = x.new_empty(x.shape if features else 0)
    if weights is None:
        return by_x, x.new_empty(0)
    return by_x, weights.new_empty((x.shape[0], *weights.shape) if by_row else weights.shape)


def _vmap_backward(
    info: Any, axes: Any, x: Tensor, weights: Tensor | None, upstream: Tensor, *settings: Any
) -> Any:
    *common, features, by_row = settings
    size = info.batch_size
    all_x, all_upstream = _batch_first(x, axes[0], size), _batch_first(upstream, axes[2], size)
    rows = all_x.shape[1]
    if axes[1] is not None or (weights is not None and rows > _MOST_ROWS_TO_JOIN):
        return vmap_in_turn(_backward, size, axes, x, weights, upstream, *settings)
    by_x, by_weights = _backward(
        all_x.flatten(0, 1), weights, all_upstream.flatten(0, 1), *common, features, True
    )
    if features:
        by_x = by_x.unflatten(0, (size, rows))
    if weights is not None:
        by_weights = by_weights.unflatten(0, (size, rows))
        if not by_row:
            by_weights = by_weights.sum(1)
    return (by_x, by_weights), (0 if features else None, None if weights is None else 0)


def _batch_first(tensor: Tensor, axis: int | None, size: int) -> Tensor:
    return tensor.expand(size, *tensor.shape) if axis is None else tensor.movedim(axis, 0)


_measure = define(
    "measure(Tensor x, Tensor? weights, str job, str precision, bool check) -> Tensor",
    _run,
    _fake,
    _vmap,
    _gradient,
)
_backward = define(
    "measure_backward(Tensor x, Tensor? weights, Tensor upstream, str job, str precision, "
    "bool check, bool features, bool by_row) -> (Tensor, Tensor)",
    _run_backward,
    _fake_backward,
    _vmap_backward,
)
