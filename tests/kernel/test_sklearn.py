import pickle

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import ketflow as kf
from ketflow.sklearn import QuantumKernel


@parametrize_with_checks([QuantumKernel(), QuantumKernel(kf.ZZFeatureMap(), scale=0.1)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_it_keeps_scaled_rows_of_its_own_and_pickles():
    train, test = np.random.default_rng(0).random((2, 9, 3), np.float32)
    want = kf.kernel(0.3 * test.astype(float), 0.3 * train.astype(float), "qiskit-zz")
    fitted = QuantumKernel("qiskit-zz", 0.3).fit(train)
    train[:] = 0
    assert np.array_equal(pickle.loads(pickle.dumps(fitted)).transform(test), want)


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
