"""Least squares under each penalty."""

from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils import check_array

from ._arrays import to_features
from ._convex import Regressor, Settings
from ._estimator import count, number


@dataclass(eq=False, repr=False, kw_only=True)
class LeastSquares(Regressor):
    positive: bool = False
    # It has no effect: X is never changed.
    copy_X: bool = True

    _takes_several_targets = True

    def _squares(self, **penalty: Any) -> Settings:
        return self._settings("square", positive=bool(self.positive), **penalty)


@dataclass(eq=False, repr=False)
class Ridge(LeastSquares):
    """Minimises ‖y − Xw − b‖² + alpha‖w‖². `alpha` may have a value for each target."""

    alpha: Any = 1.0

    def _problems(self, features: int, total: float, targets: int) -> list[Settings]:
        alphas = np.ravel(self.alpha).tolist()
        if len(alphas) not in (1, targets):
            raise ValueError(f"alpha has {len(alphas)} values, and there are {targets} targets")
        alphas *= targets // len(alphas)
        return [self._squares(l2=number("alpha", alpha) / total) for alpha in alphas]


@dataclass(eq=False, repr=False, kw_only=True)
class SparseLeastSquares(LeastSquares):
    # These have no effect: they steer scikit-learn's coordinate descent.
    precompute: Any = False
    selection: str = "cyclic"

    @property
    def sparse_coef_(self) -> Any:
        return scipy.sparse.csr_matrix(self.coef_)


@dataclass(eq=False, repr=False)
class Lasso(SparseLeastSquares):
    """Minimises ‖y − Xw − b‖² / (2 rows) + alpha‖w‖₁."""

    alpha: float = 1.0
    _: KW_ONLY
    warm_start: bool = False

    def _problem(self, features: int, total: float) -> Settings:
        return self._squares(l1=number("alpha", self.alpha))


@dataclass(eq=False, repr=False)
class ElasticNet(SparseLeastSquares):
    """Minimises ‖y − Xw − b‖² / (2 rows) + alpha (l1_ratio‖w‖₁ + (1 − l1_ratio)‖w‖² / 2)."""

    alpha: float = 1.0
    _: KW_ONLY
    l1_ratio: float = 0.5
    warm_start: bool = False

    def _problem(self, features: int, total: float) -> Settings:
        alpha, ratio = number("alpha", self.alpha), number("l1_ratio", self.l1_ratio, 0, 1)
        return self._squares(l1=alpha * ratio, l2=alpha * (1 - ratio))


@dataclass(eq=False, repr=False)
class StructuredLasso(Regressor):
    alpha: float = 1.0
    _: KW_ONLY
    l1_ratio: float = 0.0
    warm_start: bool = False

    _takes_several_targets = True

    def _structured(self, **structure: Any) -> Settings:
        alpha, ratio = number("alpha", self.alpha), number("l1_ratio", self.l1_ratio, 0, 1)
        return self._settings("square", l1=alpha * ratio, strength=alpha * (1 - ratio), **structure)


@dataclass(eq=False, repr=False, kw_only=True)
class GroupLasso(StructuredLasso):
    """Minimises ‖y − Xw − b‖² / (2 rows) + alpha (l1_ratio‖w‖₁ + (1 − l1_ratio) Σ‖w[group]‖).

    `groups` is the size of consecutive groups, a group's label for each feature, or a list of each
    group's features. Such lists may overlap, and the groups leave any other feature free.
    """

    groups: Any = 1

    def _problem(self, features: int, total: float) -> Settings:
        labels = self.groups
        if isinstance(labels, Integral) or not np.iterable(labels):
            labels = np.arange(features) // count("groups", labels)
        elif any(np.ndim(group) == 1 for group in labels):
            return self._structured(groups=[_indices("groups", group) for group in labels])
        if len(labels) != features:
            raise ValueError(f"groups has {len(labels)} labels, and there are {features} features")
        groups: dict[Any, list[int]] = {}
        for feature, label in enumerate(labels):
            groups.setdefault(label, []).append(feature)
        return self._structured(groups=list(groups.values()))


@dataclass(eq=False, repr=False, kw_only=True)
class GeneralizedLasso(StructuredLasso):
    """Minimises ‖y − Xw − b‖² / (2 rows) + alpha (l1_ratio‖w‖₁ + (1 − l1_ratio)‖Dw‖₁).

    Dw is the differences between neighbouring features, unless one of these is given:

    - `edges`: pairs of features, each perhaps with a weight, for a graph-guided fused lasso;
    - `shape`: the height and width of an image whose pixels are the features, row by row;
    - `D`: any dense or sparse matrix with a column for each feature.
    """

    edges: Any = None
    shape: tuple[int, int] | None = None
    D: Any = None

    def _problem(self, features: int, total: float) -> Settings:
        if sum(given is not None for given in (self.edges, self.shape, self.D)) > 1:
            raise ValueError("give only one of edges, shape and D")
        if self.D is not None:
            matrix = check_array(self.D, accept_sparse="csr", input_name="D")
            return self._structured(operator=to_features(matrix))
        if self.edges is not None:
            if not np.iterable(self.edges):
                raise ValueError(f"invalid edges: {self.edges!r} is not a list of pairs")
            return self._structured(edges=[_edge(edge) for edge in self.edges])
        shape = _indices("shape", (1, features) if self.shape is None else self.shape)
        if len(shape) != 2:
            raise ValueError(f"invalid shape: it must be a height and a width, not {self.shape!r}")
        return self._structured(image=tuple(shape))


def _indices(name: str, given: Any) -> list[int]:
    """Whole numbers from 0. They may be floats, as in an array whose last column is weights."""
    values = np.ravel(given).tolist()
    return [
        count(name, int(v) if isinstance(v, float) and v.is_integer() else v, 0) for v in values
    ]


def _edge(edge: Any) -> tuple[int, int, float]:
    if np.shape(edge) not in ((2,), (3,)):
        raise ValueError(f"invalid edges: {edge!r} is not two features, and perhaps a weight")
    first, second = _indices("edges", edge[:2])
    return first, second, float(edge[2]) if len(edge) == 3 else 1.0
