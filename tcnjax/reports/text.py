"""Results as tables of plain text."""

from collections.abc import Sequence
from typing import Any

_MOST_CLASSES = 12


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """The first column to the left, and the others to the right."""
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = (
        [name.ljust(first), *map(str.rjust, cells, others, strict=True)] for name, *cells in rows
    )
    return "\n".join("   ".join(line).rstrip() for line in lines)


def summary(result: dict[str, Any]) -> str:
    """A run's scores, with the baseline below them."""
    named: dict[str, Any] = {key: result[key] for key in ("validation", "test") if key in result}
    if baseline := result.get("baseline"):
        named[f"{baseline['name']} baseline"] = baseline
    metrics = list(result["validation"])
    rows = [
        [name, *(f"{scores[metric]:.4g}" if metric in scores else "" for metric in metrics)]
        for name, scores in named.items()
    ]
    lines = [
        f"{result['parameters']:,} parameters, {result['steps']:,} steps in "
        f"{result['seconds']:.0f} s, best at step {result['best_step']:,}",
        aligned([["", *metrics], *rows]),
    ]
    if "report" in result:
        lines += ["", *_report(result["report"])]
    if "rollout" in result:
        lines.append(f"Roll-out RMSE {result['rollout']['rmse']:.4g}, drawn in rollout.png")
    return "\n".join(lines)


def _report(report: dict[str, Any]) -> list[str]:
    """The scores of each class with the confusion matrix, or those of each target."""
    parts = report.get("classes") or report["targets"]
    first, *metrics = parts[0]
    names = [text if (text := str(part[first])).isprintable() else repr(text) for part in parts]
    header, rows = metrics, [[_cell(part[metric]) for metric in metrics] for part in parts]
    if "targets" in report:
        title = f"with intervals meant to cover {100 * report['interval']['coverage']:g}%"
    elif len(parts) > _MOST_CLASSES:
        title = "by class"
    else:
        title, header = "by class, and what each was taken for", [*metrics, "", *names]
        counts = report["confusion"]
        rows = [[*row, "|", *map(_cell, each)] for row, each in zip(rows, counts, strict=True)]
    table = [["", *header], *([name, *row] for name, row in zip(names, rows, strict=True))]
    return [f"The {report['split']} split, {title}:", aligned(table), ""]


def _cell(value: float | None) -> str:
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.3g}"
