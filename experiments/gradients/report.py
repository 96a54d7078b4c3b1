"""The study's tables and plots, from its records."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tcnjax.reports.figures import new_figure, png

STUDIES = ("adding", "copy", "depth")

type Record = dict[str, Any]


def tables(results: Path) -> Iterator[str]:
    """Medians over seeds, with the range of the loss."""
    for study in STUDIES:
        columns = _BY_DEPTH if study == "depth" else _BY_TIME
        header = [study, "test loss", *columns, "largest jump"]
        lines = [header, ["---", *["---:"] * (len(header) - 1)]]
        for variant, seeds in _variants(results, study).items():
            losses = np.quantile([seed["test_loss"] for seed in seeds], [0.5, 0, 1])
            numbers = [np.median([*map(of, seeds)]) for of in (*columns.values(), _jump)]
            loss = "{} ({} to {})".format(*map(_number, losses))
            lines.append([variant, loss, *map(_number, numbers)])
        yield "\n".join(f"| {' | '.join(line)} |" for line in lines)


def draw(results: Path) -> None:
    figure = new_figure(11, 6)
    for study, row in zip(STUDIES, figure.subplots(2, 2, sharey="row"), strict=False):
        _before_and_after(row, results, study, "by_lag")
        low = max(row[0].get_ylim()[0], 1e-10)  # The RNN falls far further on copy.
        top = max(axes.dataLim.y1 for axes in row)
        row[0].set(ylabel="sensitivity of the last output", ylim=(low, 3 * top))
    (results / "lags.png").write_bytes(png(figure))
    figure = new_figure(11, 3.2)
    row = figure.subplots(1, 2, sharey=True)
    _before_and_after(row, results, "depth", "by_block")
    row[0].set_ylabel("norm of the loss's gradient")
    (results / "depth.png").write_bytes(png(figure))


def _before_and_after(panels: Any, results: Path, study: str, key: str) -> None:
    for when, (axes, title) in enumerate(zip(panels, ("before", "after"), strict=True)):
        for variant, seeds in _variants(results, study).items():
            least, middle, most = np.quantile([s[key][when] for s in seeds], [0, 0.5, 1], axis=0)
            (line,) = axes.plot(np.where(middle > 0, middle, np.nan), linewidth=1.2, label=variant)
            axes.fill_between(
                range(len(most)), least, most, color=line.get_color(), alpha=0.15, lw=0
            )
        axes.set(title=f"{study}, {title} training", xlabel=key.removeprefix("by_"), yscale="log")
        axes.spines[["top", "right"]].set_visible(False)
    panels[1].legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))


def _variants(results: Path, study: str) -> dict[str, list[Record]]:
    variants: dict[str, list[Record]] = {}
    for record in json.loads((results / f"{study}.json").read_text()):
        variants.setdefault(record["variant"], []).append(record)
    return variants


def _far_over_near(record: Record, when: int) -> float:
    by_lag = record["by_lag"][when]
    return sum(by_lag[-10:]) / sum(by_lag[:10]) if any(by_lag) else np.nan


def _first_over_last(record: Record, when: int) -> float:
    by_block = record["by_block"][when]
    return by_block[0] / by_block[-1]


def _jump(record: Record) -> float:
    return record["largest_jump"]


def _number(value: float) -> str:
    return f"{value:.0f}" if 10 <= value < 1e4 else f"{value:.2g}".replace("e-0", "e-")


_BY_TIME: dict[str, Callable[[Record], float]] = {
    "effective field before": lambda record: record["effective_field"][0],
    "effective field after": lambda record: record["effective_field"][1],
    "far / near before": lambda record: _far_over_near(record, 0),
    "far / near after": lambda record: _far_over_near(record, 1),
}
_BY_DEPTH: dict[str, Callable[[Record], float]] = {
    "first / last block before": lambda record: _first_over_last(record, 0),
    "first / last block after": lambda record: _first_over_last(record, 1),
}
