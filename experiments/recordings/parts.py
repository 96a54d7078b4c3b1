"""The parts of the study. Our jobs are whole commands, which start with nothing compiled."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from experiments.forecasting.speed import PEER_PYTHON
from experiments.recordings import generated

Row = dict[str, Any]

SETS = (
    *("JapaneseVowels", "ArrowHead", "BasicMotions", "Covid3Month_disc", "GunPoint"),
    *("ItalyPowerDemand", "PickupGestureWiimoteZ", "UnitTest"),
)


def archive() -> Iterator[Row]:
    """Trains on each set's training file, and scores its test file beside MiniRocket."""
    for name in ("BasicMotions", "UnitTest"):  # Fills numba's cache, for many channels and one.
        _peer(name)
    with ProcessPoolExecutor(2) as pool:  # Start-up leaves a core idle.
        yield from pool.map(_beside_minirocket, SETS)


def _beside_minirocket(name: str) -> Row:
    with tempfile.TemporaryDirectory() as scratch:
        _peer(name, scratch)
        theirs, their_seconds = _peer(name)
        scores, seconds = _classify(Path(scratch), seed=0)
        shape = np.load(Path(scratch, "train.npz"))["x"].shape
    return {
        "set": name,
        "examples, steps, channels": ", ".join(map(str, shape)),
        "majority": f"{scores['baseline']['accuracy']:.1%}",
        "`classify`": f"{scores['test']['accuracy']:.1%}",
        "time": f"{seconds:.0f} s",
        "MiniRocket": f"{float(theirs):.1%}",
        "its time": f"{their_seconds:.0f} s",
    }


def seeds() -> Iterator[Row]:
    """JapaneseVowels again, with other weights and other splits of its training file."""
    with tempfile.TemporaryDirectory() as scratch:
        _peer(SETS[0], scratch)
        found = {seed: _classify(Path(scratch), seed)[0]["test"] for seed in range(1, 5)}
    cells = {str(seed): f"{scores['accuracy']:.1%}" for seed, scores in found.items()}
    yield {"`--seed` and `--data-seed`": SETS[0], **cells}


def made_up() -> Iterator[Row]:
    """A rare class with a distant cause, and a label that only tells groups apart."""
    for width in (1, 10):
        result, seconds = _train("segment", generated.delayed(0, width))
        alarm = result["report"]["classes"][0]
        name = f"alarms of {width} step{'s' * (width > 1)}"
        yield _row(name, "F1 of the alarms", alarm["f1"], seconds)
    arrays = generated.fingerprints(0)
    for name, flags in (("split by group", ()), ("with `--group none`", ("--group", "none"))):
        result, seconds = _train("classify", arrays, *flags)
        yield _row(f"a label a group, {name}", "accuracy", result["test"]["accuracy"], seconds)


def _row(name: str, metric: str, score: float, seconds: float) -> Row:
    return {"generated": name, "metric": metric, "test": f"{score:.3f}", "time": f"{seconds:.0f} s"}


def _classify(folder: Path, seed: int) -> tuple[dict, float]:
    run, flags = f"run-{seed}", ("--seed", seed, "--data-seed", seed, "--quiet")
    _, training = _ours(folder, "train", "classify", "--data", "train.npz", "--out", run, *flags)
    printed, scoring = _ours(folder, "evaluate", run, "--data", "test.npz")
    return json.loads(printed), training + scoring


def _train(preset: str, arrays: Any, *flags: str) -> tuple[dict, float]:
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(Path(scratch, "a.npz"), **arrays)
        words = ("train", preset, "--data", "a.npz", "--out", "run", "--quiet", *flags)
        _, seconds = _ours(Path(scratch), *words)
        return json.loads(Path(scratch, "run", "result.json").read_text()), seconds


def _ours(folder: Path, *words: object) -> tuple[str, float]:
    settings = os.environ | {"XDG_CACHE_HOME": str(folder)}
    return _timed([sys.executable, "-m", "tcnjax", *words], cwd=folder, env=settings)


def _peer(*words: str) -> tuple[str, float]:
    python = os.environ.get(PEER_PYTHON, sys.executable)
    return _timed([python, Path(__file__).with_name("minirocket.py"), *words])


def _timed(program: list, **options: Any) -> tuple[str, float]:
    """Processor time over all cores, which other load on the machine changes far less."""
    before = os.times()
    printed = subprocess.check_output(list(map(str, program)), text=True, **options)
    after = os.times()
    return printed, sum(after[2:4]) - sum(before[2:4])
