"""Stand-ins for Qiskit's primitives and for Qiskit Machine Learning's networks and kernels.

Each is a subclass of the class that it stands in for, and takes its keywords.
"""

try:
    import qiskit_machine_learning  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"ketflow.qiskit needs {error.name}; install it with: pip install 'ketflow[qiskit]'",
        name=error.name,
    ) from error

from ketflow.qiskit._kernels import Kernel, TrainableKernel
from ketflow.qiskit._models import VQC, VQR
from ketflow.qiskit._networks import EstimatorQNN, SamplerQNN
from ketflow.qiskit._primitives import Estimator, Sampler

__all__ = [
    "VQC",
    "VQR",
    "Estimator",
    "EstimatorQNN",
    "Kernel",
    "Sampler",
    "SamplerQNN",
    "TrainableKernel",
]
