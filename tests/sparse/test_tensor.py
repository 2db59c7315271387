"""`SparseTensor` against `tf.sparse`, NumPy, SciPy and torch, on seeded random tensors."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import tensorflow as tf
import torch

import ketflow as kf

SEEDS = range(25)


def random_tensor(rng, shape=None, nnz=None):
    """Unordered, with duplicates and stored zeros."""
    shape = shape or tuple(rng.integers(1, 8, rng.integers(1, 5)).tolist())
    nnz = rng.integers(60) if nnz is None else nnz
    coords = rng.integers(shape, size=(nnz, len(shape)))
    return kf.SparseTensor(coords, rng.integers(-3, 9, nnz), shape)


def to_tf(tensor):
    return tf.SparseTensor(tensor.coords, tensor.values, tensor.shape)


def entries(coords, values):
    return list(zip(np.asarray(coords).tolist(), np.asarray(values).tolist(), strict=True))


def assert_same(ours, theirs, ties_in_any_order=False):
    assert ours.shape == tuple(theirs.dense_shape.numpy())
    assert np.array_equal(ours.coords, theirs.indices)
    tidy = sorted if ties_in_any_order else list
    assert tidy(entries(ours.coords, ours.values)) == tidy(entries(theirs.indices, theirs.values))
    assert_order_is_true(ours)


def assert_order_is_true(tensor):
    keys = tensor.coords[:, list(tensor.order or ())].tolist()
    assert keys == sorted(keys)


def dense(tensor):
    out = np.zeros(tensor.shape, tensor.dtype)
    np.add.at(out, tuple(tensor.coords.T), tensor.values)
    return out


@pytest.mark.parametrize("seed", SEEDS)
def test_operations_agree_with_tensorflow(seed):
    rng = np.random.default_rng(seed)
    unordered = random_tensor(rng)
    shape, rank = unordered.shape, len(unordered.shape)
    assert_same(unordered.reorder(), tf.sparse.reorder(to_tf(unordered)), True)
    for tensor in (unordered, unordered.reorder(), unordered.reorder(rng.permutation(rank))):
        theirs = to_tf(tensor)
        start, size = rng.integers(4, size=rank), rng.integers(9, size=rank)
        assert_same(tensor.slice(start, size), tf.sparse.slice(theirs, start, size))

        axis = int(rng.integers(-rank, rank))
        pieces = int(rng.integers(shape[axis])) + 1
        parts = tf.sparse.split(theirs, pieces, axis)
        for ours, part in zip(tensor.split(axis, pieces), parts, strict=True):
            assert_same(ours, part)

        other = random_tensor(
            rng, tuple(3 if at == axis % rank else n for at, n in enumerate(shape))
        )
        joined = tf.sparse.concat(axis, [theirs, to_tf(other), theirs])
        assert_same(kf.concat([tensor, other, tensor], axis), joined, True)
        assert_same(kf.concat([tensor], axis), theirs)

        for new in ([-1], [*shape[::-1], 1], [1, shape[-1], -1]):
            assert_same(tensor.reshape(new), tf.sparse.reshape(theirs, new))

        axes = rng.permutation(rank)
        assert_order_is_true(tensor.transpose(axes))
        assert_same(tensor.transpose(axes).reorder(), tf.sparse.transpose(theirs, axes), True)

        summed = tensor.coalesce()
        assert np.array_equal(dense(summed), dense(tensor))
        assert np.array_equal(tensor.to_dense(-7), tf.sparse.to_dense(to_tf(summed), -7))


@pytest.mark.parametrize(
    ("shape", "spread"),
    [
        ((1000, 70, 3), None),
        ((2**63 - 1, 5, 2**62, 2**40), None),
        ((2**62, 2**62, 9), (4, 1000, 9)),
        ((1, 1, 1), None),
    ],
    ids=str,
)
def test_large_sorts_are_stable(shape, spread):
    coords = np.random.default_rng(0).integers(spread or shape, size=(600_000, len(shape)))
    tensor = kf.SparseTensor(coords, np.arange(len(coords)), shape)
    for axes in (range(len(shape)), [2, 0], [-2]):
        got, want = tensor.reorder(axes), np.lexsort(coords[:, list(axes)[::-1]].T)
        assert np.array_equal(got.values, want)
        assert np.array_equal(got.coords, coords[want])


def test_groups_come_in_key_order():
    tensor = random_tensor(np.random.default_rng(0), (3, 4, 5), 40)
    groups = list(tensor.group([2, 0]))
    assert [key for key, *_ in groups] == sorted({(k, i) for i, _, k in tensor.coords.tolist()})
    for key, coords, values in groups:
        inside = (tensor.coords[:, [2, 0]] == key).all(1)
        assert entries(coords, values) == entries(tensor.coords[inside], tensor.values[inside])


def test_shapes_whose_product_overflows():
    big = 2**62
    tensor = kf.SparseTensor([[big - 1, 5, big - 2], [0, big - 1, 7]], [1.0, 2.0], (big,) * 3)
    split = tensor.reshape((big, 2**31, 2**31, -1))
    assert split.coords.tolist() == [[big - 1, 0, 5, big - 2], [0, 2**31 - 1, 2**31 - 1, 7]]
    assert np.array_equal(split.reshape(tensor.shape).coords, tensor.coords)
    assert tensor.split(0, 3)[2].coords.tolist() == [[big // 3 - 1, 5, big - 2]]
    assert tensor.slice((0, 6, 0), (2**63 - 1,) * 3).coords.tolist() == [[0, big - 7, 7]]
    with pytest.raises(MemoryError, match="keep it sparse"):
        tensor.to_dense()
    with pytest.raises(ValueError, match=r"below 2\^63"):
        kf.concat([tensor, tensor], 1)


@pytest.mark.parametrize("kind", "?bBiLefdFD")
def test_every_type(kind):
    tensor = kf.SparseTensor([[1], [0], [1]], np.array([1, 1, 1], kind), [3])
    want = np.array([1, 2, 0]).astype(kind)
    for got in (tensor.to_dense(), kf.SparseTensor.from_dense(want).to_dense()):
        assert (got.dtype, got.tolist()) == (kind, want.tolist())


def test_a_sum_never_wraps():
    tensor = kf.SparseTensor([[0], [0], [1]], np.uint8([200, 100, 1]), [2])
    with pytest.raises(ValueError, match="more than uint8 holds"):
        tensor.coalesce()
    assert kf.encode(tensor).norms[0] == np.hypot(300, 1)


def test_no_entries_and_no_axes():
    empty = kf.SparseTensor([], [], (2, 0, 3))
    assert empty.coalesce().reshape((0, 5)).to_dense().shape == (0, 5)
    scalar = kf.SparseTensor([[], []], [2, 3], ())
    assert (scalar.to_dense(), scalar.reshape((1, 1)).coords.tolist()) == (5, [[0, 0], [0, 0]])
    assert np.isnan(kf.SparseTensor([[0]], [1], [2]).to_dense(np.nan)[1])


@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "bsr", "dia", "lil", "dok"])
def test_scipy_both_ways(layout):
    matrix = sp.random_array((6, 8), density=0.3, rng=0, dtype="c16").asformat(layout)
    tensor = kf.SparseTensor.from_scipy(matrix)
    assert np.array_equal(tensor.to_dense(), matrix.toarray())
    assert np.array_equal(tensor.scipy().toarray(), matrix.toarray())


def test_torch_both_ways():
    values = torch.arange(24.0).reshape(2, 3, 4) % 5
    for theirs in (values.to_sparse(), values.to_sparse(1), values[0].to_sparse_csc()):
        assert kf.SparseTensor.from_torch(theirs).torch().to_dense().equal(theirs.to_dense())


def test_it_cannot_be_changed_from_outside():
    coords, values = np.array([[0], [1]]), np.array([1.0, 2.0])
    tensor = kf.SparseTensor(coords, values, [2])
    coords[0], values[0], tensor.torch()._values()[0], tensor.scipy().data[0] = 9, 9, 9, 9
    for part in (tensor.coords, tensor.values):
        with pytest.raises(ValueError, match="read-only"):
            part[0] = 9
    assert pickle.loads(pickle.dumps(tensor)).to_dense().tolist() == [1, 2]
    assert (tensor.order, tensor.nnz) == ((0,), 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: kf.SparseTensor([[0, 3]], [1], (2, 3)), r"entry 0 is at \[0, 3\], outside"),
        (lambda _: kf.SparseTensor([[-1]], [1], [2]), "outside"),
        (lambda _: kf.SparseTensor([[0]], [1], (2, 3)), "rank 2 needs"),
        (lambda _: kf.SparseTensor([[0]], [1, 2], [2]), "values of shape"),
        (lambda _: kf.SparseTensor([[0.5]], [1], [2]), "integers"),
        (lambda _: kf.SparseTensor([[0]], [1], [-2]), "shape takes"),
        (lambda tensor: tensor.slice([-1, 0], [1, 1]), "start takes"),
        (lambda tensor: tensor.slice([0], [1]), "each need 2"),
        (lambda tensor: tensor.split(0, 3), "1 to 2 pieces"),
        (lambda tensor: tensor.reorder([0, 0]), "distinct"),
        (lambda tensor: tensor.reorder([2]), "out of bounds"),
        (lambda tensor: tensor.transpose([0]), "no permutation"),
        (lambda tensor: tensor.reshape([4, -1]), "does not reshape"),
        (lambda tensor: kf.concat([tensor, tensor.transpose()], 0), "differ beside axis 0"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(kf.SparseTensor([[0, 1]], [1], (2, 3)))


@pytest.mark.parametrize(
    ("kind", "fill"), [("B", -1), ("b", 300), ("e", 1e6), ("l", 2**62 + 1), ("?", 2), ("f", 1j)]
)
def test_the_type_widens_for_the_fill(kind, fill):
    assert kf.SparseTensor([[0]], np.ones(1, kind), (2,)).to_dense(fill).tolist() == [1, fill]


@pytest.mark.parametrize("axes", [[], [0], [1, 0], [0, 1, 2], [2, 0, 1]])
def test_sorted_entries_are_cut_and_sorted_as_any_others(axes):
    rng, shape = np.random.default_rng(0), (40, 30, 50)
    tensor = kf.SparseTensor(rng.integers(shape, size=(70_000, 3)), np.arange(70_000), shape)
    tensor = tensor.reorder(axes)
    coords, values = tensor.coords, tensor.values
    for _ in range(25):
        size = rng.choice([0, 1, 1, 1, 7, 99, 99], 3)
        start = rng.integers(55, size=3) * rng.integers(2, size=3)
        inside = ((coords >= start) & (coords < start + size)).all(axis=1)
        box = tensor.slice(start, size)
        assert np.array_equal(box.coords, coords[inside] - start)
        assert np.array_equal(box.values, values[inside])
    for axis in range(3):
        for number, piece in enumerate(tensor.split(axis, 5)):
            inside = coords[:, axis] // (shape[axis] // 5) == number
            assert np.array_equal(piece.values, values[inside])
    for order in ([1], [2, 1], [1, 0, 2], [2, 1, 0], [0, 2, 1]):
        want = values[np.lexsort(coords.T[order[::-1]])]
        assert np.array_equal(tensor.reorder(order).values, want)


@pytest.mark.parametrize("shape", [(100_000,), (70_000, 1), (3, 50_001), (41, 37, 53)])
@pytest.mark.parametrize("order", "CF")
def test_large_dense_tensors_both_ways(shape, order):
    dense = np.random.default_rng(0).integers(-9, 4, shape).clip(0).astype("f4", order=order)
    tensor = kf.SparseTensor.from_dense(dense)
    assert np.array_equal(tensor.coords, np.argwhere(dense))
    assert np.array_equal(tensor.to_dense(), dense)
    for axis in range(len(shape)):
        twice = kf.concat([tensor, tensor], axis)
        assert np.array_equal(twice.coords, np.argwhere(np.concatenate([dense, dense], axis)))


@pytest.mark.parametrize("kind", "?hfdD")
@pytest.mark.parametrize("shape", [(3000, 500), (3, 10**6), (10**6, 1)], ids=str)
def test_large_matrices_agree_with_scipy(shape, kind):
    def assert_equal(arrays, matrix):
        for got, want in zip(arrays, (matrix.indptr, matrix.indices, matrix.data), strict=True):
            np.testing.assert_array_equal(got, want)

    rng = np.random.default_rng(0)
    # Most entries are in the first rows and columns, and many are duplicates.
    coords = (rng.random((2, 80_000)) ** 4 * np.c_[list(shape)]).astype("i4")
    mixed = sp.coo_array((rng.integers(1, 9, 80_000).astype(kind), coords), shape)
    rows = mixed.tocsr()
    for source in (mixed, rows, mixed.tocsc()):
        tensor = kf.SparseTensor.from_scipy(source)
        assert_order_is_true(tensor.slice([0, 0], [40, 40]))
        for spec in ("csr", "csc"):
            levels, want = tensor.to_levels(spec), rows.asformat(spec)
            assert_equal((levels.positions[1], levels.coordinates[1], levels.values), want)
            assert np.array_equal(levels.to_tensor().coords.T, want.tocoo().coords)
    tensor = kf.SparseTensor.from_scipy(rows)
    assert np.array_equal(tensor.to_dense(), rows.toarray())
    pieces = [rows, rows[:, :0], rows[:, :7]]
    joined = kf.concat([kf.SparseTensor.from_scipy(piece) for piece in pieces], 1)
    want = sp.hstack(pieces, "csr").tocoo()
    assert np.array_equal(joined.coords.T, want.coords)
    assert np.array_equal(joined.values, want.data)


@pytest.mark.parametrize("at", [1, 2**15, 2**15 + 1, 69_999])
def test_one_entry_out_of_order_or_bounds_is_noticed(at):
    def both(coords):
        matrix = sp.coo_array((70, 1000))
        matrix.coords, matrix.data = tuple(coords.T), np.ones(len(coords))
        yield lambda: kf.SparseTensor.from_scipy(matrix)
        yield lambda: kf.SparseTensor(coords, matrix.data, matrix.shape)

    coords = np.argwhere(np.ones((70, 1000)))
    assert [make().order for make in both(coords)] == [(0, 1)] * 2
    coords[[at - 1, at]] = coords[[at, at - 1]]
    assert [make().order for make in both(coords)] == [None] * 2
    for place in ([70, 0], [0, 1000], [-1, 0], [0, -(2**63)]):
        coords[at] = place
        for make in both(coords):
            with pytest.raises(ValueError, match=f"entry {at} is at"):
                make()


@pytest.mark.parametrize("shape", [(9,), (4, 5), (2**40, 3), (2, 3, 4)], ids=str)
def test_scipy_gets_what_its_constructor_would_make(shape):
    for nnz in (30, 0, 12):
        tensor = random_tensor(np.random.default_rng(nnz), shape, nnz)
        got = tensor.scipy()
        want = sp.coo_array((tensor.values, tuple(tensor.coords.T)), shape)
        np.testing.assert_equal(vars(got), vars(want))
        got.sum_duplicates()
        assert np.array_equal(got.data, tensor.coalesce().values)


@pytest.mark.parametrize("kind", "?hefdF")
@pytest.mark.parametrize("shape", [(), (10**5,), (3, 4), (50, 40, 30), (9,) * 4, (7,) * 6], ids=str)
def test_unsorted_entries_are_summed_as_sorted_ones_are(set_threads, shape, kind):
    set_threads(3)
    rng = np.random.default_rng(0)
    nnz = 100_000 if np.prod(shape) > 100 else 500
    coords = (rng.random((nnz, len(shape))) * shape).astype(int)
    values = rng.integers(-2, 3, nnz) * (1 + rng.random(nnz))
    tensor = kf.SparseTensor(coords, values.astype(kind), shape)
    summed = tensor.coalesce()
    want = np.zeros(shape, kind)
    want.reshape(-1)[summed.coords @ (np.array(want.strides, int) // want.itemsize)] = summed.values
    assert np.array_equal(tensor.to_dense(), want)
    assert np.array_equal(summed.to_dense(), want)
    assert np.array_equal(summed.transpose().to_dense(), want.T)


def test_only_the_whole_sum_of_unsorted_entries_must_fit():
    def summed(values):
        return kf.SparseTensor([[2], [1], [2], [2]], np.int8(values), (3,)).to_dense().tolist()

    assert summed([100, 1, 100, -100]) == [0, 1, 100]
    with pytest.raises(ValueError, match=r"at \[2\] add up to more than int8"):
        summed([100, 1, 100, -1])


@pytest.mark.parametrize("at", [None, 1, 2**15, 39_999])
@pytest.mark.parametrize(
    "shape", [(40_000,), (40, 1000), (4, 100, 100), (2, 2, 10, 10, 100)], ids=str
)
def test_one_duplicate_among_sorted_entries_is_never_lost(shape, at):
    coords = np.argwhere(np.ones(shape))
    if at:
        coords[at] = coords[at - 1]
    tensor = kf.SparseTensor(coords, np.arange(1, 40_001), shape)
    clean = tensor.coalesce()
    assert clean.nnz == 40_000 - bool(at)
    for made in [
        tensor,
        kf.SparseTensor.from_torch(tensor.torch()),
        tensor.transpose().reorder(),
        tensor.reshape((200, 200)),
        tensor.slice([0] * len(shape), [*shape[:-1], shape[-1] - 1]),
        *tensor.split(0, 2),
        kf.concat([clean, tensor], 0),
        kf.concat([tensor, clean], -1),
    ]:
        assert np.array_equal(made.to_dense(), dense(made))


@pytest.mark.parametrize("pieces", [3, 17])
@pytest.mark.parametrize("rank", [1, 2, 3, 4, 5])
def test_many_entries_are_cut_and_joined_at_any_rank(set_threads, rank, pieces):
    set_threads(3)
    tensor = random_tensor(np.random.default_rng(0), (3,) * (rank - 1) + (51,), 70_000)
    parts = tensor.split(-1, pieces)
    for part, want in zip(parts, np.split(dense(tensor), pieces, -1), strict=True):
        assert np.array_equal(dense(part), want)
    joined = kf.concat([part.reorder() for part in parts], -1)
    assert np.array_equal(joined.coords, tensor.reorder().coords)
    assert np.array_equal(joined.values, tensor.reorder().values)


def test_scipy_is_given_no_tensor_without_axes():
    with pytest.raises((TypeError, ValueError)):
        kf.SparseTensor(np.zeros((1, 0), int), [1], ()).scipy()
