"""The fan chart."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from tcnjax.forecast.request import Request
from tcnjax.reports.figures import new_figure
from tcnjax.series import Panel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_SERIES = 12


def largest(panel: Panel, series: np.ndarray) -> np.ndarray:
    """The series that a chart shows by default: those whose recent values are largest."""
    recent = panel.take(panel.target, series, panel.lengths[series, None] + np.arange(-50, 0))
    return np.sort(series[np.argsort(-np.nanmean(np.abs(recent), axis=1), kind="stable")[:6]])


def fan_chart(
    panel: Panel,
    series: np.ndarray,
    ends: np.ndarray,
    summary: np.ndarray,
    request: Request,
    seasons: Sequence[int],
) -> "Figure":
    """A plot for each series, with what `Fitted.summary` gave from each of its `ends`."""
    from matplotlib import dates, ticker  # Slow to import.

    levels, total, season = request.levels, request.total, max(seasons, default=1)
    shown, horizon = list(dict.fromkeys(series)), summary.shape[1] * total
    columns = 1 if len(shown) < 3 else 2
    rows = -(-len(shown) // columns)
    figure = new_figure(7 + 3 * columns, 0.6 + (3.4 if rows == 1 else 2.3) * rows)
    for place, one in enumerate(shown, 1):
        axes, own = figure.add_subplot(rows, columns, place), np.flatnonzero(series == one)
        times = panel.timeline[panel.starts[one] :]
        times = times.tz_localize(None) if getattr(times, "tz", None) else times
        before = min(max(3 * horizon, 2 * season, 24), ends[own[0]]) // total * total
        steps = np.arange(ends[own[0]] - before, panel.lengths[one])
        actual = request.sums(panel.take(panel.target, np.array([one]), steps[None])[0])
        dot = "." if len(actual) < 40 or np.isnan(actual).any() else ""
        x = times[steps[::total][: len(actual)]]
        axes.plot(x, actual, color="0.2", linewidth=1, marker=dot, markersize=3, label="data")
        for row in own:
            x, fan = times[ends[row] + np.arange(0, horizon, total)], summary[row, :, 1:]
            for low in range(len(levels) // 2):
                label = f"quantiles {levels[0]:g} to {levels[-1]:g}" if low == 0 else ""
                band = fan[:, low], fan[:, -1 - low]
                if len(x) > 1:
                    axes.fill_between(x, *band, color="C0", alpha=0.2, linewidth=0, label=label)
                else:
                    axes.vlines(x, *band, color="C0", alpha=0.2, linewidth=8, label=label)
            axes.plot(x, summary[row, :, 0], "-" if len(x) > 1 else "o", color="C0", label="mean")
        if panel.reading.frequency == "none":
            axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
        else:
            axes.xaxis.set_major_formatter(
                dates.ConciseDateFormatter(axes.xaxis.get_major_locator())
            )
        title = panel.names[one] + f", sums of {total} steps" * (total > 1)
        axes.set_title(title, loc="left", fontsize=10, parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
    handles, labels = axes.get_legend_handles_labels()
    legend = dict(zip(labels, handles, strict=True))
    figure.legend(legend.values(), legend, loc="outside upper right", ncols=3, frameon=False)
    return figure
