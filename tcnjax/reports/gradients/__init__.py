"""The gradient report: runs side by side on one page, with its numbers and figures beside it."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tcnjax.new_files import new_file, require_page, require_unused
from tcnjax.reports.figures import saved
from tcnjax.reports.gradients import page
from tcnjax.reports.gradients.charts import CHARTS
from tcnjax.reports.gradients.columns import Column, measure
from tcnjax.training import Run, load, probing

__all__ = ["Column", "analyze"]


def analyze(
    runs: Run | str | os.PathLike | Sequence[Run | str | os.PathLike],
    out: str | os.PathLike,
    *,
    progress: bool = True,
) -> list[Column]:
    """Probes each run at its start, its kept steps and its newest, and writes the report.

    Runs that differ only in their seed share a column. For `out="x.html"`, the folder `x-files`
    gets `numbers.json` and a PDF of each figure. Neither may exist yet.
    """
    file = Path(out).expanduser()
    folder = file.with_name(f"{file.stem}-files")
    require_page(file)
    require_unused(folder)
    given = [runs] if isinstance(runs, Run | str | os.PathLike) else runs
    opened = [run if isinstance(run, Run) else load(run, "last") for run in given]
    if not opened:
        raise ValueError("there is no run to analyze: give one or more")
    with new_file(file) as partial, tempfile.TemporaryDirectory(dir=file.parent) as scratch:
        columns, pictures = measure(opened, progress), {}
        (files := Path(scratch, "files")).mkdir()
        numbers = [{"name": c.name, "runs": c.runs, "probes": c.findings} for c in columns]
        (files / "numbers.json").write_bytes(probing.to_json(numbers))
        for chart in CHARTS:
            if figure := chart.draw(columns):
                pictures[chart] = saved(figure, "svg")
                figure.set_layout_engine("none")  # Once is enough.
                (files / f"{chart.name}.pdf").write_bytes(saved(figure, "pdf"))
        partial.write_text(page.html_of(columns, pictures, folder.name), encoding="utf-8")
        files.rename(folder)
    return columns
