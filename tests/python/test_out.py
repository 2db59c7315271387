"""`out` never changes what the call, or autograd, still has to read."""

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse
import torch

import ketflow as kf

VIEWS = {
    "dense": lambda values: values.reshape(4, 2),
    "arrow": lambda values: pa.table({"a": values[:4], "b": values[4:]}),
    "csr": lambda values: scipy.sparse.csr_array((values, [0, 1] * 4, [0, 2, 4, 6, 8])),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_out_that_overlaps_the_data(view):
    memory = np.ones(16)
    with pytest.raises(ValueError, match="overlaps"):
        kf.encode(view(memory[8:]), out=memory.view(complex).reshape(4, 2))
    with pytest.raises(ValueError, match="overlaps"):
        kf.kernel(view(memory[8:]), out=memory.reshape(4, 4))
    assert (memory == 1).all()


def test_out_that_is_mapped_from_the_datas_file(tmp_path):
    path = tmp_path / "x.npy"
    np.save(path, np.full((2, 2), 3j))
    for data in (path, tmp_path, np.load(path, mmap_mode="r")):
        with pytest.raises(ValueError, match=r"overlaps|input"):
            kf.encode(data, out=np.load(path, mmap_mode="r+"))
    assert (np.load(path) == 3j).all()


@pytest.mark.parametrize("as_out", [lambda tensor: tensor, torch.Tensor.numpy])
@pytest.mark.parametrize(
    "used", [lambda s, out: out, lambda s, _: s.torch(), lambda s, _: s[1:].torch()]
)
def test_out_that_autograd_still_needs(as_out, used):
    weights, buffer = torch.ones(2, requires_grad=True), torch.zeros(2, 2, dtype=torch.complex128)
    loss = (weights * used(kf.encode([[3, 4]] * 2, out=buffer), buffer)).real.sum()
    kf.encode([[1, 0]] * 2, out=as_out(buffer))
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_out_in_inference_mode():
    with torch.inference_mode():
        out = torch.zeros(1, 2, dtype=torch.complex128)
        assert kf.encode([3, 4], out=out).torch().tolist() == [[0.6, 0.8]]
