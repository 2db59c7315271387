import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import ketflow as kf
from ketflow.sklearn import QuantumFeatures, QuantumKernel


@parametrize_with_checks(
    [
        QuantumKernel(),
        QuantumKernel(kf.ZZFeatureMap(), scale=0.1),
        QuantumKernel(kind="projected"),
        QuantumFeatures(),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_it_keeps_scaled_rows_of_its_own_and_pickles():
    train, test = np.random.default_rng(0).random((2, 9, 3), np.float32)
    want = kf.kernel(0.3 * test.astype(float), 0.3 * train.astype(float), "qiskit-zz")
    fitted = QuantumKernel("qiskit-zz", 0.3).fit(train)
    train[:] = 0
    assert np.array_equal(pickle.loads(pickle.dumps(fitted)).transform(test), want)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("kind", ["fidelity", "projected"])
@pytest.mark.parametrize("encoding", ["angle", "qiskit-pauli:paulis=[Y,XZ]"])
def test_they_take_what_fit_finds(container, kind, encoding):
    train, test = np.random.default_rng(0).integers(0, 3, (2, 9, 3))
    fitted = kf.fit(train, range=(-1, 2))
    x, y = (rows * fitted["scale"] + fitted["offset"] for rows in (test, train))
    want = kf.kernel(x, y, encoding, kind=kind)
    train, test = container(train), container(test)
    kernel = QuantumKernel(encoding, kind=kind, **fitted)
    assert np.allclose(kernel.fit(train).transform(test), want, 0, 1e-13)
    assert np.allclose(kernel(test, train), want, 0, 1e-13)
    want = kf.kernel(x + 1, y + 1, encoding, kind=kind)
    kernel.set_params(offset=np.add(fitted["offset"], 1))
    assert np.allclose(kernel(test, train), want, 0, 1e-13)
    means = QuantumFeatures(encoding, **fitted).fit(train).transform(test)
    assert np.allclose(means, kf.expect(x, encoding), 0, 1e-13)


@pytest.mark.parametrize("estimator", [QuantumKernel, QuantumFeatures])
def test_an_offset_must_suit_the_features(estimator):
    frame = pd.DataFrame({"a": [1, 2], "b": [3, 4]})
    with pytest.raises(ValueError, match="another order"):
        estimator(offset=pd.Series({"b": 1, "a": 2})).fit(frame)
    with pytest.raises(ValueError, match="one for each of 2 features"):
        estimator(offset=[1, 2, 3]).fit(frame)


def test_indices_stay_exact():
    kernel = QuantumKernel("basis", qubits=62).fit_transform([[2**61], [2**61 + 1]])
    assert kernel.tolist() == [[1, 0], [0, 1]]


def test_bad_parameters_fail_in_fit():
    for parameters in ({"encoding": "angel"}, {"scale": np.nan}, {"encoding": "iqp"}):
        with pytest.raises(ValueError, match=r"angel|finite|n\(n\+1\)/2"):
            QuantumKernel(**parameters).fit(np.ones((3, 4)))


def test_a_parallel_grid_search_gives_the_serial_scores():
    model = make_pipeline(MinMaxScaler(), QuantumKernel(), SVC(kernel="precomputed"))
    grid = {
        "quantumkernel__encoding": ["angle", kf.ZZFeatureMap(reps=1)],
        "quantumkernel__scale": [0.3, 30],
    }
    serial, parallel = (
        GridSearchCV(model, grid, n_jobs=jobs).fit(*load_iris(return_X_y=True)) for jobs in (1, 2)
    )
    assert parallel.best_params_["quantumkernel__scale"] == 0.3
    assert parallel.best_score_ > 0.9
    assert np.array_equal(*(search.cv_results_["mean_test_score"] for search in (serial, parallel)))


def layers():
    circuit = kf.Circuit(3, features=3, weights=3)
    for k in [0, 1, 2, 0]:
        circuit.ry(circuit.features[k] + circuit.weights[k], k)
        circuit.cx(k, (k + 1) % 3)
    return circuit


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    "keywords", [{}, {"memory": 1000}, {"kind": "projected", "gamma": 2}, {"shots": 9, "seed": 1}]
)
def test_circuits_weights_and_scales_are_copied(keywords, container):
    train, test = np.random.default_rng(1).random((2, 9, 3))
    circuit, weights, scale = layers(), np.array([0.1, 0.2, 0.3]), np.array([1, 2, 0.5])
    own = kf.kernel(train * scale, None, circuit, weights=weights, **keywords)
    other = kf.kernel(test * scale, train * scale, circuit, weights=weights, **keywords)
    means = kf.expect(test * scale, circuit, ["X0", "Z2"], weights=weights)
    train, test = container(train), container(test)
    kernel = QuantumKernel(circuit, scale, weights=weights, **keywords)
    features = QuantumFeatures(circuit, ["X0", "Z2"], scale=scale, weights=weights).fit(train)
    assert np.allclose(kernel(train, train), own, 0, 1e-14)
    assert np.allclose(kernel(test, train), other, 0, 1e-14)
    assert np.allclose(kernel.fit_transform(train), own, 0, 1e-14)
    circuit.ry(circuit.features[1], 0)
    weights[:], scale[:] = 0, 1
    for fitted, want in [(kernel, other), (features, means)]:
        assert np.allclose(fitted.transform(test), want, 0, 1e-14)
        assert np.allclose(pickle.loads(pickle.dumps(fitted)).transform(test), want, 0, 1e-14)
    now = kf.kernel(test, train, circuit, weights=weights, **keywords)
    assert np.allclose(kernel(test, train), now, 0, 1e-14)


@pytest.mark.parametrize(("kind", "call"), [("fidelity", "encode"), ("projected", "bloch")])
def test_training_rows_are_encoded_once(kind, call, monkeypatch):
    counts = []
    monkeypatch.setattr(
        f"ketflow._fitted.{call}",
        lambda rows, **keywords: counts.append(len(rows)) or getattr(kf, call)(rows, **keywords),
    )
    x, y = np.random.default_rng(2).random((20, 3)), [0, 1] * 10
    kernel = QuantumKernel(layers(), weights=[1, 2, 3], kind=kind)
    for model in (make_pipeline(kernel, SVC(kernel="precomputed")), SVC(kernel=kernel)):
        model.fit(x, y)
        model.predict(x[:2])
        model.predict(x[:3])
    assert counts == [20, 2, 3] * 2


def test_it_is_a_metric_for_single_rows():
    x = np.random.default_rng(3).random((4, 3))
    assert np.allclose(pairwise_kernels(x, metric=QuantumKernel()), kf.kernel(x, encoding="angle"))


@pytest.mark.parametrize("encoding", ["qiskit-zz:alpha=0.5", kf.ZZFeatureMap(alpha=0.5)])
def test_a_search_reaches_the_options_of_an_encoding(encoding):
    x, y = load_iris(return_X_y=True)
    grid = {"kernel__encoding__reps": [1, 3], "kernel__encoding__entanglement": [[(0, 1), (1, 3)]]}
    search = GridSearchCV(SVC(kernel=QuantumKernel(encoding, 0.1)), grid, cv=2).fit(x, y)
    best = search.best_estimator_.kernel
    reps = search.best_params_["kernel__encoding__reps"]
    assert best.get_params()["encoding__reps"] == reps
    want = kf.ZZFeatureMap(reps=reps, entanglement=[(0, 1), (1, 3)], alpha=0.5)
    assert np.array_equal(best(x[:5]), kf.kernel(x[:5] * 0.1, encoding=want))
    with pytest.raises(ValueError, match=r"no option .rep.;"):
        best.set_params(encoding__rep=1)
    padded = QuantumKernel("amplitude").set_params(encoding__pad_with=0.5)
    assert padded.get_params()["encoding__pad_with"] == 0.5


@pytest.mark.parametrize(
    "encoding",
    [
        "qiskit-pauli:paulis=[Z,ZZ],data_map=[sin(x0),sin(x0)*sin(x1)]",
        kf.PauliFeatureMap(data_map_func=lambda x: np.prod(np.sin(x))),
    ],
)
def test_other_options_outlast_a_change(encoding):
    x = np.random.default_rng(5).random((4, 3))
    kernel = QuantumKernel(encoding).set_params(encoding__paulis=["Y", "XZ"], encoding__reps=3)
    want = kf.PauliFeatureMap(
        paulis=["Y", "XZ"], reps=3, data_map_func=lambda x: np.prod(np.sin(x))
    )
    assert np.allclose(kernel(x), kf.kernel(x, encoding=want), 0, 1e-14)


def test_a_pickle_of_version_0_1_loads():
    train = np.random.default_rng(4).random((5, 2))
    parameters = {"encoding": "qiskit-zz", "scale": 0.5, "dtype": "complex128"}
    old = QuantumKernel.__new__(QuantumKernel)
    old.__setstate__(
        parameters
        | dict.fromkeys(["qubits", "device", "memory"])
        | {"n_features_in_": 2, "X_fit_": train, "_n_features_out": 5}
        | {"_sklearn_version": sklearn.__version__}
    )
    assert np.array_equal(old.transform(train), kf.kernel(train / 2, train / 2, "qiskit-zz"))
    assert old.get_params() == QuantumKernel(**parameters).get_params()


@pytest.mark.parametrize("value", [np.nan, -np.inf])
@pytest.mark.parametrize("estimator", [QuantumFeatures, QuantumKernel])
def test_a_value_that_is_not_finite_is_refused_also_where_no_gate_reads_it(estimator, value):
    circuit = kf.Circuit(1, features=3)
    circuit.ry(circuit.features[1], 0)
    fitted = estimator(circuit).fit(np.ones((2, 3)))
    for feature in range(3):
        with pytest.raises(ValueError, match=r"NaN|inf"):
            fitted.transform(np.where(np.arange(3) == feature, value, np.ones((2, 3))))
