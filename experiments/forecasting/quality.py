"""How good the forecasts are. Each function takes the folder of the public sets."""

import dataclasses
import time
from pathlib import Path
from typing import Any

import jax

import tcnjax
from experiments.forecasting import sets

SEEDS = (0, 1, 2)
UPLIFT = 2.5

Row = dict[str, Any]


def accuracy(folder: Path) -> list[Row]:
    """On the test window: the last horizon of each series."""
    return [_backtest(folder, name, seed, test=True) for name in sets.HEADLINE for seed in SEEDS]


def backtests(folder: Path) -> list[Row]:
    """On the windows before the test window, with and without any covariates."""
    return [
        _backtest(folder, name, known=known)
        for name, chosen in sets.SETS.items()
        for known in dict.fromkeys([(), chosen.known])
    ]


def promotion(_: Path) -> list[Row]:
    """What a promotion in the third week ahead does to that week's mean, over all products."""
    history = sets.promotions(3000, UPLIFT)
    forecaster = tcnjax.Forecaster(8, progress=False).fit(history, known="promotion")
    future = forecaster.template()
    third = future["ds"] == future["ds"].iloc[2]
    usual, promoted = (
        forecaster.predict(future=future.assign(promotion=third & on))["mean"][third].mean()
        for on in (False, True)
    )
    return [{"planted": UPLIFT, "found": promoted / usual}]


def _backtest(
    folder: Path, name: str, seed: int = 0, known: tuple[str, ...] = (), test: bool = False
) -> Row:
    jax.clear_caches()  # So that every time includes compiling.
    chosen, start = sets.SETS[name], time.perf_counter()
    forecaster = tcnjax.Forecaster(chosen.horizon, seed, progress=False)
    panel = forecaster.read(chosen.read(folder), known=known, **chosen.reading)
    if not test:
        panel = dataclasses.replace(panel, lengths=(panel.lengths - chosen.horizon).clip(1))
    windows = 1 if test else chosen.windows
    scores = forecaster.backtest(
        panel, windows=windows, period=chosen.period, own_ends=chosen.own_ends
    ).scores
    ours, naive = scores.drop(columns="model").to_dict("records")
    del naive["coverage"]
    seconds = time.perf_counter() - start
    what = {"set": name, "seed": seed, "known": known, "windows": windows, "seconds": seconds}
    return what | {"ours": ours, "naive": naive}
