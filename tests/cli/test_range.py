"""Scaling on the command line, and results with their labels."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

import ketflow as kf


@pytest.fixture
def wine(tmp_path):
    """The features of train.csv and test.csv. The second has its columns in another order."""
    frame = load_wine(as_frame=True).frame
    train, test = train_test_split(frame, random_state=0, stratify=frame["target"])
    train.to_csv(tmp_path / "train.csv", index=False)
    test[test.columns[::-1]].to_csv(tmp_path / "test.csv", index=False)
    return train.drop(columns="target"), test.drop(columns="target")


def test_wine_from_two_files_to_a_model_that_learns(wine, command, tmp_path):
    flags = ["--label", "target", "-e", "pennylane-angle", "--range", "0:pi"]
    first = command("kernel", "train.csv", *flags, "-o", "train.npz")
    second = command("kernel", "test.csv", "train.csv", *flags, "--fit=train.csv", "-o", "test.npz")
    assert (first.stderr, second.stderr) == ("", "")
    train, test = np.load(tmp_path / "train.npz"), np.load(tmp_path / "test.npz")
    assert np.array_equal(test["column_labels"], train["labels"])
    model = SVC(kernel="precomputed").fit(train["values"], train["labels"])
    assert model.score(test["values"], test["labels"]) > 0.9

    third = command("kernel", "test.csv", "train.csv", *flags, "-o", "again.npy")
    assert "fitted on train.csv" in third.stderr
    assert np.array_equal(np.load(tmp_path / "again.npy"), test["values"])


@pytest.mark.parametrize(("encoding", "value"), [("angle", 0), ("amplitude", 1)])
def test_a_matrix_that_tells_nothing_gets_a_remark(wine, command, encoding, value):
    done = command("kernel", "train.csv", "--label=target", "-e", encoding, "-o", "gram.npy")
    assert done.returncode == 0
    assert f"about {value}" in done.stderr
    assert "--range" in done.stderr


def test_one_file_of_labels_is_not_given_to_both_sides(command, tmp_path):
    for name, values in [("x", np.eye(2)), ("y", np.ones((2, 2))), ("labels", [7, 8])]:
        np.save(tmp_path / name, values)
    flags = ["--label", "labels.npy", "-o", "gram.npz"]
    assert "both X and Y" in command("kernel", "x.npy", "y.npy", *flags).stderr
    assert command("kernel", "x.npy", *flags).returncode == 0
    assert np.load(tmp_path / "gram.npz")["column_labels"].tolist() == [7, 8]


def test_expect_writes_labels_and_takes_the_range_of_other_data(wine, command, tmp_path):
    flags = ["--label=target", "-eangle", "--range", "-pi/4:0.5pi", "--fit", "train.csv"]
    assert command("expect", "test.csv", *flags, "-o", "z.npz").returncode == 0
    scaled = MinMaxScaler((-np.pi / 4, np.pi / 2)).fit(wine[0]).transform(wine[1])
    written = np.load(tmp_path / "z.npz")
    np.testing.assert_allclose(written["values"], np.cos(2 * scaled), atol=1e-12)
    assert np.array_equal(written["labels"], pd.read_csv(tmp_path / "test.csv")["target"])


ROWS = np.array([[1.0, 10, 100], [2, 30, 500], [1.5, 15, 400]])


def write_table(path, names):
    frame = pd.DataFrame(ROWS, columns=names)
    if path.suffix == ".parquet":
        frame.to_parquet(path)
    else:
        header = "".join(f"@attribute {name} numeric\n" for name in names)
        path.write_text(f"@relation x\n{header}@data\n{frame.to_csv(header=False, index=False)}")


@pytest.mark.parametrize(
    ("train", "names", "flags"),
    [
        ("train.parquet", ["2", "0", "1"], []),
        ("train.arff", ["-1", "-2", "-3"], []),
        ("train.parquet", ["1", "2", "y"], ["--exclude=y"]),
        ("train.parquet", ["2", "1", "0"], ["--columns=1", "--label=0"]),
    ],
)
def test_fitted_names_are_not_taken_for_other_positions(command, tmp_path, train, names, flags):
    write_table(tmp_path / train, names)
    flags = [*flags, "--range=0:1", f"--fit={train}", "-eangle", "-o", "out.npz"]
    np.savetxt(tmp_path / "bare.csv", ROWS, delimiter=",")
    write_table(tmp_path / "other.parquet", ["a", "b", "c"])
    for other in ("bare.csv", "other.parquet"):
        assert "names are not its positions" in command("encode", other, *flags).stderr
    assert command("encode", train, *flags).returncode == 0


@pytest.mark.parametrize(("names", "test"), [("012", "bare.csv"), ("201", "sorted.parquet")])
def test_fitted_names_that_are_numbers_find_their_columns(command, tmp_path, names, test):
    write_table(tmp_path / "train.parquet", list(names))
    np.savetxt(tmp_path / "bare.csv", ROWS, delimiter=",")
    pd.DataFrame(ROWS, columns=list(names))[sorted(names)].to_parquet(tmp_path / "sorted.parquet")
    command("encode", test, "--range=0:1", "--fit=train.parquet", "-eangle", "-o", "out.npy")
    wanted = kf.encode(MinMaxScaler().fit_transform(ROWS), "angle")
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), wanted, atol=1e-12)


def test_numbers_as_flags_nulls_and_piped_input(command, tmp_path):
    text = "a,b\n255,0\n,7\n0,510\n"
    flags = ["encode", "/dev/stdin", "--format=csv", "--invalid=skip", "-eangle", "-o", "out.npz"]
    assert command(*flags, "--scale", "1/255", "--offset", "-1,2", input=text).returncode == 0
    states = kf.load(tmp_path / "out.npz")
    assert np.allclose(states, kf.encode([[0, 2], [-1, 4]], "angle"))
    assert states.rows.tolist() == [0, 2]
    assert command(*flags, "--range=0:1", input=text).returncode == 0
    assert np.allclose(kf.load(tmp_path / "out.npz"), kf.encode([[1, 0], [0, 1]], "angle"))


def test_a_file_of_labels_belongs_to_the_input_and_follows_the_layout(command, tmp_path):
    np.save(tmp_path / "train.npy", [[0, 1, 2, 4], [0, 5, 5, 10]])
    np.save(tmp_path / "x.npy", [[2, 4, 0], [5, 0, 10]])
    np.save(tmp_path / "y.npy", [7, 8, 9])
    flags = ["--label=y.npy", "--layout=FN->NF"]
    command("encode", "x.npy", *flags, "--range=0:1", "--fit=train.npy", "-eangle", "-o", "out.npz")
    states = kf.load(tmp_path / "out.npz")
    assert np.allclose(states, kf.encode([[0.5, 0.5], [1, 0], [0, 1]], "angle"))
    assert states.labels.tolist() == [7, 8, 9]
    command("convert", "x.npy", "rows.npz", *flags)
    assert np.load(tmp_path / "rows.npz")["labels"].tolist() == [7, 8, 9]


@pytest.mark.parametrize(
    "flags",
    [
        ["--range", "1"],
        ["--range", "1:0"],
        ["--scale", "1/0"],
        ["--scale", "1,2,3"],
        ["--range=0:1", "--scale=2"],
        ["--fit=out.npy"],
    ],
)
def test_bad_usage(command, tmp_path, flags):
    for name in ("x.npy", "out.npy"):
        np.save(tmp_path / name, np.eye(2))
    assert command("encode", "x.npy", "-o", "out.npy", *flags).returncode == 2
