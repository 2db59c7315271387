"""Defining custom operators that have one derivative.

`torch.library.custom_op` would not do: `torch.func.grad` refuses its operators, forward mode takes
their derivative for zero, and its first call loads the compiler, which takes seconds.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction
from torch.compiler import is_compiling

Function = Callable[..., Any]

_LIBRARY = torch.library.Library("ketflow", "DEF")  # type: ignore[no-untyped-call]
_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)


def define(
    schema: str, run: Function, fake: Function, vmap: Function, gradient: Function | None = None
) -> Function:
    """Register `torch.ops.ketflow.<name>`, and return a function that calls it.

    Args:
        schema: Its tensors come first.
        run: Computes the results, which share no memory with the arguments.
        fake: Gives empty tensors like the results.
        vmap: The rule for `torch.vmap`.
        gradient: Takes which tensors need a gradient, the upstream one and the arguments, and
            gives one for each tensor. Without it, differentiating raises.
    """
    name = _LIBRARY.define(schema)  # type: ignore[no-untyped-call]
    operator = getattr(torch.ops.ketflow, name).default
    tensors = schema.partition("->")[0].count("Tensor")
    apply = _autograd_function(name, tensors, gradient).apply

    def differentiate(*args: Any) -> Any:
        is_grad_enabled = torch.is_grad_enabled()

        def redispatch(*args: Any) -> Any:
            # A function runs with both modes off, which would hide it from an outer transform.
            with (
                torch.set_grad_enabled(is_grad_enabled),
                forward_ad._set_fwd_grad_enabled(True),
                torch._C._AutoDispatchBelowAutograd(),
            ):
                return operator(*args)

        with enable_single_level_autograd_function():
            return apply(*args, redispatch)

    _LIBRARY.impl(name, run, "CompositeExplicitAutograd")  # type: ignore[no-untyped-call]
    _LIBRARY.impl(name, differentiate, "Autograd")  # type: ignore[no-untyped-call]
    torch.library.register_fake(operator, fake, lib=_LIBRARY)
    torch.library.register_vmap(operator, vmap, lib=_LIBRARY)

    def call(*args: Any) -> Any:
        # The dispatcher takes longer than a small batch does.
        if is_compiling() or not _is_plain_eager(args[:tensors]):
            return operator(*args)
        if _needs_graph(args[:tensors]):
            return apply(*args, run)
        return run(*args)

    return call


def _autograd_function(name: str, tensors: int, gradient: Function | None) -> Any:
    def forward(ctx: Any, *args: Any) -> Any:
        """The last argument computes the results from the others."""
        ctx.save_for_backward(*args[:tensors])
        ctx.settings = args[tensors:-1]
        return args[-1](*args[:-1])

    def backward(ctx: Any, *upstream: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        needs = ctx.needs_input_grad
        if gradient is None:
            total = sum(part.sum() for part in upstream)
            pairs = zip(ctx.saved_tensors, needs, strict=False)
            gradients = [_refusal(total, tensor) if need else None for tensor, need in pairs]
        else:
            gradients = gradient(needs[:tensors], *upstream, *ctx.saved_tensors, *ctx.settings)
        return *gradients, *[None] * (len(needs) - tensors)

    def jvp(ctx: Any, *tangents: torch.Tensor) -> None:
        raise NotImplementedError("ketflow's operators have no forward mode; use jacrev or vjp")

    methods = {method.__name__: staticmethod(method) for method in (forward, backward, jvp)}
    return type(f"ketflow_{name}", (_SingleLevelFunction,), methods)


def _is_plain_eager(tensors: tuple[torch.Tensor | None, ...]) -> bool:
    """Whether the tensors hold values, and no tracer or transform needs to see the call."""
    for tensor in tensors:
        if tensor is None:
            continue
        if type(tensor) not in _PLAIN_TYPES or tensor.is_meta or not torch._C._has_storage(tensor):
            return False
    return not (
        torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._is_torch_function_mode_enabled()
        or torch._C._is_tracing()
    )


def _needs_graph(tensors: tuple[torch.Tensor | None, ...]) -> bool:
    """Whether autograd has to see a plain call."""
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor is not None and tensor.requires_grad:
                return True
    return forward_ad._current_level >= 0


def vmap_in_turn(operator: Function, size: int, axes: tuple[int | None, ...], *args: Any) -> Any:
    """The result of a vmap rule that makes one call for each of the batch's `size` items."""
    pairs = list(zip(args, axes, strict=True))
    results = [
        operator(*(arg if axis is None else arg.select(axis, item) for arg, axis in pairs))
        for item in range(size)
    ]
    if isinstance(results[0], tuple):
        return tuple(map(torch.stack, zip(*results, strict=True))), (0,) * len(results[0])
    return torch.stack(results), 0


def _refuse(*_: Any) -> NoReturn:
    raise NotImplementedError("ketflow's operators cannot be differentiated twice")


# It raises only when it runs, since torch.compile also traces backward passes that never will.
_refusal: Function = define(
    "second_derivative(Tensor upstream, Tensor by) -> Tensor",
    _refuse,
    lambda upstream, by: by.new_empty(by.shape),
    _refuse,
)
