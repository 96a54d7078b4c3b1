"""Regular grids of time, in closed form, so that a far-off date costs nothing to place."""

import calendar
import dataclasses
import re
from typing import Self

import numpy as np
import pandas as pd

from tcnjax.series.dates import MONTHS

DAY = 86_400_000_000  # Times are counted in microseconds.
MONTHLY = ("ME", "MS", "BME", "BMS")
SEMIMONTHLY = ("SMS", "SME")
_LONGEST_UNIT = 64 * DAY
_MONTHS = tuple(map(str.upper, MONTHS))
_TICKS = {"h": DAY // 24, "min": 60_000_000, "s": 1_000_000, "ms": 1000, "us": 1}
# Aliases of pandas before 2.2, and the words of Monash files.
_OTHER_NAMES = {
    **{"H": "h", "T": "min", "S": "s", "L": "ms", "U": "us", "d": "D", "w": "W", "b": "B"},
    **{"M": "ME", "Q": "QE", "Y": "YE", "A": "YE", "AS": "YS", "SM": "SME", "BM": "BME"},
    **{"BQ": "BQE", "BY": "BYE", "BA": "BYE", "BAS": "BYS", "_seconds": "s", "_minutes": "min"},
    **{"minutely": "min", "half_hourly": "30min", "hourly": "h", "daily": "D", "weekly": "W"},
    **{"monthly": "MS", "quarterly": "QS", "yearly": "YS"},
}


@dataclasses.dataclass(frozen=True)
class Grid:
    """A step is `size` units. A time's phase is where in its step it lies: weekday, say.

    Attributes:
        unit: "number", "elapsed" or "local" microseconds, "B", or one of the monthly aliases.
    """

    unit: str
    size: int

    @classmethod
    def named(cls, alias: str) -> Self:
        """From a pandas alias, old or new. The anchor is left to the data."""
        try:
            name = re.sub(
                r"^(\d*)([A-Za-z_]+)", lambda m: m[1] + _OTHER_NAMES.get(m[2], m[2]), alias
            )
            offset = pd.tseries.frequencies.to_offset(name)
            base, count = offset.rule_code.partition("-")[0], offset.n
        except ValueError:
            base, count = "", 0
        months = re.fullmatch(r"(B?)([MQY])([SE])", base)
        if count > 0 and base in _TICKS:
            return cls("elapsed", count * _TICKS[base])
        if count > 0 and base in ("D", "W"):
            return cls("local", count * DAY * (7 if base == "W" else 1))
        if count > 0 and base in ("B", *SEMIMONTHLY):
            return cls(base, count)
        if count > 0 and months:
            return cls(f"{months[1]}M{months[3]}", count * {"M": 1, "Q": 3, "Y": 12}[months[2]])
        raise ValueError(
            f"--frequency cannot be {alias!r}: give a pandas alias such as 15min, h, D, B, W, MS, "
            "QS or YS, or none for a step a row"
        )

    def alias(self, example: pd.Timestamp) -> str:
        """The pandas alias, anchored as `example` is."""
        if self.unit == "number":
            return "none"
        name, count = self.unit, self.size
        if self.unit == "local" and count % (7 * DAY) == 0:
            name, count = f"W-{calendar.Day(example.weekday()).name[:3]}", count // (7 * DAY)
        elif self.unit == "local" and count % DAY == 0:
            name, count = "D", count // DAY
        elif self.unit in ("local", "elapsed"):
            name = next(name for name, tick in _TICKS.items() if count % tick == 0)
            count //= _TICKS[name]
        elif self.unit in MONTHLY and count % 12 == 0:
            name, count = f"{name.replace('M', 'Y')}-{_MONTHS[example.month - 1]}", count // 12
        elif self.unit in MONTHLY and count % 3 == 0:
            month = (example.month - 1) % 3 + (9 if name.endswith("E") else 0)
            name, count = f"{name.replace('M', 'Q')}-{_MONTHS[month]}", count // 3
        return name if count == 1 else f"{count}{name}"

    @property
    def is_even(self) -> bool:
        return self.unit in ("number", "elapsed", "local")

    def locate(self, times: pd.Index) -> tuple[np.ndarray, np.ndarray]:
        """The step and the phase of each time."""
        if self.unit == "number":
            ticks = times.to_numpy(np.int64)
        else:
            ticks = (
                (times if self.unit == "elapsed" else times.tz_localize(None)).as_unit("us").asi8
            )
        if self.is_even:
            return np.divmod(ticks, self.size)
        days = (ticks // DAY).view("M8[D]")
        if self.unit == "B":
            units = np.busday_count(np.datetime64(0, "D"), days) + 1
        else:
            months = days.astype("M8[M]").view(np.int64)
            units = months if self.unit in MONTHLY else 2 * months + 1
        for _ in range(2):  # The first guess is up to two units late.
            units = units - (self._start_of(units) > ticks)
        steps, within = np.divmod(units, self.size)
        return steps, within * _LONGEST_UNIT + ticks - self._start_of(units)

    def clipped(self, steps: np.ndarray, phases: np.ndarray) -> np.ndarray:
        """The phases as those steps have them: the 30th of February is its last day."""
        if self.unit != "MS":
            return phases
        within, rest = np.divmod(phases, _LONGEST_UNIT)
        months = steps * self.size + within
        last_day = (self._start_of(months + 1) - self._start_of(months)) // DAY - 1
        return phases - np.maximum(rest // DAY - last_day, 0) * DAY

    def times(self, steps: np.ndarray, phases: np.ndarray, like: pd.Index) -> pd.Index:
        """The inverse of `locate`, in the zone and resolution of `like`."""
        if self.is_even:
            ticks = steps * self.size + phases
        else:
            within, rest = np.divmod(self.clipped(steps, phases), _LONGEST_UNIT)
            ticks = self._start_of(steps * self.size + within) + rest
        if self.unit == "number":
            return pd.Index(ticks)
        times = pd.DatetimeIndex(ticks.view("M8[us]"))
        if like.tz is not None and self.unit == "elapsed":
            times = times.tz_localize("UTC").tz_convert(like.tz)
        elif like.tz is not None:
            summer = np.ones(len(times), bool)
            times = times.tz_localize(like.tz, ambiguous=summer, nonexistent="shift_forward")
        return times.as_unit(like.unit)

    def _start_of(self, units: np.ndarray) -> np.ndarray:
        if self.unit == "B":
            return np.busday_offset(np.datetime64(0, "D"), units).view(np.int64) * DAY
        months, late = np.divmod(units, 2) if self.unit in SEMIMONTHLY else (units, 0)
        start, following = ((months + ahead).view("M8[M]").astype("M8[D]") for ahead in (0, 1))
        day = np.timedelta64(1, "D")
        days = following - day if self.unit.endswith("E") else start
        if self.unit in SEMIMONTHLY:
            days = np.where(late == (self.unit == "SMS"), start + 14 * day, days)
        elif self.unit.startswith("B"):
            days = np.busday_offset(days, 0, "backward" if self.unit == "BME" else "forward")
        return days.view(np.int64) * DAY
