"""scikit-learn's linear models and networks, on any GPU or the CPU, with a certificate."""

from ._classifiers import LinearSVC, LogisticRegression
from ._cross_validation import ElasticNetCV, LassoCV, LogisticRegressionCV, RidgeCV
from ._least_squares import ElasticNet, GeneralizedLasso, GroupLasso, Lasso, Ridge
from ._loading import load
from ._native import devices
from ._networks import MLPClassifier, MLPRegressor
from ._other_losses import GammaRegressor, HuberRegressor, PoissonRegressor, QuantileRegressor

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "GammaRegressor",
    "GeneralizedLasso",
    "GroupLasso",
    "HuberRegressor",
    "Lasso",
    "LassoCV",
    "LinearSVC",
    "LogisticRegression",
    "LogisticRegressionCV",
    "MLPClassifier",
    "MLPRegressor",
    "PoissonRegressor",
    "QuantileRegressor",
    "Ridge",
    "RidgeCV",
    "devices",
    "load",
]

# Pickles then name the classes by where users find them, and outlive a move between these files.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
