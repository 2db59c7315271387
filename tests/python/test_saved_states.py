"""States keep what they are through files, pickles and kernels."""

import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

import ketflow as kf

STORED = Path(__file__).parent / "stored"
BITS = [[0, 1, 1], [2, 0, 0], [1, 1, 0]]


def assert_whole(got, want):
    assert type(got) is type(want)
    for name in ("shape", "dtype", "qubits", "order", "encoding"):
        assert getattr(got, name) == getattr(want, name)
    for name in ("rows", "labels", "norms"):
        assert np.array_equal(getattr(got, name), getattr(want, name))
    got, want = (s.to_dense() if isinstance(s, kf.SparseStates) else s for s in (got, want))
    assert got.numpy().tobytes() == want.numpy().tobytes()


@pytest.mark.parametrize("label", [None, ["a", "é", "c"], np.eye(3, dtype="f4")], ids=type)
@pytest.mark.parametrize(
    ("encoding", "sparse"),
    [("amplitude", False), ("amplitude", True), ("pennylane-basis", True), ("qiskit-zz", False)],
)
def test_a_round_trip(tmp_path, encoding, sparse, label, dtype):
    states = kf.encode(
        BITS, encoding, sparse=sparse, label=label, dtype=dtype, order="big", invalid="skip"
    )
    for some in (states, states[::-1], states[:0]):
        kf.write(tmp_path / "s.npz", some)
        assert_whole(kf.load(tmp_path / "s.npz"), some)
        assert_whole(pickle.loads(pickle.dumps(some)), some)


@pytest.mark.parametrize("sparse", [False, True])
def test_the_command_writes_the_same_layout(command, tmp_path, sparse):
    np.save(tmp_path / "x.npy", BITS)
    flags = ["-e", "pennylane-basis", "--invalid=skip", *["--sparse"] * sparse]
    assert command("encode", "x.npy", "-o", "command.npz", *flags).returncode == 0
    states = kf.encode(BITS, "pennylane-basis", invalid="skip", sparse=sparse)
    assert_whole(kf.load(tmp_path / "command.npz"), states)
    kf.write(tmp_path / "python.npz", states)
    ours, theirs = (np.load(tmp_path / name) for name in ("python.npz", "command.npz"))
    assert sorted(ours) == sorted(theirs)
    assert (ours["order"], ours["encoding"]) == ("big", "pennylane-basis")


def test_files_of_version_1():
    dense, sparse = kf.load(STORED / "dense_1.npz"), kf.load(STORED / "sparse_1.npz")
    for states in (dense, sparse.to_dense()):
        assert states.numpy().tolist() == [[0.6, 0.8], [0, 1]]
        assert (states.rows.tolist(), states.norms.tolist()) == ([0, 2], [5, 2])
        assert (states.labels.tolist(), states.order, states.encoding) == (
            ["cat", "emu"],
            None,
            None,
        )


@pytest.mark.parametrize(
    ("comment", "change", "message"),
    [
        ("", {}, "has not written states"),
        ("ketflow states, version 3", {}, "later ketflow"),
        ("ketflow states, version 2", {"rows": np.arange(3)}, "damaged"),
        ("ketflow states, version 2", {"indices": np.array([0, 1, 2])}, "damaged"),
        ("ketflow states, version 2", {"indptr": np.array([0, 4, 3])}, "damaged"),
        ("ketflow states, version 2", {"order": "middle"}, "little, big"),
    ],
)
def test_other_files_are_refused(tmp_path, comment, change, message):
    np.savez(tmp_path / "s.npz", **dict(np.load(STORED / "sparse_1.npz")) | change)
    with zipfile.ZipFile(tmp_path / "s.npz", "a") as file:
        file.comment = comment.encode()
    with pytest.raises(kf.FormatError, match=rf"s\.npz.*{message}"):
        kf.load(tmp_path / "s.npz")


def test_a_kernel_of_states_in_two_orders():
    x = np.random.default_rng(0).random((4, 3))
    little, big = (kf.encode(x, "qiskit-zz", order=order) for order in ("little", "big"))
    for sides in [(little, big), (big, little)]:
        np.testing.assert_allclose(
            kf.kernel(*sides), kf.kernel(x, encoding="qiskit-zz"), atol=1e-12
        )
