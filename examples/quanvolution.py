"""Slides a trained four-qubit circuit over the 2 x 2 patches of handwritten digits.

The data is the UCI optical digits set (Alpaydin and Kaynak), as scikit-learn ships it.
"""

import math

import torch
from sklearn.datasets import load_digits

import ketflow as kf
from ketflow.torch import Layer

BLOCKS, EPOCHS, BATCH, TRAINING_ROWS = 2, 10, 50, 1400


def patch_circuit() -> kf.Circuit:
    circuit = kf.Circuit(4, features=(2, 2), weights=(BLOCKS, 4, 2))
    for qubit, pixel in enumerate(circuit.features.flat):
        circuit.ry(math.pi / 2 * pixel, qubit)
    for block in circuit.weights:
        for qubit, (first, second) in enumerate(block):
            circuit.rz(first, qubit)
            circuit.ry(second, qubit)
        for qubit in range(3):
            circuit.cz(qubit, qubit + 1)
    return circuit


def main() -> None:
    torch.manual_seed(0)
    data = load_digits()
    images, digits = torch.from_numpy(data.images).float() / 16, torch.from_numpy(data.target)
    patches = images.unfold(1, 2, 2).unfold(2, 2, 2)  # images x 4 x 4 x 2 x 2

    # The layer keeps the leading axes, and turns each patch into four channels.
    model = torch.nn.Sequential(Layer(patch_circuit()), torch.nn.Flatten(), torch.nn.Linear(64, 10))
    optimiser = torch.optim.Adam(model.parameters(), lr=0.03)
    for _ in range(EPOCHS):
        for batch in torch.randperm(TRAINING_ROWS).split(BATCH):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(model(patches[batch]), digits[batch]).backward()
            optimiser.step()

    guesses = model(patches[TRAINING_ROWS:]).argmax(1)
    print(f"test accuracy {(guesses == digits[TRAINING_ROWS:]).double().mean():.2f}")


if __name__ == "__main__":
    main()
