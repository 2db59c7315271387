"""Each kind of start over 1 to 26 qubits, two precisions and three batch sizes, over the floor."""

import subprocess
import sys
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from encodings_race import random_rows
from timing import ms, row, table, times

import ketflow as kf
from ketflow import _native

# An encoding for each kind of start, and its target from 4 qubits up.
TARGETS = {"amplitude": 2.5, "basis": 2.5, "angle": 2.5, "qiskit-zz": 6}
DTYPES = ["complex64", "complex128"]
# The bytes of the result. The second fits this processor's cache with its input, and the third not.
BATCHES = {"one row": 0, "8 MiB": 8 << 20, "256 MiB": 256 << 20}
LEAST_JUDGED_QUBITS = 4


@dataclass(frozen=True)
class Point:
    encoding: str
    dtype: str
    batch: str
    qubits: int
    ratio: float


def shortest(*jobs: Callable[[], object]) -> list[float]:
    """Each job's best time. They take turns, so that a busy moment hits them alike."""
    calls = [min(200, 2 + int(0.004 / timeit.timeit(job, number=1))) for job in jobs]
    rounds = [
        [min(timeit.repeat(job, number=1, repeat=n)) for job, n in zip(jobs, calls, strict=True)]
        for _ in range(2)
    ]
    return [min(times) for times in zip(*rounds, strict=True)]


def measure(encoding: str, dtype: str, qubits: int) -> list[Point]:
    state_bytes = kf.estimate_memory(1, qubits, dtype)
    counts = {batch: max(size // state_bytes, int(size == 0)) for batch, size in BATCHES.items()}
    most, points = max(counts.values()), []
    if encoding == "basis":
        x = np.random.default_rng(0).integers(2**qubits, size=most)
    else:
        x = random_rows(encoding, most, qubits, dtype)
    for batch, rows in counts.items():
        if rows > 0:
            job = partial(kf.encode, x[:rows], encoding, qubits=qubits, dtype=dtype)
            ours, floor = shortest(job, partial(_native.fill, rows * state_bytes))
            points.append(Point(encoding, dtype, batch, qubits, ours / floor))
    return points


def plot(points: list[Point], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 5.2), layout="constrained")
    grid = figure.subplots(len(DTYPES), len(TARGETS), sharex=True, sharey=True)
    for dtype, line in zip(DTYPES, grid, strict=True):
        for encoding, axes in zip(TARGETS, line, strict=True):
            for batch in BATCHES:
                own = [
                    p for p in points if (p.encoding, p.dtype, p.batch) == (encoding, dtype, batch)
                ]
                axes.plot([p.qubits for p in own], [p.ratio for p in own], ".-", label=batch)
            axes.set(title=f"{encoding}, {dtype}", yscale="log", ylim=(0.5, 40))
            axes.set_yticks([1, 2, 5, 10, 20], ["1", "2", "5", "10", "20"])
    grid[0, 1].legend()
    figure.supxlabel("Qubits")
    figure.supylabel("Time over the floor")
    figure.savefig(path, dpi=80)


def over_the_floor(charts: Path | None) -> None:
    title = f"Time over the floor from {LEAST_JUDGED_QUBITS} qubits up: median, and worst (qubits)"
    table(title, "Encoding", "Type", *BATCHES, "Target")
    points = []
    for encoding, target in TARGETS.items():
        for dtype in DTYPES:
            own = [point for qubits in range(1, 27) for point in measure(encoding, dtype, qubits)]
            cells = []
            for batch in BATCHES:
                judged = [p for p in own if p.batch == batch and p.qubits >= LEAST_JUDGED_QUBITS]
                worst = max(judged, key=lambda point: point.ratio)
                median = float(np.median([point.ratio for point in judged]))
                cells.append(f"{times(median)}, {times(worst.ratio)} ({worst.qubits})")
            row([encoding, dtype, *cells, f"{target}x"])
            points += own
    if charts:
        plot(points, charts / "sweep.png")


COLD = """import time, numpy as np
x, start = np.ones((64, 65536), "f4"), time.perf_counter()
import ketflow as kf
imported = time.perf_counter()
kf.encode(x, dtype="complex64")
print(imported - start, time.perf_counter() - imported)"""


def fixed_costs() -> None:
    table("One row of 4 qubits from Python", "Encoding", "Microseconds", "Target")
    for encoding in ("amplitude", "angle", "qiskit-zz"):
        job = partial(kf.encode, random_rows(encoding, 1, 4, "complex128"), encoding)
        micros = 1e6 * min(timeit.repeat(job, number=1000, repeat=50)) / 1000
        row([encoding, f"{micros:.1f}", "5" + " MISSED" * (micros > 5)])
    runs = [subprocess.check_output([sys.executable, "-c", COLD]).split() for _ in range(9)]
    imported, first = np.median(np.array(runs, float), axis=0).tolist()
    columns = ["`import ketflow` after NumPy, ms", "Target", "First call, amplitude 64 x 16, ms"]
    table("In a new process (median of 9)", *columns)
    row([ms(imported), "30" + " MISSED" * (imported > 0.03), ms(first)])
