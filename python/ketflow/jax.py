"""States, read-out and kernels in JAX, under `jit`, `vmap` and `grad`, on the CPU or a GPU.

The last axis of the data is the features, and any axes before it are kept. Precision follows the
data unless `dtype` is given. An invalid row's results are all NaN.
"""

import copy
import functools
import hashlib
import math
import operator
from collections.abc import Iterable
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from ketflow import _native
from ketflow._circuit import Circuit
from ketflow._encodings import Encoding, native_encoding
from ketflow._errors import DeviceError
from ketflow._jax_gram import fidelities, projected
from ketflow._jax_scaling import scaled
from ketflow._job import Job, Kind, job_text, refuse_other_axes
from ketflow._kernel import in_order_of, refuse_encoding_as_y
from ketflow._observables import observable_texts
from ketflow._options import DEFAULTS, device_name, dtype_name
from ketflow._pillow import holds_images, image_rows
from ketflow._xla import Call, read_out

__all__ = ["encode", "expect", "kernel", "probabilities"]

Order = Literal["little", "big"]

_ENABLE_X64 = 'first call jax.config.update("jax_enable_x64", True)'


def encode(
    data: Any,
    encoding: Any = DEFAULTS["encoding"],
    *,
    weights: Any = None,
    qubits: int | None = None,
    dtype: Any = None,
    device: Any = None,
    order: Order | None = None,
    scale: Any = None,
    offset: Any = None,
) -> jax.Array:
    """The state |ψ(x)> of each row x, along a last axis of 2**qubits.

    Args:
        data: The last axis is the features, or the last few if they have a circuit's shape. A
            Pillow image is one row, and a list of them is a batch.
        encoding: As for `ketflow.encode`, like the keywords. `scale` and `offset` can be trained.
            Without `jax_enable_x64` they work in float32, but lose no digits to a large offset.
        device: "cpu", "cuda", "cuda:N" or a `jax.Device`, to put the arrays there first.

    Example:
        >>> import jax
        >>> import ketflow.jax as kfj
        >>> jax.jit(kfj.encode)(np.ones((5, 3))).shape
        (5, 4)
    """
    return _measure(
        _job(encoding, "state", None, qubits, order), data, weights, dtype, device, scale, offset
    )


def expect(
    data: Any,
    encoding: Any,
    observables: Any = None,
    *,
    weights: Any = None,
    qubits: int | None = None,
    dtype: Any = None,
    device: Any = None,
    order: Order | None = None,
    scale: Any = None,
    offset: Any = None,
) -> jax.Array:
    """<ψ(x)|O|ψ(x)> for each row x and observable O, along the last axis.

    Args:
        data: As for `ketflow.jax.encode`, like `encoding` and the keywords.
        observables: As for `ketflow.expect`. By default, Z on each qubit.

    Example:
        >>> import jax
        >>> import ketflow.jax as kfj
        >>> slope = jax.grad(lambda x: kfj.expect(x, "angle")[0])  # of cos 2x
        >>> slope(np.array([np.pi / 4])).round(3).tolist()
        [-2.0]
    """
    job = _job(encoding, "means", observable_texts(observables, encoding), qubits, order)
    return _measure(job, data, weights, dtype, device, scale, offset)


def probabilities(
    data: Any,
    encoding: Any,
    *,
    on: Iterable[int] | None = None,
    weights: Any = None,
    qubits: int | None = None,
    dtype: Any = None,
    device: Any = None,
    order: Order | None = None,
    scale: Any = None,
    offset: Any = None,
) -> jax.Array:
    """|<b|ψ(x)>|² for each outcome b of some qubits, summed over the others, along the last axis.

    Args:
        data: As for `ketflow.jax.encode`, like `encoding` and the keywords.
        on: The qubits, by default all. The first is the lowest bit of an outcome if the order is
            little, and else the highest.

    Example:
        >>> import ketflow.jax as kfj
        >>> kfj.probabilities(np.zeros(3), "angle", on=[0]).tolist()
        [1.0, 0.0]
    """
    listed = None if on is None else tuple(map(operator.index, on))
    return _measure(
        _job(encoding, "probabilities", listed, qubits, order),
        data,
        weights,
        dtype,
        device,
        scale,
        offset,
    )


