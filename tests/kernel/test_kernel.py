"""`kf.kernel` against the frameworks and the twins, and its promises."""

import io
import signal
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pennylane as qml
import pytest
import scipy.sparse
import torch
from qiskit.circuit.library import z_feature_map, zz_feature_map
from qiskit_machine_learning.kernels import FidelityStatevectorKernel
from twins import TWINS, random_rows, states

import ketflow as kf
from ketflow._progress import draw


def gram(x, y=None):
    x = np.asarray(x)
    return abs(x.conj() @ (x if y is None else np.asarray(y)).T) ** 2


def assert_close(got, want, tolerance=1e-11):
    assert got.shape == want.shape
    assert abs(got - want).max() < (tolerance if got.dtype == np.float64 else 1e-5)
    assert 0 <= got.min() <= got.max() <= 1


def assert_exactly_symmetric(matrix):
    assert np.array_equal(matrix, matrix.T)
    assert (matrix.diagonal() == 1).all()


@pytest.mark.parametrize("reps", [1, 2, 3])
@pytest.mark.parametrize("entanglement", [None, "full", "linear", "circular", [(0, 3), (2, 1)]])
def test_qiskit(reps, entanglement):
    x, y = (random_rows("angle", count, 4, count) for count in (7, 5))
    if entanglement is None:
        ours, circuit = kf.ZFeatureMap(reps=reps), z_feature_map(4, reps)
    else:
        listed = {1: [(k,) for k in range(4)], 2: entanglement}
        pairs = entanglement if isinstance(entanglement, str) else listed
        ours = kf.ZZFeatureMap(reps=reps, entanglement=entanglement)
        circuit = zz_feature_map(4, reps, pairs)
    theirs = FidelityStatevectorKernel(feature_map=circuit, enforce_psd=False)
    assert_close(kf.kernel(x, encoding=ours), theirs.evaluate(x))
    assert_close(kf.kernel(x, y, ours), theirs.evaluate(x, y))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *(("Amplitude", {"pad_with": pad}) for pad in (0, 0.3, 1 - 2j)),
        *(("AngleEmbedding", {"rotation": rotation}) for rotation in "XYZ"),
        ("BasisEmbedding", {}),
        *(("IQPEmbedding", {"n_repeats": repeats}) for repeats in (1, 3)),
        ("IQPEmbedding", {"n_repeats": 2, "pattern": [[0, 2], [0, 2], [1, 3]]}),
        ("IQPEmbedding", {"n_repeats": 2, "pattern": []}),
    ],
)
def test_pennylane(name, options):
    encoding = getattr(kf, name)(**options)
    x = random_rows(str(encoding).split(":")[0], 12, 4)[:, :5]

    @qml.qnode(qml.device("default.qubit", wires=4))
    def state(row):
        if name == "Amplitude":
            qml.AmplitudeEmbedding(row + 0j, wires=range(4), normalize=True, **options)
        else:
            getattr(qml, name)(row, wires=range(4), **options)
        return qml.state()

    assert_close(kf.kernel(x, encoding=encoding, qubits=4), gram([state(row) for row in x]))


@pytest.mark.parametrize("name", TWINS)
@pytest.mark.parametrize("n", [1, 3, 7])
def test_twins_at_every_simd_level(name, n, dtype, simd_levels):
    x, y = (random_rows(name, count, n, count) for count in (19, 11))
    want = gram(states(name, x, n), states(name, y, n))
    for _ in simd_levels():
        got = kf.kernel(x, y, name, qubits=n, dtype=dtype)
        assert got.dtype == np.dtype(dtype).type().real.dtype
        assert_close(got, want)


@pytest.mark.parametrize("name", TWINS)
@pytest.mark.parametrize("memory", [None, 3000, 45_000])
def test_tiles_and_blocks(name, memory, dtype):
    x, y = (random_rows(name, count, 4, count) for count in (300, 131))
    x[200] = x[3] = y[130]
    of_x, of_y = (kf.encode(rows, name, qubits=4) for rows in (x, y))
    options = {"encoding": name, "qubits": 4, "memory": memory, "dtype": dtype}
    own = kf.kernel(x, out=np.full((300, 300), np.nan, dtype).real.copy(), **options)
    assert_exactly_symmetric(own)
    assert_close(own, gram(of_x))
    assert_close(kf.kernel(x, y, **options), gram(of_x, of_y))
    assert_close(kf.kernel(y, x, **options), gram(of_y, of_x))


def test_more_rows_than_a_block_takes():
    x = random_rows("angle", 4200, 2)
    own = kf.kernel(x, encoding="angle")
    assert_exactly_symmetric(own)
    assert_close(own[::7], gram(kf.encode(x[::7], "angle"), kf.encode(x, "angle")))


