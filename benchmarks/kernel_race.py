"""Gram matrices: against Qiskit and NumPy, within a memory limit, and on Dask workers."""

import gc
import time
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import headlines
import numpy as np
import scipy.sparse
from peak_memory import peak_bytes
from timing import best_time, ms, row, table, times, verdict

import ketflow as kf


def race(
    task: str, ours: Callable[[], Any], peer: str, theirs: Callable[[], Any], target: float | None
) -> None:
    np.testing.assert_allclose(ours(), theirs(), rtol=0, atol=1e-11)
    own, other = best_time(ours, 1), best_time(theirs, 1)
    ratio = other / own
    row([task, ms(own), peer, ms(other), times(ratio), verdict(ratio, target) if target else ""])
    if target:
        headlines.note(f"{task.split(',')[0]} Gram matrix", peer.split(",")[0], ratio)


def qiskit_kernel(x: Any) -> Any:
    from qiskit.circuit.library import zz_feature_map
    from qiskit_machine_learning.kernels import FidelityStatevectorKernel

    feature_map = zz_feature_map(x.shape[1])
    return FidelityStatevectorKernel(feature_map=feature_map, enforce_psd=False).evaluate(x)


def angle_closed_form(x: Any) -> Any:
    """The fastest form that we know: a rank-2 matrix product for each qubit, in bands of rows."""
    qubits = np.stack([np.cos(x.T), np.sin(x.T)], axis=2)
    product, factor = np.ones((len(x), len(x))), np.empty((32, len(x)))
    for start in range(0, len(x), len(factor)):
        band = product[start : start + len(factor)]
        for qubit in qubits:
            band *= np.matmul(qubit[start : start + len(band)], qubit.T, out=factor[: len(band)])
    return np.square(product, out=product)


def normalised_product(x: Any) -> Any:
    unit = x / np.linalg.norm(x, axis=1, keepdims=True)
    return (unit @ unit.T) ** 2


def sparse_product(x: Any) -> Any:
    unit = scipy.sparse.diags_array((x * x).sum(axis=1) ** -0.5) @ x
    return (unit @ unit.T).power(2).toarray()


def against_peers() -> None:
    table("Gram matrices, complex128", "Task", "ketflow, ms", "Peer", "ms", "Ratio", "Target")
    rng = np.random.default_rng(0)
    x = rng.random((1000, 10))
    ours, states = partial(kf.kernel, x, encoding="qiskit-zz"), kf.encode(x, "qiskit-zz").numpy()
    task = "qiskit-zz, 1,000 x 10 qubits"
    race(task, ours, "Qiskit", partial(qiskit_kernel, x), 200)
    race(task, ours, "NumPy, on states", lambda: abs(states.conj() @ states.T) ** 2, 1.3)
    x = rng.random((1500, 100)) / 4
    ours = partial(kf.kernel, x, encoding="angle")
    race("angle, 1,500 x 100 qubits", ours, "NumPy", partial(angle_closed_form, x), 10)
    x = rng.random((2000, 784))
    race(
        "amplitude, 2,000 x 784",
        partial(kf.kernel, x),
        "NumPy",
        partial(normalised_product, x),
        None,
    )
    x = scipy.sparse.random_array((4000, 50_000), density=0.002, format="csr", rng=rng)
    task = "amplitude, 4,000 x 100 of 50,000"
    race(task, partial(kf.kernel, x), "SciPy", partial(sparse_product, x), None)
    within_memory()
    on_workers()


def within_memory() -> None:
    table("qiskit-zz, 2,000 x 16 qubits, `memory` of 512 MiB", "Peak resident MB", "Target")
    script = """import numpy as np, ketflow as kf
kf.kernel(np.random.default_rng(0).random((2000, 16)), encoding="qiskit-zz", memory=512 << 20)"""
    peak, most = peak_bytes("-c", script) / 1e6, ((512 << 20) + 8 * 2000**2) / 1e6 + 100
    row([f"{peak:.0f}", f"{most:.0f}" + " MISSED" * (peak > most)])


def on_workers() -> None:
    from distributed import Client, LocalCluster, wait

    import ketflow.dask

    jobs: dict[tuple[str, str], Callable[[], object]] = {}
    for rows, qubits in [(4000, 13), (2000, 16)]:
        x = np.random.default_rng(0).random((rows, qubits))
        matrix, size = ketflow.dask.kernel(x, encoding="qiskit-zz"), f"{rows:,} x {qubits}"
        jobs[size, "gathered"] = matrix.compute
        jobs[size, "left on the workers"] = lambda matrix=matrix: wait(matrix.persist())
    local, seconds = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}, []
    for workers in (1, 2):
        with LocalCluster(n_workers=workers, **local) as cluster, Client(cluster) as client:
            assert set(client.run(kf.get_num_threads).values()) == {1}
            seconds.append([afresh(client, job) for job in jobs.values()])
    columns = ["Rows x qubits", "Result", "One worker, ms", "Two, ms", "Ratio", "Target"]
    table("Dask, qiskit-zz", *columns)
    for names, one, two in zip(jobs, *seconds, strict=True):
        row([*names, ms(one), ms(two), times(one / two), verdict(one / two, 1.7)])


def afresh(client: Any, job: Callable[[], object]) -> float:
    """The best of four times. Dask would reuse the tiles that it has not yet forgotten."""
    seconds = []
    for _ in range(4):
        gc.collect()
        while any(client.has_what().values()):
            time.sleep(0.05)
        seconds.append(timeit.timeit(job, number=1))
    return min(seconds)
