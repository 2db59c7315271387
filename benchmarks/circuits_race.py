"""Circuits of one's own: against simulators, against the named encodings, and their import."""

from functools import partial
from typing import Any

import headlines
import numpy as np
from encodings_race import fastest_peer, random_rows
from timing import best_time, ms, row, table, times, verdict

import ketflow as kf

MOST_LIGHTNING_ROWS = 64


def report(job: str, ours: float, peer: str, theirs: float, target: float) -> None:
    ratio = theirs / ours
    row([job, ms(ours), peer, ms(theirs), times(ratio), verdict(ratio, target)])


def race_pauli_maps() -> None:
    import peers
    from qiskit.circuit.library import pauli_feature_map

    for rows, qubits, paulis in [(500, 8, ["Z", "YY"]), (32, 12, ["Y", "XZ"])]:
        feature_map = partial(pauli_feature_map, paulis=paulis)
        x = random_rows("qiskit-zz", rows, qubits)
        job = partial(kf.encode, x, kf.Circuit.from_qiskit(feature_map(qubits)), dtype="complex64")
        theirs, name = fastest_peer([peers.aer(feature_map)], x, qubits, job().numpy())
        ours = best_time(job)
        headlines.note("A Pauli feature map's states", name, theirs / ours)
        title = f"`pauli_feature_map` of {' and '.join(paulis)}, {rows} x {qubits}"
        report(title, ours, name, theirs, 200)


def race_layers() -> None:
    import layered_model as model

    batched = {
        "PennyLane, jax.jit": model.jitted_states,
        "Lightning": model.lightning_states,
        "Qulacs": model.qulacs_states,
    }
    single = {
        "Lightning": model.lightning_states,
        "Qiskit Aer": model.aer_states,
        "Qulacs": model.fused_qulacs_states,
    }
    for rows, qubits in [(4096, 4), (1000, 7), (256, 10), (16, 14), (1, 19), (1, 22)]:
        x, weights, circuit = model.sample(rows, qubits)
        job = partial(kf.encode, x, circuit, weights=weights, dtype="complex64")
        states, results = job().numpy(), []
        for name, prepare in (single if rows == 1 else batched).items():
            count = min(rows, MOST_LIGHTNING_ROWS) if name == "Lightning" else rows
            peer = prepare(x[:count], weights)
            error = np.linalg.norm(np.asarray(peer()) - states[:count], axis=1).max()
            if not error < 1e-3:
                raise AssertionError(f"{name} differs from ketflow by {error}")
            results.append((best_time(peer) * rows / count, name))
        theirs, name = min(results)
        ours = best_time(job)
        headlines.note("A layered circuit's states", "four simulators", theirs / ours)
        report(f"5 layers, {rows:,} x {qubits}", ours, name, theirs, 2 if rows == 1 else 8)


def race_named() -> None:
    import pennylane as qml
    from qiskit.circuit.library import zz_feature_map

    def iqp(x: Any) -> None:
        qml.IQPEmbedding(x, range(len(x)), n_repeats=2)

    for rows, qubits in [(100_000, 4), (4096, 10), (64, 16)]:
        x = random_rows("qiskit-zz", rows, qubits)
        for title, circuit, named in [
            ("zz_feature_map", kf.Circuit.from_qiskit(zz_feature_map(qubits)), kf.ZZFeatureMap()),
            ("IQPEmbedding", kf.Circuit.from_pennylane(iqp, features=qubits), kf.IQPEmbedding(2)),
        ]:
            jobs = [partial(kf.encode, x, each, dtype="complex64") for each in (circuit, named)]
            np.testing.assert_allclose(*(job().numpy() for job in jobs), atol=1e-5)
            ours, theirs = map(best_time, jobs)
            report(f"Imported `{title}`, {rows:,} x {qubits}", ours, "named", theirs, 0.77)


def race_imports() -> None:
    import pennylane as qml
    from qiskit.circuit.library import efficient_su2
    from qiskit.quantum_info import Statevector

    def entangler(x: Any) -> Any:
        qml.BasicEntanglerLayers(x, range(4))
        return qml.state()

    def import_and_encode(importer: Any, x: Any) -> Any:
        return kf.encode(x[None], importer())

    random = np.random.default_rng(0)
    ansatz = efficient_su2(4, reps=90)
    x = random.random(ansatz.num_parameters)
    ours = partial(import_and_encode, partial(kf.Circuit.from_qiskit, ansatz), x)
    theirs = best_time(lambda: Statevector(ansatz.assign_parameters(x)))
    report("Importing 1,000 gates, and one row", best_time(ours), "Qiskit's run", theirs, 1)
    node, x = qml.QNode(entangler, qml.device("default.qubit", wires=4)), random.random((125, 4))
    ours = partial(import_and_encode, partial(kf.Circuit.from_pennylane, node, features=x.shape), x)
    theirs = best_time(partial(node, x))
    report("Importing 1,000 gates, and one row", best_time(ours), "PennyLane's run", theirs, 1)


def against_peers() -> None:
    table("Circuits, complex64", "Job", "ketflow, ms", "Peer", "Peer, ms", "Ratio", "Target")
    race_pauli_maps()
    race_layers()
    race_named()
    race_imports()
