"""Kills a run at random moments, resumes it each time, and compares it with an unbroken one.

Every other kill waits until a checkpoint is being written.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

import tcnjax

CONFIG = """
preset = "adding"
batch_size = 12
log_every = 5
validate_every = 10
average = 0.9
data = { length = 12, train_size = 500, validation_size = 30, test_size = 30 }
body = { channels = [8, 8], kernel_size = 3, dropout = 0.1, dropout_kind = "element" }
optimizer = { learning_rate = 1e-3, eps = 1e-4 }
schedule = { decay = "plateau", patience = 2, factor = 0.9 }
"""


def torment(
    folder: Path, kills: int, steps: int, within: int, seed: int, devices: list[int]
) -> dict[str, Any]:
    """Each kill comes at the first checkpoint after a random step below `within`.

    The unbroken run uses `devices[0]`, and the other takes `devices` in turn.
    """
    config, rng = folder / "run.toml", np.random.default_rng(seed)
    config.write_text(f"steps = {steps}" + CONFIG)
    unbroken, broken = folder / "unbroken", folder / "broken"
    _finish(_launch(config, unbroken, devices[0]))
    reached, cut_saves = [], 0
    for kill, step in enumerate(np.sort(rng.integers(within, size=kills)).tolist()):
        process = _launch(config, broken, devices[kill % len(devices)], "--checkpoint-seconds=0.3")
        _await_moment(process, broken, step, rng, during_save=kill % 2 == 0)
        process.kill()
        process.communicate()
        if process.returncode != -9:
            raise RuntimeError(f"the run ended with {process.returncode} before kill {kill + 1}")
        reached.append(max(_saves(broken)[0], default=0))
        cut_saves += bool(_saves(broken)[1])
    _finish(_launch(config, broken, devices[kills % len(devices)]))
    (rows, ours), (expected_rows, expected) = _numbers(broken), _numbers(unbroken)
    return {
        "resumed_from": reached,
        "saves_cut_short": cut_saves,
        "each_step_logged_once": rows == expected_rows,
        "largest_difference": float(np.abs(ours - expected).max()),
    }


def _launch(config: Path, out: Path, devices: int, *flags: str) -> subprocess.Popen:
    words = [sys.executable, "-m", "tcnjax", "train", str(config), "--out", str(out), "--quiet"]
    env = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)}
    return subprocess.Popen(
        [*words, *flags], env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )


def _finish(process: subprocess.Popen) -> None:
    _, errors = process.communicate()
    if process.returncode:
        raise RuntimeError(errors.decode())


def _await_moment(
    process: subprocess.Popen, out: Path, after: int, rng: np.random.Generator, during_save: bool
) -> None:
    newest = max([after, *_saves(out)[0]])
    while process.poll() is None:
        whole, partial = _saves(out)
        if max(whole, default=0) > newest and (partial or not during_save):
            break
        time.sleep(0.002)
    time.sleep(rng.uniform(0, 0.01 if during_save else 0.2))


def _saves(out: Path) -> tuple[list[int], list[str]]:
    names = [path.name for path in out.glob("checkpoints/*")]
    return [int(n) for n in names if n.isdigit()], [n for n in names if not n.isdigit()]


def _numbers(out: Path) -> tuple[list[int], np.ndarray]:
    """The logged steps, and all weights, metrics and scores but the timings."""
    runs = [tcnjax.load(out), tcnjax.load(out, "last"), tcnjax.load(out, "last", averaged=False)]
    result = {key: value for key, value in (runs[0].result or {}).items() if key != "baseline"}
    rows = [{k: v for k, v in r.items() if "second" not in k} for r in [*runs[0].metrics, result]]
    leaves = jax.tree.leaves([rows, *(run.trained_params for run in runs)])
    return [row["step"] for row in rows[:-1]], np.concatenate([np.ravel(x) for x in leaves])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.kills", description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--steps", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--devices", type=int, nargs="+", default=[2], help="taken in turn")
    args = parser.parse_args()
    within = args.steps // 2  # Near its end, the run could finish before its next checkpoint.
    with tempfile.TemporaryDirectory() as folder:
        report = torment(Path(folder), args.kills, args.steps, within, args.seed, args.devices)
    print(json.dumps(report))


if __name__ == "__main__":
    main()
