"""Two small fitted forecasters. Tests share them, as each takes seconds to compile."""

import numpy as np
import pandas as pd
import pytest

import tcnjax

HORIZON, DAYS = 6, 120
ROLES = {"known": ["price", "event"], "past": "visits", "static": ["size", "kind"]}


def shops(count=6, days=DAYS, seed=0):
    """Daily revenue with a weekly pattern, which a price moves at once, and an event too."""
    rng, shape = np.random.default_rng(seed), (count, days + HORIZON)
    price, event = rng.normal(0, 1, shape), rng.choice(["none", "fair"], shape, p=[0.8, 0.2])
    week = 3 * np.sin(2 * np.pi * np.arange(shape[1]) / 7)
    y = 20.0 * np.arange(count)[:, None] - 30 + week - 2 * price + 4 * (event == "fair")
    frame = pd.DataFrame(
        {
            "unique_id": np.repeat([f"{n:03}" for n in range(count)], shape[1]),
            "ds": np.tile(pd.date_range("2024-01-01", periods=shape[1]), count),
            "y": rng.normal(y, 0.5).ravel(),
            "price": price.ravel(),
            "event": event.ravel(),
            "visits": rng.normal(size=shape).ravel(),
            "size": np.repeat(rng.random(count), shape[1]),
            "kind": np.repeat(np.resize(["mall", "street"], count), shape[1]),
        }
    )
    ahead = frame["ds"] > frame["ds"].iloc[days - 1]
    return frame[~ahead].reset_index(drop=True), frame[ahead].reset_index(drop=True)


@pytest.fixture(scope="session")
def history():
    return shops()[0]


@pytest.fixture(scope="session")
def actual():
    return shops()[1]


@pytest.fixture(scope="session")
def future(actual):
    return actual[["unique_id", "ds", "price", "event"]]


def quick(**choices):
    return tcnjax.Forecaster(HORIZON, **{"steps": 150, "paths": 200, "progress": False} | choices)


@pytest.fixture(scope="session")
def forecaster(history):
    return quick().fit(history, **ROLES)


@pytest.fixture(scope="session")
def forecast(forecaster, future):
    return forecaster.predict(future=future)


@pytest.fixture(scope="session")
def counter():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(-0.5, 1, (40, 1)), (40, 40)).astype(float)
    counts[0, 5], counts[1] = np.nan, 0
    return quick().fit(counts)
