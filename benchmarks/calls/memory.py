"""Encoding data that is in memory, in each form that people hold it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import scipy.sparse
import torch
from calls.case import Case

import ketflow as kf

SHAPES = [(32, 4), (200_000, 16), (2000, 1024)]
VERY_WIDE = (100, 16_384)


def amplitude(x: Any) -> Any:
    x = np.asarray(x, np.float64)
    return (x / np.sqrt(np.einsum("ij,ij->i", x, x))[:, None]).astype(np.complex128)


def angle(x: Any) -> Any:
    cos, sin = np.cos(x), np.sin(x)
    states = np.ones((len(x), 1))
    for k in range(x.shape[1]):
        states = np.concatenate([states * cos[:, k, None], states * sin[:, k, None]], axis=1)
    return states.astype(np.complex128)


def _encode(data: Any, *encoding: Any, **keywords: Any) -> Callable[[], Any]:
    return lambda: kf.encode(data, *encoding, **keywords).numpy()


def _forms(x: Any) -> Iterator[tuple[str, Any, Callable[[Any], Any]]]:
    """Each form's name, the rows in it, and the obvious way to an array."""
    yield "array", x, np.asarray
    yield "uint8 array", (x * 200 + 1).astype(np.uint8), np.asarray
    yield "Fortran array", np.asfortranarray(x), np.asarray
    yield "strided array", np.repeat(x, 2, axis=1)[:, ::2], np.asarray
    yield "pandas frame", pd.DataFrame(x), pd.DataFrame.to_numpy
    mixed = pd.DataFrame(x).astype({0: np.float32})
    yield "mixed pandas frame", mixed, pd.DataFrame.to_numpy
    apart = pd.DataFrame(dict(enumerate(x.T.copy())), copy=False)
    yield "pandas frame with a block for each column", apart, pd.DataFrame.to_numpy
    frame = pl.DataFrame(x)
    yield "polars frame", frame, pl.DataFrame.to_numpy
    table: pa.Table = frame.to_arrow()
    yield "Arrow table", table, lambda table: np.array([c.to_numpy() for c in table.columns]).T
    few = x[: 200_000 // x.shape[1]]
    yield "object array", few.astype(object), np.asarray
    yield "list of lists", few.tolist(), np.asarray
    yield "list of torch rows", list(torch.from_numpy(few)), lambda rows: torch.stack(rows).numpy()


def _inputs(x: Any) -> Iterator[Case]:
    for name, data, to_array in _forms(x):
        title = f"encode, {name}, {len(data):,} x {x.shape[1]:,}"
        theirs = partial(lambda data, to_array: amplitude(to_array(data)), data, to_array)
        yield Case(title, _encode(data), "NumPy", theirs)


def _frameworks(x: Any, size: str) -> Iterator[Case]:
    tensor = torch.from_numpy(x)
    yield Case(
        f"encode, torch to torch, {size}",
        lambda: kf.encode(tensor).torch(),
        "torch",
        lambda: torch.nn.functional.normalize(tensor).to(torch.complex128),
    )
    array = jnp.asarray(x, jnp.float32)
    yield Case(
        f"encode, JAX to JAX, {size}",
        lambda: kf.encode(array, dtype="complex64").jax().block_until_ready(),
        "JAX",
        lambda: (
            (array / jnp.linalg.norm(array, axis=1, keepdims=True))
            .astype("complex64")
            .block_until_ready()
        ),
    )
    sparse = scipy.sparse.csr_array(np.where(x >= np.quantile(x, 0.9, axis=1)[:, None], x, 0))
    yield Case(
        f"encode, CSR, {size}", _encode(sparse), "SciPy", lambda: amplitude(sparse.toarray())
    )


def _options(x: Any, size: str) -> Iterator[Case]:
    scale = np.linspace(1, 2, x.shape[1])
    scaled = _encode(x, scale=scale, offset=0.5)
    yield Case(f"encode, scaled, {size}", scaled, "NumPy", lambda: amplitude(x * scale + 0.5))
    yield Case(
        f"fit, {size}",
        lambda: kf.fit(x, range=(0, 1))["scale"],
        "NumPy",
        lambda: 1 / (x.max(axis=0) - x.min(axis=0)),
    )
    numbers = np.arange(len(x)) % 3
    texts = np.array(["ab", "cd", "ef"])[numbers]
    for kind, labels in [
        ("integer", numbers),
        ("text", texts),
        ("category", pd.Categorical(texts)),
    ]:
        frame = pd.DataFrame(x).assign(y=labels)

        def ours(frame: Any = frame) -> Any:
            states = kf.encode(frame, label="y")
            return states.numpy() if len(states.labels) else None

        def theirs(frame: Any = frame) -> Any:
            labels = frame["y"].to_numpy()
            return amplitude(frame.drop(columns="y").to_numpy()) if len(labels) else None

        yield Case(f"encode, frame with {kind} labels, {size}", ours, "pandas", theirs)


def _encodings(rows: int, qubits: int) -> Iterator[Case]:
    size = f"{rows:,} x {qubits} qubits"
    x = np.random.default_rng(0).random((rows, qubits))
    yield Case(f"encode, angle, {size}", _encode(x, "angle"), "NumPy", partial(angle, x))
    indices = np.arange(rows) % 2**qubits

    def one_hot() -> Any:
        states = np.zeros((rows, 2**qubits), np.complex128)
        states[np.arange(rows), indices] = 1
        return states

    yield Case(f"encode, basis, {size}", _encode(indices, "basis", qubits=qubits), "NumPy", one_hot)


def cases() -> Iterator[Case]:
    for rows, width in SHAPES:
        x = np.random.default_rng(0).random((rows, width))
        size = f"{rows:,} x {width:,}"
        yield from _inputs(x)
        yield from _frameworks(x, size)
        yield from _options(x, size)
        yield from _encodings(rows, width.bit_length() - 1)
    yield from _inputs(np.random.default_rng(0).random(VERY_WIDE))
