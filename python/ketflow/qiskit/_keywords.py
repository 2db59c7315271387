"""The primitives and gradients for which an exact network can stand in."""

from typing import Any

from qiskit.primitives import StatevectorEstimator, StatevectorSampler
from qiskit_machine_learning import gradients
from qiskit_machine_learning.primitives import QMLEstimator, QMLSampler

from ketflow.qiskit._primitives import Estimator, Sampler

_WAY_OUT = "leave it out, or use Qiskit Machine Learning's own class"


def check_estimator(estimator: Any, gradient: Any = None, precision: float | None = 0) -> None:
    if precision:
        raise ValueError(f"default_precision={precision} asks for noise; {_WAY_OUT}")
    if estimator is not None:
        _check_kind("estimator", estimator, Estimator, StatevectorEstimator, QMLEstimator)
        if estimator.default_precision:
            raise ValueError(f"the estimator's default_precision asks for noise; {_WAY_OUT}")
    if gradient is not None:
        exact = gradients.ParamShiftEstimatorGradient, gradients.LinCombEstimatorGradient
        _check_kind("gradient", gradient, *exact)
        if gradient.derivative_type != gradients.DerivativeType.REAL:
            raise ValueError(f"the gradient's derivative_type is not REAL; {_WAY_OUT}")
        check_estimator(gradient._estimator)


def check_sampler(sampler: Any, gradient: Any = None) -> None:
    if sampler is not None:
        _check_kind("sampler", sampler, Sampler, StatevectorSampler, QMLSampler)
        if sampler.default_shots != StatevectorSampler().default_shots:
            raise ValueError(
                f"the sampler asks for {sampler.default_shots} shots, and ketflow's networks give "
                f"exact probabilities; {_WAY_OUT}"
            )
    if gradient is not None:
        exact = gradients.ParamShiftSamplerGradient, gradients.LinCombSamplerGradient
        _check_kind("gradient", gradient, *exact)
        check_sampler(gradient._sampler)


def _check_kind(keyword: str, value: Any, *kinds: type) -> None:
    """A subclass may add noise, or record its calls."""
    if type(value) not in kinds:
        raise ValueError(
            f"ketflow's networks are exact, and would not call the {keyword}, which is a "
            f"{type(value).__module__}.{type(value).__name__}; {_WAY_OUT}"
        )
