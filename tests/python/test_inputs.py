"""Arrays of every library, type and layout as data, and as `out`."""

import dask.array as da
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf
import torch

import ketflow as kf

ROWS = np.array([[1, 0, 3, 4, 2], [0, 2, 2, 1, 9], [7, 1, 0, 0, 3]])
WANT = kf.encode(ROWS.astype(float)).numpy()
NUMPY_TYPES = [*"bhilBHILefdgFDG", ">f8", ">i2", ">c8", "O", jnp.bfloat16]


@pytest.mark.parametrize("kind", NUMPY_TYPES, ids=str)
def test_every_numpy_type(kind):
    assert np.array_equal(kf.encode(ROWS.astype(kind)), WANT)
    if np.dtype(kind).kind != "c":
        assert np.array_equal(kf.encode(ROWS.astype(kind), "angle"), kf.encode(ROWS, "angle"))


def test_any_non_zero_byte_is_true():
    assert np.array_equal(kf.encode(ROWS.astype("u1").view(bool)), kf.encode((ROWS > 0) * 1.0))


class Legacy:
    """A producer from before DLPack 1.0."""

    def __dlpack__(self, stream=None):
        return ROWS.__dlpack__()


def unaligned():
    array = np.zeros(ROWS.size * 8 + 1, "u1")[1:].view(float).reshape(ROWS.shape)
    array[:] = ROWS
    return array


def field_of_records():
    records = np.zeros(ROWS.shape, [("flag", "u1"), ("value", "f8")])
    records["value"] = ROWS
    return records["value"]


PRODUCERS = {
    "lists": ROWS.tolist,
    "list of arrays": lambda: list(ROWS),
    "read-only": lambda: np.broadcast_to(ROWS, ROWS.shape),
    "unaligned": unaligned,
    "field of records": field_of_records,
    "unmasked": lambda: np.ma.array(ROWS),
    "legacy": Legacy,
    "torch": lambda: torch.tensor(ROWS),
    "torch bfloat16": lambda: torch.tensor(ROWS, dtype=torch.bfloat16),
    "torch transposed with an offset": lambda: torch.tensor(np.c_[ROWS, ROWS].T.copy())[5:].T,
    "torch conjugate view": lambda: torch.tensor(ROWS + 0j).conj(),
    "torch negative view": lambda: torch.tensor(-1j * ROWS).conj().imag,
    "jax": lambda: jnp.asarray(ROWS),
    "jax bfloat16": lambda: jnp.asarray(ROWS, jnp.bfloat16),
    "tensorflow": lambda: tf.constant(ROWS, tf.float32),
    "tensorflow variable": lambda: tf.Variable(ROWS),
}


@pytest.mark.parametrize("producer", PRODUCERS)
def test_every_producer(producer):
    assert np.array_equal(kf.encode(PRODUCERS[producer]()), WANT)


def test_a_conjugate_view_keeps_its_sign():
    np.testing.assert_allclose(kf.encode(torch.tensor([3j, 4]).conj())[0], [-0.6j, 0.8])


def test_integers_beyond_64_bits_in_a_list():
    np.testing.assert_allclose(kf.encode([3 * 10**30, 4 * 10**30])[0], [0.6, 0.8])


def test_one_axis_is_one_row_except_for_basis():
    assert kf.encode([1, 2, 3]).shape == (1, 4)
    assert kf.encode([1, 2, 3], "pennylane-angle").shape == (1, 8)
    assert np.array_equal(kf.encode([1, 2, 3], "basis", qubits=2), np.eye(4)[1:])
    assert np.array_equal(kf.encode(2, "basis", qubits=2), [[0, 0, 1, 0]])


@pytest.mark.parametrize(
    ("layout", "axes"),
    [("NCHW->NHWC", (0, 2, 3, 1)), ("nhwc->nchw", (0, 3, 1, 2)), ("HWCN->NCHW", (3, 2, 0, 1))],
)
def test_layout(layout, axes, tmp_path):
    images = np.random.default_rng(0).integers(1, 256, (70, 3, 50, 61), dtype=np.uint8)
    permuted = images.transpose(axes)
    want = kf.encode(permuted.reshape(len(permuted), -1).copy())
    np.save(tmp_path / "images.npy", images)
    for data in (images, tmp_path / "images.npy"):
        assert np.array_equal(kf.encode(data, layout=layout), want)


