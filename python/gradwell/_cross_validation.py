"""Estimators that choose their penalty. Each fold follows one path of warm-started fits."""

import warnings
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import check_scoring, log_loss, make_scorer
from sklearn.model_selection import check_cv

from . import _native
from ._arrays import (
    Floats,
    Matrix,
    check_finite,
    of_classes,
    of_values,
    times,
    to_features,
    total_weight,
)
from ._classifiers import Logistic, LogisticRegression, reweighted
from ._convex import Convex, Settings
from ._estimator import choice, count, number, positive
from ._least_squares import LeastSquares, Ridge, SparseLeastSquares

if TYPE_CHECKING:
    from typing_extensions import Self

# The library's limit on a path.
MAX_POINTS = 10_000
DEFAULT_FOLDS = 5
# The score of a class that a fold's training rows lack.
NEVER = -1e30


@dataclass
class Rows:
    X: Matrix
    y: NDArray[Any]
    weights: Floats | None

    def __getitem__(self, rows: Any) -> "Rows":
        return Rows(
            self.X[rows], self.y[rows], None if self.weights is None else self.weights[rows]
        )

    @property
    def total(self) -> float:
        return total_weight(self.weights, len(self.y))


def _folds(estimator: Convex, rows: Rows, groups: Any) -> Iterator[tuple[Rows, Rows]]:
    # An error from a fold would number the rows within it.
    check_finite(rows.X)
    cv = min(DEFAULT_FOLDS, max(2, len(rows.y))) if estimator.cv is None else estimator.cv
    splitter = check_cv(cv, rows.y, classifier=is_classifier(estimator))
    splits = list(splitter.split(rows.X, rows.y, groups))
    if not splits:
        raise ValueError("invalid cv: it gives no folds")
    return ((rows[train], rows[test]) for train, test in splits)


def _follow(
    estimator: Convex, rows: Rows, settings: Settings, strengths: Floats, l1_ratio: float
) -> _native.Path:
    """Fits at each of the falling `strengths`."""
    make = of_classes if is_classifier(estimator) else of_values
    data = make(to_features(rows.X), rows.y, rows.weights)
    penalties = [(strength * (1 - l1_ratio), strength * l1_ratio) for strength in strengths]
    device = estimator._device_for(rows.X.size * len(strengths) ** 0.5)
    path = _native.path(data, settings, penalties, device)
    # An intercept fits a constant exactly, and a gap relative to nothing means nothing.
    if not (path.converged or estimator.fit_intercept and np.ptp(rows.y) == 0):
        advice = "scale the features, or leave out the weakest penalties"
        message = f"{type(estimator).__name__}: a fit in a fold did not converge; {advice}"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return path


def _score(scorer: Any, stand_in: Convex, path: _native.Path, test: Rows) -> list[float]:
    """Scores each point as the coefficients of `stand_in`, on the features that the path uses."""
    X, scores = test.X[:, path.features], []
    weights = {} if test.weights is None else {"sample_weight": test.weights}
    stand_in._keep([])
    stand_in.n_features_in_ = X.shape[1]
    for coef, intercept in zip(path.weights, path.biases, strict=True):
        if path.labels is not None and len(path.labels) < len(stand_in.classes_):
            coef, intercept = _with_absent_classes(
                coef, intercept, path.labels, len(stand_in.classes_)
            )
        is_one = not is_classifier(stand_in)
        stand_in.coef_, stand_in.intercept_ = (
            (coef[0], intercept[0]) if is_one else (coef, intercept)
        )
        scores.append(scorer(stand_in, X, test.y, **weights))
    return scores


def _with_absent_classes(
    coef: Floats, intercept: Floats, labels: list[str], classes: int
) -> tuple[Floats, Floats]:
    present = [int(label) for label in labels]
    all_coefs, intercepts = np.zeros((classes, coef.shape[1])), np.full(classes, NEVER)
    # Of two classes, the first has a score of zero.
    intercepts[present] = 0
    all_coefs[present[-len(coef) :]], intercepts[present[-len(coef) :]] = coef, intercept
    return all_coefs, intercepts


def _mean_scores(by_fold: Any) -> Floats:
    means: Floats = np.mean(by_fold, axis=0)
    if np.isnan(means).any():
        raise ValueError("a fold's score is NaN: take fewer folds, or another scoring")
    return means


