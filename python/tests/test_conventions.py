"""scikit-learn's own checks of an estimator."""

import numpy as np
import pytest
from sklearn.base import is_classifier
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

ROUNDING = "it asks for seven digits, and float32 sums weighted and repeated rows differently"
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": ROUNDING,
    "check_sample_weight_equivalence_on_sparse_data": ROUNDING,
}

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def test_check_estimator(kind):
    results = check_estimator(
        kind(), expected_failed_checks=EXPECTED_FAILURES, on_fail=None, on_skip=None
    )
    assert len(results) > 50
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    check_dataframe_column_names_consistency(kind.__name__, kind())


def test_a_weight_of_k_is_k_rows_to_the_digits_of_float32(kind, line):
    X, values = line
    weights = np.random.default_rng(1).integers(0, 4, len(X))
    repeats = np.repeat(np.arange(len(X)), weights)
    estimator = kind()
    y = (values > 0) * 1 + (values > 3) if is_classifier(estimator) else np.exp(values / 8)
    known = estimator.get_params()
    settings = {"alpha": 0.01, "batch_size": 1000, "tol": 1e-7}
    estimator.set_params(**{name: value for name, value in settings.items() if name in known})

    def predictions(rows, **weighted):
        if "cv" in known:
            halves = np.flatnonzero(rows < 100), np.flatnonzero(rows >= 100)
            estimator.set_params(cv=[halves, halves[::-1]])
        estimator.fit(X[rows], y[rows], **weighted)
        return getattr(estimator, "predict_proba", None) or getattr(
            estimator, "decision_function", estimator.predict
        )

    weighted = predictions(np.arange(len(X)), sample_weight=weights)(X)
    np.testing.assert_allclose(weighted, predictions(repeats)(X), rtol=2e-3, atol=2e-3)
