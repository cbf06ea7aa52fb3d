"""Coefficients beside scikit-learn's, which is run to a tight tolerance in float64."""

import numpy as np
import pytest
import scipy.optimize
from sklearn import datasets, linear_model, neural_network, svm
from sklearn.model_selection import GroupKFold, train_test_split
from sklearn.preprocessing import scale

import gradwell

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def standardised(load):
    X, y = load(return_X_y=True)
    return scale(X), y


DIABETES = standardised(datasets.load_diabetes)
CANCER = standardised(datasets.load_breast_cancer)
WINE = standardised(datasets.load_wine)
LINNERUD = standardised(datasets.load_linnerud)


def peer(name, **parameters):
    estimator = getattr(svm if name == "LinearSVC" else linear_model, name)(**parameters)
    tight = {"tol": 1e-10, "max_iter": 1_000_000}
    if name.startswith("Logistic"):
        has_l1 = parameters.get("l1_ratio") or "l1_ratios" in parameters
        tight |= {"solver": "saga", "tol": 1e-7} if has_l1 else {"solver": "newton-cholesky"}
    known = estimator.get_params()
    return estimator.set_params(**{key: value for key, value in tight.items() if key in known})


def assert_agree(ours, theirs, within=2e-3):
    """Within a fraction of the largest coefficient."""
    assert ours.coef_.shape == theirs.coef_.shape
    size = np.abs(theirs.coef_).max()
    np.testing.assert_allclose(ours.coef_, theirs.coef_, rtol=0, atol=within * size)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, rtol=within, atol=within * size)


CASES = [
    ("Ridge", {"alpha": 10.0}, DIABETES),
    ("Ridge", {"alpha": [1.0, 5.0, 20.0]}, LINNERUD),
    ("Ridge", {"positive": True}, DIABETES),
    ("Lasso", {"alpha": 1.0}, DIABETES),
    ("Lasso", {"alpha": 0.5, "positive": True, "fit_intercept": False}, DIABETES),
    ("ElasticNet", {"alpha": 0.5, "l1_ratio": 0.8}, DIABETES),
    ("ElasticNet", {}, LINNERUD),
    ("PoissonRegressor", {}, DIABETES),
    ("GammaRegressor", {"alpha": 0.1}, DIABETES),
    ("HuberRegressor", {"alpha": 0.1}, DIABETES),
    ("LogisticRegression", {}, CANCER),
    ("LogisticRegression", {"C": 0.1, "l1_ratio": 1}, CANCER),
    ("LogisticRegression", {"C": 0.1, "l1_ratio": 0.5}, WINE),
    ("LogisticRegression", {"class_weight": "balanced"}, WINE),
    ("LinearSVC", {"C": 0.1, "intercept_scaling": 2}, CANCER),
    ("LinearSVC", {"C": 0.1, "class_weight": {0: 3}}, WINE),
    ("LinearSVC", {"C": 0.05, "penalty": "l1", "class_weight": {0: 3}}, CANCER),
]


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("name", "parameters", "data"), CASES)
def test_coefficients_agree(name, parameters, data, is_weighted):
    weights = np.random.default_rng(0).uniform(0.2, 5, len(data[1])) if is_weighted else None
    ours = getattr(gradwell, name)(**parameters).fit(*data, sample_weight=weights)
    assert_agree(ours, peer(name, **parameters).fit(*data, sample_weight=weights))
    assert np.all(ours.dual_gap_ <= 1e-5 * ours.objective_)


@pytest.mark.parametrize(("name", "parameters", "data"), [CASES[3], CASES[7], CASES[13]])
def test_coefficients_agree_on_the_adapter(name, parameters, data):
    ours = getattr(gradwell, name)(device="gpu", **parameters).fit(*data)
    assert ours.device_ == gradwell.devices()[0] != gradwell.devices()[-1]
    assert_agree(ours, peer(name, **parameters).fit(*data))


def test_the_gap_bounds_the_distance_from_scikit_learns_minimum_under_a_corner():
    X, y = DIABETES

    def pinball(model):
        errors = y - model.predict(X)
        return np.maximum(0.8 * errors, -0.2 * errors).mean() + 0.01 * np.abs(model.coef_).sum()

    def hinge(model):
        margins = (2 * CANCER[1] - 1) * model.decision_function(CANCER[0])
        squares = (model.coef_**2).sum() + (model.intercept_**2).sum()
        return np.maximum(1 - margins, 0).mean() + squares / 2 / len(margins)

    for name, parameters, data, objective in [
        ("QuantileRegressor", {"quantile": 0.8, "alpha": 0.01}, DIABETES, pinball),
        ("LinearSVC", {"loss": "hinge"}, CANCER, hinge),
    ]:
        ours, theirs = getattr(gradwell, name)(**parameters), peer(name, **parameters)
        excess = objective(ours.fit(*data)) - objective(theirs.fit(*data))
        assert excess <= ours.dual_gap_ <= 1e-4 * ours.objective_
        assert ours.objective_ == pytest.approx(objective(ours), rel=1e-5)
        assert_agree(ours, theirs, within=0.03)


def test_hubers_scale_and_outliers_agree():
    X, y = DIABETES[0], DIABETES[1] + 2000 * (np.arange(442) % 10 == 0)
    ours, theirs = gradwell.HuberRegressor().fit(X, y), peer("HuberRegressor").fit(X, y)
    assert ours.scale_ == pytest.approx(theirs.scale_, rel=1e-3)
    assert (ours.outliers_ != theirs.outliers_).sum() <= 1


