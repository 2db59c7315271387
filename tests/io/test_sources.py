"""Many files, gzip, labels from elsewhere, and files that are not what they seem."""

import gzip
import os
import struct
import sys

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import safetensors.numpy
import torch
from pyarrow import feather

import ketflow as kf


def idx(array):
    code = {"u1": 8, "i1": 9, "i2": 11, "i4": 12, "f4": 13, "f8": 14}[array.dtype.str[1:]]
    header = struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape)
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("kind", ["u1", "i1", "i2", "i4", "f4", "f8"])
def test_idx(tmp_path, kind):
    array = np.arange(24).reshape(2, 3, 4).astype(kind)
    (tmp_path / "data").write_bytes(idx(array))
    got = kf.read("data")
    assert (got.dtype, got.tolist()) == (kind, array.tolist())


def test_mnist_as_it_is_downloaded(tmp_path, command):
    images = np.random.default_rng(0).integers(256, size=(50_000, 28, 28), dtype="u1")
    digits = images[:, 0, 0] % 10
    (tmp_path / "images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(images), 0))
    (tmp_path / "labels-idx1-ubyte.gz").write_bytes(gzip.compress(idx(digits)))
    for label in ("labels-idx1-ubyte.gz", tmp_path / "labels-idx1-ubyte.gz"):
        states = kf.encode("images-idx3-ubyte.gz", label=label, dtype="complex64")
        assert np.array_equal(states.labels, digits)
    assert np.array_equal(states[-9:], kf.encode(images[-9:], dtype="complex64"))


def test_gzip_in_several_members_and_cut_short(tmp_path):
    packed = gzip.compress(b"a,b\n1,2\n") + gzip.compress(b"3,4\n")
    (tmp_path / "a.CSV.GZ").write_bytes(packed)
    assert kf.read("a.CSV.GZ").tolist() == [[1, 2], [3, 4]]
    (tmp_path / "a.CSV.GZ").write_bytes(packed[:-5])
    with pytest.raises(kf.FormatError, match="gzip data is cut short"):
        kf.read("a.CSV.GZ")


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("0\n1\n1\n", [0, 1, 1]),
        ("y\n0\n1\n1\n", [0, 1, 1]),
        ("0\n0.5\n1\n", [0, 0.5, 1]),
        ("cat\ndog\nankle boot\n", ["cat", "dog", "ankle boot"]),
        ("kind\ncat\ndog\ncat\n", ["cat", "dog", "cat"]),
        (",kind\n0,cat\n1,dog\n2,cat\n", ["cat", "dog", "cat"]),
    ],
)
def test_labels_in_a_text_file(tmp_path, text, want):
    (tmp_path / "y.csv").write_text(text)
    assert kf.encode(np.eye(3), label="y.csv").labels.tolist() == want


@pytest.mark.parametrize("labels", [[5, 6, 7], ["a", "b", "c"]], ids=str)
def test_labels_as_values_or_in_npy(labels):
    np.save("y.npy", labels)
    for label in (labels, np.array(labels), pd.Series(labels), "y.npy"):
        states = kf.encode([[1, 0], [0, 0], [0, 1]], label=label, invalid="skip")
        assert states.labels.tolist() == labels[::2]
        with pytest.raises(kf.FormatError, match=r"2 rows, but .* has 3 labels"):
            kf.encode(np.eye(2), label=label)


@pytest.mark.parametrize("text", ["0\n1\n0\n1\n", "a\nb\nc\nd\n", "a\nb\na\nb\n", "y\n1\n2\n"])
def test_a_label_file_is_never_made_to_fit(tmp_path, text):
    (tmp_path / "y.csv").write_text(text)
    with pytest.raises(kf.FormatError, match=r"3 rows, but y\.csv has [24] labels"):
        kf.encode(np.eye(3), label="y.csv")


@pytest.mark.parametrize("labels", [["a", np.nan], pd.Series(["a", None]), pa.array([1, None])])
def test_a_missing_label_in_memory(labels):
    with pytest.raises(kf.RowError, match="row 1 has no label"):
        kf.encode(np.eye(2), label=labels)


