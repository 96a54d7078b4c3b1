"""Runs parts of the forecasting study, and puts their tables into its page.

The peers run on the interpreter that TCNJAX_PEER_PYTHON names, or else on this one.
"""

import argparse
import json
from pathlib import Path

from experiments.forecasting import quality, speed
from experiments.forecasting.tables import TABLES
from experiments.pages import put_in
from tcnjax import hardware
from tcnjax.training.launches import software

RESULTS = Path(__file__).with_name("results")
PAGE = Path(__file__).parents[2] / "docs" / "forecasting-study.md"
PARTS = {
    part.__name__: part
    for part in (
        quality.accuracy,
        quality.backtests,
        quality.promotion,
        speed.commands,
        speed.peers,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.forecasting", description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS, help="(default: all)")
    parser.add_argument(
        "--data", type=Path, required=True, metavar="FOLDER", help="the public sets"
    )
    parser.add_argument(
        "--results", type=Path, default=RESULTS, metavar="FOLDER", help="for the records"
    )
    args = parser.parse_args()
    hardware.use_every_core()
    args.results.mkdir(parents=True, exist_ok=True)
    for name in args.parts or PARTS:
        record = {"commit": software()["tcnjax commit"], "cores": hardware.cores()}
        rows = PARTS[name](args.data)
        text = json.dumps(record | {"rows": rows}, indent=1)
        (args.results / f"{name}.json").write_text(text + "\n")
        print(table := TABLES[name](rows), end="\n\n", flush=True)
        if args.results.resolve() == RESULTS.resolve():
            put_in(PAGE, table)


if __name__ == "__main__":
    main()
