"""The PennyLane device "ketflow.qubit", which stands in for "default.qubit"."""

from ketflow.pennylane._device import KetflowQubit

__all__ = ["KetflowQubit"]
