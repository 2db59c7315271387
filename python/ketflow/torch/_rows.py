"""The axes, types and devices of what `Layer` and `kernel` take and give."""

import math
from typing import Any

import torch
from torch import Tensor

_HALVES = (torch.float16, torch.bfloat16)


def dense_tensor(name: str, data: Any) -> Tensor:
    if not isinstance(data, Tensor):
        raise TypeError(f"{name} is a torch tensor, not {type(data).__name__}")
    return data if data.layout == torch.strided else data.to_dense()


def on_device(tensor: Tensor, device: str | None) -> Tensor:
    """The name "cuda" leaves a tensor on any GPU where it is."""
    if device is None or tensor.is_meta or device == tensor.device.type:
        return tensor
    return tensor.to(device)


def autocast_device(tensor: Tensor) -> str:
    return "cuda" if tensor.is_cuda else "cpu"


def as_rows(x: Tensor, feature_shape: tuple[int, ...] | None) -> tuple[Tensor, tuple[int, ...]]:
    """Rows x features, and the leading axes. A row may also have its circuit's shape."""
    if x.ndim == 0:
        raise ValueError("the tensor has no axis, and its last one should be the features")
    if (
        feature_shape is not None
        and len(feature_shape) > 1
        and x.shape[-1] != math.prod(feature_shape)
        and x.shape[-len(feature_shape) :] == feature_shape
    ):
        x = x.flatten(-len(feature_shape))
    axes = tuple(x.shape)[:-1]
    if len(axes) == 1:
        return x, axes
    return x.flatten(0, -2) if axes else x.unsqueeze(0), axes


def precision_of(dtype: torch.dtype) -> str:
    if not (dtype.is_floating_point or dtype.is_complex):
        dtype = torch.get_default_dtype()
    return "complex128" if dtype in (torch.float64, torch.complex128) else "complex64"


def narrowed(results: Tensor, dtype: torch.dtype) -> Tensor:
    """Results in the input's half type. Under autocast they stay float32, as a softmax's do."""
    if dtype in _HALVES and not torch.is_autocast_enabled(autocast_device(results)):
        return results.to(dtype)
    return results
