"""Read-out as JAX primitives, which XLA runs through its foreign function interface.

`custom_vjp` would not do: under `grad(vmap(f))` it gives each row's gradient by the weights, for
JAX to sum. A primitive turns the mapped axis into rows first, so that the engine sums them itself.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from ketflow import _native

TARGET = "ketflow_readout"
# With more rows a call is worth its overhead, and a gradient for each row costs time and memory.
_MOST_ROWS_TO_MERGE = 64

for _platform, _handler in _native.xla_handlers().items():
    jax.ffi.register_ffi_target(TARGET, _handler, platform=_platform)


@dataclass(frozen=True)
class Call:
    """A job, and the key that it is registered under.

    Forward mode and second derivatives need `jacobian`. From rows and a vector of weights, it gives
    rows x features x results and rows x weights x results, and is differentiable itself.
    """

    key: str
    job: _native.PreparedJob = field(compare=False, repr=False)
    jacobian: Callable[[Any, Any], tuple[Any, Any]] | None = None


def read_out(call: Call, rows: jax.Array, weights: jax.Array) -> jax.Array:
    """Rows x results, from rows x features. Without weights, pass an empty array."""
    (results,) = _run.bind(*varying_alike(rows, weights), call=call, task="run")
    return jnp.asarray(results)


def varying_alike(a: jax.Array, b: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Under `shard_map`, both then vary over the same devices, so that JAX sums their gradients."""
    return a + jnp.zeros_like(b, a.dtype, shape=()), b + jnp.zeros_like(a, b.dtype, shape=())


def refuse_second_derivative(*_: Any, **__: Any) -> NoReturn:
    raise NotImplementedError("ketflow.jax cannot be differentiated twice")


def _engine_primitive(name: str) -> Primitive:
    """Its parameters are a `Call` and a task, which names a method of Rust's `Readout`."""
    primitive = Primitive(name)
    primitive.multiple_results = True
    compiled = jax.jit(primitive.bind, static_argnames=("call", "task"))

    def eager(*operands: Any, call: Call, task: str) -> Any:
        with jax.disable_jit(False):
            return compiled(*operands, call=call, task=task)

    primitive.def_impl(eager)
    mlir.register_lowering(primitive, _lower, platform="cpu")
    mlir.register_lowering(primitive, _lower_with_workspace, platform="cuda")
    mlir.register_lowering(primitive, _refuse_device)
    return primitive


def _lower(context: Any, *operands: Any, call: Call, task: str) -> Any:
    return jax.ffi.ffi_lowering(TARGET)(context, *operands, key=call.key, task=task)


def _lower_with_workspace(context: Any, *operands: Any, call: Call, task: str) -> Any:
    """On a GPU the call has one more result, which XLA allocates and nothing reads."""
    rows = context.avals_in[0].shape[0]
    if jax.export.is_symbolic_dim(rows):
        raise NotImplementedError("for a GPU, ketflow.jax needs a fixed number of rows")
    workspace = jax.core.ShapedArray((call.job.workspace_bytes(rows, task != "run"),), np.uint8)
    context = context.replace(avals_out=[*context.avals_out, workspace])
    *results, _ = _lower(context, *operands, call=call, task=task)
    return results


def _refuse_device(*_: Any, **__: Any) -> NoReturn:
    raise NotImplementedError(
        'ketflow.jax runs on the CPU and on NVIDIA GPUs; put the arrays on jax.devices("cpu")[0]'
    )


def _forward_mode(rows: Any, weights: Any, *tangents: Any, call: Call, varies: Any) -> Any:
    if call.jacobian is None:
        raise NotImplementedError("ketflow.jax has no forward mode; use jax.grad, vjp or jacrev")
    parts = itertools.compress(call.jacobian(rows, weights), varies)
    terms = [(part * along[..., None]).sum(1) for part, along in zip(parts, tangents, strict=True)]
    return jnp.asarray(sum(terms), call.job.dtype)


def _gradient_from_jacobian(rows: Any, weights: Any, upstream: Any, *, call: Any, task: str) -> Any:
    by_rows, by_weights = (
        (part * jnp.conj(upstream)[:, None]).sum(2).real for part in call.jacobian(rows, weights)
    )
    real = np.finfo(call.job.dtype).dtype
    if task == "gradient_by_row":
        return [by_rows.astype(real), by_weights.astype(real)]
    by_weights = by_weights.sum(0).astype(weights.dtype)
    return [by_rows.astype(real), by_weights] if task == "gradient" else [by_weights]


def _second_derivative(function: Any, primals: Any, tangents: Any, **parameters: Any) -> Any:
    if parameters["call"].jacobian is None:
        refuse_second_derivative()
    tangents = tuple(map(ad.instantiate_zeros, tangents))
    return jax.jvp(partial(function, **parameters), tuple(primals), tangents)


def _tangent_mapped(operands: Any, axes: Any, **parameters: Any) -> Any:
    return jax.vmap(partial(_forward_mode, **parameters), tuple(axes))(*operands), 0


def _map(primitive: Primitive, operands: Any, axes: Any, **parameters: Any) -> Any:
    """One call for each index of the mapped axis, in a loop of XLA's."""
    mapped = {
        at: jnp.moveaxis(operands[at], axis, 0) for at, axis in enumerate(axes) if axis is not None
    }

    def one(items: dict[int, Any]) -> Any:
        return primitive.bind(*(dict(enumerate(operands)) | items).values(), **parameters)

    results = jax.lax.map(one, mapped)
    return results, [0] * len(results)


