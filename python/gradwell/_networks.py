"""Multilayer perceptrons."""

import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from scipy.special import expit, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import train_test_split
from sklearn.utils import column_or_1d
from sklearn.utils.validation import check_is_fitted

from . import _native
from ._arrays import (
    Floats,
    Matrix,
    check_finite,
    check_weights,
    encode_classes,
    of_classes,
    of_values,
    to_features,
    total_weight,
)
from ._classifiers import as_one_column
from ._estimator import Estimator, choice, count, number, positive
from ._native import Model

if TYPE_CHECKING:
    from typing_extensions import Self

ACTIVATIONS = {
    "relu": "relu",
    "tanh": "tanh",
    "logistic": "sigmoid",
    "gelu": "gelu",
    "sine": "sine",
}
DEFAULT_BATCH = 200
# A network's pass reuses each row many times, so a GPU takes this much more arithmetic to pay.
WORK_PER_VALUE = 64


@dataclass
class Settings:
    hidden: list[int]
    activation: str
    loss: str
    method: str
    lr: float
    l2: float
    betas: tuple[float, float]
    eps: float
    momentum: float
    nesterov: bool
    tol: float
    batch: int
    epochs: int
    shuffle: bool
    standardize: bool
    seed: int
    start: Model | None
    shows_model: bool


@dataclass
class Monitor:
    """Ends a run once `patience` epochs in a row, and one more, have gained less than `tol`."""

    tol: float
    patience: float
    verbose: bool
    # The score of a model on the held-out rows. Without it, the gain is the loss's fall.
    validate: Callable[[Model], float] | None
    losses: list[float] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    best: float = -np.inf
    best_model: Model | None = None
    idle_epochs: int = 0

    def __call__(self, loss: float, model: Model | None) -> bool:
        self.losses.append(loss)
        if self.verbose:
            print(f"Iteration {len(self.losses)}, loss = {loss:.8f}")
        score = -loss
        if self.validate is not None and model is not None:
            score = self.validate(model)
            self.scores.append(score)
        self.idle_epochs = self.idle_epochs + 1 if score < self.best + self.tol else 0
        if score > self.best:
            self.best, self.best_model = score, model
        return self.idle_epochs <= self.patience


