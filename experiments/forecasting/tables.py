"""The study's tables, from its records."""

import statistics
from collections.abc import Callable, Iterable

from experiments.forecasting.quality import Row
from experiments.forecasting.sets import HEADLINE

PATCH_TST = {
    "M4 hourly": "0.027 / 0.967",
    "car parts": "0.998 / 0.803",
    "exchange rates": "0.010 / 1.540",
    "tourism monthly": "0.092 / 1.572",
}
"""From Ansari et al. (2024), "Chronos: Learning the Language of Time Series"."""

_SCORES = ("WQL", "MASE")


def accuracy(rows: list[Row]) -> str:
    lines, ratios = [], []
    for name in HEADLINE:
        seeds = [row for row in rows if row["set"] == name]
        ours = [statistics.fmean(row["ours"][score] for row in seeds) for score in _SCORES]
        naive = [seeds[0]["naive"][score] for score in _SCORES]
        ratios.append([a / b for a, b in zip(ours, naive, strict=True)])
        seconds = max(row["seconds"] for row in seeds)
        lines.append(
            [name, _pair(ours), _pair(naive), PATCH_TST[name], _pair(ratios[-1]), f"{seconds:.0f}"]
        )
    overall = _pair(map(statistics.geometric_mean, zip(*ratios, strict=True)))
    lines.append(["geometric mean", "", "", "", f"**{overall}**", ""])
    return _table("set | tcnjax | seasonal naive | PatchTST | tcnjax / naive | seconds", lines)


def backtests(rows: list[Row]) -> str:
    lines = [
        [
            row["set"] + ", with covariates" * bool(row["known"]),
            row["windows"],
            _pair(row["ours"][score] / row["naive"][score] for score in _SCORES),
            f"{row['ours']['coverage']:.1%}",
        ]
        for row in rows
    ]
    return _table("set | windows | tcnjax / naive | in the 80% interval", lines)


def promotion(rows: list[Row]) -> str:
    return _table("uplift planted | found", [[r["planted"], f"{r['found']:.2f}"] for r in rows])


def commands(rows: list[Row]) -> str:
    lines = [[r["series"], r["horizon"], f"{r['seconds']:.0f}", f"{r['GB']:.1f}"] for r in rows]
    return _table("series and steps | horizon | seconds | peak GB", lines)


def peers(rows: list[Row]) -> str:
    lines = [
        [r["library"], f"{r['training']:.0f}", f"{r['drawing']:.1f}", _pair(r[s] for s in _SCORES)]
        for r in rows
    ]
    return _table("library | seconds to train | to draw 100 paths | WQL / MASE", lines)


TABLES: dict[str, Callable[[list[Row]], str]] = {
    table.__name__: table for table in (accuracy, backtests, promotion, commands, peers)
}


def _pair(values: Iterable[float]) -> str:
    return " / ".join(f"{value:.4f}" if value < 0.1 else f"{value:.3f}" for value in values)


def _table(header: str, lines: list[list]) -> str:
    rule = ["---", *["---:"] * header.count("|")]
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in ([header], rule, *lines))
