"""The L1 problems that versus_sparse.py races on."""

import gzip
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.datasets import load_svmlight_file
from sklearn.preprocessing import normalize

FASHION = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))


@dataclass
class Problem:
    """The square loss on values or the logistic loss on ±1, with an L1 penalty and no intercept."""

    x: Any
    y: Any
    loss: str
    # The least penalty that makes every weight zero, over the penalty of the race.
    ratio: float

    def __post_init__(self) -> None:
        # Both sides get the same numbers, which gradwell holds in float32.
        self.x = self.x.astype(np.float32).astype(np.float64)
        self.y = self.y.astype(np.float32).astype(np.float64)
        residuals = self.y if self.loss == "square" else self.y / 2
        self.l1_max = float(np.abs(self.x.T @ residuals).max()) / len(self.y)
        self.l1 = self.l1_max / self.ratio

    @property
    def is_sparse(self) -> bool:
        return bool(scipy.sparse.issparse(self.x))

    def objective(self, w: Any, l1: float) -> float:
        w = np.asarray(w, dtype=np.float64).ravel()
        z = self.x @ w
        losses = (z - self.y) ** 2 / 2 if self.loss == "square" else np.logaddexp(0, -self.y * z)
        return float(losses.mean() + l1 * np.abs(w).sum())

    def by_row(self) -> Any:
        """The layout that gradwell reads where it lies."""
        return self.x.astype(np.float32) if self.is_sparse else np.asarray(self.x, np.float32, "C")

    def by_column(self) -> Any:
        """The layout that coordinate descent is fastest on."""
        if not self.is_sparse:
            return np.asfortranarray(self.x)
        x = scipy.sparse.csc_matrix(self.x)
        x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)
        return x

    def save(self, folder: Path) -> list[Path | str]:
        """Returns the arguments that give gradwell this problem."""
        data, labels = folder / "x.npz", folder / "y.npy"
        if self.is_sparse:
            scipy.sparse.save_npz(data, self.x.astype(np.float32).tocsr(), compressed=False)
        else:
            data = folder / "x.npy"
            np.save(data, self.x.astype(np.float32))
        np.save(labels, self.y)
        return [data, "--labels", labels, "--loss", self.loss, "--no-intercept"]


def correlated(rows: int, features: int, rho: float, loss: str, ratio: float) -> Problem:
    """Columns in an AR(1) sequence, 50 of which matter, with a signal three times the noise."""
    random = np.random.default_rng(0)
    x = random.standard_normal((features, rows), dtype=np.float32)
    for at in range(1, features):
        x[at] = rho * x[at - 1] + (1 - rho**2) ** 0.5 * x[at]
    support = random.choice(features, 50, replace=False)
    z = random.standard_normal(50) @ x[support]
    y = z + z.std() / 3 * random.standard_normal(rows)
    return Problem(np.ascontiguousarray(x.T), y if loss == "square" else np.sign(y), loss, ratio)


def libsvm(name: str, loss: str, ratio: float) -> Problem:
    """Rows of unit norm, with the lower half of the classes against the upper."""
    x, y = load_svmlight_file(str(Path(os.environ["GRADWELL_DATA"]) / name))
    return Problem(normalize(x), np.where(y > np.unique(y).mean(), 1.0, -1.0), loss, ratio)


def fashion(rows: int, loss: str, ratio: float) -> Problem:
    """The first images of Fashion-MNIST, with classes 0-4 against 5-9."""

    def read(name: str, offset: int) -> Any:
        data = gzip.decompress((FASHION / f"train-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(data, np.uint8, offset=offset)

    x = read("images-idx3", 16).reshape(-1, 784)[:rows] / 255
    return Problem(x, np.where(read("labels-idx1", 8)[:rows] >= 5, 1.0, -1.0), loss, ratio)


PROBLEMS: dict[str, Callable[[], Problem]] = {
    "wide": lambda: correlated(400, 20_000, 0.6, "square", 20),
    "tall": lambda: correlated(40_000, 400, 0.99, "square", 1000),
    "news20": lambda: libsvm("news20.t.gz", "logistic", 50),
    "fashion": lambda: fashion(10_000, "logistic", 200),
    "square": lambda: correlated(3000, 3000, 0.9, "square", 100),
    "wide-logistic": lambda: correlated(1000, 10_000, 0.3, "logistic", 10),
    "tall-logistic": lambda: correlated(50_000, 200, 0.95, "logistic", 500),
    "news20-lasso": lambda: libsvm("news20.t.gz", "square", 100),
    "w8a": lambda: libsvm("w8a.gz", "logistic", 1000),
    "fashion-lasso": lambda: fashion(20_000, "square", 500),
    # No setting of the solver was chosen with these four in view.
    "a9a": lambda: libsvm("a9a.gz", "logistic", 300),
    "wider": lambda: correlated(1500, 30_000, 0.8, "square", 40),
    "middling": lambda: correlated(10_000, 1500, 0.5, "square", 200),
    "middling-logistic": lambda: correlated(5000, 2000, 0.9, "logistic", 50),
    # These are for gradwell alone.
    "base": lambda: correlated(5000, 1000, 0.9, "logistic", 50),
    "ten-times-the-rows": lambda: correlated(50_000, 1000, 0.9, "logistic", 50),
    "ten-times-the-columns": lambda: correlated(5000, 10_000, 0.9, "logistic", 50),
    "fashion-all": lambda: fashion(60_000, "logistic", 2000),
    "huge": lambda: correlated(500_000, 500, 0.98, "logistic", 2000),
}
