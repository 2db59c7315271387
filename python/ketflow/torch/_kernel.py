"""Differentiable Gram matrices."""

import functools
import operator
from typing import Any

import torch
from torch import Tensor

from ketflow._circuit import Circuit
from ketflow._encodings import Encoding
from ketflow._errors import RowError
from ketflow._job import Job, job_text
from ketflow._options import DEFAULTS, device_name, dtype_name
from ketflow._tracing import constant_in_compile, untraced
from ketflow.torch._gram import gram
from ketflow.torch._measure import measure
from ketflow.torch._rows import as_rows, dense_tensor, narrowed, on_device, precision_of
from ketflow.torch._scaling import scaled


def kernel(
    x: Tensor,
    y: Tensor | None = None,
    encoding: Any = DEFAULTS["encoding"],
    *,
    weights: Tensor | None = None,
    qubits: int | None = None,
    dtype: Any = None,
    device: Any = None,
    order: str | None = None,
    scale: Any = None,
    offset: Any = None,
    check: bool = True,
) -> Tensor:
    """K[i, j] = |<ψ(x_i)|ψ(y_j)>|², differentiable in `x`, `y` and `weights`.

    Product and basis states take a closed form at any width, from three numbers for each row and
    qubit. Other states are all held at once; without gradients, `ketflow.kernel` works in blocks.

    Args:
        x: The last axis is the features. The result has the other axes of `x`, then those of `y`.
        y: By default `x`. The matrix is then exactly symmetric, with ones on its diagonal.
        encoding: As for `ketflow.encode`, like `qubits` and `order`, which changes no fidelity.
        weights: A circuit's weights, in the shape that it declares.
        dtype: "complex128" or "complex64". By default, the precision of `x` and `y`.
        device: The tensors are moved there first. By default it runs where they are.
        scale: As for `ketflow.encode`, like `offset`. Tensors get gradients.
        check: If false, an invalid row's fidelities are NaN, and no `RowError` is raised.

    Example:
        >>> import torch
        >>> from ketflow.torch import kernel
        >>> x = torch.tensor([[torch.pi / 4]], requires_grad=True)
        >>> kernel(x, torch.zeros(1, 1), "angle").sum().backward()  # of cos² x
        >>> round(x.grad.item(), 3)
        -1.0
    """
    if isinstance(y, (str, Encoding, Circuit)):
        raise TypeError(f"the second argument is y; write encoding={y!r}")
    # `index` keeps torch.compile from making a number symbolic.
    qubits = None if qubits is None else operator.index(qubits)
    if isinstance(encoding, Circuit):
        # A circuit only grows, so the count makes torch.compile see every change.
        job = _fixed_job(encoding, qubits, order, operator.index(encoding._native.operation_count))
    elif isinstance(encoding, (str, Encoding)):
        job = _fixed_job(encoding, qubits, order, 0)
    else:
        job = _current_job(encoding, qubits, order)
    text, feature_shape, keeps_real = job
    device = None if device is None else _device_name(device)
    if weights is not None:
        weights = on_device(dense_tensor("weights", weights), device)

    x, x_axes = as_rows(on_device(dense_tensor("x", x), device), feature_shape)
    y_axes, given = x_axes, x.dtype
    if y is not None:
        y, y_axes = as_rows(on_device(dense_tensor("y", y), device), feature_shape)
        if x.shape[1] != y.shape[1]:
            raise ValueError(f"x has {x.shape[1]} features, and y has {y.shape[1]}")
        given = torch.promote_types(x.dtype, y.dtype)
    settings = weights, text, precision_of(given) if dtype is None else _name(dtype), check

    of_x = _measure("x", scaled(x, scale, offset), *settings)
    of_y = None if y is None else _measure("y", scaled(y, scale, offset), *settings)
    real_width = x.shape[1] if keeps_real and not given.is_complex else 0
    matrix: Tensor = gram(of_x, of_y, real_width)
    if len(x_axes) != 1 or len(y_axes) != 1:
        matrix = matrix.reshape((*x_axes, *y_axes))
    return narrowed(matrix, given) if dtype is None else matrix


def _measure(side: str, *args: Any) -> Any:
    try:
        return measure(*args)
    except RowError as error:
        raise RowError(f"{side}: {error}", error.row, error.cause, side) from None


def _job(encoding: Any, qubits: Any, order: Any) -> tuple[str, tuple[int, ...] | None, bool]:
    """Its text, the shape of a row, and whether real rows give real states, padded with zeros."""
    text = job_text(encoding, "fidelity", qubits=qubits, order=order or "little")
    job = Job.parse(text)
    return text, job.feature_shape, job.is_plain_amplitude


_named_job = functools.lru_cache(typed=True)(_job)


@constant_in_compile
def _fixed_job(encoding: Any, qubits: Any, order: Any, revision: int) -> Any:
    if isinstance(encoding, Circuit):
        return _job(encoding, qubits, order)
    return _named_job(str(encoding), qubits, order)


# torch.compile would miss a change to another library's circuit.
_current_job = untraced(_job)


@constant_in_compile
def _name(dtype: Any) -> str:
    return dtype_name(dtype)


@constant_in_compile
def _device_name(device: Any) -> str | None:
    return device_name(device)
