"""The index base that scikit-learn notes in an svmlight file's comment, and long labels."""

import pytest
from sklearn.datasets import dump_svmlight_file

import ketflow as kf

ROWS = [[0, 3, 0, 4.0]]


def dump(path, zero_based):
    dump_svmlight_file(ROWS, [1], str(path), zero_based=zero_based, comment="test set")
    return path


@pytest.mark.parametrize("zero_based", [True, False])
def test_it_is_followed(tmp_path, zero_based):
    assert kf.read(dump(tmp_path / "a.svm", zero_based)).to_dense().tolist() == ROWS


def test_the_option_comes_first(tmp_path):
    assert kf.read(dump(tmp_path / "a.svm", True), index_base=1).shape == (1, 3)


def test_files_that_state_different_bases(tmp_path):
    paths = [dump(tmp_path / "a.svm", True), dump(tmp_path / "b.svm", False)]
    with pytest.raises(kf.FormatError, match=r"b\.svm: .* from 1, but .*a\.svm counts from 0"):
        kf.read(paths)


def test_labels_that_float64_would_merge_are_text(tmp_path):
    labels = [str(2**53), str(2**53 + 1), "0.5"]
    (tmp_path / "a.svm").write_text("".join(f"{label} 1:3 2:4\n" for label in labels))
    assert kf.encode(tmp_path / "a.svm").labels.tolist() == labels
