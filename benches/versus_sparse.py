#!/usr/bin/env python3
"""Times gradwell's L1 fits, paths and cross-validation beside the fastest sparse solvers.

A peer gets its best layout, a warm-up call, and with hindsight the loosest tolerance, among powers
of ten, that ends within 1e-5 of the best objective that anyone found. gradwell runs with its
defaults to a certificate: as the command, which times its own solve, and as whole calls of the
package's `fit`. Every answer is judged here, in float64.

It needs: pip install ./python skglm celer adelie liblinear-official safetensors
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import adelie
import celer
import gradwell
import numpy as np
import scipy.sparse
import skglm
from liblinear import liblinearutil
from safetensors.numpy import load_file
from sklearn import linear_model
from threadpoolctl import threadpool_limits

from sparse_problems import PROBLEMS, Problem

TARGET = 1e-5
TOLERANCES = [10.0**-power for power in range(13)]
# A peer that takes this many times the best peer's time, and has not arrived, is given up.
GIVE_UP = 1.5
# A run of this many seconds is not repeated.
LONG = 2.0
POINTS = 100
FOLDS = 5

# Takes a tolerance, and returns the weights.
Fit = Callable[[float], Any]


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def estimator(model: Any, x: Any, y: Any) -> Fit:
    return lambda tol: model.set_params(tol=tol, fit_intercept=False).fit(x, y).coef_


def adelie_path(problem: Problem, l1s: Any, threads: int) -> Fit:
    wrap = adelie.matrix.sparse if problem.is_sparse else adelie.matrix.dense
    x = wrap(problem.by_column(), method="naive", n_threads=threads)
    is_square = problem.loss == "square"
    glm = adelie.glm.gaussian(problem.y) if is_square else adelie.glm.binomial((problem.y + 1) / 2)
    settings = {"intercept": False, "early_exit": False, "progress_bar": False}

    def fit(tol: float) -> Any:
        state = adelie.grpnet(
            x, glm, lmda_path=l1s, tol=tol, irls_tol=tol, n_threads=threads, **settings
        )
        return state.betas

    return fit


def adelie_fit(problem: Problem, points: int, threads: int) -> Fit:
    l1s = np.geomspace(problem.l1_max, problem.l1, points + 1)[1:]
    path = adelie_path(problem, l1s, threads)
    return lambda tol: path(tol)[-1].toarray()


def liblinear(problem: Problem) -> Fit:
    data = liblinearutil.problem(problem.y, scipy.sparse.csr_matrix(problem.x))
    cost = 1 / (problem.l1 * len(problem.y))

    def fit(tol: float) -> Any:
        model = liblinearutil.train(data, f"-q -s 6 -c {cost} -e {tol}")
        w = np.ctypeslib.as_array(model.w, (problem.x.shape[1],))
        return model.get_labels()[0] * w

    return fit


def peers(problem: Problem, threads: int) -> dict[str, Callable[[], Fit]]:
    x, y, l1 = problem.by_column(), problem.y, problem.l1
    rows, features = x.shape
    found: dict[str, Callable[[], Fit]] = {}
    if problem.loss == "square":
        has_gram = rows > features and not problem.is_sparse
        lasso = linear_model.Lasso(l1, precompute=has_gram, max_iter=100_000, copy_X=False)
        found["scikit-learn"] = lambda: estimator(lasso, x, y)
        found["skglm"] = lambda: estimator(skglm.Lasso(l1), x, y)
        found["celer"] = lambda: estimator(celer.Lasso(l1), x, y)
    else:
        found["LIBLINEAR"] = lambda: liblinear(problem)
        found["skglm"] = lambda: estimator(skglm.SparseLogisticRegression(l1), x, y)
        found["celer"] = lambda: estimator(celer.LogisticRegression(C=1 / (l1 * rows)), x, y)
    return {
        "adelie": lambda: adelie_fit(problem, 1, threads),
        "adelie, by a path": lambda: adelie_fit(problem, 10, threads),
        **found,
    }


def fastest(fit: Fit, arrives: Callable[[Any], bool], limit: float, rounds: int) -> float | None:
    """The seconds at the loosest tolerance that arrives, unless a run first passes `limit`."""
    fit(TOLERANCES[0])
    for tol in TOLERANCES:
        result, seconds = timed(partial(fit, tol))
        if arrives(result):
            repeats = rounds - 1 if seconds < limit and seconds < LONG else 0
            again = [timed(partial(fit, tol))[1] for _ in range(repeats)]
            return min([seconds, *again])
        if seconds > limit:
            break
    return None


def command(options: argparse.Namespace, *arguments: Path | str | float) -> Any:
    """The report of the fastest run."""
    words = [options.gradwell, *map(str, arguments), "--json", "--device", options.device]
    runs = (
        subprocess.run(words, check=True, stdout=subprocess.PIPE) for _ in range(options.rounds)
    )
    report = min((json.loads(run.stdout) for run in runs), key=lambda report: report["seconds"])
    assert report["converged"], "gradwell did not certify"
    return report


def show(name: str, seconds: float | None, remark: str = "") -> None:
    shown = "given up" if seconds is None else f"{seconds:.4f} s"
    print(f"  {name:<24}{shown:>12}  {remark}", flush=True)


def show_own(report: Any, peer_seconds: float) -> None:
    device = report["device"]
    caveat = " (a software adapter, not a GPU)" if device["software"] else ""
    ratio = peer_seconds / report["seconds"]
    show(
        "the command", report["seconds"], f"{ratio:.1f}x the best peer, on {device['name']}{caveat}"
    )


def show_package(options: argparse.Namespace, problem: Problem, model: Any, peer: float) -> None:
    """Times `fit` on rows of float32, and on the array that the peers get."""
    for name, x in [("float32 rows", problem.by_row()), ("their array", problem.by_column())]:
        model.set_params(fit_intercept=False, device=options.device)
        seconds = min(timed(partial(model.fit, x, problem.y))[1] for _ in range(options.rounds))
        show(f"fit, on {name}", seconds, f"{peer / seconds:.1f}x, on {model.device_}")


def race_fit(options: argparse.Namespace, problem: Problem, scratch: Path) -> None:
    model = scratch / "model.safetensors"
    arguments = ["train", "linear", *problem.save(scratch), "--l1", problem.l1, "--out", model]
    report = command(options, *arguments)
    lowest = problem.objective(load_file(model)["weight"], problem.l1)
    own = lowest

    def arrives(w: Any) -> bool:
        nonlocal lowest
        objective = problem.objective(w, problem.l1)
        lowest = min(lowest, objective)
        return objective <= lowest * (1 + TARGET)

    best = float("inf")
    for name, make in peers(problem, options.threads).items():
        seconds = fastest(make(), arrives, GIVE_UP * best, options.rounds)
        show(name, seconds)
        best = min(best, seconds or best)
    assert own <= lowest * (1 + TARGET), "gradwell's certificate is wrong"
    show_own(report, best)
    cost = 1 / (problem.l1 * len(problem.y))
    is_square = problem.loss == "square"
    ours = gradwell.Lasso(problem.l1) if is_square else gradwell.LogisticRegression("l1", C=cost)
    show_package(options, problem, ours, best)
    assert arrives(ours.coef_), "the package's certificate is wrong"


def path_arguments(problem: Problem, scratch: Path) -> list[Path | str | float]:
    return ["path", *problem.save(scratch), "--points", POINTS, "--min-ratio", 1 / problem.ratio]


def race_path(options: argparse.Namespace, problem: Problem, scratch: Path) -> None:
    report = command(options, *path_arguments(problem, scratch))
    l1s = np.array([point["l1"] for point in report["path"]])

    def arrives(weights: Any) -> bool:
        return weights.shape[0] == POINTS and all(
            problem.objective(w.toarray(), point["l1"]) <= point["objective"] * (1 + TARGET)
            for w, point in zip(weights, report["path"], strict=True)
        )

    fit = adelie_path(problem, l1s, options.threads)
    seconds = fastest(fit, arrives, float("inf"), options.rounds)
    show("adelie", seconds)
    show_own(report, seconds or float("inf"))


def race_cv(options: argparse.Namespace, problem: Problem, scratch: Path) -> None:
    """scikit-learn runs once, at its default tolerance, on the same penalties."""
    report = command(options, *path_arguments(problem, scratch), "--cv", FOLDS)
    l1s = np.array([point["l1"] for point in report["path"]])
    grid: dict[str, Any]
    shared: dict[str, Any] = {"cv": FOLDS, "fit_intercept": False, "n_jobs": options.threads}
    if problem.loss == "square":
        name, grid = "LassoCV", {"alphas": l1s}
    else:
        costs = FOLDS / ((FOLDS - 1) * len(problem.y) * l1s)
        name, grid = "LogisticRegressionCV", {"Cs": costs, "l1_ratios": [1.0]}
        shared |= {"solver": "liblinear", "scoring": "neg_log_loss"}
    model = getattr(linear_model, name)(**grid, **shared)
    x = problem.by_column()
    seconds = timed(lambda: model.fit(x, problem.y))[1]
    show(name, seconds)
    show_own(report, seconds)
    show_package(options, problem, getattr(gradwell, name)(**grid, **shared), seconds)


def run_alone(options: argparse.Namespace, problem: Problem, scratch: Path) -> None:
    report = command(options, "train", "linear", *problem.save(scratch), "--l1", problem.l1)
    megabytes = report["peak_device_bytes"] / 1e6
    show("gradwell", report["seconds"], f"gap {report['gap']:.1e}, {megabytes:.0f} MB of buffers")


RACES = {"fit": race_fit, "path": race_path, "cv": race_cv, "alone": run_alone}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("race", choices=RACES)
    parser.add_argument("problems", nargs="+", choices=PROBLEMS)
    parser.add_argument("--gradwell", default="target/release/gradwell", help="the binary")
    parser.add_argument("--device", default="cpu", choices=["cpu", "gpu"], help="gradwell's")
    parser.add_argument("--threads", type=int, default=os.cpu_count(), help="for each side")
    parser.add_argument("--rounds", type=int, default=3, help="runs, of which the fastest counts")
    options = parser.parse_args()
    os.environ["RAYON_NUM_THREADS"] = str(options.threads)
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(options.threads):
        for name in options.problems:
            problem = PROBLEMS[name]()
            print(f"{name}: {problem.loss}, {problem.x.shape}, l1 {problem.l1:.4g}", flush=True)
            RACES[options.race](options, problem, Path(scratch))


if __name__ == "__main__":
    main()
