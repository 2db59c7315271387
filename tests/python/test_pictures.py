"""The notebook views and the plots."""

import io
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

import ketflow as kf
import ketflow.plot

matplotlib.use("agg")

MARKUP = '<img src=x onerror="f()">$\\nope{$ & \x1b[2J'


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def cells(shown):
    page = ElementTree.fromstring(shown._repr_html_())
    assert "mathjax_ignore" in page.get("class")
    harmless = {"div", "p", "b", "table", "thead", "tbody", "tr", "th", "td"}
    assert {tag.tag for tag in page.iter()} <= harmless
    return [[cell.text or "" for cell in line] for line in page.iter("tr")]


@pytest.mark.parametrize("sparse", [False, True])
def test_states_in_a_notebook(sparse):
    states = kf.encode([[0, 3, 0, 4]] * 9, label=[MARKUP] * 9, sparse=sparse)
    assert repr(states).endswith("States: 9 x 2 qubits, complex128, on cpu, with labels>")
    head, first, *rest = cells(states)
    assert head == ["row", "label", "norm", "likeliest", "second", "third"]
    assert first == ["0", MARKUP.replace("\x1b", "\\x1b"), "5", "|11⟩ 64.0%", "|01⟩ 36.0%", ""]
    assert len(rest) == 5
    assert "and 3 more" in states._repr_html_()
    assert cells(states[:0]) == [head]


def test_a_sparse_tensor_in_a_notebook():
    tensor = kf.SparseTensor([[1, 2], [0, 3]], [5, 7], (2, 4)).reorder()
    assert repr(tensor) == "<SparseTensor: (2, 4), int64, 2 entries (25%), sorted by axes (0, 1)>"
    assert cells(tensor) == [["axis 0", "axis 1", "value"], ["0", "3", "7"], ["1", "2", "5"]]


@pytest.mark.parametrize("sparse", [False, True])
def test_a_state_is_drawn_by_probability_and_phase(sparse):
    ax = kf.encode([[1, 1, 1], [3j, 0, 4]], label=["a", MARKUP[22:]], sparse=sparse).plot(1)
    bars = {round(bar.get_center()[0]): bar for bar in ax.patches}
    assert {at: bar.get_height() for at, bar in bars.items()} == pytest.approx({0: 0.36, 2: 0.64})
    hues = [matplotlib.colors.rgb_to_hsv(bars[at].get_facecolor()[:3])[0] for at in (0, 2)]
    assert hues[0] - hues[1] == pytest.approx(0.25, abs=0.01)
    assert ax.get_title().startswith('Row 1, label )">$\\nope{$ & \\x1b')
    ax.figure.savefig(io.BytesIO())


@pytest.mark.parametrize("sparse", [False, True])
def test_long_states_are_drawn_by_the_largest_of_each_run(sparse):
    ax = kf.encode(np.arange(2**14), sparse=sparse).plot()
    assert {line[0, 0] for line in ax.collections[0].get_segments()} == set(range(3, 2**14, 4))
    assert "of every 4" in ax.get_xlabel()
    kf.encode([2**61], "basis", qubits=62, sparse=True).plot().figure.savefig(io.BytesIO())
    with pytest.raises(IndexError, match="no state 0 among 0"):
        kf.encode(np.ones((0, 2)), sparse=sparse).plot()


def test_the_colours_span_the_fidelities_that_occur():
    matrix = np.linspace(0.98, 1, 400).reshape(20, 20)
    matrix[5, 5] = np.nan
    ax = kf.plot.gram(matrix, np.array([[None], ["x" * 50 + "1"]] * 10))
    assert ax.images[0].get_clim() == pytest.approx((0.98, 1), abs=1e-3)
    assert [text.get_text()[-2:] for text in ax.get_yticklabels()] == ["ne", "x1"]


def test_a_gram_matrix_is_ordered_by_label():
    matrix = np.arange(9).reshape(3, 3) / 9
    ax = kf.plot.gram(matrix, ["b", MARKUP[22:], "b"])
    assert np.array_equal(ax.images[0].get_array(), matrix[np.ix_([1, 0, 2], [1, 0, 2])])
    assert [text.get_text()[:4] for text in ax.get_yticklabels()] == [')">$', "b"]
    ax.figure.savefig(io.BytesIO())
    assert kf.plot.gram(np.ones((4000, 2))).images[0].get_array().shape == (1500, 2)
    with pytest.raises(ValueError, match="do not suit"):
        kf.plot.gram(matrix, [1, 2])
