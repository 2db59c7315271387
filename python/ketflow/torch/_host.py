"""Jobs on tensors in main memory. A call's work is complete when it returns."""

import functools

import torch
from torch import Tensor
from torch._C import _from_dlpack, _to_dlpack

from ketflow import _native
from ketflow._job import Job


def measure(job: Job, x: Tensor, weights: Tensor | None, precision: str, check: bool) -> Tensor:
    options = with_weights(job.options(precision, job.device), weights)
    # `encode` is the quicker call, but would leave its states on a GPU.
    if job.kind == "state" and check and job.device is None:
        return _tensor(_native.encode(capsule(x), options, None, {})[0])
    return _tensor(_native.measure(capsule(x), options, measurement(job, x), check, {}))


def backward(
    job: Job,
    x: Tensor,
    weights: Tensor | None,
    upstream: Tensor,
    precision: str,
    check: bool,
    features: bool,
    by_row: bool,
) -> tuple[Tensor | None, Tensor | None]:
    """The gradient by `x`, if `features`, and that by the weights, if there are any."""
    options = with_weights(job.options(precision, job.device), weights)
    by_x, by_weights = _native.backward(
        capsule(x), options, measurement(job, x), capsule(upstream), check, by_row, features
    )
    return _tensor(by_x) if features else None, None if weights is None else _tensor(by_weights)


def with_weights(options: _native.Options, weights: Tensor | None) -> _native.Options:
    return options if weights is None else options.with_weights(capsule(weights))


def measurement(job: Job, x: Tensor) -> _native.Measurement:
    return job.measurement(x.shape[1], type_name(x.dtype))


@functools.cache
def type_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def capsule(tensor: Tensor) -> object:
    """`Tensor.__dlpack__` would take several times as long, and on a GPU it orders streams."""
    if tensor.is_conj() or tensor.is_neg():
        tensor = tensor.detach().resolve_conj().resolve_neg()
    return _to_dlpack(tensor)


def _tensor(array: _native.Array) -> Tensor:
    return _from_dlpack(array.__dlpack__())
