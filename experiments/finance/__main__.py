"""Predicts the Dow Jones index from prices, news and a knowledge graph, and explains one day."""

import argparse
import datetime
import shutil
from collections.abc import Sequence
from pathlib import Path

from experiments.pages import put_in
from tcnjax.errors import Interrupted

ENCODER = "minishlab/potion-base-2M"
RECORD = Path(__file__).with_name("results") / "result.json"
PAGE = Path(__file__).parents[2] / "docs" / "finance.md"


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.finance", description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True, metavar="FOLDER", help="holds stocknews and codex_s")
    add("--out", type=Path, required=True, metavar="FOLDER", help="for the results and the runs")
    add("--seeds", type=int, default=5, metavar="N", help="for each network (default: 5)")
    add("--day", type=date, metavar="YYYY-MM-DD", help="to explain (default: the largest move)")
    add("--encoder", default=ENCODER, help=f"a Model2Vec name or folder (default: {ENCODER})")
    add("--record", action="store_true", help="also put the scores into the repository's docs")
    args = parser.parse_args(argv)
    if args.seeds < 1:
        parser.error(f"--seeds must be 1 or more, not {args.seeds}")
    try:
        from experiments.finance import scores, study  # Slow to import.
    except ModuleNotFoundError as error:
        parser.error(f'{error}: pip install ".[finance]"')

    try:
        results = study.run(args.data, args.out, args.seeds, args.day, args.encoder)
    except (ValueError, OSError, Interrupted) as error:
        parser.exit(1, f"error: {' '.join(str(error).split())}\n")
    if args.record:
        shutil.copyfile(args.out / "result.json", RECORD)
        put_in(PAGE, scores.table(results))


def date(text: str) -> datetime.date:
    """Named for argparse's message about an invalid value."""
    return datetime.date.fromisoformat(text)


if __name__ == "__main__":
    main()