def test_separate_labels_need_an_order_that_is_beyond_doubt(tmp_path):
    (tmp_path / "x").mkdir()
    for number in (2, 10):
        np.save(f"x/{number}.npy", [[number, 0]])
        np.save(f"y{number}.npy", [number])
    np.save("all.npy", [10, 2])
    np.save("rows.npy", [[10, 0], [2, 0]])
    for source, label in [
        (["x/2.npy", "x/10.npy"], [2, 10]),
        (["x/10.npy", "x/2.npy"], [10, 2]),
        (["x/10.npy", "x/2.npy"], "all.npy"),
        (["x/2.npy", "x/10.npy"], "y*.npy"),
        ("x", "y*.npy"),
    ]:
        states = kf.encode(source, label=label)
        assert np.array_equal(states.labels, states.norms), (source, label)
    for source, label in [
        ("x", [10, 2]),
        ("x/*.npy", "all.npy"),
        (["x/10.npy", "x/2.npy"], "y*.npy"),
        ("rows.npy", "y*.npy"),
    ]:
        with pytest.raises(ValueError, match=r"2\.npy comes before .*10\.npy by number.* list"):
            kf.encode(source, label=label)


def test_nameless_columns_do_not_slide_between_files(tmp_path):
    (tmp_path / "1.csv").write_text("1.5,2.5,\n")
    (tmp_path / "2.csv").write_text(",7.5,8.5\n")
    with pytest.raises(kf.FormatError, match="empty columns at its left"):
        kf.read("*.csv")


def test_a_column_wins_over_a_file_of_its_name(tmp_path):
    (tmp_path / "y").write_text("9\n")
    (tmp_path / "a.csv").write_text("a,b,y\n1,2,3\n")
    assert kf.encode("a.csv", label="y").labels.tolist() == [3]


def test_folders_globs_and_lists(tmp_path):
    (tmp_path / "set/_temporary").mkdir(parents=True)
    (tmp_path / "set/z").mkdir()
    for number, name in [(1, "part-1"), (2, "part-2"), (10, "part-10"), (11, "z/license_plates")]:
        pd.DataFrame({"a": [number]}).to_parquet(f"set/{name}.parquet")
    for name in ("_SUCCESS", ".part-1.parquet.crc", "README.md", "_temporary/part-9.parquet"):
        (tmp_path / "set" / name).write_text("not data")
    for source, want in [
        ("set", [1, 2, 10, 11]),
        (tmp_path / "set/*", [1, 2, 10, 11]),
        ("./set/**/*.parquet", [1, 2, 10, 11]),
        ("set/part-?.parquet", [1, 2]),
        (sorted(tmp_path.glob("set/part*")), [1, 10, 2]),
        (["set/z", "set/part-2.parquet"], [11, 2]),
    ]:
        assert kf.read(source).ravel().tolist() == want, source
    for nothing in ("set/*.npy", "absent/*"):
        with pytest.raises(FileNotFoundError, match=nothing[:4]):
            kf.read(nothing)
    (tmp_path / "set/_delta_log").mkdir()
    for source in ("set", "set/z/*.parquet"):
        with pytest.raises(kf.FormatError, match="Delta Lake"):
            kf.read(source)


def test_natural_order():
    names = ["1-1", "01", "1", "1部", "002", "9" * 30, "1" + "0" * 30, "B", "a-2", "a1", "a01b"]
    for position, name in enumerate(names):
        np.save(f"{name}.npy", [[position]])
    assert kf.read("*.npy").ravel().tolist() == list(range(len(names)))


def test_links_never_double_the_rows(tmp_path):
    for number, name in enumerate(["runs/v1", "runs/v2", "outside"], 1):
        (tmp_path / name).mkdir(parents=True)
        np.save(f"{name}/a.npy", [[number]])
    links = {"latest": "v2", "a.npy": "v2/a.npy", "v1/up": "..", "x": "../outside", "y": "x"}
    for name, target in links.items():
        os.symlink(target, f"runs/{name}")
    for source in ("runs", "runs/*", "runs/*/*.npy", "runs/**", "runs/**/a.npy"):
        assert kf.read(source).ravel().tolist() == [1, 2, 3], source
    assert kf.read(["runs/a.npy", "runs/a.npy"]).ravel().tolist() == [2, 2]
    for overlapping in (["runs/latest", "runs/v2"], ["runs/a.npy", "runs/v2/a.npy"]):
        with pytest.raises(ValueError, match="come twice"):
            kf.read(overlapping)
    os.symlink("absent.npy", "runs/broken.npy")
    with pytest.raises(FileNotFoundError, match="broken"):
        kf.read("runs")


