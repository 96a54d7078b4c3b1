"""Runs parts of the study of recordings, and puts their tables into its page.

aeon runs on the interpreter that TCNJAX_PEER_PYTHON names, or else on this one.
"""

import argparse
import json
import os
from pathlib import Path
from typing import Any

from experiments.pages import put_in
from experiments.recordings import parts
from tcnjax import hardware
from tcnjax.training.launches import software

RESULTS = Path(__file__).with_name("results")
PAGE = Path(__file__).parents[2] / "docs" / "recordings.md"
PARTS = {part.__name__: part for part in (parts.archive, parts.seeds, parts.made_up)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.recordings", description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS, help="(default: all)")
    RESULTS.mkdir(exist_ok=True)
    for name in parser.parse_args().parts or PARTS:
        record: dict[str, Any] = {"commit": software()["tcnjax commit"], "cores": hardware.cores()}
        rows = []
        for row in PARTS[name]():
            print(_line(list(row.values())), flush=True)
            rows.append(row)
        record |= {"load average": round(os.getloadavg()[1], 1), "rows": rows}
        (RESULTS / f"{name}.json").write_text(json.dumps(record, indent=1) + "\n")
        lines = [list(rows[0]), ["---"] + ["---:"] * (len(rows[0]) - 1)]
        put_in(PAGE, "\n".join(map(_line, lines + [list(row.values()) for row in rows])))


def _line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    main()