def _points(name: str, given: Any) -> int:
    return int(number(name, count(name, given), 1, MAX_POINTS))


def _values(name: str, given: Any) -> list[Any]:
    values: list[Any] = np.ravel(given).tolist()
    if not values:
        raise ValueError(f"invalid {name}: it has no values")
    return values


@dataclass(eq=False, repr=False, kw_only=True)
class SparseCV(SparseLeastSquares):
    eps: float = 1e-3
    alphas: Any = 100
    cv: Any = None
    # These have no effect: each fit takes all cores.
    n_jobs: int | None = None
    verbose: int = 0

    _takes_several_targets = False

    def _search(self, X: Any, y: Any, sample_weight: Any, groups: Any, ratios: Any) -> float:
        """Fits at the least mean squared error, and returns its ratio."""
        ratios = [number("l1_ratio", ratio, 0, 1) for ratio in _values("l1_ratio", ratios)]
        rows = Rows(*self._validate(X, y, sample_weight))
        folds = _folds(self, rows, groups)
        alphas = np.array([self._grid(rows, ratio) for ratio in ratios])
        by_fold = [
            [self._errors(train, test, *pair) for pair in zip(alphas, ratios, strict=True)]
            for train, test in folds
        ]
        errors = np.moveaxis(np.array(by_fold), 0, -1)
        best = np.unravel_index(errors.mean(axis=-1).argmin(), alphas.shape)
        ratio, self.alpha_ = ratios[best[0]], float(alphas[best])
        is_one_grid = len(ratios) == 1 or not isinstance(self.alphas, Integral)
        self.alphas_ = alphas[0] if is_one_grid else alphas
        self.mse_path_ = errors[0] if len(ratios) == 1 else errors
        settings = self._squares(l1=self.alpha_ * ratio, l2=self.alpha_ * (1 - ratio))
        self._fit(rows.X, rows.y, rows.weights, [settings])
        return float(ratio)

    def _grid(self, rows: Rows, l1_ratio: float) -> Floats:
        """Falls from the least alpha that makes every weight zero, unless alphas are given."""
        if not isinstance(self.alphas, Integral):
            given = [number("alphas", alpha) for alpha in _values("alphas", self.alphas)]
            return np.sort(given)[::-1]
        if l1_ratio == 0:
            raise ValueError("with an l1_ratio of 0, no alpha makes every weight zero: give alphas")
        errors = rows.y - np.average(rows.y, weights=rows.weights) if self.fit_intercept else rows.y
        errors = errors if rows.weights is None else errors * rows.weights
        gradient = times(rows.X.T, errors) / rows.total
        pull = gradient.max() if self.positive else np.abs(gradient).max()
        first = max(pull / l1_ratio, np.finfo(np.float64).resolution)
        ratio = min(positive("eps", self.eps), 1)
        return np.geomspace(first, first * ratio, _points("alphas", self.alphas))

    def _errors(self, train: Rows, test: Rows, alphas: Floats, l1_ratio: float) -> Floats:
        path = _follow(self, train, self._squares(), alphas, l1_ratio)
        predicted = times(test.X[:, path.features], path.weights[:, 0].T) + path.biases[:, 0]
        squares = (predicted - test.y[:, np.newaxis]) ** 2
        return np.asarray(np.average(squares, axis=0, weights=test.weights))