@pytest.mark.parametrize("second", ["runs/a/y.npy", "runs/b/x.npy"])
def test_hard_links_count_only_in_a_list_of_files(second):
    os.makedirs("runs/a")
    os.makedirs("runs/b")
    np.save("runs/a/x.npy", [[1]])
    os.link("runs/a/x.npy", second)
    refusal = f"runs/a/x.npy and {second} are hard links.* as a list"
    for source in ("runs", "runs/*/*.npy", "runs/**"):
        with pytest.raises(ValueError, match=refusal):
            kf.read(source)
    with pytest.raises(ValueError, match=refusal):
        kf.encode(np.ones((2, 2)), label="runs/*/*.npy")
    with pytest.raises(ValueError, match="hard links"):
        kf.read(["runs/a", second])
    assert kf.read(["runs/a/x.npy", second]).tolist() == [[1], [1]]
    assert kf.read("runs/a/x*").tolist() == [[1]]


def test_rows_in_memory_refuse_label_files_that_sort_in_two_ways():
    for number in (2, 10):
        np.save(f"y-{number}.npy", [number])
    rows = np.ones((2, 2))
    for features in (rows, pd.DataFrame(rows, columns=["a", "b"])):
        with pytest.raises(ValueError, match="by number and after it by alphabet"):
            kf.encode(features, label="y-*.npy")
    os.rename("y-2.npy", "y-02.npy")
    assert kf.encode(rows, label="y-*.npy").labels.tolist() == [2, 10]


def test_a_table_is_found_through_links_and_from_within(tmp_path, monkeypatch):
    for folder in ("table/_delta_log", "table/p=1", "other/.hoodie", "far"):
        (tmp_path / folder).mkdir(parents=True)
    for folder in ("table/p=1", "far"):
        pd.DataFrame({"a": [1]}).to_parquet(f"{folder}/a.parquet")
    os.symlink("table/p=1", "into")
    os.symlink("../far", "other/out")
    monkeypatch.chdir("table/p=1")
    for source in (".", "*.parquet", "../../into", "../../other"):
        with pytest.raises(kf.FormatError, match=r"is a (Delta Lake|Hudi) table"):
            kf.read(source)
    assert kf.read("../../far").tolist() == [[1]]


def test_columns_are_matched_by_name_and_types_are_widened(tmp_path, command):
    (tmp_path / "1.csv").write_text("a,b,y\n1,2,0\n")
    (tmp_path / "2.csv").write_text("a,b,y\n")
    (tmp_path / "3.csv").write_text("y;b;a\n0,5;4;3,5\n1;0;0\n")
    assert kf.read("*.csv", label="y").tolist() == [[1, 2], [3.5, 4], [0, 0]]
    with pytest.raises(kf.RowError, match=r"3\.csv, line 3: row 2 "):
        kf.encode("*.csv", label="y")
    command("encode", "1.csv", "3.csv", "--label=y", "-e", "angle", "-o", "o.npz", check=True)
    assert np.load("o.npz")["labels"].tolist() == [0, 0.5, 1]


@pytest.mark.parametrize(
    ("second", "options", "message"),
    [
        ("a,c,y\n1,2,3\n", {}, 'the columns "c", but 1.csv has the columns "b"'),
        ("Internal error, try again\n", {}, "the columns .*Internal error.*, but 1.csv"),
        ("1,2,3\n", {}, "no column names, but 1.csv"),
        ("a,b,y\n1,2,cat\n", {"label": "y"}, "text as labels, but 1.csv"),
        ("y,a,b\n1,2,3\n", {"label": -1, "columns": ["a"]}, 'labels in "b", but 1.csv'),
    ],
)
def test_a_mismatch_names_both_files(tmp_path, second, options, message):
    (tmp_path / "1.csv").write_text("a,b,y\n1,2,3\n")
    (tmp_path / "2.csv").write_text(second)
    with pytest.raises(kf.FormatError, match=rf"2\.csv: .*{message}"):
        kf.read("*.csv", **options)


def test_arrays_that_do_not_join(tmp_path):
    for name, shape in {"a": (2, 3), "b": (2, 4), "c": 4, "d": 4}.items():
        np.save(name, np.ones(shape))
    (tmp_path / "a.csv").write_text("1,1,1\n")
    for source, message in [
        ("[ab].npy", r"b\.npy: .*\[4\], but a\.npy .*\[3\]"),
        ("a.*", r"a\.npy: it is npy, but a\.csv is csv"),
        ("[cd].npy", "each file has one axis"),
    ]:
        with pytest.raises(ValueError, match=message):
            kf.encode(source)


