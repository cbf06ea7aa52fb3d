#!/usr/bin/env python3
"""Times CVXPY beside gradwell on a graph-guided fused lasso, to the same suboptimality.

The problem is logistic regression with no intercept and no ridge. Each of CVXPY's open solvers
gets, with hindsight, the loosest tolerance that reaches the target. gradwell's `auto` runs with
its defaults until it has a certificate. Those answers are judged here, in float64. Then each of
gradwell's methods is timed on each device.

It needs: pip install cvxpy ecos scikit-learn safetensors
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cvxpy as cp
import numpy as np
from safetensors.numpy import load_file
from sklearn.datasets import load_svmlight_file

TARGET = 1e-4
TOLERANCES = [1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8]
# Each solver's names for its tolerances.
PEERS = {
    "CLARABEL": ["tol_gap_abs", "tol_gap_rel", "tol_feas"],
    "SCS": ["eps_abs", "eps_rel"],
    "ECOS": ["abstol", "reltol", "feastol"],
}


@dataclass
class Problem:
    x: Any
    y: Any
    edges: Any
    l1: float
    strength: float

    def objective(self, w: Any) -> float:
        w = np.asarray(w, dtype=np.float64).ravel()
        fused = np.abs(w[self.edges[:, 0]] - w[self.edges[:, 1]]).sum()
        loss = np.logaddexp(0, -self.y * (self.x @ w)).mean()
        return float(loss + self.l1 * np.abs(w).sum() + self.strength * fused)

    def solve(self, peer: str, tolerance: float) -> tuple[float, float]:
        """The objective and the seconds, from arrays in memory to weights in memory."""
        start, w = time.perf_counter(), cp.Variable(self.x.shape[1])
        loss = cp.sum(cp.logistic(-cp.multiply(self.y, self.x @ w))) / len(self.y)
        fused = cp.norm1(w[self.edges[:, 0]] - w[self.edges[:, 1]])
        problem = cp.Problem(cp.Minimize(loss + self.l1 * cp.norm1(w) + self.strength * fused))
        try:
            problem.solve(solver=peer, **dict.fromkeys(PEERS[peer], tolerance))
        except cp.SolverError:
            return math.inf, time.perf_counter() - start
        seconds = time.perf_counter() - start
        return math.inf if w.value is None else self.objective(w.value), seconds


def gradwell(options: argparse.Namespace, command: list[Any], device: str) -> Any:
    command = [options.gradwell, *command, options.data, "--graph", options.edges, "--json"]
    command += ["--strength", options.strength, "--l1", options.l1, "--l2", 0, "--no-intercept"]
    command += ["--device", device]
    try:
        done = subprocess.run([str(word) for word in command], check=True, stdout=subprocess.PIPE)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"gradwell could not be timed: {error}")
    return json.loads(done.stdout)


def race(options: argparse.Namespace, problem: Problem, model: Path) -> None:
    optimum = problem.solve("CLARABEL", TOLERANCES[-1])[0]
    print(f"{options.data.name}: {problem.x.shape}, optimum {optimum:.9f}", flush=True)

    def show(name: str, objective: float, seconds: float, remark: str) -> None:
        print(f"{name:<24}{seconds:>9.3f} s{objective / optimum - 1:>10.1e}  {remark}", flush=True)

    best = math.inf
    for peer in PEERS:
        for tolerance in TOLERANCES:
            objective, seconds = problem.solve(peer, tolerance)
            if (reached := objective <= optimum * (1 + TARGET)) or seconds > 2 * best:
                break
        if reached:
            seconds = min([seconds] + [problem.solve(peer, tolerance)[1] for _ in range(2)])
            best = min(best, seconds)
        show(f"CVXPY {peer}", objective, seconds, f"at {tolerance:.0e}" if reached else "given up")
    reports = [gradwell(options, ["train", "linear", "--out", model], "cpu") for _ in range(3)]
    own = min(report["seconds"] for report in reports)
    remark = f"{best / own:.1f}x the best peer's speed, on {reports[0]['device']['name']}"
    objective = problem.objective(load_file(model)["weight"])
    show(f"gradwell {reports[0]['solver']}", objective, own, remark)


def methods(options: argparse.Namespace) -> None:
    command = ["compare", "--epochs", options.epochs]
    reports = [gradwell(options, command, device) for device in options.devices]
    print(f"\nTo {TARGET:.0e} with the data resident, or the level after {options.epochs} passes")
    for column, report in enumerate(reports, 1):
        caveat = " (a software adapter, not a GPU)" if report["device"]["software"] else ""
        print(f"column {column}: {report['device']['name']}{caveat}")

    def cell(entry: Any) -> str:
        if entry["reached"] is None:
            return f"{entry['suboptimality']:>13.0e}{entry['seconds']:>9.3f} s"
        return f"{entry['reached']['epochs']:>6} passes{entry['reached']['seconds']:>9.3f} s"

    for entries in zip(*(report["solvers"] for report in reports), strict=True):
        print(f"{entries[0]['solver']:<18}" + "".join(map(cell, entries)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="LIBSVM text of two classes")
    parser.add_argument("edges", type=Path, help="a pair of feature indices, from 1, on each line")
    parser.add_argument("--l1", type=float, default=1e-4)
    parser.add_argument("--strength", type=float, default=1e-4)
    parser.add_argument("--gradwell", default="target/release/gradwell", help="the binary")
    parser.add_argument("--devices", nargs="+", default=["cpu", "gpu"], choices=["cpu", "gpu"])
    parser.add_argument("--epochs", type=int, default=100, help="the cap on each method's passes")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Solution may be inaccurate")
    x, y = load_svmlight_file(str(options.data))
    edges = np.loadtxt(options.edges, dtype=int, ndmin=2) - 1
    problem = Problem(x, np.where(y == y.max(), 1.0, -1.0), edges, options.l1, options.strength)
    with tempfile.TemporaryDirectory() as scratch:
        race(options, problem, Path(scratch) / "model.safetensors")
    methods(options)


if __name__ == "__main__":
    main()
