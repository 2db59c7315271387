"""What `encode` promises about exactness, and how it refuses."""

import pickle

import numpy as np
import pytest
import torch
from twins import TWINS, random_rows

import ketflow as kf


def same_bits(got, want):
    return np.asarray(got).tobytes() == np.asarray(want).tobytes()


@pytest.mark.parametrize("name", TWINS)
@pytest.mark.parametrize(("count", "n"), [(5003, 2), (3001, 5), (203, 9), (3, 18)])
def test_a_state_is_the_same_in_any_batch_on_any_threads(set_threads, name, dtype, count, n):
    rows = random_rows(name, count, n)

    def encode(rows):
        return kf.encode(rows, name, qubits=n, dtype=dtype).numpy()

    whole = encode(rows)
    for threads in (1, 2, 5):
        set_threads(threads)
        assert same_bits(encode(rows), whole)
    for part in (np.s_[:1], np.s_[-1:], np.s_[1:20], np.s_[::-1], np.s_[::2]):
        assert same_bits(encode(rows[part]), whole[part])
    assert same_bits(encode(np.asfortranarray(rows)), whole)
    assert same_bits(encode(np.repeat(rows, 2, axis=1)[:, ::2]), whole)
    assert same_bits(encode(np.broadcast_to(rows[0], rows.shape))[-1], whole[0])


@pytest.mark.parametrize("width", [3, 16, 32])
def test_a_bad_neighbour_does_not_touch_a_row(dtype, width):
    rows = np.random.default_rng(0).normal(size=(40, width))
    want = kf.encode(rows[::2], dtype=dtype)
    rows[1::2] = np.nan
    assert same_bits(kf.encode(rows, dtype=dtype, invalid="skip"), want)


@pytest.mark.parametrize(
    "row",
    [
        [3e200, 4e200],
        [3e-200, 4e-200],
        [3 * 2.0**1021, 4 * 2.0**1021],
        [15e-324, 20e-324],
        np.uint8([120, 160]),
        np.float32([3 * 2.0**125, 4 * 2.0**125]),
        np.float32([3 * 2.0**-149, 4 * 2.0**-149]),
        np.float16([30000, 40000]),
    ],
    ids=str,
)
def test_norms_are_worked_out_in_float64(simd_levels, row, dtype):
    for _ in simd_levels():
        states = kf.encode(row, dtype=dtype)
        np.testing.assert_allclose(states[0], np.array([0.6, 0.8], dtype), rtol=3e-16)
        assert states.norms[0] == pytest.approx(float(row[0]) / 0.6, rel=1e-15, abs=0)


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_extreme_values_in_long_complex_and_padded_rows(size, dtype):
    long = kf.encode(np.full(2**18, size * 1j), dtype=dtype)
    np.testing.assert_allclose(long.numpy(), 1j / 512, rtol=1e-12)
    padded = kf.encode(np.float32([0, 0, 0]), kf.Amplitude(size), dtype=dtype)
    np.testing.assert_allclose(padded[0], [0, 0, 0, 1], rtol=1e-15)


def test_phases_are_worked_out_in_float64():
    x = 20_000.123456789
    got = kf.encode([x], "angle", dtype="complex64")
    np.testing.assert_allclose(got[0], [np.cos(x), np.sin(x)], atol=1e-7)


@pytest.mark.parametrize("index", [[16_777_217], np.float64([16_777_217]), np.uint32([16_777_217])])
def test_an_index_never_passes_through_float32(index, dtype):
    state = kf.encode(index, "basis", qubits=25, dtype=dtype)[0]
    assert state[16_777_217] == 1
    assert np.count_nonzero(state) == 1


@pytest.mark.parametrize(
    "index",
    [np.float32([2**24]), np.float16([2048]), torch.tensor([256], dtype=torch.bfloat16), [2.0**53]],
    ids=str,
)
def test_a_float_that_may_be_rounded_is_no_index(index):
    with pytest.raises(kf.RowError, match="may have rounded"):
        kf.encode(index, "basis", qubits=25, dtype="complex64")


BAD_ROWS = [
    ("amplitude", [0, 0, 0], "all zero"),
    ("amplitude", [1, np.nan, 1], "feature 1 is NaN"),
    ("amplitude", [1, 1, -np.inf], "feature 2 is -inf"),
    *((name, [0, np.inf, 0], "not finite") for name in ("angle", "phase", "iqp", "qiskit-z")),
    ("qiskit-zz:alpha=0", [0, 0, np.nan], "not finite"),
    ("pennylane-iqp", [1e200, 1e200, 0], "so large"),
    ("qiskit-zz", [1.7e9, 1.6e9, 0], "no correct digit"),
    ("pennylane-iqp", [1e8, 1e8, 0], "no correct digit"),
    ("qiskit-z:alpha=0.3", [0, 1e20, 0], "no correct digit"),
    ("pennylane-basis", [0, 2, 0], "feature 1 is 2"),
    ("pennylane-basis", [0, -1, 0], "no bit string"),
    *(("basis", [index], "from 0 to 3") for index in (-1, 4, 0.5)),
    ("basis", [np.nan], "not finite"),
]


