"""XLA's CPU platform posing as its CUDA platform, so that `ketflow.jax` drives the shim."""

import contextlib
import ctypes
import os
import subprocess
from pathlib import Path

import jax
import pytest
from jax.interpreters import mlir
from shim_library import Library, capsule_pointer

from ketflow import _native, _xla

ORDINAL = 1


@contextlib.contextmanager
def lowered_for_cuda(target):
    """Programs for the CPU are lowered as those for CUDA are, and call `target`."""

    def lower_by(rule):
        for primitive in (_xla._run, _xla._gradient):
            mlir.register_lowering(primitive, rule, platform="cpu")
        jax.clear_caches()

    lower_by(_xla._lower_with_workspace)
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(_xla, "TARGET", target)
            yield
    finally:
        lower_by(_xla._lower)


class Gpu:
    def __init__(self, folder):
        self.library = library = Library(ORDINAL)
        source, built = Path(__file__).parent / "shim/xla.cpp", folder / "xla.so"
        flags = ["-std=c++17", "-shared", "-fPIC", "-isystem", jax.ffi.include_dir()]
        environment = os.environ | {"LD_PRELOAD": ""}
        subprocess.run(["g++", *flags, "-o", built, source], env=environment, check=True)
        ctypes.CDLL("libcuda.so", ctypes.RTLD_GLOBAL)
        self._platform = platform = ctypes.CDLL(built)
        handler = capsule_pointer(_native.xla_handlers()["CUDA"], b"xla._CUSTOM_CALL_TARGET")
        ctypes.c_void_p.in_dll(platform, "handler").value = handler
        ctypes.c_void_p.in_dll(platform, "context").value = library.context.value
        ctypes.c_void_p.in_dll(platform, "stream").value = library.side.value
        ctypes.c_int.in_dll(platform, "ordinal").value = ORDINAL
        jax.devices()  # XLA takes a handler only once it has started
        jax.ffi.register_ffi_target("on_shim", jax.ffi.pycapsule(platform.on_shim))

    @property
    def traits(self):
        return ctypes.c_uint32.in_dll(self._platform, "traits").value

    @contextlib.contextmanager
    def in_use(self):
        """Gives the device for arrays."""
        library = self.library
        launches = library.driver.launches_on(library.side)
        with lowered_for_cuda("on_shim"):
            yield jax.devices("cpu")[0]
        assert library.driver.launches_on(library.side) > launches
