"""Encodings as layers of a torch model."""

import copy
import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Literal

import torch
from torch import Tensor

from ketflow import _native
from ketflow._circuit import Circuit
from ketflow._job import Job, job_text, refuse_other_axes
from ketflow._observables import observable_texts
from ketflow._options import DEFAULTS, device_name, dtype_name, native_options
from ketflow.torch._measure import measure
from ketflow.torch._rows import as_rows, dense_tensor, narrowed, on_device, precision_of
from ketflow.torch._scaling import ScalingModule


class _JobModule(ScalingModule):
    """Holds its job as text, which pickles, and which torch.compile compares by content."""

    weights: torch.nn.Parameter | None
    _device: str | None = None
    # The number of features, if `columns` has given it.
    _width: int | None = None

    def _set_job(self, text: str, keywords: dict[str, Any], check: bool) -> None:
        job = Job.parse(text)
        self._job = text
        self._keywords = keywords
        self._feature_shape = job.feature_shape
        self._device = device_name(keywords["device"])
        self.to(self._device)  # the scale and the offset
        self.check = check
        shape = job.weight_shape
        weights = (
            None if shape is None else torch.nn.Parameter(torch.empty(shape, device=self._device))
        )
        self.register_parameter("weights", weights)
        self.reset_parameters()

    def _measure(self, rows: Tensor, precision: str) -> Tensor:
        if self._width is not None and rows.shape[1] != self._width:
            raise ValueError(
                f"the input has {rows.shape[1]} features, and `columns` names {self._width}; pass "
                "just those columns, in that order"
            )
        weights: Tensor | None = self.weights
        if self._device is not None:
            rows = on_device(rows, self._device)
            weights = None if weights is None else on_device(weights, self._device)
        rows = self._scaled(rows)
        results: Tensor = measure(rows, weights, self._job, precision, self.check)
        return results

    def reset_parameters(self) -> None:
        """Draw the weights anew, uniformly from [0, 2π)."""
        if self.weights is not None:
            torch.nn.init.uniform_(self.weights, 0, 2 * math.pi)

    @property
    def encoding(self) -> str | Circuit:
        """The encoding's text, or a copy of the circuit."""
        return copy.copy(Job.parse(self._job).encoding)

    @property
    def keywords(self) -> Mapping[str, Any]:
        """The keywords that it was made with."""
        return MappingProxyType(self._keywords)

    def extra_repr(self) -> str:
        given = (f"{name}={value!r}" for name, value in self.keywords.items() if value is not None)
        return ", ".join([repr(self.encoding), *given, *([] if self.check else ["check=False"])])


def _named_width(columns: Sequence[str] | None, label: Any) -> int | None:
    """The number of features that `fit` has found in a table.

    Where `ketflow.encode` would pick an array's columns by position, ignoring that would be wrong.
    """
    if columns is None:
        picks = any(map(_is_position, label if isinstance(label, list) else [label]))
    else:
        columns = [columns] if isinstance(columns, str) else columns
        are_first = list(map(str, columns)) == list(map(str, range(len(columns))))
        picks = not are_first and all(map(_is_position, columns))
    if picks:
        raise ValueError(
            "a module picks no columns by position; give it a tensor of just the features, and of "
            "`fit`'s keywords only `scale` and `offset`"
        )
    return None if columns is None else len(columns)


def _is_position(column: object) -> bool:
    return str(column).removeprefix("-").isdecimal()


class Layer(_JobModule):
    """<ψ(x)|O|ψ(x)> for each row x and observable O, or probabilities. It is differentiable.

    The last axis of the input is the features, and those before it are kept. A circuit's weights
    are the parameter `weights`, uniform in [0, 2π) at first. Without any, that is None.

    Args:
        encoding: As for `ketflow.encode`, like `qubits`, `order`, `scale` and `offset`. The layer
            keeps its own copy.
        observables: As for `ketflow.expect`. By default Z on each qubit.
        probabilities: Give the probabilities of these qubits' outcomes instead; True means all.
        dtype: "complex128" or "complex64". By default, the precision of the input.
        device: Where the weights are made, and every input is moved. By default the layer runs
            where its input is.
        columns: The names of the input's features, in order, as `ketflow.fit` gives them for a
            table. A tensor has no names, so only their number is checked.
        label: What `ketflow.fit` gives with them. The input does not hold the labels.
        check: If false, an invalid row's results are NaN, and no `RowError` is raised.

    Example:
        >>> import torch
        >>> from ketflow.torch import Layer
        >>> Layer("angle", ["Z0", "Z0 Z1"])(torch.zeros(3, 2))
        tensor([[1., 1.],
                [1., 1.],
                [1., 1.]])
    """

    __module__ = "ketflow.torch"

    def __init__(
        self,
        encoding: Any,
        observables: Any = None,
        *,
        probabilities: Iterable[int] | Literal[True] | None = None,
        qubits: int | None = None,
        dtype: Any = None,
        device: Any = None,
        order: str | None = None,
        scale: Any = None,
        offset: Any = None,
        columns: Sequence[str] | None = None,
        label: Any = None,
        check: bool = True,
    ) -> None:
        super().__init__()
        self._width = _named_width(columns, label)
        self._set_scaling(scale, offset)
        observables = observable_texts(observables, encoding)
        if probabilities is None:
            text = job_text(encoding, "means", observables, qubits=qubits, order=order)
        elif observables is None:
            on = None if probabilities is True else _qubit_list(probabilities)
            text = job_text(encoding, "probabilities", on, qubits=qubits, order=order)
            probabilities = True if on is None else on
        else:
            raise ValueError("give observables or probabilities, not both")
        self._precision = None if dtype is None else dtype_name(dtype)
        keywords = {
            "observables": observables,
            "probabilities": probabilities,
            "qubits": qubits,
            "dtype": dtype,
            "device": device,
            "order": order,
        }
        self._set_job(text, keywords, check)

        # A mistake shows now, unless it depends on the width of the rows.
        job, precision = Job.parse(text), self._precision or DEFAULTS["dtype"]
        job.options(precision)
        job.measurement(1, "float64")
        if job.feature_shape is not None:
            job.prepared(math.prod(job.feature_shape), "float64", precision, job.weight_shape)

    def forward(self, x: Tensor) -> Tensor:
        """The results, of shape `(..., observables)` or `(..., 2**len(probabilities))`."""
        rows, axes = as_rows(dense_tensor("the input", x), self._feature_shape)
        results = self._measure(rows, self._precision or precision_of(x.dtype))
        if len(axes) != 1:
            results = results.reshape(*axes, results.shape[1])
        return results if self._precision else narrowed(results, x.dtype)


