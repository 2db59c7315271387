"""The fidelity kernel as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from ketflow._arrays import NDArray
from ketflow._encodings import Encoding
from ketflow._kernel import kernel

__all__ = ["QuantumKernel"]


class QuantumKernel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """K[i, j] = |<ψ(scale x_i)|ψ(scale t_j)>|², for the training rows t.

    Put it before `SVC(kernel="precomputed")` in a pipeline.

    Args:
        encoding: As for `ketflow.kernel`, and so are the keywords.
        scale: The factor on every feature. It decides how well a kernel does, so search it.

    Attributes:
        X_fit_: A copy of the training rows.
    """

    def __init__(
        self,
        encoding: str | Encoding = "angle",
        scale: float = 1.0,
        *,
        qubits: int | None = None,
        dtype: Any = "complex128",
        device: Any = None,
        memory: int | None = None,
    ) -> None:
        self.encoding = encoding
        self.scale = scale
        self.qubits = qubits
        self.dtype = dtype
        self.device = device
        self.memory = memory

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep the training rows."""
        rows = validate_data(self, X, accept_sparse="csr", copy=True)
        self._kernel(rows[:0])  # checks the parameters against the width
        self.X_fit_ = rows
        self._n_features_out = rows.shape[0]
        return self

    def transform(self, X: Any) -> NDArray:
        """The fidelity of each row with each training row."""
        check_is_fitted(self, "X_fit_")
        return self._kernel(validate_data(self, X, accept_sparse="csr", reset=False), self.X_fit_)

    def fit_transform(self, X: Any, y: Any = None) -> NDArray:
        """The training rows' own matrix, of which only one triangle has to be worked out."""
        return self._kernel(self.fit(X).X_fit_)

    def _kernel(self, x: Any, y: Any = None) -> NDArray:
        if not np.isfinite(self.scale):
            raise ValueError(f"scale is a finite number, not {self.scale}")
        # Basis indices must not pass through a float, and angles not through a narrow one.
        if self.scale != 1:
            x = x.astype(np.float64) * self.scale
            y = None if y is None else y.astype(np.float64) * self.scale
        keywords = {name: getattr(self, name) for name in ("qubits", "dtype", "device", "memory")}
        return kernel(x, y, self.encoding, **keywords)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
