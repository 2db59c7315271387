"""Pictures of states and Gram matrices. They need the extra `ketflow[plot]`."""

from typing import Any

import numpy as np

from ketflow._notebook import largest

try:
    from matplotlib import cm, colors, pyplot
except ModuleNotFoundError as missing:
    raise ImportError('pictures need matplotlib; run pip install "ketflow[plot]"') from missing

__all__ = ["gram", "state"]

_MOST_NAMED_QUBITS = 5
_MOST_BARS = 4096
_MOST_PIXELS = 1500
_MOST_CLASSES = 30
_MOST_LETTERS = 30


def state(states: Any, row: int = 0, ax: Any = None) -> Any:
    """Draw the probabilities of `states[row]` as bars, coloured by phase, and give the axes.

    Of a long state, the 4,096 largest are drawn.
    """
    indices, amplitudes = (values[::-1] for values in largest(states, row, _MOST_BARS))
    ax = ax or pyplot.subplots(figsize=(7, 3), layout="constrained")[1]
    # Dimmed hues. The other cyclic colour maps go through white, where a bar would vanish.
    hues = colors.hsv_to_rgb([(hue, 0.75, 0.8) for hue in (np.linspace(0, 1, 360) + 0.1) % 1])
    wheel = cm.ScalarMappable(colors.Normalize(-np.pi, np.pi), colors.ListedColormap(hues))
    shades, heights = wheel.to_rgba(np.angle(amplitudes)), abs(amplitudes) ** 2
    size = 2**states.qubits
    if size <= 2 ** (_MOST_NAMED_QUBITS + 2):
        ax.bar(indices, heights, color=shades)
    else:
        ax.vlines(indices[::-1], 0, heights[::-1], shades[::-1], linewidth=1)
    if states.qubits <= _MOST_NAMED_QUBITS:
        names = [f"{index:0{states.qubits}b}" for index in range(size)]
        ax.set_xticks(range(size), names, rotation=90 * (states.qubits > 3))
    label = "" if states.labels is None else f", label {_text(states.labels[row])}"
    ax.set_title(f"Row {states.rows[row]}{label}", parse_math=False)
    margin = max(0.6, size / 100)
    ax.set(xlabel="Basis state", ylabel="Probability", xlim=(-margin, size - 1 + margin), ylim=0)
    bar = ax.figure.colorbar(wheel, ax=ax, label="Phase")
    bar.set_ticks([-np.pi, 0, np.pi], labels=["-π", "0", "π"])
    return ax


def gram(matrix: Any, labels: Any = None, ax: Any = None) -> Any:
    """Draw a Gram matrix as a heat map, and give the axes.

    With `labels`, one for each row of a square matrix, rows and columns are ordered by them. Of a
    large matrix, 1,500 evenly spaced rows and columns are drawn.
    """
    matrix = np.asarray(matrix)
    if matrix.ndim != 2 or matrix.size == 0:
        raise ValueError(f"a Gram matrix has rows and columns, not the shape {matrix.shape}")
    rows, columns = map(np.arange, matrix.shape)
    if labels is not None:
        labels = np.asarray(labels)
        if labels.shape * 2 != matrix.shape:
            raise ValueError(f"labels of shape {labels.shape} do not suit {matrix.shape} entries")
        rows = columns = np.argsort(labels, kind="stable")
    shown = matrix[np.ix_(_spaced(rows), _spaced(columns))]
    ax = ax or pyplot.subplots(figsize=(5.4, 4.5), layout="constrained")[1]
    # The ones on the diagonal would leave no contrast for the rest.
    brightest = np.quantile(shown, 0.99) or 1
    extent = (-0.5, len(columns) - 0.5, len(rows) - 0.5, -0.5)
    image = ax.imshow(shown, vmin=0, vmax=brightest, extent=extent, aspect="auto")
    extend = "max" if brightest < shown.max() else "neither"
    ax.figure.colorbar(image, ax=ax, label="Fidelity", extend=extend)
    if labels is not None:
        _mark_classes(ax, labels)
    return ax


def _spaced(indices: Any) -> Any:
    return indices[np.linspace(0, len(indices) - 1, min(len(indices), _MOST_PIXELS)).astype(int)]


def _mark_classes(ax: Any, labels: Any) -> None:
    classes, counts = np.unique(labels, return_counts=True)
    if len(classes) > _MOST_CLASSES:
        return
    ends, names = np.cumsum(counts) - 0.5, list(map(_text, classes))
    upright = max(map(len, names)) * len(names) <= 40
    ax.set_xticks(ends - counts / 2, names, parse_math=False, rotation=0 if upright else 90)
    ax.set_yticks(ends - counts / 2, names, parse_math=False)
    for end in ends[:-1]:
        ax.axhline(end, color="white", linewidth=0.6)
        ax.axvline(end, color="white", linewidth=0.6)


def _text(label: object) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(label)[:_MOST_LETTERS])