def kernel(
    x: Any,
    y: Any = None,
    encoding: Any = DEFAULTS["encoding"],
    *,
    weights: Any = None,
    kind: Literal["fidelity", "projected"] = "fidelity",
    gamma: Any = None,
    qubits: int | None = None,
    dtype: Any = None,
    device: Any = None,
    order: Order | None = None,
    scale: Any = None,
    offset: Any = None,
) -> jax.Array:
    """K[i, j] = |<ψ(x_i)|ψ(y_j)>|², differentiable in `x`, `y`, `weights` and `gamma`.

    It has the leading axes of `x`, then those of `y`. It holds the states of both sides. Of
    product states it holds only Bloch vectors, and on a GPU's way back one matrix for each qubit.

    Args:
        x: As for `ketflow.jax.encode`, like `encoding` and the keywords.
        y: By default `x`. The matrix is then exactly symmetric, with ones on its diagonal.
        kind: "projected" gives exp(-gamma Σ_k ‖r_k(x_i) - r_k(y_j)‖²), over each qubit's state.
        gamma: By default 1.

    Example:
        >>> import ketflow.jax as kfj
        >>> kfj.kernel(np.eye(2)).tolist()
        [[1.0, 0.0], [0.0, 1.0]]
    """
    refuse_encoding_as_y(y)
    y = in_order_of(y, x)
    if kind not in ("fidelity", "projected"):
        raise ValueError(f'kind is "fidelity" or "projected", not {kind!r}')
    if kind == "projected":
        gamma = 1.0 if gamma is None else gamma
        if not isinstance(gamma, jax.core.Tracer) and not 0 <= float(gamma) < math.inf:
            raise ValueError(f"gamma is a finite number from 0, not {gamma}")
    elif gamma is not None:
        raise ValueError('gamma belongs to kind="projected"')
    if order is None and native_encoding(encoding).name in ("amplitude", "basis"):
        order = "little"  # Either gives the same matrix.
    job = _job(encoding, "bloch" if kind == "projected" else "fidelity", None, qubits, order)
    dtype, (x, y) = _scaled(job, dtype, [x, y], scale, offset)
    gram: jax.Array = _gram(job, _name(dtype), *_placed(device, x, y, weights), gamma)
    return gram


class _Snapshot:
    """A circuit as it is now, as a key. Comparing two is much faster than writing one as text."""

    def __init__(self, circuit: Circuit) -> None:
        self.circuit = copy.copy(circuit)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Snapshot) and self.circuit == other.circuit

    def __hash__(self) -> int:
        return hash(repr(self.circuit))


def _job(encoding: Any, kind: Kind, of: Any, qubits: int | None, order: str | None) -> Job:
    if isinstance(encoding, Circuit):
        return _cached_job(_Snapshot(encoding), kind, of, qubits, order)
    if isinstance(encoding, str | Encoding):
        return _cached_job(str(encoding), kind, of, qubits, order)
    return Job.parse(job_text(encoding, kind, of, qubits=qubits, order=order))


@functools.lru_cache(typed=True)
def _cached_job(
    key: str | _Snapshot, kind: Kind, of: Any, qubits: int | None, order: str | None
) -> Job:
    encoding = key.circuit if isinstance(key, _Snapshot) else key
    return Job.parse(job_text(encoding, kind, of, qubits=qubits, order=order))


def _array(values: Any) -> Any:
    """`jit` takes arrays as they are, but would take a list apart."""
    if values is None or isinstance(values, jax.Array):
        return values
    if isinstance(values, list | tuple):
        return jnp.asarray(values)
    array = np.asanyarray(values)
    if array.dtype.kind in "iu":
        narrow = array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)
        if narrow is not array and (narrow != array).any():
            raise ValueError(f"JAX would cut the integers to {narrow.dtype}; {_ENABLE_X64}")
    return array


def _pixels(job: Job, images: Any) -> Any:
    """A flat row for each Pillow image."""
    rows = image_rows(images, {})
    refuse_other_axes(job.feature_shape or (), rows.shape[1:])
    return rows.reshape(len(rows), -1) if isinstance(images, list | tuple) else rows.ravel()


def _name(dtype: Any) -> str | None:
    return None if dtype is None else dtype_name(dtype)


def _scaled(
    job: Job, dtype: Any, sides: list[Any], scale: Any, offset: Any
) -> tuple[Any, list[Any]]:
    """The precision, which follows the data as it was given, and the scaled data."""
    sides = [_pixels(job, side) if holds_images(side) else side for side in sides]
    if scale is None and offset is None:
        return dtype, sides
    sides = list(map(_array, sides))
    rows = {at: _rows(job, side)[0] for at, side in enumerate(sides) if side is not None}
    for at in rows:
        sides[at] = scaled(rows[at], scale, offset).reshape(sides[at].shape)
    return _precision(_name(dtype), *rows.values()), sides


