#!/usr/bin/env python3
"""Times scikit-learn and LIBLINEAR beside `gradwell train linear`, to the same suboptimality.

The problem is logistic regression with l2 = 1/rows and no intercept. Each peer gets, with
hindsight, the least effort that reaches the target; gradwell runs with its defaults until it has a
certificate. Every answer is judged here, in float64.

It needs: pip install scikit-learn liblinear-official safetensors
"""

import argparse
import gzip
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from liblinear import liblinearutil
from safetensors.numpy import load_file
from sklearn.datasets import load_svmlight_file
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

TARGET = 1e-6
# A peer that takes this many times the best peer's time, and has not arrived, is given up.
GIVE_UP = 1.5
# The widest data that is given to Newton's method as a dense array.
WIDEST = 2000
NEWTON = "newton-cholesky"
FIRST_ORDER = ["lbfgs", "saga", "sag"]

# The weights and the seconds.
Run = tuple[Any, float]
# Takes an effort, from 1 up.
Fit = Callable[[int], Run]


@dataclass
class Problem:
    x: Any
    y: Any
    # The arguments that give gradwell the same data.
    files: list[Path | str]

    def objective(self, w: Any) -> float:
        w = np.asarray(w, dtype=np.float64).ravel()
        return float((np.logaddexp(0, -self.y * (self.x @ w)).sum() + w @ w / 2) / len(self.y))

    def dense(self) -> Any:
        return self.x.toarray() if scipy.sparse.issparse(self.x) else self.x


def dense_rows(random: Any, rows: int, features: int) -> Any:
    """Each column keeps 0.98 of the one before, for a condition number near 1e4."""
    x = random.uniform(-1, 1, (features, rows))
    for at in range(1, features):
        x[at] = 0.98 * x[at - 1] + (1 - 0.98**2) ** 0.5 * x[at]
    return np.ascontiguousarray(x.T, dtype=np.float32)


def word_rows(random: Any, rows: int, features: int, stored: int) -> Any:
    """Rows of unit norm, whose words have Zipf's frequencies and weigh more the rarer they are."""
    words = np.empty((rows, stored), np.int32)
    for row in words:
        drawn = ((features + 1) ** random.random(4 * stored)).astype(np.int32) - 1
        row[:] = np.sort(drawn[np.sort(np.unique(drawn, return_index=True)[1])[:stored]])
    values = np.log(2 + words, dtype=np.float32)
    values /= np.linalg.norm(values, axis=1, keepdims=True)
    starts = np.arange(0, words.size + 1, stored, dtype=np.int32)
    return scipy.sparse.csr_matrix((values.ravel(), words.ravel(), starts), (rows, features))


def seeded(shape: list[int], scratch: Path) -> Problem:
    """Data of the kind that `gradwell bench` draws."""
    random, data, labels = np.random.default_rng(0), scratch / "x.npz", scratch / "y.npy"
    x = (dense_rows if len(shape) == 2 else word_rows)(random, *shape)
    z = x @ random.uniform(-1, 1, shape[1]).astype(np.float32)
    y = np.sign(2 * z / np.sqrt(np.mean(z * z)) + random.uniform(-1, 1, len(z)) + 0.25)
    if len(shape) == 2:
        np.savez(data, X=x, y=y)
        return Problem(x.astype(np.float64), y, [data])
    scipy.sparse.save_npz(data, x, compressed=False)
    np.save(labels, y)
    return Problem(x.astype(np.float64), y, [data, "--labels", labels])


def read(path: Path, scratch: Path) -> Problem:
    """LIBSVM text of two classes; gzipped IDX images, as classes 0-4 against 5-9; or the shape of
    seeded data, as ROWSxFEATURES or, for sparse rows, ROWSxFEATURESxSTORED."""
    if re.fullmatch(r"\d+(x\d+){1,2}", str(path)):
        return seeded([int(size) for size in str(path).split("x")], scratch)
    if "images-idx3" not in path.name:
        x, y = load_svmlight_file(str(path))
        x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)
        return Problem(x, np.where(y == y.max(), 1.0, -1.0), [path])
    labels = path.with_name(path.name.replace("images-idx3", "labels-idx1"))
    classes = np.frombuffer(gzip.decompress(labels.read_bytes()), np.uint8, offset=8)
    pixels = np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=16)
    x, y = pixels.reshape(len(classes), -1) / 255, np.where(classes >= 5, 1.0, -1.0)
    np.savez(scratch / "images.npz", X=x.astype(np.float32), y=y)
    return Problem(x, y, [scratch / "images.npz"])


