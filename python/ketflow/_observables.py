"""Observables of any framework, as the exact text that Rust reads."""

import cmath
import numbers
import re
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

import numpy as np

from ketflow._arrays import NDArray, is_torch

# A coefficient, and the letter on each qubit.
Term = tuple[complex, Mapping[Any, str]]

_MOST_TERMS = 4**10
_PAULI_LETTERS = re.compile("[XYZ]+")
# Imaginary parts up to this share of the largest coefficient are rounding.
_HERMITIAN_TOLERANCE = 1e-10
# Times the flattened 2 x 2 matrix M, this gives tr(P M) / 2 for P = I, X, Y and Z.
_TRACES = np.array([[1, 0, 0, 1], [0, 1, 1, 0], [0, 1j, -1j, 0], [1, 0, 0, -1]]) / 2


def observable_texts(observables: Any, encoding: Any = None) -> tuple[str, ...] | None:
    """One observable or a list of them, each as text such as "0.5 X0 Y3 - Z1". None stays None.

    PennyLane's wires are those that `encoding` was imported with, or else the qubits' numbers.
    """
    if observables is None:
        return None
    if type(observables) not in (list, tuple):
        observables = _listed(observables)
    wires = getattr(encoding, "_wires", None)
    texts = []
    for number, observable in enumerate(observables):
        try:
            texts.append(
                observable if isinstance(observable, str) else text_of(_terms(observable, wires))
            )
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"observable {number} ({type(observable).__name__}): {error}") from None
    return tuple(texts)


def _listed(observables: Any) -> Any:
    if _is_one(observables):
        return [observables]
    if isinstance(observables, Set | Mapping):
        raise TypeError("observables are a list, since the results have an order")
    return observables


def _is_a(value: object, package: str, *names: str) -> bool:
    return any(
        kind.__name__ in names and kind.__module__.startswith(package)
        for kind in type(value).__mro__
    )


def _is_one(value: object) -> bool:
    """The frameworks' sums can be iterated over too."""
    return (
        isinstance(value, str)
        or not isinstance(value, Iterable)
        or _is_a(value, "qiskit", "SparsePauliOp", "Pauli", "SparseObservable")
        or _is_a(value, "pennylane", "Operator", "PauliWord", "PauliSentence")
    )


def _terms(observable: Any, wires: tuple[Any, ...] | None) -> Iterable[Term]:
    if _is_a(observable, "qiskit", "SparsePauliOp", "Pauli", "SparseObservable"):
        return qiskit_terms(observable)
    if _is_a(observable, "pennylane", "Operator", "PauliWord", "PauliSentence"):
        terms = _pennylane_terms(observable)
        return terms if wires is None else _on_qubits(terms, wires)
    raise TypeError(
        'an observable is text such as "0.5 X0 Y3 - Z1", a Qiskit SparsePauliOp or Pauli, or a '
        "PennyLane operator"
    )


def _on_qubits(terms: Iterable[Term], wires: tuple[Any, ...]) -> Iterator[Term]:
    qubits = {wire: qubit for qubit, wire in enumerate(wires)}
    for coefficient, letters in terms:
        if missing := [wire for wire in letters if wire not in qubits]:
            raise ValueError(f"it is on the wire {missing[0]!r}, and the circuit has {list(wires)}")
        yield coefficient, {qubits[wire]: letter for wire, letter in letters.items()}


def qiskit_terms(observable: Any) -> Iterator[Term]:
    from qiskit.quantum_info import SparseObservable, SparsePauliOp

    if isinstance(observable, SparseObservable):
        # Each projector doubles the strings of its term.
        words = (letters for letters, _, _ in observable.to_sparse_list())
        _limit_terms(sum(2 ** len(_PAULI_LETTERS.sub("", letters)) for letters in words))
        paulis = observable.as_paulis()
    else:
        paulis = SparsePauliOp(observable)
    for letters, qubits, coefficient in paulis.to_sparse_list():
        yield complex(coefficient), dict(zip(qubits, letters, strict=True))


