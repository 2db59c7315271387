"""Exact identities, global phase included, for what a `Circuit` has no gate of its own for."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ketflow._arrays import NDArray
from ketflow._native import Expression
from ketflow._steps import MAX_MATRIX_QUBITS, Gate, pauli_rotation, refusal

Term = tuple[str, Sequence[int], Any]
"""Pauli letters, their qubits and a real coefficient."""

_MATRICES = {
    "i": np.eye(2),
    "x": np.array([[0, 1], [1, 0]]),
    "y": np.array([[0, -1j], [1j, 0]]),
    "z": np.diag([1, -1]),
    "h": np.array([[1, 1], [1, -1]]) * math.sqrt(0.5),
    "sx": np.array([[1 + 1j, 1 - 1j], [1 - 1j, 1 + 1j]]) / 2,
    "sxdg": np.array([[1 - 1j, 1 + 1j], [1 + 1j, 1 - 1j]]) / 2,
}
_PHASES = {"s": math.pi / 2, "sdg": -math.pi / 2, "t": math.pi / 4, "tdg": -math.pi / 4}
_INVERSES = {"s": "sdg", "sdg": "s", "t": "tdg", "tdg": "t", "sx": "sxdg", "sxdg": "sx"}
_WITH_ONE_CONTROL = {"x", "y", "z", "h", "p", "rx", "ry", "rz", "swap"}


def inverse(gate: Gate) -> Gate:
    name, arguments, qubits = gate
    if name == "unitary":
        arguments = [arguments[0].conj().T, arguments[1]]
    elif name in ("r", "pauli_rotation"):
        arguments = [-arguments[0], arguments[1]]
    elif name in ("u", "cu"):
        theta, phi, lam, *gamma = arguments
        arguments = [-angle for angle in (theta, lam, phi, *gamma)]
    else:
        arguments = [-angle for angle in arguments]
    return _INVERSES.get(name, name), arguments, qubits


def controlled(gate: Gate, controls: Sequence[int]) -> Iterator[Gate]:
    """The gate where all controls are 1. The number of gates is linear in that of the controls."""
    name, arguments, qubits = gate
    if not controls:
        yield gate
    elif name == "unitary":
        yield name, arguments, [*controls, *qubits]
    elif name in _WITH_ONE_CONTROL and len(controls) == 1:
        yield f"c{name}", arguments, [*controls, *qubits]
    elif name in ("x", "cx", "ccx", "mcx"):
        yield "mcx", [], [*controls, *qubits]
    elif name in _MATRICES:
        yield "unitary", [_MATRICES[name], name], [*controls, *qubits]
    elif name in _PHASES:
        yield from _controlled_phase(_PHASES[name], [*controls, *qubits])
    elif name in ("p", "global_phase"):
        yield from _controlled_phase(arguments[0], [*controls, *qubits])
    elif name == "swap":
        yield "cx", [], qubits[::-1]
        yield "mcx", [], [*controls, *qubits]
        yield "cx", [], qubits[::-1]
    elif name in ("u", "r"):
        before, axis = (arguments[2], "ry") if name == "u" else (-arguments[1], "rx")
        for part, angle in [("p", before), (axis, arguments[0]), ("p", arguments[1])]:
            yield from controlled((part, [angle], qubits), controls)
    elif name == "cu":
        yield from controlled(("u", arguments[:3], qubits[1:]), [*controls, qubits[0]])
        yield from _controlled_phase(arguments[3], [*controls, qubits[0]])
    elif name.startswith("c"):
        yield from controlled((name[1:], arguments, qubits[1:]), [*controls, qubits[0]])
    else:
        letters = arguments[1] if name == "pauli_rotation" else name[1:].upper()
        yield from _controlled_rotation(arguments[0], letters, qubits, controls)


def _controlled_rotation(
    angle: Any, letters: str, qubits: Sequence[int], controls: Sequence[int]
) -> Iterator[Gate]:
    """Two halves, which cancel unless the controls turn the second one round."""
    yield pauli_rotation(angle / 2, letters, qubits)
    if len(controls) == 1:
        yield pauli_rotation(angle / -2, f"Z{letters}", [*controls, *qubits])
        return
    flip = ("z" if letters[0] == "X" else "x"), (), qubits[:1]
    yield from controlled(flip, controls)
    yield pauli_rotation(angle / -2, letters, qubits)
    yield from controlled(flip, controls)


def _controlled_phase(angle: Any, qubits: Sequence[int]) -> Iterator[Gate]:
    """exp(i angle) where all the qubits are 1."""
    if len(qubits) > 2 and isinstance(angle, float):
        yield "unitary", [np.diag([1, np.exp(1j * angle)]), "p"], qubits
        return
    while len(qubits) > 2:
        yield from _controlled_rotation(angle, "Z", qubits[-1:], qubits[:-1])
        angle = angle / 2
        qubits = qubits[:-1]
    yield ("cp" if len(qubits) == 2 else "p"), [angle], qubits


def evolution(name: str, terms: Sequence[Term], time: Any) -> list[Gate]:
    """exp(-i time H) for a sum H of Pauli strings, with no product formula."""
    if commute(terms):
        return [pauli_rotation(time * (2 * size), letters, on) for letters, on, size in terms]
    qubits = sorted({qubit for _, on, _ in terms for qubit in on})
    if len(qubits) > MAX_MATRIX_QUBITS or any(isinstance(term[2], Expression) for term in terms):
        raise refusal(
            name,
            "its terms do not commute, which is exact only with constant coefficients and on up "
            f"to {MAX_MATRIX_QUBITS} qubits; if a product formula is meant, write it as gates",
        )
    matrix = np.zeros((2 ** len(qubits),) * 2, complex)
    for letters, on, size in terms:
        letter_on = dict(zip(on, letters.lower(), strict=True))
        factors = [_MATRICES[letter_on.get(qubit, "i")] for qubit in reversed(qubits)]
        matrix += size * functools.reduce(np.kron, factors)
    return matrix_evolution(name, matrix, time, qubits)


def matrix_evolution(name: str, matrix: NDArray, time: Any, qubits: Sequence[int]) -> list[Gate]:
    """exp(-i time H) for a Hermitian matrix, in its eigenbasis."""
    if not np.allclose(matrix, matrix.conj().T, rtol=0, atol=1e-12 * abs(matrix).max()):
        raise refusal(name, "it is not unitary")
    values, vectors = np.linalg.eigh(matrix)
    if isinstance(time, float):
        whole = vectors * np.exp(-1j * time * values) @ vectors.conj().T
        return [("unitary", [whole, name], qubits)]
    gates: list[Gate] = [("unitary", [vectors.conj().T, name], qubits)]
    for mask, size in enumerate(walsh(values)):
        letters = "".join("IZ"[mask >> bit & 1] for bit in range(len(qubits)))
        gates.append(pauli_rotation(time * float(2 * size), letters, qubits))
    return [*gates, ("unitary", [vectors, name], qubits)]


def commute(terms: Sequence[Term]) -> bool:
    factors = {factor for letters, on, _ in terms for factor in zip(on, letters, strict=True)}
    if len(factors) == len({qubit for qubit, _ in factors}):
        return True

    def mask(term: Term, among: str) -> int:
        return sum(1 << qubit for letter, qubit in zip(*term[:2], strict=True) if letter in among)

    masks = {(mask(term, "XY"), mask(term, "YZ")) for term in terms}
    return not any(
        (x & other_z ^ z & other_x).bit_count() % 2
        for (x, z), (other_x, other_z) in itertools.combinations(masks, 2)
    )


def walsh(values: NDArray) -> NDArray:
    """The c with values[j] = Σ_k c[k] (-1)^(the number of bits that j and k share)."""
    rows = values.reshape(1, -1)
    while rows.shape[1] > 1:
        even, odd = rows[:, 0::2], rows[:, 1::2]
        rows = np.concatenate([even + odd, even - odd])
    return rows[:, 0] / len(values)


def constant_state(name: str, amplitudes: NDArray, qubits: Sequence[int]) -> Gate:
    """A gate that takes |0...0> to these amplitudes."""
    matrix = np.linalg.qr(amplitudes[:, None], mode="complete").Q
    matrix[:, 0] = amplitudes
    return "unitary", [matrix, name], qubits


def real_state(amplitudes: NDArray, qubits: Sequence[int]) -> list[Gate]:
    """Gates that take |0...0> to these real expressions, normalised.

    Each qubit, from the highest, turns by an angle that depends on the bits above it.
    """
    # Numbers among them become expressions too, since NumPy asks each object for its `sqrt`.
    values = np.array([Expression.apply("*", value, 1.0) for value in amplitudes])
    total = values * values
    while len(total) > 1:
        total = total[0::2] + total[1::2]
    values = values / np.sqrt(total)
    gates: list[Gate] = []
    for bit, qubit in enumerate(qubits):
        cos, sin = values[0::2], values[1::2]
        values = np.sqrt(cos * cos + sin * sin)
        angles = 2 * _arctan2(sin, cos, values)
        gates = multiplexed_rotation("Y", angles, qubits[bit + 1 :], qubit) + gates
    return gates


def multiplexed_rotation(
    axis: str, angles: NDArray, controls: Sequence[int], target: int
) -> list[Gate]:
    """A turn by `angles[k]` where the controls, from the lowest bit on, spell k."""
    flip = "cz" if axis == "X" else "cx"
    parts = walsh(angles)
    gray = [at ^ at >> 1 for at in range(len(angles))]
    gates = []
    for code, following in zip(gray, [*gray[1:], 0], strict=True):
        gates.append(pauli_rotation(parts[code], axis, [target]))
        if code != following:
            gates.append((flip, [], [controls[(code ^ following).bit_length() - 1], target]))
    return gates


def _arctan2(sin: NDArray, cos: NDArray, radius: NDArray) -> Any:
    """The angle of points in the unit disc, with no branch and no division by zero."""
    sign = np.tanh(cos * 1e150 + 100)
    mirrored = 2 * np.arctan(sin / (radius + sign * cos + 1e-150))
    return sign * mirrored + (1 - sign) * (math.pi / 2)
