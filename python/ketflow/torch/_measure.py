"""The operator that runs a job on rows, and its backward pass.

Its arguments hold the job's whole text, so a saved program needs nothing else to run.
"""

import functools
from typing import Any

import torch
from torch import Tensor
from torch._C import _to_dlpack
from torch.utils.dlpack import from_dlpack

from ketflow import _native
from ketflow._arrays import capsule_to_read
from ketflow._errors import DeviceError
from ketflow._job import Job
from ketflow.torch._operators import define, vmap_in_turn

# Under vmap, batches up to this size share one call, which gives the weights' gradient row by row.
_MOST_ROWS_TO_JOIN = 64


def _run(x: Tensor, weights: Tensor | None, text: str, precision: str, check: bool) -> Tensor:
    job = Job.parse(text)
    if job.kind == "state":
        options = _with_weights(job.options(precision, job.device), weights)
        if not x.is_cpu or (job.device and _device(job, x).type != "cpu"):
            states, _ = _native.encode(capsule_to_read(x.detach()), options, None, {})
            return from_dlpack(states)
        if check:
            return _tensor(_native.encode(_capsule(x), options, None, {})[0])
    else:
        _require_cpu(x, weights)
        options = _with_weights(job.options(precision), weights)
    return _tensor(_native.measure(_capsule(x), options, _measurement(job, x), check, {}))


def _fake(x: Tensor, weights: Tensor | None, text: str, precision: str, check: bool) -> Tensor:
    job = Job.parse(text)
    columns, dtype = job.results(int(x.shape[1]), _name(x.dtype), precision)
    return x.new_empty((x.shape[0], columns), dtype=getattr(torch, dtype), device=_device(job, x))


def _vmap(info: Any, axes: Any, x: Tensor, weights: Tensor | None, *settings: Any) -> Any:
    if axes[1] is not None:
        return vmap_in_turn(measure, info.batch_size, axes, x, weights, *settings)
    x = x.movedim(axes[0], 0)
    return measure(x.flatten(0, 1), weights, *settings).unflatten(0, x.shape[:2]), 0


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
    options = _with_weights(job.options(precision), weights)
    by_x, by_weights = _native.backward(
        _capsule(x), options, _measurement(job, x), _capsule(upstream), check, by_row, features
    )
    return (
        _like(x, by_x) if features else x.new_empty(0),
        x.new_empty(0) if weights is None else _like(weights, by_weights),
    )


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


def _device(job: Job, x: Tensor) -> torch.device:
    """Where the results are."""
    if job.device is None or x.is_meta:
        return x.device
    device = torch.device(job.device.lower())
    if device.type == "cuda" and device.index is None:
        return x.device if x.is_cuda else torch.device("cuda", 0)
    return device


def _require_cpu(*tensors: Tensor | None) -> None:
    for tensor in tensors:
        if tensor is not None and not tensor.is_cpu:
            raise DeviceError(
                f"Layer and kernel run only on the CPU, and a tensor is on {tensor.device}; "
                "move it with .cpu(), which keeps its gradient"
            )


def _with_weights(options: _native.Options, weights: Tensor | None) -> _native.Options:
    return options if weights is None else options.with_weights(_capsule(weights))


def _measurement(job: Job, x: Tensor) -> _native.Measurement:
    return job.measurement(x.shape[1], _name(x.dtype))


@functools.cache
def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _capsule(tensor: Tensor) -> object:
    """Of the values in main memory. `Tensor.__dlpack__` would take several times as long."""
    if tensor.is_conj() or tensor.is_neg() or not tensor.is_cpu:
        tensor = tensor.detach().resolve_conj().resolve_neg().cpu()
    return _to_dlpack(tensor)


def _tensor(array: _native.Array) -> Tensor:
    return from_dlpack(array.__dlpack__())


def _like(model: Tensor, array: _native.Array) -> Tensor:
    tensor = _tensor(array)
    return tensor if model.is_cpu and model.dtype == tensor.dtype else tensor.to(model)


measure = define(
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