@pytest.mark.parametrize(
    ("encoding", "single"),
    [
        ("angle", "angle"),
        ("pennylane-angle", "pennylane-angle"),
        ("qiskit-z:reps=3", "qiskit-z:reps=3"),
        ("qiskit-zz:entanglement=[]", "qiskit-z"),
        ("pennylane-iqp:pattern=[]", "phase"),
    ],
)
def test_a_thousand_qubits(encoding, single, dtype):
    x = 0.7 + np.random.default_rng(0).normal(size=(10, 1000)) / 50
    want = np.prod([gram(kf.encode(x[:, [k]], single)) for k in range(1000)], axis=0)
    assert want.min() > 1e-3
    assert_close(kf.kernel(x, encoding=encoding, dtype=dtype), want)


def test_tiny_fidelities_keep_their_digits():
    x = random_rows("angle", 2, 300)
    want = np.prod(np.cos(x[0] - x[1]) ** 2)
    assert want < 1e-150
    assert kf.kernel(x, encoding="angle")[0, 1] == pytest.approx(want, rel=1e-6, abs=0)


def test_wide_basis_states():
    assert kf.kernel([2**61, 2**61 + 1], [2**61 + 1], "basis", qubits=62).tolist() == [[0], [1]]
    bits = np.zeros((4, 200), bool)
    bits[[1, 2, 3], [199, 199, 63]] = True
    want = (bits[:, None] == bits).all(-1)
    assert np.array_equal(kf.kernel(bits, encoding="pennylane-basis"), want)


@pytest.mark.parametrize("pad", [0, 0.25, 1j])
@pytest.mark.parametrize("width", [1, 3, 4, 20_001])
def test_amplitude_of_real_complex_and_extreme_rows(pad, width, dtype):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4, width)) * [[1], [1e200], [1e-200], [3]]
    options = {"encoding": kf.Amplitude(pad), "qubits": 16}
    for y in (np.ones((1, width), np.uint8), rng.normal(size=(3, width, 2)) @ [1, 1j]):
        want = gram(kf.encode(x, **options), kf.encode(y, **options))
        assert_close(kf.kernel(x, y, dtype=dtype, **options), want)


def test_padding_is_never_stored():
    got = kf.kernel([[3, 4]], [[4, 3]], kf.Amplitude(2**-30), qubits=60)
    assert got[0, 0] == pytest.approx((25 / 26) ** 2)


def test_huge_padding():
    assert_close(kf.kernel([[1, 2]], [[2, 1]], kf.Amplitude(1e307), qubits=12), np.ones((1, 1)))


def test_long_sums_in_float32():
    assert kf.kernel(*np.ones((2, 1, 3_000_000)), dtype="complex64")[0, 0] > 1 - 2e-5


@pytest.mark.parametrize("kind", ["f4", "c16"])
@pytest.mark.parametrize("memory", [None, 20_000])
def test_sparse_rows(kind, memory, dtype):
    x = scipy.sparse.random_array((300, 40), density=0.3, dtype=kind, rng=0, format="csr")
    y, options = x[:150].toarray()[::-1] * 1e-3, {"memory": memory, "dtype": dtype}
    want = gram(kf.encode(x), kf.encode(y))
    for other in (y, scipy.sparse.coo_array(y)):
        assert_close(kf.kernel(x, other, **options), want)
    assert_exactly_symmetric(kf.kernel(x, **options))


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("kind", [float, complex])
@pytest.mark.parametrize(
    ("counts", "width"), [((300, 1), 900), ((131, 140), 900), ((9, 3), 140_000)]
)
def test_sparse_rows_against_few_or_dense_ones(counts, width, kind, dtype):
    x, y = (
        scipy.sparse.random_array(
            (count, width), density=0.025, dtype=kind, rng=count, format="csr"
        )
        for count in counts
    )
    a, b = (
        rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (x.toarray(), y.toarray())
    )
    want = abs(a.conj() @ b.T) ** 2
    for other in (y, y.toarray()):
        close = partial(
            np.testing.assert_allclose, rtol=1e-4 if dtype == "complex64" else 1e-11, atol=1e-12
        )
        close(kf.kernel(x, other, dtype=dtype), want)
        close(kf.kernel(other, x, dtype=dtype), want.T)


def test_sparse_rows_that_are_made_dense_in_several_runs():
    x = scipy.sparse.random_array((21, 150_000), density=1e-4, rng=0, format="csr")
    for encoding in ("angle", "amplitude:pad_with=1e-3"):
        assert_close(kf.kernel(x, encoding=encoding), kf.kernel(x.toarray(), encoding=encoding))
    x.data[x.indptr[17]] = np.inf
    with pytest.raises(kf.RowError, match=r"^row 17 is not finite"):
        kf.kernel(x, encoding="angle")


