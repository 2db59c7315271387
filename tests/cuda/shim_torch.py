"""torch's CPU tensors posing as a GPU's, so that `ketflow.torch` drives the shim."""

import contextlib
import ctypes
from types import SimpleNamespace

import pytest
import torch
from shim_library import CUDA, Library, capsule_pointer

from ketflow.torch import _cuda, _gram, _host, _measure

ORDINAL = 1


class Gpu:
    def __init__(self):
        self.library = Library(ORDINAL)
        self._is_capturing = False
        # The tensors of the work that is queued or captured.
        self._held = []

    @contextlib.contextmanager
    def in_use(self):
        """Gives the device for tensors. Their calls run on the shim's side stream."""
        library, prepared = self.library, _cuda._prepared
        launches = library.driver.launches_on(library.side)
        stream = SimpleNamespace(cuda_stream=library.side.value, synchronize=self._synchronize)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(torch.cuda, "device", contextlib.nullcontext)
            patch.setattr(torch.cuda, "current_stream", lambda device: stream)
            patch.setattr(torch.cuda, "is_current_stream_capturing", lambda: self._is_capturing)
            patch.setattr(_measure, "_is_on_gpu", lambda x, weights: True)
            patch.setattr(_gram, "_is_on_gpu", lambda rows: True)
            patch.setattr(_cuda, "capsule", self._capsule)
            patch.setattr(_cuda, "_prepared", lambda *args: self._waiting(prepared(*args)))
            yield torch.device("cpu")
        assert library.driver.launches_on(library.side) > launches

    @contextlib.contextmanager
    def capture(self):
        """Only ketflow's work is captured, since torch's own runs at once."""
        self._is_capturing = True
        try:
            with self.library.capture() as graph:
                graph.held = self._held
                yield graph
        finally:
            self._is_capturing = False
            self._held = []

    def _synchronize(self):
        self.library.call("cuStreamSynchronize", self.library.side)
        self._held.clear()

    def _capsule(self, tensor):
        tensor = tensor.detach().resolve_conj().resolve_neg()
        self._held.append(tensor)
        capsule = _host.capsule(tensor)
        device = (ctypes.c_int * 2).from_address(capsule_pointer(capsule, b"dltensor") + 8)
        device[:] = CUDA, ORDINAL
        return capsule

    def _waiting(self, job):
        """The job, with a wait after each call, since torch's next step reads the results."""

        def then_wait(enqueue):
            def call(*args, **keywords):
                enqueue(*args, **keywords)
                if not self._is_capturing:
                    self._synchronize()

            return call

        return SimpleNamespace(
            columns=job.columns,
            dtype=job.dtype,
            workspace_bytes=job.workspace_bytes,
            enqueue=then_wait(job.enqueue),
            enqueue_backward=then_wait(job.enqueue_backward),
        )
