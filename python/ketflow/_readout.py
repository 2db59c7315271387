"""Measuring states as they are made."""

import functools
import numbers
import re
from collections.abc import Iterable, Set
from typing import Any, NamedTuple, Unpack

from ketflow import _native
from ketflow._arrays import NDArray
from ketflow._data import native_data, native_reading
from ketflow._files import ReadOptions
from ketflow._frames import refuse_other_feature_order
from ketflow._observables import observable_texts
from ketflow._options import DEFAULTS, EncodeOptions, native_shots
from ketflow._out import capsule_to_fill, made_or_filled, refuse_same_file
from ketflow._sparse_states import SparseStates
from ketflow._states import States

_is_pauli = functools.lru_cache(re.compile(r"\s*([-+.\d]|[XYZ]\d)").match)


class _Keywords(EncodeOptions, ReadOptions, total=False):
    sparse: bool
    label: Any


class Jacobian(NamedTuple):
    """The derivatives of each row's means.

    Attributes:
        features: Rows x observables x the shape of a row. For a complex value z, it is
            d/d(re z) + i d/d(im z).
        weights: Rows x observables x the shape of the weights, which is (0,) if there are none.
    """

    features: NDArray
    weights: NDArray


Jacobian.__module__ = "ketflow"


def expect(
    data: Any,
    encoding: Any = None,
    observables: Any = None,
    *,
    shots: int | None = None,
    seed: int | None = None,
    out: Any = None,
    **keywords: Unpack[_Keywords],
) -> NDArray:
    """<ψ(x)|O|ψ(x)> for each row x and observable O, as rows x observables.

    Only a few states are held for each thread, and a product state is never built.

    Every observable becomes a sum of Pauli strings. A matrix on k wires takes up to 4**k of them,
    and a projector on a basis state 2**k. More than 4**10 are refused; `probabilities` and `kernel`
    serve those cases.

    Args:
        data: As for `encode`. Without an encoding, `States` and `SparseStates` are measured as they
            are, in their own precision and in their own order if they have one.
        encoding: As for `encode`. "amplitude" and "basis" need `order`.
        observables: One or a list, by default Z on each qubit. Text such as "0.5 X0 Y3 - Z1 + 2"
            has real coefficients, and a qubit's number after each letter, so "ZZ" is refused. In a
            Qiskit `SparsePauliOp` or `Pauli`, the last letter is on qubit 0. PennyLane's Paulis,
            `Hermitian` and `Projector`, with their sums and products, use the wires of a circuit
            that came from PennyLane, or else the qubits' numbers.
        shots: Estimate the mean of each Pauli string from this many measurements of its own, in a
            time that does not grow with it. So even strings that commute are independent; for
            estimates that share their shots, use `sample`.
        seed: With it, a row's estimates depend only on the row and its number, never on threads,
            batches or files. So two calls with one seed share their noise.
        out: A C-contiguous array to fill, such as a memory-mapped one.
        **keywords: Those of `encode`. "complex64" gives float32. Rows cannot be skipped, since
            that would shift them against their labels.

    Raises:
        RowError: A row has no state.
        ValueError: An observable is not Hermitian, or is on a qubit that is not there.

    Example:
        >>> kf.expect([[0, np.pi / 2]], "angle", ["Z0", "Z0 Z1 + 3"])
        array([[1., 2.]])
    """
    _refuse_observables_as_encoding(encoding)
    texts = observable_texts(observables, encoding)
    noise = None if shots is None else native_shots(shots, seed)
    return made_or_filled(_native.expect(_call(data, encoding, out, keywords), texts, noise), out)


def jacobian(
    data: Any, encoding: Any = None, observables: Any = None, **keywords: Unpack[_Keywords]
) -> Jacobian:
    """∂<O>/∂x and ∂<O>/∂w: the exact derivatives of `expect` by the features and the weights.

    Each observable takes one backward pass. Where an angle's own slope is infinite, as that of
    arccos(x) at ±1 or of sqrt(x) at 0, the derivative is infinite or NaN, as in torch and JAX.

    Args:
        data: As for `expect`. Derivatives are by its values before `scale`, after `layout`.
        encoding: As for `expect`.
        observables: As for `expect`.
        **keywords: Those of `encode`, except `out`.

    Returns:
        A `Jacobian`, which is the pair (features, weights).

    Example:
        >>> kf.jacobian([[np.pi / 4]], "angle", "Z0").features  # <Z> is cos 2x
        array([[[-2.]]])
    """
    _refuse_observables_as_encoding(encoding)
    texts = observable_texts(observables, encoding)
    features, weights = _native.jacobian(_call(data, encoding, None, keywords), texts)
    return Jacobian(features.numpy(), weights.numpy())


