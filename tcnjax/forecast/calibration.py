"""Widens paths around their median, until 80% intervals hold on held-back windows."""

import numpy as np

_WINDOWS_OF_DOUBT = 10
_LEAST_COUNT = 10
_SHARE = 0.82
"""A little over 80%, as the same windows chose the best step, and so flatter the model."""
_RANGE = (1.0, 2.5)
"""Never narrower: a calm stretch says little about the next one."""


def misses(paths: np.ndarray, actual: np.ndarray, counts: bool) -> np.ndarray:
    """By what factor each interval would just reach the actual value; NaN if none would help."""
    low, median, high = np.quantile(paths, (0.1, 0.5, 0.9), axis=1, method="weibull")
    reach = np.where(actual > median, high - median, median - low)
    usable = (reach > 0) & _stretches(median, counts)
    return np.divide(np.abs(actual - median), reach, np.full_like(reach, np.nan), where=usable)


def factors(misses: np.ndarray) -> tuple[float, ...]:
    """One for each step, from `(windows, horizon)` misses. With few windows they stay near 1."""
    steps = np.arange(1, misses.shape[1] + 1)
    octaves = np.log2(steps).astype(int)
    middles, logs = [], []
    for octave in np.unique(octaves):
        found = misses[:, octaves == octave]
        windows = (~np.isnan(found)).any(axis=1).sum()
        factor = np.clip(np.nanquantile(found, _SHARE), *_RANGE) if windows else 1.0
        middles.append(np.log(steps[octaves == octave]).mean())
        logs.append(np.log(factor) * windows / (windows + _WINDOWS_OF_DOUBT))
    return tuple(np.exp(np.interp(np.log(steps), middles, logs)).tolist())


def stretched(paths: np.ndarray, factors: tuple[float, ...], counts: bool) -> np.ndarray:
    """`(series, paths, horizon)`, each step spread by its factor."""
    median = np.median(paths, axis=1, keepdims=True)
    return np.where(
        _stretches(median, counts), median + np.array(factors) * (paths - median), paths
    )


def _stretches(median: np.ndarray, counts: bool) -> np.ndarray:
    """Small counts are left alone, as rounding them again would shift their mean."""
    return median >= (_LEAST_COUNT if counts else -np.inf)
