"""The periods that series repeat at: from the calendar where there is one, and from the values."""

import numpy as np

from tcnjax.forecast.calendar import DAY, HOUR, step_seconds

MAX_SEASON = 2016
_MULTIPLES = 8


def choose(frequency: str, recent: np.ndarray, length: int) -> tuple[int, ...]:
    """The calendar's, if series of this length show them, and any others that the values have."""
    usual = [season for season in of_calendar(frequency) if length >= 1.5 * season]
    new = [season for season in of_values(recent) if all(season % s and s % season for s in usual)]
    return tuple((usual + new)[:3])


def of_calendar(frequency: str) -> list[int]:
    """The two shortest of an hour, a day, a week and a year that are worth a profile."""
    if (seconds := step_seconds(frequency)) is None:
        return []
    if seconds < DAY:
        spans = [HOUR] * (seconds < 300) + [DAY, 7 * DAY]
    else:
        spans = [7 * DAY] if seconds < 2 * DAY else [int(365.25 * DAY)]
    periods = [span / seconds for span in spans]
    return [round(p) for p in periods if 1.5 < p <= MAX_SEASON and abs(p / round(p) - 1) < 0.01][:2]


def of_values(recent: np.ndarray) -> list[int]:
    """Up to two periods, the second a multiple of the first, of `(series, time)` with NaN."""
    changes, pairs = _autocorrelation(np.diff(recent), recent)
    lags, wave = np.arange(2, min(len(changes), MAX_SEASON + 1)), _wave(recent)
    if not len(lags):
        return []
    strength, between = _comb(changes, lags, 1), _comb(changes, lags, 0.5)
    noise = (_comb(pairs, lags, 1) * np.minimum(len(changes) // lags, _MULTIPLES)) ** -0.5
    clear = (strength > 0.08) & (strength > 5.5 * noise) & (strength > 1.5 * between + noise)
    if not clear.any():
        return [wave] if wave else []
    # A period's multiples are as strong as it is, so the strongest lag may be any of them.
    best = np.argmax(np.where(clear, strength - 2 * noise, -np.inf))
    alike = strength > 0.6 * strength[best] - 2 * noise[best]
    first = int(lags[alike & ((clear & (lags[best] % lags == 0)) | (lags == wave))][0])
    longer = _longer(first, changes, pairs)
    return longer if longer == [2 * first] else [first, *longer]


def _comb(by_lag: np.ndarray, lags: np.ndarray, first: float) -> np.ndarray:
    """The mean at `first`, `first + 1`, ... times each lag. It peaks more sharply than one does."""
    return np.array([by_lag[int(first * lag) :: lag][:_MULTIPLES].mean() for lag in lags])


def _longer(first: int, changes: np.ndarray, pairs: np.ndarray) -> list[int]:
    """The shortest multiple that stands well above its neighbours, as a week does among days."""
    multiples = changes[first::first][:32]
    rise = multiples[1:-1] - (multiples[:-2] + multiples[2:]) / 2
    evidence = rise * np.sqrt(pairs[2 * first :: first][: len(rise)])
    stands_out = (rise > max(0.02, 0.7 * rise.max(initial=0))) & (evidence > 5)
    return [first * (2 + int(i)) for i in np.flatnonzero(stands_out)[:1]]


def _wave(recent: np.ndarray) -> int | None:
    """A slow wave hides in the changes behind the noise, but shows in the values."""
    time = np.where(np.isnan(recent), np.nan, np.arange(recent.shape[1])[None])
    time, values = (np.nan_to_num(x - _mean(x)) for x in (time, recent))
    slope = (time * values).sum(1, keepdims=True) / np.maximum((time**2).sum(1, keepdims=True), 1)
    levels, _ = _autocorrelation(np.where(np.isnan(recent), np.nan, values - slope * time), recent)
    lags = np.arange(4, min(len(levels) // 2, MAX_SEASON + 1))
    swings = np.minimum(_comb(levels, lags, 1), -_comb(levels, lags, 0.5))
    if not len(lags) or swings.max() < 0.25:
        return None
    shortest = lags[swings > 0.7 * swings.max()][0]
    return int(lags[np.argmax(swings[lags < 1.5 * shortest])])


def _autocorrelation(x: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pooled over series, over most of their usual length, with the number of pairs at each lag."""
    size = _mean(np.abs(x := x - _mean(x)))
    known = ~np.isnan(x) & (size > 1e-6 * _mean(np.abs(values)))  # More than their rounding.
    x = np.where(known, np.clip(x / np.where(size > 0, size, 1), -5, 5), 0)
    lengths = known.sum(axis=1)
    longest = int(0.6 * np.median(lengths[lengths > 0])) if lengths.any() else 0

    def products(x: np.ndarray) -> np.ndarray:
        power = np.abs(np.fft.rfft(x, 2 * x.shape[1] + 2)) ** 2
        return np.fft.irfft(power.sum(axis=0))[:longest]

    pairs = np.maximum(products(known.astype(float)), 1)
    covariance = products(x) / pairs
    return covariance / covariance[:1], pairs


def _mean(x: np.ndarray) -> np.ndarray:
    return np.nansum(x, axis=1, keepdims=True) / np.maximum((~np.isnan(x)).sum(1, keepdims=True), 1)
