"""Where a date falls in the day, the week, the month and the year."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

HOUR, DAY = 3600, 86_400


class _Cycle(NamedTuple):
    seconds: int
    harmonics: int
    phase: Callable[[Any], Any]


def _in_month(times: Any) -> Any:
    return (times.day - 1) / times.days_in_month


_CYCLES = {
    "day": _Cycle(DAY, 4, lambda times: (times.hour + times.minute / 60) / 24),
    "week": _Cycle(7 * DAY, 3, lambda times: times.day_of_week / 7),
    "month": _Cycle(30 * DAY, 2, _in_month),
    "year": _Cycle(365 * DAY, 3, lambda times: (times.month - 1 + _in_month(times)) / 12),
}


def step_seconds(frequency: str | None) -> float | None:
    """The mean length of a step; None without dates."""
    if frequency in (None, "none"):
        return None
    times = pd.date_range("2001-01-01", periods=61, freq=frequency, unit="us")
    return (times[-1] - times[0]).total_seconds() / 60


def cycles(frequency: str | None, length: float) -> tuple[str, ...]:
    """Those that series of this length go through often enough to learn from."""
    step = step_seconds(frequency) or np.inf
    return tuple(name for name, c in _CYCLES.items() if 3 * step < c.seconds <= length * step / 2.5)


def waves(times: pd.Index, cycles: tuple[str, ...]) -> list[np.ndarray]:
    """Sines and cosines of the local time's phase in each cycle."""
    return [
        wave(2 * np.pi * harmonic * np.asarray(cycle.phase(times))).astype(np.float32)
        for cycle in map(_CYCLES.__getitem__, cycles)
        for harmonic in range(1, cycle.harmonics + 1)
        for wave in (np.sin, np.cos)
    ]
