"""The threads and devices that ketflow may use."""

import contextlib
import functools
import importlib

from ketflow import _native


def set_num_threads(n: int) -> None:
    """Set how many threads a call may use.

    The default is `KETFLOW_NUM_THREADS`, or else every core, up to `OMP_NUM_THREADS`.
    """
    if n < 1:
        raise ValueError(f"the thread count is at least 1, not {n}")
    _native.set_num_threads(n)


def get_num_threads() -> int:
    """How many threads a call may use."""
    return _native.get_num_threads()


def devices() -> list[str]:
    """The names that `device=` can take on this machine."""
    load_nvidia("nvrtc")
    return _native.devices()


@functools.cache
def load_nvidia(library: str) -> None:
    """Load one of NVIDIA's libraries from its wheel, where the system's loader would not look."""
    # If it is nowhere, the device says so when it is used.
    with contextlib.suppress(ImportError, RuntimeError):
        importlib.import_module("cuda.pathfinder").load_nvidia_dynamic_lib(library)