@dataclass(eq=False, repr=False)
class LassoCV(SparseCV):
    """`Lasso` at the alpha of least mean squared error across the folds of `cv`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> "Self":
        self._search(X, y, sample_weight, groups, 1.0)
        return self


@dataclass(eq=False, repr=False, kw_only=True)
class ElasticNetCV(SparseCV):
    """`ElasticNet` at the best alpha, and at the best `l1_ratio` if that is a list."""

    l1_ratio: Any = 0.5

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> "Self":
        self.l1_ratio_ = self._search(X, y, sample_weight, groups, self.l1_ratio)
        return self


@dataclass(eq=False, repr=False)
class RidgeCV(LeastSquares):
    """`Ridge` at the best of `alphas`, by `scoring` or else R².

    With no `cv` it takes the mean squared error of five folds, where scikit-learn leaves out one
    row at a time.
    """

    alphas: Any = (0.1, 1.0, 10.0)
    _: KW_ONLY
    cv: Any = None
    scoring: Any = None
    # It has no effect.
    gcv_mode: str | None = None

    _takes_several_targets = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> "Self":
        alphas = np.array([number("alphas", alpha) for alpha in _values("alphas", self.alphas)])
        falling = np.sort(alphas)[::-1]
        rows = Rows(*self._validate(X, y, sample_weight))
        scorer = check_scoring(
            Ridge(), self.scoring or ("neg_mean_squared_error" if self.cv is None else "r2")
        )
        scores = []
        for train, test in _folds(self, rows, groups):
            path = _follow(self, train, self._squares(), falling / (train.total or 1.0), 0.0)
            scores.append(_score(scorer, Ridge(), path, test))
        means = _mean_scores(scores)
        self.alpha_, self.best_score_ = float(falling[means.argmax()]), float(means.max())
        return self._fit(rows.X, rows.y, rows.weights, [self._squares(l2=self.alpha_ / rows.total)])


@dataclass(eq=False, repr=False, kw_only=True)
class LogisticRegressionCV(Logistic):
    """`LogisticRegression` at the best of `Cs` and `l1_ratios`, by `scoring` or else accuracy.

    Its attributes have the shapes that scikit-learn's have under `use_legacy_attributes=False`.
    """

    Cs: Any = 10
    l1_ratios: Any = (0.0,)
    penalty: str = "elasticnet"
    cv: Any = None
    scoring: Any = None
    refit: bool = True
    use_legacy_attributes: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> "Self":
        self._set_grid()
        X, indices, weights, factors = self._validate(X, y, sample_weight)
        # Scorers are given the users' own labels, and the rows' weights without the classes'.
        rows = Rows(X, indices, weights)
        by_fold = [
            [self._fold_scores(train, test, factors, ratio) for ratio in self.l1_ratios_]
            for train, test in _folds(self, rows, groups)
        ]
        self.scores_ = np.array(by_fold)
        # A tie goes to the first C, as in scikit-learn.
        means = _mean_scores(self.scores_)
        ratio, C = np.unravel_index(means.argmax(), means.shape)
        self.C_, self.l1_ratio_ = float(self.Cs_[C]), float(self.l1_ratios_[ratio])
        return self._fit(X, indices, reweighted(weights, factors, indices), self.C_, self.l1_ratio_)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The score that `scoring` names."""
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(check_scoring(self, self.scoring or "accuracy")(self, X, y, **weights))

    def _set_grid(self) -> None:
        choice("refit", self.refit, [True])
        choice("use_legacy_attributes", self.use_legacy_attributes, [False])
        penalty = choice("penalty", self.penalty, ["elasticnet", "deprecated", "l1", "l2"])
        ratios = {"l1": 1, "l2": 0}.get(penalty, 0 if self.l1_ratios is None else self.l1_ratios)
        self.l1_ratios_ = np.array(
            [number("l1_ratios", r, 0, 1) for r in _values("l1_ratios", ratios)]
        )
        if isinstance(self.Cs, Integral):
            self.Cs_ = np.logspace(-4, 4, _points("Cs", self.Cs))
        else:
            self.Cs_ = np.array([positive("Cs", C) for C in _values("Cs", self.Cs)])

    def _fold_scores(self, train: Rows, test: Rows, factors: Floats, l1_ratio: float) -> Floats:
        train = Rows(train.X, train.y, reweighted(train.weights, factors, train.y))
        if np.count_nonzero(np.bincount(train.y, train.weights)) < 2:
            raise ValueError(
                "a fold's training rows have only one class: another is too rare for cv"
            )
        order = np.argsort(self.Cs_)
        strengths = 1 / (self.Cs_[order] * (train.total or 1.0))
        path = _follow(self, train, self._logistic(train.y, train.weights), strengths, l1_ratio)
        stand_in = LogisticRegression()
        stand_in.classes_ = self.classes_
        scorer = check_scoring(stand_in, self.scoring or "accuracy")
        if self.scoring == "neg_log_loss":
            # The rows that it scores may lack a class.
            scorer = make_scorer(
                log_loss,
                response_method="predict_proba",
                greater_is_better=False,
                labels=self.classes_,
            )
        scores = np.empty(len(order))
        scores[order] = _score(
            scorer, stand_in, path, Rows(test.X, self.classes_[test.y], test.weights)
        )
        return scores
