"""Sparse rows in, and sparse states out."""

import pickle
import zipfile

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
from twins import TWINS, random_rows

import ketflow as kf


def shuffled_halves(rows):
    """A tensor whose entries are unordered, and each stored as two that add up exactly."""
    coords = np.argwhere(rows)
    values = rows[tuple(coords.T)] / 2
    order = np.random.default_rng(0).permutation(2 * len(coords))
    return kf.SparseTensor(np.r_[coords, coords][order], np.r_[values, values][order], rows.shape)


def untidy_csr(rows):
    coo = shuffled_halves(rows).reorder([0])
    pointers = np.searchsorted(coo.coords[:, 0], np.arange(len(rows) + 1))
    return sp.csr_array((coo.values, coo.coords[:, 1], pointers), rows.shape)


@pytest.mark.parametrize("name", TWINS)
@pytest.mark.parametrize("form", [shuffled_halves, sp.csr_array, sp.csc_matrix, untidy_csr])
def test_sparse_rows_give_the_states_of_dense_ones(name, form):
    rows = random_rows(name, 9000, 5)
    rows = rows * (np.random.default_rng(1).random(rows.shape) < 0.2)
    got, want = (kf.encode(data, name, qubits=5, invalid="skip") for data in (form(rows), rows))
    assert np.array_equal(got, want)
    assert np.array_equal(got.rows, want.rows)


@pytest.mark.parametrize("name", ["amplitude", "basis", "pennylane-basis"])
@pytest.mark.parametrize("form", [np.asarray, shuffled_halves, sp.csr_array, untidy_csr])
def test_sparse_states_are_the_dense_ones(simd_levels, name, form, dtype):
    rows = random_rows(name, 20_000, 6)
    rows = rows * (np.random.default_rng(1).random(rows.shape) < 0.1) * 1.0
    rows[[4, -1], 0] = np.nan
    options = {"qubits": 6, "dtype": dtype, "invalid": "skip", "label": np.arange(len(rows))}
    want = kf.encode(rows, name, **options)
    for _ in simd_levels():
        got = kf.encode(form(rows), name, sparse=True, **options)
        assert (got.shape, got.dtype, got.order) == (want.shape, want.dtype, want.order)
        np.testing.assert_allclose(got.scipy().toarray(), want, rtol=4 * np.finfo(dtype).eps)
        assert np.array_equal(got.rows, want.rows)
        assert np.array_equal(got.labels, want.rows)
        assert got.norms is want.norms is None or np.allclose(got.norms, want.norms, rtol=1e-15)
    with pytest.raises(kf.RowError, match=r"row 1 is not finite: feature 0"):
        kf.encode(form(np.r_[np.ones_like(rows[:1]), rows[4:]]), name, qubits=6, sparse=True)


def test_sixty_two_qubits():
    top = 2**62 - 1
    rows = kf.SparseTensor(
        [[0, top], [0, 5], [1, 9], [1, 7]], [4e200, 3e200j, 4e-200, 3e-200], (2, 2**62)
    )
    states = kf.encode(rows, sparse=True)
    assert (states.qubits, states.shape, states.nnz) == (62, (2, 2**62), 4)
    assert states.scipy().indices.tolist() == [5, top, 7, 9]
    np.testing.assert_allclose(states.scipy().data, [0.6j, 0.8, 0.6, 0.8], rtol=3e-16)
    assert kf.encode([top - 2], "basis", qubits=62, sparse=True).scipy().indices[0] == top - 2
    for order, index in [("big", 2**61 + 2), ("little", 2**60 + 1)]:
        bits = kf.encode([1, *[0] * 59, 1, 0], "pennylane-basis", order=order, sparse=True)
        assert bits.scipy().indices.tolist() == [index]
    for dense in (states.to_dense, lambda: kf.encode(rows)):
        with pytest.raises(MemoryError):
            dense()


def test_duplicates_that_cancel_and_empty_rows():
    rows = kf.SparseTensor([[0, 1], [1, 2], [0, 1]], [2, 5, -2], (3, 4))
    for sparse in (False, True):
        with pytest.raises(kf.RowError, match="row 0 is all zero"):
            kf.encode(rows, sparse=sparse)
        assert kf.encode(rows, sparse=sparse, invalid="skip").rows.tolist() == [1]
        assert kf.encode(np.ones((0, 4)), sparse=sparse).shape == (0, 4)


@pytest.mark.parametrize("layout", [None, "NAB->NBA", "ABN->NAB"])
def test_axes_and_layouts(layout):
    cube = np.arange(1.0, 25).reshape(2, 3, 4)
    for data, options in [(cube, {"layout": layout}), (cube[0, 0], {})]:
        want, tensor = kf.encode(data, **options), shuffled_halves(data)
        assert np.array_equal(kf.encode(tensor, **options), want)
        assert np.allclose(kf.encode(tensor, sparse=True, **options).to_dense(), want)


