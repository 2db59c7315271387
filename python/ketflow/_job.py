"""An encoding and what is read out of it, as one value that a compiled program can hold."""

import functools
import json
from collections.abc import Iterable
from typing import Any, Literal, Self

import numpy as np

from ketflow import _native
from ketflow._arrays import NDArray, capsule_to_read
from ketflow._circuit import Circuit
from ketflow._encodings import Encoding, native_encoding
from ketflow._options import native_options

# "fidelity" is what a kernel needs: "bloch" for product states, and else "state".
Kind = Literal["state", "means", "probabilities", "bloch", "fidelity"]
Shape = tuple[int, ...]
_VERSION = 1


def job_text(
    encoding: Any,
    kind: Kind,
    of: Iterable[str] | Iterable[int] | None = None,
    *,
    qubits: int | None = None,
    order: str | None = None,
    device: Any = None,
) -> str:
    """A job's whole content as JSON, which means the same in any process.

    `of` lists the observables' texts for "means", and the qubits for "probabilities". `device` is
    where rows in main memory are run, and their results come back. Those on a GPU are run there.
    """
    native_options(encoding, qubits, device=device, order=order)
    content = {
        "version": _VERSION,
        "kind": kind,
        "of": None if of is None else list(of),
        "qubits": qubits,
        "order": order,
        "device": None if device is None else str(device),
        "encoding": _content(encoding),
    }
    return json.dumps(content, separators=(",", ":"), default=_plain)


def _content(encoding: Any) -> str | dict[str, Any]:
    if isinstance(encoding, str | Encoding):
        return str(encoding)
    circuit = encoding if isinstance(encoding, Circuit) else Circuit.from_qiskit(encoding)
    # Labels need not be JSON, and the observables have been given their qubits' numbers.
    return circuit.__getstate__() | {"wires": None}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"complex": value.view(np.float64).tolist()}
    return value.__index__()


def _with_arrays(value: dict[str, Any]) -> dict[str, Any] | NDArray:
    return np.array(value["complex"]).view(np.complex128) if "complex" in value else value


def refuse_other_axes(wanted: Shape, given: Shape) -> None:
    """Flattening would hide that the axes of an image are swapped."""
    a, b = ([size for size in shape if size != 1] for shape in (wanted, given))
    if a != b and len(a) > 1 and len(b) > 1:
        raise ValueError(
            f"the circuit takes rows of the shape {list(wanted)}, not {list(given)}; see `layout`"
        )


class Job:
    """What `job_text` describes, ready to run. Jobs are equal if their texts are.

    The data, the weights and the precision are no part of it. Data has two axes: rows and features.
    A circuit is not copied, and so must not change.
    """

    def __init__(
        self,
        encoding: str | Circuit,
        kind: Kind,
        of: Iterable[Any] | None,
        qubits: int | None = None,
        order: str | None = None,
        device: str | None = None,
    ) -> None:
        self.encoding = encoding
        self.kind = kind
        self.of = None if of is None else list(of)
        self.qubits = qubits
        self.order = order
        self.device = device
        # Both are None for a named encoding, and the second for a circuit without weights.
        self.feature_shape: Shape | None = None
        self.weight_shape: Shape | None = None
        if isinstance(encoding, Circuit):
            self.feature_shape = tuple(encoding._native.features)
            if 0 not in encoding._native.weights:
                self.weight_shape = tuple(encoding._native.weights)
        self.is_basis = native_encoding(self.encoding).name in ("basis", "pennylane-basis")
        # Its states are the rows over their norms, and then zeros.
        self.is_plain_amplitude = isinstance(self.encoding, str) and (
            str(native_encoding(self.encoding)) == str(native_encoding("amplitude"))
        )
        self._options: dict[tuple[str, str | None], _native.Options] = {}
        self._measurements: dict[tuple[int, str], _native.Measurement] = {}
        self._prepared: dict[tuple[int, str, str, Shape | None], _native.PreparedJob] = {}

    @classmethod
    @functools.lru_cache(256)
    def parse(cls, text: str) -> Self:
        content = json.loads(text, object_hook=_with_arrays)
        if content["version"] != _VERSION:
            raise ValueError("the model was saved by a later ketflow; update this one")
        encoding = content["encoding"]
        if isinstance(encoding, dict):
            encoding = Circuit.__new__(Circuit)
            encoding.__setstate__(content["encoding"])
        job = cls(encoding, *map(content.get, ("kind", "of", "qubits", "order", "device")))
        job.text = text
        return job

    @functools.cached_property
    def text(self) -> str:
        """Only compiled programs need it, and for large constants it takes long to write."""
        return job_text(
            self.encoding,
            self.kind,
            self.of,
            qubits=self.qubits,
            order=self.order,
            device=self.device,
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Job) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def options(self, precision: str, device: str | None = None) -> _native.Options:
        """Without weights. `precision` is "complex64" or "complex128"."""
        key = precision, device
        if key not in self._options:
            self._options[key] = native_options(
                self.encoding, self.qubits, precision, device, self.order
            )
        return self._options[key]

    def measurement(self, width: int, dtype: str) -> _native.Measurement:
        """For rows of `width` values of the type `dtype`."""
        key = width, dtype
        if key not in self._measurements:
            self._measurements[key] = self._measurement(width, dtype)
        return self._measurements[key]

    def _measurement(self, width: int, dtype: str) -> _native.Measurement:
        if self.kind == "means":
            return _native.Measurement.means(self.of)
        if self.kind == "probabilities":
            return _native.Measurement.probabilities(self.of)
        if self.kind == "state":
            return _native.Measurement.state()
        facts = self.options("complex128").facts(width, dtype)
        if self.kind == "fidelity" and not (facts.is_product or self.is_basis):
            return _native.Measurement.state()
        return _native.Measurement.bloch(facts.qubits)

    def prepared(
        self, width: int, dtype: str, precision: str, weight_shape: Shape | None
    ) -> _native.PreparedJob:
        """For such rows, and for such weights or none. Raises if the job does not suit them."""
        key = width, dtype, precision, weight_shape
        if key not in self._prepared:
            options = self.options(precision, self.device)
            if weight_shape is not None:
                options = options.with_weights(capsule_to_read(np.ones(weight_shape)))
            job = _native.PreparedJob(options, self.measurement(width, dtype), width, dtype)
            # A CUDA graph may already depend on one that another thread has made meanwhile.
            self._prepared.setdefault(key, job)
        return self._prepared[key]
