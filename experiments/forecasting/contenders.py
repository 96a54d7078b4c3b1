"""Trains one library's model on hourly series, draws 100 paths of 48 steps, and prints its times.

It is a script by itself, as the peers need an environment with an older pandas.
"""

import json
import sys
import time
from collections.abc import Callable
from importlib import metadata

import numpy as np
import pandas as pd

HORIZON, PATHS = 48, 100
_MINUTE = {"max_time": {"seconds": 60}, "enable_progress_bar": False, "logger": False}

type Job = tuple[Callable[[], object], Callable[[], np.ndarray]]
"""What trains, and what then draws `(series, paths, horizon)`."""


def gluonts(series: list[np.ndarray]) -> Job:
    from gluonts.torch.model.wavenet import WaveNetEstimator

    data = [{"start": pd.Period("2020-01-01", "h"), "target": each} for each in series]
    estimator = WaveNetEstimator("h", HORIZON, num_parallel_samples=PATHS, trainer_kwargs=_MINUTE)

    trained: list = []

    def draw() -> np.ndarray:
        return np.array([forecast.samples for forecast in trained[0].predict(data)])

    return lambda: trained.append(estimator.train(data)), draw


def darts(series: list[np.ndarray]) -> Job:
    from darts import TimeSeries
    from darts.dataprocessing.transformers import Scaler
    from darts.models import TCNModel
    from darts.utils.likelihood_models import QuantileRegression

    scaler = Scaler()
    data = scaler.fit_transform([TimeSeries.from_values(each.astype("f")) for each in series])
    shape = {"num_filters": 32, "weight_norm": True, "dropout": 0.0, "random_state": 0}
    model = TCNModel(
        192, HORIZON, likelihood=QuantileRegression(), pl_trainer_kwargs=_MINUTE, **shape
    )

    def draw() -> np.ndarray:
        drawn = scaler.inverse_transform(model.predict(HORIZON, data, num_samples=PATHS))
        return np.array([each.all_values()[:, 0].T for each in drawn])

    return lambda: model.fit(data), draw


def tcnjax(series: list[np.ndarray]) -> Job:
    from tcnjax import Forecaster

    forecaster = Forecaster(HORIZON, steps=300, progress=False)

    def draw() -> np.ndarray:
        return forecaster.sample(paths=PATHS)["y"].to_numpy().reshape(-1, PATHS, HORIZON)

    return lambda: forecaster.fit(series), draw


def main(name: str, given: str, out: str) -> None:
    contender = {"gluonts": gluonts, "darts": darts, "tcnjax": tcnjax}[name]
    train, draw = contender(list(np.load(given).values()))
    start = time.perf_counter()
    train()
    trained = time.perf_counter()
    paths = draw()
    times = {"training": trained - start, "drawing": time.perf_counter() - trained}
    np.save(out, paths)
    print(json.dumps({"library": f"{name} {metadata.version(name)}", **times}))


if __name__ == "__main__":
    main(*sys.argv[1:])
