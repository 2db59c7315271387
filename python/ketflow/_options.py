"""The keywords that every call shares, in the form that Rust takes."""

import functools
from typing import Any

import numpy as np

from ketflow import _native
from ketflow._encodings import Encoding, native_encoding
from ketflow._machine import load_nvidia

DEFAULTS = _native.defaults()


def native_options(
    encoding: str | Encoding,
    qubits: int | None = None,
    dtype: Any = DEFAULTS["dtype"],
    device: Any = None,
    order: str | None = None,
    layout: str | None = None,
    invalid: str | None = None,
) -> _native.Options:
    if device is not None:
        device = str(device)
        if "cuda" in device.lower():
            load_nvidia("nvrtc")
    return _native.Options(
        native_encoding(encoding), qubits, dtype_name(dtype), device, order, layout, invalid
    )


_cached = functools.lru_cache(typed=True)(native_options)


def cached_options(encoding: str | Encoding, *keywords: Any) -> _native.Options:
    """For calls that take only microseconds."""
    try:
        return _cached(encoding, *keywords)
    except TypeError:  # an argument may have no hash
        return native_options(encoding, *keywords)


def dtype_name(dtype: Any) -> str:
    if isinstance(dtype, str):
        return dtype
    if dtype is None or type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    return str(np.dtype(dtype).name)