@pytest.mark.filterwarnings("ignore:Sparse.*beta")
def test_sparse_states_share_index_and_pickle():
    states = kf.encode([[3, 0, 4], [0, 0, 2], [0, 5, 0]], sparse=True, label=["a", "b", "c"])
    assert isinstance(states.scipy(), sp.csr_array)
    assert np.shares_memory(states.scipy().data, states.torch().values().numpy())
    assert np.array_equal(states.torch().to_dense(), states.to_dense())
    for index in ([2, 0], np.s_[1:], []):
        part = pickle.loads(pickle.dumps(states[index]))
        assert np.array_equal(part.to_dense(), states.to_dense()[index])
        assert part.labels.tolist() == states.labels[index].tolist()


@pytest.mark.parametrize("qubits", [9, 40])
def test_rows_of_sparse_states_are_those_that_scipy_picks(qubits, dtype):
    rng = np.random.default_rng(0)
    rows = rng.integers(1, 9, (3000, 300)) * (rng.random((3000, 300)) < rng.random((3000, 1)) ** 4)
    states = kf.encode(sp.csr_array(rows), sparse=True, qubits=qubits, dtype=dtype, invalid="skip")
    whole = states.scipy()
    want = sp.csr_array((whole.data, whole.indices, whole.indptr), whole.shape)
    np.testing.assert_equal(vars(whole), vars(want))
    count = len(states)
    picks = rng.integers(-count, count, 4000), rng.random(count) < 0.7, [], [5, 5, 6]
    for index in (*picks, np.s_[7:], np.s_[::-3], np.s_[9:2]):
        got = states[index].scipy()
        got.check_format()
        for name in ("indptr", "indices", "data"):
            np.testing.assert_array_equal(getattr(got, name), getattr(want[index], name))
        assert np.array_equal(states[index].norms, states.norms[index])
    assert states[-1].rows.tolist() == [states.rows[-1]]
    for index in (count, [[0, 1]]):
        with pytest.raises(IndexError):
            states[index]


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_arrays_that_joblib_maps_into_memory(layout, tmp_path):
    """scikit-learn's workers get large matrices in this form."""
    matrix = sp.csr_array([[3.0, 0, 4, 0], [0, 1, 0, 0]]).asformat(layout)
    want = kf.encode(matrix.toarray()).numpy()
    joblib.dump((matrix, kf.encode(matrix, sparse=True)), tmp_path / "both")
    mapped, states = joblib.load(tmp_path / "both", mmap_mode="r")
    assert isinstance(mapped.data, np.memmap)
    assert np.array_equal(kf.SparseTensor.from_scipy(mapped).to_dense(), matrix.toarray())
    assert np.array_equal(kf.encode(mapped).numpy(), want)
    np.testing.assert_allclose(states[::-1].to_dense().numpy(), want[::-1])
    np.testing.assert_allclose(states.to_dense().numpy(), want)
    np.testing.assert_allclose(kf.probabilities(states, order="little"), abs(want) ** 2)


@pytest.mark.parametrize("qubits", [2, 30, 31, 50])
def test_scipy_gets_the_states_as_its_constructor_would_make_them(qubits, tmp_path):
    states = kf.encode([3, 0, 2], "basis", qubits=qubits, sparse=True)
    # A file may have narrower indices than its shape suggests.
    kf.write(tmp_path / "states.npz", states)
    with zipfile.ZipFile(tmp_path / "states.npz") as ours:
        arrays = dict(np.load(tmp_path / "states.npz"))
        np.savez(tmp_path / "narrow.npz", **arrays | {"indices": np.int32(arrays["indices"])})
        with zipfile.ZipFile(tmp_path / "narrow.npz", "a") as narrow:
            narrow.comment = ours.comment
    for some in (states, states[1:], states[[2, 0]], states[:0], kf.load(tmp_path / "narrow.npz")):
        got = some.scipy()
        want = sp.csr_array((got.data, got.indices, got.indptr), some.shape)
        np.testing.assert_equal(vars(got), vars(want))
        assert got.indices.dtype == got.indptr.dtype == want.indices.dtype


def test_dense_states_keep_the_facts_of_sparse_ones():
    rows = [[3, 4], [0, 0], [0, 2]]
    states = kf.encode(rows, sparse=True, invalid="skip", label=["a", "b", "c"])
    want = kf.encode(rows, invalid="skip", label=["a", "b", "c"])
    for got in (states.to_dense(), states[:].to_dense()):
        for name in ("qubits", "order", "encoding", "rows", "labels", "norms"):
            assert np.array_equal(getattr(got, name), getattr(want, name))