def bloch(
    data: Any, encoding: Any = None, *, out: Any = None, **keywords: Unpack[_Keywords]
) -> NDArray:
    """(<X>, <Y>, <Z>) of each qubit in each row's state, as rows x qubits x 3.

    Args:
        data: As for `expect`.
        encoding: As for `expect`.
        out: A C-contiguous array to fill.
        **keywords: As for `expect`.

    Example:
        >>> kf.bloch([1, 1], "amplitude", order="little").round(6)
        array([[[1., 0., 0.]]])
    """
    return made_or_filled(_native.bloch(_call(data, encoding, out, keywords)), out)


def probabilities(
    data: Any,
    encoding: Any = None,
    *,
    on: int | Iterable[int] | None = None,
    out: Any = None,
    **keywords: Unpack[_Keywords],
) -> NDArray:
    """|<b|ψ(x)>|² for each outcome b of k qubits, summed over the others, as rows x 2**k.

    Of a product state, only those qubits are made.

    Args:
        data: As for `expect`.
        encoding: As for `expect`.
        on: The qubits, by default all. The first is the lowest bit of an outcome if the order is
            little, and else the highest.
        out: A C-contiguous array to fill.
        **keywords: As for `expect`.

    Example:
        >>> kf.probabilities([1, 2, 2, 4], "amplitude", order="little", on=[0])
        array([[0.2, 0.8]])
    """
    return made_or_filled(
        _native.probabilities(_call(data, encoding, out, keywords), _qubits(on)), out
    )


def sample(
    data: Any,
    encoding: Any = None,
    *,
    shots: int,
    seed: int | None = None,
    on: int | Iterable[int] | None = None,
    out: Any = None,
    **keywords: Unpack[_Keywords],
) -> NDArray:
    """Outcomes that are drawn from each row's `probabilities`, as rows x shots in int64.

    A large product state is never built, so it may have any width. An outcome has up to 63 bits.

    Args:
        data: As for `expect`.
        encoding: As for `expect`.
        shots: The number of draws for each row.
        seed: With it, a row's draws depend only on the row and its number.
        on: As for `probabilities`.
        out: A C-contiguous array to fill.
        **keywords: As for `expect`.

    Example:
        >>> kf.sample([1, 1, 0], "pennylane-basis", shots=4)
        array([[6, 6, 6, 6]])
    """
    noise = native_shots(shots, seed)
    return made_or_filled(
        _native.sample(_call(data, encoding, out, keywords), _qubits(on), noise), out
    )


def _refuse_observables_as_encoding(encoding: Any) -> None:
    if _is_pauli(encoding) if isinstance(encoding, str) else isinstance(encoding, (list, tuple)):
        raise TypeError("the second argument is the encoding; for States, write observables=...")


def _call(
    data: Any, encoding: Any, out: Any, keywords: Any
) -> tuple[object, _native.Options, object, object]:
    """The data, the options, those for reading and `out`, for Rust. It uses up `keywords`."""
    if encoding is None:
        encoding = DEFAULTS["encoding"]
        if isinstance(data, (States, SparseStates)):
            _add_keywords_of(data, keywords)
    if "scale" in keywords or "offset" in keywords:
        columns = keywords.get("columns")
        refuse_other_feature_order(data, columns, keywords.get("scale"), keywords.get("offset"))
    options = _native.take_options(encoding, keywords)
    how = keywords
    if keywords:
        keywords.pop("sparse", None)  # it changes no result
        how = native_reading(keywords.pop("label", None), keywords)
    if isinstance(data, SparseStates):
        source: object = _native.SparseRows(data.shape, data._amplitudes)
    else:
        source = native_data(data, how, options.nulls)
    if out is None:
        return source, options, how, None
    refuse_same_file(out, data, source, how)
    return source, options, how, capsule_to_fill(out)


def _add_keywords_of(states: States | SparseStates, keywords: dict[str, Any]) -> None:
    """Those under which "amplitude" gives these very states."""
    keywords.setdefault("dtype", states.dtype)
    _add_keyword(keywords, "qubits", states.qubits)
    if (order := states.order) is not None:
        _add_keyword(keywords, "order", order)


def _add_keyword(keywords: dict[str, Any], name: str, own: object) -> None:
    if name in keywords and keywords[name] not in (None, own):
        raise ValueError(f"the states have {name}={own!r}, not {keywords[name]!r}; leave it out")
    keywords[name] = own


def _qubits(on: Any) -> list[int] | None:
    if on is None:
        return None
    if isinstance(on, Set):
        raise TypeError("`on` is a list, since the bits of an outcome have an order")
    qubits = list(on) if isinstance(on, Iterable) else [on]
    for qubit in qubits:
        is_whole = isinstance(qubit, numbers.Integral) and not isinstance(qubit, bool)
        if not is_whole or not 0 <= qubit < 2**62:
            raise ValueError(f"`on` lists the numbers of qubits, from 0, and not {qubit!r}")
    return qubits