def test_sparse_rows_of_62_qubits():
    x = kf.SparseTensor([[0, 5], [0, 2**61], [1, 2**61]], [3e200, 4e200, 1], (2, 2**62))
    assert_close(kf.kernel(x), np.array([[1, 0.64], [0.64, 1]]))


@pytest.mark.parametrize("encoding", ["amplitude", "angle", "qiskit-zz", "pennylane-basis"])
@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
def test_a_bad_row_is_named_with_its_side(encoding, kind):
    good, bad = np.ones((2, 300, 3))
    bad[[217, 290], 1] = np.nan
    for x, y, side in [(bad, None, ""), (bad, good, "x: "), (good, bad, "y: ")]:
        with pytest.raises(kf.RowError, match=f"^{side}row 217 is not finite: feature 1") as raised:
            kf.kernel(kind(x), None if y is None else kind(y), encoding, memory=5000)
        assert raised.value.row == 217
        assert "skip" not in str(raised.value)


def test_files_tables_layouts_and_single_rows(tmp_path):
    x = random_rows("angle", 5, 4)
    frame, want = pd.DataFrame(x, columns=list("abcd")), gram(kf.encode(x, "iqp-z"))
    frame.assign(y="cat").to_csv(tmp_path / "x.csv", index=False)
    assert_close(kf.kernel(tmp_path / "x.csv", frame.assign(y=1), "iqp-z", label="y"), want)
    assert_close(kf.kernel(x.T, torch.tensor(x).T, "iqp-z", layout="FN->NF"), want)
    assert_close(kf.kernel(x[2], x, "iqp-z"), want[2:3])
    assert kf.kernel(x[:0], x).shape == (0, 5)
    assert kf.kernel(x, x[:0]).shape == (5, 0)
    assert kf.kernel(x[:0]).shape == (0, 0)
    with pytest.raises(ValueError, match='x has the column "a" where y has "b"'):
        kf.kernel(frame, frame[list("bacd")])
    assert_close(kf.kernel(frame, frame[list("bacd")], "iqp-z", columns=list("abcd")), want)


def test_names_and_shapes_that_do_not_line_up():
    frame = pd.DataFrame(random_rows("angle", 3, 4), columns=list("xXyZ"))
    for other in (
        frame[list("XxyZ")],
        frame[list("yXxZ")].iloc[0],
        frame.rename(columns={"y": "w"}),
        frame.set_axis(list("abcd"), axis=1),
    ):
        with pytest.raises(ValueError, match="x has the column"):
            kf.kernel(other, frame)
    for names in ("xXYz", range(4), [f"column_{number}" for number in range(4)]):
        assert_close(kf.kernel(frame.set_axis(list(names), axis=1), frame), kf.kernel(frame))
    assert_close(kf.kernel(frame.iloc[1], frame), kf.kernel(frame)[1:2])
    images = np.ones((2, 3, 2, 2))
    with pytest.raises(ValueError, match=r"shape \[3, 2, 2\], and those of y \[2, 2, 3\]"):
        kf.kernel(images, images.transpose(0, 2, 3, 1))
    assert_close(kf.kernel(images, images.reshape(2, 12)), np.ones((2, 2)))


def test_svmlight_files_share_their_index_base(tmp_path):
    x, y = tmp_path / "x.svm", tmp_path / "y.svm"
    x.write_text("1 0:1 1:1\n1 1:1\n")
    y.write_text("1 1:1 2:1\n")  # no row has feature 0, so alone it seems to count from 1
    with pytest.raises(ValueError, match="x seem to count from 0, and those of y from 1"):
        kf.kernel(x, y)
    assert_close(kf.kernel(x, y, index_base=0, features=3), np.array([[0.25], [0.5]]))


def test_out(tmp_path):
    x = random_rows("angle", 200, 3)
    out = np.lib.format.open_memmap(tmp_path / "k.npy", "w+", np.float64, (200, 200))
    assert kf.kernel(x, encoding="qiskit-zz", out=out) is out
    out.flush()
    assert np.array_equal(np.load(tmp_path / "k.npy"), kf.kernel(x, encoding="qiskit-zz"))
    tensor = torch.empty(2, 2, dtype=torch.float64)
    assert kf.kernel([[3, 4], [0, 1]], out=tensor)[0, 1] == tensor[0, 1] == pytest.approx(0.64)


SQUARE = np.ones((3, 3))


