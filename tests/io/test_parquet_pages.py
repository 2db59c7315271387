"""Parquet's columns of numbers, however their pages are cut, encoded and compressed."""

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ketflow as kf

LISTS = {
    "fixed": pa.list_,
    "list": lambda item, length: pa.list_(item),
    "large": lambda item, length: pa.large_list(item),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.parquet"


def numbers(random, kind, shape):
    """Runs of one value among others, from few or many distinct ones."""
    distinct = random.choice([1, 2, 5, 300, 70_000])
    pool = np.frombuffer(random.bytes(8 * distinct), kind)[:distinct]
    count = int(np.prod(shape))
    repeats = random.choice([1, 3, 20], count, p=[0.9, 0.05, 0.05])
    return np.repeat(random.choice(pool, count), repeats)[:count].reshape(shape)


def any_options(random):
    return {
        "compression": random.choice(["none", "snappy", "zstd", "lz4"]),
        "data_page_version": random.choice(["1.0", "2.0"]),
        "data_page_size": random.choice([100, 5000, 1 << 20]),
        "dictionary_pagesize_limit": random.choice([500, 1 << 20]),
        "write_batch_size": random.choice([13, 1024]),
        "use_dictionary": bool(random.integers(3)),
        "write_statistics": bool(random.integers(2)),
        "write_page_checksum": bool(random.integers(2)),
    }


def lists_of(x, kind):
    flat = pa.array(x.ravel())
    return pa.FixedSizeListArray.from_arrays(flat, x.shape[1]).cast(
        LISTS[kind](flat.type, x.shape[1])
    )


def same_bits(got, want):
    return (got.dtype, got.shape, got.tobytes()) == (want.dtype, want.shape, want.tobytes())


@pytest.mark.parametrize("kind", "bhilBHILefd")
def test_columns(path, kind):
    random = np.random.default_rng(ord(kind))
    for shape in [(1, 1), (7, 3), (9, 8), (1000, 13), (3000, 300), (90_000, 9)]:
        x = numbers(random, kind, shape[::-1])
        item = pa.from_numpy_dtype(x.dtype)
        fields = [pa.field(f"x{at}", item, nullable=at % 2) for at in range(len(x))]
        options = any_options(random)
        pq.write_table(pa.table(list(x), pa.schema(fields)), path, **options)
        assert same_bits(kf.read(path), x.T), (shape, options)


@pytest.mark.parametrize("kind", LISTS)
def test_lists(path, kind):
    random = np.random.default_rng(len(kind))
    for shape in [(1, 1), (500, 1), (500, 2), (500, 9), (9000, 70), (3, 100_000)]:
        x = numbers(random, random.choice(list("Bhfd")), shape)
        options = any_options(random)
        pq.write_table(pa.table({"x": lists_of(x, kind)}), path, **options)
        assert same_bits(kf.read(path), x), (shape, options)


def test_a_dictionary_of_many_values(path):
    x = np.random.default_rng(0).permutation(np.arange(300_000, dtype=np.int32).repeat(2))
    pq.write_table(pa.table({"x": x}), path, dictionary_pagesize_limit=1 << 22)
    assert same_bits(kf.read(path), x[:, None])


def test_numbers_beside_other_columns(path):
    x = np.random.default_rng(0).integers(0, 2, (40_000, 6))
    names = np.array(["no", "yes"])[x[:, 5]]
    frame = pl.DataFrame({"a": x[:, 0], "b": x[:, 1] == 1, "y": names, "c": x[:, 2:5]})
    frame.write_parquet(path)
    assert same_bits(kf.read(path, columns=["c", "b", "a"]), x[:, [2, 3, 4, 1, 0]])
    assert kf.encode(path, "angle", label="y").labels.tolist() == names.tolist()


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_a_late_null_that_no_statistics_announce(path, version):
    options = {"data_page_size": 1000, "write_batch_size": 100, "data_page_version": version}
    x = np.random.default_rng(0).random((30, 24_000)).round(1)
    columns = {f"x{at}": pa.array(column) for at, column in enumerate(x)}
    columns["x7"] = pa.array(x[7], mask=np.arange(24_000) == 23_990)
    pq.write_table(pa.table(columns), path, write_statistics=False, **options)
    x[7, 23_990] = 0
    assert same_bits(kf.read(path, nulls="zero"), x.T)
    with pytest.raises(kf.FormatError, match=r"row 23990: column .x7. has a null"):
        kf.read(path)


@pytest.mark.parametrize(
    "lengths", [[2, 1, 3], [2, 3, 1], [9, 10, 8], [30, 29, 31], [2, 2, 1, 1, 4], [1, 0, 1]]
)
def test_ragged_lists_that_add_up(path, lengths):
    pq.write_table(pa.table({"x": [[1.5] * n for n in lengths]}), path, write_statistics=False)
    with pytest.raises(kf.FormatError, match="pad them to one length"):
        kf.read(path)


@pytest.mark.parametrize("use_dictionary", [False, True])
def test_a_page_that_fails_its_checksum(path, use_dictionary):
    x = np.random.default_rng(0).random(1000)
    options = {"compression": None, "use_dictionary": use_dictionary, "write_page_checksum": True}
    pq.write_table(pa.table({"x": x}), path, **options)
    path.write_bytes(path.read_bytes().replace(x[500].tobytes(), x[501].tobytes()))
    with pytest.raises(kf.FormatError, match="checksum"):
        kf.read(path)


@pytest.mark.parametrize("runs", [b"\x01\x00\x00\x60\x00", b"\x00\x00\x00\x00\x60"])
def test_indices_after_the_zero_that_ends_them(path, runs):
    """A bit width, and then each run's doubled length and its index."""
    pq.write_table(pa.table({"x": [5.5] * 24 + [6.5] * 24}), path, compression=None)
    sound = path.read_bytes()
    assert sound.count(b"\x01\x30\x00\x30\x01") == 1
    path.write_bytes(sound.replace(b"\x01\x30\x00\x30\x01", runs))
    with pytest.raises(kf.FormatError, match="damaged"):
        kf.read(path)
