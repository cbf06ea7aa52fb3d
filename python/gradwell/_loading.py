"""Opening a saved model as an estimator."""

import re
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._classifiers import LinearSVC, LogisticRegression, as_one_column
from ._convex import Regressor
from ._least_squares import ElasticNet
from ._native import Model
from ._networks import MLPClassifier, MLPRegressor, Network
from ._other_losses import GammaRegressor, HuberRegressor, PoissonRegressor, QuantileRegressor

WHOLE_NUMBER = r"[-+]?(0|[1-9]\d*)"
LINEAR_ESTIMATORS = {
    "logistic": LogisticRegression,
    "softmax": LogisticRegression,
    "hinge": LinearSVC,
    "squared-hinge": LinearSVC,
    "smoothed-hinge": LinearSVC,
    "huber": HuberRegressor,
    "poisson": PoissonRegressor,
    "gamma": GammaRegressor,
    "quantile": QuantileRegressor,
}


def load(path: str | PathLike[str], *, device: str = "auto") -> Any:
    """Opens a model that `save`, the command or the library wrote, as a fitted estimator.

    The estimator's class follows the model's loss, and its parameters are the defaults. A model of
    a table with text or missing cells predicts from a data frame with that table's columns.
    """
    model = Model.load(path)
    is_classifier = model.labels is not None or model.loss == "multi-label"
    network = MLPClassifier if is_classifier else MLPRegressor
    kind = LINEAR_ESTIMATORS.get(model.loss, ElasticNet) if model.is_linear else network
    estimator = kind(device=device)
    estimator._keep([model], is_loaded=True)
    estimator.n_features_in_ = model.features
    names = [name for name, _ in model.columns]
    has_header = not all(re.fullmatch(r"column \d+", name) for name in names)
    if has_header and all(is_plain for _, is_plain in model.columns):
        estimator.feature_names_in_ = np.array(names, object)

    weights, biases = model.layers()[-1]
    if isinstance(estimator, Network):
        estimator._describe()
    elif isinstance(estimator, Regressor):
        estimator._set_coefficients(weights, biases)
    else:
        estimator.coef_, estimator.intercept_ = as_one_column(weights.T).T, as_one_column(biases)
    if is_classifier:
        estimator.classes_ = _classes(model.labels) if model.labels else np.arange(len(biases))
    return estimator


def _classes(labels: list[str]) -> NDArray[Any]:
    """A file's labels are text. Take them for booleans or numbers, where that loses nothing."""
    if sorted(label.lower() for label in labels) == ["false", "true"]:
        return np.array([label.lower() == "true" for label in labels])
    for kind, spelling in [(int, WHOLE_NUMBER), (float, WHOLE_NUMBER + r"(\.\d+)?")]:
        if all(re.fullmatch(spelling, label) for label in labels):
            numbers = [kind(label) for label in labels]
            if len(set(numbers)) == len(labels):
                return np.array(numbers)
    return np.array(labels, object)