def _pennylane_terms(operator: Any) -> Iterator[Term]:
    import pennylane as qml

    for value in getattr(operator, "data", ()):
        _refuse_gradient(value)
    if getattr(operator, "batch_size", None) is not None:
        raise ValueError("it is a batch of operators; give them as a list")
    if operator.pauli_rep is not None:
        for word, coefficient in operator.pauli_rep.items():
            _refuse_gradient(coefficient)
            yield complex(coefficient), word
    elif isinstance(operator, qml.ops.Sum):
        for operand in operator.operands:
            yield from _pennylane_terms(operand)
    elif isinstance(operator, qml.ops.SProd):
        for coefficient, letters in _pennylane_terms(operator.base):
            yield complex(operator.scalar) * coefficient, letters
    elif isinstance(operator, qml.ops.Prod) and not operator.has_overlapping_wires:
        yield from _product(map(_pennylane_terms, operator.operands))
    elif _is_a(operator, "pennylane", "BasisStateProjector"):
        bits = zip(operator.wires, map(int, operator.data[0]), strict=True)
        yield from _product([(0.5, {}), (0.5 - bit, {wire: "Z"})] for wire, bit in bits)
    else:
        wires = list(operator.wires)
        _limit_terms(4 ** len(wires))
        yield from _matrix_terms(np.asarray(qml.matrix(operator, wires), complex), wires)


def _refuse_gradient(value: Any) -> None:
    if is_torch(value) and value.requires_grad:
        raise ValueError(
            "it holds a tensor that requires gradients, which would be cut off; measure its terms "
            "and weight the results, or detach the tensor"
        )


def _limit_terms(count: int) -> None:
    if count > _MOST_TERMS:
        raise ValueError(
            f"it would take more than the limit of {_MOST_TERMS} Pauli strings; use "
            "`probabilities` for basis states, or `kernel` for other states"
        )


def _product(factors: Iterable[Iterable[Term]]) -> list[Term]:
    """The product of sums that share no qubit."""
    sums = [list(factor) for factor in factors]
    count = 1
    for terms in sums:
        count *= len(terms)
        _limit_terms(count)
    product: list[Term] = [(1, {})]
    for terms in sums:
        product = [(a * b, {**left, **right}) for a, left in product for b, right in terms]
    return product


def _matrix_terms(matrix: NDArray, wires: list[Any]) -> Iterator[Term]:
    """The first wire is the highest bit of the matrix's index."""
    count = len(wires)
    paired = [axis for wire in range(count) for axis in (wire, count + wire)]
    coefficients = matrix.reshape([2] * 2 * count).transpose(paired).reshape([4] * count)
    for _ in wires:
        coefficients = np.tensordot(coefficients, _TRACES, (0, 1))
    for index in np.argwhere(coefficients):
        letters = {wire: "IXYZ"[at] for wire, at in zip(wires, index, strict=True) if at}
        yield complex(coefficients[tuple(index)]), letters


def text_of(terms: Iterable[Term]) -> str:
    sums: dict[str, complex] = {}
    for coefficient, letters in terms:
        for wire in letters:
            # Asking `numbers` takes longer than all the rest.
            if not (type(wire) is int or isinstance(wire, numbers.Integral)) or int(wire) < 0:
                raise ValueError(f"the wire {wire!r} is no qubit's number; number the wires from 0")
        paulis = " ".join([f"{letters[wire]}{wire:d}" for wire in sorted(letters)])
        sums[paulis] = sums.get(paulis, 0) + coefficient
    largest = max(map(abs, sums.values()), default=0)
    for paulis, coefficient in sums.items():
        if not cmath.isfinite(coefficient):
            raise _refusal("finite", paulis, coefficient)
        if abs(coefficient.imag) > _HERMITIAN_TOLERANCE * largest:
            raise _refusal("Hermitian", paulis, coefficient)
    return " ".join(f"{sums[paulis].real:+} {paulis}".rstrip() for paulis in sums) or "0"


def _refusal(quality: str, paulis: str, coefficient: complex) -> ValueError:
    name = paulis or "the identity"
    return ValueError(f"it is not {quality}, since {name} has the coefficient {coefficient}")