@pytest.mark.parametrize(("encoding", "bad", "cause"), BAD_ROWS)
def test_bad_rows_are_named_or_skipped(encoding, bad, cause, dtype):
    rows = np.ones((30_000, len(bad)))
    rows[::3, 0] = 0
    options = {"qubits": 2 if encoding == "basis" else None, "dtype": dtype}
    clean = kf.encode(rows, encoding, **options)
    places = [17, 18, 20_000, 29_999]
    rows[places] = bad

    with pytest.raises(kf.RowError, match=f"row 17 .*{cause}.*skip") as raised:
        kf.encode(rows, encoding, **options)
    assert pickle.loads(pickle.dumps(raised.value)).row == 17

    kept = np.delete(np.arange(len(rows)), places)
    states = kf.encode(rows, encoding, invalid="skip", **options)
    assert np.array_equal(states.rows, kept)
    assert same_bits(states, clean[kept])
    assert np.array_equal(states.norms, clean[kept].norms)


def test_no_rows_and_no_valid_rows():
    assert kf.encode(np.empty((0, 5))).shape == (0, 8)
    assert kf.encode([], "basis", qubits=2).shape == (0, 4)
    assert kf.encode(np.zeros((3, 2)), invalid="skip").numpy().shape == (0, 2)


@pytest.mark.parametrize(
    ("data", "keywords", "message"),
    [
        ([1, 2], {"encoding": "basis"}, "needs `qubits`"),
        ([[1], [2]], {}, "needs `qubits`"),
        ([[1, 2]], {"encoding": "basis", "qubits": 2}, "one index a row"),
        ([1, 2, 3], {"qubits": 1}, "at least 2 qubits"),
        ([1, 2, 3], {"encoding": "angle", "qubits": 4}, "needs 3 qubits"),
        ([1, 2], {"encoding": "iqp"}, r"n\(n\+1\)/2"),
        ([1j, 2], {"encoding": "angle"}, "real values"),
        ([1, 2], {"encoding": "qiskit-zz:entanglement=[(0,2)]"}, "outside the qubits"),
        ([[], []], {}, "have none"),
        ([1, 2], {"qubits": 0}, "at least 1"),
        ([1, 2], {"qubits": -1}, "a count"),
        ([1, 2], {"dtype": "float32"}, "complex64, complex128"),
        ([1, 2], {"order": "middle"}, "little, big"),
        ([1, 2], {"invalid": "zero"}, "error, skip"),
        ([1, 2], {"layout": "NCHW->NHWC"}, "names 4 axes"),
        ([1, 2], {"encoding": "qiskit-zz:entanglement=none"}, r"\[\] for none"),
        ([1, 2], {"encoding": "pennylane-iqp:pattern=none"}, r"\[\] for none"),
        ([1, 2**53 + 1], {"encoding": "angle"}, "no correct digit"),
        ([1, 2], {"encoding": "zz"}, "there is no encoding"),
    ],
)
def test_unsuited_requests_say_why(data, keywords, message):
    with pytest.raises(ValueError, match=message):
        kf.encode(data, **keywords)


def test_error_types():
    assert issubclass(kf.FormatError, ValueError)
    assert issubclass(kf.RowError, ValueError)
    assert issubclass(kf.DeviceError, RuntimeError)
    with pytest.raises(FileNotFoundError, match=r"absent\.npy"):
        kf.encode("absent.npy")
    with pytest.raises(kf.DeviceError, match="cpu"):
        kf.encode([1, 2], device="abacus")
    with pytest.raises(TypeError, match="qbits"):
        kf.encode([1, 2], qbits=1)
    assert kf.devices()[0] == "cpu"


def test_what_cannot_fit_is_refused_with_its_size():
    needed = kf.estimate_memory(3, 45, dtype="complex64")
    assert needed == 3 * 2**45 * 8
    with pytest.raises(MemoryError, match=f"{needed} bytes.*fewer"):
        kf.encode(np.ones((3, 45)), "angle", dtype="complex64")
    with pytest.raises(MemoryError, match=r"2\^70004 bytes.*qubit per feature"):
        kf.encode(np.ones(70_000), "qiskit-zz")
    with pytest.raises(MemoryError):
        kf.encode([1, 2], qubits=10**12)


def test_gradients_are_never_cut_silently():
    tensor = torch.ones(2, 4, requires_grad=True)
    for data in (tensor, tensor * 2, list(tensor), [[tensor[0, 0], 1.0]]):
        with pytest.raises(ValueError, match=r"ketflow\.torch"):
            kf.encode(data)


def test_encoding_classes_are_frozen_values():
    encoding = kf.ZZFeatureMap(reps=3, entanglement=np.array([[0, 1]]), alpha=np.float32(0.1))
    assert {pickle.loads(pickle.dumps(encoding))} == {encoding}
    with pytest.raises(AttributeError):
        encoding.reps = 1
    with pytest.raises(ValueError, match="repetitions"):
        kf.ZFeatureMap(reps=0)
    text = f"Qiskit-ZZ: REPS=3, entanglement=[(0, 1)], alpha={float(np.float32(0.1))}"
    assert same_bits(kf.encode([1, 2], encoding), kf.encode([1, 2], text))


@pytest.mark.parametrize("kind", [kf.ZFeatureMap, kf.ZZFeatureMap])
def test_qiskits_number_of_qubits_is_not_taken_for_reps(kind):
    with pytest.raises(TypeError, match="positional"):
        kind(4)
