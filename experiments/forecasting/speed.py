"""How long the forecaster takes. Every job runs alone, in a new process with nothing compiled."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from experiments.forecasting import sets
from experiments.forecasting.quality import Row
from tcnjax.forecast import metrics
from tcnjax.forecast.request import DECILES

PEER_PYTHON = "TCNJAX_PEER_PYTHON"


def commands(folder: Path) -> list[Row]:
    """`tcnjax forecast` from file to chart."""
    rows = [_forecast("1 of 144", folder / "air_passengers" / "airline-passengers.csv", 12)]
    for count in (3000, 30_000):
        with tempfile.TemporaryDirectory() as scratch:
            _write_daily(file := Path(scratch) / "daily.parquet", count, 2000)
            rows.append(_forecast(f"{count:,} of 2,000", file, 28))
    return rows


def peers(folder: Path) -> list[Row]:
    """Beside GluonTS and Darts on M4 hourly, whose test window this scores."""
    series, rows = sets.m4_hourly(folder), []
    history, actual = [each[:-48] for each in series], np.array([each[-48:] for each in series])
    scales = np.array([metrics.naive_error(each, 24) for each in history])
    with tempfile.TemporaryDirectory() as scratch:
        given, drawn = Path(scratch) / "history.npz", Path(scratch) / "paths.npy"
        np.savez(given, *history)
        for name in ("gluonts", "darts", "tcnjax"):
            python = (
                sys.executable if name == "tcnjax" else os.environ.get(PEER_PYTHON, sys.executable)
            )
            program = [
                python,
                str(Path(__file__).with_name("contenders.py")),
                name,
                str(given),
                str(drawn),
            ]
            done = subprocess.run(program, cwd=scratch, check=True, stdout=subprocess.PIPE)
            fan = np.moveaxis(np.quantile(np.load(drawn), DECILES, axis=1), 0, -1)
            scores = {
                "WQL": metrics.wql(actual, fan, DECILES),
                "MASE": metrics.mase(actual, fan[..., 4], scales),
            }
            rows.append(json.loads(done.stdout.splitlines()[-1]) | scores)
    return rows


def _forecast(name: str, file: Path, horizon: int) -> Row:
    with tempfile.TemporaryDirectory() as scratch:
        words = ["forecast", str(file.resolve()), "--horizon", str(horizon), "--quiet"]
        settings, start = os.environ | {"XDG_CACHE_HOME": scratch}, time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "tcnjax", *words], cwd=scratch, env=settings
        )
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, words)
    seconds = time.perf_counter() - start
    return {"series": name, "horizon": horizon, "seconds": seconds, "GB": usage.ru_maxrss * 1024e-9}


def _write_daily(file: Path, count: int, steps: int) -> None:
    """Random walks with a weekly pattern, as a long table with text ids, a part at a time."""
    rng, part = np.random.default_rng(0), 500
    dates = np.tile(pd.date_range("2019-01-01", periods=steps), part)
    schema = pa.schema({"unique_id": pa.string(), "ds": pa.timestamp("us"), "y": pa.float64()})
    with pq.ParquetWriter(file, schema) as writer:
        for first in range(0, count, part):
            weeks = rng.normal(0, 5, (part, 7))[:, np.arange(steps) % 7]
            y = 200 + rng.normal(size=weeks.shape).cumsum(axis=1) + rng.normal(weeks, 2)
            ids = pa.array([f"item {first + n}" for n in range(part)]).take(
                np.arange(part).repeat(steps)
            )
            writer.write_table(pa.table([ids, dates, y.ravel()], schema=schema))