def test_columns_and_label_of_a_matrix():
    states = kf.encode(ROWS, columns=[3, 0, 1], label=-1)
    assert np.array_equal(states, kf.encode(ROWS[:, [3, 0, 1]]))
    assert states.labels.tolist() == [2, 9, 3]
    assert states.labels.dtype == ROWS.dtype


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        ([[1, 2], [3, 4], [5]], kf.RowError, "row 2 has shape"),
        ([[1, None]], TypeError, r"NoneType \(at index \[0, 1\]\)"),
        (np.array([["1", "2"]]), TypeError, "not text"),
        (np.array([1, 2], "M8[D]"), TypeError, "not datetime64"),
        ({"a": 1}, TypeError, "not dict"),
        (np.ma.array([1, 2], mask=[0, 1]), ValueError, "masked"),
        ([np.ma.array([1, 2], mask=[0, 1])], ValueError, "masked"),
        ([[np.ma.array([1, 2], mask=[0, 1])]], ValueError, "masked"),
        (da.ma.masked_equal(da.from_array(ROWS), 9), ValueError, "masked"),
        ([da.ma.masked_equal(da.from_array(ROWS[1]), 9)], ValueError, "masked"),
        ([[1.5, np.timedelta64(1, "D")]], TypeError, "not timedelta64"),
        (torch.ones(2).to(torch.float8_e4m3fn), TypeError, "convert it to float32"),
    ],
)
def test_data_that_is_not_numbers(data, error, message):
    with pytest.raises(error, match=message):
        kf.encode(data)


def test_masked_values_are_nulls():
    masked = np.ma.array([[3, 9]], mask=[[0, 1]])
    assert kf.read(masked, nulls="zero").tolist() == [[3, 0]]


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (np.ma.array(["a", "b", "c"], mask=[0, 1, 0]), "masked"),
        (["a", None, "c"], "row 1 has no label"),
        ([0.5, 1, np.nan], "row 2 has no label"),
        ([2**53 + 1, 2**53, 0.5], "would round 9007199254740993"),
    ],
)
def test_labels_that_would_change(label, message):
    with pytest.raises(ValueError, match=message):
        kf.encode(ROWS, label=label)


@pytest.mark.parametrize("library", [np, torch])
def test_out_is_filled_and_shared(library, dtype):
    out = library.ones((3, 8), dtype=getattr(library, dtype))
    states = kf.encode(ROWS, out=out, dtype=out.dtype)
    assert np.array_equal(out, WANT.astype(dtype))
    out[0, 0] = 5
    del out
    assert states[0, 0] == 5


def test_out_with_skipped_rows():
    out = np.ones((3, 2), complex)
    states = kf.encode([[0, 0], [2, 0], [0, 2]], out=out, invalid="skip")
    assert out.tolist() == [[1, 0], [0, 1], [0, 0]]
    assert (states.shape, states.rows.tolist()) == ((2, 2), [1, 2])


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (np.zeros((3, 4), "c8"), r"complex64 \[3, 4\]"),
        (np.zeros((3, 8), "c16"), "out is complex128"),
        (np.zeros((8, 3), "c8").T, "contiguous"),
        (np.frombuffer(bytes(192), "c8").reshape(3, 8), "read-only"),
        (np.zeros(193, "u1")[1:].view("c8").reshape(3, 8), "aligned"),
        (jnp.zeros((3, 8), "complex64"), "read-only"),
        (torch.zeros(3, 8, dtype=torch.complex64).conj(), "plain"),
    ],
)
def test_an_unsuited_out_is_refused(out, message):
    with pytest.raises(ValueError, match=message):
        kf.encode(ROWS, out=out, dtype="complex64")


def test_out_may_not_overlap_the_data():
    data = np.ones((3, 8), complex)
    with pytest.raises(ValueError, match="overlaps"):
        kf.encode(data[:, :5], out=data)
