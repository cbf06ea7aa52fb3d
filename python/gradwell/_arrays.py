"""Users' arrays as the extension module takes them."""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from sklearn.utils.multiclass import check_classification_targets

from ._native import Dataset, Features

Floats = NDArray[np.float64]
# A NumPy array or a SciPy sparse matrix that scikit-learn has validated.
Matrix = Any

# The values that are widened to float64 at a time.
BLOCK_VALUES = 1 << 18
MAX_FLOAT32 = float(np.finfo(np.float32).max)


def as_floats(values: NDArray[Any]) -> NDArray[Any]:
    """The values as float32 if that holds them exactly, and otherwise as float64."""
    dtype = np.float32 if np.can_cast(values.dtype, np.float32) else np.float64
    return np.require(values, dtype, "A")


def to_features(X: Matrix) -> Features:
    if not scipy.sparse.issparse(X):
        return Features.dense(as_floats(X))
    X = X.tocsr()
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    if X.shape[1] >= 2**32:
        raise ValueError(f"{X.shape[1]} features are too many")
    values = np.ascontiguousarray(as_floats(X.data))
    return Features.sparse(
        X.shape[1], X.indptr.astype(np.uintp), X.indices.astype(np.uint32), values
    )


def check_finite(X: Matrix) -> None:
    """Fails with the place of the first value that is not finite as a float32."""
    values = X.data if scipy.sparse.issparse(X) else X
    if not max(-float(values.min(initial=0)), float(values.max(initial=0))) <= MAX_FLOAT32:
        of_values(to_features(X), np.zeros(X.shape[0]), None)


def times(X: Matrix, weights: Floats) -> Floats:
    """X @ weights in float64, without a widened copy of all of X."""
    if scipy.sparse.issparse(X) or X.dtype == np.float64:
        return np.asarray(X @ weights, np.float64)
    step = max(1, BLOCK_VALUES // X.shape[1])
    starts = range(0, X.shape[0], step)
    return np.concatenate([X[at : at + step].astype(np.float64) @ weights for at in starts])


def check_weights(sample_weight: Any, rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, np.float64)
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, and there are {rows} rows")
    if not (np.isfinite(weights).all() and weights.min() >= 0):
        raise ValueError("sample_weight must be finite, and at least 0")
    if not weights.any():
        raise ValueError("every sample_weight is zero")
    return weights


def total_weight(weights: Floats | None, rows: int) -> float:
    return float(rows if weights is None else weights.sum())


def encode_classes(y: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.uint32]]:
    """The sorted classes, and each row's index into them."""
    # Whole numbers are always classes, and the check takes longer than a small fit.
    if y.dtype.kind not in "biu":
        check_classification_targets(y)
    classes, indices = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes[0]}, and a classifier needs two")
    return classes, indices.astype(np.uint32)


def of_classes(features: Features, indices: NDArray[Any], weights: Floats | None) -> Dataset:
    return Dataset.classes(features, indices.astype(np.uint32, copy=False), _narrow(weights))


def of_values(features: Features, y: NDArray[Any], weights: Floats | None) -> Dataset:
    targets = np.require(y, np.float64, "A").reshape(len(y), -1)
    return Dataset.values(features, targets, _narrow(weights))


def _narrow(weights: Floats | None) -> NDArray[np.float32] | None:
    return None if weights is None else weights.astype(np.float32)