def test_more_files_than_handles(tmp_path, python):
    for number in range(300):
        (tmp_path / f"{number}.csv.gz").write_bytes(gzip.compress(b"%d,7\n" % number))
        np.save(f"{number}.npy", [[number, 7]])
    printed = python("""
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))
        print(*(kf.read(glob)[:, 0].tolist() == [*range(300)] for glob in ("*.gz", "*.npy")))
    """)
    assert printed == "True True"


def write_hdf5(path, rows):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=rows, compression="gzip")


def lists(rows):
    return pa.table({"x": rows.tolist()})


BINARY = {
    "a.npy": np.save,
    "a.npz": np.savez_compressed,
    "a.pt": lambda path, rows: torch.save(torch.tensor(rows), path),
    "a.safetensors": lambda path, rows: safetensors.numpy.save_file({"x": rows}, path),
    "a.h5": write_hdf5,
    "a.idx": lambda path, rows: path.write_bytes(idx(rows)),
    "a.parquet": lambda path, rows: lists(rows).to_pandas().to_parquet(path),
    "a.feather": lambda path, rows: feather.write_feather(lists(rows), path),
    "a.arrow": lambda path, rows: feather.write_feather(lists(rows), path, "uncompressed"),
}


@pytest.mark.parametrize("name", BINARY)
def test_damage_gives_an_error_with_the_name(tmp_path, name):
    path, rng = tmp_path / name, np.random.default_rng(0)
    BINARY[name](path, rng.normal(size=(9, 4)))
    whole = path.read_bytes()
    wrong = [b"<html>Not found</html>", b"version https://git-lfs.github.com/spec/v1\n", b"1,2\n"]
    for data in [*wrong, *(whole[:cut] for cut in range(0, len(whole) - 30, 13))]:
        path.write_bytes(data)
        with pytest.raises(kf.FormatError, match=name):
            kf.read(path)
    outcomes = set()
    for _ in range(600):
        data = bytearray(whole)
        data[rng.integers(len(data))] = rng.choice([0, 1, 0x7F, 0x80, 0xFF, rng.integers(256)])
        path.write_bytes(data)
        try:
            outcomes.add(type(kf.read(path)))
        except (kf.FormatError, MemoryError) as error:
            outcomes.add(type(error))
    assert kf.FormatError in outcomes


def test_a_file_that_changes_is_an_error_and_no_crash(python):
    printed = python(
        """
        import os, threading
        np.save("a.npy", np.ones((2**22, 4)))
        threading.Timer(0.5, os.truncate, ("a.npy", 1000)).start()
        try:
            kf.encode("a.npy", "qiskit-zz:reps=1000", dtype="complex64")
        except kf.FormatError as error:
            print(error)
    """,
        KETFLOW_NUM_THREADS="2",
    )
    assert "a.npy: it changed while it was being read" in printed


def test_an_option_without_effect_is_refused():
    np.save("a.npy", np.eye(2))
    for source in ("a.npy", np.eye(2)):
        for option in ({"key": "x"}, {"header": True}):
            with pytest.raises(ValueError, match="does not apply"):
                kf.encode(source, **option)


@pytest.mark.skipif(sys.platform != "linux", reason="needs any bytes in names")
def test_globs_find_every_name_and_errors_keep_names_as_text(tmp_path):
    (tmp_path / "sub/deep").mkdir(parents=True)
    for value, name in enumerate(["a", "caf\udce9", "sub/\x1b[2J", "sub/deep/b", "sub/_c"], -2):
        np.save(tmp_path / f"{name}.npy", [[value, 0]])
    for pattern, want in [
        ("*.npy", [-2, -1]),
        ("**", [-2, -1, 0, 2, 1]),
        ("**/*.npy", [-2, -1, 0, 2, 1]),
        ("s?b/**/b.npy", [1]),
        ("*/", [0, 1]),
        ("*/**", [0, 2, 1]),
        ("*/_c.npy", [2]),
        ("caf\udce9*", [-1]),
    ]:
        assert kf.read(f"{tmp_path}/{pattern}")[:, 0].tolist() == want
    with pytest.raises(kf.RowError, match=r"sub/\\u\{1b\}\[2J"):
        kf.encode(tmp_path)