def scikit_learn(x: Any, y: Any, solver: str, dual: bool = False) -> Fit:
    def fit(iterations: int) -> Run:
        model = LogisticRegression(
            solver=solver,
            dual=dual,
            fit_intercept=False,
            tol=1e-14,
            max_iter=iterations,
            random_state=0,
        )
        start = time.perf_counter()
        model.fit(x, y)
        return model.coef_, time.perf_counter() - start

    return fit


def liblinear(x: Any, y: Any, solver: int, loosest: float) -> Fit:
    problem = liblinearutil.problem(y, scipy.sparse.csr_matrix(x))

    def fit(effort: int) -> Run:
        start = time.perf_counter()
        model = liblinearutil.train(problem, f"-q -s {solver} -e {loosest / effort**3}")
        seconds = time.perf_counter() - start
        return model.get_labels()[0] * np.array(model.get_decfun()[0]), seconds

    return fit


def peers(problem: Problem) -> dict[str, Callable[[], Fit]]:
    x, y = problem.x, problem.y
    newton = {"scikit-learn newton-cholesky": lambda: scikit_learn(problem.dense(), y, NEWTON)}
    return {
        **(newton if x.shape[1] <= WIDEST else {}),
        "scikit-learn liblinear, dual": partial(scikit_learn, x, y, "liblinear", dual=True),
        "LIBLINEAR -s 0": partial(liblinear, x, y, 0, 0.1),
        "LIBLINEAR -s 7": partial(liblinear, x, y, 7, 100.0),
        **{f"scikit-learn {name}": partial(scikit_learn, x, y, name) for name in FIRST_ORDER},
    }


def fastest(fit: Fit, excess: Callable[[Any], float], limit: float, rounds: int) -> Run:
    """The best run at the least effort that meets the target, or a miss of `limit` seconds."""
    low, high = 0, 1
    while excess((run := fit(high))[0]) > TARGET:
        if run[1] > limit or high > 1 << 14:
            return run
        low, high = high, 2 * high
    while high - low > max(1, high // 16):
        middle = (low + high) // 2
        low, high = (middle, high) if excess(fit(middle)[0]) > TARGET else (low, middle)
    return min((fit(high) for _ in range(rounds)), key=lambda run: run[1])


def gradwell(options: argparse.Namespace, data: list[Path | str], model: Path) -> Any:
    command = [options.gradwell, "train", "linear", *data, "--no-intercept", "--json"]
    command += ["--device", options.device, "--out", model]
    environment = {**os.environ, "RAYON_NUM_THREADS": str(options.threads)}
    try:
        done = subprocess.run(command, check=True, stdout=subprocess.PIPE, env=environment)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"gradwell could not be timed: {error}")
    return json.loads(done.stdout)


def compare(options: argparse.Namespace, path: Path, scratch: Path) -> None:
    problem, model = read(path, scratch), scratch / "model.safetensors"
    narrow = problem.x.shape[1] <= WIDEST
    exact = scikit_learn(problem.x, problem.y, NEWTON if narrow else "newton-cg")
    optimum = problem.objective(exact(50)[0])

    def excess(w: Any) -> float:
        return problem.objective(w) / optimum - 1

    def show(name: str, seconds: float, w: Any, remark: str = "") -> None:
        print(f"{name:<32}{seconds:>9.3f} s{excess(w):>10.1e}  {remark}", flush=True)

    print(f"{path.name}: {problem.x.shape}, optimum {optimum:.12f}, {options.threads} threads")
    best = float("inf")
    for name, make in peers(problem).items():
        w, seconds = fastest(make(), excess, GIVE_UP * best, options.rounds)
        reached = excess(w) <= TARGET
        show(name, seconds, w, "" if reached else "given up")
        best = min(best, seconds) if reached else best
    reports = [gradwell(options, problem.files, model) for _ in range(options.rounds)]
    own, device = min(report["seconds"] for report in reports), reports[0]["device"]
    caveat = " (a software adapter, not a GPU)" if device["software"] else ""
    remark = f"{best / own:.2f}x the best peer's speed, on {device['name']}{caveat}\n"
    show(f"gradwell {reports[0]['solver']}", own, load_file(model)["weight"], remark)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", type=Path, help=read.__doc__)
    parser.add_argument("--gradwell", default="target/release/gradwell", help="the binary")
    parser.add_argument("--device", default="cpu", choices=["cpu", "gpu"], help="gradwell's")
    parser.add_argument("--threads", type=int, default=os.cpu_count(), help="for each side")
    parser.add_argument("--rounds", type=int, default=3, help="runs, of which the fastest counts")
    options = parser.parse_args()
    options.rounds = max(options.rounds, 1)
    for category in [ConvergenceWarning, FutureWarning]:
        warnings.simplefilter("ignore", category)
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(options.threads):
        for path in options.data:
            compare(options, path, Path(scratch))


if __name__ == "__main__":
    main()
