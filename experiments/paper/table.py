"""The paper's table beside ours, from the records."""

import statistics
from pathlib import Path

from experiments.paper import records
from experiments.paper.entries import ENTRIES, LARGE, SMALL, Entry

HEADER = "| task | body | paper | ours | seeds | parameters | updates | minutes | on |"


def markdown(results: Path) -> str:
    lines = [HEADER, "| --- | --- |" + " ---: |" * 6 + " --- |"]
    for task in (*SMALL, *LARGE):
        entries = [entry for entry in ENTRIES if entry.task == task]
        for entry in entries:
            title = task.title if entry is entries[0] else ""
            ours = _cells(entry, records.read(results, entry.name))
            lines.append(
                f"| {' | '.join([title, entry.body, task.published.get(entry.body, ''), *ours])} |"
            )
    return "\n".join(lines)


def _cells(entry: Entry, seeds: list[records.Record]) -> list[str]:
    if not seeds:
        return ["not run", *[""] * 5]
    metric, first = entry.task.metric, seeds[0]
    scores = [record["test"][metric] for record in seeds]
    style = {"accuracy": ".2%", "mse": ".1e", "loss": ".1e", "bpc": ".3f"}.get(metric, ".2f")
    style = "#.3g" if style == ".1e" and min(scores) >= 0.01 else style
    score = f"{statistics.fmean(scores):{style}}"
    if len(scores) > 1:
        score += f" ± {statistics.stdev(scores):{style}}"
    if "recalled" in first["test"]:
        score += f", {min(record['test']['recalled'] for record in seeds):.2%} recalled"
    updates = f"{first['steps']:,}"
    if first["steps"] < first["wanted_steps"]:
        updates += f", cut short from {first['wanted_steps']:,}"
    minutes = statistics.fmean(record["seconds"] for record in seeds) / 60
    sizes = [str(len(seeds)), f"{first['parameters']:,}", updates, f"{minutes:.1f}"]
    return [score.replace("e-0", "e-"), *sizes, _device(first["devices"])]


def _device(devices: str) -> str:
    count, kind = devices.split(" x ")
    return f"{count} core{'s' * (count != '1')}" if kind == "cpu" else kind.split()[1]
