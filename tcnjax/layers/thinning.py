"""Which steps each block must compute when only the last few outputs are wanted.

If every later dilation is a multiple of some period, the last `n` outputs depend on just `n`
steps of each period, and on none beyond the remaining receptive field. Those steps, packed
together, are a shorter sequence on which a smaller dilation gives exactly the same result.
"""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np


@dataclasses.dataclass(frozen=True)
class Grid:
    """The last `keep` steps of each `period`, counted back through `span` steps from `end`."""

    end: int
    span: int
    period: int = 1
    keep: int = 1

    @property
    def steps(self) -> np.ndarray:
        lags = np.arange(min(self.span, self.end))
        return self.end - 1 - lags[lags % self.period < self.keep][::-1]

    def packed(self, lag: int) -> int:
        """How far apart two steps that are whole periods apart lie once packed."""
        return lag // self.period * self.keep


def plan(steps: int, last: int, lags: Sequence[Sequence[int]]) -> list[Grid]:
    """The grid that each block reads, then the output's, from the lags that each block reads."""
    grids = [Grid(steps, span=last)]
    period, span = 0, last
    for block_lags in reversed(lags):
        period = math.gcd(period, *block_lags)
        span += max(block_lags)
        grids.append(Grid(steps, span, period or 1, min(last, period or 1)))
    return grids[::-1]


def locate(inner: Grid, outer: Grid) -> range | np.ndarray:
    """Where the steps of `inner` lie among those of `outer`; a range if evenly spaced."""
    places = np.searchsorted(outer.steps, inner.steps)
    strides = np.unique(np.diff(places))
    if len(strides) > 1:
        return places
    return range(int(places[0]), int(places[-1]) + 1, int(strides[0]) if len(strides) else 1)
