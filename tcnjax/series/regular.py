"""Settles the grid of a table's records, and reports those that are not on it."""

import dataclasses

import numpy as np
import pandas as pd

from tcnjax.series import spacing
from tcnjax.series.codes import PIECE, first, narrow, pieces
from tcnjax.series.grid import MONTHLY, Grid
from tcnjax.series.reading import Reading
from tcnjax.series.records import Records

_ROW_STEPS = "--frequency none for a step a row"


def on_grid(records: Records, reading: Reading) -> tuple[Records, Grid]:
    """The grid, with the records renumbered if a row is a step."""
    dated = isinstance(records.times, pd.DatetimeIndex)
    if reading.frequency == "none" and dated:
        return _numbered(records)
    if reading.frequency not in (None, "none") and not dated:
        raise ValueError(
            f"the data has no dates, so its frequency is not {reading.frequency}: name a column "
            f"of dates with --time, or give {_ROW_STEPS}"
        )
    pairs = _neighbours(records)
    grid = spacing.infer(records.times, pairs) if len(pairs[0]) or not dated else None
    if dated and reading.frequency:
        grid = _given(records, reading, pairs, grid)
    stray = None if grid is None else _stray(records, grid)
    if grid is not None and stray is None:
        return records, grid
    if reading.frequency == "none":
        return _numbered(records)
    if grid is None:
        at = first(records.moments == len(records.times) - 1)
        cause = "is the only time" if len(records.times) == 1 else "is the last of irregular times"
        raise ValueError(
            f"{records.where(at)}: {records.when(at)!r} {cause}, so no frequency shows: give "
            f"one with --frequency, or {_ROW_STEPS}"
        )
    assert stray is not None
    off, on = stray
    name = grid.alias(records.times[records.moments[on]]) if dated else f"steps of {grid.size}"
    raise ValueError(
        f"{records.where(off)}: {records.when(off)!r} is off the grid ({name}) that "
        f"{records.name(off)!r} has at {records.when(on)!r}: correct it, or give a finer "
        f"--frequency, or {_ROW_STEPS}"
    )


def _given(records: Records, reading: Reading, pairs: spacing.Pairs, found: Grid | None) -> Grid:
    """The stated grid, anchored as the data is, unless the data plainly has another."""
    times = records.times
    grid = spacing.anchored(Grid.named(str(reading.frequency)), times, pairs)
    # A few sales with no rows between them may be evenly spaced by chance.
    if found is None or len(pairs[0]) < (8 if reading.absent == "zero" else 2):
        return grid
    steps = grid.locate(times)[0]
    gaps = steps[pairs[1]] - steps[pairs[0]]
    by_months = found.unit in MONTHLY and grid.unit not in MONTHLY
    coarser = gaps.min() > 1 and (
        by_months or np.gcd.reduce(gaps) > 1 or found.size >= 7 * grid.size
    )
    finer = (gaps == 0).mean() > 0.25
    if (coarser or finer) and found != grid:
        raise ValueError(
            f"the data's frequency is {found.alias(times[pairs[0][0]])}, not {reading.frequency}: "
            "correct --frequency, or give a saved model data like that it was fitted on"
        )
    return grid


def _neighbours(records: Records) -> spacing.Pairs:
    """Consecutive times within series, from evenly chosen series if there are very many."""
    count = len(records.times)
    chosen = np.arange(len(records.ids)) % (len(records.series) // PIECE + 1) == 0
    keys = []
    for piece in pieces(len(records.series)):
        series = records.series[piece]
        wanted = chosen[series]
        keys.append(series[wanted].astype(np.int64) * count + records.moments[piece][wanted])
    series, moments = np.divmod(np.unique(np.concatenate(keys), sorted=True), count)
    same = series[1:] == series[:-1]
    if not same.any():
        return np.arange(count - 1), np.arange(1, count)
    return moments[:-1][same], moments[1:][same]


def _stray(records: Records, grid: Grid) -> tuple[int, int] | None:
    """A record whose phase is not the usual one of its series, and a record whose phase is."""
    steps, phases = grid.locate(records.times)
    if not np.ptp(phases):
        return None
    latest = records.greatest(phases)
    for piece in pieces(len(records.series)):
        series, at = records.series[piece], records.moments[piece]
        if (odd := phases[at] != grid.clipped(steps[at], latest[series])).any():
            own = np.flatnonzero(records.series == series[first(odd)])
            at = records.moments[own]
            usual = phases[at] == grid.clipped(steps[at], pd.Series(phases[at]).mode()[0])
            return int(own[first(~usual)]), int(own[first(usual)])
    return None


def _numbered(records: Records) -> tuple[Records, Grid]:
    ranks = pd.Series(records.moments).groupby(records.series).rank(method="dense")
    moments = narrow(ranks.to_numpy(np.int64) - 1)
    times = pd.RangeIndex(int(moments.max()) + 1)
    return dataclasses.replace(records, times=times, moments=moments), Grid("number", 1)
