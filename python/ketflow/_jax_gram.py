"""Gram matrices in JAX, of rows that have been read out.

A row is a state if it is complex, and else the Bloch vectors of a product state. Without `y`, the
matrix is that of `x` with itself. Unless `real_width` is 0, the states are real, and zero after so
many amplitudes.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from ketflow._xla import TARGET, refuse_second_derivative, varying_alike


def projected(x: jax.Array, y: jax.Array | None, gamma: jax.Array) -> jax.Array:
    """exp(-gamma |r - s|² / 2) for Bloch vectors r and s."""
    other = x if y is None else y
    distances = (x**2).sum(1)[:, None] + (other**2).sum(1) - 2 * _products(x, other)
    gram = jnp.exp(-gamma.astype(x.dtype) * distances / 2)
    # The repair needs no gradient.
    held = jax.lax.stop_gradient(gram)
    return _repaired(held, is_symmetric=y is None) + (gram - held)


def fidelities(x: jax.Array, y: jax.Array | None, real_width: int) -> jax.Array:
    if y is None:
        return _differentiable(real_width, x)
    return _differentiable(real_width, *varying_alike(x, y))


def _forward(real_width: int, *sides: jax.Array) -> jax.Array:
    gram: jax.Array = _fidelities.bind(*sides, real_width=real_width)
    return gram


def _backward(real_width: int, sides: tuple[jax.Array, ...], upstream: jax.Array) -> Any:
    """A cotangent in JAX is the conjugate of the engine's gradient."""
    by_x = _gradient.bind(*sides, upstream, real_width=real_width).conj()
    if len(sides) == 1:
        return (by_x,)
    return by_x, _gradient.bind(*sides[::-1], upstream.T, real_width=real_width).conj()


_differentiable = jax.custom_vjp(_forward, nondiff_argnums=(0,))
_differentiable.defvjp(lambda real_width, *sides: (_forward(real_width, *sides), sides), _backward)


def _fidelities_in_xla(*sides: jax.Array, real_width: int) -> jax.Array:
    return _repaired(_unrepaired(sides[0], sides[-1], real_width), is_symmetric=len(sides) == 1)


def _gradient_in_xla(*operands: jax.Array, real_width: int) -> Any:
    """The operands are x, any y, and the upstream gradient."""
    *sides, upstream = operands
    if len(sides) == 1:
        upstream = upstream + upstream.T
    _, pull_back = jax.vjp(lambda x: _unrepaired(x, sides[-1], real_width), sides[0])
    return pull_back(upstream)[0].conj()


def _repaired(gram: jax.Array, *, is_symmetric: bool) -> jax.Array:
    """Rounding may leave [0, 1] and break the symmetry."""
    if not is_symmetric:
        return jnp.clip(gram, 0, 1)
    gram = jnp.clip((gram + gram.T) / 2, 0, 1)
    return jnp.where(jnp.eye(gram.shape[0], dtype=bool) & ~jnp.isnan(gram), 1, gram)


def _unrepaired(x: jax.Array, y: jax.Array, real_width: int) -> jax.Array:
    if real_width:
        return _products(x.real[:, :real_width], y.real[:, :real_width]) ** 2
    if x.dtype.kind == "c":
        overlaps = _products(x, y)
        return overlaps.real**2 + overlaps.imag**2
    return _product_fidelities(x, y)


def _products(x: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.matmul(x.conj(), y.T, precision="highest")


def _product_fidelities(x: jax.Array, y: jax.Array) -> jax.Array:
    """The product over the qubits of (1 + r·s) / 2."""

    def by_qubit(rows: jax.Array) -> jax.Array:
        return rows.reshape(rows.shape[0], rows.shape[1] // 3, 3).transpose(1, 2, 0)

    def factor(r: jax.Array, s: jax.Array) -> jax.Array:
        return (1 + jnp.outer(r[0], s[0]) + jnp.outer(r[1], s[1]) + jnp.outer(r[2], s[2])) / 2

    def step(gram: jax.Array, vectors: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        return gram * factor(*vectors), None

    r, s = by_qubit(x), by_qubit(y)
    # The checkpoint halves what the backward pass keeps, to one matrix for each qubit.
    return jax.lax.scan(jax.checkpoint(step), factor(r[0], s[0]), (r[1:], s[1:]))[0]


def _engine_on_cpu(task: str, in_xla: Callable[..., jax.Array]) -> Primitive:
    """The engine's `task` on the CPU. On a GPU, and under `vmap`, it is the same `in_xla`."""

    def result_type(*operands: Any, real_width: int) -> Any:
        return jax.make_jaxpr(partial(in_xla, real_width=real_width))(*operands).out_avals[0]

    def mapped(operands: Any, axes: Any, *, real_width: int) -> Any:
        return jax.vmap(partial(in_xla, real_width=real_width), tuple(axes))(*operands), 0

    def lower(context: Any, *operands: Any, real_width: int) -> Any:
        return jax.ffi.ffi_lowering(TARGET)(context, *operands, task=task)

    primitive = Primitive(f"ketflow_{task}")
    primitive.def_impl(in_xla)
    primitive.def_abstract_eval(result_type)
    batching.primitive_batchers[primitive] = mapped
    ad.primitive_jvps[primitive] = refuse_second_derivative
    mlir.register_lowering(primitive, mlir.lower_fun(in_xla, multiple_results=False))
    mlir.register_lowering(primitive, lower, platform="cpu")
    return primitive


_fidelities = _engine_on_cpu("fidelities", _fidelities_in_xla)
_gradient = _engine_on_cpu("fidelity_gradient", _gradient_in_xla)