@pytest.mark.parametrize(
    ("name", "parameters"), [("LassoCV", {}), ("ElasticNetCV", {"l1_ratio": [0.5, 0.9, 0.99]})]
)
def test_cross_validated_paths_agree(name, parameters):
    ours = getattr(gradwell, name)(alphas=30, **parameters).fit(*DIABETES)
    theirs = peer(name, alphas=30, **parameters).fit(*DIABETES)
    np.testing.assert_allclose(ours.alphas_, theirs.alphas_, rtol=1e-9)
    np.testing.assert_allclose(ours.mse_path_, theirs.mse_path_, rtol=1e-3)
    assert ours.alpha_ == pytest.approx(theirs.alpha_)
    assert_agree(ours, theirs)


def test_cross_validated_ridges_agree_on_folds_of_groups():
    alphas, groups = [0.1, 30, 1000], np.arange(442) // 40
    ours = gradwell.RidgeCV(alphas, cv=GroupKFold(3)).fit(*DIABETES, groups=groups)
    folds = list(GroupKFold(3).split(*DIABETES, groups))
    theirs = peer("RidgeCV", alphas=alphas, cv=folds).fit(*DIABETES)
    assert (ours.alpha_, ours.best_score_) == pytest.approx(
        (theirs.alpha_, theirs.best_score_), rel=1e-3
    )
    assert_agree(ours, theirs)


@pytest.mark.parametrize("parameters", [{}, {"l1_ratios": [0.5, 1.0]}])
def test_cross_validated_logistic_regressions_agree(parameters):
    X, y = WINE[0], np.array(["c", "a", "b"])[WINE[1]]
    parameters = {"Cs": [0.3, 0.1, 1], "scoring": "neg_log_loss", "cv": 3, **parameters}
    ours = gradwell.LogisticRegressionCV(**parameters).fit(X, y)
    theirs = peer("LogisticRegressionCV", use_legacy_attributes=False, **parameters).fit(X, y)
    np.testing.assert_allclose(ours.scores_, theirs.scores_, atol=2e-3)
    assert ours.C_ == theirs.C_
    assert_agree(ours, theirs)


def test_structured_lassos_match_their_closed_forms():
    """With orthogonal columns of mean square 1, the fit is the proximal step from the target."""
    X, target = np.sqrt(4) * np.eye(4), np.array([3.0, 4.0, 0.3, 0.4])
    y, common = X @ target, {"alpha": 1.0, "fit_intercept": False}
    for groups in (2, ["b", "b", "a", "a"], [[0, 1], [2, 3]]):
        found = gradwell.GroupLasso(groups=groups, **common).fit(X, y).coef_
        np.testing.assert_allclose(found, [2.4, 3.2, 0, 0], atol=1e-3)

    D = np.diff(np.eye(4), axis=0)
    dual = scipy.optimize.lsq_linear(D.T, target, bounds=(-1, 1), tol=1e-12).x
    for form in ({}, {"edges": [(0, 1), (1, 2, 1.0), (2, 3)]}, {"shape": (4, 1)}, {"D": D}):
        found = gradwell.GeneralizedLasso(**form, **common).fit(X, y).coef_
        np.testing.assert_allclose(found, target - D.T @ dual, atol=1e-2)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "parameters", [{}, {"early_stopping": True}, {"solver": "lbfgs"}, {"solver": "sgd"}]
)
def test_networks_score_as_well_and_their_attributes_give_their_predictions(parameters):
    X, y = datasets.load_digits(return_X_y=True)
    for name, target in [
        ("MLPClassifier", y),
        ("MLPClassifier", y % 2),
        ("MLPClassifier", np.column_stack([y % 2, y > 4])),
        ("MLPRegressor", y / 9),
    ]:
        train, test, known, truth = train_test_split(X / 16, target, random_state=0)
        ours = getattr(gradwell, name)(random_state=0, **parameters).fit(train, known)
        theirs = getattr(neural_network, name)(random_state=0, **parameters).fit(train, known)
        assert ours.score(test, truth) > theirs.score(test, truth) - 0.05
        assert ours.out_activation_ == theirs.out_activation_
        theirs.coefs_, theirs.intercepts_ = ours.coefs_, ours.intercepts_
        method = "predict" if name == "MLPRegressor" else "predict_proba"
        found, wanted = getattr(ours, method)(test), getattr(theirs, method)(test)
        np.testing.assert_allclose(found, wanted, atol=1e-3)


@pytest.mark.parametrize(
    ("file", "name", "parameters"),
    [
        ("a9a.gz", "LogisticRegression", {"C": 0.1}),
        ("dna.scale.gz", "LogisticRegression", {"C": 0.1}),
        ("w8a.gz", "LinearSVC", {"C": 0.01}),
        ("housing_scale", "Lasso", {"alpha": 0.1}),
        ("news20.t.gz", "ElasticNet", {"alpha": 0.05}),
    ],
)
def test_coefficients_agree_on_larger_sparse_data(larger_data, file, name, parameters):
    X, y = datasets.load_svmlight_file(str(larger_data / file))
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    ours = getattr(gradwell, name)(**parameters).fit(X, y)
    assert_agree(ours, peer(name, **parameters).fit(X, y), within=5e-3)
