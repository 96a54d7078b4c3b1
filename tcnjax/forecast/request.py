"""Which quantiles of which sums a forecast reports, and the table that it reports them in."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from tcnjax.arrays import require_positive
from tcnjax.heads.distribution import checked_levels
from tcnjax.series import Panel

DECILES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
MAX_VALUES = 2**28


@dataclasses.dataclass(frozen=True)
class Request:
    horizon: int
    levels: tuple[float, ...]
    total: int

    @classmethod
    def of(cls, horizon: int, quantiles: Sequence[float], total: int) -> "Request":
        require_positive(total=total)
        if total > horizon:
            raise ValueError(f"a total of {total} steps is past the horizon of {horizon}: lower it")
        return cls(horizon, tuple(np.unique(checked_levels(quantiles)).tolist()), total)

    def require_room(self, forecasts: int) -> None:
        require_room(forecasts, self.horizon // self.total, len(self.levels) + 1)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Of each whole run of `total` steps along the last axis."""
        count = values.shape[-1] // self.total
        whole = values[..., : count * self.total]
        return whole.reshape(*values.shape[:-1], count, self.total).sum(axis=-1)

    def table(
        self, panel: Panel, series: np.ndarray, ends: np.ndarray, summary: np.ndarray
    ) -> pd.DataFrame:
        """A sum runs from `ds` to `until`."""
        steps = ends[:, None] + self.total * np.arange(self.horizon // self.total)
        frame = panel.rows(series, steps)
        if self.total > 1:
            frame["until"] = panel.rows(series, steps + self.total - 1)["ds"]
        names = ["mean", *(f"q{level:.12g}" for level in self.levels)]
        return frame.join(pd.DataFrame(summary.reshape(len(frame), -1), columns=names))


def require_room(series: int, horizon: int, each: int) -> None:
    if series * horizon * each > MAX_VALUES:
        raise ValueError(
            f"{series:,} forecasts of {horizon:,} steps with {each:,} values each are past the "
            f"limit of {MAX_VALUES:,} values: ask for fewer, or pass a part of the series at a time"
        )