def _qubit_list(qubits: Any) -> list[int]:
    if isinstance(qubits, Iterable) and not isinstance(qubits, str | set | frozenset):
        numbers = list(map(operator.index, qubits))
        if all(number >= 0 for number in numbers):
            return numbers
    raise ValueError(f"probabilities is a list of qubits, or True for all, not {qubits!r}")


class Encoder(_JobModule):
    """The state |ψ(x)> of each row x of a tensor. It is differentiable.

    As in `ketflow.encode`, axis 0 counts the rows. A circuit's weights are the parameter `weights`.

    Args:
        encoding: As for `ketflow.encode`, like `qubits`, `dtype`, `layout`, `scale` and `offset`.
        order: PennyLane's `StatePrep` takes its first wire as the highest bit, so it needs "big".
        device: As for `Layer`, like `columns`, `label` and `check`.

    Example:
        >>> import torch
        >>> from ketflow.torch import Encoder
        >>> Encoder("amplitude")(torch.tensor([[3.0, 4.0]]))
        tensor([[0.6000+0.j, 0.8000+0.j]], dtype=torch.complex128)
    """

    __module__ = "ketflow.torch"

    def __init__(
        self,
        encoding: Any = DEFAULTS["encoding"],
        *,
        qubits: int | None = None,
        dtype: Any = DEFAULTS["dtype"],
        device: Any = None,
        order: str | None = None,
        layout: str | None = None,
        scale: Any = None,
        offset: Any = None,
        columns: Sequence[str] | None = None,
        label: Any = None,
        check: bool = True,
    ) -> None:
        super().__init__()
        self._width = _named_width(columns, label)
        self._set_scaling(scale, offset)
        keywords = {
            "qubits": qubits,
            "dtype": dtype,
            "device": device,
            "order": order,
            "layout": layout,
        }
        self._set_encoding(encoding, keywords, check)

    def _set_encoding(self, encoding: Any, keywords: dict[str, Any], check: bool) -> None:
        options = native_options(encoding, **keywords)
        text = job_text(encoding, "state", qubits=keywords["qubits"], order=keywords["order"])
        self._set_job(text, keywords, check)
        self._precision = dtype_name(keywords["dtype"])
        self._takes_indices = options.encoding.name == "basis"
        self._permutation = None
        if (layout := keywords["layout"]) is not None:
            axes = sum(map(str.isalpha, layout)) // 2
            self._permutation = tuple(_native.layout_axes(layout, (1,) * axes))

    def forward(self, x: Tensor) -> Tensor:
        """The states, of shape `(rows, 2**qubits)`."""
        return self._measure(self._rows(dense_tensor("the input", x)), self._precision)

    def _rows(self, x: Tensor) -> Tensor:
        if self._permutation is not None:
            if x.ndim != len(self._permutation):
                _native.layout_axes(self._keywords["layout"], x.shape)  # raises
            x = x.permute(self._permutation)
        if x.ndim == 2:
            return x
        if x.ndim < 2:
            return x.reshape(-1, 1) if self._takes_indices else x.reshape(1, -1)
        if self._feature_shape is not None:
            refuse_other_axes(self._feature_shape, x.shape[1:])
        return x.flatten(1)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Earlier releases stored these two, and had a spelling that text no longer may.
        encoding, keywords = state.pop("encoding", None), state.pop("keywords", None)
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        if encoding is not None:
            self._set_encoding(encoding.replace("pattern=None", "pattern=full"), keywords, True)
