"""The scores of the forecasting literature. A missing actual value is NaN, and is left out."""

import warnings
from collections.abc import Sequence

import numpy as np


def wql(actual: np.ndarray, quantiles: np.ndarray, levels: Sequence[float]) -> float:
    """Twice the pinball loss over the sum of absolute values, averaged over the levels."""
    excess = actual[..., None] - quantiles
    loss = 2 * np.nansum(excess * (np.array(levels) - (excess < 0))) / len(levels)
    return float(loss / size) if (size := np.nansum(np.abs(actual))) else np.nan


def mase(actual: np.ndarray, median: np.ndarray, scales: np.ndarray) -> float:
    """Each row's mean absolute error over its scale, averaged over the rows that have one."""
    return float(_mean(_mean(np.abs(actual - median), axis=1) / scales))


def smape(actual: np.ndarray, median: np.ndarray) -> float:
    """In percent, from 0 to 200. A zero that is forecast as zero has no error."""
    size = np.abs(actual) + np.abs(median)
    return float(_mean(_mean(200 * np.abs(actual - median) / np.where(size, size, 1), axis=1)))


def coverage(actual: np.ndarray, low: np.ndarray, high: np.ndarray) -> float:
    return float(_mean(np.where(np.isnan(actual), np.nan, (low <= actual) & (actual <= high))))


def naive_error(history: np.ndarray, period: int, total: int = 1) -> float:
    """MASE's scale: seasonal naive's mean error on sums of `total` steps. NaN if it makes none."""
    period = period if len(history) > period else 1
    changes = history[period:] - history[:-period]
    if len(changes) < total:
        return np.nan
    return float(_mean(np.abs(np.convolve(changes, np.ones(total), "valid")))) or np.nan


def seasonal_naive(history: np.ndarray, period: int, horizon: int) -> np.ndarray:
    """The newest value of each step's phase, or the newest of all if that phase has none."""
    observed = np.flatnonzero(~np.isnan(history))
    newest = np.full(period, -1)
    np.maximum.at(newest, (observed - len(history)) % period, observed)
    return np.resize(history[np.where(newest < 0, observed[-1], newest)], horizon)


def _mean(values: np.ndarray, axis: int | None = None) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.nanmean(values, axis)
