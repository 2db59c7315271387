"""Which columns are features and which are labels, by every route to the same table."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import scipy.sparse

import ketflow as kf

FEATURES = {"a": [3, 6], "b": [4, 8]}
ROWS = [[3, 4], [6, 8]]


@pytest.fixture(params=["csv", "parquet", "pandas", "polars", "arrow"])
def table(request, tmp_path):
    def table(columns):
        arrow, path = pa.table(columns), tmp_path / f"data.{request.param}"
        if request.param in ("csv", "parquet"):
            (pyarrow.csv.write_csv if request.param == "csv" else pq.write_table)(arrow, path)
            return path
        return {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}[request.param](
            columns
        )

    return table


@pytest.fixture
def csv(tmp_path):
    def csv(text, name="data.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return csv


@pytest.mark.parametrize("name", ["id", "ID", "patient_id", "PassengerId", "index", "rownames"])
@pytest.mark.parametrize("values", [[842302, 842517], [1.0, 2.0]], ids=str)
def test_an_identifier_is_refused_until_the_caller_decides(table, name, values):
    data = table({name: values, **FEATURES})
    with pytest.raises(kf.FormatError, match=f'"{name}" looks like an identifier.*`exclude`'):
        kf.read(data)
    for options in ({"exclude": [name]}, {"exclude": 0}, {"label": name}, {"columns": ["a", "b"]}):
        assert kf.read(data, **options).tolist() == ROWS
    assert kf.read(data, columns=[name, "a"])[:, 0].tolist() == values


def test_measurements_with_such_names_are_features(table):
    columns = {"Id": [0.5, 1], "grid": [1, 2], "ACID": [1, 2], "refractive index": [1, 2]}
    assert kf.read(table(columns)).shape == (2, 4)
    assert kf.read(table({"id": [1, 2]})).tolist() == [[1], [2]]


def test_exclude(table):
    data = table({"note": ["p", "q"], **FEATURES, "y": [0, 1]})
    for exclude in (["note", "y"], {"NOTE", -1}, (0, "y", 3)):
        assert kf.read(data, exclude=exclude).tolist() == ROWS
    assert kf.encode(data, label="y", exclude=["note", "y"]).labels.tolist() == [0, 1]
    assert kf.read(data, columns=[2, 1, 0], exclude="note").tolist() == [[4, 3], [8, 6]]
    with pytest.raises(kf.FormatError, match='no column "z"'):
        kf.read(data, exclude=["z"])


def test_exclude_from_a_matrix():
    rows = np.arange(12).reshape(2, 6)
    assert np.array_equal(kf.read(rows, exclude=[1, -2], label=0), rows[:, [2, 3, 5]])
    sparse = kf.read(scipy.sparse.csr_array(rows), exclude=[1, -2], label=0)
    assert np.array_equal(sparse.to_dense(), rows[:, [2, 3, 5]])


def test_exclude_takes_the_name_of_an_index():
    frame = pd.DataFrame(FEATURES, pd.Index([9, 4], name="id"))
    assert kf.read(frame, exclude=["id"]).tolist() == ROWS


@pytest.mark.parametrize(
    "options", [{"columns": {"a", "b"}}, {"columns": frozenset("a")}, {"exclude": iter("a")}]
)
def test_collections_that_will_not_do(options):
    with pytest.raises(TypeError, match="list"):
        kf.read(pd.DataFrame(FEATURES), **options)


def test_several_columns_of_labels(table):
    data = table({"y": [0, 1], **FEATURES, "z": [0.5, 2], "on": [True, False]})
    states = kf.encode(data, label=["z", "y", "on"])
    assert (states.norms.tolist(), states.labels.tolist()) == ([5, 10], [[0.5, 0, 1], [2, 1, 0]])
    assert kf.encode(data, label=["y"]).labels.tolist() == [[0], [1]]
    for labels in (["y", "other"], ["y", "y"], [0, 1]):
        assert kf.encode(data, label=labels).labels.tolist() == labels


def test_a_list_of_integers_is_columns_only_if_too_short_for_labels(table):
    columns = {"a": [3, 6, 5], "b": [4, 8, 12], "y": [0, 1, 2], "z": [7, 8, 9]}
    for data in (table(columns), pd.DataFrame(columns).to_numpy()):
        states = kf.encode(data, label=[-1, 2])
        assert states.norms.tolist() == [5, 10, 13]
        assert states.labels.tolist() == [[7, 0], [8, 1], [9, 2]]
        assert kf.encode(data, label=[0, 2, 1]).labels.tolist() == [0, 2, 1]
        for labels in ([0, 0], [0, 4], np.array([2, 3])):
            with pytest.raises(kf.FormatError, match=r"3 rows, but .* has 2 labels"):
                kf.encode(data, label=labels)


def test_several_keys_of_labels(tmp_path):
    np.savez(tmp_path / "a.npz", x=ROWS, y=[0, 1], z=[[2, 3], [4, 5]])
    assert kf.encode(tmp_path / "a.npz", label=["y", "z"]).labels.tolist() == [[0, 2, 3], [1, 4, 5]]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"y": [0.5, np.nan]}, "label"),
        ({"y": ["cat", ""]}, "label"),
        ({"y": ["cat", "dog"], "z": [0, 1]}, "must all be numbers"),
        ({"y": [2**53 + 1, 1], "z": [0.5, 1]}, "9007199254740993 would be rounded"),
    ],
)
def test_labels_that_are_missing_or_would_change(table, labels, message):
    with pytest.raises(kf.FormatError, match=message):
        kf.encode(table(FEATURES | labels), label=list(labels))


def test_nan_is_missing_in_a_matrix_a_key_and_a_file(tmp_path):
    labels = np.array([1, np.nan], "f4")
    np.save(tmp_path / "y.npy", labels)
    np.savez(tmp_path / "a.npz", x=ROWS, y=labels)
    for data, label in [
        (np.c_[ROWS, labels], -1),
        (scipy.sparse.csr_array(np.c_[ROWS, labels]), -1),
        (tmp_path / "a.npz", "y"),
        (ROWS, tmp_path / "y.npy"),
    ]:
        with pytest.raises(kf.FormatError, match="row 1 has no label"):
            kf.encode(data, label=label)


def test_a_long_decimal_label_is_not_rounded():
    labels = pa.array([1, 2**53 + 1], pa.decimal128(20))
    with pytest.raises(kf.FormatError, match=r"row 1: .*too long for float64"):
        kf.encode(pa.table({**FEATURES, "y": labels}), label="y")


def test_labels_are_not_rounded_to_join_another_files(csv):
    files = [csv(f"a,y\n1,{2**53 + 1}\n", "1.csv"), csv("a,y\n1,0.5\n", "2.csv")]
    with pytest.raises(kf.FormatError, match="would be rounded"):
        kf.encode(files, "angle", label="y")


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ("007 7", str),
        ("1.1 1.2 1.10", str),
        ("2E1 20", str),
        ("12E345 1", str),
        (f"{2**53 + 1} 0.5", str),
        (f"{-(2**64)} 1", str),
        (f"{2**53 + 1} -1", int),
        ("1.10 1.25 1.10", float),
        ("2.50 1.5 1 1.0 1e-05", float),
    ],
)
def test_labels_in_text_stay_distinct(csv, cells, kind):
    path = csv("a,y\n" + "".join(f"1,{cell}\n" for cell in cells.split()))
    assert kf.encode(path, "angle", label="y").labels.tolist() == list(map(kind, cells.split()))


def label_shards(folder, columns):
    for number, cells in enumerate(columns):
        mark = ";" if "," in cells else ","
        lines = [f"a{mark}y", *(f"1{mark}{cell}" for cell in cells.split())]
        (folder / f"{number}.csv").write_text("\n".join(lines))
    return folder


@pytest.mark.parametrize(
    "columns", [["1.10", "1.1"], ["1.1 1.2", "3", "1.10"], ["20", "2E1"], ["1,10", "1.1"]], ids=str
)
def test_labels_in_several_files_do_not_merge(tmp_path, columns):
    with pytest.raises(kf.FormatError, match=rf"{len(columns) - 1}\.csv: its label .* would merge"):
        kf.encode(label_shards(tmp_path, columns), "angle", label="y")


@pytest.mark.parametrize(
    "columns", [["1.10", "1.10"], ["1.10 1.0", "1.5", "1"], ["1,10 2,5", "1.10"]], ids=str
)
def test_labels_that_several_files_spell_alike_are_numbers(tmp_path, columns):
    labels = kf.encode(label_shards(tmp_path, columns), "angle", label="y").labels
    assert labels.tolist() == [float(cell) for cell in " ".join(columns).replace(",", ".").split()]


@pytest.mark.parametrize("text", ["a,y\n1,cat\n1,nan\n", '"a","y"\n1,"cat"\n1,NA\n'])
def test_a_missing_label_among_texts(csv, text):
    with pytest.raises(kf.FormatError, match=r"line 3: .*has no label"):
        kf.encode(csv(text), "angle", label="y")
    text, word = text.rstrip().rsplit(",", 1)
    assert kf.encode(csv(f'{text},"{word}"'), "angle", label="y").labels.tolist() == ["cat", word]


@pytest.mark.parametrize("text", ["kind\ncat\ncat\n", "Label\ncat\ndog\n", "0\ncat\ndog\n"])
def test_a_header_does_not_stand_in_for_a_label(csv, text):
    with pytest.raises(kf.FormatError, match="header above one label too few"):
        kf.encode(np.eye(3), label=csv(text))
    assert kf.encode(np.eye(2), label=csv(text)).labels.tolist() == text.split()[1:]


def test_a_nameless_series_as_a_label_file(tmp_path):
    pd.Series([0.5, 1.5]).to_csv(tmp_path / "y.csv", index=False)
    assert kf.encode(ROWS, label=tmp_path / "y.csv").labels.tolist() == [0.5, 1.5]


@pytest.mark.parametrize("label", ["y", "Y", -1, 2])
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_label_that_is_also_excluded(frame, label):
    table = frame({"a": [3, 6], "b": [4, 8], "y": [5, 7]})
    assert kf.encode(table, label=label, exclude=["y"]).labels.tolist() == [5, 7]


@pytest.mark.parametrize("labels", [list, np.array, pd.Series, pl.Series, pa.array])
def test_an_empty_label_is_missing_by_every_route(labels):
    with pytest.raises(kf.RowError, match="row 1 has no label"):
        kf.encode(np.ones((3, 2)), label=labels(["a", "", "b"]))
