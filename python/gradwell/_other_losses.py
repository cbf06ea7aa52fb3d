"""Regression under the Poisson, gamma, quantile and Huber losses."""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import mean_tweedie_deviance

from ._arrays import Floats, of_values, to_features, total_weight
from ._convex import Regressor, Settings
from ._estimator import number

if TYPE_CHECKING:
    from typing_extensions import Self

# Huber's scale has settled once a fit moves it by less than this fraction.
SCALE_TOLERANCE = 1e-5
MAX_SCALE_UPDATES = 200
# The least scale, as a fraction of the targets' deviation. Below it, errors are float32's rounding.
MIN_SCALE = 1e-5


@dataclass(eq=False, repr=False, kw_only=True)
class LogLinear(Regressor):
    alpha: float = 1.0
    warm_start: bool = False
    # It has no effect.
    verbose: int = 0

    _has_log_link = True
    _loss = ""
    _tweedie_power = 0

    def _problem(self, features: int, total: float) -> Settings:
        return self._settings(self._loss, l2=number("alpha", self.alpha))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """D², the fraction of the deviance that the model explains."""
        y, weighted = np.asarray(y, np.float64), {"sample_weight": sample_weight}
        null = np.full(len(y), np.average(y.ravel(), weights=sample_weight))
        left, whole = (
            mean_tweedie_deviance(y, means, power=self._tweedie_power, **weighted)
            for means in (self.predict(X), null)
        )
        return float(1 - np.divide(left, whole))


@dataclass(eq=False, repr=False)
class PoissonRegressor(LogLinear):
    """Minimises half the mean Poisson deviance of exp(Xw + b), plus alpha‖w‖² / 2."""

    _loss = "poisson"
    _tweedie_power = 1


@dataclass(eq=False, repr=False)
class GammaRegressor(LogLinear):
    """Minimises half the mean gamma deviance of exp(Xw + b), plus alpha‖w‖² / 2."""

    _loss = "gamma"
    _tweedie_power = 2


@dataclass(eq=False, repr=False, kw_only=True)
class QuantileRegressor(Regressor):
    """Minimises the mean pinball loss plus alpha‖w‖₁."""

    quantile: float = 0.5
    alpha: float = 1.0
    # It has no effect.
    solver_options: Any = None

    def _problem(self, features: int, total: float) -> Settings:
        quantile = number("quantile", self.quantile, 0, 1)
        return self._settings("quantile", quantile=quantile, l1=number("alpha", self.alpha))


@dataclass(eq=False, repr=False, kw_only=True)
class HuberRegressor(Regressor):
    """Minimises Σ(σ + σ H((y − Xw − b) / σ)) + alpha‖w‖² over w, b and the scale σ (Owen 2007).

    H(z) is z² up to `epsilon`, and straight past it. Fits at a fixed σ alternate with the best σ
    for their errors. `dual_gap_` is that of the last fit.
    """

    epsilon: float = 1.35
    alpha: float = 0.0001
    warm_start: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "Self":
        epsilon, alpha = number("epsilon", self.epsilon, 1, 1e30), number("alpha", self.alpha)
        X, y, weights = self._validate(X, y, sample_weight)
        features, total = to_features(X), total_weight(weights, len(y))
        data, device = of_values(features, y, weights), self._device_for(X.size)
        errors = y - np.average(y, weights=weights)
        floor = MIN_SCALE * (np.average(errors**2, weights=weights) ** 0.5 or 1.0)
        model, passes = self._start(), 0
        scale = max(best_scale(errors, weights, epsilon), floor) if model is None else self.scale_
        for _ in range(MAX_SCALE_UPDATES):
            penalty = {"delta": epsilon * scale, "l2": alpha * scale / total}
            solution = self._solve(X, data, self._settings("huber", start=model, **penalty))
            model, passes = solution.model, passes + solution.passes
            errors = y - model.scores(features, device).ravel()
            before, scale = scale, max(best_scale(errors, weights, epsilon), floor)
            if abs(scale - before) <= SCALE_TOLERANCE * scale or solution.capped:
                break
        else:
            message = f"HuberRegressor's scale did not settle in {MAX_SCALE_UPDATES} fits"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self._set_coefficients(*self._adopt([solution], self._are_exact([solution], y)))
        self.n_iter_ = max(passes, 1)
        self.scale_: float = float(scale)
        self.outliers_ = np.abs(errors) > epsilon * scale
        return self


def best_scale(errors: Floats, weights: Floats | None, epsilon: float) -> float:
    """The σ at which the mean of min(error² / σ², epsilon²) is 1, or else 0."""
    order = np.argsort(np.abs(errors))
    shares = np.ones(len(errors)) if weights is None else weights[order]
    shares = shares / shares.sum()
    # Take the rows up to each in turn for the inliers. Any such choice overstates that mean, and
    # so σ, except for the right one.
    inlier_squares = np.cumsum(shares * errors[order] ** 2)
    room = 1 - epsilon**2 * (1 - np.cumsum(shares))
    return float(np.min(inlier_squares[room > 0] / room[room > 0]) ** 0.5)
