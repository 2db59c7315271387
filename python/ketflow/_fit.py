"""Learning from one data set how to read and scale others."""

import numbers
from collections.abc import Iterable, Iterator
from typing import Any, Literal, Unpack

from ketflow import _native
from ketflow._data import native_data, native_reading
from ketflow._files import ReadOptions
from ketflow._options import DEFAULTS

# Python's own types come first, since the abstract ones are slow to ask.
_REAL = (int, float, numbers.Real)
_ITERABLE = (tuple, Iterable)


def fit(
    data: Any,
    range: tuple[float, float] | None = None,
    *,
    label: Any = None,
    layout: str | None = None,
    invalid: Literal["error", "skip"] = DEFAULTS["invalid"],
    **reading: Unpack[ReadOptions],
) -> dict[str, Any]:
    """The keywords that read other data as `data` is read, and map its features onto `range`.

    For each feature, scale = (high - low) / (max - min) and offset = low - min * scale, as in
    scikit-learn's `MinMaxScaler`. A constant feature goes to `low`, and NaN and nulls are ignored.
    An infinite value is an error. It takes one pass over the data, in bounded memory. Other data
    may fall outside the range, and is not clipped. Columns whose names are each other's positions,
    such as 2, 0 and 1, are refused.

    Args:
        data: The training data, as for `encode`.
        range: (low, high). Without it, the result has no `scale` and no `offset`.
        label: As for `encode`, like `layout` and the options for reading.
        invalid: With "skip", a row that is not finite, or has a null, counts for no feature.

    Returns:
        A dict that JSON can hold. It has those of these that apply: `label` if that names columns
        or keys, `columns` (or `exclude`, where they have no names), `layout`, svmlight's `features`
        and `index_base`, `resize` and `gray`, `scale` and `offset`. With `columns`, other data may
        have more columns, or another order. Give any other option, such as `key` or `nulls`, again.

    Example:
        >>> fitted = kf.fit([[1, 10], [3, 50]], range=(0, 1))
        >>> fitted
        {'scale': [0.5, 0.025], 'offset': [-0.5, -0.25]}
        >>> kf.encode([[2, 20]], "angle", **fitted).qubits
        2
    """
    listed: dict[str, Any] = dict(reading)
    for name, value in reading.items():
        if name in ("columns", "exclude") and isinstance(value, Iterator):
            listed[name] = list(value)
    options = _native.take_options(DEFAULTS["encoding"], {"layout": layout, "invalid": invalid})
    how = native_reading(label, listed)
    found = _native.fit(native_data(data, how, "nan"), _bounds(range), options, how)
    if listed and found["columns"] is None:
        found |= {name: _plain(listed.get(name)) for name in ("columns", "exclude")}
    found["layout"] = layout
    if listed:
        found["resize"] = _plain(listed.get("resize"))
        found["gray"] = True if listed.get("gray") else None
    return {name: value for name, value in found.items() if value is not None}


def _bounds(given: Any) -> tuple[float, float] | None:
    if given is None:
        return None
    bounds = tuple(given) if isinstance(given, _ITERABLE) else ()
    if len(bounds) != 2 or not isinstance(bounds[0], _REAL) or not isinstance(bounds[1], _REAL):
        raise TypeError(f"range is two numbers, such as (0, 1), not {given!r}")
    return float(bounds[0]), float(bounds[1])


def _plain(columns: Any) -> Any:
    """Names, positions and sizes in Python's own types."""
    if columns is None:
        return None
    if isinstance(columns, str):
        return str(columns)
    return int(columns) if isinstance(columns, numbers.Integral) else list(map(_plain, columns))
