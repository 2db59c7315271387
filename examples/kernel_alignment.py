"""Trains a quantum kernel to match the labels, and then classifies tumours with it.

Each of the 30 features turns its own qubit, by an angle that is learnt. Nothing entangles them, so
the kernel has a closed form. The data is the Breast Cancer Wisconsin set (Wolberg and others), as
scikit-learn ships it.
"""

import torch
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC

import ketflow as kf
from ketflow.torch import kernel

QUBITS, STEPS, BATCH = 30, 100, 64


def alignment(gram: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """The cosine between the matrix and the ideal one, which is 1 within a class and else -1."""
    ideal = torch.where(labels[:, None] == labels, 1.0, -1.0)
    return (gram * ideal).sum() / (gram.norm() * ideal.norm())


def main() -> None:
    torch.manual_seed(0)
    x, y = load_breast_cancer(return_X_y=True)
    parts = train_test_split(x, y, stratify=y, random_state=0)
    x_train, x_test, y_train, y_test = map(torch.from_numpy, parts)
    mean, spread = x_train.mean(0), x_train.std(0)
    x_train, x_test = (x_train - mean) / spread, (x_test - mean) / spread

    circuit = kf.Circuit(QUBITS, features=QUBITS, weights=QUBITS)
    for qubit in range(QUBITS):
        circuit.ry(circuit.weights[qubit] * circuit.features[qubit], qubit)
    weights = torch.full([QUBITS], 1.5, requires_grad=True)

    def report(when: str) -> None:
        train, test = (
            kernel(rows, x_train, circuit, weights=weights.detach()) for rows in (x_train, x_test)
        )
        accuracy = SVC(kernel="precomputed").fit(train, y_train).score(test, y_test)
        print(f"{when}: alignment {alignment(train, y_train):.2f}, test accuracy {accuracy:.2f}")

    report("before")
    optimiser = torch.optim.Adam([weights], lr=0.05, maximize=True)
    for _ in range(STEPS):
        batch = torch.randperm(len(x_train))[:BATCH]
        optimiser.zero_grad()
        gram = kernel(x_train[batch], encoding=circuit, weights=weights)
        alignment(gram, y_train[batch]).backward()
        optimiser.step()
    report("after")


if __name__ == "__main__":
    main()
