"""Each encoding written slowly and plainly in NumPy: the oracle for the kernels."""

import itertools
from functools import reduce

import numpy as np


def bits(n):
    """bits(n)[i, k] is qubit k's bit in index i, qubit 0 being the lowest."""
    return (np.arange(2**n)[:, None] >> np.arange(n)) & 1


def hadamard(state):
    for k in range(len(state).bit_length() - 1):
        zero, one = np.moveaxis(state.reshape(-1, 2, 2**k), 1, 0)
        state = np.stack([zero + one, zero - one], axis=1).ravel() / np.sqrt(2)
    return state


def layers(theta, count):
    state = basis([0], len(theta).bit_length() - 1)
    for _ in range(count):
        state = np.exp(1j * theta) * hadamard(state)
    return state


def product(factors):
    return reduce(np.kron, reversed([np.asarray(f, complex) for f in factors]))


def pairs(n, which):
    chain = [(k, k + 1) for k in range(n - 1)]
    named = {
        "full": list(itertools.combinations(range(n), 2)),
        "linear": chain,
        "circular": chain + [(n - 1, 0)] * (n > 2),
    }
    return named[which] if isinstance(which, str) else which


def amplitude(x, n, pad_with=0):
    padded = np.concatenate([x, np.full(2**n - len(x), pad_with)]).astype(complex)
    return padded / np.sqrt(np.sum(abs(padded) ** 2))


def basis(x, n):
    return (np.arange(2**n) == x[0]).astype(complex)


def angle(x, n):
    return product([np.cos(t), np.sin(t)] for t in x)


def phase(x, n):
    return product(np.array([1, np.exp(1j * t)]) / np.sqrt(2) for t in x)


def iqp(x, n):
    b = bits(n).T.copy()
    couplings = sum(w * b[j] * b[k] for w, (j, k) in zip(x[n:], pairs(n, "full"), strict=True))
    return hadamard(layers(x[:n] @ b + couplings, 1))


def iqp_z(x, n):
    return hadamard(layers(bits(n) @ x, 1))


def pennylane_angle(x, n, rotation="X"):
    turned = {
        "X": lambda h: [np.cos(h), -1j * np.sin(h)],
        "Y": lambda h: [np.cos(h), np.sin(h)],
        "Z": lambda h: [np.exp(-1j * h), 0],
    }[rotation]
    return product([turned(t / 2) for t in x] + [[1, 0]] * (n - len(x)))


def pennylane_basis(x, n):
    return product([1 - bit, bit] for bit in x)


def pennylane_iqp(x, n, n_repeats=1, pattern="full"):
    z = 1 - 2 * bits(n).T.copy()
    couplings = sum(x[j] * x[k] * z[j] * z[k] for j, k in pairs(n, pattern))
    return layers(-(x @ z + couplings) / 2, n_repeats)


def qiskit_z(x, n, reps=2, alpha=2):
    return layers(alpha * bits(n) @ x, reps)


def qiskit_zz(x, n, reps=2, entanglement="full", alpha=2):
    b, y = bits(n).T.copy(), np.pi - x
    couplings = sum(y[j] * y[k] * (b[j] ^ b[k]) for j, k in pairs(n, entanglement))
    return layers(alpha * (x @ b + couplings), reps)


TWINS = {
    twin.__name__.replace("_", "-"): twin
    for twin in (
        *(amplitude, basis, angle, phase, iqp, iqp_z),
        *(pennylane_angle, pennylane_basis, pennylane_iqp, qiskit_z, qiskit_zz),
    )
}


def reverse_qubits(state):
    return state.reshape([2] * (len(state).bit_length() - 1)).T.ravel()


def states(name, rows, n, order=None, **options):
    own = "big" if name.startswith("pennylane") else "little"
    big = (order or own) == "big" and name not in ("amplitude", "basis")
    little = [TWINS[name](row, n, **options) for row in rows]
    return np.array([reverse_qubits(state) if big else state for state in little])


def random_rows(name, count, n, seed=0):
    """Valid rows for an encoding on n qubits, with features within ±π."""
    rng = np.random.default_rng(seed)
    if name == "basis":
        return rng.integers(2**n, size=(count, 1))
    if name == "pennylane-basis":
        return rng.integers(2, size=(count, n))
    width = {"amplitude": 2**n - 2**n // 5, "iqp": n * (n + 1) // 2}.get(name, n)
    return rng.uniform(-np.pi, np.pi, (count, width))


def spec(name, options):
    return name + ":" + ",".join(f"{key}={value}" for key, value in options.items())


def error(got, want):
    """The largest 2-norm of a row's error."""
    assert got.shape == want.shape
    return np.linalg.norm(np.asarray(got) - want, axis=-1).max()


TOLERANCE = {"complex64": 3e-6, "complex128": 1e-11}
