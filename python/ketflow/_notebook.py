"""What a notebook shows of states and sparse tensors. Every cell is escaped."""

import html
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

MOST_ROWS = 6
_MOST_LETTERS = 120
_RANKS = ["likeliest", "second", "third"]
# Searching a longer state would make the notebook wait.
_MOST_SEARCHED_QUBITS = 22


def table(title: str, columns: Mapping[str, Iterable[object]], total: int) -> str:
    def line(tag: str, cells: Iterable[object]) -> str:
        texts = (html.escape(as_text(cell, _MOST_LETTERS)) for cell in cells)
        return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in texts) + "</tr>"

    body = "".join(line("td", cells) for cells in zip(*columns.values(), strict=True))
    rest = f"<p>and {total - MOST_ROWS:,} more</p>" if total > MOST_ROWS else ""
    head = f"<p><b>{html.escape(title)}</b></p><table><thead>{line('th', columns)}</thead>"
    # Without these classes, Jupyter typesets whatever stands between dollar signs.
    plain = "tex2jax_ignore mathjax_ignore"
    return f'<div class="{plain}">{head}<tbody>{body}</tbody></table>{rest}</div>'


def as_text(value: object, most: int) -> str:
    """One printable line, without its middle if it has more than `most` letters."""
    text = str(value).replace("\n", " ")
    if len(text) > most:
        text = text[: most // 2] + "…" + text[-most // 2 :]
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def of_states(states: Any, sparse: bool) -> str:
    first = states[:MOST_ROWS]
    columns: dict[str, Any] = {"row": first.rows}
    if first.labels is not None:
        columns["label"] = first.labels
    if first.norms is not None:
        columns["norm"] = [f"{norm:.4g}" for norm in first.norms]
    if sparse or states.qubits <= _MOST_SEARCHED_QUBITS:
        found = [_likeliest(first, row) for row in range(len(first))]
        for rank, name in enumerate(_RANKS):
            columns[name] = [cells[rank] for cells in found]
    return table(repr(states)[1:-1], columns, len(states))


def _likeliest(states: Any, row: int) -> list[str]:
    """A cell for each of a state's largest amplitudes that are not zero, the largest first."""
    indices, amplitudes = states._entries(row)
    sizes = abs(amplitudes)
    count = len(_RANKS)
    largest = np.argpartition(-sizes, count)[:count] if count < len(sizes) else range(len(sizes))
    cells = [
        f"|{at if indices is None else indices[at]:0{states.qubits}b}⟩ {sizes[at] ** 2:.1%}"
        for at in sorted(largest, key=lambda at: (-sizes[at], at))
        if sizes[at] > 0
    ]
    return cells + [""] * (count - len(cells))
