"""Kernels and expectation values as scikit-learn transformers."""

import ast
import contextlib
import copy
import dataclasses
import re
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from ketflow._arrays import NDArray
from ketflow._copies import copy_of_encoding, copy_of_weights
from ketflow._encodings import Encoding, native_encoding
from ketflow._fitted import TrainingRows, encoding_keywords
from ketflow._frames import refuse_other_feature_order, small_frame_rows
from ketflow._observables import observable_texts
from ketflow._readout import expect

__all__ = ["QuantumFeatures", "QuantumKernel"]

_OPTION = "encoding__"


class _Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """It has the options of a named encoding as parameters, such as `encoding__reps`."""

    encoding: Any
    shots: int | None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        parameters: dict[str, Any] = super().get_params(deep)
        if deep:
            parameters |= {_OPTION + name: value for name, value in _options(self.encoding).items()}
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        names = [name for name in parameters if name.startswith(_OPTION)]
        options = {name.removeprefix(_OPTION): parameters.pop(name) for name in names}
        super().set_params(**parameters)
        if options:
            self.encoding = _with_options(self.encoding, options)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        # Even with a seed, a row's noise follows its position.
        tags.non_deterministic = self.shots is not None
        return tags

    def _rows_to_transform(self, X: Any, fitted: str) -> Any:
        """scikit-learn's checks take longer than a small batch, and would pass a plain array.

        The engine refuses a row that is not finite.
        """
        is_plain = (
            type(X) is np.ndarray
            and X.dtype.kind in "fiu"
            and hasattr(self, fitted)
            and not hasattr(self, "feature_names_in_")
            and X.shape[1:] == (self.n_features_in_,)
            and X.size > 0
        )
        if is_plain:
            return X
        names = getattr(self, "feature_names_in_", None) if hasattr(self, fitted) else None
        if names is not None and (rows := small_frame_rows(X, names.tolist())) is not None:
            return rows
        check_is_fitted(self, fitted)
        return validate_data(self, X, accept_sparse="csr", reset=False)


class QuantumKernel(_Transformer):
    """K[i, j] = |<ψ(scale x_i + offset)|ψ(scale t_j + offset)>|², for the training rows t.

    Put it before `SVC(kernel="precomputed")` in a pipeline, or pass it as `SVC(kernel=...)`.

    A named encoding's options are parameters too, such as `encoding__reps`.

    The training rows are simulated once. A projected kernel keeps their Bloch vectors. A fidelity
    kernel keeps states that are made gate by gate, if they fit `memory` (by default 1 GiB). Product
    states, amplitudes and phase layers are made again. A pickle holds only the rows.

    Args:
        encoding: As for `ketflow.kernel`, and so are the keywords. Only "projected" uses `gamma`.
        scale: The factor on every feature, or one for each. It decides how well a kernel does, so
            search it.
        offset: What is then added to every feature, or one for each.

    Example:
        >>> from ketflow.sklearn import QuantumKernel
        >>> QuantumKernel("angle", scale=np.pi).fit([[0], [1 / 3]]).transform([[0]])
        array([[1.  , 0.25]])
    """

    # The parameters and rows of the latest call, and what was made of them.
    _called: tuple[list[Any], TrainingRows] | None = None

    def __init__(
        self,
        encoding: Any = "angle",
        scale: Any = 1.0,
        *,
        offset: Any = 0.0,
        kind: Literal["fidelity", "projected"] = "fidelity",
        gamma: float = 1.0,
        weights: Any = None,
        shots: int | None = None,
        seed: int | None = None,
        qubits: int | None = None,
        dtype: Any = "complex128",
        device: Any = None,
        memory: int | None = None,
    ) -> None:
        self.encoding = encoding
        self.scale = scale
        self.offset = offset
        self.kind = kind
        self.gamma = gamma
        self.weights = weights
        self.shots = shots
        self.seed = seed
        self.qubits = qubits
        self.dtype = dtype
        self.device = device
        self.memory = memory

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep copies of the training rows (as `X_fit_`), the encoding and its weights."""
        refuse_other_feature_order(X, None, self.scale, self.offset)
        rows = validate_data(self, X, accept_sparse="csr", copy=True)
        training = TrainingRows(self, rows)
        training.check(self.device, self.memory)
        self.X_fit_ = rows
        self._training = training
        self._n_features_out = rows.shape[0]
        return self

    def transform(self, X: Any) -> NDArray:
        """The kernel of each row with each training row."""
        rows = self._rows_to_transform(X, "X_fit_")
        return self._training.gram(rows, self.device, self.memory)

    def fit_transform(self, X: Any, y: Any = None) -> NDArray:
        """The training rows' own matrix, of which only one triangle has to be worked out."""
        return self.fit(X)._training.gram(None, self.device, self.memory)

    def __call__(self, X: Any, Y: Any = None) -> Any:
        """The matrix of `X` against `Y`, fitted or not. Two single rows give a number."""
        if Y is not None and np.ndim(X) == np.ndim(Y) == 1:
            return self(np.reshape(X, (1, -1)), np.reshape(Y, (1, -1)))[0, 0]
        if hasattr(X, "columns") and hasattr(Y, "columns") and list(X.columns) != list(Y.columns):
            raise ValueError("X and Y have different columns, or another order; pass Y[X.columns]")
        refuse_other_feature_order(X, None, self.scale, self.offset)
        x = check_array(X, accept_sparse="csr")
        if Y is None or Y is X:
            return self._training_rows(x).gram(None, self.device, self.memory)
        y = check_array(Y, accept_sparse="csr")
        if x.shape[1] != y.shape[1]:
            raise ValueError(f"X has {x.shape[1]} features, and Y has {y.shape[1]}")
        return self._training_rows(y).gram(x, self.device, self.memory)

    def _training_rows(self, rows: Any) -> TrainingRows:
        """`SVC` gives its training rows again for each prediction."""
        copies = {
            "encoding": copy_of_encoding(self.encoding),
            "weights": copy_of_weights(self.weights),
            "scale": np.array(self.scale),
            "offset": np.array(self.offset),
        }
        parameters = list((self.get_params(deep=False) | copies).values())
        called = self._called
        if called is None or not all(map(_is_same, called[0], [*parameters, rows])):
            rows = copy.deepcopy(rows)
            called = [*parameters, rows], TrainingRows(self, rows)
            called[1].check(self.device, self.memory)
            self._called = called
        return called[1]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_called"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Version 0.1 had fewer parameters, and kept only the rows.
        super().__setstate__(vars(QuantumKernel()) | state)
        if "X_fit_" in state and "_training" not in state:
            self._training = TrainingRows(self, self.X_fit_)
        elif "_training" in state:
            self._training.migrate(self.X_fit_)