def _at_front(array: Any, axis: int | None, size: int) -> Any:
    if axis is None:
        return jnp.broadcast_to(array, (size, *array.shape))
    return jnp.moveaxis(array, axis, 0)


def _run_shapes(rows: Any, weights: Any, *, call: Call, task: str) -> Any:
    shape = (rows.shape[0], call.job.columns)
    return [rows.update(shape=shape, dtype=jnp.dtype(call.job.dtype), weak_type=False)]


def _run_mapped(operands: Any, axes: Any, *, call: Call, task: str) -> Any:
    rows, weights = operands
    if axes[1] is not None:
        return _map(_run, operands, axes, call=call, task=task)
    rows = jnp.moveaxis(rows, axes[0], 0)
    (results,) = _run.bind(jax.lax.collapse(rows, 0, 2), weights, call=call, task=task)
    return [results.reshape(*rows.shape[:2], call.job.columns)], [0]


def _run_jvp(primals: Any, tangents: Any, *, call: Call, task: str) -> Any:
    varies = tuple(not isinstance(tangent, ad.Zero) for tangent in tangents)
    given = [tangent for tangent in tangents if not isinstance(tangent, ad.Zero)]
    results = _run.bind(*primals, call=call, task=task)
    return results, [_tangent.bind(*primals, *given, call=call, varies=varies)]


def _tangent_shape(rows: Any, weights: Any, *_: Any, call: Call, varies: Any) -> Any:
    return _run_shapes(rows, weights, call=call, task="run")[0]


def _tangent_transposed(
    upstream: Any, rows: Any, weights: Any, *tangents: Any, call: Call, varies: tuple[bool, bool]
) -> Any:
    if isinstance(upstream, ad.Zero):
        return [None] * (2 + len(tangents))
    # A cotangent in JAX is the conjugate of the engine's gradient.
    task = "gradient" if varies[0] else "weight_gradient"
    *by_rows, by_weights = _gradient.bind(rows, weights, jnp.conj(upstream), call=call, task=task)
    cotangents = [jnp.conj(gradient).astype(rows.dtype) for gradient in by_rows]
    if varies[1]:
        cotangents.append(by_weights)
    return [None, None, *cotangents]


def _gradient_shapes(rows: Any, weights: Any, upstream: Any, *, call: Call, task: str) -> Any:
    real = np.finfo(call.job.dtype).dtype
    dtype = jnp.result_type(real, jnp.complex64) if rows.dtype.kind == "c" else real
    by_rows = rows.update(dtype=dtype, weak_type=False)
    if task == "gradient_by_row":
        spec = jax.sharding.PartitionSpec(rows.sharding.spec[0])
        shape = (rows.shape[0], *weights.shape)
        sharding = rows.sharding.update(spec=spec)
        return [by_rows, by_rows.update(shape=shape, dtype=real, sharding=sharding)]
    by_weights = weights.update(weak_type=False)
    return [by_rows, by_weights] if task == "gradient" else [by_weights]


def _gradient_mapped(operands: Any, axes: Any, *, call: Call, task: str) -> Any:
    rows, weights, upstream = operands
    if axes[1] is not None:
        return _map(_gradient, operands, axes, call=call, task=task)
    size = upstream.shape[axes[2]] if axes[0] is None else rows.shape[axes[0]]
    rows, upstream = _at_front(rows, axes[0], size), _at_front(upstream, axes[2], size)
    if rows.shape[1] > _MOST_ROWS_TO_MERGE:
        return _map(_gradient, operands, axes, call=call, task=task)
    merged = jax.lax.collapse(rows, 0, 2), weights, jax.lax.collapse(upstream, 0, 2)
    by_rows, by_weights = _gradient.bind(*merged, call=call, task="gradient_by_row")
    by_weights = by_weights.reshape(*rows.shape[:2], *weights.shape)
    if task != "gradient_by_row":
        by_weights = by_weights.sum(1).astype(weights.dtype)
    if task == "weight_gradient":
        return [by_weights], [0]
    return [by_rows.reshape(rows.shape), by_weights], [0, 0]


_run = _engine_primitive("ketflow_run")
_run.def_abstract_eval(_run_shapes)
batching.primitive_batchers[_run] = _run_mapped
ad.primitive_jvps[_run] = _run_jvp

# The results' tangent, from the rows, the weights and the tangents of those of the two that vary.
# Reverse mode never computes it, but transposes it.
_tangent = Primitive("ketflow_tangent")
_tangent.def_abstract_eval(_tangent_shape)
ad.primitive_transposes[_tangent] = _tangent_transposed
_tangent.def_impl(_forward_mode)
mlir.register_lowering(_tangent, mlir.lower_fun(_forward_mode, multiple_results=False))
batching.primitive_batchers[_tangent] = _tangent_mapped
ad.primitive_jvps[_tangent] = partial(_second_derivative, _forward_mode)

_gradient = _engine_primitive("ketflow_gradient")
_gradient.def_abstract_eval(_gradient_shapes)
batching.primitive_batchers[_gradient] = _gradient_mapped
ad.primitive_jvps[_gradient] = partial(_second_derivative, _gradient_from_jacobian)
