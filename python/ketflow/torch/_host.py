"""Jobs on tensors in main memory. A call's work is complete when it returns."""

import functools

import torch
from torch import Tensor
from torch._C import _from_dlpack, _to_dlpack

from ketflow import _native
from ketflow._job import Job
from ketflow.torch._threads import THREADS


def measure(job: Job, x: Tensor, weights: Tensor | None, precision: str, check: bool) -> Tensor:
    options = job.options(precision, job.device)
    return _tensor(
        _native.measure(
            capsule(x), options, measurement(job, x), check, _optional(weights), THREADS
        )
    )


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
    by_x, by_weights = _native.backward(
        capsule(x),
        job.options(precision, job.device),
        measurement(job, x),
        capsule(upstream),
        check,
        by_row,
        features,
        _optional(weights),
        THREADS,
    )
    return _tensor(by_x) if features else None, None if weights is None else _tensor(by_weights)


def fidelities(a: Tensor, b: Tensor | None) -> Tensor:
    return _tensor(_native.fidelities(capsule(a), _optional(b), THREADS))


def fidelity_gradient(a: Tensor, b: Tensor | None, upstream: Tensor) -> Tensor:
    return _tensor(_native.fidelity_gradient(capsule(a), _optional(b), capsule(upstream), THREADS))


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


def _optional(tensor: Tensor | None) -> object:
    return None if tensor is None else capsule(tensor)


def _tensor(array: _native.Array) -> Tensor:
    return _from_dlpack(array.__dlpack__())
