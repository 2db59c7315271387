"""Gram matrices."""

import contextlib
from typing import Any, Literal, Unpack

import numpy as np

from ketflow import _native
from ketflow._arrays import NDArray, is_on_a_gpu, is_torch, refuse_gradients
from ketflow._circuit import Circuit
from ketflow._data import native_data, native_reading
from ketflow._encodings import Encoding, native_encoding
from ketflow._files import ReadOptions
from ketflow._frames import refuse_other_feature_order
from ketflow._options import DEFAULTS, native_shots
from ketflow._out import capsule_to_fill, made_or_filled, refuse_same_file
from ketflow._states import States


def kernel(
    x: Any,
    y: Any = None,
    encoding: Any = DEFAULTS["encoding"],
    *,
    kind: Literal["fidelity", "projected"] = "fidelity",
    gamma: float = 1.0,
    shots: int | None = None,
    seed: int | None = None,
    memory: int | None = None,
    out: Any = None,
    progress: bool | None = None,
    qubits: int | None = None,
    dtype: Any = DEFAULTS["dtype"],
    device: Any = None,
    order: Literal["little", "big"] | None = None,
    layout: str | None = None,
    invalid: Literal["error"] = DEFAULTS["invalid"],
    weights: Any = None,
    scale: Any = None,
    offset: Any = None,
    sparse: bool = False,
    label: Any = None,
    **reading: Unpack[ReadOptions],
) -> NDArray | Any:
    """The Gram matrix K[i, j] = |<ψ(x_i)|ψ(y_j)>|², with every entry from 0 to 1.

    The two sides must have rows of one size and shape, and tables the same columns in the same
    order. Naming the features in `columns` lines those up, and also serves when only one file has a
    label. For two arrays of one file, or other options that differ between the sides, call `read`
    first. Two `States` may differ in their bit order.

    Args:
        x: Data as for `encode`. The keywords that are not listed here are `encode`'s too, and
            apply to both `x` and `y`. `order` and `sparse` change no fidelity.
        y: By default `x`. The matrix is then exactly symmetric, with ones on its diagonal.
        kind: "projected" gives exp(-gamma Σ_k ‖r_k(x_i) - r_k(y_j)‖²) instead, in the Frobenius
            norm of each qubit's reduced state r_k. It needs no `order`, and takes no `shots`. Its
            Bloch vectors are held beside `memory`.
        gamma: That factor.
        scale: As for `encode`, like `offset`. With either, dense rows are held again as float64.
        shots: Give each fidelity as a binomial estimate from this many measurements.
        seed: With it, an estimate depends only on its two rows and their numbers.
        memory: The bytes of working space, beside the rows and the result. By default 1 GiB or
            room for 1,024 states, within half of what is free.
        out: A C-contiguous array to fill, such as a memory-mapped one. A tensor on a GPU is
            filled there, and returned.
        progress: Show it on stderr. By default, only long runs do, and only on a terminal.
        dtype: "complex128" gives float64, and "complex64" float32.
        device: Where the work is done. A list of GPUs shares it. Unless `out` is on a GPU, the
            result is a NumPy array.

    Raises:
        RowError: A row has no state. Rows cannot be skipped, which would shift them against labels.
        MemoryError: The result cannot fit, or two states do not fit `memory`.

    Example:
        >>> kf.kernel([[1, 0], [1, 1]])
        array([[1. , 0.5],
               [0.5, 1. ]])
        >>> kf.kernel([[0.0]], [[np.pi / 3]], "angle")
        array([[0.25]])
    """
    if y is not None:
        refuse_encoding_as_y(y)
        if type(y) is not np.ndarray:
            x, y = _with_names(x, y), _with_names(in_order_of(y, x), x)
    check_kind(kind, gamma, shots)
    noise = None if shots is None else native_shots(shots, seed)
    options = _native.cached_options(
        encoding, qubits, dtype, device, order, layout, invalid, weights, scale, offset
    )
    filled = None if out is None else capsule_to_fill(out)
    other = None if y is None else _side(y, label, reading, scale, offset, out)
    first = _side(x, label, reading, scale, offset, out)
    projected = gamma if kind == "projected" else None
    matrix = _native.kernel(first, other, options, memory, filled, progress, projected, noise)
    return out if matrix is None and is_on_a_gpu(out) else made_or_filled(matrix, out)


def _side(
    data: Any, label: Any, reading: ReadOptions, scale: Any, offset: Any, out: Any
) -> tuple[object, object]:
    """The data and its reading options, for Rust."""
    if scale is not None or offset is not None:
        refuse_other_feature_order(data, reading.get("columns"), scale, offset)
    how = native_reading(label, reading)
    source = native_data(data, how)
    if out is not None:
        refuse_same_file(out, data, source, how)
    return source, how


def check_kind(kind: str, gamma: float, shots: int | None) -> None:
    if type(gamma) is not float and is_torch(gamma):
        refuse_gradients(gamma)
    if kind not in ("fidelity", "projected"):
        raise ValueError(f"kind is one of fidelity, projected, not {kind!r}")
    if kind == "fidelity" and gamma != 1:
        raise ValueError('gamma is for kind="projected"; a fidelity has none')
    if kind == "projected" and shots is not None:
        raise ValueError("shots are for fidelities; `expect` estimates the means of X, Y and Z")


def refuse_encoding_as_y(y: object) -> None:
    if type(y) is np.ndarray:
        return
    if isinstance(y, Circuit) or any(kind.__name__ == "QuantumCircuit" for kind in type(y).__mro__):
        raise TypeError("the second argument is y; write encoding=circuit")
    with contextlib.suppress(ValueError):
        if isinstance(y, Encoding | str) and native_encoding(y):
            raise TypeError(f"the second argument is y; write encoding={y!r}")


def in_order_of(data: Any, other: Any) -> Any:
    """States with their qubits in the other side's order."""
    if not (isinstance(data, States) and isinstance(other, States)):
        return data
    if {data.order, other.order} != {"little", "big"}:
        return data
    by_qubit = data.numpy().reshape(len(data), *[2] * data.qubits)
    return by_qubit.transpose(0, *range(data.qubits, 0, -1)).reshape(data.shape)


def _with_names(data: Any, other: Any) -> Any:
    """A pandas row as a table, so that its names are compared with the other side's."""
    is_row = hasattr(data, "iloc") and data.ndim == 1 and hasattr(other, "columns")
    if is_row and any(isinstance(name, str) and name in other.columns for name in data.index):
        return data.to_frame().T.infer_objects()
    return data
