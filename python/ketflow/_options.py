"""The keywords that every call shares, in the form that Rust takes."""

import numbers
import os
from typing import Any, Literal, TypedDict

import numpy as np

from ketflow import _native
from ketflow._arrays import PLAIN_DATA, capsule_to_read, on_host
from ketflow._encodings import native_encoding
from ketflow._errors import DeviceError
from ketflow._machine import current_gpu

DEFAULTS = _native.defaults()


class EncodeOptions(TypedDict, total=False):
    """The keywords that `encode` documents and `native_options` takes."""

    qubits: int | None
    dtype: Any
    device: Any
    order: Literal["little", "big"] | None
    layout: str | None
    invalid: Literal["error", "skip"]
    weights: Any
    scale: Any
    offset: Any


def native_options(
    encoding: Any,
    qubits: int | None = None,
    dtype: Any = DEFAULTS["dtype"],
    device: Any = None,
    order: str | None = None,
    layout: str | None = None,
    invalid: str | None = None,
    weights: Any = None,
    scale: Any = None,
    offset: Any = None,
    *,
    default_gpu: int | None = None,
) -> _native.Options:
    """Rust's `cached_options` and `take_options` call this, with the arguments in this order."""
    if weights is not None:
        weights = capsule_to_read(weights)
    if default_gpu is None:
        default_gpu = 0 if device is None else current_gpu()
    return _native.Options(
        native_encoding(encoding),
        qubits,
        dtype_name(dtype),
        _device_names(device),
        order,
        layout,
        invalid,
        weights,
        default_gpu=default_gpu,
        scale=_per_feature("scale", scale),
        offset=_per_feature("offset", offset),
    )


def _per_feature(name: str, numbers: Any) -> object:
    if numbers is None:
        return None
    try:
        return capsule_to_read(numbers if type(numbers) in PLAIN_DATA else on_host(numbers))
    except TypeError:
        kind = type(numbers).__name__
        raise TypeError(f"{name} is a number, or one for each feature, not this {kind}") from None


def _device_names(device: Any) -> str | None:
    if isinstance(device, list | tuple):
        if not device:
            raise ValueError('`device` lists no GPU; name some, such as ["cuda:0", "cuda:1"]')
        return ",".join(map(str, device))
    return None if device is None else str(device)


def native_shots(shots: int, seed: int | None) -> _native.Shots:
    if seed is None:
        seed = int.from_bytes(os.urandom(8))
    if not isinstance(seed, (int, numbers.Integral)) or not 0 <= seed < 2**64:
        raise ValueError(f"seed is a whole number from 0 to 2**64 - 1, not {seed!r}")
    return _native.Shots(shots, seed)


def device_name(device: Any) -> str | None:
    """One device, in the spelling that torch takes too. Raises for any other name."""
    if device is None:
        return None
    native_options(DEFAULTS["encoding"], device=device)
    if "," in str(device):
        raise DeviceError(f"this call runs on one device, not on {device}")
    return str(device).strip().lower()


def dtype_name(dtype: Any) -> str:
    if isinstance(dtype, str):
        return dtype
    if dtype is None or type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    return str(np.dtype(dtype).name)
