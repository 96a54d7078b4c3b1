"""Generated files and runs, each made once. No preset or default was tuned on their shapes."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from experiments.growth.cases import run_command

type Maker = Callable[[int, Path], Path]

DAYS = 400


def _made_once(suffix: str) -> Callable[[Callable[[int, Path], object]], Maker]:
    """From a function that writes a path to one that takes a folder and returns the path."""

    def decorate(write: Callable[[int, Path], object]) -> Maker:
        @functools.wraps(write)
        def make(size: int, folder: Path) -> Path:
            if not (path := folder / f"{write.__name__}-{size}{suffix}").exists():
                write(size, path)
            return path

        return make

    return decorate


def normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def daily(series: int) -> Any:
    """A long table of random walks with a weekly pattern."""
    import pandas as pd

    y = 200 + normal(series, DAYS).cumsum(axis=1) + 5 * normal(series, 7)[:, np.arange(DAYS) % 7]
    ids = np.repeat([f"item {n}" for n in range(series)], DAYS)
    dates = np.tile(pd.date_range("2024-01-01", periods=DAYS), series)
    return pd.DataFrame({"unique_id": ids, "ds": dates, "y": y.ravel().astype(float).round(2)})


@_made_once(".csv")
def sales(series: int, file: Path) -> None:
    daily(series).to_csv(file, index=False)


@_made_once(".xlsx")
def workbook(series: int, file: Path) -> None:
    import tcnjax

    tcnjax.series.write_table(daily(series), file)


@_made_once(".txt")
def text(characters: int, file: Path) -> None:
    letters = np.frombuffer(b"\n       etaoinshrdlucmfwypvbgkqjxz.,", "u1")
    file.write_bytes(np.random.default_rng(0).choice(letters, characters).tobytes())


@_made_once("")
def sound(seconds: int, folder: Path) -> None:
    """Stereo files of five seconds, at a rate that has to be converted."""
    import soundfile

    folder.mkdir()
    rng = np.random.default_rng(0)
    for n in range(seconds // 5):
        soundfile.write(folder / f"{n}.wav", rng.normal(0, 0.1, (5 * 22_050, 2)), 22_050)


@_made_once("")
def sensors(rows: int, folder: Path) -> None:
    """Ten CSV files of five channels, with a label a step."""
    import pandas as pd

    folder.mkdir()
    for n, x in enumerate(normal(10, rows // 10, 5)):
        steps = np.arange(len(x))
        label = np.array(["rest", "walk", "run"])[steps // 70 % 3]
        frame = pd.DataFrame(x.round(3), columns=list("abcde")).assign(time=steps, label=label)
        frame.to_csv(folder / f"{n}.csv", index=False)


@_made_once(".npz")
def gestures(examples: int, file: Path) -> None:
    x = normal(examples, 90, 5)
    np.savez(file, x=x, y=(x[:, 0, 0] > 0).astype(int))


def run(preset: str, data: Path | None, folder: Path, *flags: object) -> Path:
    """A preset after ten steps."""
    if not (out := folder / "-".join(map(str, ("run", preset, *flags)))).exists():
        given = ("--data", data) if data else ()
        run_command("train", preset, *given, "--steps", 10, "--out", out, *flags)
    return out


def segmenter(folder: Path) -> Path:
    return run("segment", sensors(5000, folder), folder)


@_made_once(".zip")
def forecaster(series: int, file: Path) -> None:
    table = sales(series, file.parent)
    run_command("forecast", table, "--horizon", 14, "--steps", 10, "--save", file)
