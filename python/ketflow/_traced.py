"""The values that a PennyLane function is called on, in place of numbers."""

import functools
import inspect
import math
import operator
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NoReturn

import autoray
import numpy as np
import pennylane as qml

from ketflow._arrays import NDArray
from ketflow._native import Expression


def _function(name: str) -> Callable[["Traced"], "Traced"]:
    return lambda self: Traced(Expression.apply(name, real(self)))


def _operator(
    apply: Callable[["Traced", "Traced"], "Traced"], reflected: bool = False
) -> Callable[["Traced", Any], Any]:
    def method(self: "Traced", other: Any) -> Any:
        if isinstance(other, qml.operation.Operator):
            return qml.s_prod(self, other) if apply is _multiply else NotImplemented
        if not isinstance(other, Traced):
            if getattr(other, "ndim", 0) or not hasattr(other, "real"):
                return NotImplemented
            other = traced(other)
        return apply(other, self) if reflected else apply(self, other)

    return method


def _is_zero(part: Any) -> bool:
    return isinstance(part, float) and part == 0


def _times(first: Any, second: Any) -> Any:
    """A part that is zero stays a number, and so is still known to be zero."""
    return 0.0 if _is_zero(first) or _is_zero(second) else first * second


def _add(a: "Traced", b: "Traced") -> "Traced":
    return Traced(a.re + b.re, a.im + b.im)


def _subtract(a: "Traced", b: "Traced") -> "Traced":
    return Traced(a.re - b.re, a.im - b.im)


def _multiply(a: "Traced", b: "Traced") -> "Traced":
    return Traced(_times(a.re, b.re) - _times(a.im, b.im), _times(a.re, b.im) + _times(a.im, b.re))


def _divide(a: "Traced", b: "Traced") -> "Traced":
    divisor = real(b)
    return Traced(*(part if _is_zero(part) else part / divisor for part in (a.re, a.im)))


def _power(a: "Traced", b: "Traced") -> "Traced":
    return Traced(Expression.apply("**", real(a), real(b)))


class Traced:
    """An expression with an imaginary part, which `qml.exp` and `qml.evolve` need.

    NumPy's functions call the methods of their names.
    """

    __slots__ = ("im", "re")

    def __init__(self, re: Any, im: Any = 0.0) -> None:
        self.re = re
        self.im = im

    __add__ = __radd__ = _operator(_add)
    __mul__ = __rmul__ = _operator(_multiply)
    __sub__ = _operator(_subtract)
    __rsub__ = _operator(_subtract, reflected=True)
    __truediv__ = _operator(_divide)
    __rtruediv__ = _operator(_divide, reflected=True)
    __pow__ = _operator(_power)
    __rpow__ = _operator(_power, reflected=True)
    __abs__ = fabs = _function("abs")
    sqrt = _function("sqrt")
    exp = _function("exp")
    log = _function("log")
    sin = _function("sin")
    cos = _function("cos")
    tan = _function("tan")
    arcsin = _function("arcsin")
    arccos = _function("arccos")
    arctan = _function("arctan")
    tanh = _function("tanh")

    def __neg__(self) -> "Traced":
        return Traced(-self.re, -self.im)

    def __pos__(self) -> "Traced":
        return self

    def conjugate(self) -> "Traced":
        return Traced(self.re, -self.im)

    def deg2rad(self) -> "Traced":
        return _multiply(self, Traced(math.pi / 180))

    radians = deg2rad

    @property
    def real(self) -> "Traced":
        return Traced(self.re)

    @property
    def imag(self) -> "Traced":
        return Traced(self.im)

    def _branch(self, *other: object) -> NoReturn:
        raise TypeError("a branch on an expression, or a comparison of one, needs its value")

    __bool__ = __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _branch

    def __float__(self) -> float:
        raise TypeError("making a number of an expression needs its value; use NumPy's functions")

    def __deepcopy__(self, memo: object) -> "Traced":
        return self

    def __repr__(self) -> str:
        return "<expression>"


autoray.register_backend(Traced, "numpy")


def traced(value: Any) -> Traced:
    """One number or expression, in whatever array without axes."""
    if isinstance(value, Traced):
        return value
    if isinstance(value, float | int | complex):
        return Traced(float(value.real), float(value.imag))
    array = as_array(value)
    if array.ndim:
        raise TypeError(
            f"an angle has the shape {array.shape}; write the function for one row, with no batch"
        )
    item = array.item()
    return traced(item if array.dtype == object and item is not value else complex(item))


def real(value: Any) -> Any:
    """The same as an angle: a float or an `Expression`."""
    value = traced(value)
    if not _is_zero(value.im):
        raise TypeError("a complex value is used where only a real one can be")
    return value.re


def as_array(value: Any) -> NDArray:
    if getattr(value, "requires_grad", False) and hasattr(value, "detach"):
        raise TypeError(
            "a tensor that requires gradients would become a constant; make it one of the weights"
        )
    return np.asarray(value)


def has_expressions(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(has_expressions, value))
    if isinstance(value, np.ndarray):
        return value.dtype == object and any(map(has_expressions, np.asarray(value).flat))
    return isinstance(value, Traced)


class _TracedArray(np.ndarray[Any, Any]):
    """NumPy takes an array of objects to be real, whatever they are."""

    real = property(np.frompyfunc(operator.attrgetter("real"), 1, 1))
    imag = property(np.frompyfunc(operator.attrgetter("imag"), 1, 1))


def traced_array(expressions: list[Expression], shape: list[int]) -> NDArray:
    flat = np.fromiter(map(Traced, expressions), object, len(expressions))
    return flat.reshape(shape).view(_TracedArray)


_PATCHING = threading.RLock()


@contextmanager
def unchecked_states() -> Iterator[None]:
    """Lets state preparations hold expressions, whose values their constructors would check.

    PennyLane has no hook for that. Numbers, from any thread, are treated as ever.
    """

    with _PATCHING, ExitStack() as restore:
        for kind, name, unchecked in [
            (qml.StatePrep, "_preprocess", _unchecked_preprocess),
            (qml.BasisState, "__init__", _unchecked_init),
            (qml.MottonenStatePreparation, "__init__", _unchecked_init),
        ]:
            restore.callback(setattr, kind, name, vars(kind)[name])
            setattr(kind, name, unchecked(getattr(kind, name)))
        yield


def _unchecked_preprocess(checked: Callable[..., Any]) -> Any:
    def preprocess(state: Any, *arguments: Any, **keywords: Any) -> Any:
        if has_expressions(state):
            return np.array(state, object)
        return checked(state, *arguments, **keywords)

    return staticmethod(preprocess)


def _unchecked_init(checked: Callable[..., Any]) -> Any:
    signature = inspect.signature(checked)

    @functools.wraps(checked)
    def initialize(*arguments: Any, **keywords: Any) -> None:
        self, state, wires, *_ = signature.bind(*arguments, **keywords).args
        if has_expressions(state):
            qml.operation.Operation.__init__(self, np.array(state, object), wires=wires)
        else:
            checked(*arguments, **keywords)

    return initialize
