"""Models that pass to and from the command."""

import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import is_classifier

import gradwell

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def predicted(command, model, table, frame):
    frame.to_csv(table, index=False)
    return pd.read_csv(io.StringIO(command("predict", model, table)), header=None)[0].to_numpy()


def assert_same(found, wanted):
    if wanted.dtype.kind == "f":
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-4)
    else:
        assert list(found) == list(wanted)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_command_and_load_predict_as_the_estimator_did(kind, classes, line, command, tmp_path):
    frame, values = pd.DataFrame(line[0], columns=list("abcdef")), line[1]
    labels = np.array(["low", "high", "top"])[np.digitize(values, [0, 3][: classes - 1])]
    estimator = kind().fit(frame, labels if is_classifier(kind()) else np.exp(values / 4))
    model = tmp_path / "model.safetensors"
    estimator.save(model)
    # The command finds the columns by name.
    shuffled = frame[list("fedcba")].assign(other=1)
    assert_same(predicted(command, model, tmp_path / "x.csv", shuffled), estimator.predict(frame))
    assert_same(
        pickle.loads(pickle.dumps(gradwell.load(model))).predict(frame), estimator.predict(frame)
    )


@pytest.mark.parametrize("method", ["linear", "mlp"])
@pytest.mark.parametrize("target", [["kind"], ["flag"], ["amount", "--loss", "square"]])
def test_the_commands_model_predicts_from_a_raw_frame(method, target, line, command, tmp_path):
    X, y = line
    frame = pd.DataFrame({"x": np.where(X[:, 1] > 1, np.nan, X[:, 0]), "at": 1.7e12 + X[:, 3]})
    frame["side"] = np.where(X[:, 2] > 0, "north, far", "south")
    targets = {"kind": np.digitize(y, [0, 3]) * 5, "flag": y > 0, "amount": y}
    table, model = tmp_path / "table.csv", tmp_path / "model.safetensors"
    frame.assign(**{target[0]: targets[target[0]]}).to_csv(table, index=False)
    command("train", method, table, "--label", *target, "--out", model)

    estimator, wanted = gradwell.load(model), predicted(command, model, table, frame)
    assert_same(estimator.predict(frame), wanted)
    assert_same(estimator.predict(pl.read_csv(table)), wanted)
    estimator.save(tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == model.read_bytes()


def test_a_model_of_the_first_format_opens():
    network = gradwell.load(Path(__file__).parents[2] / "tests/fixtures/mlp-1.safetensors")
    assert list(network.predict(pd.DataFrame({"x": [1.5, 0], "y": [-2, 0.25]}))) == ["b", "a"]


def test_bad_files_are_refused(line, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        gradwell.load(tmp_path / "absent")
    (tmp_path / "text").write_text("this is no model")
    with pytest.raises(ValueError, match="not a safetensors"):
        gradwell.load(tmp_path / "text")
    with pytest.raises(ValueError, match="one target"):
        gradwell.Ridge().fit(line[0], line[0]).save(tmp_path / "several")
