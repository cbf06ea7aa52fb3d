#!/usr/bin/env python3
"""Times whole `fit` calls of the package beside scikit-learn's: tiny linear models, and networks.

Both get the same arguments and the same float64 array, and alternate. The fastest run counts.

It needs: pip install ./python
"""

import argparse
import gzip
import os
import time
import warnings
from pathlib import Path
from typing import Any

import gradwell
import numpy as np
from sklearn import datasets, linear_model, neural_network, svm
from sklearn.base import is_classifier
from sklearn.model_selection import train_test_split

FASHION = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
TINY = {
    "LogisticRegression": {},
    "LinearSVC": {},
    "Ridge": {},
    "Lasso": {"alpha": 0.1},
    "ElasticNet": {"alpha": 0.1},
    "PoissonRegressor": {},
    "GammaRegressor": {},
    "HuberRegressor": {},
    "QuantileRegressor": {"alpha": 0.01},
}


def race(models: list[Any], x: Any, y: Any, rounds: int) -> list[float]:
    def seconds(model: Any) -> float:
        start = time.perf_counter()
        model.fit(x, y)
        return time.perf_counter() - start

    return list(np.min([[seconds(model) for model in models] for _ in range(rounds)], axis=0))


def tiny() -> None:
    random = np.random.default_rng(0)
    x = random.standard_normal((100, 10))
    z = x[:, 0] - x[:, 1] + random.standard_normal(100)
    for name, settings in TINY.items():
        peer = getattr(svm if name == "LinearSVC" else linear_model, name)(**settings)
        y = z > 0 if is_classifier(peer) else np.exp(z / 2)
        ours, theirs = race([getattr(gradwell, name)(device="cpu", **settings), peer], x, y, 50)
        print(f"{name:<20} 100 × 10: {1e3 * ours:.2f} ms, scikit-learn {1e3 * theirs:.2f} ms")


def fashion(part: str) -> tuple[Any, Any]:
    def read(name: str, offset: int) -> Any:
        data = gzip.decompress((FASHION / f"{part}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(data, np.uint8, offset=offset)

    return read("images-idx3", 16).reshape(-1, 784) / 255, read("labels-idx1", 8)


def network(name: str, data: list[Any], options: argparse.Namespace, **settings: Any) -> None:
    x, test, y, truth = data
    ours = gradwell.MLPClassifier(device=options.device, random_state=0, **settings)
    models = [ours, neural_network.MLPClassifier(random_state=0, **settings)]
    seconds = race(models, x, y, options.rounds)
    print(f"{name} {settings}: {seconds[1] / seconds[0]:.1f}x, on {ours.device_}")
    for side, model, time_taken in zip(["gradwell", "scikit-learn"], models, seconds, strict=True):
        accuracy = model.score(test, truth)
        print(f"  {side:<14}{time_taken:.3f} s, {model.n_iter_} epochs, accuracy {accuracy:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=["cpu", "gpu"], help="the networks'")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    tiny()
    x, y = datasets.load_digits(return_X_y=True)
    digits = train_test_split(x / 16, y, random_state=0)
    network("digits", digits, options)
    network("digits", digits, options, max_iter=50)
    (x, y), (test, truth) = fashion("train"), fashion("t10k")
    network("Fashion-MNIST", [x, test, y, truth], options, max_iter=5)


if __name__ == "__main__":
    main()
