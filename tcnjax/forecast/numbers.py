"""A numeric covariate as the model reads it: its level, and how it differs from earlier ones.

The smoothers forecast from earlier values, so it is the change in a covariate that they miss.
"""

import dataclasses

import numpy as np

_MEMORY = 56
_LIMIT = 5.0


@dataclasses.dataclass(frozen=True)
class Number:
    """What training saw of a covariate. One that was always positive is read as its logarithm.

    Attributes:
        spreads: Of the level and of each contrast. Zero for one that did not vary.
        flagged: Whether it was ever missing, so that the model has learned what that means.
    """

    least: float
    center: float
    spreads: tuple[float, ...]
    flagged: bool

    @classmethod
    def of(cls, x: np.ndarray, inside: np.ndarray, seasons: tuple[int, ...] | None) -> "Number":
        """From `(series, time)`, NaN where it is missing. A static one has no `seasons`."""
        known = ~np.isnan(x)
        least = float(x[known].min()) if known.any() else 0.0
        x = _level(x, least)
        center = float(x[known].mean()) if known.any() else 0.0
        parts = [part[~np.isnan(part)] for part in _contrasts(x - center, seasons)]
        spreads = [float(np.sqrt((part**2).sum() / max(len(part), 1))) for part in parts]
        tiny = 1e-6 * max(abs(center), spreads[0])  # What rounding leaves of a constant.
        return cls(
            least, center, tuple(s * (s > tiny) for s in spreads), bool((inside & ~known).any())
        )

    def features(self, x: np.ndarray, seasons: tuple[int, ...] | None) -> list[np.ndarray]:
        parts = _contrasts(_level(x, self.least) - self.center, seasons)
        scaled = [part / spread for part, spread in zip(parts, self.spreads, strict=True) if spread]
        features = [np.nan_to_num(part).clip(-_LIMIT, _LIMIT) for part in scaled]
        return [*features, np.isnan(x)] if self.flagged else features


def reach(seasons: tuple[int, ...]) -> int:
    """How many steps back a feature looks."""
    return max(_MEMORY, max(seasons, default=0) + 1)


def _level(x: np.ndarray, least: float) -> np.ndarray:
    x = x.astype(float)
    return np.log(np.maximum(x, least / 4)) if least > 0 else x


def _contrasts(x: np.ndarray, seasons: tuple[int, ...] | None) -> list[np.ndarray]:
    if seasons is None:
        return [x]
    recent = _recent_sum(np.nan_to_num(x)) / np.maximum(_recent_sum(~np.isnan(x)), 1)
    seasonal = [_change(x, season) for season in seasons]
    return [x, x - recent, *seasonal, *(_change(each, 1) for each in (x, *seasonal))]


def _change(x: np.ndarray, lag: int) -> np.ndarray:
    change = np.full_like(x, np.nan)
    change[:, lag:] = x[:, lag:] - x[:, :-lag]
    return change


def _recent_sum(x: np.ndarray) -> np.ndarray:
    sums = x.cumsum(axis=1, dtype=float)
    sums[:, _MEMORY:] -= sums[:, :-_MEMORY].copy()
    return sums
