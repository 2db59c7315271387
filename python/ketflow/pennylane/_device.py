"""What PennyLane asks of a device."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.devices import ExecutionConfig, preprocess
from pennylane.devices.modifiers import simulator_tracking, single_tape_support
from pennylane.exceptions import DeviceError

from ketflow._machine import current_gpu
from ketflow._options import device_name, dtype_name
from ketflow.pennylane._exact import exact_results
from ketflow.pennylane._shots import sampled_results
from ketflow.pennylane._tape import NAME, needs_single_rows, refusal, refuse_noise, used_wires
from ketflow.pennylane._task import Settings

# To PennyLane, "backprop" means that the results come with their own gradients.
_OWN_GRADIENTS = "best", "backprop", "adjoint"


@simulator_tracking
@single_tape_support
class KetflowQubit(qml.devices.Device):  # type: ignore[misc]
    """A state vector simulator with the results of `default.qubit`.

    Args:
        wires: A number of wires, or their labels. By default, those that a circuit uses.
        shots: As in `default.qubit`.
        c_dtype: The precision, complex128 or complex64.
        device: "cuda" or "cuda:N" runs parameters that are in main memory on a GPU, and brings the
            results back. Tensors on a GPU are always run there.
        seed: For shots: what `numpy.random.default_rng` takes, or a JAX key. "global" draws one
            from NumPy's global generator.

    Example:
        >>> import pennylane as qml
        >>> @qml.qnode(qml.device("ketflow.qubit", wires=1))
        ... def circuit(x):
        ...     qml.RY(x, 0)
        ...     return qml.probs()
        >>> circuit(np.pi / 2)
        array([0.5, 0.5])
    """

    _gpu: str | None = None  # for pickles that have none

    name = NAME

    def __init__(
        self,
        wires: Any = None,
        shots: Any = None,
        *,
        c_dtype: Any = np.complex128,
        device: Any = "cpu",
        seed: Any = "global",
    ) -> None:
        super().__init__(wires=wires, shots=shots)
        self._precision = dtype_name(c_dtype)
        if self._precision not in ("complex64", "complex128"):
            raise DeviceError(f"c_dtype is complex64 or complex128, not {self._precision}")
        name = device_name(device)
        self._gpu = None if name == "cpu" else name
        if isinstance(seed, str) and seed == "global":
            seed = np.random.randint(2**31)
        elif qml.math.get_interface(seed) == "jax":
            import jax

            seed = np.asarray(jax.random.key_data(seed))
        self._rng = np.random.default_rng(seed)

    @property
    def c_dtype(self) -> type:
        """The type of the amplitudes."""
        return np.dtype(self._precision).type

    def supports_derivatives(self, execution_config: Any = None, circuit: Any = None) -> bool:
        if execution_config is None:
            return True
        has_shots = circuit is not None and circuit.shots
        return execution_config.gradient_method in _OWN_GRADIENTS and not has_shots

    def setup_execution_config(self, config: Any = None, circuit: Any = None) -> Any:
        config = config or ExecutionConfig()
        if config.device_options:
            raise DeviceError(f"{NAME} has no option {next(iter(config.device_options))}")
        mcm_config = config.mcm_config
        if mcm_config.mcm_method is None:
            config = replace(config, mcm_config=replace(mcm_config, mcm_method="deferred"))
        elif mcm_config.mcm_method != "deferred":
            raise refusal(f"mcm_method={mcm_config.mcm_method}", 'it has only "deferred"')
        if config.gradient_method not in _OWN_GRADIENTS or config.use_device_gradient:
            return config
        return replace(
            config,
            gradient_method="backprop",
            use_device_gradient=True,
            grad_on_execution=False,
            convert_to_numpy=False,
        )

    def preprocess_transforms(self, execution_config: Any = None) -> Any:
        pipeline = qml.CompilePipeline()
        config = execution_config or ExecutionConfig()
        pipeline.add_transform(_prepare, wires=self.wires, config=config)
        return pipeline

    def execute(self, circuits: Sequence[Any], execution_config: Any = None) -> tuple[Any, ...]:
        interface = "numpy"
        if execution_config is not None and execution_config.gradient_method == "backprop":
            interface = execution_config.interface.get_like()
        # Tasks are cached, so they name their GPU by number.
        gpu = f"cuda:{current_gpu()}" if self._gpu == "cuda" else self._gpu
        settings = Settings(self._precision, gpu)
        without_shots = [tape for tape in circuits if not tape.shots]
        exact = iter(exact_results(without_shots, settings, interface))
        return tuple(
            sampled_results(tape, settings, self._rng) if tape.shots else next(exact)
            for tape in circuits
        )


@qml.transform  # type: ignore[untyped-decorator]
def _prepare(tape: Any, wires: Any, config: Any) -> Any:
    """All steps as one transform, since each one costs as much time as a small circuit."""
    if tape.shots and config.gradient_method == "backprop":
        raise refusal("shots", 'they have no adjoint gradient; use diff_method="parameter-shift"')
    is_explicit = all(measurement.wires for measurement in tape.measurements)
    if not (wires and is_explicit and wires.toset().issuperset(used_wires(tape))):
        (tape,), _ = preprocess.validate_device_wires.tape_transform(tape, wires, NAME)
    preprocess.validate_measurements.tape_transform(tape, name=NAME)
    kinds = set(map(type, tape.operations))
    for kind in kinds:
        refuse_noise(kind)
    if any(issubclass(kind, qml.ops.MidMeasure) for kind in kinds):
        tapes, join = qml.defer_measurements(tape)
        # With postselection, it splits a batch into its rows.
        if tapes[0].batch_size is None:
            return tapes, join
        (tape,) = tapes
    if needs_single_rows(tape):
        return qml.transforms.broadcast_expand(tape)
    return (tape,), preprocess.null_postprocessing
