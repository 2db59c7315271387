"""Keeping ketflow's calls out of torch's traces, which would store their results as constants."""

import functools
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

_P = ParamSpec("_P")
_T = TypeVar("_T")


def untraced(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Make `torch.compile` break its graph at a function, and other tracers raise for tensors."""
    uncompiled = function

    @functools.wraps(function)
    def call(*args: _P.args, **keywords: _P.kwargs) -> _T:
        nonlocal uncompiled
        if (torch := sys.modules.get("torch")) is not None:
            # Not before the compiler is loaded, which takes seconds.
            if uncompiled is function and "torch._dynamo" in sys.modules:
                uncompiled = torch.compiler.disable(function)
            if _is_tracing(torch) and _has_tensor(torch, [*args, *keywords.values()]):
                raise RuntimeError(
                    "torch cannot trace ketflow's NumPy calls, and would keep this example's "
                    "result for every input; use ketflow.torch's Encoder, Layer or kernel"
                )
        return uncompiled(*args, **keywords)

    return call


def constant_in_compile(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """`torch.compiler.assume_constant_result`, without loading the compiler."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def _is_tracing(torch: Any) -> bool:
    if torch.compiler.is_dynamo_compiling():
        return False
    if torch._C._is_tracing():
        return True
    # make_fx works through these modes, and is slow to ask. torch.export traces with it too.
    if not (torch._C._len_torch_dispatch_stack() or torch._C._is_torch_function_mode_enabled()):
        return False
    make_fx = sys.modules.get("torch.fx.experimental.proxy_tensor")
    return bool(make_fx and make_fx.get_proxy_mode())


def _has_tensor(torch: Any, data: object) -> bool:
    if isinstance(data, list | tuple):
        return any(_has_tensor(torch, item) for item in data)
    return isinstance(data, torch.Tensor)
