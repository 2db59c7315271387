"""The caller's memory for a result."""

import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from ketflow import _native
from ketflow._arrays import NDArray, capsule_of, is_torch
from ketflow._frames import without_label_array


def capsule_to_fill(out: Any) -> object:
    """A capsule of the very memory of `out`."""
    if is_torch(out):
        if out.requires_grad or out.is_conj() or out.is_neg():
            raise ValueError("out must be a plain tensor: no gradients, conjugate or negative view")
    elif not hasattr(out, "__dlpack__"):
        raise TypeError(f"out is an array or a DLPack tensor, not {type(out).__name__}")
    elif type(out).__module__.startswith(("jax", "tensorflow")):
        # Their capsules cannot say so themselves.
        raise ValueError("out is read-only: JAX and TensorFlow arrays must not change")
    if (tensor := tensor_of(out)) is not None:
        # torch does not see a foreign write, and would differentiate with the new values.
        sys.modules["torch"].autograd.graph.increment_version(tensor)
    return capsule_of(out)


def made_or_filled(made: _native.Array | None, out: Any) -> NDArray:
    """A call's result in NumPy. Rust makes none if it has filled `out`."""
    if made is not None:
        return made.numpy()
    return out if isinstance(out, np.ndarray) else np.from_dlpack(out)


def tensor_of(out: Any) -> Any:
    """The torch tensor whose memory `out` is, or None."""
    while isinstance(out, np.ndarray):
        out = out.base
    return out if is_torch(out) else getattr(out, "_out", None)


def refuse_same_file(out: Any, data: Any, source: object, reading: Mapping[str, object]) -> None:
    """Addresses do not tell that a memory-mapped `out` is the file that the data is read from."""
    if (written := _mapping(out)) is None:
        return
    if isinstance(source, list) and all(map(_is_local, source)):
        _native.refuse_as_output(source, without_label_array(reading), written.filename)
    read = _mapping(data)
    if read is None or read is written or not os.path.samefile(read.filename, written.filename):
        return
    if read.offset < written.offset + written.nbytes and written.offset < read.offset + read.nbytes:
        raise ValueError("out overlaps the data: both are mapped from one file")


def _is_local(path: Any) -> bool:
    """Not a URL, nor a pipe, which can be read only once."""
    return "://" not in str(path) and (
        os.path.isfile(path) or os.path.isdir(path) or not os.path.exists(path)
    )


def _mapping(array: Any) -> Any:
    """The `np.memmap` of an existing file that `array` is, or is a view of."""
    while isinstance(array, np.ndarray) and isinstance(array.base, np.ndarray):
        array = array.base
    has_file = isinstance(array, np.memmap) and array.filename and os.path.exists(array.filename)
    return array if has_file else None