@dataclass(eq=False, repr=False)
class Network(Estimator):
    hidden_layer_sizes: Any = (100,)
    activation: str = "relu"
    _: KW_ONLY
    solver: str = "adam"
    alpha: float = 0.0001
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 0.001
    max_iter: int = 200
    shuffle: bool = True
    tol: float = 1e-4
    verbose: bool = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: float = 10
    standardize: bool = True
    # These have no effect.
    power_t: float = 0.5
    max_fun: int = 15000

    def _fit(self, X: Matrix, y: NDArray[Any], sample_weight: Any, loss: str) -> "Self":
        weights = check_weights(sample_weight, len(y))
        validate = None
        if self.early_stopping and self.solver != "lbfgs":
            kept, validate = self._hold_out(X, y, weights, loss)
            X, y, weights = X[kept], y[kept], None if weights is None else weights[kept]
        data = (of_classes if loss == "softmax" else of_values)(to_features(X), y, weights)
        settings = self._settings(loss, len(y), total_weight(weights, len(y)), validate is not None)
        patience = positive("n_iter_no_change", self.n_iter_no_change, may_be_infinite=True)
        is_solver = self.solver == "lbfgs"
        monitor = Monitor(settings.tol, np.inf if is_solver else patience, self.verbose, validate)
        widths = np.array([X.shape[1], *settings.hidden, 1], np.float64)
        device = self._device_for(len(y) * float(widths[:-1] @ widths[1:]) / WORK_PER_VALUE)
        model, self.loss_, epochs = _native.train(data, settings, device, monitor)

        self._keep([monitor.best_model or model])
        self._describe()
        self.device_ = _native.device_name(device)
        self.n_iter_ = max(1, epochs if is_solver else len(monitor.losses))
        earlier = getattr(self, "loss_curve_", []) if settings.start is not None else []
        self.loss_curve_: list[float] = earlier + monitor.losses
        self.t_ = (len(earlier) + self.n_iter_) * len(y)
        self.best_loss_ = None if validate else min(monitor.losses, default=self.loss_)
        self.validation_scores_ = monitor.scores if validate else None
        self.best_validation_score_ = monitor.best if validate else None
        if epochs >= settings.epochs and monitor.idle_epochs <= monitor.patience:
            message = f"{type(self).__name__} was still gaining at max_iter, {settings.epochs}"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self

    def _settings(self, loss: str, rows: int, total: float, shows_model: bool) -> Settings:
        if self.solver == "sgd":
            choice("learning_rate", self.learning_rate, ["constant"])
        is_auto = self.batch_size == "auto"
        batch = min(rows, DEFAULT_BATCH if is_auto else count("batch_size", self.batch_size))
        # scikit-learn divides the penalty by the weight of the rows in a step.
        step_weight = total if self.solver == "lbfgs" else total * batch / rows
        sizes = np.ravel(self.hidden_layer_sizes).tolist()
        return Settings(
            hidden=[count("hidden_layer_sizes", size) for size in sizes],
            activation=ACTIVATIONS[choice("activation", self.activation, ACTIVATIONS)],
            loss=loss,
            method=str(self.solver),
            lr=positive("learning_rate_init", self.learning_rate_init),
            l2=number("alpha", self.alpha) / step_weight,
            betas=(number("beta_1", self.beta_1, 0, 1), number("beta_2", self.beta_2, 0, 1)),
            eps=positive("epsilon", self.epsilon),
            momentum=number("momentum", self.momentum, 0, 1),
            nesterov=bool(self.nesterovs_momentum),
            tol=number("tol", self.tol),
            batch=batch,
            epochs=count("max_iter", self.max_iter),
            shuffle=bool(self.shuffle),
            standardize=bool(self.standardize),
            seed=self._seed(),
            start=self._models[0] if self.warm_start and self._models else None,
            shows_model=shows_model,
        )

    def _hold_out(
        self, X: Matrix, y: NDArray[Any], weights: Floats | None, loss: str
    ) -> tuple[NDArray[np.intp], Callable[[Model], float]]:
        """Returns the rows to train on, and the function that scores a model on the others."""
        # An error from either part would number the rows within it.
        check_finite(X)
        kept, held = train_test_split(
            np.arange(len(y)),
            test_size=number("validation_fraction", self.validation_fraction, 0, 1),
            random_state=self._seed() % 2**32,
            stratify=y if loss == "softmax" else None,
        )
        if len(held) < 2:
            raise ValueError("early stopping needs two rows to score: raise validation_fraction")
        features, truth = to_features(X[held]), y[held]
        held_weights = None if weights is None else weights[held]

        def validate(model: Model) -> float:
            scores = model.scores(features, self._device_for(0))
            if loss == "square":
                return float(r2_score(truth, scores, sample_weight=held_weights))
            predicted = scores.argmax(axis=1) if loss == "softmax" else scores > 0
            return float(accuracy_score(truth, predicted, sample_weight=held_weights))

        return kept, validate

    def _describe(self) -> None:
        model = self._models[0]
        self.coefs_ = [weights.T for weights, _ in model.layers()]
        self.intercepts_ = [biases for _, biases in model.layers()]
        if model.labels is not None:
            self.coefs_[-1] = as_one_column(self.coefs_[-1])
            self.intercepts_[-1] = as_one_column(self.intercepts_[-1])
        self.n_layers_, self.n_outputs_ = len(self.coefs_) + 1, len(self.intercepts_[-1])
        is_softmax = model.labels is not None and self.n_outputs_ > 1
        is_values = model.labels is None and model.loss != "multi-label"
        self.out_activation_ = "softmax" if is_softmax else "identity" if is_values else "logistic"

    def _scores(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self._model_scores(X, sum(coef.size for coef in self.coefs_) // WORK_PER_VALUE)


@dataclass(eq=False, repr=False)
class MLPClassifier(ClassifierMixin, Network):
    """A network that predicts a class or, from a matrix of 0 and 1, several labels.

    `solver` is "lbfgs", or any of gradwell's update rules, such as "adam", "sgd" or "muon".
    With `standardize`, it trains on features of mean 0 and deviation 1, and still takes raw ones.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "Self":
        X, y = self._validate_training(X, y, multi_output=True)
        y = y.toarray() if scipy.sparse.issparse(y) else y
        if y.ndim == 2 and y.shape[1] > 1:
            if not np.isin(y, (0, 1)).all():
                raise ValueError("a y of several columns must hold only 0 and 1, for each label")
            self.classes_: NDArray[Any] = np.arange(y.shape[1])
            return self._fit(X, y, sample_weight, "multi-label")
        classes, indices = encode_classes(column_or_1d(y, warn=True))
        if self.warm_start and not np.array_equal(getattr(self, "classes_", classes), classes):
            raise ValueError(f"warm_start needs the classes {self.classes_}, and y has {classes}")
        self.classes_ = classes
        return self._fit(X, indices, sample_weight, "softmax")

    def predict(self, X: Any) -> NDArray[Any]:
        scores = self._scores(X)
        if self._models[0].labels is None:
            return (scores > 0).astype(np.int64)
        return self.classes_[scores.argmax(axis=1)]  # type: ignore[no-any-return]

    def predict_proba(self, X: Any) -> Floats:
        scores = self._scores(X)
        return np.asarray(expit(scores) if self._models[0].labels is None else softmax(scores, 1))

    def predict_log_proba(self, X: Any) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


@dataclass(eq=False, repr=False, kw_only=True)
class MLPRegressor(RegressorMixin, Network):
    """A network that predicts one or several values. Its parameters are those of `MLPClassifier`.

    With `standardize`, it trains on targets of mean 0 and deviation 1 too.
    """

    loss: str = "squared_error"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "Self":
        choice("loss", self.loss, ["squared_error"])
        X, y = self._validate_training(X, y, multi_output=True, y_numeric=True)
        return self._fit(X, y.toarray() if scipy.sparse.issparse(y) else y, sample_weight, "square")

    def predict(self, X: Any) -> Floats:
        scores = self._scores(X)
        return scores.ravel() if scores.shape[1] == 1 else scores
