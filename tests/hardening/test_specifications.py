"""Corners of Arrow, Parquet and DLPack that their specifications allow, or rule out."""

import ctypes
import struct
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import SPARK, arrow

import ketflow as kf


def write_stream(path, batches, **options):
    options = pa.ipc.IpcWriteOptions(**options)
    with pa.ipc.new_stream(path, batches[0].schema, options=options) as writer:
        for batch in batches:
            writer.write_batch(batch)


@pytest.mark.parametrize("version", [pa.ipc.MetadataVersion.V4, pa.ipc.MetadataVersion.V5])
def test_a_column_after_a_union(version):
    union = pa.UnionArray.from_sparse(pa.array([0, 0], pa.int8()), [pa.array([8, 9])])
    batch = pa.record_batch({"union": union, "x": [1, 2], "y": [3, 4]})
    write_stream("a.arrows", [batch], metadata_version=version)
    assert kf.read("a.arrows", columns=["x", "y"]).tolist() == [[1, 3], [2, 4]]


@pytest.mark.parametrize("legacy", [False, True])
def test_a_second_stream_is_not_dropped(legacy):
    write_stream("a.arrows", [pa.record_batch({"x": [1]})], use_legacy_format=legacy)
    data = Path("a.arrows").read_bytes()
    for whole in (data[: -4 if legacy else -8], data + bytes(100)):
        Path("a.arrows").write_bytes(whole)
        assert kf.read("a.arrows").tolist() == [[1]]
    Path("a.arrows").write_bytes(data * 2)
    with pytest.raises(kf.FormatError, match="more follows"):
        kf.read("a.arrows")


def test_a_batch_that_the_footer_lists_is_not_skipped():
    arrow(pa.ipc.new_file, pa.table({"x": range(8)}))("a.arrow")
    before, marker, after = Path("a.arrow").read_bytes()[:-16].rpartition(b"\xff\xff\xff\xff\x88")
    tail = Path("a.arrow").read_bytes()[-16:]
    Path("a.arrow").write_bytes(before + bytes(len(marker)) + after + tail)
    with pytest.raises(kf.FormatError, match="is no record batch"):
        kf.read("a.arrow")


def coded(index, dictionary):
    return pa.record_batch({"x": pa.DictionaryArray.from_arrays([index], dictionary)})


def test_dictionaries_grow_and_are_replaced():
    batches = [coded(0, [5]), coded(1, [5, 6]), coded(0, [7]), coded(1, [7, 8])]
    write_stream("a.arrows", batches, emit_dictionary_deltas=True)
    assert kf.read("a.arrows").ravel().tolist() == [5, 6, 7, 8]


def test_deltas_do_not_keep_a_dictionary_for_every_batch(refusal):
    values = pa.array(range(300_000))
    batches = [coded(end - 1, values[:end]) for end in range(299_400, 300_000)]
    write_stream("a.arrows", batches, emit_dictionary_deltas=True)
    assert refusal("print(kf.read('a.arrows')[[0, -1], 0])") == "[299399 299998]"


def test_a_dictionary_of_spark_vectors():
    column = pa.DictionaryArray.from_arrays([1, 0], SPARK["x"].chunk(0))
    assert kf.read(pa.table({"x": column})).tolist() == [[1, 2, 3], [0, 2, 0]]


def test_decimals_beyond_64_bits():
    values = [Decimal(sign * (2**bits + 5)) for bits in (63, 64, 128) for sign in (1, -1)]
    table = pa.table({"x": pa.array(values, pa.decimal256(60, 0))})
    assert kf.read(table).ravel().tolist() == list(map(float, values))


class Stream:
    def __init__(self, *chunks):
        self.__arrow_c_stream__ = pa.chunked_array(chunks).__arrow_c_stream__


def test_a_stream_of_structs_with_an_offset_or_a_null_row():
    rows = pa.StructArray.from_arrays([[1, 2, 3]], ["x"], mask=pa.array([True, False, False]))
    assert kf.read(Stream(rows[1:])).tolist() == [[2], [3]]
    with pytest.raises(kf.FormatError, match="row 2 is null as a whole"):
        kf.read(Stream(rows[1:], rows))
    with pytest.raises(TypeError, match="not a table"):
        kf.read(Stream([1, 2]))


