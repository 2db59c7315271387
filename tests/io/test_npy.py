import numpy as np
import pytest

import ketflow as kf


def saved(tmp_path, array):
    np.save(tmp_path / "data.npy", array)
    return tmp_path / "data.npy"


@pytest.mark.parametrize("kind", "?bhilBHILefdFD")
@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("order", "CF")
def test_every_type_and_order(tmp_path, kind, byte_order, order):
    values = np.arange(60).reshape(3, 4, 5) * (1 + 2j if kind in "FD" else 1)
    array = values.astype(byte_order + kind, order=order)
    got = kf.read(saved(tmp_path, array))
    assert got.dtype == np.dtype(kind)
    assert got.flags.writeable
    assert np.array_equal(got, array)


@pytest.mark.parametrize("shape", [(), (7,), (0, 3), (3, 0), (1, 1, 1, 1, 2)], ids=str)
def test_every_rank(tmp_path, shape):
    assert np.array_equal(kf.read(saved(tmp_path, np.ones(shape))), np.ones(shape))


@pytest.mark.parametrize("order", "CF")
def test_many_batches(tmp_path, order):
    rows = np.asarray(np.random.default_rng(0).normal(size=(45_000, 6, 10)), order=order)
    rows[[5, 44_000]] = 0
    path = saved(tmp_path, rows)
    assert np.array_equal(kf.read(path), rows)
    got, want = kf.encode(path, invalid="skip"), kf.encode(rows, invalid="skip")
    for field in ("rows", "norms"):
        assert np.array_equal(getattr(got, field), getattr(want, field))
    assert np.array_equal(got, want)
    rows[5] = 1
    with pytest.raises(kf.RowError, match=r"data\.npy: row 44000 is all zero"):
        kf.encode(saved(tmp_path, rows))


@pytest.mark.parametrize(
    ("shape", "kind"),
    [((9000, 70), ">f8"), ((33, 20_001), "<f8"), ((33_000, 520), "u1"), ((100, 23_000), "<f8")],
    ids=str,
)
def test_a_fortran_matrix_of_several_blocks_and_slabs(tmp_path, shape, kind):
    rows = np.random.default_rng(0).integers(1, 256, shape[::-1], np.uint8).astype(kind).T
    path = saved(tmp_path, rows)
    got = kf.read(path)
    assert got.flags.c_contiguous
    assert np.array_equal(got, rows)
    want = kf.encode(got[-600:])
    assert np.array_equal(kf.encode(rows[-600:]), want)
    if kind != "u1":
        assert np.array_equal(kf.encode(path)[-600:], want)


def test_one_axis_is_one_row_except_for_basis(tmp_path):
    path = saved(tmp_path, np.arange(200_000) % 4)
    assert kf.encode(path).shape == (1, 2**18)
    assert np.array_equal(kf.encode(path, "basis", qubits=2).numpy().argmax(1), np.load(path))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], "cut short"),
        (lambda data: data[:20], "cut short"),
        (lambda data: data.replace(b"(3, 2), }" + b" " * 18, b"(%d, 2), }" % 10**18), "too large"),
        (lambda data: data.replace(b"(3, 2), }" + b" " * 12, b"(%d, 2), }" % 10**12), "cut short"),
        (lambda data: data.replace(b"(3, 2)", b"(3,-2)"), "damaged"),
        (lambda data: data.replace(b"'<f8'", b"'|O' "), "pickled"),
        (lambda data: data + data, "second array"),
        (lambda data: b"1,2\n", "not an npy file"),
        (lambda data: b"", "empty"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (lambda data: b"\n<!DOCTYPE html><title>404</title>", "HTML"),
    ],
)
def test_damage_is_named(tmp_path, damage, message):
    path = saved(tmp_path, np.ones((3, 2)))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(kf.FormatError, match=rf"data\.npy: .*{message}"):
        kf.read(path)


def test_the_format_comes_from_the_name_the_bytes_or_the_option(tmp_path):
    path = saved(tmp_path, np.eye(2))
    for name in ("DATA.NPY", "data.bin"):
        path = path.rename(tmp_path / name)
        assert np.array_equal(kf.read(path), np.eye(2))
    path = path.rename(tmp_path / "data.csv")
    with pytest.raises(kf.FormatError, match="name says csv, but its first bytes say npy"):
        kf.read(path)
    assert np.array_equal(kf.read(path, format="npy"), np.eye(2))
