"""A Mahout loader as a torch data set. Importing this loads torch."""

from collections.abc import Iterable, Iterator

import torch
from torch.utils.dlpack import from_dlpack

from ketflow._states import States
from ketflow.qdp._engine import QuantumTensor, as_runtime_errors


class Tensors(torch.utils.data.IterableDataset[torch.Tensor]):
    def __init__(self, loader: Iterable[QuantumTensor | States]) -> None:
        self._loader = loader

    def __iter__(self) -> Iterator[torch.Tensor]:
        batches = iter(self._loader)
        with as_runtime_errors():
            yield from map(from_dlpack, batches)
