"""Data as users hold it, and as they get it wrong."""

import re
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import gradwell
from gradwell import GeneralizedLasso, GroupLasso, Lasso, LogisticRegression, MLPRegressor, Ridge


def with_duplicates(X):
    """Each entry as two halves, in a CSR matrix whose indices are not sorted."""
    X = scipy.sparse.csr_matrix(X)
    indices = np.concatenate([np.r_[row.indices, row.indices[::-1]] for row in X])
    halves = np.concatenate([np.r_[row.data, row.data[::-1]] / 2 for row in X])
    return scipy.sparse.csr_matrix((halves, indices, 2 * X.indptr), X.shape)


def unaligned(X):
    array = np.zeros(X.size * 4 + 1, np.uint8)[1:].view(np.float32).reshape(X.shape)
    array[:] = X
    return array


NAMES = list("abcdef")
FORMS = {
    **{
        str(t): lambda X, t=t: X.astype(t) for t in ("f2", "f4", ">f4", ">f8", "i1", "i8", "O", "g")
    },
    "fortran": np.asfortranarray,
    "fortran f4": lambda X: np.asfortranarray(X, np.float32),
    "strided": lambda X: np.repeat(X, 2, axis=1).astype(np.float32)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "unaligned": unaligned,
    "lists": lambda X: X.tolist(),
    "csr": scipy.sparse.csr_array,
    "csc of integers": lambda X: scipy.sparse.csc_matrix(X.astype(int)),
    "coo": scipy.sparse.coo_array,
    "duplicates": with_duplicates,
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES).astype({"a": "Int64", "b": "float32"}),
    "polars": lambda X: pl.DataFrame(X, schema=NAMES),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_fit(line, form):
    X, y = np.round(2 * line[0]), line[1]
    wanted = Lasso(0.01).fit(X, y)
    found = Lasso(0.01).fit(FORMS[form](X), y)
    np.testing.assert_allclose(found.coef_, wanted.coef_, atol=1e-4)
    np.testing.assert_allclose(found.predict(FORMS[form](X)), wanted.predict(X), atol=1e-3)
    assert list(getattr(found, "feature_names_in_", NAMES)) == NAMES


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, scipy.sparse.csr_array])
def test_float64_keeps_large_offsets(line, form):
    X, y = line[0] + [1.7e12, 0, 0, 5e6, 0, 0], line[1] + 1e9
    model = Ridge(1e-6).fit(form(X), y)
    np.testing.assert_allclose(model.coef_, [3, 0, 0, -2, 0, 0], atol=0.03)
    assert np.abs(model.predict(form(X)) - y).max() < 0.5
    network = MLPRegressor(learning_rate_init=0.02, tol=1e-2).fit(form(X), y)
    assert network.score(form(X), y) > 0.98


@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's count of resident memory")
def test_float32_in_c_order_is_not_copied():
    script = """
import resource, warnings, numpy as np, gradwell
warnings.simplefilter("ignore")
X, y = np.ones((100_000, 500), np.float32), np.arange(100_000) % 2
network = gradwell.MLPClassifier(4, max_iter=1, device="cpu").fit(X[:10], y[:10])
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
network.fit(X, y).predict(X)
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / X.nbytes)
"""
    assert float(subprocess.check_output([sys.executable, "-c", script])) < 0.2


def test_a_value_that_is_not_finite_is_refused(kind, line):
    X, y = line[0].copy(), np.arange(200) % 2 + 1
    for value in (np.nan, np.inf, 1e300):
        X[7, 2] = value
        with pytest.raises(ValueError, match=r"(?i)nan|inf"):
            kind().fit(X, y)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("value", [-1, np.nan, "wrong", [], 1e300, 2**70])
