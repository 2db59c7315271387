"""Classify wines with a quantum kernel, after searching the scale of its features.

The data is the UCI Wine set (Forina and others), as scikit-learn ships it.
"""

import math

from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

from ketflow.sklearn import QuantumKernel


def main() -> float:
    x, y = load_wine(return_X_y=True)  # 178 wines, 13 features: 13 qubits
    x_train, x_test, y_train, y_test = train_test_split(x, y, stratify=y, random_state=0)

    model = make_pipeline(MinMaxScaler(), QuantumKernel("qiskit-zz"), SVC(kernel="precomputed"))
    scales = [0.003, 0.01, 0.03, 0.1, 0.3, 1, math.pi]
    search = GridSearchCV(model, {"quantumkernel__scale": scales}).fit(x_train, y_train)
    for scale, score in zip(scales, search.cv_results_["mean_test_score"], strict=True):
        print(f"features in [0, {scale:.3g}]: cross-validated accuracy {score:.2f}")

    accuracy = float(search.score(x_test, y_test))
    print(f"chose {search.best_params_['quantumkernel__scale']}: test accuracy {accuracy:.2f}")
    return accuracy


if __name__ == "__main__":
    main()
