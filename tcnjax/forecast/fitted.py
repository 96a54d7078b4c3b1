"""A trained network with its settings: all that turns series into calibrated paths."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from tcnjax.arrays import PyTree
from tcnjax.forecast import calibration, sampling
from tcnjax.forecast.request import Request
from tcnjax.forecast.settings import Settings
from tcnjax.forecast.training import train
from tcnjax.forecast.windows import Reader, spread
from tcnjax.progress import progress_bar
from tcnjax.series import Panel

_CALIBRATED_STEPS = 20_000


@dataclasses.dataclass(frozen=True, eq=False)
class Fitted:
    """Its methods forecast `series[i]` from step `ends[i]` on, and read no target from there."""

    settings: Settings
    seed: int
    variables: PyTree
    stretch: tuple[float, ...]

    @classmethod
    def of(
        cls, panel: Panel, ends: np.ndarray, settings: Settings, seed: int, progress: bool
    ) -> "Fitted":
        reader, horizon = Reader(panel, settings), settings.horizon
        variables = train(reader, ends, seed, progress)
        middle = settings.training_ends(ends)
        most = int(np.clip(_CALIBRATED_STEPS // horizon, 20, 1000))
        series, number = spread(-(-(ends - middle) // horizon), most)
        origins = middle[series] + horizon * number
        steps = origins[:, None] + np.arange(horizon)
        actual = panel.take(panel.target, series, np.where(steps < ends[series, None], steps, -1))
        drawn = sampling.draw(reader, variables, seed, series, origins, 1)
        misses = [calibration.misses(x, actual[rows], settings.counts) for rows, _, x in drawn]
        return cls(settings, seed, variables, calibration.factors(np.concatenate(misses)))

    def paths(
        self, panel: Panel, series: np.ndarray, ends: np.ndarray, count: int, progress: bool
    ) -> Iterator[np.ndarray]:
        """`(some series, count, horizon)` at a time."""
        settings, blocks = self.settings, -(-count // sampling.BLOCK)
        reader = Reader(panel, settings)
        reader.warn_of_spikes(series, ends)
        drawn = sampling.draw(reader, self.variables, self.seed, series, ends, blocks)
        with progress_bar(progress, total=len(series), unit="forecast", delay=5) as bar:
            for rows, history, paths in drawn:
                if settings.counts and (fractional := (history % 1 > 0).any(axis=1)).any():
                    name = panel.names[series[rows][fractional][0]]
                    raise ValueError(
                        f"the model forecasts counts, but {name!r} has values that are not whole: "
                        "fit again on this data"
                    )
                paths = calibration.stretched(paths, self.stretch, settings.counts)[:, :count]
                if settings.nonnegative:
                    paths = np.where((history < 0).any(1)[:, None, None], paths, paths.clip(0))
                if settings.whole:
                    paths = np.where((history % 1 > 0).any(1)[:, None, None], paths, paths.round())
                bar.update(len(paths))
                yield paths

    def summary(
        self, panel: Panel, series: np.ndarray, ends: np.ndarray, request: Request, progress: bool
    ) -> np.ndarray:
        """The mean and then each quantile, as `(series, steps or sums, 1 + levels)`."""
        request.require_room(len(series))
        # Either way a level is the share of new draws that fall at or below it.
        method: Any = "inverted_cdf" if self.settings.whole else "weibull"
        parts = []
        for paths in self.paths(panel, series, ends, self.settings.paths, progress):
            sums = request.sums(paths)
            quantiles = np.quantile(sums, request.levels, axis=1, method=method)
            parts.append(np.stack([sums.mean(axis=1), *quantiles], axis=-1))
        return np.concatenate(parts)
