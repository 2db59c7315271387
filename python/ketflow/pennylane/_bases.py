"""The bases that a tape is measured in, and their shots."""

import math
from typing import Any

import numpy as np

from ketflow._arrays import NDArray
from ketflow._readout import sample
from ketflow.pennylane import _autograd
from ketflow.pennylane._tape import Split, refusal
from ketflow.pennylane._task import Settings, arguments, task_of

_NORM_TOLERANCE = 1e-6
# The gate that turns a Pauli matrix into Z, and its angle.
_TURNS = {"X": ("ry", -math.pi / 2), "Y": ("rx", math.pi / 2)}
# The Pauli matrices by the names of their diagonalizing gates.
_LETTERS = {("Hadamard",): "X", ("PauliZ", "S", "Hadamard"): "Y"}

Turns = dict[Any, Any]
"""For each measured wire, a Pauli matrix's letter, or else the content of its gates."""


class Basis:
    """How each wire is measured, and the shots, which several measurements may share.

    Attributes:
        gates: Those before the shots, for the wires that have no letter.
        outcomes: One for each shot, after the batch if there is one.
        bits: Each wire's position in an outcome.
    """

    def __init__(self) -> None:
        self.turns: Turns = {}
        self.gates: list[Any] = []
        self.outcomes: NDArray = np.empty(0)
        self.bits: dict[Any, int] = {}

    def join(self, turns: Turns, gates: list[Any]) -> bool:
        """Adds a measurement, unless it turns a wire otherwise than an earlier one."""
        for wire, turn in turns.items():
            if self.turns.get(wire, turn) != turn:
                return False
        self.gates += [gate for gate in gates if gate.wires[0] not in self.turns]
        self.turns |= turns
        return True


def basis_for(turns: Turns, gates: list[Any], bases: list[Basis]) -> Basis:
    """The first that takes the measurement, or a new one."""
    for basis in bases:
        if basis.join(turns, gates):
            return basis
    bases.append(Basis())
    bases[-1].join(turns, gates)
    return bases[-1]


def turns_of(measurement: Any, wires: list[Any]) -> tuple[Turns, list[Any]]:
    """With the gates that they need."""
    observable = measurement.obs
    turns: Turns = dict.fromkeys(measurement.wires or wires, "Z")
    if observable is None:
        return turns, []
    if not observable.has_diagonalizing_gates:
        raise refusal(f"{observable.name} with shots", "it has no diagonalizing gates")
    gates = observable.diagonalizing_gates()
    contents: dict[Any, list[Any]] = {}
    for gate in gates:
        content = gate.name, gate.wires, [np.asarray(value).tolist() for value in gate.data]
        for wire in gate.wires:
            contents.setdefault(wire, []).append(content)
    for wire, own in contents.items():
        turns[wire] = _LETTERS.get(tuple(name for name, _, _ in own), own)
    return turns, [gate for gate in gates if turns[gate.wires[0]] not in _LETTERS.values()]


def draw(
    operations: list[Any],
    wires: list[Any],
    bases: list[Basis],
    shots: int,
    settings: Settings,
    rng: np.random.Generator,
) -> None:
    """Gives each basis its outcomes. Those without gates are rows of one call."""
    plain = [basis for basis in bases if not basis.gates]
    groups = [[basis] for basis in bases if basis.gates]
    for group in [plain, *groups] if plain else groups:
        split = Split(operations + group[0].gates, wires)
        measured = [wire for wire in wires if any(wire in basis.turns for basis in group)]
        outcomes = _outcomes(split, group, measured, shots, settings, int(rng.integers(2**63)))
        bits = {wire: bit for bit, wire in enumerate(reversed(measured))}
        for basis, own in zip(group, outcomes, strict=True):
            basis.outcomes = own[0] if split.rows is None else own
            basis.bits = bits


def _outcomes(
    split: Split, bases: list[Basis], measured: list[Any], shots: int, settings: Settings, seed: int
) -> NDArray:
    """Bases x rows x shots."""
    if split.selected:
        raise refusal("postselection with shots", "measure the wire, and filter the samples")
    if split.amplitudes is not None:
        norms = np.linalg.norm(split.amplitudes, axis=1)
        if not np.allclose(norms, 1, rtol=0, atol=_NORM_TOLERANCE):
            raise ValueError("the prepared state's norm is not 1; pass normalize=True")
    x, weights = arguments(_autograd, split)
    rows = len(x)
    gates, angles = _turning_gates(bases, measured, split.places)
    if gates:
        has_features = split.features or split.amplitudes is not None
        x = np.tile(x if has_features else x[:, :0], (len(bases), 1))
        x = np.hstack([x, np.repeat(angles, rows, axis=0)])
    structure = split.structure._replace(nodes=(*split.structure.nodes, *gates))
    task = task_of(structure, ("state", None), settings, (x.shape[1], len(weights)), False)
    outcomes = sample(
        x,
        task.job.encoding,
        shots=shots,
        seed=seed,
        on=[split.places[wire] for wire in measured],
        weights=weights,
        dtype=settings.precision,
        device=settings.gpu,
    )
    return outcomes.reshape(len(bases), rows, shots)


def _turning_gates(
    bases: list[Basis], measured: list[Any], places: dict[Any, int]
) -> tuple[list[Any], NDArray]:
    """The nodes of the gates that some basis needs, and their angles as bases x gates."""
    gates, angles = [], []
    for wire in measured:
        turns = [basis.turns.get(wire) for basis in bases]
        for letter, (name, angle) in _TURNS.items():
            if letter in turns:
                gates.append(("gate", name, (places[wire],), (True,)))
                angles.append([angle if turn == letter else 0.0 for turn in turns])
    return gates, np.transpose(angles)
