import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import BaseEstimator

import gradwell

ESTIMATORS = [
    kind
    for kind in (getattr(gradwell, name) for name in gradwell.__all__)
    if isinstance(kind, type) and issubclass(kind, BaseEstimator)
]


def pytest_generate_tests(metafunc):
    if "kind" in metafunc.fixturenames:
        metafunc.parametrize("kind", ESTIMATORS)


@pytest.fixture
def line():
    """200 rows of 6 features, two of which give the target."""
    random = np.random.default_rng(0)
    X = random.standard_normal((200, 6))
    return X, 3 * X[:, 0] - 2 * X[:, 3] + 1 + 0.1 * random.standard_normal(200)


@pytest.fixture
def command():
    def run(*arguments):
        words = [os.environ["GRADWELL_COMMAND"], *map(str, arguments), "--device", "cpu"]
        return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout

    return run


@pytest.fixture
def larger_data():
    if "GRADWELL_DATA" not in os.environ:
        pytest.skip("GRADWELL_DATA does not name the folder of the larger data sets")
    return Path(os.environ["GRADWELL_DATA"])
