from collections.abc import Callable, Sequence
from os import PathLike
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

__all__ = [
    "Dataset",
    "Features",
    "Model",
    "Path",
    "Solution",
    "device_name",
    "devices",
    "path",
    "solve",
    "train",
]

@final
class Features:
    @staticmethod
    def dense(matrix: NDArray[np.float32] | NDArray[np.float64]) -> Features: ...
    @staticmethod
    def sparse(
        columns: int,
        starts: NDArray[np.uintp],
        indices: NDArray[np.uint32],
        values: NDArray[np.float32] | NDArray[np.float64],
    ) -> Features: ...

@final
class Dataset:
    @staticmethod
    def classes(
        features: Features, indices: NDArray[np.uint32], weights: NDArray[np.float32] | None
    ) -> Dataset: ...
    @staticmethod
    def values(
        features: Features, targets: NDArray[np.float64], weights: NDArray[np.float32] | None
    ) -> Dataset: ...

@final
class Model:
    def __new__(cls, bytes: bytes) -> Model: ...
    @staticmethod
    def linear(weight: NDArray[np.float32], bias: NDArray[np.float32], loss: str) -> Model: ...
    @staticmethod
    def load(path: str | PathLike[str]) -> Model: ...
    def save(
        self, path: str | PathLike[str], labels: list[str] | None, feature_names: list[str] | None
    ) -> None: ...
    def layers(self) -> list[tuple[NDArray[np.float64], NDArray[np.float64]]]: ...
    def scores(self, features: Features, device: str) -> NDArray[np.float64]: ...
    def encode(self, table: str) -> Features: ...
    @property
    def is_linear(self) -> bool: ...
    @property
    def loss(self) -> str: ...
    @property
    def labels(self) -> list[str] | None: ...
    @property
    def features(self) -> int: ...
    @property
    def columns(self) -> list[tuple[str, bool]]: ...
    @property
    def training(self) -> dict[str, str]: ...

@final
class Solution:
    model: Model
    objective: float
    gap: float | None
    tolerance: float
    converged: bool
    capped: bool
    separable: bool
    passes: int
    solver: str
    device: str

@final
class Path:
    features: list[int]
    weights: NDArray[np.float64]
    biases: NDArray[np.float64]
    labels: list[str] | None
    converged: bool

def devices() -> list[str]: ...
def device_name(device: str) -> str: ...
def solve(data: Dataset, settings: Any, device: str) -> Solution: ...
def path(
    data: Dataset, settings: Any, penalties: Sequence[tuple[float, float]], device: str
) -> Path: ...
def train(
    data: Dataset, settings: Any, device: str, on_epoch: Callable[[float, Model | None], bool]
) -> tuple[Model, float, int]: ...
