"""Runs or resumes the paper's experiments, and rebuilds their table and plots.

The public sets come from the folder in TCNJAX_DATA, or are downloaded.
"""

import argparse
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from experiments.pages import put_in
from experiments.paper import costs, plots, studies, table, training
from experiments.paper.entries import ENTRIES
from tcnjax import hardware

RESULTS = Path(__file__).with_name("results")
PAGE = Path(__file__).parents[2] / "docs" / "paper.md"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.paper", description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="such as 'jsb-(tcn|lstm)'")
    parser.add_argument("--runs", type=Path, default=Path("runs/paper"), metavar="FOLDER")
    parser.add_argument(
        "--results", type=Path, default=RESULTS, metavar="FOLDER", help="for the records"
    )
    parser.add_argument("--report", action="store_true", help="train nothing")
    parser.add_argument("--seeds", type=int, default=3, metavar="N", help="at most, for a row")
    parser.add_argument("--updates", type=int, metavar="N", help="at most, for a row")
    parser.add_argument("--minutes", type=int, metavar="N", help="at most, for a row on a CPU")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="how many share the work")
    parser.add_argument("--job-index", type=int, default=0, metavar="I", help="which this is")
    args = parser.parse_args()
    if not 0 <= args.job_index < args.jobs:
        parser.error("--job-index must be from 0 to --jobs - 1")

    hardware.use_every_core()
    args.results.mkdir(parents=True, exist_ok=True)
    work = _work(args.runs, args.seeds, args.updates, args.minutes)
    wanted = [run for name, run in work.items() if re.search(args.only, name)]
    if not wanted:
        parser.error(f"--only matches none of {', '.join(work)}")
    for run in [] if args.report else wanted[args.job_index :: args.jobs]:
        run(args.results)
    print(text := table.markdown(args.results))
    plots.draw(args.results)
    if args.results.resolve() == RESULTS.resolve():
        put_in(PAGE, text)


def _work(
    runs: Path, seeds: int, updates: int | None, minutes: int | None
) -> dict[str, Callable[[Path], None]]:
    """By name, each row of the table and each part of a study. It takes the folder for records."""
    entries = [replace(e, minutes=min(e.minutes, minutes or e.minutes)) for e in ENTRIES]
    return {
        **{entry.name: partial(training.run, entry, runs, seeds, updates) for entry in entries},
        **{v.name: v.run for study in studies.FILES for v in studies.variants(study, runs)},
        **{name: partial(costs.run, name) for name in costs.STUDIES},
    }


if __name__ == "__main__":
    main()
