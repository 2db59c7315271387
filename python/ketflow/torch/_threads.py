"""torch's own threads, for the engine to run on.

They spin for milliseconds after each of torch's operators, so within a model the engine's would get
no core.
"""

import ctypes

import torch

from ketflow import _native
from ketflow._forks import may_be_forked


def _torch_threads() -> _native.TorchThreads | None:
    """None before torch 2.10, and where a fork may have left OpenMP without its threads."""
    library = ctypes.CDLL(torch._C.__file__)
    if may_be_forked() or not hasattr(library, "torch_parallel_for"):
        return None
    functions = library.torch_parallel_for, library.torch_get_num_threads
    return _native.TorchThreads(*(ctypes.cast(f, ctypes.c_void_p).value or 0 for f in functions))


THREADS = _torch_threads()
