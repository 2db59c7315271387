"""The Gram operator on a GPU, in torch's own operators.

The fidelity of two product states is the product over their qubits of (1 + r·s) / 2.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from ketflow.torch._rows import autocast_device

# The number of factors, or of overlaps, that are held at a time.
_BLOCK = 2**24


def _without_autocast(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def call(*args: Any) -> Tensor:
        device = autocast_device(args[0])
        if not torch.is_autocast_enabled(device):
            return function(*args)
        with torch.autocast(device, enabled=False):
            return function(*args)

    return call


@_without_autocast
def fidelities(a: Tensor, b: Tensor | None, real_width: int) -> Tensor:
    if a.is_complex():
        return _of_states(a, b, real_width)
    gram = empty_matrix(a, b)
    r, s = _by_qubit(a), _by_qubit(a if b is None else b)
    for rows in _blocks(a, len(s) * gram.shape[1]):
        torch.prod(_factors(r[:, rows], s), 0, out=gram[rows])
    return (_symmetric(gram) if b is None else gram).clamp_(max=1)


def _of_states(a: Tensor, b: Tensor | None, real_width: int) -> Tensor:
    left = _amplitudes(a, real_width)
    right = left if b is None else _amplitudes(b, real_width)
    if _is_one_tile(left, right):
        return _fidelities(left, right, b is None).clamp_max_(1)
    gram = empty_matrix(a, b)
    for rows, columns in _tiles(a, b):
        tile = _fidelities(left[rows], right[columns], b is None and rows == columns)
        torch.clamp(tile, max=1, out=gram[rows, columns])
        if b is None and rows != columns:
            gram[columns, rows] = gram[rows, columns].T
    return gram


def _fidelities(left: Tensor, right: Tensor, are_same: bool) -> Tensor:
    """They may be a little over 1."""
    tile = _overlaps(left, right)
    if tile.is_complex():
        tile = torch.addcmul(tile.real.square(), tile.imag, tile.imag)
    else:
        tile.mul_(tile)
    return _symmetric(tile) if are_same else tile


def _overlaps(left: Tensor, right: Tensor) -> Tensor:
    return torch.mm(left, right.mH)


def _symmetric(square: Tensor) -> Tensor:
    square = torch.minimum(square, square.T).contiguous()
    square.diagonal().round_()  # to 1, unless it is NaN
    return square


def empty_matrix(a: Tensor, b: Tensor | None) -> Tensor:
    # `len` would fix a symbolic number of rows.
    return a.new_empty((a.shape[0], (a if b is None else b).shape[0]), dtype=a.dtype.to_real())


@_without_autocast
def fidelity_gradient(a: Tensor, b: Tensor | None, upstream: Tensor, real_width: int) -> Tensor:
    """The gradient by `a`."""
    if a.is_complex():
        return _by_states(a, b, upstream, real_width)
    if b is None:
        b = a
        upstream = upstream + upstream.T
    by_a = a.new_empty(a.shape)
    r, s, by_r = _by_qubit(a), _by_qubit(b), torch.unflatten(by_a, 1, (-1, 3)).transpose(0, 1)
    for rows in _blocks(a, len(s) * len(b)):
        factors = _factors(r[:, rows], s)
        by_factor = torch.div(factors.prod(0).mul_(upstream[rows]), factors, out=factors)
        by_r[:, rows] = by_factor @ s
    return by_a.mul_(0.5)


def _by_states(a: Tensor, b: Tensor | None, upstream: Tensor, real_width: int) -> Tensor:
    left = _amplitudes(a, real_width)
    right = left if b is None else _amplitudes(b, real_width)
    if _is_one_tile(left, right):
        by_tile = upstream + upstream.T if b is None else upstream
        by_overlap = _overlaps(left, right).mul_(by_tile)
        # With beta 0, the first argument gives only the shape.
        by_left = torch.addmm(left, by_overlap, right, beta=0, alpha=2)
    else:
        by_left = left.new_zeros(left.shape)
        for rows, columns in _tiles(a, b):
            by_tile = upstream[rows, columns]
            if b is None:
                by_tile = by_tile + upstream[columns, rows].T
            by_overlap = _overlaps(left[rows], right[columns]).mul_(by_tile)
            by_left[rows].addmm_(by_overlap, right[columns], alpha=2)
            if b is None and rows != columns:
                by_left[columns].addmm_(by_overlap.mH, left[rows], alpha=2)
    if by_left.shape == a.shape:
        return by_left.to(a.dtype).contiguous()
    by_a = a.new_zeros(a.shape)
    by_a[:, :real_width] = by_left
    return by_a


def _amplitudes(states: Tensor, real_width: int) -> Tensor:
    if not real_width:
        return states
    real = states.real
    return (real if real_width == real.shape[1] else real[:, :real_width]).contiguous()


def _is_one_tile(left: Tensor, right: Tensor) -> bool:
    """Then nothing is sliced, which takes as long as a small product does."""
    return left.shape[0] * right.shape[0] <= _BLOCK


def _tiles(a: Tensor, b: Tensor | None) -> Iterator[tuple[slice, slice]]:
    """Rows and columns. Without `b`, the tiles are square, and none is below the diagonal."""
    width = math.isqrt(_BLOCK)
    height = width
    if b is not None:
        height = max(1, min(len(a), max(height, _BLOCK // max(1, len(b)))))
        width = _BLOCK // height
    for top in range(0, len(a), height):
        for left in range(top, len(a), width) if b is None else range(0, len(b), width):
            yield slice(top, top + height), slice(left, left + width)


def _blocks(a: Tensor, size_of_row: int) -> Iterator[slice]:
    step = max(1, _BLOCK // max(1, size_of_row))
    return (slice(start, start + step) for start in range(0, len(a), step))


def _by_qubit(vectors: Tensor) -> Tensor:
    """Qubits x rows x 3."""
    return torch.unflatten(vectors, 1, (-1, 3)).transpose(0, 1).contiguous()


def _factors(r: Tensor, s: Tensor) -> Tensor:
    """Each qubit's fidelities. They stay above 0, so that a product can be divided by one."""
    least = torch.finfo(r.dtype).eps ** 2
    return torch.baddbmm(r.new_ones(()), r, s.mT, beta=0.5, alpha=0.5).clamp_(min=least)
