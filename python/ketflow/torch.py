"""Encoding as a layer of a torch model."""

from typing import Any

import numpy as np
import torch

from ketflow import _native
from ketflow._arrays import capsule_to_read
from ketflow._encode import encode
from ketflow._encodings import Encoding
from ketflow._loader import Loader
from ketflow._options import DEFAULTS, native_options
from ketflow._tracing import untraced

__all__ = ["Encoder"]

torch.utils.data.IterableDataset.register(Loader)


class Encoder(torch.nn.Module):
    """Turns each row of a tensor into a state vector, and is differentiable in that tensor.

    The backward pass is analytic. It runs on the CPU in double precision, also for CUDA tensors.
    The keywords are those of `ketflow.encode`. PennyLane's `StatePrep` takes its first wire as the
    highest bit, so it needs `order="big"` with every encoding that is little-endian by default.
    """

    def __init__(
        self,
        encoding: str | Encoding = DEFAULTS["encoding"],
        *,
        qubits: int | None = None,
        dtype: Any = DEFAULTS["dtype"],
        device: Any = None,
        order: str | None = None,
        layout: str | None = None,
    ) -> None:
        super().__init__()
        native_options(encoding, qubits, dtype, device, order, layout)
        self.encoding = str(encoding)
        self.keywords: dict[str, Any] = {
            "qubits": qubits,
            "dtype": dtype,
            "device": device,
            "order": order,
            "layout": layout,
        }

    @untraced
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """The states, of shape `(rows, 2**qubits)`."""
        states: torch.Tensor = _Encode.apply(x, self.encoding, self.keywords)
        return states

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Saved models spell `IQPEmbedding`'s default in a way that text no longer may.
        state["encoding"] = state["encoding"].replace("pattern=None", "pattern=full")
        super().__setstate__(state)  # type: ignore[no-untyped-call]

    def extra_repr(self) -> str:
        given = (f"{name}={value!r}" for name, value in self.keywords.items() if value is not None)
        return ", ".join([repr(self.encoding), *given])


class _Encode(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, encoding: str, keywords: dict[str, Any]) -> Any:
        ctx.save_for_backward(x)
        ctx.options = native_options(encoding, **keywords | {"device": None})
        return encode(x.detach(), encoding, **keywords).torch()

    @staticmethod
    @untraced
    def backward(ctx: Any, upstream: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return _Gradient.apply(*ctx.saved_tensors, upstream, ctx.options), None, None


class _Gradient(torch.autograd.Function):
    """Apart, so that a second derivative fails. `once_differentiable` would let it be zero."""

    @staticmethod
    def forward(
        ctx: Any, x: torch.Tensor, upstream: torch.Tensor, options: _native.Options
    ) -> torch.Tensor:
        rows, by_state = (capsule_to_read(tensor.detach().cpu()) for tensor in (x, upstream))
        by_row, _ = _native.backward(
            rows, options, _native.Measurement.state(), by_state, True, False
        )
        return torch.from_numpy(np.from_dlpack(by_row)).to(x)

    @staticmethod
    def backward(ctx: Any, *upstream: torch.Tensor) -> None:
        raise NotImplementedError("ketflow's Encoder cannot be differentiated twice")
