"""Encodings under the names that their frameworks' users know. `str()` gives the text form."""

import functools
import operator
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar

from ketflow import _native
from ketflow._arrays import is_torch
from ketflow._data_map import DataMap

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
            elif field.name == "data_map_func" and value is not None:
                object.__setattr__(self, field.name, DataMap.of(value, self._labels()))
            elif is_torch(value):
                # A tensor keeps its hash when it changes, so caches would give its old value.
                object.__setattr__(self, field.name, value.item())
        native_encoding(self)

    def __str__(self) -> str:
        name = self._name
        options = {field.name: getattr(self, field.name) for field in fields(self)}
        if (data_map := options.pop("data_map_func", None)) is not None:
            name = "qiskit-pauli"
            options = {"paulis": self._labels()} | options
            options["data_map"] = data_map.text(self._labels())
        if "paulis" in options:
            options["paulis"] = f"[{','.join(self._labels())}]"
        assignments = ",".join(f"{option}={_text(value)}" for option, value in options.items())
        return f"{name}:{assignments}".rstrip(":")

    def _labels(self) -> tuple[str, ...]:
        """Its terms, if it is a Pauli feature map."""
        return ()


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
    """x / ‖x‖, after x is padded to a power of two with `pad_with`.

    Args:
        pad_with: A real or complex number.

    Example:
        >>> kf.encode([1, 1, 1], kf.Amplitude(pad_with=1))[0].real
        array([0.5, 0.5, 0.5, 0.5])
    """

    _name = "amplitude"
    pad_with: complex = 0


@dataclass(frozen=True)
class AngleEmbedding(Encoding):
    """⊗ R(x_k)|0>, with R = RX, RY or RZ: PennyLane's `AngleEmbedding`.

    Args:
        rotation: "X", "Y" or "Z".

    Example:
        >>> kf.encode([np.pi / 2], kf.AngleEmbedding("Y"))[0].real.round(3)
        array([0.707, 0.707])
    """

    _name = "pennylane-angle"
    rotation: str = "X"


@dataclass(frozen=True)
class BasisEmbedding(Encoding):
    """|x_0 x_1 ...>, for a row of bits: PennyLane's `BasisEmbedding`.

    Example:
        >>> kf.encode([1, 0], kf.BasisEmbedding())[0].real
        array([0., 0., 1., 0.])
    """

    _name = "pennylane-basis"


@dataclass(frozen=True)
class IQPEmbedding(Encoding):
    """(D H)^n_repeats |0>, with D = exp(-i (Σ x_k Z_k + Σ x_j x_k Z_j Z_k) / 2).

    This is PennyLane's `IQPEmbedding`.

    Args:
        n_repeats: The number of repetitions.
        pattern: The pairs (j, k). None means all.

    Example:
        >>> kf.encode([0.1, 0.2, 0.3], kf.IQPEmbedding(pattern=[(0, 2)]))
        <States: 1 x 3 qubits, complex128, on cpu, big-endian>
    """

    _name = "pennylane-iqp"
    n_repeats: int = 1
    pattern: Pairs | None = None

    def __str__(self) -> str:
        return super().__str__().replace("pattern=None", "pattern=full")


# Qiskit's first argument is the number of qubits, so these take none by position.
@dataclass(frozen=True, kw_only=True)
class ZFeatureMap(Encoding):
    """(D H)^reps |0>, with D = exp(i alpha Σ x_k b_k): Qiskit's `z_feature_map`.

    b_k is qubit k's bit, and H is a Hadamard on every qubit.

    Args:
        reps: The number of repetitions.
        alpha: The factor on every phase.
        data_map_func: As for `PauliFeatureMap`.

    Example:
        >>> kf.encode([np.pi / 4], kf.ZFeatureMap(reps=1))[0].imag.round(3)
        array([0.   , 0.707])
    """

    _name = "qiskit-z"
    reps: int = 2
    alpha: float = 2.0
    data_map_func: Callable[[Any], Any] | None = None

    def _labels(self) -> tuple[str, ...]:
        return ("Z",)


@dataclass(frozen=True, kw_only=True)
class ZZFeatureMap(Encoding):
    """(D H)^reps |0>, with D = exp(i alpha (Σ x_k b_k + Σ (π - x_j)(π - x_k)(b_j xor b_k))).

    This is Qiskit's `zz_feature_map`.

    Args:
        reps: The number of repetitions.
        entanglement: "full", "linear", "reverse_linear", "pairwise", "circular", "sca" or a list of
            pairs (j, k).
        alpha: The factor on every phase.
        data_map_func: As for `PauliFeatureMap`.

    Example:
        >>> kf.encode([0.1, 0.2, 0.3], kf.ZZFeatureMap(entanglement="linear"))
        <States: 1 x 3 qubits, complex128, on cpu, little-endian>
    """

    _name = "qiskit-zz"
    reps: int = 2
    entanglement: str | Pairs = "full"
    alpha: float = 2.0
    data_map_func: Callable[[Any], Any] | None = None

    def _labels(self) -> tuple[str, ...]:
        return ("Z", "ZZ")


@dataclass(frozen=True, kw_only=True)
class PauliFeatureMap(Encoding):
    """(Π exp(i alpha φ (1 - P) / 2) H)^reps |0>: Qiskit's `pauli_feature_map`.

    Args:
        paulis: The labels P, in turn. A label's last letter acts on the first qubit of a tuple.
        reps: The number of repetitions.
        entanglement: The tuples: "full", "linear", "reverse_linear", "pairwise", "circular", "sca",
            a list of tuples, or Qiskit's dictionary of such lists by their size.
        alpha: The factor on every phase.
        data_map_func: Gives φ for an array of a tuple's features, with arithmetic and NumPy's
            functions. It is called here, on expressions, once for each length of label. By
            default φ is x for one letter, and else the product of all (π - x).

    Example:
        >>> kf.encode([0.1, 0.2, 0.3], kf.PauliFeatureMap(paulis=["Z", "YY"]))
        <States: 1 x 3 qubits, complex128, on cpu, little-endian>
    """

    _name = "qiskit-pauli"
    paulis: Iterable[str] = ("Z", "ZZ")
    reps: int = 2
    entanglement: str | Pairs | Mapping[int, Pairs] = "full"
    alpha: float = 2.0
    data_map_func: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        labels = tuple(self.paulis)
        if isinstance(self.paulis, str) or not all(
            isinstance(label, str) and label.isalpha() for label in labels
        ):
            raise TypeError(f"paulis is a list of labels such as ['Z', 'YY'], not {self.paulis!r}")
        if isinstance(self.entanglement, Mapping):
            by_size = {size: list(map(tuple, of)) for size, of in self.entanglement.items()}
            if any(len(qubits) != size for size, of in by_size.items() for qubits in of):
                raise ValueError("each key of entanglement is the size of its tuples")
            # In Qiskit, a label whose size has no tuples acts nowhere.
            labels = tuple(label for label in labels if by_size.get(len(label)))
            sizes = sorted(set(map(len, labels)))
            object.__setattr__(self, "entanglement", [t for size in sizes for t in by_size[size]])
        object.__setattr__(self, "paulis", labels)
        super().__post_init__()

    def _labels(self) -> tuple[str, ...]:
        return tuple(self.paulis)
