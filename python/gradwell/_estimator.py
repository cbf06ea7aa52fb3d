"""What all estimators share: their device, their checks of input, and saving."""

import math
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from os import PathLike
from typing import Any, ClassVar

from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ._arrays import Floats, Matrix, to_features
from ._native import Model

# Under "auto", a job with fewer multiply-adds in a pass than this stays on the CPU. Opening a GPU
# and compiling its kernels would take longer than the job.
MIN_GPU_WORK = 1 << 24


def number(name: str, value: Any, low: float = 0.0, high: float = sys.float_info.max) -> float:
    if isinstance(value, Real) and low <= float(value) <= high:
        return float(value)
    limit = f"from {low:g} to {high:g}" if high < 1e300 else f"of at least {low:g}"
    raise ValueError(f"invalid {name}: it must be a finite number {limit}, not {value!r}")


def positive(name: str, value: Any, may_be_infinite: bool = False) -> float:
    if isinstance(value, Real) and float(value) > 0 and (may_be_infinite or math.isfinite(value)):
        return float(value)
    raise ValueError(f"invalid {name}: it must be a number above 0, not {value!r}")


def count(name: str, value: Any, low: int = 1) -> int:
    if isinstance(value, Integral) and int(value) >= low:
        return min(int(value), sys.maxsize)
    raise ValueError(f"invalid {name}: it must be a whole number from {low}, not {value!r}")


def choice(name: str, value: Any, known: Collection[Any]) -> Any:
    if any(value is option or isinstance(value, str) and value == option for option in known):
        return value
    raise ValueError(f"invalid {name}: {value!r} is not one of {', '.join(map(repr, known))}")


# A dataclass has the `__init__` that scikit-learn asks for: one that only stores its arguments.
@dataclass(eq=False, repr=False, kw_only=True)
class Estimator(BaseEstimator):
    device: str = "auto"
    random_state: Any = None

    _models: ClassVar[Sequence[Model]] = ()
    _is_loaded: ClassVar[bool] = False

    def _keep(self, models: list[Model], is_loaded: bool = False) -> None:
        """Takes one model, or one for each target. A loaded one has its own labels and columns."""
        self.__dict__.update(_models=models, _is_loaded=is_loaded)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_") or hasattr(self, "coefs_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the model as safetensors, for the command, the Rust library or `load`."""
        check_is_fitted(self)
        if not self._models:
            raise ValueError("only a model from fit or load can be saved")
        if len(self._models) > 1:
            raise ValueError("a saved linear model has one target: fit each alone, or pickle this")
        if self._is_loaded:
            return self._models[0].save(path, None, None)
        has_classes = self._models[0].labels is not None
        labels = [str(label) for label in self.classes_] if has_classes else None
        names = list(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None
        return self._models[0].save(path, labels, names)

    def _validate_training(self, X: Any, y: Any, **checks: Any) -> tuple[Matrix, Any]:
        # If this fit fails, the last one's weights must not be used with its classes or columns.
        for name in ("coef_", "coefs_"):
            self.__dict__.pop(name, None)
        # The library finds a value that is not finite in a pass that it makes anyway.
        X, y = validate_data(self, X, y, accept_sparse="csr", ensure_all_finite=False, **checks)
        return X, y

    def _validate_rows(self, X: Any, check_finite: bool = True) -> Matrix:
        return validate_data(
            self, X, reset=False, accept_sparse="csr", ensure_all_finite=check_finite
        )

    def _device_for(self, work: float) -> str:
        return "cpu" if self.device == "auto" and work < MIN_GPU_WORK else self.device

    def _seed(self) -> int:
        if self.random_state is None:
            return 0
        if isinstance(self.random_state, Integral):
            return count("random_state", self.random_state, 0)
        return int(check_random_state(self.random_state).randint(2**31))

    def _model_scores(self, X: Any, weights: int) -> Floats:
        """The scores of the library's model, which has this many weights."""
        model = self._models[0]
        if hasattr(X, "columns") and not all(is_plain for _, is_plain in model.columns):
            table = X.write_csv() if hasattr(X, "write_csv") else X.to_csv(index=False)
            features = model.encode(table)
        else:
            X = self._validate_rows(X, check_finite=False)
            features = to_features(X)
        return model.scores(features, self._device_for(X.shape[0] * weights))
