"""What one call keeps for the next changes no result, and NumPy's arrays cross without a copy."""

import gc
import weakref

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import ketflow as kf

X = np.random.default_rng(0).random((5, 3))


def test_equal_keywords_of_another_type_are_checked_again():
    assert kf.encode([0], "basis", qubits=1).qubits == 1
    for qubits in (True, 1.0):
        with pytest.raises(ValueError, match="qubits is a count"):
            kf.encode([0], "basis", qubits=qubits)


def test_many_keywords_in_turn():
    for _ in range(2):
        for qubits in range(2, 40):
            assert kf.encode(X, qubits=qubits, sparse=True).qubits == qubits


@pytest.mark.parametrize("container", [np.array, list, torch.tensor, lambda v: np.array(v, ">f8")])
def test_numbers_that_change_between_calls(container):
    circuit = kf.Circuit(1, features=1, weights=1)
    circuit.ry(circuit.features[0] + circuit.weights[0], 0)
    numbers = container([0.5])
    for value in (0.5, 2.0):
        numbers[0] = value
        means = kf.expect([[1.0]], circuit, weights=numbers, scale=numbers, offset=numbers)
        assert_allclose(means, [[np.cos(3 * value)]])
        assert_allclose(kf.expect([[1.0]], "angle", scale=numbers), [[np.cos(2 * value)]])
        assert_allclose(kf.expect([[1.0]], "angle"), [[np.cos(2)]])


def test_a_circuit_that_grows_between_calls():
    circuit = kf.Circuit(1, features=1)
    circuit.ry(circuit.features[0], 0)
    assert_allclose(kf.expect([[1.0]], circuit), [[np.cos(1)]])
    circuit.ry(circuit.features[0], 0)
    assert_allclose(kf.expect([[1.0]], circuit), [[np.cos(2)]])


def test_an_option_that_is_changed_in_place():
    pad = np.array(0.0)
    encoding = kf.Amplitude(pad)
    assert kf.encode([1, 1, 1], encoding)[0, 3] == 0
    pad[()] = 1
    assert kf.encode([1, 1, 1], encoding)[0, 3] == 0.5


@pytest.mark.parametrize("narrow", [np.float16(0.1), np.float32(0.1), np.array(0.1, "f4")])
def test_options_that_numpy_calls_equal(narrow):
    for alpha in (0.1, narrow, 0.1):
        expected = kf.encode(X, f"qiskit-zz:alpha={float(alpha)}")
        assert_array_equal(kf.encode(X, kf.ZZFeatureMap(alpha=alpha)), expected)


def test_tensors_that_are_changed_in_place():
    alpha = torch.tensor(1.0)
    qubits = torch.tensor(2)
    for step in range(3):
        expected = kf.encode(X, f"qiskit-z:alpha={1 + step}")
        assert_array_equal(kf.encode(X, kf.ZFeatureMap(alpha=alpha)), expected)
        assert kf.encode(X, qubits=qubits).qubits == 2 + step
        alpha += 1
        qubits += 1


@pytest.mark.parametrize("method", ["__eq__", "__hash__"])
def test_ctrl_c_while_keywords_are_compared(monkeypatch, method):
    def interrupt(*_):
        raise KeyboardInterrupt

    kf.encode(X, kf.IQPEmbedding(2))
    monkeypatch.setattr(kf.IQPEmbedding, method, interrupt)
    with pytest.raises(KeyboardInterrupt):
        kf.encode(X, kf.IQPEmbedding(7))


def test_keywords_are_not_taken_from_the_callers_dict():
    keywords = {"order": "big", "sparse": False}
    kf.expect(kf.encode(X), **keywords)
    assert keywords == {"order": "big", "sparse": False}


def test_strides_that_are_no_multiple_of_the_element():
    records = np.zeros(X.shape, [("flag", "u1"), ("value", "f8")])
    records["value"] = X
    field = records["value"]
    assert_array_equal(kf.encode(field[::-1]), kf.encode(X[::-1].copy()))
    assert_array_equal(kf.expect(field, "angle", scale=field[0]), kf.expect(X, "angle", scale=X[0]))
    assert_array_equal(kf.kernel(field, np.broadcast_to(X[0], X.shape)), kf.kernel(X, X[[0] * 5]))


@pytest.mark.parametrize("kind", "?bhilBHILefdFD")
def test_arrays_come_back_in_numpys_own_types(kind):
    values = kf.read(np.ones((2, 3), kind))
    assert values.dtype is np.dtype(np.dtype(kind).name)
    assert values.flags.writeable
    assert values.flags.c_contiguous
    assert_array_equal(values, np.ones((2, 3)))


@pytest.mark.parametrize("call", [kf.encode, kf.kernel, kf.read, lambda x: list(kf.Loader(x))])
def test_the_data_is_released_and_a_result_keeps_its_memory(call):
    rows = X.copy()
    watch = weakref.ref(rows)
    result = np.asarray(call(rows))
    expected = result.copy()
    del rows
    gc.collect()
    assert watch() is None
    call(X[::-1])
    assert_array_equal(result, expected)


@pytest.mark.parametrize("other", [torch.float32, torch.float64])
def test_torch_rows_of_mixed_types_are_not_rounded(other):
    rows = [torch.tensor([2**24 + 1, 1]), torch.tensor([1, 2], dtype=other)]
    for given in (rows, [rows[0], rows[1].numpy()]):
        assert_array_equal(kf.encode(given), kf.encode([[2.0**24 + 1, 1], [1, 2]]))
