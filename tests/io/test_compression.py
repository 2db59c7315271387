"""gzip, bzip2, xz, zstd and zip around a file of any format."""

import bz2
import gzip
import io
import lzma
import struct
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

import ketflow as kf

ROWS = [[3, 4], [6, 8]]
TEXT = b"a,b\n3,4\n6,8\n"
PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(name, data):
    Path(name).write_bytes(data)
    return name


def zipped(name, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(name, "w", method) as archive:
        for member, data in members.items():
            archive.writestr(member, data)
    return name


def saved(save, value):
    save(value, file := io.BytesIO())
    return file.getvalue()


NPY = saved(lambda rows, file: np.save(file, rows), ROWS)


@pytest.mark.parametrize("ending", ["gz", "bz2", "xz", "zip"])
def test_as_pandas_compresses(ending):
    pd.DataFrame(ROWS, columns=["a", "b"]).to_csv(f"t.csv.{ending}")
    assert kf.read(f"t.csv.{ending}").tolist() == ROWS


@pytest.mark.parametrize("ending", PACKERS)
def test_any_format_under_any_name(ending):
    pack = PACKERS[ending]
    assert kf.read(put(f"T.CSV.{ending.upper()}", pack(TEXT))).tolist() == ROWS
    assert kf.read(put("t.csv", pack(TEXT))).tolist() == ROWS
    assert kf.read(put("data", pack(NPY))).tolist() == ROWS
    assert kf.encode(put(f"a9a.{ending}", pack(b"7 1:3 2:4\n"))).labels.tolist() == [7]


@pytest.mark.parametrize("ending", PACKERS)
def test_no_stream_of_several_is_lost(ending):
    streams = [PACKERS[ending](part) for part in (b"", TEXT[:6], b"", TEXT[6:])]
    assert kf.read(put(f"t.csv.{ending}", b"".join(streams))).tolist() == ROWS
    for cut in range(1, len(streams[-1])):
        with pytest.raises(kf.FormatError, match=rf"t\.csv\.{ending}: .*cut short or damaged"):
            kf.read(put(f"t.csv.{ending}", b"".join(streams)[:-cut]))


def test_what_parallel_compressors_put_between_streams():
    frame = PACKERS["zst"](TEXT)
    skipped = struct.pack("<III", 0x184D2A50, 4, len(frame))
    assert kf.read(put("t.csv.zst", skipped + frame)).tolist() == ROWS
    padded = lzma.compress(TEXT[:6]) + bytes(8) + lzma.compress(TEXT[6:])
    assert kf.read(put("t.csv.xz", padded)).tolist() == ROWS


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_a_zip_file_as_macos_makes_it(method):
    members = {
        "set/": b"",
        "set/.DS_Store": b"\0",
        "set/README.md": b"1,2",
        "set/t.csv": TEXT,
        "__MACOSX/set/._t.csv": b"\0\5\x16\7",
    }
    assert kf.read(zipped("Archive.zip", members, method)).tolist() == ROWS
    assert kf.read(zipped("a.zip", {"x.npy": NPY, "__MACOSX/._x.npy": b"\0"})).tolist() == ROWS


def test_the_member_or_the_option_tells_the_format():
    assert kf.read(zipped("t.zip", {"rows": TEXT}), format="csv").tolist() == ROWS
    assert kf.read(zipped("t.zip", {"x.npy": NPY}), format="npy").tolist() == ROWS
    assert kf.read(zipped("t.zip", {"t.csv.gz": gzip.compress(TEXT)})).tolist() == ROWS
    checkpoint = saved(torch.save, torch.tensor(ROWS))
    assert kf.read(zipped("t.zip", {"t.pt": checkpoint})).tolist() == ROWS
    assert kf.read(put("t.zip", checkpoint)).tolist() == ROWS
    assert kf.read(zipped("t.zip", {"x.npy": NPY, "y.npy": NPY}), key="y").tolist() == ROWS


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"train.csv": TEXT, "test.csv": TEXT}, 'several files, "train.csv", "test.csv"; unzip'),
        ({"README.md": b"1"}, "no data file"),
        ({"[Content_Types].xml": b"<", "xl/workbook.xml": b"<"}, "spreadsheet"),
    ],
)
def test_a_zip_file_without_one_data_file(members, message):
    with pytest.raises(kf.FormatError, match=rf"t\.zip: .*{message}"):
        kf.read(zipped("t.zip", members))


def test_files_that_unpack_beyond_the_room_in_memory_keep_their_rows():
    rows = np.arange(6_000_000).reshape(3, -1, 5) // 1000
    for number, part in enumerate(rows):
        np.save("part.npy", part)
        put(f"{number}.npy.gz", gzip.compress(Path("part.npy").read_bytes(), 1))
    assert np.array_equal(kf.read("*.gz"), rows.reshape(-1, 5))


def test_empty_gzip_members_and_bytes_after_the_last():
    members = b"".join(map(gzip.compress, [b"", TEXT[:5], b"", b"", TEXT[5:], b""]))
    assert kf.read(put("t.csv.gz", members)).tolist() == ROWS
    with pytest.raises(kf.FormatError, match="gzip data is cut short or damaged"):
        kf.read(put("t.csv.gz", members + b"7,8\n"))


def test_a_changed_or_encrypted_member():
    data = Path(zipped("t.zip", {"t.csv": TEXT}, zipfile.ZIP_STORED)).read_bytes()
    with pytest.raises(kf.FormatError, match="CRC-32"):
        kf.read(put("t.zip", data.replace(b"6,8", b"6,9")))
    flagged = bytearray(data)
    flagged[data.index(b"PK\1\2") + 8] |= 1
    with pytest.raises(kf.FormatError, match="encrypted"):
        kf.read(put("t.zip", flagged))


def test_a_tar_file_is_named():
    pd.DataFrame(ROWS).to_csv("t.csv.tar.gz")
    with pytest.raises(kf.FormatError, match="a tar file; unpack it"):
        kf.read("t.csv.tar.gz")
