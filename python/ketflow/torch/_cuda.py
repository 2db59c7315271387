"""Jobs on CUDA tensors: queued on torch's current stream, with all memory from its allocator."""

from typing import NamedTuple

import torch
from torch import Tensor

from ketflow import _native
from ketflow._job import Job
from ketflow.torch import _host
from ketflow.torch._host import capsule, measurement, type_name

# A CUDA graph reads a job's tables at each replay, and torch does not tell when it is gone.
_CAPTURED: set[_native.PreparedJob] = set()


class _Call(NamedTuple):
    stream: int
    rows: object
    weights: object
    workspace: object


def measure(job: Job, x: Tensor, weights: Tensor | None, precision: str, check: bool) -> Tensor:
    prepared = _prepared(job, x, weights, precision)
    results = x.new_empty((len(x), prepared.columns), dtype=getattr(torch, prepared.dtype))
    status = x.new_empty(1, dtype=torch.int64) if check and not _is_capturing(x) else None
    prepared.enqueue(_call(prepared, x, weights, False), capsule(results), _optional(status))
    if status is not None and status.item():
        _raise_for_invalid_row(job, x, weights, precision, results)
    return results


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
    """As in main memory. It never waits to check, since the forward pass has seen these rows."""
    prepared = _prepared(job, x, weights, precision)
    by_x = _gradient_like(x, x.shape) if features else None
    by_weights = None
    if weights is not None:
        by_weights = _gradient_like(weights, (len(x), *weights.shape) if by_row else weights.shape)
    prepared.enqueue_backward(
        _call(prepared, x, weights, True),
        capsule(upstream),
        features=_optional(by_x),
        weights=None if by_row else _optional(by_weights),
        weights_by_row=_optional(by_weights) if by_row else None,
    )
    return by_x, by_weights


def _prepared(job: Job, x: Tensor, weights: Tensor | None, precision: str) -> _native.PreparedJob:
    shape = None if weights is None else tuple(weights.shape)
    prepared = job.prepared(x.shape[1], type_name(x.dtype), precision, shape)
    if _is_capturing(x):
        _CAPTURED.add(prepared)
    return prepared


def _is_capturing(x: Tensor) -> bool:
    with torch.cuda.device(x.device):
        return torch.cuda.is_current_stream_capturing()


def _call(job: _native.PreparedJob, x: Tensor, weights: Tensor | None, is_backward: bool) -> _Call:
    # torch reuses the workspace only for later work on the same stream.
    workspace = x.new_empty(job.workspace_bytes(len(x), is_backward), dtype=torch.uint8)
    stream = torch.cuda.current_stream(x.device).cuda_stream
    return _Call(stream, capsule(x), _optional(weights), capsule(workspace))


def _optional(tensor: Tensor | None) -> object:
    return None if tensor is None else capsule(tensor)


def _gradient_like(tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The kernels write no half types."""
    return tensor.new_empty(shape, dtype=torch.promote_types(tensor.dtype, torch.float32))


def _raise_for_invalid_row(
    job: Job, x: Tensor, weights: Tensor | None, precision: str, results: Tensor
) -> None:
    """Runs the job again by the call that waits, which names the row and its fault."""
    options = job.options(precision)
    if weights is not None:
        options = options.with_weights(_host.capsule(weights.cpu()))
    # That call has a stream of its own, so torch's must have finished with the rows.
    x = x.resolve_conj().resolve_neg()
    torch.cuda.current_stream(x.device).synchronize()
    if job.kind == "state":
        _native.encode(capsule(x), options, capsule(results), {})
    else:
        _native.measure(capsule(x), options, measurement(job, x), True)
