"""Reading and writing files."""

import os
from collections.abc import Iterable
from typing import Any, Literal, TypedDict, Unpack, overload

from ketflow import _native
from ketflow._arrays import NDArray, capsule_to_read, refuse_rounding
from ketflow._data import native_data, native_reading
from ketflow._sparse import SparseTensor
from ketflow._sparse_states import SparseStates
from ketflow._states import States, as_numpy

Path = str | os.PathLike[str]


class ReadOptions(TypedDict, total=False):
    """The keywords that `read` documents."""

    format: str | None
    key: str | int | None
    columns: Iterable[str | int] | str | int | None
    exclude: Iterable[str | int] | str | int | None
    nulls: Literal["error", "zero", "nan"]
    header: bool | None
    separator: str | None
    decimal: Literal[".", ","] | None
    skip_rows: int
    features: int | None
    index_base: int | None
    resize: tuple[int, int] | list[int] | None
    gray: bool


@overload
def read(
    source: Any,
    *,
    label: Any = ...,
    return_labels: Literal[False] = ...,
    **options: Unpack[ReadOptions],
) -> NDArray | SparseTensor: ...
@overload
def read(
    source: Any, *, label: Any = ..., return_labels: Literal[True], **options: Unpack[ReadOptions]
) -> tuple[NDArray | SparseTensor, NDArray]: ...
def read(
    source: Any, *, label: Any = None, return_labels: bool = False, **options: Unpack[ReadOptions]
) -> NDArray | SparseTensor | tuple[NDArray | SparseTensor, NDArray]:
    """Read a file's tensor, in its stored shape and type. A table gives rows x features.

    Args:
        source: A path, glob, folder or URL (s3, gs, https), or a list of these, whose rows are
            joined. A pandas, polars or Arrow table is read by the same rules.
        label: Where the labels are, as for `encode`. Their columns are no features.
        return_labels: Give the pair (features, labels).
        format: The format, where neither the name nor the first bytes tell.
        key: The array to take from a file that holds several.
        columns: The features, by name or position. By default, all but a saved index.
        exclude: Columns to leave out, by name or position.
        nulls: "error" (the default), or "zero" or "nan" to read a missing feature as that.
        header: CSV: whether the table starts with column names. By default the cells tell.
        separator: CSV: a punctuation mark, "tab" or "space". By default the first lines tell.
        decimal: CSV: "." or ",". By default the first lines tell.
        skip_rows: CSV: how many lines to ignore at the top.
        features: svmlight: the width of the rows. By default, as far as the largest index.
        index_base: svmlight: 0 or 1. By default 1, unless an index 0 occurs in any of the files.
        resize: Images: the (height, width) that all get, each new pixel as the mean of its area.
        gray: Images: one channel of brightness.

    Returns:
        A NumPy array or a `SparseTensor`, or with `return_labels` that and the labels.

    Raises:
        FormatError: The file breaks its format or the reading rules.

    Example:
        >>> x, y = kf.read("examples/data/wine.csv", label="cultivar", return_labels=True)
        >>> x.shape, y.shape
        ((178, 13), (178,))
    """
    reading = native_reading(label, options)
    stored, labels = _native.read(native_data(source, reading), reading)
    features = stored.numpy() if isinstance(stored, _native.Array) else SparseTensor._wrap(stored)
    if not return_labels:
        return features
    if labels is None:
        raise ValueError("the data has no labels of its own; say where they are with `label`")
    return features, as_numpy(labels)


def write(path: Path, tensor: Any) -> None:
    """Write an array, tensor or table to a `.npy`, `.npz`, `.parquet`, `.mtx` or `.tns` file.

    The file is replaced only once it is complete. `States` and `SparseStates` go into a `.npz`
    whole, for `load`.

    Args:
        path: Its ending chooses the format.
        tensor: The data or states.

    Example:
        >>> kf.write("rows.parquet", np.eye(2))
        >>> kf.read("rows.parquet").shape
        (2, 2)
    """
    if isinstance(tensor, SparseStates) or (
        isinstance(tensor, States) and os.fspath(path).lower().endswith(".npz")
    ):
        return _write_states(path, tensor)
    source = native_data(tensor, {})
    if not isinstance(source, list):
        refuse_rounding(tensor)
    _native.write(path, source)


def _write_states(path: Path, states: States | SparseStates) -> None:
    arrays = [states.numpy()] if isinstance(states, States) else states._parts()
    fields = {name: getattr(states, name) for name in ("qubits", "order", "encoding")} | {
        "amplitudes": list(map(capsule_to_read, arrays)),
        "rows": capsule_to_read(states.rows),
        "norms": None if states.norms is None else capsule_to_read(states.norms),
        "reading": native_reading(states.labels, {}),
    }
    _native.save_states(path, fields)


def load(path: Path) -> States | SparseStates:
    """The states of a `.npz` from `write` or `ketflow encode`, bit for bit.

    They have their `rows`, `labels`, `norms`, `order` and `encoding`. A file of version 1 has
    None for the last two.

    Args:
        path: The file.

    Raises:
        FormatError: The file is damaged, or holds no states.

    Example:
        >>> kf.write("states.npz", kf.encode([[0.3, 1.2]], "qiskit-zz", order="big"))
        >>> kf.load("states.npz")
        <States: 1 x 2 qubits, complex128, on cpu, big-endian>
    """
    arrays, facts, encoding = _native.load_states(path)
    if len(arrays) == 1:
        return States._of(arrays[0], facts, encoding)
    return SparseStates._of(tuple(arrays), facts, encoding)