@pytest.mark.parametrize(
    ("keywords", "kind", "message"),
    [
        ({"invalid": "skip"}, ValueError, "shift them against their labels"),
        ({"y": np.ones((3, 4))}, ValueError, "x have 3 values, and those of y 4"),
        ({"y": SQUARE * 1j, "encoding": "angle"}, ValueError, "takes real values"),
        ({"y": "qiskit-zz"}, TypeError, "write encoding='qiskit-zz'"),
        ({"y": kf.ZFeatureMap()}, TypeError, "the second argument is y"),
        ({"memory": 100}, MemoryError, "takes 128 bytes.*`memory` is 100 B"),
        ({"memory": 1000, "encoding": "angle"}, MemoryError, "takes 1152 bytes"),
        (
            {"x": scipy.sparse.csr_array(np.tri(99)[::-1]), "memory": 9000},
            MemoryError,
            "12672 bytes",
        ),
        ({"memory": -1}, ValueError, "memory is a count"),
        ({"out": np.ones((3, 3), "f4")}, ValueError, "out is float32"),
        ({"out": np.ones((3, 3)).T}, ValueError, "contiguous"),
        ({"out": SQUARE}, ValueError, "overlaps"),
        ({"x": np.ones((3, 3)), "y": SQUARE, "out": SQUARE}, ValueError, "overlaps"),
        ({"x": np.broadcast_to(1.0, (10**7, 2))}, MemoryError, "800000000000000 bytes.*`out`"),
        ({"x": np.ones((2, 45)), "encoding": "qiskit-zz"}, MemoryError, "a qubit per feature"),
        ({"encoding": "pennylane-iqp", "memory": 99}, MemoryError, "fewer features.*`memory`"),
        ({"encoding": "angle", "memory": 1}, MemoryError, "raise it, or use fewer qubits"),
        ({"x": np.ones((2, 99)), "encoding": "qiskit-zz"}, MemoryError, "99 qubits"),
    ],
)
def test_refusals(keywords, kind, message):
    with pytest.raises(kind, match=message):
        kf.kernel(**{"x": SQUARE} | keywords)


def test_progress(capsys):
    x = random_rows("angle", 50, 2)
    kf.kernel(x, memory=500)
    assert capsys.readouterr().err == ""
    for y in (None, x[:9]):
        kf.kernel(x, y, memory=500, progress=True)
        assert capsys.readouterr().err.split("\r")[-1].split() == [
            "kernel:",
            "100%,",
            "0:00:00",
            "left",
        ]


@pytest.mark.parametrize("stderr", [None, object(), io.StringIO()])
def test_no_line_is_drawn_unasked_on_what_is_no_terminal(monkeypatch, stderr):
    monkeypatch.setattr(sys, "stderr", stderr)
    assert not draw("kernel", done=1, total=2, seconds=3.0, is_asked=False)


def test_ctrl_c():
    script = """if True:
        import numpy as np, ketflow as kf
        try:
            kf.kernel(np.ones((2000, 15)), encoding="qiskit-zz", progress=True)
        except KeyboardInterrupt:
            print("stopped")
    """
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as child:
        assert b"100%" not in child.stderr.read(12)
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=60)[0].strip() == b"stopped"


@pytest.mark.parametrize("memory", [[], ["--memory=9KiB"]])
def test_the_command(command, tmp_path, memory, dtype):
    x, y = (random_rows("angle", count, 3, count) for count in (150, 40))
    np.save(tmp_path / "x.npy", x), np.savetxt(tmp_path / "y.csv", y, delimiter=",")
    flags = ["-o", "k.npy", "-e", "qiskit-zz", "--dtype", dtype, *memory]
    for files, other in [(["x.npy"], x), (["x.npy", "y.csv"], y)]:
        done = command("kernel", *files, *flags)
        assert done.stdout.startswith(f"k.npy: 150 x {len(other)} fidelities on 3 qubits")
        assert_close(np.load(tmp_path / "k.npy"), kf.kernel(x, other, "qiskit-zz"))


def test_the_commands_refusals_leave_no_file(command, tmp_path):
    np.save(tmp_path / "x.npy", SQUARE), (tmp_path / "y.csv").write_text("1,2,3\n0,0,0\n")
    for args, code, message in [
        (["x.npy", "y.csv", "-ok.npy"], 1, "y.csv, line 2: row 1 is all zero"),
        (["y.csv", "x.npy", "-ox.npy"], 2, "also an input"),
        (["x.npy", "-ok.csv"], 2, "must end in .npy or .npz"),
        (["x.npy", "-ok.npy", "--invalid=skip"], 2, "skips no rows"),
    ]:
        done = command("kernel", *args)
        assert (done.returncode, message in done.stderr) == (code, True), done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["x.npy", "y.csv"]
