"""The operator that gives the fidelity of every pair of rows, and its backward pass.

A row is a state if it is complex, and else the Bloch vectors of a product state. Unless
`real_width` is 0, the states are real, and zero after so many amplitudes. Only a GPU uses that.
"""

from torch import Tensor

from ketflow.torch import _cuda_gram, _host
from ketflow.torch._operators import Function, define, vmap_in_turn


def _is_on_gpu(rows: Tensor) -> bool:
    return not rows.is_cpu


def _run(a: Tensor, b: Tensor | None, real_width: int = 0) -> Tensor:
    if _is_on_gpu(a):
        return _cuda_gram.fidelities(a, b, real_width)
    return _host.fidelities(a, b)


def _fake(a: Tensor, b: Tensor | None, real_width: int = 0) -> Tensor:
    return _cuda_gram.empty_matrix(a, b)


def _gradient(
    needs: tuple[bool, bool], upstream: Tensor, a: Tensor, b: Tensor | None, real_width: int = 0
) -> tuple[Tensor | None, Tensor | None]:
    return (
        _backward(a, b, upstream, real_width) if needs[0] else None,
        _backward(b, a, upstream.T, real_width) if needs[1] else None,
    )


def _run_backward(a: Tensor, b: Tensor | None, upstream: Tensor, real_width: int) -> Tensor:
    """The gradient by `a`."""
    if _is_on_gpu(a):
        return _cuda_gram.fidelity_gradient(a, b, upstream, real_width)
    return _host.fidelity_gradient(a, b, upstream)


def _fake_backward(a: Tensor, b: Tensor | None, upstream: Tensor, real_width: int) -> Tensor:
    return a.new_empty(a.shape)


gram: Function = define(
    "gram(Tensor a, Tensor? b, SymInt real_width=0) -> Tensor",
    _run,
    _fake,
    lambda info, axes, *args: vmap_in_turn(gram, info.batch_size, axes, *args),
    _gradient,
)
_backward: Function = define(
    "gram_backward(Tensor a, Tensor? b, Tensor upstream, SymInt real_width) -> Tensor",
    _run_backward,
    _fake_backward,
    lambda info, axes, *args: vmap_in_turn(_backward, info.batch_size, axes, *args),
)
