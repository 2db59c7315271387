"""The loader's speed and memory, and the encoder's backward pass."""

import tempfile
from collections import deque
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import headlines
import numpy as np
from peak_memory import peak_bytes
from timing import best_time, ms, row, table, times, verdict

import ketflow as kf

QUBITS = 16


def drain(batches: Iterable[object]) -> None:
    deque(batches, maxlen=0)


def write_rows(path: Path, count: int) -> None:
    np.save(path, np.random.default_rng(0).random((count, 2**QUBITS)))


def torch_epoch(path: Path, shuffle: bool) -> None:
    import torch
    from qumat_qdp import torch_ref

    rows = torch.from_numpy(np.load(path, mmap_mode="c"))
    for batch in torch.utils.data.DataLoader(rows, batch_size=64, shuffle=shuffle):
        torch_ref.encode(batch.float(), QUBITS, "amplitude")


def race_loader(path: Path) -> None:
    write_rows(path, 2048)
    whole = best_time(partial(kf.encode, path, dtype="complex64"), 2)
    for shuffle in (False, True):
        ours = best_time(partial(drain, kf.Loader(path, dtype="complex64", shuffle=shuffle)), 2)
        theirs = best_time(partial(torch_epoch, path, shuffle), 2)
        headlines.note("An epoch of batches", "a torch DataLoader", theirs / ours)
        title = "An epoch of 1 GB of npy, 64 x 16" + ", shuffled" * shuffle
        for peer, seconds, target in [
            ("one `encode` call", whole, 1 / 1.3),
            ("DataLoader and torch_ref", theirs, 5),
        ]:
            row(
                [
                    title,
                    ms(ours),
                    peer,
                    ms(seconds),
                    times(seconds / ours),
                    verdict(seconds / ours, round(target, 2)),
                ]
            )


def race_gradients() -> None:
    import pennylane as qml
    import torch

    from ketflow.torch import Encoder

    @qml.qnode(qml.device("default.qubit", wires=12), interface="torch", diff_method="backprop")
    def circuit(x: Any) -> Any:
        qml.IQPEmbedding(x, wires=range(12), n_repeats=2)
        return qml.state()

    torch.manual_seed(0)
    x = torch.rand(64, 12, dtype=torch.float64, requires_grad=True)
    upstream, encoder = (
        torch.randn(64, 4096, dtype=torch.complex128),
        Encoder("pennylane-iqp:n_repeats=2"),
    )

    def gradient(layer: Any) -> Any:
        return torch.autograd.grad(layer(x), x, upstream)[0]

    torch.testing.assert_close(gradient(encoder), gradient(circuit))
    ours, theirs = (best_time(partial(gradient, layer), 2) for layer in (encoder, circuit))
    title = "Forward and backward, pennylane-iqp with 2 repeats, 64 x 12"
    row(
        [
            title,
            ms(ours),
            "PennyLane's backprop",
            ms(theirs),
            times(theirs / ours),
            verdict(theirs / ours, 100),
        ]
    )


def against_peers() -> None:
    table("Training", "Job", "ketflow, ms", "Peer", "Peer, ms", "Ratio", "Target")
    script = "import ketflow, sys\nfor _ in ketflow.Loader(sys.argv[1], shuffle=True): pass"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.npy")
        race_loader(path)
        small = peak_bytes("-c", script, path)
        write_rows(path, 4 * 2048)
        large = peak_bytes("-c", script, path)
    race_gradients()
    print(
        f"\nA shuffled epoch in complex128 peaks at {small / 1e6:.0f} MB for 1 GB, "
        f"and {large / 1e6:.0f} MB for 4 GB."
    )
    rows = np.random.default_rng(0).random((100_000, 4))
    loader = kf.Loader(rows, "angle", batch_size=32, shuffle=True, label=np.arange(len(rows)))
    each = best_time(partial(drain, loader), 2) / len(loader) * 1e6
    print(
        f"A shuffled, labelled batch of 32 x 4 takes {each:.1f} microseconds in all (target: 30)."
    )
