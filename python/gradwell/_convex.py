"""What the convex estimators share: the solver's settings, the certificate, and predicting."""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from . import _native
from ._arrays import Floats, Matrix, check_weights, of_values, times, to_features, total_weight
from ._estimator import Estimator, count, number
from ._native import Dataset, Features, Model, Solution

if TYPE_CHECKING:
    from typing_extensions import Self

# An objective below this fraction of the targets' variance is float32's rounding.
NEGLIGIBLE_OBJECTIVE = 1e-10
# scikit-learn's solvers that gradwell has no twin of. Any solver finds the same minimum.
OTHER_SOLVERS = (
    *("liblinear", "newton-cholesky", "cholesky", "svd", "lsqr", "sparse_cg"),
    *("highs", "highs-ds", "highs-ipm", "interior-point", "revised simplex"),
)


@dataclass
class Settings:
    """The minimum of: the mean loss + (l2/2)‖w‖² + l1‖w‖₁ + strength × a structure's norm."""

    loss: str
    intercept: bool
    solver: str
    tol: float | None
    passes: int | None
    seed: int
    l1: float = 0.0
    l2: float = 0.0
    positive: bool = False
    quantile: float | None = None
    delta: float | None = None
    strength: float = 0.0
    groups: list[list[int]] | None = None
    edges: list[tuple[int, int, float]] | None = None
    image: tuple[int, int] | None = None
    operator: Features | None = None
    start: Model | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class Convex(Estimator):
    fit_intercept: bool = True
    solver: str = "auto"
    tol: float | None = None
    max_iter: int | None = None

    def _settings(self, loss: str, **penalty: Any) -> Settings:
        return Settings(
            loss=loss,
            intercept=bool(self.fit_intercept),
            solver="auto" if self.solver in OTHER_SOLVERS else str(self.solver),
            tol=None if self.tol is None else number("tol", self.tol),
            passes=None if self.max_iter is None else count("max_iter", self.max_iter),
            seed=self._seed(),
            **penalty,
        )

    def _start(self, index: int = 0) -> Model | None:
        """Under `warm_start`, the earlier fit's model for one target."""
        models = self._models if getattr(self, "warm_start", False) else []
        return models[index] if index < len(models) else None

    def _solve(self, X: Matrix, data: Dataset, settings: Settings) -> Solution:
        return _native.solve(data, settings, self._device_for(X.size))

    def _adopt(self, solutions: list[Solution], are_exact: bool = False) -> tuple[Floats, Floats]:
        """Records the fits, and returns their weights, as outputs by features, and biases."""
        models = [solution.model for solution in solutions]
        self._keep(models)
        bounds = [np.nan if s.gap is None else min(s.gap, 1) * s.objective for s in solutions]
        self.dual_gap_ = one_or_all(bounds)
        self.objective_ = one_or_all([solution.objective for solution in solutions])
        self.n_iter_: Any = max(1, *(solution.passes for solution in solutions))
        self.solver_, self.device_ = solutions[0].solver, solutions[0].device
        for solution in solutions:
            if not (solution.converged or are_exact):
                message = (
                    f"{type(self).__name__} did not converge: {_shortfall(solution, self.solver)}"
                )
                warnings.warn(message, ConvergenceWarning, stacklevel=3)
                break
        weights, biases = zip(*(model.layers()[0] for model in models), strict=True)
        return np.concatenate(weights), np.concatenate(biases)

    def _needs_model(self) -> bool:
        """Whether the library must encode or compress the features, before the weights apply."""
        return self._is_loaded or any("compressed" in model.training for model in self._models)

    def _linear_scores(self, X: Any) -> Floats:
        scores: Floats = times(self._validate_rows(X), self.coef_.T) + self.intercept_
        return scores


def one_or_all(values: Any) -> Any:
    return float(values[0]) if len(values) == 1 else np.array(values)


def _shortfall(solution: Solution, solver: str) -> str:
    if solution.separable:
        return "the classes are separable, so there is no minimum without a penalty"
    reached = "no gap" if solution.gap is None else f"a relative gap of {solution.gap:.1e}"
    advice = "raise max_iter" if solution.capped else "float32 can get no closer, so raise tol"
    advice += "" if solver == "auto" else ', or try solver="auto"'
    return (
        f"{solution.solver} has {reached} after {solution.passes} passes, and tol is "
        f"{solution.tolerance:g}; {advice}, or scale the features"
    )


@dataclass(eq=False, repr=False)
class Regressor(RegressorMixin, Convex):
    """A linear model of values. Several targets are fitted one at a time."""

    _takes_several_targets = False
    _has_log_link = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._takes_several_targets
        tags.target_tags.positive_only = self._has_log_link
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "Self":
        X, y, weights = self._validate(X, y, sample_weight)
        total = total_weight(weights, len(y))
        return self._fit(X, y, weights, self._problems(X.shape[1], total, y[0].size))

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self)
        if self._is_loaded:
            return self._model_scores(X, self.coef_.size).ravel()
        scores = self._linear_scores(X)
        return np.exp(scores) if self._has_log_link else scores

    def _problem(self, features: int, total: float) -> Settings:
        """The problem on rows of this `total` weight."""
        raise NotImplementedError

    def _problems(self, features: int, total: float, targets: int) -> list[Settings]:
        return [self._problem(features, total)] * targets

    def _validate(self, X: Any, y: Any, sample_weight: Any) -> tuple[Matrix, Floats, Floats | None]:
        several = self._takes_several_targets
        X, y = self._validate_training(X, y, y_numeric=True, multi_output=several)
        y = np.asarray(y.toarray() if hasattr(y, "toarray") else y, np.float64)
        return X, y, check_weights(sample_weight, len(y))

    def _fit(
        self, X: Matrix, y: Floats, weights: Floats | None, problems: list[Settings]
    ) -> "Self":
        features, solutions = to_features(X), []
        for index, (target, settings) in enumerate(zip(np.atleast_2d(y.T), problems, strict=True)):
            settings.start = self._start(index)
            solutions.append(self._solve(X, of_values(features, target, weights), settings))
        coefficients, biases = self._adopt(solutions, self._are_exact(solutions, y))
        self._set_coefficients(coefficients, biases)
        if y.ndim == 2:
            self.intercept_ = biases
        return self

    def _are_exact(self, solutions: list[Solution], y: Floats) -> bool:
        """Whether the fits leave only rounding. A gap relative to so little means nothing."""
        if all(solution.converged for solution in solutions):
            return False
        spreads = np.atleast_1d((np.log1p(y) if self._has_log_link else y).var(axis=0))
        is_constant = np.atleast_1d(np.ptp(y, axis=0) == 0) & bool(self.fit_intercept)
        objectives = np.array([solution.objective for solution in solutions])
        return bool((is_constant | (objectives <= NEGLIGIBLE_OBJECTIVE * spreads)).all())

    def _set_coefficients(self, weights: Floats, biases: Floats) -> None:
        self.coef_ = weights[0] if len(weights) == 1 else weights
        self.intercept_ = one_or_all(biases)
