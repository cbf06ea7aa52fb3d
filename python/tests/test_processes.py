"""Threads, signals and workers. Each test is a fresh interpreter, so that a hang only times out."""

import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import multiprocessing, os, signal, threading, warnings
import numpy as np
from gradwell import *
warnings.simplefilter("ignore")
random = np.random.default_rng(0)
X = random.standard_normal((2000, 300))
y = X[:, 0] + random.standard_normal(2000)

def fit(device):
    try:
        model = Lasso(0.1, device=device).fit(X, y)
        return f"{model.coef_[0]:.1f}"
    except RuntimeError as error:
        return str(error)
"""


@pytest.fixture
def run(tmp_path):
    def run(body):
        body = textwrap.indent(textwrap.dedent(body), "    ")
        (tmp_path / "script.py").write_text(f"{PRELUDE}\nif __name__ == '__main__':{body}")
        command = [sys.executable, tmp_path / "script.py"]
        return subprocess.check_output(command, text=True, timeout=120).splitlines()

    return run


@pytest.mark.parametrize(
    "endless",
    [
        "Ridge(solver='sgd', tol=1e-30, max_iter=10**9)",
        "MLPRegressor(max_iter=10**9, n_iter_no_change=np.inf)",
        "LassoCV(alphas=10_000, solver='sgd', tol=1e-30)",
    ],
)
def test_another_thread_runs_during_a_fit_and_ctrl_c_stops_it(run, endless):
    printed = run(f"""
        threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            {endless}.fit(X, y)
        except KeyboardInterrupt:
            print(fit("cpu"))
    """)
    assert printed == ["0.9"]


def test_threads_fit_at_once(run):
    printed = run("""
        from concurrent.futures import ThreadPoolExecutor
        print(*set(ThreadPoolExecutor(6).map(fit, ["cpu"] * 20 + ["gpu"] * 4)))
    """)
    assert printed == ["0.9"]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_fit_after_their_parent_has(run, method):
    printed = run(f"""
        for device in ("cpu", "gpu"):
            fit(device)
            with multiprocessing.get_context("{method}").Pool(2) as pool:
                print(*pool.map(fit, ["cpu", "auto", "gpu"]), sep="\\n")
    """)
    assert printed[:5] == ["0.9"] * 5
    assert ("forked" if method == "fork" else "0.9") in printed[5]


def test_a_grid_search_runs_in_joblibs_workers(run):
    printed = run("""
        from sklearn.model_selection import GridSearchCV
        print(GridSearchCV(Lasso(), {"alpha": [0.05, 5]}, n_jobs=2).fit(X, y).best_params_)
    """)
    assert printed == ["{'alpha': 0.05}"]


def test_early_stopping_needs_no_second_thread(run):
    printed = run("""
        os.environ["RAYON_NUM_THREADS"] = "1"
        print(len(MLPRegressor(early_stopping=True, max_iter=3).fit(X, y).validation_scores_))
    """)
    assert printed == ["3"]
