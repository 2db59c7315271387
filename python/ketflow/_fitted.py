"""What the scikit-learn estimators keep when they are fitted."""

from functools import cached_property
from typing import Any

import numpy as np

from ketflow import _native
from ketflow._arrays import NDArray, capsule_to_read
from ketflow._copies import copy_of_encoding, copy_of_weights
from ketflow._data import native_data
from ketflow._encode import encode, estimate_memory
from ketflow._encodings import native_encoding
from ketflow._errors import RowError
from ketflow._kernel import kernel
from ketflow._options import native_options
from ketflow._readout import bloch

_KEPT_BYTES = 1 << 30


def encoding_keywords(estimator: Any) -> dict[str, Any]:
    """A copy of the parameters that turn an estimator's rows into states."""
    return {
        "encoding": copy_of_encoding(estimator.encoding),
        "weights": copy_of_weights(estimator.weights),
        "scale": copy_of_weights(estimator.scale),
        "offset": copy_of_weights(estimator.offset),
        "qubits": estimator.qubits,
        "dtype": estimator.dtype,
    }


class ScaledEncoding:
    """What older pickles hold in place of `encoding_keywords`. Their rows were kept scaled."""

    keywords: dict[str, Any]
    scale: NDArray

    def as_keywords(self) -> dict[str, Any]:
        return self.keywords | {"scale": self.scale}


class TrainingRows:
    """Rows that others are compared with. Their states or Bloch vectors are made once."""

    def __init__(self, estimator: Any, rows: Any) -> None:
        self._keywords = encoding_keywords(estimator)
        self._rows = rows
        self._entries = {name: getattr(estimator, name) for name in ("kind", "shots", "seed")}
        if estimator.kind == "projected":  # a grid may hold a gamma beside either kind
            self._entries["gamma"] = estimator.gamma

    def check(self, device: Any, memory: int | None) -> None:
        """Fail if the parameters do not suit each other or the width."""
        self._direct(self._rows[:0], None, device, memory)

    def gram(self, rows: Any, device: Any, memory: int | None) -> NDArray:
        """Rows x training rows, or for None the training rows' own matrix."""
        x = self._rows if rows is None else rows
        y = None if rows is None else self._rows
        if device not in (None, "cpu"):
            return self._direct(x, y, device, memory)
        try:
            if self._entries["kind"] == "projected":
                first = self._vectors if y is None else self._bloch(x)
                second = None if y is None else capsule_to_read(self._vectors)
                gamma = self._entries["gamma"]
                return _native.projected_kernel(capsule_to_read(first), second, gamma).numpy()
            if self._keeps_states(0 if y is None else x.shape[0], memory):
                first = self._states if y is None else self._encode(x)
                second = None if y is None else self._states
                return kernel(first, second, dtype=first.dtype, memory=memory, **self._entries)
        except RowError:
            pass  # the kernel's own error says which side the row is on
        return self._direct(x, y, device, memory)

    def _direct(self, x: Any, y: Any, device: Any, memory: int | None) -> NDArray:
        keywords = self._keywords | self._entries
        return kernel(x, y, device=device, memory=memory, **keywords)

    def _keeps_states(self, more_rows: int, memory: int | None) -> bool:
        """Only states that are made gate by gate are worth keeping, and only within `memory`."""
        options = native_options(**self._keywords)
        qubits = _native.simulated_qubits((native_data(self._rows[:0], {}), {}), options)
        if qubits is None:
            return False
        count = self._rows.shape[0] + more_rows
        needed = estimate_memory(count, qubits, self._keywords["dtype"])
        return needed <= (_KEPT_BYTES if memory is None else memory)

    def _encode(self, rows: Any) -> NDArray:
        return np.asarray(encode(rows, **self._keywords))

    def _bloch(self, rows: Any) -> NDArray:
        keywords = self._keywords
        if native_encoding(keywords["encoding"]).name in ("amplitude", "basis"):
            keywords = keywords | {"order": "little"}  # either gives the same kernel
        return bloch(rows, **keywords)

    @cached_property
    def _states(self) -> NDArray:
        return self._encode(self._rows)

    @cached_property
    def _vectors(self) -> NDArray:
        return self._bloch(self._rows)

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("_keywords", "_rows", "_entries")}

    def migrate(self, unscaled_rows: Any) -> None:
        """Bring one from an older pickle up to date."""
        if scaled := vars(self).pop("_encoding", None):
            self._keywords = scaled.as_keywords()
            self._rows = unscaled_rows
