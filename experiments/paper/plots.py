"""The plots of the paper's table and studies, from whichever records there are."""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from experiments.paper import records, studies
from experiments.paper.entries import ENTRIES, TUNED
from experiments.paper.records import Record
from tcnjax.reports.figures import new_figure, png

_BODIES = ("TCN", TUNED, "LSTM", "GRU", "RNN", "Transformer")
_COLOURS = {body: f"C{index}" for index, body in enumerate(_BODIES)}
_COLOURS |= {"TCN, uncached": "C6", "TCN, uncached, last=1": "C9"}


def draw(results: Path) -> None:
    plots = {"curves": _table, "blocks": _blocks, "reach": _reach, "costs": _costs}
    for name, plot in plots.items():
        figure = plot(results)
        for axes in figure.axes:
            axes.spines[["top", "right"]].set_visible(False)
        if any(axes.lines for axes in figure.axes):
            (results / f"{name}.png").write_bytes(png(figure))


def _table(results: Path) -> Any:
    by_task: dict[str, dict[str, Record]] = defaultdict(dict)
    for entry in ENTRIES:
        if seeds := records.read(results, entry.name):
            by_task[entry.task.preset][entry.body] = seeds[0]
    rows, lines = max(-(-len(by_task) // 4), 1), {}
    figure = new_figure(12, 3 * rows)
    for place, (task, by_body) in enumerate(by_task.items(), 1):
        axes = figure.add_subplot(rows, 4, place)
        for body, record in by_body.items():
            lines[body] = _curve(axes, record, color=_COLOURS[body])
        axes.set_title(task)
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=6, frameon=False)
    return figure


def _blocks(results: Path) -> Any:
    figure = new_figure(12, 3.8)
    for task, axes in zip(("copy", "pmnist"), figure.subplots(1, 2), strict=True):
        for index, seeds in enumerate(studies.read(f"blocks-{task}", results)):
            lines = [_curve(axes, record, color=f"C{index}", linewidth=1) for record in seeds]
            lines[0].set_label(seeds[0]["variant"])
            axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
        axes.set_title(f"{task}, a line for each seed")
    return figure


def _reach(results: Path) -> Any:
    figure = new_figure(10, 3.6)
    left, right = figure.subplots(1, 2)
    if runs := [seeds[0] for seeds in studies.read("field", results)]:
        length, fields = runs[0]["config"]["data"]["length"], [r["receptive_field"] for r in runs]
        # Each of the two numbers that lies outside the field adds its variance of a twelfth.
        grid = np.arange(max(fields) + 1)
        left.plot(grid, np.maximum(1 - grid / length, 0) / 6, "k:", label="the best possible")
        left.plot(fields, [run["test"]["mse"] for run in runs], "o", label="TCN")
        left.set(title=f"adding {length}", xlabel="receptive field", ylabel="test MSE")
        left.legend(frameon=False)
    if runs := [seeds[0] for seeds in studies.read("memory", results)]:
        points = [
            (r["variant"].split()[0], r["config"]["data"]["length"], 100 * r["test"]["recalled"])
            for r in runs
        ]
        right.axhline(100 / 8, color="k", linestyle=":", label="chance")
        _lines_by_body(right, points)
        right.set(title="copy", xlabel="steps to wait", ylabel="% of test digits recalled")
        right.set_ylim(0, 103)
        right.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def _costs(results: Path) -> Any:
    figure = new_figure(10, 6.4)
    labels = {
        "training": ("sequence length", "ms a step", 1e-3, "MB of working memory", 1e6),
        "sampling": ("receptive field", "µs a step", 1e-6, "kB of state", 1e3),
    }
    for (name, (along, *units)), row in zip(labels.items(), figure.subplots(2, 2), strict=True):
        if not (file := results / f"cost-{name}.json").exists():
            continue
        costs = json.loads(file.read_text())["costs"]
        for axes, key, label, unit in zip(
            row, ("seconds", "bytes"), units[::2], units[1::2], strict=True
        ):
            _lines_by_body(axes, ((c["body"], c["length"], c[key] / unit) for c in costs))
            axes.set(title=name, xlabel=along, ylabel=label, yscale="log")
        row[1].legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def _curve(axes: Any, record: Record, **style: Any) -> Any:
    losses = record["validation_losses"]
    (line,) = axes.plot([int(step) / 1000 for step in losses], list(losses.values()), **style)
    axes.set(xlabel="thousands of updates", ylabel="validation loss")
    axes.set_yscale("log" if axes.dataLim.y1 > 10 * axes.dataLim.y0 else "linear")
    return line


def _lines_by_body(axes: Any, points: Iterable[tuple[str, int, float]]) -> None:
    lines: dict[str, dict[int, float]] = defaultdict(dict)
    for body, length, value in points:
        lines[body][length] = value
    for body, line in lines.items():
        axes.plot(list(line), list(line.values()), "o-", color=_COLOURS[body], label=body)
    ticks = sorted({length for line in lines.values() for length in line})
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.set_xticks([], minor=True)