def test_a_parquet_summary_file():
    table, footers = pa.table({"x": [1]}), []
    pq.write_table(table, "part.parquet", metadata_collector=footers)
    footers[0].set_file_path("part.parquet")
    pq.write_metadata(table.schema, "_metadata", metadata_collector=footers)
    with pytest.raises(kf.FormatError, match="summarises other Parquet files"):
        kf.read("_metadata")


@pytest.mark.parametrize("column", [[7] * 21, [[7, 7]] * 21], ids=["numbers", "lists"])
def test_a_row_group_that_understates_its_rows(column):
    pq.write_table(pa.table({"x": column}), "a.parquet", store_schema=False)
    before, _, after = Path("a.parquet").read_bytes().rpartition(b"\x16\x2a")
    Path("a.parquet").write_bytes(before + b"\x16\x28" + after)
    assert pq.read_metadata("a.parquet").row_group(0).num_rows == 20
    with pytest.raises(kf.FormatError, match="rows"):
        kf.read("a.parquet")


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("rows", [1, 2, 33, 129, 30_000])
def test_delta_encoded_labels(encoding, version, rows):
    names = [f"name {row**3 % 1001}" for row in range(rows)]
    options = {"use_dictionary": False, "column_encoding": {"y": encoding}}
    table = pa.table({"x": np.ones(rows), "y": names})
    pq.write_table(table, "a.parquet", data_page_version=version, **options)
    assert kf.encode("a.parquet", "angle", label="y").labels.tolist() == names


def test_a_page_that_makes_the_parquet_crate_panic(capfd):
    table = pa.table({"x": [Decimal("1.25")] * 6})
    pq.write_table(table, "a.parquet", compression=None)
    # The dictionary page becomes an index page, which is skipped.
    Path("a.parquet").write_bytes(Path("a.parquet").read_bytes().replace(b"\x15\4", b"\x15\2", 1))
    with pytest.raises(kf.FormatError, match="a page does not hold what its header says"):
        kf.read("a.parquet")
    assert capfd.readouterr().err == ""


class Edited:
    """NumPy's versioned capsule, with the bytes at an offset in its struct overwritten."""

    MAJOR, NDIM, LANES, SHAPE, STRIDES, BYTE_OFFSET = 0, 48, 54, 56, 64, 72

    def __init__(self, array, offset, data):
        self.capsule = array.__dlpack__(max_version=(1, 0))
        pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )
        ctypes.memmove(pointer(self.capsule, b"dltensor_versioned") + offset, data, len(data))

    def __dlpack__(self, **_):
        return self.capsule


def test_dlpack_offsets_and_absent_strides():
    rows = np.arange(6.0).reshape(3, 2)[:2]
    assert kf.read(Edited(rows, Edited.STRIDES, bytes(8))).tolist() == [[0, 1], [2, 3]]
    shifted = Edited(rows, Edited.BYTE_OFFSET, struct.pack("Q", 16))
    assert kf.read(shifted).tolist() == [[2, 3], [4, 5]]


@pytest.mark.parametrize(
    ("offset", "data", "error", "message"),
    [
        (Edited.MAJOR, b"\2", BufferError, "version after 1"),
        (Edited.NDIM, b"\xff" * 4, BufferError, "no shape"),
        (Edited.SHAPE, bytes(8), BufferError, "no shape"),
        (Edited.LANES, b"\2", TypeError, "unsupported"),
    ],
)
def test_a_dlpack_tensor_that_cannot_be_read(offset, data, error, message):
    with pytest.raises(error, match=message):
        kf.read(Edited(np.eye(2), offset, data))


def test_read_only_memory_is_not_put_in_a_legacy_capsule():
    values = kf.SparseTensor([[0]], [1.0], (2,))._native.values
    with pytest.raises(BufferError, match="read-only"):
        values.__dlpack__()
