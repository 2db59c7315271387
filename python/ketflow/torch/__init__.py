"""Encodings, read-out and kernels as differentiable parts of a torch model."""

import torch

from ketflow._loader import Loader
from ketflow.torch._kernel import kernel
from ketflow.torch._modules import Encoder, Layer

__all__ = ["Encoder", "Layer", "kernel"]

torch.utils.data.IterableDataset.register(Loader)
