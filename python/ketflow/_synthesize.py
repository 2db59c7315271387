"""From rows to circuits for hardware."""

from typing import Any, Unpack

from ketflow import _native
from ketflow._circuit import Circuit
from ketflow._options import DEFAULTS
from ketflow._readout import _call, _Keywords


def synthesize(
    data: Any,
    encoding: Any = DEFAULTS["encoding"],
    *,
    fidelity: float = 1.0,
    progress: bool | None = None,
    **keywords: Unpack[_Keywords],
) -> list[Circuit]:
    """For each row x, a circuit U with |<ψ(x)|U|0...0>|² ≥ `fidelity`, and as few CNOTs as found.

    A circuit has only one-qubit gates and `cx`, and no ancillas, features or weights. At a fidelity
    of 1 it makes `encode`'s state, global phase included. Rows are worked on in parallel,
    and Ctrl-C stops them.

    Args:
        data: As for `encode`. A sparse row is never made dense. `States` keep their own order.
        encoding: As for `encode`. A gate-based one gives its own gates, at any width.
        fidelity: Below 1, an amplitude state is approximated. Each circuit's `.fidelity` is the
            value that it reaches.
        progress: Show it on stderr. By default, only long runs do, and only on a terminal.
        **keywords: Those of `encode`, except `out`. "amplitude" and "basis" need `order`:
            "little" for Qiskit, or "big" for PennyLane. If rows are skipped, each circuit's `.row`
            says which it is. `dtype` and `device` change no circuit.

    Raises:
        RowError: A row has no state.
        ValueError: `fidelity` is outside (0, 1], or a row could need more gates than the limit.
            No circuit has been made.

    Example:
        >>> (bell,) = kf.synthesize([1, 0, 0, 1], order="little")
        >>> bell.cx_count, bell.fidelity
        (1, 1.0)
    """
    is_default = isinstance(encoding, str) and encoding == DEFAULTS["encoding"]
    source, options, reading, _ = _call(data, None if is_default else encoding, None, keywords)
    made = _native.synthesize(source, options, fidelity, reading, progress)
    wires = encoding._wires if isinstance(encoding, Circuit) else None
    return [Circuit._of_row(each, wires) for each in made]
