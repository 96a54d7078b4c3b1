"""Which grid a table's times lie on, judged by the gaps between neighbours in each series."""

import math

import numpy as np
import pandas as pd

from tcnjax.series.grid import DAY, MONTHLY, SEMIMONTHLY, Grid

Pairs = tuple[np.ndarray, np.ndarray]  # Positions in `times` of each earlier and later neighbour.


def infer(times: pd.Index, pairs: Pairs) -> Grid | None:
    """The grid that most times fit, or None if they are irregular. Strays do not change it."""
    if not isinstance(times, pd.DatetimeIndex):
        whole = times.dtype.kind in "iu"
        return _sized("number", times, pairs) if whole else None
    for units in (MONTHLY, SEMIMONTHLY):
        unit = max(units, key=lambda unit: _fit(Grid(unit, 1), times, pairs))
        if _fit(Grid(unit, 1), times, pairs) > 0.5:
            return _sized(unit, times, pairs)
    daily = _fit(Grid("local", DAY), times, pairs) > 0.5
    grid = _sized("local" if daily else "elapsed", times, pairs)
    if grid == Grid("local", DAY) and len(times) > 5 and (times.day_of_week < 5).all():
        return Grid("B", 1)
    return grid and anchored(grid, times, pairs)


def anchored(grid: Grid, times: pd.Index, pairs: Pairs | None = None) -> Grid:
    """The grid of the same period that fits best: month ends, say, in place of starts."""
    clocks = ("local", "elapsed")
    family = next((units for units in (MONTHLY, SEMIMONTHLY, clocks) if grid.unit in units), ())
    if pairs is None or not len(pairs[0]):
        pairs = (np.arange(len(times)),) * 2
    units = (*family, grid.unit) if family == MONTHLY else (grid.unit, *family)
    # A tie between a first business day and the first of a month goes to the unit given.
    if grid.unit.startswith("BM"):
        units = (grid.unit, *units)
    return max((Grid(unit, grid.size) for unit in units), key=lambda one: _fit(one, times, pairs))


def _fit(grid: Grid, times: pd.Index, pairs: Pairs) -> float:
    """The share of neighbours that are a whole number of steps apart."""
    steps, phases = (part[np.stack(pairs)] for part in grid.locate(times))
    agree = (phases == grid.clipped(steps, phases.max(axis=0))).all(axis=0)
    if not grid.is_even and grid.unit != "MS":  # Which alone stands for any day of the month.
        agree &= Grid(grid.unit, 1).locate(times)[1][pairs[0]] < DAY
    return float(agree.mean())


def _sized(unit: str, times: pd.Index, pairs: Pairs) -> Grid | None:
    units = Grid(unit, 1).locate(times)[0]
    gaps = units[pairs[1]] - units[pairs[0]]
    gaps = gaps[gaps > 0]
    if not len(gaps):
        return Grid(unit, 1) if unit == "number" else None
    size = _commonest(gaps)
    while (odd := gaps % size != 0).any():
        finer = math.gcd(size, _commonest(gaps[odd]))
        # A slightly finer grid needs little evidence. A much finer one would excuse any stray.
        if odd.mean() <= (0.1 if size <= 3 * finer else 0.5):
            break
        size = finer
    sparse = np.median(gaps) > 20 * size
    return None if sparse and unit in ("number", "elapsed") else Grid(unit, size)


def _commonest(gaps: np.ndarray) -> int:
    values, counts = np.unique(gaps, return_counts=True)
    return int(values[counts.argmax()])
