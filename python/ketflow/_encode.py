"""Encoding rows as states."""

import operator
from typing import Any, Literal, Unpack, overload

from ketflow import _native
from ketflow._arrays import is_torch
from ketflow._data import native_data, native_reading
from ketflow._files import ReadOptions
from ketflow._frames import refuse_other_feature_order
from ketflow._options import DEFAULTS, EncodeOptions, dtype_name
from ketflow._out import capsule_to_fill, refuse_same_file
from ketflow._sparse_states import SparseStates
from ketflow._states import States


class _Keywords(EncodeOptions, ReadOptions, total=False):
    out: Any
    label: Any


@overload
def encode(
    data: Any,
    encoding: Any = ...,
    *,
    sparse: Literal[False] = ...,
    **keywords: Unpack[_Keywords],
) -> States: ...
@overload
def encode(
    data: Any,
    encoding: Any = ...,
    *,
    sparse: Literal[True],
    **keywords: Unpack[_Keywords],
) -> SparseStates: ...
def encode(
    data: Any,
    encoding: Any = DEFAULTS["encoding"],
    *,
    qubits: int | None = None,
    dtype: Any = DEFAULTS["dtype"],
    device: Any = None,
    order: Literal["little", "big"] | None = None,
    layout: str | None = None,
    invalid: Literal["error", "skip"] = DEFAULTS["invalid"],
    weights: Any = None,
    scale: Any = None,
    offset: Any = None,
    sparse: bool = False,
    out: Any = None,
    label: Any = None,
    **reading: Unpack[ReadOptions],
) -> States | SparseStates:
    """The state vector |ψ(x)> of each row x of `data`. By default that is x / ‖x‖.

    A row's state is the same bit for bit whatever the batch, the thread count and the strides.

    Args:
        data: Files as for `read`; nested lists, a NumPy array or any DLPack tensor; a pandas,
            polars or Arrow table; or a SciPy, torch or ketflow sparse tensor. Axis 0 counts the
            rows, and the other axes are flattened in row-major order. Data with one axis is one
            row, except for "basis", which takes it as one index for each row.
        encoding: A name with any options, such as "qiskit-zz:reps=3", one of the classes, or a
            `Circuit`.
        qubits: By default, from the width of the rows. "basis" needs it, and so does
            "amplitude" on rows of one value.
        dtype: "complex128" or "complex64". NumPy's and torch's type objects work too.
        device: "cpu", "cuda" or "cuda:N". By default, where the data or `out` is.
        order: Whether qubit 0 is the lowest ("little") or the highest ("big") bit of the index.
            By default, as in the encoding's own framework.
        layout: A permutation of the axes to apply before flattening, such as "NCHW->NHWC".
            Every axis has a letter, the rows included.
        invalid: "skip" leaves out the rows that have no state, or a null among their features;
            `States.rows` says which remain.
        weights: The values of a circuit's weights, in the shape that it declares.
        scale: A number, or one for each feature. Each x becomes x * scale + offset, in float64,
            a batch at a time. Features count by position, after `columns` and `layout`, so a
            pandas Series that names them in another order is refused. An array may have the shape
            of a row. `fit` finds the values that bring every feature into a range.
        offset: Likewise. It makes sparse rows dense a batch at a time, so `sparse` refuses it.
        sparse: Store only the non-zero amplitudes, on up to 62 qubits. For "amplitude" and the
            basis encodings.
        out: A C-contiguous array or tensor of the states' shape and type, to fill. If rows are
            skipped, the states are at its front and the rest is zero. After an error it is partly
            overwritten. It may not overlap the data. Refilling a torch tensor changes it in place,
            so a backward pass that still needs its old values raises.
        label: Where the labels are: a column (which is then no feature), a key in the same file,
            a file of their own, or an array of them. They keep their type.
        **reading: `columns`, `key`, `nulls`, `format` and the others, as for `read`.

    Returns:
        `States`, or with `sparse`, `SparseStates`.

    Raises:
        RowError: A row is not finite, is all zero ("amplitude") or is no valid index.
        FormatError: A file breaks its format or the reading rules.
        ValueError: An option is wrong, or the data does not suit the encoding. Or `TypeError`.
        OSError: The system cannot read a file.
        MemoryError: The states cannot fit. Nothing has been allocated.
        DeviceError: The device cannot be used.

    Example:
        >>> kf.encode([[3, 4], [1, 0]]).numpy()
        array([[0.6+0.j, 0.8+0.j],
               [1. +0.j, 0. +0.j]])
        >>> kf.encode(np.ones((100, 3, 8, 8)), layout="NCHW->NHWC", dtype="complex64")
        <States: 100 x 8 qubits, complex64, on cpu>
    """
    options = _native.cached_options(
        encoding, qubits, dtype, device, order, layout, invalid, weights, scale, offset
    )
    if scale is not None or offset is not None:
        refuse_other_feature_order(data, reading.get("columns"), scale, offset)
    how = native_reading(label, reading)
    source = native_data(data, how, options.nulls)
    if sparse:
        if out is not None:
            raise ValueError("sparse states cannot be written to `out`")
        return SparseStates._of(*_native.encode_sparse(source, options, how), options.encoding)
    if out is None:
        amplitudes, facts = _native.encode(source, options, None, how)
        return States._of(amplitudes, facts, options.encoding)
    refuse_same_file(out, data, source, how)
    states = States._of(
        *_native.encode(source, options, capsule_to_fill(out), how), options.encoding
    )
    states._out = out if is_torch(out) else None
    return states


def estimate_memory(rows: int, qubits: int, dtype: Any = DEFAULTS["dtype"]) -> int:
    """The bytes that dense states take: rows * 2**qubits * 16, or half that in complex64.

    Args:
        rows: The number of states.
        qubits: The qubits of each.
        dtype: "complex128" or "complex64".

    Example:
        >>> kf.estimate_memory(1000, 10)
        16384000
    """
    sizes = {"complex64": 8, "complex128": 16}
    name = dtype_name(dtype).lower()
    if name not in sizes:
        raise ValueError(f"dtype is one of complex64, complex128, not {name!r}")
    if rows < 0 or qubits < 0:
        raise ValueError("rows and qubits cannot be negative")
    return operator.index(rows) * sizes[name] << operator.index(qubits)
