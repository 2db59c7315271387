"""A `data_map_func` as formulas, which unlike a function can be compared, printed and pickled."""

from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np

from ketflow import _native

_LONGEST_FORMULA = 100_000


class DataMap:
    """What a function gave for each number of features. A pickle keeps only that."""

    def __init__(
        self, formulas: dict[int, str], function: Callable[[Any], Any] | None = None
    ) -> None:
        self._formulas = formulas
        self._function = function

    @classmethod
    def of(cls, function: Callable[[Any], Any], labels: Iterable[str]) -> Self:
        if not callable(function):
            raise TypeError(f"data_map_func is a function, not {type(function).__name__}")
        known = {}
        if isinstance(function, DataMap):
            known = function._formulas
        sizes = sorted(set(map(len, labels)))
        return cls({size: known.get(size) or _trace(function, size) for size in sizes}, function)

    def text(self, labels: Iterable[str]) -> str:
        return f"[{','.join(self._formulas[len(label)] for label in labels)}]"

    def __call__(self, features: Any) -> Any:
        if self._function is None:
            raise ValueError("a pickle keeps only the formulas of data_map_func; give it again")
        return self._function(features)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DataMap) and self._formulas == other._formulas

    def __hash__(self) -> int:
        return hash(tuple(self._formulas.items()))

    def __repr__(self) -> str:
        return f"<{'; '.join(self._formulas.values())}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return DataMap, (self._formulas,)

    def __deepcopy__(self, memo: object) -> Self:
        return self


def _trace(function: Callable[[Any], Any], size: int) -> str:
    angle = function(np.fromiter(_native.Expression.features(size), object, size))
    circuit = _native.Circuit(1, [size], [0], "little")
    circuit.add("p", [angle], [0])
    texts: list[str] = []
    for name, *operands in circuit.nodes():
        if name == "constant":
            text = f"({operands[0]!r})" if np.signbit(operands[0]) else repr(operands[0])
        elif name == "feature":
            text = f"x{operands[0]}"
        elif len(operands) == 2:
            text = f"({texts[operands[0]]}{name}{texts[operands[1]]})"
        else:
            text = f"{name}({texts[operands[0]]})"
        if len(text) > _LONGEST_FORMULA:
            raise ValueError(
                f"data_map_func gives over {_LONGEST_FORMULA} characters; use a Circuit"
            )
        texts.append(text)
    return texts[-1]
