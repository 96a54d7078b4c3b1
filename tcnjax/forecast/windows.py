"""Windows of series as the model reads them, cut by index when they are needed."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import numpy as np

from tcnjax.arrays import PyTree
from tcnjax.batch import Batch
from tcnjax.data.examples import Examples
from tcnjax.forecast.covariates import SERIES, Inputs
from tcnjax.forecast.settings import Settings, evenly
from tcnjax.series.panel import Panel

_VALIDATED_STEPS = 2**15
_SHARE_WITH_GAPS = 0.1
_SHARE_WITHOUT_ID = 0.3
_SHARE_WITHOUT_STATIC = 0.05
_GLITCH, _USUAL_RANK = 20, 5
"""So many times the fifth largest change, which three spikes would be among."""


class Scaled(NamedTuple):
    """`(series, time)` values, and the way back to their own units, kept in float64."""

    values: np.ndarray
    center: np.ndarray
    unit: np.ndarray


class Reader:
    """A panel, read with a model's settings."""

    def __init__(self, panel: Panel, settings: Settings) -> None:
        self.panel, self.settings = panel, settings
        self.inputs = Inputs(panel, settings.vocabulary, settings.horizon, settings.seasons)
        self.field = settings.network().body.receptive_field or 1

    def history(self, series: np.ndarray, ends: np.ndarray, length: int) -> np.ndarray:
        """The `length` steps before `ends`. If all are missing, the last known value leads."""
        panel = self.panel
        values = panel.take(panel.target, series, ends[:, None] + np.arange(-length, 0))
        values = _without_glitches(values.astype(float))
        for row in np.flatnonzero(np.isnan(values).all(axis=1) & (ends > 0)):
            earlier = panel.target[panel.bounds[series[row]] :][: ends[row]]
            values[row, 0] = earlier[~np.isnan(earlier)][-1]
        return values.clip(0) if self.settings.counts else values  # A return is no demand.

    def scaled(self, values: np.ndarray) -> Scaled:
        """The model follows level and scale by itself. This only keeps it within float32."""
        center, unit = np.zeros((len(values), 1)), np.ones((len(values), 1))
        if not self.settings.counts:
            newest = np.argmax(~np.isnan(values[:, ::-1]), axis=1)
            center = np.nan_to_num(values[np.arange(len(values)), -1 - newest, None])
            distance = np.nansum(np.abs(np.diff(values)), axis=1, keepdims=True)
            distance = np.maximum(
                distance, np.nanmax(np.abs(values - center), 1, keepdims=True, initial=0)
            )
            unit = distance / np.maximum((~np.isnan(values)).sum(axis=1, keepdims=True) - 1, 1)
            unit = np.where(unit > 0, unit, np.where(center != 0, np.abs(center) / 10, 1e-6))
        return Scaled(((values - center) / unit).astype(np.float32), center, unit)

    def conditioning(self, series: np.ndarray, ends: np.ndarray, length: int) -> PyTree:
        """Of the `length` steps before `ends`; None if the model has no covariates."""
        numbers, codes = self.inputs.take(series, ends - length, length)
        return (numbers, codes) if numbers.size else None


def _without_glitches(values: np.ndarray) -> np.ndarray:
    """A lone value far beyond any other change, such as a 9999, is read as missing."""
    changes = np.nan_to_num(np.diff(values))
    if changes.shape[1] <= _USUAL_RANK:
        return values
    usual = np.partition(np.abs(changes), -_USUAL_RANK, axis=1)[:, -_USUAL_RANK, None]
    there, back = changes[:, :-1], changes[:, 1:]
    spikes = np.where(there * back < 0, np.minimum(np.abs(there), np.abs(back)), 0)
    values[:, 1:-1][(spikes > _GLITCH * usual) & (usual > 0)] = np.nan
    return values


@dataclasses.dataclass(frozen=True, eq=False)
class Windows(Examples):
    """Windows that score the steps from `begins` up to `ends` of each series.

    Training windows lie at random. Evaluation scores an even sample of the steps, once each.
    """

    reader: Reader
    begins: np.ndarray
    ends: np.ndarray
    sampled: bool = False

    def __len__(self) -> int:
        return len(self._windows[0])

    def take(self, indices: np.ndarray, rows: slice, rng: np.random.Generator | None) -> Batch:
        reader, scored = self.reader, self._scored
        series, ends = (array[indices] for array in self._windows)
        if rng is not None:
            # Some fall on the newest steps, which would otherwise be seen least.
            ends = ends + rng.integers(-scored // 2, scored // 2, len(ends))
            ends = np.clip(ends, np.minimum(scored, self.ends[series]), self.ends[series])
        length = min(reader.settings.context + scored, self._longest + 1)
        values = reader.history(series, ends, max(length, scored + 1))
        conditioning = reader.conditioning(
            series, ends, min(scored + reader.field, values.shape[1])
        )
        if rng is not None:
            self._hide_some(values, conditioning, rng)
        observed = ~np.isnan(values)
        weights = (observed & (observed.cumsum(axis=1) > 1))[:, -scored:]
        weights &= ends[:, None] + np.arange(-scored, 0) >= self.begins[series, None]
        inputs = reader.scaled(values).values[..., None]
        batch = Batch(
            inputs, inputs[:, -scored:], weights.astype(np.float32), conditioning=conditioning
        )
        return jax.tree.map(lambda array: array[rows], batch)

    def _hide_some(
        self, values: np.ndarray, conditioning: PyTree, rng: np.random.Generator
    ) -> None:
        """Prepares the model for gaps and for new series, even if its own data has neither."""
        count, length = values.shape
        start = length - rng.integers(1, self._scored + 1, (count, 1))
        size = rng.geometric(0.2, (count, 1)) * (rng.random((count, 1)) < _SHARE_WITH_GAPS)
        values[(np.arange(length) >= start) & (np.arange(length) < start + size)] = np.nan
        categories = list(self.reader.settings.vocabulary.levels)
        for place, name in enumerate(categories, -len(categories)):
            if name == SERIES or name in self.reader.panel.static:
                share = _SHARE_WITHOUT_ID if name == SERIES else _SHARE_WITHOUT_STATIC
                conditioning[0][rng.random(count) < share, :, place] = 0

    @functools.cached_property
    def _longest(self) -> int:
        return int(self.ends.max())

    @functools.cached_property
    def _scored(self) -> int:
        return min(self.reader.settings.scored, int((self.ends - self.begins).max()))

    @functools.cached_property
    def _windows(self) -> tuple[np.ndarray, np.ndarray]:
        """The series and the end of each."""
        each = np.maximum(-(-(self.ends - np.maximum(self.begins, 1)) // self._scored), 0)
        most = _VALIDATED_STEPS // max(self._scored, 32) if self.sampled else int(each.sum())
        series, number = spread(each, most)
        return series, self.ends[series] - self._scored * number


def spread(each: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """An even sample of `each` series' windows: their series, and their number within it."""
    series = np.repeat(np.arange(len(each)), each)
    chosen = evenly(len(series), most)
    return series[chosen], each.cumsum()[series[chosen]] - 1 - chosen
