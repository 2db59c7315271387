"""Encoding arrays in memory: against the peers, and against filling the same output."""

from functools import partial
from typing import Any

import headlines
import numpy as np
from timing import best_time, ms, row, table, times, verdict

import ketflow as kf
from ketflow import _native

SHAPES = [(64, 16), (4096, 10), (100_000, 4)]
ENCODINGS = ["amplitude", "angle", "iqp", "pennylane-iqp:n_repeats=2", "qiskit-zz"]
MOST_SIMULATED_ROWS = 512


def random_rows(encoding: str, rows: int, qubits: int, dtype: str = "complex64") -> Any:
    width = {"amplitude": 2**qubits, "iqp": qubits * (qubits + 1) // 2}.get(encoding, qubits)
    values = np.random.default_rng(0).uniform(-np.pi, np.pi, (rows, width))
    return values.astype(np.float32 if dtype == "complex64" else np.float64)


def floor_time(rows: int, qubits: int, dtype: str) -> float:
    return best_time(partial(_native.fill, kf.estimate_memory(rows, qubits, dtype)))


def fastest_peer(peers: Any, x: Any, qubits: int, states: Any) -> tuple[float, str]:
    results = []
    for peer in peers:
        count = min(len(x), MOST_SIMULATED_ROWS) if peer.row_by_row else len(x)
        job = peer.prepare(x[:count], qubits)
        # The peers work out their phases in float32.
        error = np.linalg.norm(np.asarray(job()) - states[:count], axis=1).max()
        if not error < 1e-3:
            raise AssertionError(f"{peer.name} differs from ketflow by {error}")
        results.append((best_time(job) * len(x) / count, peer.name))
    return min(results)


def against_peers() -> None:
    import peers

    races = [
        ("amplitude", peers.NUMPY_AMPLITUDE, "NumPy", 4),
        ("amplitude", peers.AMPLITUDE, "JAX, torch or PennyLane", 1.2),
        ("angle", peers.ANGLE, "NumPy, torch or PennyLane", 8),
        ("iqp", peers.IQP, "Mahout's torch code", 50),
        ("pennylane-iqp:n_repeats=2", peers.PENNYLANE_IQP, "PennyLane", 500),
        ("qiskit-zz", peers.QISKIT_ZZ, "Qiskit Aer", 500),
    ]
    columns = ["ketflow, ms", "Over the floor", "Fastest peer", "Peer, ms", "Ratio", "Target"]
    table("Against the peers, complex64", "Encoding", "Rows x qubits", *columns)
    for encoding, rivals, family, target in races:
        for rows, qubits in SHAPES:
            x = random_rows(encoding, rows, qubits)
            job = partial(kf.encode, x, encoding, dtype="complex64")
            before = best_time(job)
            theirs, name = fastest_peer(rivals, x, qubits, job().numpy())
            ours, floor = min(before, best_time(job)), floor_time(rows, qubits, "complex64")
            goal = 8 if (encoding, qubits) == ("iqp", 4) else target
            ratio = theirs / ours
            headlines.note(f"{encoding.split(':')[0]} states", family, ratio)
            cells = [ms(ours), times(ours / floor), name, ms(theirs), times(ratio)]
            row([encoding, f"{rows:,} x {qubits}", *cells, verdict(ratio, goal)])
