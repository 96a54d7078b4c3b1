"""A stream's state can be saved, branched, and reset row by row."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tcnjax
from tcnjax.streaming import load_state, save_state, take_rows
from tests.support import assert_close, compiled, normal, randomized

X = normal(3, 12, 2)
TCN = tcnjax.TCN((4, 4))
MODEL = tcnjax.Autoregressive(TCN, tcnjax.heads.SquaredError(2))


@pytest.mark.parametrize(
    "body", [TCN, tcnjax.LSTM(4), tcnjax.Transformer(8, 1, window=5)], ids=["tcn", "lstm", "attn"]
)
def test_rows_branch_and_one_resets_while_the_others_go_on(body):
    model = MODEL.clone(body=body)
    variables, rows = randomized(model, X), [2, 0, 2]
    step, whole = compiled(model, variables, method="stream"), compiled(model, variables)
    flags = np.zeros((3, 3, 4), bool)
    flags[1, 2, 0] = True
    state = compiled(model, variables, method="empty_state")(X[:, :4])
    state = take_rows(step(X[:, :4], state, reset=flags[0])[1], rows)
    middle, state = step(X[:, 4:8], state, reset=flags[1])
    end, _ = step(X[:, 8:], state, reset=flags[2])
    found = np.concatenate([middle.mean, end.mean], axis=1)
    assert_close(found[:2], whole(np.concatenate([X[rows, :4], X[:, 4:]], axis=1)).mean[:2, 4:])
    assert_close(found[2], whole(np.roll(X, -4, axis=1)).mean[2, :8])
    with pytest.raises(ValueError, match="has 3 rows"):
        take_rows(state, [3])


def test_a_branch_outlives_the_state_that_its_stream_uses_up():
    variables = randomized(TCN, X)
    stream = tcnjax.Stream(TCN, variables)
    stream(X[:, :6])
    twin = stream.branch()
    stream(-X[:, 6:])
    assert_close(twin(X[:, 6:]), compiled(TCN, variables)(X)[:, 6:])


def test_another_process_goes_on_from_a_saved_state(tmp_path):
    variables = randomized(MODEL, X)
    _, state = compiled(MODEL, variables, method="stream")(X[:, :7])
    save_state(state, tmp_path / "state")
    program = """
import sys, numpy as np
from tests.test_streaming import MODEL, X, compiled, load_state, randomized
variables = randomized(MODEL, X)
like = compiled(MODEL, variables, method="empty_state")(X[:, :1])
y, _ = compiled(MODEL, variables, method="stream")(X[:, 7:], load_state(sys.argv[1], like))
np.save(sys.argv[2], y.mean)
"""
    line = [sys.executable, "-c", program, tmp_path / "state", tmp_path / "y.npy"]
    subprocess.run(line, cwd=Path(__file__).parents[1], check=True)
    assert_close(np.load(tmp_path / "y.npy"), compiled(MODEL, variables)(X).mean[:, 7:])

    with pytest.raises(FileExistsError):
        save_state(state, tmp_path / "state")
    with pytest.raises(ValueError, match="same model and number of rows"):
        load_state(tmp_path / "state", take_rows(state, [0]))
    (tmp_path / "cut").write_bytes((tmp_path / "state").read_bytes()[:50])
    with pytest.raises(ValueError, match="damaged"):
        load_state(tmp_path / "cut", state)
