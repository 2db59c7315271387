"""Trains a linear layer through the encoder, to pick four angles that tell the digits apart."""

from pathlib import Path

import pennylane as qml
import torch

import ketflow as kf
from ketflow.torch import Encoder

DIGITS = Path(__file__).parent / "data/digits.csv"
QUBITS, STEPS, TRAINING_ROWS = 4, 150, 1400


@qml.qnode(qml.device("default.qubit", wires=QUBITS), interface="torch")
def measure(states: torch.Tensor) -> object:
    qml.StatePrep(states, wires=range(QUBITS))
    return qml.probs()


def main() -> None:
    torch.manual_seed(0)
    table = torch.from_numpy(kf.read(DIGITS))
    pixels, digits = table[:, :-1] / 16, table[:, -1]
    # StatePrep takes its first wire as the highest bit.
    encoder = Encoder("pennylane-angle:rotation=Y", order="big")
    # The linear layer has all the weights, so whatever is learnt has come through the encoder.
    model = torch.nn.Sequential(torch.nn.Linear(64, QUBITS), encoder)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.05)

    for _ in range(STEPS):
        optimiser.zero_grad()
        chances = measure(model(pixels[:TRAINING_ROWS]))
        torch.nn.functional.nll_loss((chances + 1e-3).log(), digits[:TRAINING_ROWS]).backward()
        optimiser.step()

    guesses = measure(model(pixels[TRAINING_ROWS:]))[:, :10].argmax(1)
    print(f"test accuracy {(guesses == digits[TRAINING_ROWS:]).double().mean():.2f}")


if __name__ == "__main__":
    main()
