"""Encodings under the names that their frameworks' users know. `str()` gives the text form."""

import functools
import operator
import sys
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, ClassVar

from ketflow import _native

Pairs = Iterable[Iterable[int]]


@dataclass(frozen=True)
class Encoding:
    """An encoding whose options were checked when it was made."""

    _name: ClassVar[str]

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name in ("pattern", "entanglement") and not isinstance(value, str | None):
                pairs = tuple(tuple(map(operator.index, pair)) for pair in value)
                object.__setattr__(self, field.name, pairs)
        native_encoding(self)

    def __str__(self) -> str:
        options = [f"{field.name}={_text(getattr(self, field.name))}" for field in fields(self)]
        return f"{self._name}:{','.join(options)}".rstrip(":")


def native_encoding(encoding: Any) -> _native.Encoding:
    """Text, one of the classes, or a circuit as it is now."""
    if isinstance(encoding, str | Encoding):
        return _parsed(str(encoding))
    if isinstance(encoding, _native.Encoding):
        return encoding
    if isinstance(circuit := getattr(encoding, "_native", None), _native.Circuit):
        return circuit.encoding()
    if (qiskit := sys.modules.get("qiskit")) and isinstance(encoding, qiskit.QuantumCircuit):
        from ketflow._from_qiskit import from_qiskit

        # Anew each time, since nothing tells whether it has been edited.
        return from_qiskit(encoding).encoding()
    if isinstance(encoding, type):
        raise TypeError(f"encoding is text or an instance; write {encoding.__name__}()")
    kind = type(encoding).__name__
    raise TypeError(f"encoding is text, a class such as ZZFeatureMap() or a Circuit, not {kind}")


_parsed = functools.lru_cache(_native.Encoding)


def _text(value: object) -> str:
    # A NumPy or torch float32 prints fewer digits than its exact value has.
    return str(value.item() if hasattr(value, "item") else value)


@dataclass(frozen=True)
class Amplitude(Encoding):
    """x / ‖x‖, after x is padded to a power of two with `pad_with`."""

    _name = "amplitude"
    pad_with: complex = 0


@dataclass(frozen=True)
class AngleEmbedding(Encoding):
    """⊗ R(x_k)|0>, with R = RX, RY or RZ: PennyLane's `AngleEmbedding`."""

    _name = "pennylane-angle"
    rotation: str = "X"


@dataclass(frozen=True)
class BasisEmbedding(Encoding):
    """|x_0 x_1 ...>, for a row of bits: PennyLane's `BasisEmbedding`."""

    _name = "pennylane-basis"


@dataclass(frozen=True)
class IQPEmbedding(Encoding):
    """(D H)^n_repeats |0>, with D = exp(-i (Σ x_k Z_k + Σ x_j x_k Z_j Z_k) / 2).

    This is PennyLane's `IQPEmbedding`. `pattern` lists the pairs (j, k); None means all.
    """

    _name = "pennylane-iqp"
    n_repeats: int = 1
    pattern: Pairs | None = None

    def __str__(self) -> str:
        return super().__str__().replace("pattern=None", "pattern=full")


# Qiskit's first argument is the number of qubits, so these two take none by position.
@dataclass(frozen=True, kw_only=True)
class ZFeatureMap(Encoding):
    """(D H)^reps |0>, with D = exp(i alpha Σ x_k b_k): Qiskit's `z_feature_map`."""

    _name = "qiskit-z"
    reps: int = 2
    alpha: float = 2.0


@dataclass(frozen=True, kw_only=True)
class ZZFeatureMap(Encoding):
    """(D H)^reps |0>, with D = exp(i alpha (Σ x_k b_k + Σ (π - x_j)(π - x_k)(b_j xor b_k))).

    This is Qiskit's `zz_feature_map`. `entanglement` is "full", "linear", "reverse_linear",
    "pairwise", "circular", "sca" or a list of pairs (j, k).
    """

    _name = "qiskit-zz"
    reps: int = 2
    entanglement: str | Pairs = "full"
    alpha: float = 2.0