def test_a_scipy_matrix_may_have_room_to_spare():
    rows = sp.csr_array([[3.0, 4], [0, 1]])
    want = kf.encode(rows)
    rows.indices = np.append(rows.indices, np.int32([9, 9]))
    rows.data = np.append(rows.data, np.nan)
    assert np.array_equal(kf.encode(rows), want)
    assert kf.SparseTensor.from_scipy(rows).values.tolist() == [3, 4, 1]


def test_states_that_were_damaged_through_scipy_are_refused():
    states = kf.encode(np.eye(4), sparse=True)
    states.scipy().indices[1] = 4
    with pytest.raises(ValueError, match="outside the shape"):
        states.to_dense()
    states.scipy().indptr[2] = 9
    for row in (1, 2):
        with pytest.raises(ValueError, match=f"pointers of row {row}"):
            states[row]


def test_dense_states_from_sparse_rows_expand_a_batch_at_a_time(python, tmp_path):
    growth = python(
        """
        import resource, scipy.sparse as sp
        rows = sp.eye_array(8000, 2**13, format="csr")
        out = np.ones(rows.shape, "complex64")
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        kf.encode(rows, out=out, dtype="complex64")
        assert np.count_nonzero(out) == out.trace() == 8000
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
    """,
        KETFLOW_NUM_THREADS="2",
    )
    assert int(growth) < 30_000  # KiB; all rows at once would be 512 MB


@pytest.mark.parametrize(
    ("data", "keywords", "message"),
    [
        ([1, 2], {"encoding": "angle"}, "are dense"),
        ([1, 2, 3], {"encoding": kf.Amplitude(1)}, "are dense"),
        ([1] * 63, {"encoding": "pennylane-basis"}, "up to 62 qubits"),
        (kf.SparseTensor([], [], (1, 2**40, 2**40)), {}, "62 qubits"),
        ([1, 2], {"out": np.ones((1, 2), complex)}, "`out`"),
    ],
)
def test_what_has_no_sparse_states(data, keywords, message):
    with pytest.raises(ValueError, match=message):
        kf.encode(data, sparse=True, **keywords)


def test_a_damaged_scipy_matrix_is_refused():
    rows = sp.eye_array(3, format="csr")
    rows.indices[1] = 7
    with pytest.raises(ValueError, match="outside the shape"):
        kf.encode(rows)


def test_selecting_columns_costs_nothing_for_the_others():
    rows = kf.SparseTensor([[0, 2**59], [0, 5], [0, 1]], [4, 9, 3], (1, 2**60))
    states = kf.encode(rows, label=5, sparse=True)
    assert (states.labels.tolist(), states.scipy().indices.tolist()) == ([9], [1, 2**59 - 1])
    assert kf.encode(rows, columns=[2**59, 1])[0].tolist() == [0.8, 0.6]


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("kind", "efF")
def test_duplicates_are_summed_in_double_precision(kind, sparse):
    most = np.finfo(kind).max
    rows = kf.SparseTensor([[0, 0], [0, 0]], np.array([most, most], kind), (1, 2))
    assert kf.encode(rows, sparse=sparse).norms.tolist() == [2 * float(most)]


def test_a_sum_is_not_rounded_to_an_index():
    rows = kf.SparseTensor([[0, 0], [0, 0]], np.float16([1000, 0.25]), (1, 1))
    with pytest.raises(kf.RowError, match=r"1000\.25"):
        kf.encode(rows, "basis", qubits=10)


def test_states_outlive_scipys_changes_in_place():
    rows = kf.SparseTensor([[0, 0], [0, 1], [1, 2]], [0.0, 1, 2], (2, 4))
    states = kf.encode(rows, sparse=True)
    states.scipy().eliminate_zeros()
    assert states.nnz == 2
    assert np.array_equal(states.to_dense(), kf.encode(rows))
    assert np.array_equal(states.torch().to_dense(), kf.encode(rows))


@pytest.mark.parametrize("name", ["amplitude", "pennylane-basis"])
def test_the_command_streams_the_states_of_dense_rows(command, tmp_path, name):
    rows = np.random.default_rng(0).integers(2, size=(20_000, 40)).astype("f4")
    rows[::7] = np.nan
    np.save(tmp_path / "x.npy", rows)
    np.save(tmp_path / "y.npy", np.arange(len(rows)))
    options = ["--sparse", "--encoding", name, "--invalid", "skip", "--label", "y.npy"]
    assert command("encode", "x.npy", "-o", "s.npz", *options).returncode == 0
    kf.write(
        tmp_path / "want.npz",
        kf.encode(rows, name, sparse=True, invalid="skip", label=np.arange(len(rows))),
    )
    with np.load(tmp_path / "s.npz") as got, np.load(tmp_path / "want.npz") as want:
        assert got.files == want.files
        for key in want:
            assert got[key].dtype == want[key].dtype
            assert np.array_equal(got[key], want[key])