class QuantumFeatures(_Transformer):
    """<ψ(scale x + offset)|O|ψ(scale x + offset)>, for each row x and observable O.

    A named encoding's options are parameters too, such as `encoding__reps`.

    Args:
        encoding: As for `ketflow.expect`, and so are `observables` and the keywords.
        scale: The factor on every feature, or one for each.
        offset: What is then added to every feature, or one for each.

    Example:
        >>> from ketflow.sklearn import QuantumFeatures
        >>> QuantumFeatures("angle", "Z0", scale=np.pi).fit_transform([[0], [0.5]]).tolist()
        [[1.0], [-1.0]]
    """

    def __init__(
        self,
        encoding: Any = "angle",
        observables: Any = None,
        *,
        scale: Any = 1.0,
        offset: Any = 0.0,
        weights: Any = None,
        shots: int | None = None,
        seed: int | None = None,
        qubits: int | None = None,
        order: Literal["little", "big"] | None = None,
        dtype: Any = "complex128",
        device: Any = None,
    ) -> None:
        self.encoding = encoding
        self.observables = observables
        self.scale = scale
        self.offset = offset
        self.weights = weights
        self.shots = shots
        self.seed = seed
        self.qubits = qubits
        self.order = order
        self.dtype = dtype
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the parameters against the width of the rows, and keep copies of them."""
        refuse_other_feature_order(X, None, self.scale, self.offset)
        rows = validate_data(self, X, accept_sparse="csr")
        keywords: dict[str, Any] = encoding_keywords(self) | {
            "observables": observable_texts(self.observables, self.encoding),
            "order": self.order,
            "shots": self.shots,
            "seed": self.seed,
        }
        self._n_features_out = expect(rows[:0], device=self.device, **keywords).shape[1]
        self._keywords = _without_defaults(keywords)
        return self

    def transform(self, X: Any) -> NDArray:
        """Rows x observables."""
        rows = self._rows_to_transform(X, "_keywords")
        return expect(rows, device=self.device, **self._keywords)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Older pickles have no offset, and keep their scale apart.
        if scaled := state.pop("_encoding", None):
            state["_keywords"] |= scaled.as_keywords()
        super().__setstate__(vars(QuantumFeatures()) | state)


def _without_defaults(keywords: dict[str, Any]) -> dict[str, Any]:
    """Passing them on would take a fifth of a small batch's time."""
    given = {name: value for name, value in keywords.items() if value is not None}
    for name, neutral in (("scale", 1), ("offset", 0)):
        if np.array_equal(given.get(name, neutral), neutral):
            given.pop(name, None)
    return given


def _is_same(a: Any, b: Any) -> bool:
    if type(a) is not type(b):
        return False
    if sparse.issparse(a):
        return bool(a.shape == b.shape and a.dtype == b.dtype and (a != b).nnz == 0)
    if isinstance(a, np.ndarray):
        return a.dtype == b.dtype and np.array_equal(a, b)
    return bool(a == b)


def _options(encoding: Any) -> dict[str, Any]:
    """Empty for a circuit, and for text that `fit` will refuse."""
    if isinstance(encoding, Encoding):
        return {field.name: getattr(encoding, field.name) for field in dataclasses.fields(encoding)}
    options = {}
    if isinstance(encoding, str):
        with contextlib.suppress(ValueError):
            text = str(native_encoding(encoding))
            for name, value in re.findall(r"(\w+)=(.*?)(?=,\w+=|$)", text):
                options[name] = _literal(value)
    return options


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text.removesuffix("+0i"))
    except (ValueError, SyntaxError):
        return text


def _plain(value: Any) -> Any:
    """A NumPy value prints all its digits only as Python's."""
    return value.tolist() if hasattr(value, "tolist") else value


def _with_options(encoding: Any, options: dict[str, Any]) -> Any:
    known = _options(encoding)
    if isinstance(encoding, str):
        texts = (f"{name}={_plain(value)}" for name, value in (known | options).items())
        text = f"{native_encoding(encoding).name}:{','.join(texts)}".replace("'", "")
        return str(native_encoding(text))
    if unknown := options.keys() - known.keys():
        raise ValueError(
            f"{encoding!r} has no option {min(unknown)!r}; it has {', '.join(known) or 'none'}"
        )
    return dataclasses.replace(encoding, **options)
