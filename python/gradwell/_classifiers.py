"""Linear classifiers."""

from dataclasses import KW_ONLY, dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_is_fitted

from ._arrays import (
    Floats,
    Matrix,
    as_floats,
    check_weights,
    encode_classes,
    of_classes,
    to_features,
    total_weight,
)
from ._convex import Convex, Settings
from ._estimator import choice, number, positive
from ._native import Model

if TYPE_CHECKING:
    from typing_extensions import Self


@dataclass(eq=False, repr=False, kw_only=True)
class Classifier(ClassifierMixin, Convex):
    class_weight: Any = None
    # These have no effect.
    dual: Any = False
    verbose: int = 0

    def decision_function(self, X: Any) -> Floats:
        """Each class's score or, with two classes, the second's."""
        check_is_fitted(self)
        if self._needs_model():
            scores = as_one_column(self._model_scores(X, self.coef_.size))
        else:
            scores = self._linear_scores(X)
        return scores.ravel() if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> NDArray[Any]:
        scores = self.decision_function(X)
        indices = (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)
        return self.classes_[indices]

    def _validate(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Matrix, NDArray[np.uint32], Floats | None, Floats]:
        """Returns the rows, their classes' indices, their weights, and each class's factor."""
        X, y = self._validate_training(X, y)
        weights = check_weights(sample_weight, len(y))
        classes, indices = encode_classes(y)
        if weights is not None and not np.bincount(indices, weights).all():
            # A row of no weight is as good as absent, and so is a class of such rows.
            X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
            classes, indices = encode_classes(y)
        self.classes_: NDArray[Any] = classes
        if self.class_weight is None:
            return X, indices, weights, np.ones(len(classes))
        factors = compute_class_weight(
            self.class_weight, classes=classes, y=y, sample_weight=weights
        )
        return X, indices, weights, factors


def as_one_column(scores: Floats) -> Floats:
    """A softmax over two classes depends only on the second's score less the first's."""
    return np.diff(scores) if scores.shape[-1] == 2 else scores


def reweighted(weights: Floats | None, factors: Floats, indices: NDArray[Any]) -> Floats | None:
    if (factors == 1).all():
        return weights
    return np.asarray(factors[indices] * (1.0 if weights is None else weights))


@dataclass(eq=False, repr=False, kw_only=True)
class Logistic(Classifier):
    # These have no effect.
    intercept_scaling: float = 1
    n_jobs: int | None = None

    def predict_proba(self, X: Any) -> Floats:
        z = self.decision_function(X)
        return np.asarray(expit(np.column_stack([-z, z])) if z.ndim == 1 else softmax(z, axis=1))

    def predict_log_proba(self, X: Any) -> Floats:
        z = self.decision_function(X)
        is_binary = z.ndim == 1
        return np.asarray(log_expit(np.column_stack([-z, z])) if is_binary else log_softmax(z, 1))

    def _logistic(self, indices: NDArray[Any], weights: Floats | None, **penalty: Any) -> Settings:
        classes = np.count_nonzero(np.bincount(indices, weights))
        return self._settings("logistic" if classes <= 2 else "softmax", **penalty)

    def _fit(
        self, X: Matrix, indices: NDArray[Any], weights: Floats | None, C: float, l1_ratio: float
    ) -> "Self":
        data = of_classes(to_features(X), indices, weights)
        strength = 1 / (C * (total_weight(weights, len(indices)) or 1.0))
        penalty = {"l1": l1_ratio * strength, "l2": (1 - l1_ratio) * strength}
        settings = self._logistic(indices, weights, start=self._start(), **penalty)
        solution = self._solve(X, data, settings)
        self.coef_, self.intercept_ = self._adopt([solution])
        self.classes_ = self.classes_[[int(label) for label in solution.model.labels or []]]
        if len(self.classes_) > 2:
            self.intercept_ -= self.intercept_.mean()
        self.n_iter_ = np.array([self.n_iter_])
        return self


