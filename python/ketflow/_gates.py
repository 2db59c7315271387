"""The gates of a circuit, with Qiskit's names, order of arguments and phases."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ketflow import _native
from ketflow._arrays import capsule_to_read

Angle = float | _native.Expression


class Gates:
    """The methods that add a gate to a `Circuit`."""

    _native: _native.Circuit

    def _add(self, gate: str, angles: Sequence[Angle], qubits: Sequence[int]) -> None:
        try:
            self._native.add(gate, angles, qubits)
        except OverflowError:
            raise ValueError(f"{gate} takes qubits' numbers from 0, not {list(qubits)}") from None

    def h(self, qubit: int) -> None:
        """The Hadamard gate."""
        self._add("h", [], [qubit])

    def x(self, qubit: int) -> None:
        """Pauli X."""
        self._add("x", [], [qubit])

    def y(self, qubit: int) -> None:
        """Pauli Y."""
        self._add("y", [], [qubit])

    def z(self, qubit: int) -> None:
        """Pauli Z."""
        self._add("z", [], [qubit])

    def s(self, qubit: int) -> None:
        """diag(1, i)."""
        self._add("s", [], [qubit])

    def sdg(self, qubit: int) -> None:
        """diag(1, -i)."""
        self._add("sdg", [], [qubit])

    def t(self, qubit: int) -> None:
        """diag(1, exp(iπ/4))."""
        self._add("t", [], [qubit])

    def tdg(self, qubit: int) -> None:
        """diag(1, exp(-iπ/4))."""
        self._add("tdg", [], [qubit])

    def sx(self, qubit: int) -> None:
        """The square root of X."""
        self._add("sx", [], [qubit])

    def sxdg(self, qubit: int) -> None:
        """The inverse of `sx`."""
        self._add("sxdg", [], [qubit])

    def rx(self, theta: Angle, qubit: int) -> None:
        """exp(-i theta X / 2)."""
        self._add("rx", [theta], [qubit])

    def ry(self, theta: Angle, qubit: int) -> None:
        """exp(-i theta Y / 2)."""
        self._add("ry", [theta], [qubit])

    def rz(self, theta: Angle, qubit: int) -> None:
        """exp(-i theta Z / 2)."""
        self._add("rz", [theta], [qubit])

    def p(self, theta: Angle, qubit: int) -> None:
        """diag(1, exp(i theta))."""
        self._add("p", [theta], [qubit])

    def r(self, theta: Angle, phi: Angle, qubit: int) -> None:
        """exp(-i theta (X cos phi + Y sin phi) / 2)."""
        self._add("r", [theta, phi], [qubit])

    def u(self, theta: Angle, phi: Angle, lam: Angle, qubit: int) -> None:
        """`p(lam)`, then `ry(theta)`, then `p(phi)`."""
        self._add("u", [theta, phi, lam], [qubit])

    def cx(self, control: int, target: int) -> None:
        """A controlled `x`."""
        self._add("cx", [], [control, target])

    def cy(self, control: int, target: int) -> None:
        """A controlled `y`."""
        self._add("cy", [], [control, target])

    def cz(self, control: int, target: int) -> None:
        """A controlled `z`."""
        self._add("cz", [], [control, target])

    def ch(self, control: int, target: int) -> None:
        """A controlled `h`."""
        self._add("ch", [], [control, target])

    def cp(self, theta: Angle, control: int, target: int) -> None:
        """A controlled `p`."""
        self._add("cp", [theta], [control, target])

    def crx(self, theta: Angle, control: int, target: int) -> None:
        """A controlled `rx`."""
        self._add("crx", [theta], [control, target])

    def cry(self, theta: Angle, control: int, target: int) -> None:
        """A controlled `ry`."""
        self._add("cry", [theta], [control, target])

    def crz(self, theta: Angle, control: int, target: int) -> None:
        """A controlled `rz`."""
        self._add("crz", [theta], [control, target])

    def cu(
        self, theta: Angle, phi: Angle, lam: Angle, gamma: Angle, control: int, target: int
    ) -> None:
        """A controlled `u`, times exp(i gamma)."""
        self._add("cu", [theta, phi, lam, gamma], [control, target])

    def swap(self, first: int, second: int) -> None:
        """Exchange two qubits."""
        self._add("swap", [], [first, second])

    def rxx(self, theta: Angle, first: int, second: int) -> None:
        """exp(-i theta X X / 2)."""
        self._add("rxx", [theta], [first, second])

    def ryy(self, theta: Angle, first: int, second: int) -> None:
        """exp(-i theta Y Y / 2)."""
        self._add("ryy", [theta], [first, second])

    def rzz(self, theta: Angle, first: int, second: int) -> None:
        """exp(-i theta Z Z / 2)."""
        self._add("rzz", [theta], [first, second])

    def rzx(self, theta: Angle, first: int, second: int) -> None:
        """exp(-i theta Z X / 2)."""
        self._add("rzx", [theta], [first, second])

    def ccx(self, control: int, other_control: int, target: int) -> None:
        """The Toffoli gate."""
        self._add("ccx", [], [control, other_control, target])

    def cswap(self, control: int, first: int, second: int) -> None:
        """A controlled `swap`."""
        self._add("cswap", [], [control, first, second])

    def global_phase(self, angle: Angle) -> None:
        """Multiply the state by exp(i angle)."""
        self._add("global_phase", [angle], [])

    def mcx(self, controls: Iterable[int], target: int) -> None:
        """X on the target where all controls are 1."""
        self._add("mcx", [], [*controls, target])

    def pauli_rotation(self, angle: Angle, paulis: str) -> None:
        """exp(-i angle P / 2), for a Pauli string such as "X0 Y2"."""
        self._native.add_pauli_rotation(angle, paulis)

    def unitary(
        self, matrix: Any, qubits: Iterable[int] | int, controls: Iterable[int] = ()
    ) -> None:
        """A constant matrix on up to 10 qubits, where all controls are 1.

        As in Qiskit, the first of `qubits` is the lowest bit of the matrix's index.
        """
        if len(shape := np.shape(matrix)) != 2 or shape[0] != shape[1]:
            raise ValueError(f"unitary takes a square matrix, not one of the shape {shape}")
        targets = list(qubits) if isinstance(qubits, Iterable) else [qubits]
        self._native.add_unitary(capsule_to_read(matrix), targets, list(controls))
