"""Trains a data re-uploading classifier in JAX, to tell the inside of a circle from the outside."""

import jax
import jax.numpy as jnp
import numpy as np

import ketflow as kf
import ketflow.jax as kfj

QUBITS, LAYERS, STEPS, RATE = 2, 4, 200, 0.05


def reuploading_circuit() -> kf.Circuit:
    """Every layer takes the point again, each coordinate with a scale and an offset to learn."""
    circuit = kf.Circuit(QUBITS, features=2, weights=(LAYERS, QUBITS, 4))
    x = circuit.features
    for layer in circuit.weights:
        for qubit, w in enumerate(layer):
            circuit.ry(w[0] * x[0] + w[1], qubit)
            circuit.rx(w[2] * x[1] + w[3], qubit)
        circuit.cz(0, 1)
    return circuit


CIRCUIT = reuploading_circuit()


def score(weights: jax.Array, point: jax.Array) -> jax.Array:
    return kfj.expect(point, CIRCUIT, "Z0", weights=weights)[0]


def loss(weights: jax.Array, points: jax.Array, signs: jax.Array) -> jax.Array:
    scores = jax.vmap(score, in_axes=(None, 0))(weights, points)
    return jnp.mean((scores - signs) ** 2)


@jax.jit
def train(weights: jax.Array, points: jax.Array, signs: jax.Array) -> jax.Array:
    """Gradient descent with momentum. The whole loop is one compiled program."""

    def step(_: int, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        weights, velocity = state
        velocity = 0.9 * velocity + jax.grad(loss)(weights, points, signs)
        return weights - RATE * velocity, velocity

    return jax.lax.fori_loop(0, STEPS, step, (weights, jnp.zeros_like(weights)))[0]


def main() -> None:
    random = np.random.default_rng(0)
    points = random.uniform(-1, 1, (1200, 2)).astype(np.float32)
    signs = np.sign(2 / np.pi - (points**2).sum(1))
    weights = random.normal(size=CIRCUIT.weights.shape).astype(np.float32)

    weights = train(weights, points[:200], signs[:200])

    scores = kfj.expect(points[200:], CIRCUIT, "Z0", weights=weights)[:, 0]
    print(f"test accuracy {np.mean(np.sign(scores) == signs[200:]):.2f}")


if __name__ == "__main__":
    main()