@dataclass(eq=False, repr=False)
class LogisticRegression(Logistic):
    """Minimises C Σ log loss + l1_ratio‖w‖₁ + (1 − l1_ratio)‖w‖² / 2, by a softmax past 2 classes.

    As in older scikit-learn, a `penalty` of "l1", "l2" or None overrides `l1_ratio`.
    """

    penalty: str | None = "elasticnet"
    _: KW_ONLY
    C: float = 1.0
    l1_ratio: float | None = 0.0
    warm_start: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "Self":
        penalty = choice("penalty", self.penalty, ["elasticnet", "deprecated", "l1", "l2", None])
        ratio = number("l1_ratio", {"l1": 1, "l2": 0}.get(penalty, self.l1_ratio or 0), 0, 1)
        C = np.inf if penalty is None else positive("C", self.C, may_be_infinite=True)
        X, indices, weights, factors = self._validate(X, y, sample_weight)
        return self._fit(X, indices, reweighted(weights, factors, indices), C, ratio)


@dataclass(eq=False, repr=False)
class LinearSVC(Classifier):
    """Minimises C Σ loss + ‖w‖² / 2, or + ‖w‖₁, for each class against the rest.

    As in LIBLINEAR, the intercept is the penalised weight of one more feature, whose value is
    `intercept_scaling`. X is copied to add it.
    """

    penalty: str = "l2"
    loss: str = "squared_hinge"
    _: KW_ONLY
    C: float = 1.0
    multi_class: str = "ovr"
    intercept_scaling: float = 1

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "Self":
        loss = choice("loss", self.loss, ["hinge", "squared_hinge"]).replace("_", "-")
        penalty, C = choice("penalty", self.penalty, ["l1", "l2"]), positive("C", self.C)
        choice("multi_class", self.multi_class, ["ovr"])
        X, indices, weights, factors = self._validate(X, y, sample_weight)
        constant = positive("intercept_scaling", self.intercept_scaling)
        features = to_features(_with_constant(X, constant) if self.fit_intercept else X)

        is_binary, solutions = len(factors) == 2, []
        for index in [1] if is_binary else range(len(factors)):
            sides = (indices == index).astype(np.uint32)
            # The rest keep their own factor only if they are one class.
            weighted = reweighted(
                weights, factors if is_binary else np.r_[1, factors[index]], sides
            )
            data = of_classes(features, sides, weighted)
            strength = 1 / (C * total_weight(weighted, len(sides)))
            settings = self._settings(loss, **{penalty: strength})
            settings.intercept = False
            solutions.append(self._solve(X, data, settings))

        found, _ = self._adopt(solutions)
        self.coef_ = found[:, : X.shape[1]]
        self.intercept_ = constant * found[:, -1] if self.fit_intercept else np.zeros(len(found))
        if self._needs_model():
            return self
        # A file has no form for one against the rest. A softmax of the scores picks the same class.
        narrowed = self.coef_.astype(np.float32), self.intercept_.astype(np.float32)
        self._keep([Model.linear(*narrowed, loss if is_binary else "softmax")])
        return self

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the model as safetensors, for the command, the Rust library or `load`."""
        if self._needs_model() and not self._is_loaded:
            raise ValueError(
                "a LinearSVC that compresses huge values can be pickled, but not saved"
            )
        super().save(path)

    def _model_scores(self, X: Any, weights: int) -> Floats:
        if self._is_loaded:
            return super()._model_scores(X, weights)
        X = self._validate_rows(X)
        has_constant = self._models[0].features > X.shape[1]
        features = to_features(_with_constant(X, self.intercept_scaling) if has_constant else X)
        device = self._device_for(X.size)
        return np.hstack([model.scores(features, device) for model in self._models])


def _with_constant(X: Matrix, value: float) -> Matrix:
    if scipy.sparse.issparse(X):
        return scipy.sparse.hstack([X, scipy.sparse.csr_array(np.full((X.shape[0], 1), value))])
    X = as_floats(X)
    return np.hstack([X, np.full((len(X), 1), value, X.dtype)])
