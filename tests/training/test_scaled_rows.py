"""`scale` and `offset` in torch and JAX, with their gradients."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import torch

import ketflow as kf
import ketflow.jax
import ketflow.torch

# In float32, the product of the last feature and its scale has no digit of the result.
X = np.float32([[0.5, 2, 1e7 + 1], [1.5, -1, 1e7 + 3]])
SCALING = {"scale": [2.0, -0.5, 0.3], "offset": [0.1, 1.0, -3e6]}
MEANS = kf.expect(X, "angle", **SCALING)
SLOPES = kf.jacobian(X, "angle", **SCALING).features.sum(1)


def test_a_torch_layer_scales_in_float64_whatever_its_type():
    layer = pickle.loads(pickle.dumps(ketflow.torch.Layer("angle", **SCALING))).half().float()
    x = torch.tensor(X, requires_grad=True)
    means = layer(x)
    means.sum().backward()
    assert means.dtype == torch.float32
    assert not layer.state_dict()
    np.testing.assert_allclose(means.detach(), MEANS, atol=1e-5)
    np.testing.assert_allclose(x.grad, SLOPES, atol=1e-5)


def test_scaled_torch_calls_compile():
    layer = ketflow.torch.Layer("angle", **SCALING)

    def both(x):
        return layer(x), ketflow.torch.kernel(x, encoding="angle", **SCALING)

    means, gram = torch.compile(both, fullgraph=True, backend="eager")(torch.tensor(X))
    np.testing.assert_allclose(means, MEANS, atol=1e-5)
    np.testing.assert_allclose(gram, kf.kernel(X, encoding="angle", **SCALING), atol=1e-5)


@pytest.mark.parametrize("names", [["a", "b", "c"], None])
@pytest.mark.parametrize("label", [None, "y"])
def test_modules_take_what_fit_finds_in_a_table(names, label):
    frame = pd.DataFrame(np.random.default_rng(0).random((4, 3)), columns=names)
    x = torch.tensor(frame.to_numpy())
    if label:
        frame[label] = [0, 1, 0, 1]
    fitted = kf.fit(frame, range=(0, 1), label=label)
    layer = pickle.loads(pickle.dumps(ketflow.torch.Layer("angle", **fitted)))
    np.testing.assert_allclose(layer(x), kf.expect(frame, "angle", **fitted), atol=1e-12)
    states = ketflow.torch.Encoder("angle", **fitted)(x)
    np.testing.assert_allclose(states, kf.encode(frame, "angle", **fitted), atol=1e-12)
    with pytest.raises(ValueError, match="has 4 features, and `columns` names 3"):
        ketflow.torch.Layer("angle", **kf.fit(frame, label=label))(torch.zeros(1, 4))


@pytest.mark.parametrize("keywords", [{"label": -1}, {"columns": [1, 0]}, {"columns": ["1", "2"]}])
def test_a_module_picks_no_columns_by_position(keywords):
    with pytest.raises(ValueError, match="picks no columns by position"):
        ketflow.torch.Layer("angle", **keywords)


def test_a_torch_encoder():
    states = ketflow.torch.Encoder("angle", scale=1 / 255, offset=1)(
        torch.tensor([[255, 3]]).byte()
    )
    np.testing.assert_allclose(states, kf.encode([[2, 1 + 3 / 255]], "angle"), atol=1e-14)
    with pytest.raises(ValueError, match="one for each of 2 features"):
        ketflow.torch.Encoder("angle", scale=[1, 2, 3])(torch.ones(1, 2))
    with pytest.raises(ValueError, match="finite"):
        ketflow.torch.Encoder("angle", offset=np.nan)
    with pytest.raises(ValueError, match="to train them, apply them to its input"):
        ketflow.torch.Encoder("angle", scale=torch.nn.Parameter(torch.ones(2)))


def test_the_scale_of_a_torch_kernel_can_be_trained():
    x = torch.rand(3, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    scale = torch.tensor([0.5, 2], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda scale: ketflow.torch.kernel(x, encoding="qiskit-zz", scale=scale), [scale]
    )


@pytest.mark.parametrize("has_x64", [False, True])
def test_jax_keeps_the_digits_and_the_precision(has_x64):
    def means(x):
        return ketflow.jax.expect(x, "angle", **SCALING)

    with jax.enable_x64(has_x64):
        x = jnp.asarray(X)
        for got in (means(X), means(x), jax.jit(means)(x), jax.vmap(means)(x)):
            assert got.dtype == jnp.float32
            np.testing.assert_allclose(got, MEANS, atol=1e-5)
        np.testing.assert_allclose(jax.grad(lambda x: means(x).sum())(x), SLOPES, atol=1e-5)
        gram = ketflow.jax.kernel(x, x[:1], "angle", **SCALING)
        np.testing.assert_allclose(gram, kf.kernel(X, X[:1], "angle", **SCALING), atol=1e-5)


def test_a_scale_in_jax_can_be_trained():
    slope = jax.grad(lambda s: ketflow.jax.expect(jnp.array([0.5]), "angle", scale=s)[0])(0.7)
    np.testing.assert_allclose(slope, -np.sin(0.7), atol=1e-6)
