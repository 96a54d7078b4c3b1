"""Where each series starts and ends on its grid, and so where each record goes."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tcnjax.series.codes import first, pieces, ramps
from tcnjax.series.grid import Grid
from tcnjax.series.records import Records

MAX_STEPS = 250_000_000
MAX_GAP = 1000  # Steps, if the gap is also ten times as long as all the rest.


class Spans:
    """A series runs from its first value to its last or, with `to_latest`, to the table's last.

    Attributes:
        opening, closing: Each series' first and last time with a value, in `records.times`.
        observed: Steps up to the last value. `lengths` adds those up to the table's last.
        timeline, starts: As in `Panel`.
    """

    def __init__(self, records: Records, grid: Grid, horizon: int, to_latest: bool) -> None:
        self.records, self.grid, self.horizon = records, grid, horizon
        self.steps, phases = grid.locate(records.times)
        self.opening = np.full(len(records.ids), len(records.times) - 1, records.moments.dtype)
        self.closing = np.full_like(self.opening, -1)
        for piece in pieces(len(records.series)):
            valued = ~np.isnan(records.target[piece])
            series, moments = records.series[piece][valued], records.moments[piece][valued]
            np.minimum.at(self.opening, series, moments)
            np.maximum.at(self.closing, series, moments)
        self.filled = self.closing >= 0
        if not self.filled.any():
            raise ValueError("the target has no values: fill it in, or name another with --target")
        self.origins, self.phases = self.steps[self.opening], records.greatest(phases)
        self.observed = (self.steps[self.closing] - self.origins + 1) * self.filled

        latest = self.closing.max()
        ends = np.full(len(self.phases), self.steps[latest])
        ends -= grid.clipped(ends, self.phases) > phases[latest]
        self.to_latest = (ends - self.origins + 1) * self.filled
        self.lengths = self.to_latest if to_latest else self.observed
        self._require_modest()
        self.timeline, self.starts = self._timeline()

    def offsets(self) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """A piece of the records at a time, with their series and their steps in it."""
        for piece in pieces(len(self.records.series)):
            series = self.records.series[piece].astype(np.intp)
            steps = self.steps[self.records.moments[piece]] - self.origins[series]
            yield piece, series, np.where(self.filled[series], steps, -1)

    def trailing(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The records after their series' history: which, their series, and how far ahead."""
        found = []
        for piece, series, steps in self.offsets():
            ahead = steps - self.lengths[series]
            late = np.flatnonzero(ahead >= 0)
            found.append(np.stack([piece.start + late, series[late], ahead[late]]))
        records, series, ahead = np.concatenate(found, axis=1)
        return records, series, ahead

    def _timeline(self) -> tuple[pd.Index, np.ndarray]:
        """Series of one phase share a stretch of it, unless they lie far apart."""
        origins = np.where(self.filled, self.origins, self.origins[first(self.filled)])
        spans = pd.DataFrame({"low": origins, "high": origins + self.lengths + self.horizon})
        phases, groups = np.unique(self.phases, return_inverse=True)
        shared = spans.groupby(groups).agg({"low": "min", "high": "max"})
        if (shared.high - shared.low).sum() > (spans.high - spans.low).sum():
            shared, phases, groups = spans, self.phases, np.arange(len(spans))
        lows, sizes = shared.low.to_numpy(), (shared.high - shared.low).to_numpy()
        steps = np.repeat(lows, sizes) + ramps(sizes)
        timeline = self.grid.times(steps, np.repeat(phases, sizes), self.records.times)
        return timeline, (sizes.cumsum() - sizes - lows)[groups] + origins

    def _require_modest(self) -> None:
        total = self.lengths.sum(dtype=float)
        gaps = np.diff(self.steps, append=self.steps[-1])
        at = int(gaps.argmax())
        across = (self.origins <= self.steps[at]) & (
            self.origins + self.lengths > self.steps[at] + 1
        )
        lone = across.any() and gaps[at] > max(MAX_GAP, 10 * (np.ptp(self.steps) - gaps[at]))
        if lone or total > max(MAX_STEPS, len(self.records.series)):
            record = first(self.records.moments == (at + 1 if 2 * at + 2 >= len(gaps) else at))
            limit = (
                f"{MAX_GAP:,} or ten times the rest of the data"
                if lone
                else f"{MAX_STEPS:,} steps in all, and this makes {total:,.0f}"
            )
            raise ValueError(
                f"{self.records.where(record)}: {self.records.when(record)!r} is {gaps[at]:,} "
                f"steps from the next time, where the limit is {limit}: correct it, or give "
                "--frequency none for a step a row"
            )
