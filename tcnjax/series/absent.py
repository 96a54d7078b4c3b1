"""Known covariates at the steps that have no row and count as zero.

Left blank, a covariate would be missing exactly when nothing was sold, and so give the sales away.
So would any filling that follows the sales closely.
"""

from typing import Any

import numpy as np
import pandas as pd

from tcnjax.series.placing import Placing

_RARE_CHANGES = 0.1
_FEW_STEPS = 0.02


def filled(column: Any, name: str, placing: Placing) -> Any:
    """From other series on the same date if they all agree, or else from the nearest row."""
    zeros = placing.zeros[pd.isna(column[placing.zeros])]
    if not len(zeros):
        return column
    given = placing.present | pd.notna(column)
    rows, codes = np.flatnonzero(given), pd.factorize(column)[0]
    series = np.repeat(np.arange(len(placing.sizes), dtype=np.int32), placing.sizes)
    sources = np.arange(len(column))
    dates = sources + (placing.spans.starts - placing.bounds[:-1])[series]

    of_date = np.full(len(placing.spans.timeline), -1)
    of_date[dates[rows]] = rows
    shared = len(rows) > 2 * (of_date >= 0).sum()
    if shared and (codes[rows] == codes[of_date[dates[rows]]]).all():
        sources[zeros] = of_date[dates[zeros]]
        zeros = zeros[sources[zeros] < 0]
    else:
        changes = (np.diff(codes[rows]) != 0)[np.diff(series[rows]) == 0]
        if len(zeros) > _FEW_STEPS * len(column) and changes.sum() > _RARE_CHANGES * len(changes):
            raise ValueError(
                f"{name!r} has no value at {len(zeros):,} absent steps and changes too often to be "
                "filled in, so it would give away which steps had no sales: give it for every "
                "date, past and future, with --future, or name it as --past"
            )
    # Halfway between two rows, as a change on the very step of a sale would predict that sale.
    place = np.searchsorted(rows, zeros)
    before, after = rows[place - 1], rows[np.minimum(place, len(rows) - 1)]
    is_nearer = (series[after] == series[zeros]) & (after - zeros < zeros - before)
    sources[zeros] = np.where(is_nearer, after, before)
    return column.take(sources)