def test_any_parameter_is_taken_or_is_a_value_error(kind, line, value):
    X, y = line[0][:30], np.arange(30) % 2 + (0 if is_classifier(kind()) else 1)
    for name in kind().get_params():
        # So many epochs are no mistake.
        estimator = kind(**{"max_iter": 3, name: value} if name != "max_iter" else {name: -1})
        try:
            estimator.fit(X, y)
        except ValueError:
            continue
        assert np.isfinite(estimator.predict(X)).all(), name


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (Lasso(-1), "invalid alpha"),
        (Lasso(device="cuda"), "'cuda' is not auto, gpu or cpu"),
        (Lasso(solver="adamm"), "adamm"),
        (Lasso(solver="lbfgs"), "lbfgs"),
        (GroupLasso(groups=[[0, 9]]), "9"),
        (GroupLasso(groups=[0, 1]), "2 labels, and there are 6 features"),
        (GeneralizedLasso(shape=(2, 2)), "2"),
        (GeneralizedLasso(edges=[(0, -1)]), "invalid edges"),
        (gradwell.PoissonRegressor(), r"row \d+ \(counting from 0\)"),
        (MLPRegressor(solver="sgd", learning_rate_init=1e20), "diverged"),
        (MLPRegressor((10**5, 10**5)), "limit"),
    ],
)
def test_an_error_names_its_cause(line, estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(*line)


def test_a_run_that_does_not_converge_warns(line):
    X, y = line
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        Lasso(1e-3, solver="saga", max_iter=2).fit(X, y)
    with pytest.warns(UserWarning, match="separable") as caught:
        LogisticRegression(C=np.inf).fit(X, X[:, 0] > 0)
    assert caught.pop(ConvergenceWarning)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        MLPRegressor(max_iter=2).fit(X, y)


def test_a_warm_start_goes_on_from_the_last_fit(line):
    model = Lasso(0.01, solver="fista", warm_start=True).fit(*line)
    cold = model.n_iter_
    assert model.fit(*line).n_iter_ < cold
    network = MLPRegressor(warm_start=True, tol=0.1).fit(*line)
    epochs = network.n_iter_
    losses = network.fit(*line).loss_curve_
    assert losses[epochs] < losses[epochs - 1]


def test_a_class_of_no_weight_is_left_out(line):
    X, y = line[0], np.array(list("abc"))[np.digitize(line[1], [-1, 3])]
    weighted = LogisticRegression().fit(X, y, sample_weight=y != "a")
    assert list(weighted.classes_) == ["b", "c"]
    wanted = LogisticRegression().fit(X[y != "a"], y[y != "a"])
    np.testing.assert_allclose(weighted.coef_, wanted.coef_, atol=1e-4)


def test_a_failed_fit_leaves_no_model(kind, line):
    X, y = line[0].copy(), np.arange(200) % 2 + 1
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        estimator = kind().fit(X, y)
    with pytest.raises(ValueError):
        estimator.fit(np.where(X > 2, np.nan, X), y + 5)
    with pytest.raises(NotFittedError):
        estimator.predict(X)


LINEAR_REGRESSORS = [
    n for n in gradwell.__all__ if re.search("Lasso|Ridge|Net|(?<!MLP)Regressor", n)
]


@pytest.mark.parametrize("name", LINEAR_REGRESSORS)
def test_an_exact_fit_does_not_warn(name, line):
    predicted = getattr(gradwell, name)().fit(line[0], np.full(200, 3.3)).predict(line[0])
    np.testing.assert_allclose(predicted, 3.3, rtol=1e-4)


def test_a_support_vector_machine_predicts_with_the_compression_that_it_was_fitted_with(line):
    X, y = line[0] * [0.01, 1, 1, 1, 1, 1], line[0][:, 1] > 0
    X[:6, 0], y[:6] = 1e9 * np.linspace(1, 2, 6), [False, True] * 3
    with pytest.warns(UserWarning, match="compress"):
        model = gradwell.LinearSVC(loss="hinge").fit(X, y)
    losses = np.maximum(1 - (2 * y - 1) * model.decision_function(X), 0)
    assert losses.mean() < model.objective_


@pytest.mark.filterwarnings("ignore:The least populated class")
def test_cross_validation_copes_with_few_rows_and_rare_classes(line):
    X, y = line
    assert gradwell.RidgeCV([0.001, 1000]).fit(X[:9, :4], y[:9]).alpha_ == 0.001
    labels = np.r_[7, y[1:] > 0]
    model = gradwell.LogisticRegressionCV(Cs=[0.001, 1], scoring="neg_log_loss").fit(X, labels)
    assert (model.C_, list(model.classes_)) == (1, [0, 1, 7])
    with pytest.raises(ValueError, match="too rare"):
        model.fit(X, labels == 7)