def _placed(device: Any, *values: Any) -> list[Any]:
    """As arrays, on the device if one is given. "cuda" is this process's first GPU."""
    arrays = list(map(_array, values))
    if device is None:
        return arrays
    if not isinstance(device, jax.Device):
        platform, _, ordinal = str(device_name(device)).partition(":")
        try:
            device = jax.local_devices(backend=platform)[int(ordinal or 0)]
        except (RuntimeError, IndexError):
            raise DeviceError(
                f"JAX has no device {device}; a GPU needs its CUDA plugin, and jax.devices() lists "
                "those that it sees"
            ) from None
    return list(jax.device_put(arrays, device))


def _measure(
    job: Job, data: Any, weights: Any, dtype: Any, device: Any, scale: Any, offset: Any
) -> jax.Array:
    dtype, (data,) = _scaled(job, dtype, [data], scale, offset)
    results: jax.Array = _results(job, _name(dtype), *_placed(device, data, weights))
    return results


@functools.partial(jax.jit, static_argnums=(0, 1))
def _results(job: Job, dtype: str | None, data: jax.Array, weights: jax.Array | None) -> jax.Array:
    rows, axes = _rows(job, data)
    results = _run(job, _precision(dtype, rows), rows, weights)
    return results.reshape(*axes, results.shape[1])


def _rows(job: Job, data: jax.Array) -> tuple[jax.Array, tuple[int, ...]]:
    """Rows x features, and the leading axes that the rows came from."""
    if data.ndim == 0:
        raise ValueError("the data has no axes, and its last one must be the features")
    shape = job.feature_shape or ()
    row_axes = len(shape) if shape and data.shape[-len(shape) :] == shape else 1
    axes = data.shape[:-row_axes]
    if jnp.issubdtype(data.dtype, jnp.floating) and data.dtype.itemsize < 4:
        data = data.astype(jnp.float32)
    return data.reshape(math.prod(axes), math.prod(data.shape[-row_axes:])), axes


def _precision(dtype: str | None, *data: jax.Array) -> str:
    if dtype is None:
        # Integers get JAX's default float.
        floats = [float if array.dtype.kind in "biu" else array.dtype for array in data]
        wanted = np.result_type(np.complex64, *floats)
        return str(jax.dtypes.canonicalize_dtype(wanted))
    if dtype == "complex128" and jax.dtypes.canonicalize_dtype(dtype) != dtype:
        raise ValueError(f"JAX would round complex128 to complex64; {_ENABLE_X64}")
    return dtype


def _weights(job: Job, weights: jax.Array | None) -> jax.Array:
    if job.weight_shape is None:
        if weights is not None and weights.size:
            raise ValueError(f"the encoding takes no weights, and is given {weights.size}")
        return jnp.zeros(0)
    if weights is None:
        raise ValueError(f"the circuit needs `weights`, of the shape {job.weight_shape}")
    if weights.shape != job.weight_shape:
        raise ValueError(
            f"the circuit takes weights of the shape {job.weight_shape}, not {weights.shape}"
        )
    if weights.dtype.kind == "c":
        raise ValueError(f"weights are real numbers, not {weights.dtype}")
    return weights if weights.dtype in (jnp.float32, jnp.float64) else weights.astype(float)


def _run(
    job: Job, precision: str, rows: jax.Array, weights: jax.Array | None, jacobian: Any = None
) -> jax.Array:
    """Checks the job against the rows, and puts it where the compiled program will look for it."""
    width, dtype = rows.shape[1], rows.dtype.name
    weights = _weights(job, weights)
    prepared = job.prepared(width, dtype, precision, job.weight_shape)
    key = hashlib.sha256(f"{precision} {width} {dtype} {job.text}".encode()).hexdigest()
    _native.register_xla_job(key, prepared)
    return read_out(Call(key, prepared, jacobian), rows, weights)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _gram(
    job: Job,
    dtype: str | None,
    x: jax.Array,
    y: jax.Array | None,
    weights: jax.Array | None,
    gamma: jax.Array | None,
) -> jax.Array:
    """The projected kernel if there is a `gamma`."""
    x_rows, x_axes = _rows(job, x)
    y_rows, y_axes = (x_rows, x_axes) if y is None else _rows(job, y)
    width = x_rows.shape[1]
    if y_rows.shape[1] != width:
        raise ValueError(f"the rows of x have {width} values, and those of y {y_rows.shape[1]}")
    precision = _precision(dtype, x_rows, y_rows)
    left = _run(job, precision, x_rows, weights)
    right = left if y is None else _run(job, precision, y_rows, weights)
    if gamma is not None:
        gram = projected(left, None if y is None else right, gamma)
    else:
        is_real = job.is_plain_amplitude and "c" not in (x_rows.dtype.kind, y_rows.dtype.kind)
        gram = fidelities(left, None if y is None else right, width if is_real else 0)
    return gram.reshape((*x_axes, *y_axes))
