"""Classifies irises with a circuit that reads the features again in each of its blocks.

The data is Fisher's Iris set, as scikit-learn ships it.
"""

import torch
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

import ketflow as kf
from ketflow.torch import Layer

QUBITS, BLOCKS, STEPS = 4, 3, 200


def reuploading_circuit() -> kf.Circuit:
    circuit = kf.Circuit(QUBITS, features=QUBITS, weights=(BLOCKS, QUBITS, 3))
    for block in circuit.weights:
        for qubit, (scale, shift, turn) in enumerate(block):
            circuit.ry(scale * circuit.features[qubit] + shift, qubit)
            circuit.rz(turn, qubit)
        for qubit in range(QUBITS):
            circuit.cx(qubit, (qubit + 1) % QUBITS)
    return circuit


def main() -> None:
    torch.manual_seed(0)
    x, y = load_iris(return_X_y=True)
    parts = train_test_split(x, y, stratify=y, random_state=0)
    x_train, x_test, y_train, y_test = map(torch.from_numpy, parts)
    # The weights start as large as 2π, so small features keep the first model smooth.
    mean, spread = x_train.mean(0), 10 * x_train.std(0)
    x_train, x_test = (x_train - mean) / spread, (x_test - mean) / spread

    layer = Layer(reuploading_circuit(), ["Z0", "Z1", "Z2"])  # a score for each species
    optimiser = torch.optim.Adam(layer.parameters(), lr=0.05)
    for _ in range(STEPS):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(5 * layer(x_train), y_train).backward()
        optimiser.step()

    print(f"test accuracy {(layer(x_test).argmax(1) == y_test).double().mean():.2f}")


if __name__ == "__main__":
    main()
