"""A sweep's results: one row and one line of the plot for each variant, over its seeds."""

import collections
import dataclasses
import statistics
from typing import Any

from tcnjax.reports.figures import new_figure, png
from tcnjax.reports.text import aligned
from tcnjax.training.folder import RunFolder
from tcnjax.training.sweep import Status, Sweep

_SPLITS = ("validation", "test")
_MOST_PLOTTED = 100


@dataclasses.dataclass
class Variant:
    """The runs that differ only in their seed. Only the finished ones have results."""

    name: str
    statuses: dict[int, Status] = dataclasses.field(default_factory=dict)
    results: dict[int, dict[str, Any]] = dataclasses.field(default_factory=dict)

    def scores(self, split: str, metric: str) -> list[float]:
        found = (result.get(split, {}) for result in self.results.values())
        return [scores[metric] for scores in found if metric in scores]

    @property
    def seeds(self) -> str:
        missing = collections.Counter(s for s in self.statuses.values() if s != "finished")
        notes = "".join(f", {count} {status}" for status, count in missing.items())
        return f"{len(self.results)} of {len(self.statuses)}{notes}"


def write_report(sweep: Sweep) -> list[Variant]:
    """Writes `results.txt`, `results.json` and `results.png` from the runs as they stand."""
    named: dict[str, Variant] = {}
    for member in sweep.members:
        variant = named.setdefault(member.variant, Variant(member.variant))
        variant.statuses[member.config.seed], result = member.outcome()
        if result is not None:
            variant.results[member.config.seed] = result
    variants, folder = list(named.values()), RunFolder(sweep.out)
    folder.write("results.txt", table(variants) + "\n")
    folder.write_json("results.json", [dataclasses.asdict(variant) for variant in variants])
    folder.write("results.png", _plot(variants, folder.path.name))
    return variants


def table(variants: list[Variant]) -> str:
    """The mean and the standard deviation over the finished seeds."""
    results = [result for variant in variants for result in variant.results.values()]
    metrics = dict.fromkeys(name for result in results for name in result["validation"])
    # One of the task's metrics is usually the loss by another name.
    distinct = [
        name
        for name in metrics
        if name == "loss"
        or any(r["validation"].get(name) != r["validation"]["loss"] for r in results)
    ]
    columns = [(s, name) for s in _SPLITS if any(s in r for r in results) for name in distinct]
    rows = [["variant", "seeds", "parameters", *map(" ".join, columns)]]
    for variant in variants:
        size = next((f"{result['parameters']:,}" for result in variant.results.values()), "")
        cells = (_spread(variant.scores(*column)) for column in columns)
        rows.append([variant.name, variant.seeds, size, *cells])
    return aligned(rows)


def _spread(values: list[float]) -> str:
    if len(values) < 2:
        return "".join(f"{value:.4g}" for value in values)
    return f"{statistics.fmean(values):.4g} ± {statistics.stdev(values):.2g}"


def _plot(variants: list[Variant], title: str) -> bytes:
    if len(variants) > _MOST_PLOTTED:
        ranked = sorted(
            variants, key=lambda v: statistics.fmean(v.scores("validation", "loss") or [1e300])
        )
        variants, title = ranked[:_MOST_PLOTTED], f"{title}: the {_MOST_PLOTTED} that validate best"
    labels = [
        v.name if len(v.results) == len(v.statuses) else f"{v.name} ({v.seeds})" for v in variants
    ]
    figure = new_figure(6.5 + 0.075 * min(max(map(len, labels)), 120), 1.5 + 0.35 * len(variants))
    panels = figure.subplots(1, 2, sharey=True)
    for axes, split in zip(panels, _SPLITS, strict=True):
        for place, variant in enumerate(variants):
            if losses := variant.scores(split, "loss"):
                axes.plot([min(losses), max(losses)], [place] * 2, color="C0", alpha=0.3)
                axes.plot(losses, [place] * len(losses), "o", color="C0", alpha=0.5, markersize=5)
                axes.plot(statistics.fmean(losses), place, "k|", markersize=14)
        if 0 < 100 * axes.dataLim.x0 < axes.dataLim.x1:  # Over less, log labels collide.
            axes.set_xscale("log")
        axes.set_xlabel(f"{split} loss")
        axes.grid(axis="x", alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(range(len(variants)), labels, parse_math=False)
    panels[0].set_ylim(len(variants) - 0.5, -0.5)
    figure.suptitle(f"{title}: a dot for each seed, and a bar at their mean", parse_math=False)
    return png(figure)
