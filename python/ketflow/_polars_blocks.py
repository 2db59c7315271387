"""A short, wide polars frame as blocks of numbers, since Arrow costs more than copying those."""

import os
import sys
from typing import Any

import numpy as np

from ketflow._arrays import NDArray

_NUMBERS = frozenset(
    {"Float32", "Float64"} | {f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)}
)
_LEAST_COLUMNS = 64
_MOST_ROWS = 4096
_MOST_VALUES = 1 << 23
# Taking a column of another type out of the frame costs a pass over all the others.
_MOST_OTHERS = 8

_was_forked = False


def _note_fork() -> None:
    global _was_forked
    _was_forked = True


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_note_fork)


def _may_be_forked() -> bool:
    """`to_numpy` waits for polars' threads, which a forked process does not have."""
    processes = sys.modules.get("multiprocessing")
    return _was_forked or (processes is not None and processes.parent_process() is not None)


def polars_blocks(frame: Any, kinds: list[type]) -> list[tuple[object, list[int] | int]] | None:
    """The blocks of a `Frame`, unless Arrow is quicker or would be read in any other way.

    `kinds` has the class of each column's type.
    """
    width = len(kinds)
    if width < _LEAST_COLUMNS or not 0 < len(frame) <= min(_MOST_ROWS, _MOST_VALUES // width):
        return None
    usual = kinds[width // 2]
    other_count = width - kinds.count(usual)
    if other_count > _MOST_OTHERS or any(kind.__name__ not in _NUMBERS for kind in set(kinds)):
        return None
    # Each chunk starts a part, and a loader's checkpoints depend on the parts.
    if frame.n_chunks() > 1 or _may_be_forked():
        return None
    blocks: list[tuple[Any, list[int] | int]] = []
    positions: list[int] | int = 0
    if other_count:
        positions = [at for at, kind in enumerate(kinds) if kind is usual]
        others = {at: frame.to_series(at) for at, kind in enumerate(kinds) if kind is not usual}
        frame = frame.clone()
        for at, column in others.items():
            frame.drop_in_place(column.name)
            blocks.append((column.to_numpy()[None], at))
    blocks.append((frame.to_numpy().T, positions))
    return blocks if all(_is_plain(values) for values, _ in blocks) else None


def _is_plain(values: NDArray) -> bool:
    """Whether it has no NaN, which may have been a null, nor an integer that floats round."""
    if values.dtype.kind == "f":
        return not np.isnan(values.max())
    return int(values.min()) >= -(2**53) and int(values.max()) <= 2**53
